"""The commented study that `init` writes for a command."""

from dataclasses import dataclass, field, replace

from keepgain.cli.init.text import AGENTS, Common, line, proposer_kind
from keepgain.cli.options import ask
from keepgain.errors import InputError

EXPERIMENTS, MARGIN_PLATEAU = 50, 5


@dataclass(frozen=True)
class Answers(Common):
    command: str = ""
    build: str = ""
    metric: str = ""
    regex: str = ""
    jmespath: str = ""
    direction: str = ""
    min_gain: str = ""
    editable: list[str] = field(default_factory=list)

    @property
    def reads(self) -> bool:
        return bool(self.metric or self.regex or self.jmespath)


def complete(given: Answers, *, questions: bool) -> Answers:
    """Ask for what the flags left open; if they give all that a study needs, ask nothing."""
    if questions and not (given.command and given.editable):
        given = _asked(given)
    needed = {"--command": given.command, "--editable": given.editable}
    needed |= {"--direction": given.direction} if given.reads else {}
    if missing := [flag for flag, value in needed.items() if not value]:
        raise InputError(
            f"A study needs {' and '.join(missing)}. For example: keepgain init --command 'python bench.py' "
            "--metric ms --direction lower --editable 'src/**'. For a prompt, give --cases; for a skill, its folder."
        )
    return given


def _asked(given: Answers) -> Answers:
    def listed(question: str) -> list[str]:
        return [answer] if (answer := ask(question)) else []

    given = replace(
        given,
        goal=given.goal or ask("What do you want to improve?"),
        command=given.command or ask("Which command measures that?"),
        build=given.build or ask("A command that builds it first (Enter: none):"),
        metric=given.metric if given.reads else ask("The name of the number that it prints (Enter: its wall time):"),
    )
    direction = given.direction or (ask("Is lower or higher better? [lower]") if given.reads else "")
    who = f"{', '.join(AGENTS)}, openai:<id>, anthropic:<id> or a command"
    return replace(
        given,
        direction=direction.lower() or "lower",
        editable=given.editable or ask("Which files may change (such as src/**)?").replace(",", " ").split(),
        checks=given.checks or listed("A command that must still pass, such as your tests (Enter: none):"),
        constraints=given.constraints or listed("Any other constraint, in words (Enter: none):"),
        proposer=given.proposer or ask(f"Who proposes the changes: {who} (Enter: you)?"),
    )


def _optional(key: str, value: object, example: object, comment: str) -> str:
    """A key with no value is written out as a comment, to show what could be set."""
    return line(key, value, comment) if value else line(f"# {key}", example, comment)


def _amount(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def _proposer(who: str) -> list[str]:
    if not who:
        return [
            "# With no proposer, you or your agent make the changes: `keepgain start`, `try` and `finish`.",
            "# [proposer]",
            line("# kind", "agent", "or model, search, command"),
            line("# agent", "claude", f"or {', '.join(AGENTS[1:])}"),
        ]
    kind = proposer_kind(who)
    hint = "edits its working folder; its last line of output is the hypothesis" if kind == "command" else ""
    return ["[proposer]", line("kind", kind, "agent, model, search or command"), line(kind, who, hint)]


def study_text(given: Answers) -> str:
    ways = {"metric": given.metric, "regex": given.regex, "json": given.jmespath}
    reading = "`ms` finds `ms: 1.2`; or regex, or json; none: wall time"
    checks = [("[[checks]]", line("command", check, "must exit with 0")) for check in given.checks]
    experiments = EXPERIMENTS if given.experiments is None else given.experiments
    plateau = MARGIN_PLATEAU if given.rule == "margin" else 0
    sections = [
        (
            "# A keepgain study. `keepgain check` tries it out, and `keepgain run` begins the search.",
            _optional("goal", given.goal, "Make ingest faster", "one sentence for the proposer"),
            line("editable", given.editable, "gitignore-style; every other file is frozen"),
            _optional("link", given.link, [".venv"], "untracked files that the commands need"),
            line("# hidden", ["bench/answers/**"], "files that no proposer may see"),
            _optional("constraints", given.constraints, ["No new packages"], "rules for the proposer, in words"),
        ),
        (
            "[measure]",
            line("command", given.command, "runs at the root of the version under test"),
            *([line(key, way, reading) for key, way in ways.items() if way] or [line("# metric", "ms", reading)]),
            line("direction", given.direction or "lower", "which way is better: lower or higher"),
            _optional("min_gain", _amount(given.min_gain), "5%", "the smallest gain sought; none: from the noise"),
            _optional("build", given.build, "make", "runs once per version"),
            line("# confirm_command", "./bench other", "confirms on inputs that the search never saw"),
        ),
        *(checks or [("# [[checks]]", line("# command", "pytest -q", "keeps a faster but wrong version out"))]),
        ("[referee]", line("rule", given.rule or "auto", "auto, sequential, thrifty, exact, margin or single")),
        _proposer(given.proposer),
        (
            "[budget]",
            line("experiments", experiments or "unlimited", 'or "unlimited"; also minutes, deadline'),
            line("plateau", plateau, "stop after this many valid experiments without a keep; 0: never"),
        ),
    ]
    return "\n\n".join("\n".join(section) for section in sections) + "\n"
