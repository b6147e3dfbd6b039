"""One case, and when two texts count as the same."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

Split = Literal["development", "validation", "heldout"]
SPLITS: tuple[Split, ...] = ("development", "validation", "heldout")
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    input: str
    expected: str = ""
    """Empty where a grader needs none."""
    ties: tuple[tuple[str, str], ...] = ()
    """("group", name) and ("source", name) pairs. Cases that share one, or an input, are one unit of evidence."""
    split: str = ""
    """Where the owner put it: a `Split`, `train`, or nothing."""
    must_have: bool = False


@dataclass(frozen=True)
class CaseSet:
    cases: list[Case]
    labels: list[str]
    """Sorted; empty unless the answers are labels."""
    warnings: list[str]


def plain(text: str) -> str:
    """Without differences of case, spacing, Unicode form and curly quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return " ".join(text.casefold().split())


def words(text: str) -> str:
    """`plain` without punctuation: the form in which inputs are compared across splits and runs."""
    text = plain(text)
    return " ".join(_word_finder()(text)) or text


def quotes(text: str, case: Case) -> bool:
    """Whether `text`, given as `words`, holds the case's input. A single word is too common to be a quotation."""
    wanted = words(case.input)
    return len(wanted) >= 8 and " " in wanted and f" {wanted} " in f" {text} "


@cache
def _word_finder() -> Callable[[str], list[str]]:
    # Chinese, Japanese and Thai leave no spaces, so each of their characters is a word.
    unspaced = "\u0e01-\u0e5b\u3041-\u30ff\u3400-\u9fff"
    return re.compile(rf"[^\W_{unspaced}]+|[{unspaced}]").findall


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: list[str], limit: int = 5) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")
