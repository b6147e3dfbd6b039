"""Reads all the numbers of one measurement: the metric or its suite, the secondary metrics, and any others."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from statistics import geometric_mean

from keepgain.measures.command.reading.metric import Unusable, other_metrics, read_all, read_number
from keepgain.study.command import ALL, CommandTable, Reading, Source
from keepgain.workspace.shell import CommandResult

MAIN = ""
"""The name under which the metric's own unit is kept."""
_MOST_OTHERS = 200


def is_wall_time(source: Source) -> bool:
    return not source.ways()


def members_of(table: CommandTable, units: Mapping[str, str]) -> list[str]:
    """The members of the study's suite. For `"*"`, they are those whose `units` the baseline settled."""
    if table.metric == ALL:
        return [name for name in units if name != MAIN and name not in table.secondary]
    return table.metric if isinstance(table.metric, list) else []


class Reader:
    """The first measurement settles each number's unit, and which benchmarks `"*"` stands for."""

    def __init__(self, table: CommandTable, units: Mapping[str, str]) -> None:
        self._table = table
        self.units = dict(units)

    def read(self, result: CommandResult, folder: Path) -> tuple[float, dict[str, float]]:
        """The metric, and the other numbers by name. Raises `Missing` or `Unusable`."""
        table = self._table
        if table.is_suite:
            members = self._members(result, folder)
            first, *rest = members.values()
            value = geometric_mean(members.values()) if rest else first
        else:
            members, value = {}, self._one(MAIN, table.reading(), result, folder)
        secondary = {name: self._secondary(name, result, folder) for name in table.secondary if name not in members}
        return value, self._others(result, folder) | secondary | members

    def _members(self, result: CommandResult, folder: Path) -> dict[str, float]:
        table = self._table
        names, printed = members_of(table, self.units), {}
        if table.metric == ALL:
            printed = read_all(table.reading(), result.output, folder, self.units, strict=not names)
        if not names:
            names = [name for name, number in printed.items() if number.value > 0 and name not in table.secondary]
            if not names:
                raise Unusable("Found no benchmark above zero that is not a secondary metric. Name one in `metric`.")
            self.units |= {name: printed[name].unit for name in names}
        values = {}
        for name in names:
            # One that has gone missing is an error, and never leaves the mean.
            value = printed[name].value if name in printed else self._one(name, table.reading(name), result, folder)
            if value <= 0:
                raise Unusable(
                    f"`{name}` is {value:g}, but a suite's geometric mean needs numbers above zero. If that is right, "
                    "print more digits, or make it a secondary metric."
                )
            values[name] = value
        units = {self.units[name] for name in names}
        self.units.setdefault(MAIN, units.pop() if len(units) == 1 else "")
        return values

    def _secondary(self, name: str, result: CommandResult, folder: Path) -> float:
        way: Reading = self._table.secondary[name]
        if is_wall_time(way):
            if name in ("memory_mb", "seconds"):
                return result.memory_mb if name == "memory_mb" else result.seconds
            way = way.model_copy(update={"metric": name})
        return self._one(name, way, result, folder)

    def _others(self, result: CommandResult, folder: Path) -> dict[str, float]:
        """The numbers that the study does not name. They are recorded, so that a loss in one does not go unseen."""
        table = self._table
        found = other_metrics(result.output)
        if table.metric != ALL:
            way = Reading(metric=ALL, file=table.file, pick=table.pick)
            printed = read_all(way, result.output, folder, self.units, strict=False)
            for name, number in islice(printed.items(), _MOST_OTHERS):
                found[name] = number.value
                if name != table.metric and name not in table.secondary:
                    self.units.setdefault(name, number.unit)
        return {name: value for name, value in found.items() if name != table.metric} | {"memory_mb": result.memory_mb}

    def _one(self, name: str, way: Reading, result: CommandResult, folder: Path) -> float:
        output, stdout = result.output, result.stdout
        if is_wall_time(way):
            way, output, stdout = way.model_copy(update={"metric": "wall"}), f"wall: {result.seconds:.9f} s", ""
        number = read_number(way, output, stdout, folder, self.units.get(name))
        self.units.setdefault(name, number.unit)
        return number.value
