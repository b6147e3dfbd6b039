r"""The whole number, with its unit, of which a pattern's group may have caught a part.

A pattern such as `(\d+)` must not turn 1,234.5 into 1, or 1m02s into 2, or take 900 us for more than 120 ms."""

import re
from dataclasses import replace

from keepgain.measures.command.reading.numbers import (
    NUMBER,
    Number,
    Unusable,
    duration_at,
    is_unit,
    required,
    with_unit,
)
from keepgain.measures.command.reading.tools import unit_in_header

_EARLIER_PARTS = re.compile(r"(?<![\w.:])(?:(?:\d+ ?(?:d|h|min|m) ?)+|\d+:(?:\d\d:)?(?=\Z))\Z")
"""The hours and minutes before a duration's seconds."""


def captured(match: re.Match[str], group: int) -> Number:
    text, (start, end) = match.string, match.span(group)
    start = end - len(match[group].lstrip())
    before, rest = text[max(0, start - 40) : start], text[start : end + 80].partition("\n")[0]
    if (earlier := _EARLIER_PARTS.search(before)) and (whole := duration_at(earlier[0] + rest)):
        return replace(whole, inferred=True)
    if match.end() == end or duration_at(rest) or _goes_on(match, rest, end - start):
        number = required(rest)
    else:
        number = with_unit(required(text[start:end]), text[end : end + 80])
    if rest[:1].isdigit() and _is_the_end(match, start, before, number):
        raise Unusable(r"its group holds only the end of the number. Catch all of it, as with `([-\d.,e]+)`")
    if not number.unit and (unit := _unit_elsewhere(match, group, start)):
        return Number(number.value, unit, inferred=True)
    return number


def _spells_out(match: re.Match[str], mark: str) -> bool:
    """Whether the pattern has this very mark, which its author then took for a separator."""
    literal = re.sub(r"(?<!\\)\[.*?\]|\{\d*,\d*\}|(?<!\\)\.", "", match.re.pattern)
    return mark in literal


def _goes_on(match: re.Match[str], rest: str, length: int) -> bool:
    """Whether the number goes on after the group."""
    whole = NUMBER.match(rest)
    if whole is None or whole.end() <= length:
        return False
    is_list = rest[length] == "," and _spells_out(match, ",")
    return not is_list or bool(with_unit(Number(0), rest[whole.end() :]).unit)


def _is_the_end(match: re.Match[str], start: int, before: str, number: Number) -> bool:
    """Whether the number began before the group."""
    if re.search(r"\d\.?\Z|(?<![^\W\d])\d[eE][-+]?\Z", before):
        return True
    could_be_grouped = re.match(r"\d{3}(?!\d)", match.string[start : start + 4])
    if re.search(r"\d,\Z", before):
        return match.start() == start or not _spells_out(match, ",") or bool(could_be_grouped and number.unit)
    if re.search(r"(?<!\w)[-.]\Z", before):
        is_leader = before.endswith(("..", "--"))
        return match.start() == start or not (is_leader or _spells_out(match, before[-1]))
    return False


def _unit_elsewhere(match: re.Match[str], group: int, start: int) -> str:
    """A unit in another group of the pattern, in the number's label, or in its table's header."""
    others = [text.strip() for index, text in enumerate(match.groups(), 1) if text and index != group]
    label = match.string[max(0, start - 80) : start].rpartition("\n")[2]
    named = re.search(r"(?:[(\[](?:\w+ in |in )?([^\s()\[\]]+)[)\]]|\bin (\w+))[ \t]*[:=]?[ \t]*\Z", label)
    words = [*others, *([named[1] or named[2]] if named else [])]
    return next(filter(is_unit, words), "") or unit_in_header(match.string, start)
