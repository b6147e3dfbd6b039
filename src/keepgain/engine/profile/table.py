"""Sums a profiler's stacks into a short table of the project's own functions."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from keepgain.engine.profile.base import Stack
from keepgain.engine.profile.sources import ANONYMOUS, Function, Sources
from keepgain.wording import clip

ROWS = 12
_SMALLEST = 0.005


class Times:
    """Each stack's time counts as the `own` of its innermost project function, so that includes library calls."""

    def __init__(self, stacks: Iterable[Stack], sources: Sources) -> None:
        self.own, self.total = defaultdict[Function, float](float), defaultdict[Function, float](float)
        self._lines = defaultdict[Function, Counter[int]](Counter)
        self.whole = 0.0
        for frames, time in stacks:
            self.whole += time
            places = _named([place for frame in frames if (place := sources.locate(frame))])
            for function in {function for function, _ in places}:
                self.total[function] += time
            for function, line in places[:1]:
                self.own[function] += time
                self._lines[function][line] += round(time * 1e6)

    def add(self, other: "Times") -> None:
        self.whole += other.whole
        for function, time in other.total.items():
            self.total[function] += time
        for function, time in other.own.items():
            self.own[function] += time
            self._lines[function] += other._lines[function]

    @property
    def inside(self) -> float:
        return sum(self.own.values())

    def table(self) -> str:
        inside = self.inside
        ranked = sorted(self.own, key=self.own.__getitem__, reverse=True)[:ROWS]
        rows = [" self  total  function"]
        for function in ranked:
            own, total = self.own[function] / inside, self.total[function] / inside
            line = self._lines[function].most_common(1)[0][0]
            place = f"{function.path}:{line}" if line else function.path
            if own >= _SMALLEST:
                rows.append(f"{own:5.0%}  {total:5.0%}  {clip(function.name, 80)}  {place}")
        return "\n".join(rows)


def _named(places: list[tuple[Function, int]]) -> list[tuple[Function, int]]:
    """Count a closure or a comprehension as part of its caller, if that has a name and is in the same file."""
    named: list[tuple[Function, int]] = []
    for function, line in reversed(places):
        caller = named[-1][0] if named else None
        if function.name == ANONYMOUS and caller and caller.path == function.path and caller.name != ANONYMOUS:
            function = caller
        named.append((function, line))
    return named[::-1]
