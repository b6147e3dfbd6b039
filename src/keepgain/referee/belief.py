"""What a noisy estimate says of a change's true effect, given how the run's changes have turned out so far.

Beforehand, a change is a gain, a loss, or does nothing at all. The size of a gain or a loss is half-normal, on one of
several scales, so that small effects are common and no effect is too large to believe.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

SIZES = ((0.1, 0.08), (0.8, 0.52), (3.0, 0.28), (15.0, 0.1), (150.0, 0.02))
"""Each scale, as a multiple of the usual effect, and its share of the changes that do something."""
FIRST_TALLY = (4.0, 1.5, 4.0)
"""The gains, no-ops and losses that a run is taken to have seen before its first experiment."""
FADE = 0.97
"""How much of the tally outlasts an experiment: gains get rarer as a climb goes on."""
_FURTHEST = 1e4
"""In standard errors. An estimate further from zero than this is no more certain, and its square might overflow."""


@dataclass(frozen=True, slots=True)
class Belief:
    """The posterior of an effect."""

    better: float
    same: float
    worse: float
    """The probabilities that it is above zero, zero, and below zero."""
    mean: float
    upside: float
    """The expected amount by which it passes the bar: what dropping the change would forgo."""
    downside: float
    """The expected amount by which it falls short of the bar."""

    def added_to(self, tally: Sequence[float]) -> list[float]:
        """The run's tally of gains, no-ops and losses, with this change in it."""
        shares = (self.better, self.same, self.worse)
        return [
            first + FADE * (count - first) + share
            for first, count, share in zip(FIRST_TALLY, tally, shares, strict=True)
        ]


def believe(effect: float, error: float, usual: float, tally: Sequence[float], bar: float = 0.0) -> Belief:
    """The posterior from an estimate with this standard error. `usual` is the size of a usual effect; `bar` is >= 0."""
    if abs(effect) > _FURTHEST * error:
        error = abs(effect) / _FURTHEST
    z, usual = effect / error, max(usual, abs(effect) / SIZES[-1][0])
    gains, no_ops, losses = tally
    same = no_ops * math.exp(-z * z / 2)
    better = worse = total_effect = upside = 0.0
    for size, share in SIZES:
        ratio = 1 + (size * usual / error) ** 2
        weight = 2 * share * math.exp(-z * z / ratio / 2) / math.sqrt(ratio)
        shrunk, deviation = effect * (1 - 1 / ratio), size * usual / math.sqrt(ratio)
        positive, positive_part = _above(shrunk, deviation)
        better += weight * gains * positive
        worse += weight * losses * (1 - positive)
        total_effect += weight * (gains * positive_part + losses * (shrunk - positive_part))
        upside += weight * gains * (_above(shrunk - bar, deviation)[1] if bar else positive_part)
    total = better + same + worse
    mean, upside = total_effect / total, upside / total
    return Belief(better / total, same / total, worse / total, mean, upside, max(upside - (mean - bar), 0.0))


def _above(mean: float, deviation: float) -> tuple[float, float]:
    """Of a normal variable: the probability that it is positive, and the mean of its positive part."""
    z = mean / deviation
    probability = math.erfc(-z / math.sqrt(2)) / 2
    return probability, mean * probability + deviation * math.exp(-z * z / 2) / math.sqrt(math.tau)
