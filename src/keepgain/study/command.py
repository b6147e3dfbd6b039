"""The `[measure]` table of a command study."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from keepgain.study.base import Command, Duration, Regex, Table
from keepgain.study.measure import MeasureTable


def _gain(value: object) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < float("inf"):
        return float(value)
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d*\.?\d+)\s*%\s*", value)) and float(match[1]) > 0:
        return f"{match[1]}%"
    raise ValueError('must be above zero: a percentage such as "5%", or an unquoted number in the metric\'s unit')


Amount = Annotated[str | float, PlainValidator(_gain, json_schema_input_type=str | float)]
"""A percentage of the baseline, or a number in the metric's unit."""
ALL = "*"
"""As `metric`: every benchmark that the command prints."""


def _percentage(value: object) -> str:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d*\.?\d+)\s*%\s*", value)):
        return f"{match[1]}%"
    raise ValueError('must be a percentage in quotes, such as "5%"')


def _metrics(value: object) -> str | list[str] | None:
    if value is None or isinstance(value, str):
        return value
    if not (isinstance(value, list) and value and all(isinstance(name, str) and name.strip() for name in value)):
        raise ValueError(f'must be a name, a list of names such as ["get_ms", "put_ms"], or "{ALL}" for all')
    if twice := [name for name in value if value.count(name) > 1]:
        raise ValueError(f"names `{twice[0]}` twice. Name each metric once")
    if len(value) > 1 and ALL in value:
        raise ValueError(f'has "{ALL}", which stands for all, beside other names. Keep one or the other')
    return value if len(value) > 1 else str(value[0])


class Source(Table):
    """Where a command leaves its numbers."""

    metric: str | list[str] | None = None
    regex: Regex | None = None
    """A pattern whose first group is the number."""
    jmespath: str | None = Field(None, alias="json")
    """A JMESPath expression over JSON output."""
    file: str | None = None
    """Read this file, written by the command, in place of its output."""
    pick: Literal["first", "last"] | None = None
    """Which value counts when the metric appears with several."""
    unit: str | None = None
    """The unit to convert to, such as `ms` or `MB`; by default the first that the baseline prints."""

    def ways(self) -> dict[str, str]:
        """The keys that say how to find the number, where they are given."""
        names = ", ".join(self.metric) if isinstance(self.metric, list) else self.metric
        keys = {"metric": names, "regex": self.regex, "json": self.jmespath}
        return {key: way for key, way in keys.items() if way}

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = list(self.ways())
        if len(ways) > 1:
            raise ValueError(f"has both `{ways[0]}` and `{ways[1]}`. Keep one")
        if self.file and not ways:
            raise ValueError("has `file` but no way to read it. Add `metric`, `regex` or `json`")
        return self


class Reading(Source):
    """How to read a number from what a command leaves. With none of the keys, it is the wall time in seconds."""

    metric: str | None = None
    """A name: `ms` finds `METRIC ms=1.2`, `ms: 1.2` and `ms=1.2`."""


class Secondary(Reading):
    """Another number to record, by default the metric of its name. `memory_mb` and `seconds` are built in."""

    max: float | None = None
    """A candidate that is shown to lie above this is discarded."""
    min: float | None = None
    """A candidate that is shown to lie below this is discarded."""
    max_rise: Amount | None = None
    """How far above the baseline it may go: the trade-off that you allow."""
    max_fall: Amount | None = None
    """How far below the baseline it may go."""


class CommandTable(Source, MeasureTable):
    """A command that prints a number."""

    kind = "command"
    target_type = "code"
    other_files = "all"

    metric: Annotated[
        str | list[str] | None, PlainValidator(_metrics, json_schema_input_type=str | list[str] | None)
    ] = None
    """A name: `ms` finds `METRIC ms=1.2`, `ms: 1.2` and `ms=1.2`. A list of names is a suite, scored by its geometric
    mean, and `"*"` is the suite of all the benchmarks that the baseline prints."""
    command: Command
    """Runs at the root of the version under test. A string runs in a shell, a list does not."""
    direction: Literal["lower", "higher"] = "lower"
    """Which way is better. Required, unless the metric is the wall time."""
    min_gain: Amount | None = None
    """The smallest gain worth finding: `"5%"`, or a number in the metric's unit. By default any gain counts."""
    max_regression: Annotated[str, PlainValidator(_percentage, json_schema_input_type=str)] = "5%"
    """A candidate is discarded if a member of the suite is shown to lose more than this."""
    timeout: Duration | None = None
    """The limit on one measurement; by default twice the baseline's time, and at least 10 s."""
    build: Command | None = None
    """Runs once per version. What it leaves stays; what a measurement leaves is removed."""
    build_timeout: Duration = 1800.0
    """The limit on one build."""
    confirm_command: Command | None = None
    """Replaces `command` in the confirmation, for inputs that the search never saw."""
    statistic: Literal["median", "mean"] = "median"
    """What the confirmation of a cheap measure compares: the typical measurement, or the mean."""
    cost: Literal["auto", "cheap", "dear"] = "auto"
    """Whether many measurements are affordable; `auto` goes by the baseline's time."""
    usd: float | None = Field(None, gt=0)
    """What one measurement costs, if it is paid. Each then has a receipt, and counts against `budget.usd`."""
    secondary: dict[str, Secondary] = {}
    """Other numbers to record and limit, by name."""

    @property
    def is_suite(self) -> bool:
        return isinstance(self.metric, list) or self.metric == ALL

    def reading(self, member: str | None = None) -> Reading:
        """How to read the one metric, or the named member of a suite."""
        name = member or self.metric
        keys = self.model_dump(include={"regex", "jmespath", "file", "pick", "unit"})
        return Reading(**keys, metric=name if isinstance(name, str) else None)

    def main_command(self) -> Command:
        return self.command

    def build_command(self) -> Command | None:
        return self.build

    def commands(self) -> list[Command]:
        return [command for command in (self.command, self.build, self.confirm_command) if command]

    def combines(self, rule_version: int) -> bool:
        return rule_version >= 2

    def command_usd(self) -> float | None:
        return self.usd

    def extraction(self) -> str:
        return next((f"{key} = {way}" for key, way in self.ways().items()), "wall time")

    @model_validator(mode="after")
    def _has_direction(self) -> Self:
        if self.ways() and "direction" not in self.model_fields_set:
            raise ValueError('needs `direction`. Add direction = "lower" or direction = "higher"')
        return self
