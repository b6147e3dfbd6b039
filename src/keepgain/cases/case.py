"""One case, and when two texts count as the same."""

import gc
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

Split = Literal["development", "validation", "heldout"]
SPLITS: tuple[Split, ...] = ("development", "validation", "heldout")
Cells = tuple[tuple[str, str], ...]
"""Pairs of a column's name and its text."""
_UNSPACED = re.compile("[\u0e01-\u0e5b\u3041-\u30ff\u3400-\u9fff]")
"""Chinese, Japanese and Thai leave no spaces, so each of their characters is a word."""
_ASCII_MARKS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_OTHER_MARKS = re.compile(r"[^\x00-\x7f\w]")


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str
    """As JSON text."""
    id: str = ""


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a conversation."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    content: str
    calls: tuple[ToolCall, ...] = ()
    """The tools that the assistant called."""
    call_id: str = ""
    """The call that a `tool` turn answers."""


@dataclass(frozen=True, slots=True)
class Check:
    """One line of a rubric."""

    line: str
    """As the owner wrote it, less its must-have mark. It names the check."""
    kind: str
    """`judge`, or a test that needs no model, such as `contains`."""
    values: tuple[str, ...] = ()
    negated: bool = False
    must_have: bool = False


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
    cells: Cells = field(default=(), compare=False)
    """The name and text of each input column, other than one that holds `turns`. `input` is made from them."""
    turns: tuple[Turn, ...] = field(default=(), compare=False)
    """The conversation up to the answer, if an input column holds chat messages."""
    checks: tuple[Check, ...] = ()
    """The study's rubric, then the case's own."""
    solution: str = ""
    """The whole text from which `expected` was extracted, if it was."""

    @property
    def columns(self) -> dict[str, str]:
        """The input columns by name, spelt and ordered as in the study's `input`."""
        return dict(self.cells)

    @property
    def guarded(self) -> bool:
        """Whether one of its checks is a must-have."""
        return any(check.must_have for check in self.checks)

    @property
    def wording(self) -> str:
        """The input as a prompt would quote it: of a conversation, the last thing that the user said."""
        return next((turn.content for turn in reversed(self.turns) if turn.role == "user"), self.input)

    def named(self, name: str) -> "Case":
        """This case under an id. Several times faster than `dataclasses.replace`, which shows in a large file."""
        rest = self.must_have, self.cells, self.turns, self.checks, self.solution
        return Case(name, self.input, self.expected, self.ties, self.split, *rest)


@dataclass(frozen=True)
class CaseSet:
    cases: list[Case]
    labels: list[str]
    """Sorted; empty unless the answers are labels."""
    warnings: list[str]


def plain(text: str) -> str:
    """The text without differences of case, spacing, Unicode form and curly quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        text = text.replace("\u2018", "'").replace("\u2019", "'").replace("\u201c", '"').replace("\u201d", '"')
    return " ".join(text.casefold().split())


def bare_number(cell: str) -> str:
    """The number without spaces, currency and percent signs, and with an accountant's (3) or 3- as -3."""
    text = re.sub(r"[\s'$€£%]", "", plain(cell)).replace("\u2212", "-")
    negative = re.fullmatch(r"\(([\d.,]+)\)|([\d.,]+)-", text)
    return f"-{negative[1] or negative[2]}" if negative else text


def bare_words(text: str) -> str:
    """`plain` without punctuation: the form in which inputs are compared across splits and runs."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    spaced = folded.encode(errors="replace").translate(_ASCII_MARKS).decode()
    if not spaced.isascii():
        spaced = _UNSPACED.sub(r" \g<0> ", _OTHER_MARKS.sub(_unless_combining, spaced))
    return " ".join(spaced.split()) or plain(text)


def _unless_combining(match: re.Match[str]) -> str:
    """A space for punctuation. A combining mark stays: in Hindi and other scripts it is a vowel."""
    return match[0] if unicodedata.category(match[0])[0] == "M" and not "\ufe00" <= match[0] <= "\ufe0f" else " "


def quotes(text: str, passage: str) -> bool:
    """Whether `text` holds `passage`, both given as `bare_words`. A single word is too common to be a quotation."""
    return len(passage) >= 8 and " " in passage and passage in text and f" {passage} " in f" {text} "


@contextmanager
def in_bulk() -> Iterator[None]:
    """Pause the cycle collector, which would spend a third of a large load looking over records that all stay."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
