"""A file as its app reads it: its values by key path, and where each string is written."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import accumulate
from os.path import commonprefix
from typing import Any, NamedTuple

from keepgain.prompts.row import Row
from keepgain.prompts.template import Template, guess

Keys = tuple[str, ...]
"""The way to a value. A place in a list is its number."""


class Invalid(Exception):
    """The file does not parse, or cannot hold a text."""


class Piece(ABC):
    """A value that may depend on the case."""

    @abstractmethod
    def value(self, row: Row) -> Any:
        """Raises `Unfilled`."""

    @abstractmethod
    def strings(self) -> list["String"]:
        """The strings of the file that its text is made of."""


class String(Piece):
    """One string, from `start` to `end` of its file's text."""

    def __init__(self, start: int, end: int, raw: str) -> None:
        self.start, self.end = start, end
        self.raw = raw
        """What the file's parser makes of it."""
        self.template = Template()
        self.syntax_known = False
        """The file's code shows how it is filled."""
        self.remark = ""
        """A comment that stands within it, and is no part of it."""

    @property
    def text(self) -> str:
        """What proposers see and edit."""
        return self.raw

    def raw_for(self, text: str) -> str:
        return text

    @abstractmethod
    def spellings(self, raw: str) -> Iterator[str]:
        """Ways to write another value in its place, the nearest to the present one first. Any may be wrong."""

    def value(self, row: Row) -> str:
        return self.template.fill(self.text, row, strict=self.syntax_known)

    def strings(self) -> list["String"]:
        return [self]


@dataclass
class Document:
    source: str
    encode: Callable[[str], bytes]
    """The bytes of a text as this file is saved. Raises `UnicodeError`."""
    values: dict[Keys, Any] = field(default_factory=dict)
    """Each is a `Piece`, a number or the like, or a list or dictionary of values."""
    strings: dict[Keys, String] = field(default_factory=dict)
    calls: list[dict[str, Any]] = field(default_factory=list)
    """What may be a request: the keyword arguments of each call, and each mapping."""
    aliases: dict[str, str] = field(default_factory=dict)
    """By variable, the placeholder that the code fills with it."""
    uses: dict[String, Piece] = field(default_factory=dict)
    """By string, the expression that does the most to it, such as `SYSTEM.strip().format(text=text)`."""

    def add(self, keys: Keys, value: Any) -> None:
        """Record a value, and all that it holds."""
        self.values[keys] = value
        if isinstance(value, String) and value not in self.uses:
            self.uses[value] = value
            self.strings[keys] = value
        elif isinstance(value, dict):
            self.calls.append(value)
        inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for key, each in inner:
            self.add((*keys, str(key)), each)

    def guess_templates(self, columns: Container[str] | None) -> None:
        """Judge by their look how the strings are filled, where the file's code does not show it."""
        for string in self.strings.values():
            if not string.syntax_known and not string.template.f_string:
                string.template = Template(guess(string.text, columns))

    def line(self, string: String) -> int:
        return self.source.count("\n", 0, string.start) + 1


def strings_in(value: Any) -> list[String]:
    if isinstance(value, Piece):
        return value.strings()
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return list(dict.fromkeys(string for each in inner for string in strings_in(each)))


def plain_value(value: Any) -> Any:
    """A value that is the same for every case, such as a schema. Raises `Unfilled` if the app computes it."""
    if isinstance(value, dict):
        return {key: plain_value(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(plain_value, value))
    if isinstance(value, Piece):
        return value.raw if isinstance(value, String) else value.value(Row({}))
    return value


def keys_text(keys: Keys) -> str:
    """`triage.messages[0].content`."""
    return "".join(f"[{key}]" if key.isdigit() else f".{key}" for key in keys).removeprefix(".")


def newline_of(source: str) -> str:
    found = re.search(r"\r\n|\r|\n", source)
    return found[0] if found else "\n"


class Atom(NamedTuple):
    """The smallest part of a string's source, with what it stands for: a character, an escape, or a quote."""

    source: str
    value: str


def spliced(atoms: Sequence[Atom], raw: str, spell: Callable[[str, int], str]) -> str:
    """The source of `atoms`, changed only where `raw` differs from their value.

    `spell` writes new text, given the place of the atom beside which it will stand.
    """
    valued = [at for at, atom in enumerate(atoms) if atom.value]
    starts = [0, *accumulate(len(atoms[at].value) for at in valued)]
    atom_at = {start: number for number, start in enumerate(starts)}
    sources = [atom.source for atom in atoms]
    for start, end, first, last in _differences("".join(atom.value for atom in atoms), raw) if valued else ():
        while start not in atom_at:
            start, first = start - 1, first - 1
        while end not in atom_at:
            end, last = end + 1, last + 1
        gone = valued[atom_at[start] : atom_at[end]]
        for at in gone:
            sources[at] = ""
        at = gone[0] if gone else valued[max(atom_at[start] - 1, 0)]
        new = spell(raw[first:last], at)
        sources[at] = sources[at] + new if start else new + sources[at]
    return "".join(sources)


def common_start(texts: Sequence[str]) -> int:
    """How many characters all these texts begin with."""
    return len(commonprefix(texts))  # noqa: RUF071


def _differences(old: str, new: str) -> Iterator[tuple[int, int, int, int]]:
    """Each stretch of `old` that changed, and the stretch of `new` that takes its place."""
    ours, theirs = old.splitlines(keepends=True), new.splitlines(keepends=True)
    old_at, new_at = ([0, *accumulate(map(len, lines))] for lines in (ours, theirs))
    for kind, a, b, c, d in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        if kind != "equal":
            before, after = old[old_at[a] : old_at[b]], new[new_at[c] : new_at[d]]
            head = common_start([before, after])
            tail = common_start([before[head:][::-1], after[head:][::-1]])
            yield old_at[a] + head, old_at[b] - tail, new_at[c] + head, new_at[d] - tail
