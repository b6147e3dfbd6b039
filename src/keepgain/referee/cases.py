"""Paired statistics for graded cases: the held-out interval, and what a held-out set can confirm."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

from keepgain.referee.distributions import t_quantile
from keepgain.referee.looks import TAIL

FEWEST = 5
"""With fewer units, the interval includes zero even if every one goes from wrong to right."""
USUAL_BREAKS = 0.03
"""The share of cases that a good edit, or chance alone, is assumed to break when power is estimated."""
_USUALLY_DIFFER = 0.15
"""Two real prompts disagree on about this share of the cases, even where their scores are close."""
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Interval:
    """A mean with its two-sided 95% interval."""

    mean: float
    low: float
    high: float


def unit_means(scores: Mapping[str, float], units: Mapping[str, str]) -> dict[str, float]:
    """From a score per case to a score per unit. `units` gives each case's."""
    return means((units[case], score) for case, score in scores.items())


def means(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return {key: fmean(members) if len(members) > 1 else float(members[0]) for key, members in values.items()}


def gain_interval(differences: Sequence[float], tail: float = TAIL) -> Interval:
    """A t interval over one difference per unit, after adding one unit of +1 and one of -1.

    The two additions keep a few equal differences from looking certain (Agresti and Min, 2005, do the like for
    matched proportions). The mean is that of the real units.
    """
    padded = [*differences, 1.0, -1.0]
    reach = t_quantile(1 - tail, len(padded) - 1) * stdev(padded) / math.sqrt(len(padded))
    centre = fmean(padded)
    return Interval(fmean(differences) if differences else 0.0, max(centre - reach, -1.0), min(centre + reach, 1.0))


def score_interval(scores: Sequence[float]) -> Interval:
    """Wilson's interval over one score per unit. For partial credit it errs on the wide side."""
    mean, pull = fmean(scores), _Z**2 / len(scores)
    centre = (mean + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * max(mean * (1 - mean), 0.0) + pull**2 / 4) / (1 + pull)
    return Interval(mean, max(min(centre - reach, mean), 0.0), min(max(centre + reach, mean), 1.0))


def smallest_gain(units: int, tail: float = TAIL) -> float | None:
    """The least that so many units can confirm, when whole units are fixed and none breaks."""
    for fixed in range(1, units + 1):
        if gain_interval([1.0] * fixed + [0.0] * (units - fixed), tail).low > 0:
            return fixed / units
    return None


def likely_gain(units: int, tail: float = TAIL) -> float | None:
    """The true gain, to a tenth of a point, that so many units confirm about four times in five."""
    if units < FEWEST:
        return None
    critical, margin = t_quantile(1 - tail, units + 1), NormalDist().inv_cdf(0.8)
    for gain in (step / 1000 for step in range(1, 941)):
        spread = max(gain + 2 * USUAL_BREAKS, _USUALLY_DIFFER) - gain**2
        if gain * units >= critical * math.sqrt(spread * units + 2) + margin * math.sqrt(spread * units):
            return gain
    return None
