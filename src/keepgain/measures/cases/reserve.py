"""The confirmation's reserve for a target that makes calls of its own, whose number shows only as it is measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from keepgain.measures.cases import confirmation
from keepgain.measures.cases.layout import Layout, of_side
from keepgain.store.records import Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Record
from keepgain.workspace.site import Site

_DEVIATIONS = 3
_CACHE_WRITE = 1.25
"""A sample holds list prices, and a write to the provider's cache costs this much more."""


@dataclass(frozen=True)
class ProgramTerms(Record):
    """What the plan's reserve assumes of one answer. The run of another target has the defaults."""

    answer_calls: float = 0.0
    answer_usd: float | None = None


def hold_for_confirmation(site: Site, state: RunState, on_trial: str | None = None) -> None:
    """Hold back what the baseline and the best have shown that they need, in place of what the plan assumed.

    While a candidate is `on_trial`, the reserve covers that one too, so that whatever is kept can be confirmed.
    """
    assumed, terms = state.read(ProgramTerms), state.terms
    baseline = _answers(state, state.baseline) or _answers(state, state.origin)
    if state.plan is not None or not (assumed.answer_calls and baseline):
        return
    rivals = [_answers(state, commit) or baseline for commit in (state.best, on_trial or state.best)]
    pairs = len(confirmation.pairs(Layout.of(state)))

    needed = [_at_most(pairs, [each.detail["calls"] for each in version]) for version in (baseline, *rivals)]
    calls = terms.confirm_calls - 2 * pairs * assumed.answer_calls + needed[0] + max(needed[1:])
    usd = terms.confirm_usd or 0.0
    if assumed.answer_usd and all("usd" in each.detail for version in (baseline, *rivals) for each in version):
        needed = [_at_most(pairs, [each.detail["usd"] for each in version]) for version in (baseline, *rivals)]
        # One answer's worst case stays held, since the last call too must fit at its worst.
        usd += _CACHE_WRITE * (needed[0] + max(needed[1:])) - (2 * pairs - 1) * assumed.answer_usd
    site.receipts.hold_back(math.ceil(calls), usd)


def _answers(state: RunState, commit: str) -> list[Sample]:
    trials = [trial for trial in (*state.experiments, *state.ablations.values()) if trial.commit == commit]
    return state.of_best.get(commit) or [sample for trial in trials for sample in of_side(trial.samples, "candidate")]


def _at_most(count: int, seen: Sequence[float]) -> float:
    """An upper prediction bound on the sum of `count` new values like those `seen`."""
    return count * fmean(seen) + _DEVIATIONS * pstdev(seen) * math.sqrt(count + count**2 / len(seen))
