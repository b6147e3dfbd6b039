"""The statistics of a batch: where each candidate is heading, and which of them go on to more cases.

This is successive halving with further ways out: a candidate also leaves once it is unlikely to beat the best or to
catch the leader, or when it fixes nothing. No gain is claimed here; the held-out test does that.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

KEEP_AT = 0.25
"""Standard errors by which a complete comparison must favour the candidate."""
_CHURN = 0.5
"""Before any answer, an edit is taken to fix this share of what there is to fix, and to break as much."""
_PRIOR_MOVES = 2
"""That guess weighs as much as this many units that moved, in each stratum."""
_TIE = 1e-9


@dataclass(frozen=True)
class Forecast:
    """A candidate's lead over the best, as a sum over all units, were it to answer them all."""

    lead: float
    variance: float
    squares: float
    """The sum of the squared differences, whose root is the standard error of a complete comparison."""

    @property
    def margin(self) -> float:
        """By how many of the forecast's standard deviations it will earn a keep."""
        return _deviations(self.lead - KEEP_AT * math.sqrt(self.squares), self.variance)

    def against(self, other: "Forecast") -> float:
        """By how many it will end ahead of another candidate."""
        return _deviations(self.lead - other.lead, self.variance + other.variance)


@dataclass(frozen=True)
class Bounds:
    """When a candidate leaves its batch. The first two are in standard deviations of a forecast."""

    hopeless: float
    outrun: float
    first_halving: float
    """After so many answers only the better half goes on, and again each time that they have doubled."""
    idle: float
    """It leaves if it has improved none of this many units that the best fails."""

    @classmethod
    def of(cls, patience: float) -> "Bounds":
        """`patience` runs from 0, where answers are scarce, to 1, where proposals are."""
        return cls(-0.65 - 0.7 * patience, -0.8 - 1.0 * patience, 36 + 12 * patience, 16 + 8 * patience)


class Strata:
    """The units that the best fails, which an edit can fix, and those that it passes, which an edit can only break."""

    def __init__(self, best: Mapping[str, float]) -> None:
        self.best = best
        room_up, room_down = math.fsum(1 - score for score in best.values()), math.fsum(best.values())
        moved = _CHURN * max(min(room_up, room_down), 1.0)
        self._up, self._down = moved / max(room_up, 1.0), moved / max(room_down, 1.0)
        self._failing = {unit for unit, score in best.items() if score < 1}
        strata = [self._failing, best.keys() - self._failing]
        self._strata = [(units, math.fsum(map(best.__getitem__, units)) / len(units)) for units in strata if units]
        """The units of each, with the best's mean score on them."""

    @property
    def pace(self) -> float:
        """How much faster failures are best asked than passes: the root of how much more often they move."""
        return math.sqrt(self._up / self._down)

    def fixes_nothing(self, differences: Mapping[str, float], void: frozenset[str], enough: float) -> bool:
        """Whether it has improved no unit, after `enough` of the best's failures or all of them."""
        if max(differences.values(), default=0.0) > _TIE:
            return False
        seen = len(self._failing.intersection(differences))
        return seen >= min(enough, len(self._failing - void))

    def forecast(self, differences: Mapping[str, float], void: frozenset[str] = frozenset()) -> Forecast:
        """From the candidate's score less the best's on each answered unit. `void` units will never be compared."""
        lead = variance = squares = 0.0
        for units, usual in self._strata:
            seen = [change for unit, change in differences.items() if unit in units]
            left = len(units) - len(seen) - len(void & units)
            fixes, breaks = self._up * (1 - usual), self._down * usual
            weight = _PRIOR_MOVES / (fixes + breaks)
            total, total_squares = math.fsum(seen), math.fsum(change * change for change in seen)
            known = len(seen) + weight
            mean, square = (total + weight * (fixes - breaks)) / known, (total_squares + _PRIOR_MOVES) / known
            lead += total + left * mean
            variance += left * (square - mean**2 + left * square / known)
            squares += total_squares + left * square
        return Forecast(lead, variance, squares)


def survivors(forecasts: Mapping[int, Forecast], bounds: Bounds, room: int) -> tuple[list[int], list[int]]:
    """After a round: those who go on, the leader first, and those whom it outran. The rest are hopeless."""
    ranked = sorted(forecasts, key=lambda n: (-round(forecasts[n].lead, 9), n))
    hopeful = [n for n in ranked if forecasts[n].margin >= bounds.hopeless]
    going_on = [n for n in hopeful[:room] if forecasts[n].against(forecasts[hopeful[0]]) >= bounds.outrun]
    return going_on, [n for n in hopeful if n not in going_on]


def _deviations(lead: float, variance: float) -> float:
    if variance > _TIE:
        return lead / math.sqrt(variance)
    return 0.0 if abs(lead) <= _TIE else math.copysign(math.inf, lead)
