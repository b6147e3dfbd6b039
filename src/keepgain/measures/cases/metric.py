"""The intervals of a score, and the gain of one version over another, under each way to total the answers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from keepgain.measures.cases.layout import Layout, scores
from keepgain.referee import labels
from keepgain.referee.cases import Interval, gain_interval, score_interval, unit_means
from keepgain.referee.labels import Pair, Tally
from keepgain.referee.looks import TAIL
from keepgain.referee.no_worse import change_interval
from keepgain.store.records import Sample

Samples = Sequence[Sample]


class Metric:
    """The mean over units of evidence: accuracy, or the mean of a grader's scores.

    `tail` is the chance that the truth lies below the interval of a change, and likewise above."""

    def __init__(self, layout: Layout, tail: float = TAIL) -> None:
        self.layout, self.tail = layout, tail

    def score_interval(self, samples: Samples) -> Interval:
        return score_interval(list(unit_means(scores(samples), self.layout.unit_of).values()))

    def differences(self, old: Samples, new: Samples) -> dict[str, float]:
        """By unit that both versions answered, the change. Over all units, their mean is the change of the score."""
        after = scores(new)
        before = scores(sample for sample in old if sample.case in after)
        return unit_means({case: after[case] - before[case] for case in after if case in before}, self.layout.unit_of)

    def gain_interval(self, old: Samples, new: Samples) -> Interval:
        return gain_interval(list(self.differences(old, new).values()), self.tail)

    def loss_interval(self, old: Samples, new: Samples) -> Interval:
        """The change of the score, in the interval that suits a claim of "no worse"."""
        step = self.step(sample.detail.get("expected", "") for sample in old)
        found = change_interval([change / step for change in self.differences(old, new).values()], self.tail)
        return Interval(found.mean * step, max(found.low * step, -1.0), min(found.high * step, 1.0))

    def step(self, expected: Iterable[str]) -> float:
        """How many usual cases the weightiest of these counts for."""
        return 1.0


class LabelMetric(Metric):
    """Macro-F1 or balanced accuracy."""

    def score_interval(self, samples: Samples) -> Interval:
        return labels.score_interval(self.layout.scoring, list(self.layout.labelled(samples).values()))

    def differences(self, old: Samples, new: Samples) -> dict[str, float]:
        before, pairs = self.layout.labelled(old), self._pairs(old, new)
        answers = [answer for unit in before.values() for answer in unit]
        first, second = Tally(self.layout.scoring, answers), Tally(self.layout.scoring, answers)
        # A race draws failures faster than passes, so each unit that it has seen stands for several of its own kind.
        passes = {name: all(each.answer == each.expected for each in unit) for name, unit in before.items()}
        whole, seen = Counter(passes.values()), Counter(passes[name] for name in pairs)
        for name, pair in pairs.items():
            stands_for = whole[passes[name]] / seen[passes[name]]
            second.add(pair.after, stands_for)
            second.add(pair.before, -stands_for)
        return {
            name: len(before) * (first.worth(pair.after, second) - first.worth(pair.before, second))
            for name, pair in pairs.items()
        }

    def gain_interval(self, old: Samples, new: Samples) -> Interval:
        return labels.gain_interval(self.layout.scoring, list(self._pairs(old, new).values()), self.tail)

    def step(self, expected: Iterable[str]) -> float:
        counts = Counter(expected).values()
        return fmean(counts) / min(counts)

    def _pairs(self, old: Samples, new: Samples) -> dict[str, Pair]:
        both = {sample.case for sample in old} & {sample.case for sample in new}
        before = self.layout.labelled([sample for sample in old if sample.case in both])
        after = self.layout.labelled([sample for sample in new if sample.case in both])
        return {unit: Pair(before[unit], after[unit]) for unit in before}


def metric_of(layout: Layout, tail: float = TAIL) -> Metric:
    return LabelMetric(layout, tail) if layout.scoring else Metric(layout, tail)
