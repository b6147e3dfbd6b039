"""The lines with which a model or an agent closes its turn."""

import re

from keepgain.proposers.base import Proposal, Task
from keepgain.store.files import Json
from keepgain.store.ideas import FROM_LEDGER, read_ideas
from keepgain.wording import abridge
from keepgain.workspace.site import Site


def labelled(text: str, label: str) -> list[str]:
    """What follows `LABEL:` on each line that begins so, however Markdown dresses it."""
    lines = re.findall(
        rf"^[-#>*_` \t\d.]{{0,9}}{label}[*_ \d]{{0,4}}:(?:\*\*|__)?(.*)$", text, re.IGNORECASE | re.MULTILINE
    )
    return [words for line in lines if (words := " ".join(line.split()))]


def wants_ideas(site: Site) -> bool:
    """Whether the list of next ideas may be empty after this turn."""
    return sum(not idea.endswith(FROM_LEDGER) for idea in read_ideas(site.folder.ideas).next) <= 1


def proposal_from(task: Task, text: str, changed: list[str], data: Json) -> Proposal:
    """The proposal in a closing message. A repair keeps the hypothesis of the change that it mends."""
    earlier = task.state.experiment(task.n) if task.repair else None
    said = labelled(text, "hypothesis")[-1:] or [f"change {', '.join(changed[:3]) or 'nothing'}"]
    ideas = [abridge(idea, 200) for idea in labelled(text, "idea")[:5]]
    if earlier and not ideas:
        ideas = earlier.data.get("ideas", [])
    hypothesis = (earlier and earlier.hypothesis) or abridge(said[0], 300)
    return Proposal(hypothesis, data | _lesson(text) | ({"ideas": ideas} if ideas else {}), first_step(text))


def plain_proposal(text: str) -> Proposal:
    """The proposal of a command or a function. What is not a `BUILD ON` or `LESSON` line is its hypothesis."""
    rest = [line for line in text.splitlines() if not (first_step(line) or _lesson(line))]
    return Proposal("\n".join(rest).strip(), _lesson(text), first_step(text))


def first_step(text: str) -> int | None:
    """The experiment that a `BUILD ON` line names."""
    named = (re.match(r"[*_`]*(?:experiment )?#?(\d{1,9})\b", said, re.I) for said in labelled(text, "build on"))
    return next((int(match[1]) for match in named if match), None)


def _lesson(text: str) -> Json:
    return {"lesson": abridge(said[-1], 200)} if (said := labelled(text, "lesson")) else {}
