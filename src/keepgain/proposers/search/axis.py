"""The values that one name may take, and where each lies for the model."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from keepgain.study.search import Choice, Value

_GRID = 500


@dataclass(frozen=True)
class Axis:
    """The values that one name may take."""

    declared: Value
    whole: bool

    @property
    def ends(self) -> tuple[float, float]:
        return self.declared.min or 0, self.declared.max or 0

    @property
    def log(self) -> bool:
        low, high = self.ends
        wide = self.declared.step is None and 0 < 100 * low <= high
        return wide if self.declared.log is None else self.declared.log

    def snap(self, value: float) -> int | float:
        """The nearest allowed number. Fractions get about three digits, which a person can read."""
        (low, high), step = self.ends, self.declared.step
        if step:
            value = low + step * min(round((value - low) / step), math.floor((high - low) / step + 1e-9))
        elif not self.whole:
            value = round(value, 2 - math.floor(math.log10(min(value, high - low) if self.log else high - low)))
        value = min(high, max(low, value))
        return round(value) if self.whole else float(f"{value:.12g}") + 0.0

    def at(self, share: float) -> Choice:
        """The value that lies `share` of the way along."""
        if choices := self.declared.choices:
            return choices[min(int(share * len(choices)), len(choices) - 1)]
        low, high = self.ends
        return self.snap(low * (high / low) ** share if self.log else low + (high - low) * share)

    def levels(self) -> Iterator[Choice]:
        (low, high), step = self.ends, self.declared.step or self.whole
        if self.declared.choices:
            yield from self.declared.choices
        elif step:
            yield from (self.snap(low + step * index) for index in range(int((high - low) / step + 1e-9) + 1))
        else:
            yield from dict.fromkeys(self.at(index / 20_000) for index in range(20_001))

    @cached_property
    def ordered(self) -> bool:
        """Whether neighbouring values are likely to score alike, as numbers are and words are not."""
        return not any(isinstance(choice, str | bool) for choice in self.declared.choices or ())

    @cached_property
    def grid(self) -> list[Choice]:
        """The values that the model chooses among, in order: all, or some hundreds across a range."""
        if choices := self.declared.choices:
            return sorted(choices, key=float) if self.ordered else choices
        return list(dict.fromkeys(self.at(index / _GRID) for index in range(_GRID + 1)))

    @cached_property
    def coordinates(self) -> list[float]:
        """Those of the grid."""
        return [self.coordinate(value) for value in self.grid]

    def coordinate(self, value: Choice) -> float:
        """From 0 to 1 if the axis is ordered. The file may hold a value that the study does not list."""
        if not self.ordered:
            return self.grid.index(value) if value in self.grid else -1
        if isinstance(value, str):
            return 0.5
        if self.declared.choices:  # people space their choices as they expect them to matter
            return min(bisect_left(self.grid, value, key=float) / (len(self.grid) - 1), 1.0)
        low, high = self.ends
        value = min(high, max(low, value))
        return math.log(value / low) / math.log(high / low) if self.log else (value - low) / (high - low)

    def may_stay(self, value: Choice) -> bool:
        """Whether a move of other values may leave this one as it is. Outside its range, it may not."""
        return bool(self.declared.choices) or self.ends[0] <= float(value) <= self.ends[1]
