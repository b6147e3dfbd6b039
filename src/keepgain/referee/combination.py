"""Whether near misses are worth an experiment together.

A near miss was chosen for looking good, so its lead is partly luck. That only decides what is tried: the combination
is measured afresh, like any other candidate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

MOST = 4
"""The usual limit of one combination. A keep brings in the code of all its members, also of any that does nothing."""
PROMISING = 0.25
"""A near miss may join one if it led by this many standard errors."""
ENOUGH, ENOUGH_AT_THE_END = 2.0, 1.0
"""The sum of the leads must reach this many standard errors. Once the search ends, no better partner can come."""


@dataclass(frozen=True, slots=True)
class Lead:
    """How far a near miss was ahead, and the standard error of that."""

    gain: float
    error: float

    @classmethod
    def of(cls, gain: float, low: float | None, high: float | None) -> "Lead":
        """From a verdict's gain and its 95% range."""
        return cls(gain, 0.0 if low is None or high is None else (high - low) / (2 * 1.96))

    @property
    def promising(self) -> bool:
        return self.gain > PROMISING * self.error


def is_full(leads: Sequence[Lead], least_gain: float) -> bool:
    """Whether no further near miss should join these. It may take more than `MOST` to reach `least_gain`."""
    return len(leads) >= MOST and sum(lead.gain for lead in leads) >= least_gain


def worth_trying(leads: Sequence[Lead], least_gain: float, *, ending: bool) -> bool:
    """Whether these together could be kept, under a rule that keeps no gain below `least_gain`."""
    if len(leads) < 2:
        return False
    visible = (ENOUGH_AT_THE_END if ending else ENOUGH) * fmean(lead.error for lead in leads)
    return sum(lead.gain for lead in leads) >= max(least_gain, visible)
