"""The search gate for cases: keep a candidate that is a standard error ahead, and stop as soon as that is foreseeable.

Only a unit that the best fails can be fixed, and only one that it passes can be broken, so the two are sampled as
strata, the failures faster. After each round the rest of the comparison is predicted from the part seen (curtailed
sampling). The gate is lenient: the held-out test carries the promise.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

KEEP_AT = 1.0
"""Standard errors by which a complete comparison must favour the candidate."""
HOPELESS = 0.17
SURE = 0.9
"""Chances of a keep at the end, past which the race stops."""
_FAILURES_FASTER = 2.5
_CHURN = 0.25
"""Before any answer, an edit is taken to move this share of the smaller stratum each way, for no net gain."""
_FEWEST_TO_KEEP = 30
FEW_FAILURES = 5
"""One fixed unit alone is exactly a standard error. That is kept only where there is little else left to fix."""


@dataclass(frozen=True)
class RaceStatus:
    """A race after some round. `gain` estimates the difference over all of its units."""

    verdict: Literal["keep", "noise", "discard"] | None
    gain: float
    error: float
    seen: int
    total: int


def order(best: Mapping[str, float], rng: random.Random, failures_faster: float = _FAILURES_FASTER) -> list[str]:
    """The units in random order within each stratum, from the best's score on each."""
    places = []
    for units, pace in zip(_strata(best), (failures_faster, 1.0), strict=True):
        rng.shuffle(units)
        places += [((rank + rng.random()) / (len(units) * pace), unit) for rank, unit in enumerate(units)]
    return [unit for _, unit in sorted(places)]


def race_status(best: Mapping[str, float], differences: Mapping[str, float]) -> RaceStatus:
    """Judge a race so far. `differences` holds the candidate's score less the best's, for each answered unit."""
    if not best:
        return RaceStatus("noise", 0.0, 0.0, 0, 0)
    failing, passing = _strata(best)
    moved = _CHURN * min(len(failing), len(passing))
    strata = [
        _Stratum(len(units), [differences[unit] for unit in units if unit in differences], sign * moved / len(units))
        for units, sign in ((failing, 1), (passing, -1))
        if units
    ]
    seen = sum(len(stratum.seen) for stratum in strata)
    gain = sum(stratum.total for stratum in strata) / len(best)
    error = math.sqrt(sum(stratum.total_variance for stratum in strata)) / len(best)
    chance = _chance_of_keep(strata, ties_keep=len(failing) <= FEW_FAILURES)
    verdict: Literal["keep", "noise", "discard"] | None = None
    if chance >= SURE and gain > 0 and seen >= min(_FEWEST_TO_KEEP, len(best)):
        verdict = "keep"
    elif chance <= HOPELESS:
        verdict = "discard" if gain < 0 and -gain >= KEEP_AT * error else "noise"
    return RaceStatus(verdict, gain, error, seen, len(best))


def _strata(best: Mapping[str, float]) -> tuple[list[str], list[str]]:
    units = sorted(best)
    return [unit for unit in units if best[unit] < 1], [unit for unit in units if best[unit] >= 1]


@dataclass(frozen=True)
class _Stratum:
    size: int
    seen: Sequence[float]
    prior: float
    """The mean difference that is expected before any answer."""

    @property
    def total(self) -> float:
        return self.size * math.fsum(self.seen) / len(self.seen) if self.seen else 0.0

    @property
    def total_variance(self) -> float:
        return (self.size / len(self.seen)) ** 2 * math.fsum(d * d for d in self.seen) if self.seen else 0.0

    def forecast(self) -> tuple[float, float, float]:
        """The expected sum of all differences, its variance, and the expected sum of their squares."""
        rate = max(abs(self.prior), 0.05)
        weight = 1 / rate  # The prior counts as much as one unit that moved.
        total, squares = math.fsum(self.seen), math.fsum(d * d for d in self.seen)
        known, left = len(self.seen) + weight, self.size - len(self.seen)
        mean, square = (total + weight * self.prior) / known, (squares + 1) / known
        return total + left * mean, left * (square - mean**2) * (1 + left / known), squares + left * square


def _chance_of_keep(strata: list[_Stratum], ties_keep: bool) -> float:
    total, variance, squares = map(math.fsum, zip(*(stratum.forecast() for stratum in strata), strict=True))
    lead = total - KEEP_AT * math.sqrt(squares)
    if variance <= 0:
        return float(total > 1e-9 and lead > (-1e-9 if ties_keep else 1e-9))
    return NormalDist().cdf(lead / math.sqrt(variance))
