"""What every table of the study file shares. A field's docstring is its entry in the configuration reference."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|sec|min|s|m|h|d)\s*")


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        serialize_by_alias=True,
    )


def _duration(value: object) -> float:
    seconds = 0.0
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str) and not _PART.sub("", text := value.strip().lower()):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if not 0 < seconds < float("inf"):
        raise ValueError('must be a time above zero, such as "90s", "2m" or "1h30m"')
    return seconds


def _command(value: object) -> str | list[str]:
    if isinstance(value, str) and value.strip():
        return value
    if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
        return value
    raise ValueError('must be a command: a string for a shell, or a list of words such as ["python", "bench.py"]')


def _regex(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return value


Duration = Annotated[float, BeforeValidator(_duration)]
"""Seconds, written as a number or as "1h30m"."""
Command = Annotated[str | list[str], PlainValidator(_command, json_schema_input_type=str | list[str])]
Regex = Annotated[str, AfterValidator(_regex)]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list of strings; one string stands for a list of one."""
