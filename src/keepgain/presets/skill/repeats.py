"""Whether the confirmation asks each held-out case three times, or once.

Repeats triple its cost, and help only where answers vary and the gain is too small to show in one. That is decided from
the search alone, before any held-out case is asked, so it does not change the chance of a false claim.
"""

import math

from keepgain.measures.cases.layout import Layout
from keepgain.presets.skill.results import Retake, first_answers
from keepgain.referee.cases import gain_interval, unit_means
from keepgain.store.state import RunState

_MARGIN = 1.5
"""How many times the half-width of its interval the search's gain must be. The search flatters its winner."""


def are_worth_paying_for(state: RunState) -> bool:
    return _answers_vary(state) and not _is_gain_clear(state)


def _answers_vary(state: RunState) -> bool:
    """Whether some version scored differently on two answers to the same case."""
    layout = Layout.of(state)
    taken = [*state.of_best.values(), *(experiment.samples for experiment in state.experiments)]
    values: dict[tuple[str, str], set[float]] = {}
    for sample in (sample for samples in taken for sample in samples):
        if sample.case and layout.cases[sample.case].part == "cases" and sample.repeat != Retake.JUDGED_AGAIN:
            values.setdefault((sample.commit, sample.case), set()).add(sample.value)
    return any(len(seen) > 1 for seen in values.values())


def _is_gain_clear(state: RunState) -> bool:
    """Whether one answer to each held-out case would very likely confirm the gain that the search saw."""
    layout = Layout.of(state)
    old, new = (first_answers(state.of_best.get(commit, [])) for commit in (state.baseline, state.best))
    changes = unit_means({case: new[case].value - old[case].value for case in old.keys() & new.keys()}, layout.unit_of)
    seen = gain_interval(list(changes.values()))
    half_width = (seen.high - seen.low) / 2 * math.sqrt(len(changes) / max(len(layout.units("heldout")), 1))
    return seen.mean > _MARGIN * half_width
