"""Builds that differ from themselves: the test for one, and how many builds a confirmation takes.

A build that varies, such as a model trained without a seed, gives each version one draw of luck, which no number of
measurements averages out. A small variance escapes any test, so the confirmation builds anew unless builds leave the
same bytes. The test decides only whether the search does too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, TypeVar

from keepgain.referee.distributions import f_tail
from keepgain.referee.scale import NEGLIGIBLE

T = TypeVar("T")
_FALSE_ALARM = 0.01
_TEST_SECONDS, _CONFIRM_SECONDS = 15.0, 120.0
"""The time for builds beyond the fewest that will do."""
_MOST_COMPARISONS, _FEWEST_PAIRS = 4, 3
_FEWEST_BUILDS, _MOST_BUILDS = 3, 6


@dataclass(frozen=True)
class Builds:
    """What building the baseline more than once showed. Every field is JSON."""

    standing: Literal["none", "identical", "alike", "varying", "untested"] = "none"
    """`identical` builds leave the same bytes. Of the others, `alike` ones measured the same and `varying` ones did
    not; `untested` ones were too dear to measure. `none`: there is no build, or the run began before this was asked."""
    seconds: float = 0.0
    """How long a build from nothing takes."""
    file: str = ""
    """One that differed."""
    deviation: float = 0.0
    """The standard deviation between `varying` builds, as a fraction of the metric."""

    @property
    def per_measurement(self) -> bool:
        """Whether each measurement gets a build of its own. To every rule, a build's luck is then ordinary noise."""
        return self.standing in ("varying", "untested")

    @property
    def seconds_per_measurement(self) -> float:
        return self.seconds if self.per_measurement else 0.0

    def to_confirm(self, pairs: int, *, in_looks: bool = False) -> int:
        """How many builds of each version share the confirmation's pairs; 0 if it uses the build at hand.

        Pairs that are taken `in_looks` share none, so that each adds to the evidence."""
        if self.standing == "none":
            return 0
        if self.per_measurement or in_looks:
            return pairs
        affordable = int(_CONFIRM_SECONDS / 2 / max(self.seconds, 0.001))
        return min(max(affordable, _FEWEST_BUILDS), _MOST_BUILDS, pairs)

    def seconds_to_confirm(self, pairs: int, *, in_looks: bool = False) -> float:
        """The likely time of those builds, beyond the first of each version."""
        builds = self.to_confirm(pairs, in_looks=in_looks)
        return self.seconds * (1 if self.standing == "identical" else 2 * max(builds - 1, 0))


def by_build(items: Sequence[T], builds: Sequence[int] | None) -> list[list[T]]:
    """The items, grouped by the build that `builds` names for each. Without it, each stands alone."""
    groups: dict[int, list[T]] = {}
    for build, item in zip(builds or range(len(items)), items, strict=True):
        groups.setdefault(build, []).append(item)
    return list(groups.values())


def size_of_test(build_seconds: float, seconds: float) -> tuple[int, int]:
    """How many times to compare two builds, and on how many pairs each time, if a measurement takes `seconds`."""
    pairs = 24 if seconds <= 0.5 else 12 if seconds <= 2 else 6
    affordable = max(int(_TEST_SECONDS / max(build_seconds, 0.001)), 1)
    comparisons = min(affordable, _MOST_COMPARISONS, pairs // _FEWEST_PAIRS)
    return comparisons, pairs // comparisons


def deviation_between(comparisons: Sequence[Sequence[tuple[float, float]]]) -> float:
    """The standard deviation between builds as a fraction of the metric, or 0 if none is shown (an F test).

    Each comparison holds the values of two builds of one version, in pairs."""
    values = [value for pairs in comparisons for pair in pairs for value in pair]
    if min(values) > 0:
        groups = [[math.log(b / a) for a, b in pairs] for pairs in comparisons]
    else:
        size = fmean(map(abs, values)) or 1.0
        groups = [[(b - a) / size for a, b in pairs] for pairs in comparisons]
    count, each = len(groups), len(groups[0])
    means = list(map(fmean, groups))
    between = each * fmean(mean * mean for mean in means)
    squares = sum((difference - mean) ** 2 for group, mean in zip(groups, means, strict=True) for difference in group)
    within = squares / (count * (each - 1))
    deviation = math.sqrt(max(between - within, 0.0) / each / 2)
    shown = not within or f_tail(between / within, count, count * (each - 1)) < _FALSE_ALARM
    return deviation if shown and deviation >= NEGLIGIBLE else 0.0
