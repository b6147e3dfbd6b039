"""Macro-F1 and balanced accuracy, which weigh every label alike however rare it is, and their intervals.

Neither is a mean over cases, so the intervals come from the jackknife: how far the score moves when one unit of
evidence is left out. Made-up answers keep a label with a few cases that all agree from looking certain (Price and
Bonett, 2004, do the like for a mean of proportions). The scores themselves are those of the real answers.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from keepgain.referee.cases import Interval
from keepgain.referee.distributions import t_quantile
from keepgain.referee.looks import TAIL

_MADE_UP = 2.0
"""The weight of the made-up right answers, and of the wrong ones. The labels share it."""


class Labelled(NamedTuple):
    """One answer to a case. The weights of a unit's answers add up to 1."""

    expected: str
    answer: str
    weight: float = 1.0


Unit = Sequence[Labelled]


class Tally:
    """One version's counts by label. Only labels that some case expects have a score."""

    def __init__(self, metric: str, answers: Iterable[Labelled]) -> None:
        self._f1 = metric == "macro_f1"
        self.expected: dict[str, float] = {}
        self._answered: dict[str, float] = defaultdict(float)
        self._right: dict[str, float] = defaultdict(float)
        self.add(answers)

    def add(self, answers: Iterable[Labelled], times: float = 1.0) -> None:
        for expected, answer, weight in answers:
            self.expected[expected] = self.expected.get(expected, 0.0) + times * weight
            self._answered[answer] += times * weight
            if answer == expected:
                self._right[expected] += times * weight

    def size(self, label: str) -> float:
        """What a label's right answers are divided by: its cases, and for F1 their mean with its answers."""
        answered = max(self._answered[label], 0.0)
        return (self.expected[label] + answered) / 2 if self._f1 else self.expected[label]

    def of(self, label: str) -> float:
        """The label's F1, or its recall."""
        return self._right[label] / self.size(label) if label in self.expected else 0.0

    @property
    def score(self) -> float:
        return fmean(map(self.of, self.expected))

    def shift(self, unit: Unit, times: float) -> float:
        """How far the score would move if the unit were counted `times` more."""
        labels = sorted({label for each in unit for label in (each.expected, each.answer)})
        before = sum(map(self.of, labels))
        self.add(unit, times)
        after = sum(map(self.of, labels))
        self.add(unit, -times)
        return (after - before) / len(self.expected)

    def worth(self, unit: Unit, other: "Tally") -> float:
        """A unit's part in the score. Its changes from this version to `other` add up to the change of the score.

        It is valued halfway between the two. At either end, a label that one of them hardly gives would weigh so much
        that the change seemed several times as uncertain as it is.
        """
        worth = 0.0
        for expected, answer, weight in unit:
            if answer in self.expected:
                cost = fmean([self.of(answer), other.of(answer)]) / 2 if self._f1 else 0.0
                worth += weight * ((answer == expected) - cost) / fmean([self.size(answer), other.size(answer)])
        return worth / len(self.expected)


@dataclass(frozen=True)
class Pair:
    """The two versions' answers to one unit."""

    before: Unit
    after: Unit


def label_score(metric: str, units: Iterable[Unit]) -> float:
    return Tally(metric, (answer for unit in units for answer in unit)).score


def constant_score(metric: str, units: Sequence[Unit]) -> tuple[str, float]:
    """The best label to give as every answer, and its score. With no metric, that is its accuracy."""
    cases = Tally(metric, (answer for unit in units for answer in unit)).expected
    label = max(sorted(cases), key=cases.__getitem__)
    if not metric:
        return label, cases[label] / len(units)
    return label, label_score(metric, ([each._replace(answer=label) for each in unit] for unit in units))


def score_interval(metric: str, units: Sequence[Unit]) -> Interval:
    # Against a version that is always wrong and gives no label, the gain is the score.
    pairs = [Pair([each._replace(answer="") for each in unit], unit) for unit in units]
    made_up = [Pair([Labelled(label, "")], [Labelled(label, answer)]) for label, answer in _right_and_wrong(units)]
    found = _jackknife(metric, pairs, made_up)
    return Interval(found.mean, max(found.low, 0.0), found.high)


def gain_interval(metric: str, pairs: Sequence[Pair], tail: float = TAIL) -> Interval:
    made_up = []
    for label, answer in _right_and_wrong([pair.before for pair in pairs]):
        if answer != label:
            right, wrong = [Labelled(label, label)], [Labelled(label, answer)]
            made_up += [Pair(wrong, right), Pair(right, wrong)]
    return _jackknife(metric, pairs, made_up, tail)


def _right_and_wrong(units: Sequence[Unit]) -> list[tuple[str, str]]:
    """For each label, its right answer and a wrong one: the next label."""
    labels = sorted({each.expected for unit in units for each in unit})
    wrong = [*labels[1:], labels[0]] if len(labels) > 1 else [""]
    return [*zip(labels, labels, strict=True), *zip(labels, wrong, strict=True)]


def _jackknife(metric: str, pairs: Sequence[Pair], made_up: Sequence[Pair], tail: float = TAIL) -> Interval:
    before = Tally(metric, (answer for pair in pairs for answer in pair.before))
    after = Tally(metric, (answer for pair in pairs for answer in pair.after))
    gain, weight = after.score - before.score, min(_MADE_UP / len(before.expected), 1.0)
    for pair in made_up:
        before.add(pair.before, weight)
        after.add(pair.after, weight)

    def squared_shift(pair: Pair, times: float) -> float:
        return (after.shift(pair.after, -times) - before.shift(pair.before, -times)) ** 2 / times

    alike = Counter(Pair(tuple(pair.before), tuple(pair.after)) for pair in pairs)
    variance = sum(count * squared_shift(pair, 1.0) for pair, count in alike.items())
    variance += sum(squared_shift(pair, weight) for pair in made_up)
    centre, reach = after.score - before.score, t_quantile(1 - tail, len(pairs) + 1) * math.sqrt(variance)
    return Interval(gain, max(min(centre - reach, gain), -1.0), min(max(centre + reach, gain), 1.0))
