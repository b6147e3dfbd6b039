"""The questions of `init` about a study of code. Enter takes what was found."""

from dataclasses import replace

from keepgain.cli.init.command import Answers
from keepgain.cli.init.text import AGENTS, NOBODY
from keepgain.cli.options import ask
from keepgain.report.text import printable
from keepgain.wording import clip


def asked(given: Answers, found: Answers) -> Answers:
    """Ask about all that no flag gave. `found` holds the flags and the findings."""
    answers = replace(found, goal=given.goal or ask("What do you want to improve?"))
    if not given.command:
        drafted = "have one drafted" if answers.goal and found.editable and found.proposer else ""
        if command := _ask("Which command measures that", found.command or drafted, "?"):
            answers = replace(answers, command=command, metric=given.metric, direction=given.direction, pick="")
    if not given.build and (build := _ask("A command that builds it first", found.build or "none")):
        answers = replace(answers, build="" if build == "none" else build)
    if answers.command and not given.reads:
        default = ", ".join(answers.metric) if isinstance(answers.metric, list) else answers.metric
        metric = _ask("The name of the number that it prints", default or "its wall time")
        answers = replace(answers, metric=metric or answers.metric)
    direction = answers.direction or "lower"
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
    return replace(answers, direction=direction)


def _ask(question: str, default: str, mark: str = ":") -> str:
    return ask(printable(f"{question} (Enter: {clip(default, 60)}){mark}" if default else f"{question}{mark}"))
