"""The planned looks of a confirmation: the sizes at which it may end, and how they share its 2.5%.

The shares add up to 2.5%, and each look's interval is as wide as its share demands. So with a chance of 95% the
intervals of all looks hold the truth at once, and it does not matter at which of them the confirmation ends, or why.
"""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from keepgain.referee.distributions import t_quantile

TAIL = 0.025
"""The chance that a confirmation claims a gain where there is none."""
_HOPELESS = 0.05
"""A confirmation gives up once its chance of success is under this."""


@dataclass(frozen=True)
class Look:
    size: int
    """The pairs of a command, or the held-out units, that have been measured by then."""
    tail: float
    """Its share of the 2.5%."""


DEAR_PLANS = (
    (Look(4, TAIL),),
    (Look(4, 0.01), Look(6, 0.015)),
    (Look(4, 0.007), Look(6, 0.008), Look(8, 0.01)),
    (Look(4, 0.005), Look(6, 0.006), Look(8, 0.006), Look(12, 0.008)),
)
"""Every pair is dear, so the shares are nearly even, which ends soonest. Even sizes keep the order balanced."""
_EARLY_TAILS = (0.003, 0.0015, 0.0005)
"""At a half, a quarter and an eighth of the cases. Fresh cases are scarce, so the last look keeps most of the power."""


def looks_at_pairs(affordable: float) -> Sequence[Look]:
    """The largest plan within so many pairs, or else the smallest."""
    return next((plan for plan in reversed(DEAR_PLANS) if plan[-1].size <= affordable), DEAR_PLANS[0])


def looks_at_units(units: int, fewest: int) -> list[Look]:
    """A plan for so many held-out units, with no early look at under `fewest`."""
    early = [Look(units // 2**halvings, tail) for halvings, tail in enumerate(_EARLY_TAILS, 1)]
    early = [look for look in reversed(early) if look.size >= fewest]
    return [*early, Look(units, round(TAIL - sum(look.tail for look in early), 6))]


def read_looks(stored: Iterable[Mapping[str, Any]]) -> list[Look]:
    return [Look(**look) for look in stored]


def tail_at(looks: Sequence[Look], size: int) -> float:
    """The share of the look that `size` belongs to. A confirmation without planned looks has the whole."""
    return next((look.tail for look in looks if look.size >= size), TAIL)


def is_early_look(looks: Sequence[Look], size: int) -> bool:
    return any(look.size == size for look in looks[:-1])


def is_hopeless(looks: Sequence[Look], size: int, gain: float, low: float) -> bool:
    """Whether the last look is unlikely to confirm a gain, after an early one found `gain` and the bound `low`.

    The chance is the predictive power: it allows for every true gain, as far as the evidence so far does."""
    error = (gain - low) / t_quantile(1 - tail_at(looks, size), size - 1)
    if error <= 0:
        return gain <= 0
    normal, done = NormalDist(), size / looks[-1].size
    needed = normal.inv_cdf(1 - looks[-1].tail) * math.sqrt(done)
    return normal.cdf((gain / error - needed) / math.sqrt(1 - done)) < _HOPELESS


def best_goes_first(seed: int, pair: int) -> bool:
    """Whether the run's best is measured before the baseline. Of each two pairs it is so in one, chosen at random."""
    return random.Random(f"{seed}:order:{pair // 2}").randrange(2) == pair % 2


def sizes_text(looks: Sequence[Look]) -> str:
    """The sizes of a plan with several looks, as in "4, 6 or 8"."""
    *early, last = (f"{look.size:,}" for look in looks)
    return f"{', '.join(early)} or {last}" if early else last
