"""The scale on which measurements are compared, and robust summaries on it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from keepgain.referee.records import Calibration

NEGLIGIBLE = 0.0001
"""No derived `min_gain` is a smaller fraction. An added comment often moves a count of instructions a little."""


@dataclass(frozen=True, slots=True)
class Scale:
    """Turns values into merits, of which more is better. A difference of merits is an effect.

    Ratios of positive values are compared on the log, where noise and gains keep their size as the best improves. Once
    a value is zero or less, differences are divided by the baseline's size, which near the baseline is the same thing.
    """

    sign: int
    log: bool
    unit: float

    @classmethod
    def fitting(cls, direction: str, relative: bool, score: float, values: Iterable[float]) -> "Scale":
        log = relative and score > 0 and all(value > 0 for value in values)
        return cls(1 if direction == "higher" else -1, log, abs(score) if relative else 1.0)

    @classmethod
    def of(cls, calibration: Calibration, values: Iterable[float]) -> "Scale":
        return cls.fitting(calibration.direction, calibration.relative, calibration.score, values)

    def merit(self, value: float) -> float:
        return self.sign * (math.log(value) if self.log else value / self.unit)

    def value(self, merit: float) -> float:
        return math.exp(min(self.sign * merit, 700)) if self.log else self.sign * merit * self.unit

    def gain(self, effect: float) -> float:
        """An effect as the owner reads it: a fraction, or a number in the metric's unit."""
        # Adding zero turns -0.0 into 0.0.
        return (self.sign * math.expm1(min(self.sign * effect, 700)) if self.log else effect) + 0.0

    def effect(self, gain: float) -> float:
        return self.sign * math.log1p(max(self.sign * gain, -0.999)) if self.log else gain


def noise_floor(calibration: Calibration) -> float:
    """The least noise to assume, so that a few quiet measurements do not make a trifle look certain."""
    return max(calibration.tick / 2, calibration.min_gain / 4)


def spread(residuals: Sequence[float]) -> float:
    """The standard deviation of residuals about zero, with outliers pulled in."""
    if not residuals:
        return 0.0
    sizes = sorted(map(abs, residuals))
    # Under normal noise this cap stands at 1.7 standard deviations, and takes 8% off.
    cap = 2.5 * sizes[len(sizes) // 2]
    return 1.08 * math.hypot(*(size if size < cap else cap for size in sizes)) / math.sqrt(len(sizes))


def walsh_averages(effects: Sequence[float]) -> list[float]:
    """The averages of all pairs, in order. Their median is the Hodges-Lehmann estimate."""
    return sorted((a + b) / 2 for i, a in enumerate(effects) for b in effects[i:])


def typical(effects: Sequence[float]) -> float:
    return median(walsh_averages(effects))


def shown(calibration: Calibration, amount: float) -> str:
    """The size of a gain or a loss, for a sentence."""
    if not calibration.relative:
        return f"{abs(amount):.4g}"
    percent = abs(amount) * 100
    return f"{percent:.3g}%" if percent < 100 else f"{percent:.0f}%"


def change(calibration: Calibration, gain: float) -> str:
    return f"{shown(calibration, gain)} {'better' if gain > 0 else 'worse'}" if gain else "no different"
