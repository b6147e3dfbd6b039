"""Counts, lists, amounts and shortened text, written the same way everywhere.

The output of `clip`, `abridge`, `some` and `fence` goes into paid requests, which are found again by their hash.
If it changes by a byte, a resumed run pays for them again.
"""

import math
import shlex
from collections.abc import Sequence


def percent(probability: float) -> str:
    """Rounded down, so that nothing seems surer than it is."""
    return "over 99%" if probability > 0.99 else f"{int(100 * probability + 1e-9)}%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[str], limit: int = 5) -> str:
    """List the first items and count the rest: "a, b and 3 more"."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def first_few(lines: Sequence[str], limit: int) -> list[str]:
    """The first lines, and one more that counts the rest."""
    return [*lines[:limit], f"and {len(lines) - limit:,} more"] if len(lines) > limit else list(lines)


def clip(text: str, limit: int, mark: str = "…") -> str:
    """Cut the end off `text`, so that it has at most `limit` characters with the mark."""
    return text if len(text) <= limit else text[: limit - len(mark)] + mark


def abridge(text: str, limit: int, *, head: float = 1.0) -> str:
    """Cut `text` to `limit` characters, the share `head` of them from the start and the rest from the end."""
    if len(text) <= limit:
        return text
    mark = " […] "
    room = max(limit - len(mark), 0)
    start = int(room * head)
    return f"{text[:start]}{mark}{text[len(text) - room + start :]}".strip()


def fence(text: object, language: str = "") -> str:
    """A Markdown code block that nothing in `text` can close."""
    marks = "```"
    while marks in str(text):
        marks += "`" * len(marks)
    return f"{marks}{language}\n{str(text).rstrip()}\n{marks}"


def command_text(command: str | Sequence[str]) -> str:
    """A command as one would type it."""
    return command if isinstance(command, str) else shlex.join(command)


def number(value: float, digits: int = 4) -> str:
    """A rounded number, with an exponent only for the very large and the very small."""
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def dollars(usd: float) -> str:
    """Dollars and cents, or two significant digits under ten cents."""
    return f"${usd:.{1 - math.floor(math.log10(usd))}f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def duration(seconds: float) -> str:
    """A time in up to two units: "3 min 20 s"."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    if minutes >= 48 * 60:
        return plural(minutes // (24 * 60), "day")
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def rough_duration(seconds: float) -> str:
    """An estimated time in one unit: "0.25 s", "3 min"."""
    if seconds < 100:
        return f"{seconds:.2g} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
