"""Estimates a candidate's effect, and learns the machine's noise while it does.

There are two estimates, and the one with the smaller error is used. Differences within pairs cancel whatever the two
halves share: a seed, or the machine's load. But on a steady machine the best's level is known from earlier experiments,
so the candidate can be compared with that, and the best need be measured less often.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from keepgain.referee.records import Calibration, Memory, Round
from keepgain.referee.scale import Scale, spread

OUTLIER = 3.0
"""A value further than this many standard deviations from the median is a spike, and is left out."""
NOISIER = 4.0
"""A trial with this many times the run's variance is taken to have a noise of its own."""
TRUSTED, REMEMBERED = 30, 300
"""At most so many degrees of freedom of the run's variance count within a trial, and are kept for the next."""
FIRST_WANDER = (0.03, 100.0)
"""How far the best's level moves between experiments, as a share of one measurement's variance, with a weight."""
WANDER_FADE = 0.95
BEST_EVERY = 4
"""The best is measured at least once in so many rounds, so that a change in the machine shows."""
SURPRISE = 2.5
"""The level is doubted once the best lies this many standard errors from it."""
_LEAST_NOISE = 0.002
"""As a share of `min_gain`, where the calibration names no negligible change. So no error is zero."""


@dataclass(frozen=True, slots=True)
class _Series:
    """Repeats of one quantity, without their spikes."""

    mean: float
    count: int
    squares: float

    @classmethod
    def of(cls, values: Sequence[float], variance: float, robust: bool) -> "_Series":
        """Where no `variance` is known yet, or over a third of the values stand out, none is called a spike."""
        if robust and variance and len(values) > 2:
            middle = median(values)
            usual = max(math.sqrt(variance), 1.48 * median([abs(value - middle) for value in values]))
            ordinary = [value for value in values if abs(value - middle) <= OUTLIER * usual]
            values = ordinary if 3 * len(ordinary) >= 2 * len(values) else values
        mean = sum(values) / len(values)
        return cls(mean, len(values), sum([(value - mean) * (value - mean) for value in values]))


def _variance(known: Sequence[float], least: float, *series: _Series) -> float:
    """The variance within a trial, from what the run knows and what the trial's own series show."""
    variance, weight = known[0], min(known[1], TRUSTED)
    squares, freedom = sum(each.squares for each in series), sum(each.count - 1 for each in series)
    if squares > NOISIER * freedom * max(variance, least):
        return squares / freedom * (1 + 2 / freedom)  # a variance from a few values is often far too small
    return max((weight * variance + squares) / (weight + freedom), least)


def _learned(known: Sequence[float], *series: _Series) -> list[float]:
    """What the run knows of a variance after a trial. A wild one can at most double it."""
    variance, weight = known
    squares, freedom = sum(each.squares for each in series), sum(each.count - 1 for each in series)
    pooled = (weight * variance + squares) / (weight + freedom)
    if variance and freedom < weight:
        pooled = min(pooled, variance * (1 + NOISIER * freedom / weight))
    return [pooled, min(weight + freedom, REMEMBERED)]


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    """From the baseline's values, of which each two in turn shared a seed."""
    merits = [scale.merit(value) for value in values]
    twos, middle = [a - b for a, b in zip(merits[::2], merits[1::2], strict=False)], median(merits)
    single = spread([merit - middle for merit in merits]) ** 2
    return {
        "level": [median(values), len(values) / 2],
        "paired": [spread(twos) ** 2, max(len(twos) / 2, 1.0)],
        "single": [single, max(len(twos), 1.0)],
        "wander": list(FIRST_WANDER),
    }


class Comparison:
    """The candidate against the best, from rounds of which at least one is a pair. Effects are on `scale`."""

    def __init__(self, calibration: Calibration, memory: Memory, rounds: Sequence[Round], *, in_pairs: bool) -> None:
        self._memory = memory
        level, self._weight = memory["level"]
        bests = [each.best[0] for each in rounds if each.best]
        candidates = [each.candidate[0] for each in rounds]
        self.scale = scale = Scale.of(calibration, (level, min(bests), min(candidates)))
        self.score = median(candidates)
        self._level, bests, candidates = (
            scale.merit(level),
            *(list(map(scale.merit, each)) for each in (bests, candidates)),
        )
        paired = [merit for merit, each in zip(candidates, rounds, strict=True) if each.best]
        differences = [new - old for old, new in zip(bests, paired, strict=True)]

        # A timer's step is a larger share of a best that has become faster.
        tick = calibration.tick * (calibration.score / level if scale.log else 1.0)
        least = max(tick / 2, calibration.negligible or _LEAST_NOISE * calibration.min_gain) ** 2
        robust = calibration.statistic != "mean"
        of_pair, single = (memory[key][0] and max(memory[key][0], least) for key in ("paired", "single"))
        self._pairs = _Series.of(differences, of_pair, robust)
        self._best = _Series.of(bests, single, robust)
        self._candidate = _Series.of(candidates, single, robust)
        self._single = _variance(memory["single"], least, self._best, self._candidate)
        of_pair = _variance(memory["paired"], least, self._pairs)

        self.pairs = self._pairs.count
        """Those without a spike."""
        self.noise = math.sqrt(min(of_pair / 2, self._single))
        """The standard deviation of one measurement."""
        self.effect, self.error = self._pairs.mean, math.sqrt(of_pair / self.pairs)
        self.needs_best = True
        """Whether the next round should measure the best too."""
        self._worth = self._worth_of_level()
        of_best = self._worth + self._best.count
        self._best_now = (self._worth * self._level + self._best.count * self._best.mean) / of_best
        error = math.sqrt(self._single * (1 / self._candidate.count + 1 / of_best))
        if error < self.error and not in_pairs:
            self.effect, self.error = self._candidate.mean - self._best_now, error
            self.needs_best = of_best < self._candidate.count or BEST_EVERY * len(bests) <= len(candidates)

    @property
    def _surprise(self) -> float:
        """The square of how far the best lies from its level, as a multiple of one measurement's variance."""
        return (self._best.mean - self._level) ** 2 / self._single

    def _worth_of_level(self) -> float:
        """How many measurements of the best its remembered level is worth now."""
        doubt = 1 / self._weight + max(self._memory["wander"][0], 0.0)
        if self._surprise > SURPRISE**2 * (doubt + 1 / self._best.count):
            doubt = self._surprise
        return float(1 / doubt)

    def memory(self, kept_effect: float | None = None) -> Memory:
        """What the run knows of the machine now. A candidate that is kept is believed to have `kept_effect`."""
        level, weight = self._best_now, self._worth + self._best.count
        if kept_effect is not None:  # a winner was probably a little lucky
            level, weight = self._candidate.mean - (self.effect - kept_effect) / 2, self._candidate.count
        by_chance = 1 / self._weight + 1 / self._best.count
        wander, seen = self._memory["wander"]
        seen, share = WANDER_FADE * seen, 1 / (by_chance + max(wander, 0.0)) ** 2
        wander += share / (seen + share) * (min(self._surprise, 100.0) - by_chance - wander)
        return {
            **self._memory,
            "level": [self.scale.value(level), weight],
            "paired": _learned(self._memory["paired"], self._pairs),
            "single": _learned(self._memory["single"], self._best, self._candidate),
            "wander": [wander, seen + share],
        }
