"""Numbers as programs print them, and their units."""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

_TIME = {
    name: seconds
    for names, seconds in (
        ("ps picosecond picoseconds", 1e-12),
        ("ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds", 1e-9),
        ("us µs μs usec usecs µsec μsec micros microsec microsecs microsecond microseconds", 1e-6),
        ("ms msec msecs millis millisec millisecs millisecond milliseconds", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86400.0),
    )
    for name in names.split()
}
_SIZE = {"b": 1.0, "byte": 1.0, "bytes": 1.0} | {
    f"{prefix}{name}": float(base**power)
    for power, prefix in enumerate("kmgt", 1)
    for name, base in (("b", 1000), ("bytes", 1000), ("ib", 1024))
}
_SIZE |= {
    f"{prefix}byte{plural}": 1000.0**power
    for power, prefix in enumerate(("kilo", "mega", "giga", "tera"), 1)
    for plural in ("", "s")
}
_WORDS = {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_PREFIX = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_COUNTED = re.compile(r"([kKMGT])(|ops?|OPS|req|elem|items?|it|tok|rows|msg|bits?|bps|Hz|FLOPS?|flops?)")

_MARKS = ",_'\u2019\u00a0\u2009\u202f"
NUMBER = re.compile(
    rf"[-+\u2212]?(?:(?:[1-9]\d{{0,2}}(?:[{_MARKS}]\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:\.?[eE][-+]?\d+)?", re.ASCII
)
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity|∞)(?!\w)", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)(?![\d:]|,\d)")
_SPAN_PART = r"(\d+(?:\.\d+)?) ?(d|h|min|ms|m|sec|s)"
_SPAN = re.compile(rf"\d+ ?(?:d|h|min|m)(?: ?{_SPAN_PART})+(?![\w/])")
_UNIT = re.compile(r"([ \t\u00a0]*)(%|[^\W\d_]*(?:/[^\W\d_]+)?)")
_ERROR = re.compile(r" *\(?(?:±|\+/-|\+-) *[\d.,]+(?:[eE][-+]?\d+)?\)?|\(\d+\)|(?:-|\.\.|\u2013| to )[\d.,]+")
"""What may stand between a number and its unit: its error, or the other end of a range."""
_BRACKETED = re.compile(r"[ \t]*[(\[]([^\s()\[\]]+)[)\]]")
_RUNS_ON = re.compile(rf"[.:/{_MARKS}]\d| \d{{3}}(?:$| [^\d\s])")


class Unusable(Exception):
    """The metric is there, and cannot be trusted: it is ambiguous, not finite, or in another kind of unit."""


@dataclass(frozen=True)
class Number:
    value: float
    unit: str = ""
    """Empty for a bare number."""
    inferred: bool = field(default=False, compare=False)
    """The unit did not stand right after the number."""


def parse(text: str) -> Number | None:
    """The number at the start of `text`, with its unit; None if there is none."""
    if bad := _NOT_FINITE.match(text):
        raise Unusable(f"{bad[0]} is not a finite number")
    if duration := duration_at(text):
        return duration
    if not (digits := NUMBER.match(text)):
        return None
    rest = text[digits.end() :]
    runs_on = _RUNS_ON.match(rest) and (rest[0] != " " or re.fullmatch(r"-?[1-9]\d{0,2}", digits[0]))
    if runs_on or re.match(r"[^\W\d]+\d", rest):
        raise Unusable(
            f"{' '.join(text.split()[:2])!r} is not clearly one number. Print it plainly, as in 1234.5 "
            "(LC_ALL=C turns off decimal commas), or use a `regex` that also matches what follows the number"
        )
    plain = re.sub(f"[{_MARKS}]", "", digits[0]).replace("\u2212", "-")
    return with_unit(finite(float(plain)), rest)


def required(text: str) -> Number:
    if (number := parse(text)) is None:
        raise Unusable(f"{text[:40]!r} is not a number")
    return number


def duration_at(text: str) -> Number | None:
    """The seconds in a time of several parts that opens `text`, such as 1:02.5 or 1m30s."""
    if clock := _CLOCK.match(text):
        return finite(float(clock[1] or 0) * 3600 + float(clock[2]) * 60 + float(clock[3]), "s")
    if span := _SPAN.match(text):
        return finite(sum(float(part) * _TIME[unit] for part, unit in re.findall(_SPAN_PART, span[0])), "s")
    return None


def with_unit(number: Number, rest: str) -> Number:
    """`number` with the unit that follows it in `rest`: at once, after its error as in 900±8us, or in brackets."""
    if unit := number.unit or unit_at(rest):
        return Number(number.value, unit, number.inferred)
    if error := _ERROR.match(rest):
        unit = unit_at(rest[error.end() :])
    elif bracketed := _BRACKETED.match(rest):
        unit = bracketed[1]
    # A percentage there is the error's own.
    return Number(number.value, unit, inferred=True) if unit != "%" and is_unit(unit) else number


def finite(value: float, unit: str = "") -> Number:
    if not math.isfinite(value):
        raise Unusable(f"{value} is not a finite number")
    return Number(value, unit)


def unit_at(text: str) -> str:
    """The unit that opens `text`. A word set apart from its number is a unit only if it is a known one, or a rate."""
    found = _UNIT.match(text)
    if found is None or not found[2]:
        return ""
    gap, word, rest = found[1], found[2], text[found.end() :]
    if not gap:
        return word
    is_next_name = re.match(r"[\w=:]| [=:]", rest) or (word == "min" and re.match(r"\s+\d", rest))
    return word if is_unit(word) and not is_next_name else ""


def is_unit(word: str) -> bool:
    """Whether this is a known unit, or a rate."""
    known = any(word.lower() in units for units in (_TIME, _SIZE, _WORDS))
    return known or bool(re.fullmatch(r"%|[^\W\d_]*/[^\W\d_]+", word) or _COUNTED.fullmatch(word))


def is_time(unit: str) -> bool:
    """Whether this is a time, or a time for each of something."""
    return _scale(unit)[0].partition("/")[0] == "time"


def better(unit: str) -> Literal["lower", "higher"] | None:
    """Which way is better, where the unit tells: lower for a time or a size, and higher for a rate."""
    top, _, bottom = _scale(unit)[0].partition("/")
    if bottom == "time" and top != "time":
        return "higher"
    return "lower" if top in ("time", "size") else None


def convert(number: Number, unit: str) -> Number:
    """`number` in `unit`, which may be empty for a bare number."""
    (kind, size), (wanted, target) = _scale(number.unit), _scale(unit)
    if kind == wanted:
        # Rounding takes off what binary fractions add: 1.2 s is 1200 ms, not 1199.9999999999998.
        return finite(number.value if size == target else float(f"{number.value * size / target:.15g}"), unit)
    if number.value == 0 and not number.unit:
        return Number(0.0, unit)
    if number.inferred and not unit:  # a run that began before such units were read goes on as it began
        return Number(number.value)
    has, needs = (f"is in {name}" if name else "has no unit" for name in (number.unit, unit))
    raise Unusable(f"{number.value:g} {has}, while the study's metric {needs}. Print it in one kind of unit")


@lru_cache(maxsize=256)
def _scale(unit: str) -> tuple[str, float]:
    """What a unit measures, and its size."""
    if "/" in unit:
        (top, size), (bottom, per) = map(_scale, unit.split("/", 1))
        return f"{top}/{bottom}", size / per
    if counted := _COUNTED.fullmatch(unit):
        return counted[2].lower().removesuffix("s"), _PREFIX[counted[1]]
    name = unit.lower()
    if name in _WORDS:
        return "", _WORDS[name]
    if name in _TIME:
        return "time", _TIME[name]
    if name in _SIZE:
        bits = re.fullmatch(r"[KMGT]i?b", unit) and name != "kb"
        return "bit" if bits else "size", _SIZE[name]
    return name.removesuffix("s"), 1.0
