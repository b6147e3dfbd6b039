"""Near misses: experiments that were ahead of the best, by too little to be kept."""

from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState

_RECENT = 60
_ONLY_IN_PART = {"must_have", "quality"}
"""A decision with one of these details was held back by something other than the size of its gain."""


def is_near_miss(experiment: Experiment) -> bool:
    decision = experiment.decision
    if decision is None or decision.verdict != "noise" or experiment.role is ExperimentRole.ABLATION:
        return False
    return (decision.gain or 0.0) > 0 and not _ONLY_IN_PART & decision.detail.keys()


def made_from(experiment: Experiment) -> list[int]:
    """The earlier experiments whose changes it holds: those that it combines, or the one that it builds on."""
    first_step = experiment.data.get("builds_on")
    return [*experiment.data.get("combines", ()), *([first_step] if first_step else ())]


def ancestry(state: RunState, n: int) -> set[int]:
    """Experiment `n`, and all whose changes it holds."""
    return {n}.union(*(ancestry(state, part) for part in made_from(state.experiment(n))))


def dropped_parts(state: RunState) -> set[int]:
    """This run's keeps that the owner dropped, and all that they were made from."""
    keys = (key.rpartition(".") for key in state.dropped)
    return {part for run, _, n in keys if run == state.id for part in ancestry(state, int(n))}


def holds_dropped(state: RunState, n: int) -> bool:
    """Whether experiment `n` has a change in common with a keep that the owner dropped."""
    return not dropped_parts(state).isdisjoint(ancestry(state, n))


def open_near_misses(state: RunState) -> list[Experiment]:
    """The recent near misses that no later experiment has taken up with success, the largest gain first."""
    recent = state.experiments[-_RECENT:]
    taken_up = {n for later in recent if later.verdict == "keep" or is_near_miss(later) for n in made_from(later)}
    found = [one for one in recent if is_near_miss(one) and one.n not in taken_up and not holds_dropped(state, one.n)]
    return sorted(found, key=lambda one: -((one.decision and one.decision.gain) or 0.0))
