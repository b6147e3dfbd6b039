"""The commented study that `init` writes for a command."""

from dataclasses import dataclass, field

from keepgain.cli.init.text import AGENTS, JOURNALS, Common, line, proposer_kind
from keepgain.study.command import ALL

EXPERIMENTS, MARGIN_PLATEAU = 50, 5


@dataclass(frozen=True)
class Answers(Common):
    command: str = ""
    build: str = ""
    metric: str | list[str] = ""
    regex: str = ""
    jmespath: str = ""
    direction: str = ""
    min_gain: str = ""
    editable: list[str] = field(default_factory=list)
    pick: str = ""
    include: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)
    confirm_command: str = ""
    output_check: dict[str, object] = field(default_factory=dict)
    """The keys of a check with `same_output`."""
    minutes: float | None = None
    simplicity: bool = True

    @property
    def reads(self) -> bool:
        return bool(self.metric or self.regex or self.jmespath)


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


def _output_check(keys: dict[str, object]) -> list[str]:
    """With no keys, it is written out as a comment."""
    off = "" if keys else "# "
    settings = [line(f"{off}{key}", value) for key, value in (keys or {"command": "python outputs.py"}).items()]
    return [f"{off}[[checks]]", *settings, line(f"{off}same_output", True, "as the baseline, for one $KEEPGAIN_SEED")]


def study_text(given: Answers) -> str:
    ways = {"metric": given.metric, "regex": given.regex, "json": given.jmespath}
    reading = "`ms` finds `ms: 1.2`; or regex, or json; none: wall time"
    if given.metric == ALL or isinstance(given.metric, list):
        reading = f'a suite, scored by its geometric mean: a list of names, or "{ALL}" for all'
    variables = [line(f"env.{name}", value, "{root} is the version under test") for name, value in given.env.items()]
    checks = [("[[checks]]", line("command", check, "must exit with 0")) for check in given.checks]
    experiments = EXPERIMENTS if given.experiments is None else given.experiments
    plateau = MARGIN_PLATEAU if given.rule == "margin" else 0
    sections = [
        (
            "# A keepgain study. `keepgain check` tries it out, and `keepgain run` begins the search.",
            _optional("goal", given.goal, "Make ingest faster", "one sentence for the proposer"),
            line("editable", given.editable, "gitignore-style; every other file is frozen"),
            _optional("link", given.link, ["data"], "untracked files that the commands need"),
            *([line("include", given.include, "uncommitted files that every version gets")] if given.include else []),
            *variables,
            _optional("hidden", given.hidden, ["bench/answers/**"], "files that no proposer may see"),
            _optional("constraints", given.constraints, ["No new packages"], "rules for the proposer, in words"),
            _optional("journal", JOURNALS.get(given.rule), "results.tsv", "results.tsv or experiments.md, kept live"),
        ),
        (
            "[measure]",
            line("command", given.command, "runs at the root of the version under test"),
            *([line(key, way, reading) for key, way in ways.items() if way] or [line("# metric", "ms", reading)]),
            *([line("pick", given.pick, "which value counts, if it is printed twice")] if given.pick else []),
            line("direction", given.direction or "lower", "which way is better: lower or higher"),
            _optional("min_gain", _amount(given.min_gain), "5%", "the smallest gain sought; none: any"),
            _optional("build", given.build, "make", "runs once per version"),
            _optional("confirm_command", given.confirm_command, "./bench other", "on inputs that the search never saw"),
        ),
        *(checks or [("# [[checks]]", line("# command", "pytest -q", "keeps a faster but wrong version out"))]),
        _output_check(given.output_check),
        (
            "[referee]",
            line("rule", given.rule or "auto", "auto, bayes, sequential, thrifty, exact, margin or single"),
            line("simplicity", given.simplicity, "keep a change that removes code and is no worse"),
        ),
        _proposer(given.proposer),
        (
            "[budget]",
            line("experiments", experiments or "unlimited", 'or "unlimited"; also minutes, deadline'),
            *([line("minutes", given.minutes, "the confirmation's time included")] if given.minutes else []),
            line("plateau", plateau, "stop after this many valid experiments without a keep; 0: never"),
        ),
    ]
    return "\n\n".join("\n".join(section) for section in sections) + "\n"
