"""The one line that each experiment leaves for later briefs.

It is made of the verdict, its numbers, and the proposer's own paths and words. Nothing that a candidate, a check or a
grader printed goes into it, so it cannot quote a hidden file or a held-out case.
"""

from collections.abc import Sequence
from dataclasses import replace

from keepgain.engine.disclose import without_colour
from keepgain.proposers.base import Proposal
from keepgain.store.near_misses import ancestry, holds_dropped, is_near_miss
from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.wording import abridge, some
from keepgain.workspace.workdir import Edit

_FILES = 2


def with_files(proposal: Proposal, edit: Edit) -> Proposal:
    """The proposal, with the files that it changed most, which its lesson names."""
    largest = sorted(edit.changes, key=lambda change: -change.added - change.removed)
    return replace(proposal, data=proposal.data | {"files": [change.path for change in largest[:_FILES]]})


def lessons_of(state: RunState, terms: Terms, experiments: Sequence[Experiment]) -> dict[int, str]:
    """By number: what became of each and what that says about its idea, and then what its proposer noted."""
    first = min((experiment.n for experiment in experiments), default=0)
    holders = {n: kept.n for kept in state.standing if kept.n >= first for n in ancestry(state, kept.n)}

    def lesson(experiment: Experiment) -> str:
        n = experiment.n
        if holds_dropped(state, n):
            return "The owner dropped this change. Do not bring it back."
        if holders.get(n, n) != n:
            finding = f"The best now holds this change, as a part of #{holders[n]}."
        elif experiment.verdict == "keep" and n not in holders and experiment.role is not ExperimentRole.ABLATION:
            finding = "This change was kept, and later taken back."
        else:
            finding = _finding(terms, experiment)
        return " ".join(without_colour(f"{finding} {note_of(experiment)}").split())

    return {experiment.n: lesson(experiment) for experiment in experiments}


def note_of(experiment: Experiment) -> str:
    """What the proposer learned while it made the change."""
    note = " ".join(without_colour(str(experiment.data.get("lesson", ""))).split())
    return f"Its proposer noted: {abridge(note, 200)}" if note else ""


def gain_text(terms: Terms, gain: float) -> str:
    if terms.points:
        return f"{gain * 100:+.1f} points"
    return f"{gain:+.1%}" if terms.relative else f"{gain:+.4g} {terms.unit}".strip()


def _finding(terms: Terms, experiment: Experiment) -> str:
    files = [abridge(path, 60, head=0.0) for path in experiment.data.get("files", ())]
    where = f" in {some(files, _FILES)}" if files else ""
    decision = experiment.decision
    if decision is None or decision.verdict in ("crash", "invalid"):
        return f"The idea is untested: this change{where} could not be scored."
    if decision.verdict == "keep":
        if decision.detail.get("cheats"):
            return f"This change{where} was flagged, and its gain may hold only in the benchmark."
        return f"This change{where} {'made it simpler at no loss' if decision.simpler else 'paid off'}."
    if is_near_miss(experiment):
        return f"A near miss, not a failure: this change{where} was ahead, and may count together with another."
    if decision.gain is None:
        return f"This change{where} was not kept."
    if decision.gain > 0:
        return f"This change{where} was ahead, and was refused for another reason."
    if decision.verdict == "discard" and decision.gain < 0:
        return f"This change{where} made it worse."
    if (asked := decision.detail.get("units", 0)) < (total := decision.detail.get("of", 0)):
        return f"This change{where} was not ahead after {asked} of {total} cases, and was tested no further."
    if decision.high is not None and decision.high > 0:
        return f"This change{where} gains {gain_text(terms, decision.high).lstrip('+')} at most."
    return f"This change{where} gains nothing."
