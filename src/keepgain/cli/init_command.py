"""The commented study that `init` writes for a command."""

from dataclasses import dataclass, field, replace

import tomlkit

from keepgain.cli.options import ask
from keepgain.errors import InputError

AGENTS = ("claude", "codex", "gemini", "opencode")
MARGIN_PLATEAU = 5


@dataclass(frozen=True)
class Answers:
    goal: str = ""
    command: str = ""
    metric: str = ""
    regex: str = ""
    jmespath: str = ""
    direction: str = ""
    min_gain: str = ""
    editable: list[str] = field(default_factory=list)
    link: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    proposer: str = ""
    rule: str = "auto"
    experiments: int = 50
    build: str = ""


def complete(given: Answers, *, questions: bool) -> Answers:
    """Ask for what the flags left open; if they give all that a study needs, ask nothing."""
    reads = given.metric or given.regex or given.jmespath
    if questions and not (given.command and given.editable):
        goal = given.goal or ask("What do you want to improve?")
        command = given.command or ask("Which command measures that?")
        build = given.build or ask("A command that builds it first (Enter: none):")
        metric = given.metric if reads else ask("The name of the number that it prints (Enter: its wall time):")
        direction = given.direction or (ask("Is lower or higher better? [lower]") if metric or reads else "") or "lower"
        editable = given.editable or ask("Which files may change (such as src/**)?").replace(",", " ").split()
        checks = given.checks or [ask("A command that must still pass, such as your tests (Enter: none):")]
        constraints = given.constraints or [ask("Any other constraint, in words (Enter: none):")]
        proposer = given.proposer or ask(f"Who proposes: {', '.join(AGENTS)}, openai:<id>, or a command (Enter: you)?")
        given = replace(
            given, goal=goal, command=command, metric=metric, direction=direction.lower(), proposer=proposer
        )
        given = replace(
            given, editable=editable, checks=[*filter(None, checks)], constraints=[*filter(None, constraints)]
        )
        given = replace(given, build=build)
    needed = {"--command": given.command, "--editable": given.editable, "--direction": given.direction or not reads}
    if missing := [flag for flag, value in needed.items() if not value]:
        raise InputError(
            f"A study needs {' and '.join(missing)}. For example: keepgain init --command 'python bench.py' "
            "--metric ms --direction lower --editable 'src/**'. For a prompt, give --cases; for a skill, its folder."
        )
    return given


def _line(key: str, value: object, example: object, comment: str) -> str:
    """A key with no value is written out as a comment, to show what could be set."""
    setting = f"{key} = {tomlkit.item(value or example).as_string()}"
    return f"{setting if value else f'# {setting}':<34}  # {comment}"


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
            _line("kind", None, "agent", "or model, search, command"),
            _line("agent", None, "claude", f"or {', '.join(AGENTS[1:])}"),
        ]
    is_model = who.startswith(("openai:", "anthropic:", "local:", "agent:"))
    kind = "agent" if who in AGENTS else "model" if is_model else "command"
    hint = (
        "edits its working folder; its last line of output is the hypothesis" if kind == "command" else "who proposes"
    )
    return ["[proposer]", _line("kind", kind, None, "agent, model, search or command"), _line(kind, who, None, hint)]


def study_text(given: Answers) -> str:
    way = next(((key, value) for key, value in (("regex", given.regex), ("json", given.jmespath)) if value), None)
    checks = [("[[checks]]", _line("command", check, None, "must exit with 0")) for check in given.checks]
    example = ("# [[checks]]", _line("command", None, "pytest -q", "keeps a faster but wrong version out"))
    plateau = MARGIN_PLATEAU if given.rule == "margin" else 0
    sections = [
        (
            "# A keepgain study. `keepgain check` tries it out, and `keepgain run` begins the search.",
            _line("goal", given.goal, "Make ingest faster", "one sentence for the proposer"),
            _line("editable", given.editable, None, "gitignore-style; every other file is frozen"),
            _line("link", given.link, [".venv"], "untracked files that the commands need"),
            _line("hidden", None, ["bench/answers/**"], "files that no proposer may see"),
            _line("constraints", given.constraints, ["No new dependencies"], "rules for the proposer, in words"),
        ),
        (
            "[measure]",
            _line("command", given.command, None, "runs at the root of the version under test"),
            _line(*(way or ("metric", given.metric)), "ms", "`ms` finds `ms: 1.2`; or regex, or json; none: wall time"),
            _line("direction", given.direction or "lower", None, "which way is better: lower or higher"),
            _line("min_gain", _amount(given.min_gain), "5%", "the smallest gain worth finding; none: from the noise"),
            _line("build", given.build, "make", "runs once per version"),
            _line("confirm_command", None, "python bench.py --other", "confirms on inputs that the search never saw"),
        ),
        *(checks or [example]),
        ("[referee]", _line("rule", given.rule, None, "auto, sequential, thrifty, exact, margin or single")),
        _proposer(given.proposer),
        (
            "[budget]",
            _line("experiments", given.experiments or "unlimited", None, 'or "unlimited"; also minutes, deadline, usd'),
            f"{f'plateau = {plateau}':<34}  # stop after this many valid experiments without a keep; 0: never",
        ),
    ]
    return "\n\n".join("\n".join(section) for section in sections) + "\n"
