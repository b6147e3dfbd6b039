"""Escaping and laying out text from users and models, so that it cannot steer a terminal or form markup."""

import re
import sys
import textwrap
from collections.abc import Iterable, Sequence

from keepgain.wording import clip, fence

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKDOWN = re.compile(
    r"(?P<span>(?<!`)`[^`<|\\]+`(?!`))"
    r"|(?P<mark>[\\`*\[\]<|~]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|^[#>]|^[+-](?![\d.]))"
    r"|(?<!\w)[@#](?=\w)|:(?=//)|(?<=www)\."
)


def printable(text: str) -> str:
    """The text without the characters that steer a terminal."""
    return _CONTROL.sub("", text)


def one_line(text: str) -> str:
    return " ".join(printable(" ".join(text.split())).split())


def clipped(text: str, width: int) -> str:
    return clip(one_line(text), width, "...")


def labelled(rows: Iterable[tuple[str, str]], indent: int, width: int = sys.maxsize) -> str:
    """Each text after its label, `indent` columns in, and wrapped to `width`. A row without text is left out."""
    lines = []
    for label, text in rows:
        wrapped = textwrap.wrap(one_line(text), width, break_long_words=False, break_on_hyphens=False)
        lines += [f"{'' if n else label:<{indent}}{line}" for n, line in enumerate(wrapped)]
    return "\n".join(lines)


def cell(text: str) -> str:
    """For a tab-separated file: one line that no spreadsheet takes for a formula or the start of a quotation."""
    line = one_line(text)
    return f"'{line}" if line.startswith(("=", "+", "-", "@", '"')) else line


def markdown(text: str) -> str:
    """One line that forms no link, image, tag, mention, emphasis or table column. Plain code spans stay."""

    def defuse(found: re.Match[str]) -> str:
        return found["span"] or (f"\\{found['mark']}" if found["mark"] else f"{found[0]}\u200b")

    return _MARKDOWN.sub(defuse, one_line(text))


def code(text: str) -> str:
    """A Markdown code span."""
    line = one_line(text)
    ticks = "`" + max(re.findall("`+", line), default="")
    gap = " " if "`" in line else ""
    return f"{ticks}{gap}{line}{gap}{ticks}"


def block(text: str, language: str = "") -> str:
    """A Markdown code block."""
    return fence(printable(text), language)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a Markdown table, from cells that are Markdown already."""
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
