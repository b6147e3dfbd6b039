"""The two halves of "cheaper and no worse": how much a version may have lost, and how much it saves."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

from keepgain.referee.cases import USUAL_BREAKS, Interval
from keepgain.referee.distributions import t_quantile
from keepgain.referee.looks import TAIL

_Z = NormalDist().inv_cdf(0.975)


def change_interval(differences: Sequence[float], tail: float = TAIL) -> Interval:
    """The 95% interval of a change in score, from one difference per unit, by Tango's (1998) score test.

    A loss of a few points is a few broken cases, and a sample that happens to hold fewer also looks steadier. So each
    possible loss is tested with the spread that it would have, not with the spread that was seen.
    """
    mean = fmean(differences)
    fixed = fmean(max(each, 0.0) ** 2 for each in differences)
    broken = fmean(min(each, 0.0) ** 2 for each in differences)
    units = len(differences)
    below, above = reach(fixed, broken, units, tail), reach(broken, fixed, units, tail)
    return Interval(mean, max(mean - below, -1.0), min(mean + above, 1.0))


def reach(fixed: float, broken: float, units: int, tail: float = TAIL) -> float:
    """How far the interval reaches below the mean, if these shares of so many units are fixed and broken."""
    low, high, critical = 0.0, 1 + fixed - broken, NormalDist().inv_cdf(1 - tail)
    for _ in range(50):
        middle = (low + high) / 2
        ruled_out = middle * math.sqrt(units) > critical * _spread(fixed, broken, fixed - broken - middle)
        low, high = (low, middle) if ruled_out else (middle, high)
    return high


def _spread(fixed: float, broken: float, change: float) -> float:
    """The most likely standard deviation of one difference, if the true change is `change`."""
    linear = (2 - fixed + broken) * change - fixed - broken
    breaks = (math.sqrt(max(linear**2 + 8 * broken * change * (1 - change), 0.0)) - linear) / 4
    return math.sqrt(max(2 * breaks + change * (1 - change), 0.0))


def fewest_units(max_loss: float) -> int:
    """With fewer, a loss of `max_loss` cannot be ruled out even if no answer changes."""
    return math.floor(_Z**2 * (1 - max_loss) / max_loss) + 1


def likely_units(max_loss: float) -> int:
    """So many rule that loss out about four times in five, for a version that breaks and fixes the usual share."""
    margin = _Z * _spread(USUAL_BREAKS, USUAL_BREAKS, -max_loss) + NormalDist().inv_cdf(0.8) * math.sqrt(
        2 * USUAL_BREAKS
    )
    return math.ceil((margin / max_loss) ** 2)


def likely_loss(units: int) -> float | None:
    """The smallest `max_loss`, in whole points, for which so many units are `likely_units`. None if there is none."""
    return next((points / 100 for points in range(1, 90) if likely_units(points / 100) <= units), None)


def saving_interval(before: Sequence[float], after: Sequence[float], tail: float = TAIL) -> Interval:
    """The share of the cost that is saved, with its 95% interval, from each unit's cost under the two versions."""
    old = fmean(before)
    if not old:
        return Interval(0.0, 0.0, 0.0)
    ratio = fmean(after) / old
    if len(before) < 2:
        return Interval(1 - ratio, -1.0, 1.0)
    residuals = [new - ratio * cost for cost, new in zip(before, after, strict=True)]
    half = t_quantile(1 - tail, len(before) - 1) * stdev(residuals) / math.sqrt(len(before)) / old
    return Interval(1 - ratio, 1 - ratio - half, min(1 - ratio + half, 1.0))
