"""What became of the numbers beside the metric: the members of a suite, and all others that were recorded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from keepgain.measures.command.limits import FOR_MEMBERS, limits_of, percent
from keepgain.measures.command.reading.numbers import better
from keepgain.referee.limits import ALPHA, Evidence, is_shown
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import clip, number, some

WALL_TIME = "the command's wall time"
"""The name of that number, in a study whose metric is another."""
_LEAST_CHANGE = {"memory_mb": (0.05, 2.0), WALL_TIME: (0.1, 0.1)}
"""As a fraction, and in its unit. A smaller change, or for other numbers one under 1%, is not worth a note."""
_UNITS = {"memory_mb": "MB", WALL_TIME: "s"}
_MOST_NAMED = 8
_RATE = re.compile(r"\bper (?:s|sec|second|ms|min|minute|hour)\b|\b(?:throughput|qps|rps|tps|fps|mbps|speedup)\b")
_COST = re.compile(
    r"\b(?:ns|us|ms|secs?|seconds|time|latency|duration|bytes|[kmg]i?b|memory|rss|allocs?|instructions|cycles|loss"
    r"|errors?|failures|bpb|perplexity|cost|usd)\b"
)
_MERIT = re.compile(r"\b(?:accuracy|acc|recall|precision|f1|auc|coverage|reward|passed|mfu)\b")


def better_way(name: str, unit: str) -> str | None:
    """`lower` or `higher`, where a number's unit or name leaves little doubt which is better."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"/(?=s(ec(ond)?)?$)", " per ", name.lower()))
    if way := better(unit):
        return way
    if _RATE.search(words):
        return "higher"
    is_cost, is_merit = bool(_COST.search(words)), bool(_MERIT.search(words))
    return None if is_cost == is_merit else "lower" if is_cost else "higher"


def direction_of(name: str, table: CommandTable, terms: CommandTerms) -> str | None:
    """Which way a recorded number is better. What the study says comes before any guess."""
    if name in terms.members:
        return table.direction
    if way := table.secondary.get(name):
        capped, floored = (way.max, way.max_rise) != (None, None), (way.min, way.max_fall) != (None, None)
        if capped or floored:
            return None if capped and floored else "lower" if capped else "higher"
    return better_way(name, terms.units.get(name, ""))


@dataclass(frozen=True)
class Movement:
    """A number in the confirmation, tested against no change in the way that it went."""

    evidence: Evidence
    better: str | None
    unit: str

    @property
    def size(self) -> float:
        old, new = self.evidence.old, self.evidence.new
        return abs(new - old) / abs(old) if old else float("inf")

    @property
    def is_large(self) -> bool:
        fraction, amount = _LEAST_CHANGE.get(self.evidence.limit.name, (0.01, 0.0))
        return self.size >= fraction and abs(self.evidence.new - self.evidence.old) > amount

    @property
    def way(self) -> str:
        return "higher" if self.evidence.new > self.evidence.old else "lower"

    def __str__(self) -> str:
        name, old, new = self.evidence.limit.name, self.evidence.old, self.evidence.new
        values = f"from {number(old)} to {number(new)} {self.unit or _UNITS.get(name, '')}".strip()
        return f"{clip(name, 80)} went {values}" + (f" ({percent(old, new)} {self.way})" if old else "")


def losses(movements: Sequence[Movement]) -> list[Movement]:
    """The numbers that clearly got worse, or clearly moved in a way that may be worse. The largest comes first."""
    tail = ALPHA / max(len(movements), 1)
    clear = (each for each in movements if each.is_large and each.way != each.better and is_shown(each.evidence, tail))
    return sorted(clear, key=lambda each: -each.size)


def notes_on(lost: Sequence[Movement]) -> list[str]:
    worse, unknown = [each for each in lost if each.better], [each for each in lost if not each.better]
    return _listed("Got worse", worse) + _listed("Changed, and only you know whether for the worse", unknown)


def caveat_on(lost: Sequence[Movement]) -> str:
    """What the headline adds to a gain. The wall time is left out, since many tools choose how long they run."""
    names = [each.evidence.limit.name for each in lost if each.better and each.evidence.limit.name != WALL_TIME]
    return f"{some([clip(name, 60) for name in names], 2)} got worse" if names else ""


def _listed(lead: str, movements: Sequence[Movement]) -> list[str]:
    groups = (movements[start : start + _MOST_NAMED] for start in range(0, len(movements), _MOST_NAMED))
    return [f"{lead}: {'; '.join(map(str, group))}." for group in groups]


def gain_in(direction: str, old: float, new: float) -> float:
    return (old - new if direction == "lower" else new - old) / old


def change_in(direction: str, old: float, new: float) -> str:
    """A member's change, as in `12% better`."""
    gain = gain_in(direction, old, new)
    return f"{percent(old, new)} {'better' if gain > 0 else 'worse'}" if abs(gain) > 1e-9 else "unchanged"


def extremes(terms: CommandTerms, before: Mapping[str, float], after: Mapping[str, float], gain: float | None) -> str:
    """The members that fared best and worst, for a verdict's line. Empty if none moved.

    `after` comes from the pairs alone, while the rule's `gain` may rest on more measurements. So the pairs say how
    the members differ from each other, and all are scaled so that their geometric mean changes by `gain`."""
    names = sorted(terms.members, key=lambda name: -gain_in(terms.direction, before[name], after[name]))
    if len(names) < 2 or all(before[name] == after[name] for name in names):
        return ""
    scale = 1.0
    if gain is not None:
        ratio = 1 - gain if terms.direction == "lower" else 1 + gain
        scale = ratio / geometric_mean(after[name] / before[name] for name in names)
    ends = [
        f"{clip(name, 60)} {change_in(terms.direction, before[name], scale * after[name])}"
        for name in (names[0], names[-1])
    ]
    return ", ".join(ends) if len(names) == 2 else f"members range from {ends[0]} to {ends[1]}"


def feedback(table: CommandTable, terms: CommandTerms, levels: Mapping[str, float]) -> str:
    """What a proposer is told of the best's members, and of the limits on its secondary metrics."""
    lines = []
    if len(terms.members) > 1:
        lines.append(
            "The metric is the geometric mean of these, so a percent counts the same in each. A change that makes one "
            f"over {table.max_regression} worse, than in the best or in the baseline, is discarded."
        )
        for name, start in terms.members.items():
            now, unit = levels[name], terms.units.get(name, "")
            since = f" (baseline {number(start)}, {change_in(terms.direction, start, now)})" if now != start else ""
            lines.append(f"- {clip(name, 120)}: {number(now)} {unit}".rstrip() + since)
    if limits := [limit for limit in limits_of(table, terms) if limit.key != FOR_MEMBERS]:
        lines.append("A change that takes one of these past its limit is discarded.")
    for limit in limits:
        bound = f"{'at most' if limit.sign > 0 else 'at least'} {number(limit.bound(terms.secondary[limit.name]))}"
        lines.append(f"- {limit.name}: {number(levels[limit.name])}; {bound}")
    return "\n".join(lines)
