"""What a study of cost reads from samples: what a version costs, and whether its score would be confirmed."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from keepgain.measures.cases.layout import TIE, Layout, as_wrong
from keepgain.measures.cases.metric import metric_of
from keepgain.referee.cases import Interval, means
from keepgain.referee.looks import TAIL
from keepgain.referee.no_worse import likely_units, reach, saving_interval
from keepgain.store.records import Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Record

Samples = Sequence[Sample]


@dataclass(frozen=True)
class CostTerms(Record):
    max_loss: float = 0.0
    in_dollars: bool = True
    """Otherwise cost is counted in tokens, as the model has no price."""


def answers_of(state: RunState, commit: str) -> list[Sample]:
    """A best's answers to the deciding cases, with the unusable ones as wrong."""
    layout, samples = Layout.of(state), state.of_best.get(commit, [])
    first = [each for each in state.unscored if (each.side, each.commit) == ("best", commit)]
    unusable = as_wrong([each for each in first if each.repeat < layout.repeats], samples)
    return layout.deciding_samples([*samples, *unusable])


def model_of(samples: Samples) -> str:
    return next((sample.detail["model"] for sample in samples if "model" in sample.detail), "")


def case_costs(terms: CostTerms, samples: Samples) -> dict[str, float]:
    """By case, the mean cost of an answer. Answers whose tokens the server did not count are left out."""
    counted = [sample for sample in samples if "input_tokens" in sample.detail]
    if terms.in_dollars:
        return means((each.case or "", 1000 * each.detail["usd"]) for each in counted if "usd" in each.detail)
    return means((each.case or "", each.detail["input_tokens"] + each.detail["output_tokens"]) for each in counted)


@dataclass(frozen=True)
class Saving:
    before: float
    after: float
    """Dollars for a thousand cases, or tokens for one."""
    share: Interval


def saving(state: RunState, old: Samples, new: Samples, tail: float = TAIL) -> Saving | None:
    """Over the cases that have a cost under both versions. None if there are none."""
    terms, layout = state.read(CostTerms), Layout.of(state)
    before, after = case_costs(terms, old), case_costs(terms, new)
    both = sorted(before.keys() & after.keys())
    if not both:
        return None
    units: dict[str, list[str]] = {}
    for case in both:
        units.setdefault(layout.unit_of[case], []).append(case)
    totals = [[sum(costs[case] for case in cases) for cases in units.values()] for costs in (before, after)]
    share = saving_interval(totals[0], totals[1], tail)
    return Saving(fmean(before[case] for case in both), fmean(after[case] for case in both), share)


@dataclass(frozen=True)
class Quality:
    """A version's score against the baseline's, on the cases seen so far."""

    change: float
    error: float
    """Its standard error."""
    spare: float
    """The loss that could just be confirmed, given how many answers differ. Below zero, it takes a gain."""

    @property
    def acceptable(self) -> bool:
        return self.change >= -max(self.spare, 0.0) - TIE

    @property
    def shaky(self) -> bool:
        """Whether the confirmation would more likely fail than not."""
        return self.change < -self.spare - TIE


def quality(state: RunState, old: Samples, new: Samples) -> Quality | None:
    layout = Layout.of(state)
    metric = metric_of(layout)
    changes = list(metric.differences(old, new).values()) if old else []
    if not changes:
        return None
    step = metric.step(sample.detail.get("expected", "") for sample in old)
    fixed = fmean(max(each / step, 0.0) ** 2 for each in changes)
    broken = fmean(min(each / step, 0.0) ** 2 for each in changes)
    max_loss = state.read(CostTerms).max_loss
    heldout = len(layout.units("heldout")) or likely_units(max_loss)  # with none, it is confirmed on later ones
    spare = max_loss - step * reach(fixed, broken, heldout)
    return Quality(fmean(changes), step * ((fixed + broken) / len(changes)) ** 0.5, spare)
