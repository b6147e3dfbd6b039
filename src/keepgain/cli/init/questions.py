"""The questions of `init` about a study of code. Enter takes what was found."""

import re
from dataclasses import replace

from keepgain.cli.init.command import EXPERIMENTS, Answers
from keepgain.cli.init.text import AGENTS, NOBODY, proposer_kind
from keepgain.cli.options import ask
from keepgain.errors import InputError
from keepgain.measures.command.others import better_way
from keepgain.report.text import printable
from keepgain.wording import clip

_TRIES = 3
_COUNT = re.compile(r"(\d{1,3}(?:,\d{3})+|\d{1,9})(?: experiments?)?")
_TIME = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(?:(h)(?:ours?|rs?)?|m(?:in(?:ute)?s?)?)")


def asked(given: Answers, found: Answers) -> Answers:
    """Ask about all that no flag gave. `found` holds the flags and the findings."""
    answers = replace(found, goal=given.goal or ask("What do you want to improve?"))
    if not given.command:
        drafted = "have one drafted" if answers.goal and found.editable and found.proposer else ""
        command = _ask("Which command measures that", found.command or drafted, "?")
        if command not in ("", found.command):
            answers = replace(answers, command=command, metric=given.metric, direction=given.direction, pick="")
    if found.editable and not answers.command:
        if not answers.proposer:
            who = _ask(f"Who drafts a benchmark: {', '.join(AGENTS)}, openai:<id> or anthropic:<id>", NOBODY, "?")
            given, answers = replace(given, proposer=who), replace(answers, proposer=who)
        if proposer_kind(answers.proposer) == "command":
            return answers  # there is no benchmark and nobody to draft one, so no other answer would be of use
    if not given.build and (build := _ask("A command that builds it first", found.build or "none")):
        answers = replace(answers, build="" if build == "none" else build)
    if answers.command and not given.reads:
        default = ", ".join(answers.metric) if isinstance(answers.metric, list) else answers.metric
        metric = _ask("The name of the number that it prints", default or "its wall time")
        answers = replace(answers, metric=metric or answers.metric)
    direction = answers.direction or better_way(str(answers.metric), "") or "lower"
    if answers.reads and not given.direction:
        direction = ask(f"Is lower or higher better? [{direction}]").lower() or direction
    if not given.editable:
        typed = _ask("Which files may change, such as src/**", ", ".join(found.editable), "?")
        answers = replace(answers, editable=typed.replace(",", " ").split() or found.editable)
    if not given.checks:
        check = _ask("A command that must still pass, such as your tests", "; ".join(found.checks) or "none")
        answers = replace(answers, checks=[] if check == "none" else [check] if check else found.checks)
    if not given.constraints and (constraint := _ask("Any other constraint, in words", "none")):
        answers = replace(answers, constraints=[constraint])
    if not given.proposer:
        who = f"Who proposes the changes: {', '.join(AGENTS)}, openai:<id>, anthropic:<id>, a command or {NOBODY}"
        answers = replace(answers, proposer=_ask(who, found.proposer or "you", "?") or found.proposer)
    if given.experiments is None:
        experiments, minutes = _ask_budget()
        answers = replace(answers, experiments=experiments, minutes=minutes)
    return replace(answers, direction=direction, simplicity=_ask_simplicity())


def _ask_budget() -> tuple[int, float | None]:
    """The number of experiments, where 0 is no limit, and the minutes."""
    for _ in range(_TRIES):
        typed = _ask("How many experiments; or a time, such as 8 hours; or unlimited", str(EXPERIMENTS), "?").lower()
        if typed in ("", "unlimited"):
            return 0 if typed else EXPERIMENTS, None
        if count := _COUNT.fullmatch(typed):
            return int(count[1].replace(",", "")), None
        if (time := _TIME.fullmatch(typed)) and float(time[1]):
            return 0, float(time[1]) * (60 if time[2] else 1)
    raise InputError(f"{clip(typed, 40)!r} is no budget. Answer 30, 8 hours or unlimited, or pass --experiments.")


def _ask_simplicity() -> bool:
    for _ in range(_TRIES):
        typed = _ask("Keep a change that removes code and scores no worse, yes or no", "yes", "?").lower()
        if typed in ("", "y", "yes", "n", "no"):
            return not typed.startswith("n")
    raise InputError(f"{clip(typed, 40)!r} is neither yes nor no. Run `keepgain init` again.")


def _ask(question: str, default: str, mark: str = ":") -> str:
    return ask(printable(f"{question} (Enter: {clip(default, 60)}){mark}" if default else f"{question}{mark}"))
