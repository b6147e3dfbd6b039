"""The `search` proposer."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from keepgain.study.base import Regex, Table

Choice = bool | int | float | str


class Value(Table):
    """One value to tune: a range, or choices. A list stands for its `choices`, and `"flag"` for true and false."""

    min: int | float | None = None
    """The bottom of the range. Whole numbers at both ends keep the value whole, unless the file has a fraction."""
    max: int | float | None = None
    """The top of the range."""
    step: int | float | None = None
    """Try only `min`, `min + step` and so on."""
    log: bool | None = None
    """Search by ratios; by default so when `max` is at least 100 times `min`."""
    choices: list[Choice] | None = None
    """The numbers, words or flags to choose from."""
    file: str | None = None
    """The file that sets it; by default the proposer's `file`."""
    regex: Regex | None = None
    """A pattern whose first group is the value, where its name does not find it."""

    @model_validator(mode="after")
    def _range_or_choices(self) -> Self:
        if self.regex is not None and not re.compile(self.regex).groups:
            raise ValueError("has a `regex` with no group. Put the value's place in parentheses")
        if self.choices is not None:
            if {"min", "max", "step", "log"} & {key for key, given in self if given is not None}:
                raise ValueError("has both `choices` and a range. Keep one")
            if len(set(self.choices)) < max(2, len(self.choices)):
                raise ValueError("needs two or more choices, each listed once")
        elif self.min is None or self.max is None or self.min >= self.max:
            raise ValueError("needs a list of choices, or `min` below `max`, as in { min = 1, max = 64 }")
        elif self.step is not None and not 0 < self.step <= self.max - self.min:
            raise ValueError("needs a `step` above zero that fits between `min` and `max`")
        elif self.log and (self.min <= 0 or self.step is not None):
            raise ValueError("has `log`, which needs `min` above zero and no `step`")
        return self


def _short_form(value: object) -> object:
    if value == "flag":
        return {"choices": [False, True]}
    if isinstance(value, str | int | float):
        raise ValueError('must be a list of choices, "flag", or a range such as { min = 1, max = 64 }')
    return {"choices": value} if isinstance(value, list) else value


class SearchProposer(Table):
    """Tunes declared values in source or configuration files. Needs no model."""

    kind: Literal["search"]
    file: str | None = None
    """The file that sets the values; by default the one editable file that does."""
    values: dict[str, Annotated[Value, BeforeValidator(_short_form)]] = Field(min_length=1, max_length=100)
    """What to tune, by the name that it has in the file. `"section.name"` looks under a section."""
