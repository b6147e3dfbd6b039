"""Finds the first place where two outputs differ, and puts it into words."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import zip_longest

Tolerance = str | float | None
"""A percentage of the expected number, or an absolute amount."""

_NUMBER = re.compile(rb"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?")
_BLOCK = 1 << 16
_BEFORE, _AFTER = 24, 40
"""The characters shown around a difference in a one-line reason."""
_CONTEXT_LINES, _LINE_CHARS = 3, 240


@dataclass(frozen=True)
class Difference:
    where: str
    """Such as "line 12" or "byte 4,096". It holds nothing of either output."""
    expected: str
    found: str
    excerpt: str
    """The lines that lead up to it, and both versions of its own."""


def first_difference(
    expected: bytes, found: bytes, tolerance: Tolerance = None, redact: Callable[[str], str] = str
) -> Difference | None:
    """Compare the whole of two outputs. `redact` is applied to their text before any of it is cut out to be shown."""
    if expected == found:
        return None
    offsets = _beyond_tolerance(expected, found, tolerance) if tolerance else (_common_length(expected, found),) * 2
    if offsets is None:
        return None
    old, new = _Line.at(expected, offsets[0]), _Line.at(found, offsets[1])
    if old is None or new is None:
        return _binary_difference(expected, found, *offsets)
    number = expected.count(b"\n", 0, offsets[0]) + 1
    earlier = expected[: offsets[0]].rsplit(b"\n", _CONTEXT_LINES + 1)[-_CONTEXT_LINES - 1 : -1]
    lines = [f"  {redact(line.decode(errors='replace'))[:_LINE_CHARS]}" for line in earlier]
    half = _LINE_CHARS // 2
    lines += [f"- {old.shown(half, half, redact)}", f"+ {new.shown(half, half, redact)}"]
    return Difference(
        f"line {number:,}", old.shown(_BEFORE, _AFTER, redact), new.shown(_BEFORE, _AFTER, redact), "\n".join(lines)
    )


def _common_length(one: bytes, other: bytes) -> int:
    """The length of the start that the two have in common."""
    start, end = 0, min(len(one), len(other))
    while start < end and one[start : start + _BLOCK] == other[start : start + _BLOCK]:
        start += _BLOCK
    return next((at for at in range(start, end) if one[at] != other[at]), end)


def _beyond_tolerance(expected: bytes, found: bytes, tolerance: str | float) -> tuple[int, int] | None:
    """Where each output first differs in its text, or in a number by more than the tolerance."""
    relative = isinstance(tolerance, str)
    amount = Decimal(str(tolerance).removesuffix("%"))
    old_at = new_at = 0
    for old, new in zip_longest(_NUMBER.finditer(expected), _NUMBER.finditer(found)):
        if not old or not new or expected[old_at : old.start()] != found[new_at : new.start()]:
            break
        if old[0] != new[0]:
            wanted, given = Decimal(old[0].decode()), Decimal(new[0].decode())
            if abs(given - wanted) > (abs(wanted) * amount / 100 if relative else amount):
                return old.start(), new.start()
        old_at, new_at = old.end(), new.end()
    if expected[old_at:] == found[new_at:]:
        return None
    common = _common_length(expected[old_at:], found[new_at:])
    return old_at + common, new_at + common


@dataclass(frozen=True)
class _Line:
    text: str
    """With its line end. Empty past the end of the output."""
    column: int

    @staticmethod
    def at(output: bytes, offset: int) -> "_Line | None":
        """The line around an offset, or None if it is not text."""
        start, end = output.rfind(b"\n", 0, offset) + 1, output.find(b"\n", offset) + 1 or len(output)
        try:
            text = output[start:end].decode()
        except UnicodeDecodeError:
            return None
        return None if "\0" in text else _Line(text, len(output[start:offset].decode(errors="ignore")))

    def shown(self, before: int, after: int, redact: Callable[[str], str]) -> str:
        """The part around the column, quoted so that a difference in white space can be seen."""
        if not self.text:
            return "the end of the output"
        text = redact(self.text)
        column = min(self.column, len(text))
        start, end = max(column - before, 0), column + after
        return repr(f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}")


def _binary_difference(expected: bytes, found: bytes, old_at: int, new_at: int) -> Difference:
    old, new = (
        output[at : at + 8].hex(" ") or "the end of the output" for output, at in ((expected, old_at), (found, new_at))
    )
    excerpt = f"- {old} ({len(expected):,} bytes in all)\n+ {new} ({len(found):,} bytes in all)"
    return Difference(f"byte {old_at + 1:,}", old, new, excerpt)
