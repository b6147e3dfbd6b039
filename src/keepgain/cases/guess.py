"""Which columns hold what, guessed from their names and their values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from keepgain.cases.case import bare_number, plain
from keepgain.cases.load import MAX_LABELS, SPLIT_WORDS, YES_NO, Columns, tidy
from keepgain.cases.tables import column_key, read_table
from keepgain.errors import InputError
from keepgain.wording import some

_EXPECTED = "expected label category intent class answer target gold truth output sentiment topic tag type queue team"
_INPUT = "input text message question query utterance body content ticket review comment sentence description prompt"
_TITLES = ("subject", "title", "context")
_GROUP = re.compile(r"(group|customer|conversation|thread)(id)?|userid")
_SAMPLE = 20_000


@dataclass(frozen=True)
class Guess:
    columns: Columns
    grader: str
    sheet: str | None


def guess(path: Path, inputs: Sequence[str] = (), expected: str | None = None) -> Guess:
    """`inputs` and `expected` are taken as given."""
    given = [*inputs, *([expected] if expected else [])]
    table = read_table(path)
    if not set(map(column_key, given)) <= set(map(column_key, table.header)):
        table = read_table(path, given)
    rows = [cells for _, cells in islice(table.rows, _SAMPLE)]
    header = table.header
    if rows and not given and _usual(header) == 0 and _usual(rows[0]) >= 2:  # a row of headings above the header
        header = [cell.strip() for cell in rows.pop(0)]
    values = {name: [text for row in rows if (text := tidy(row[at]))] for at, name in enumerate(header) if name}
    values = {name: column for name, column in values.items() if column}
    if len(values) < 2:
        raise InputError(f"{path} needs a header, and under it two columns: the input and the right answer.")
    names = {column_key(name): name for name in values}
    if empty := [name for name in given if column_key(name) not in names]:
        raise InputError(f"The column {empty[0]!r} of {path} is empty. Name another.")
    inputs = [names[column_key(name)] for name in inputs]
    roles = _roles({name: column for name, column in values.items() if column_key(name) not in map(column_key, given)})
    free = {name: column for name, column in values.items() if name not in (*inputs, *roles.values())}
    expected = names[column_key(expected)] if expected else _expected(free)
    free.pop(expected, None)
    if not expected or not (inputs or free):
        raise InputError(
            f"Cannot tell the columns of {path} apart: {some(list(values), 20)}. Pass --input and --expected."
        )
    if plain(expected) in map(plain, values[expected]) and len(set(values[expected])) > 1:
        raise InputError(f"{path} seems to have no header. Add a first row that names the columns, such as text,label.")
    columns = Columns(inputs or _inputs(free), expected, **roles)
    return Guess(columns, _grader(values[expected]), table.sheet)


def _usual(names: list[str]) -> int:
    return sum(column_key(name) in f"{_INPUT} {_EXPECTED}".split() for name in names)


def _roles(values: dict[str, list[str]]) -> dict[str, str]:
    roles: dict[str, str] = {}
    rows = max(map(len, values.values()), default=0)
    for name, column in values.items():
        key, distinct = column_key(name), set(column)
        if key in ("id", "caseid", "ticketid") and len(distinct) == len(column):
            roles.setdefault("id", name)
        elif key in ("split", "set") and all(column_key(value) in SPLIT_WORDS for value in distinct):
            roles.setdefault("split", name)
        elif key == "musthave" and all(value.casefold() in YES_NO for value in distinct):
            roles.setdefault("must_have", name)
        # A "group" of a few values is a department or the like, not a family of related cases.
        elif _GROUP.fullmatch(key) and len(distinct) >= min(20, rows / 10) and len(values) > 2:
            roles.setdefault("group", name)
        elif key in ("source", "sourceid") and len(values) > 3 and _are_sources(column, rows):
            roles.setdefault("source", name)
    return roles


def _are_sources(column: list[str], rows: int) -> bool:
    return len(set(column)) >= min(20, rows / 2) and _length(column) < 40


def _rank(name: str, usual: str) -> int:
    """Higher for a name that is, or holds, an earlier one of the usual names."""
    words = usual.split()
    parts = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if {"id", "predicted", "prediction", "pred"} & set(parts):
        return -1
    return max((2 * (len(words) - words.index(part)) + (len(parts) == 1) for part in parts if part in words), default=0)


def _length(column: list[str]) -> float:
    return fmean(map(len, column))


def _expected(values: dict[str, list[str]]) -> str:
    most = max(map(_length, values.values()), default=0)

    def merit(name: str) -> tuple[bool, int, bool, bool, bool]:
        column = values[name]
        named = _rank(name, _EXPECTED) - _rank(name, _INPUT)
        longest = len(values) > 1 and _length(column) == most
        return len(set(column)) > 1, max(named, -1), _are_labels(column), not longest, not column[0].isdigit()

    return max(reversed(values), key=merit, default="")


def _inputs(values: dict[str, list[str]]) -> list[str]:
    named = [name for name in values if _rank(name, _INPUT) > 0 and not _are_labels(values[name])]
    main = max(named or values, key=lambda name: _length(values[name]))
    return [name for name in values if name == main or column_key(name) in (*_TITLES, "question")]


def _are_labels(column: list[str]) -> bool:
    times = Counter(map(plain, column))
    return len(times) <= min(MAX_LABELS, max(len(column) * 0.6, 2)) and _length(column) <= 80


def _grader(column: list[str]) -> str:
    if all(value.startswith("{") and value.endswith("}") for value in column):
        return "json"
    # A stray word among numbers is a slip, which the number grader will point out.
    numbers = [value for value in column if re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", bare_number(value))]
    numeric = len(numbers) >= 0.8 * len(column)
    if numeric and (len(set(column)) > 12 or not _are_labels(column)):
        return "number"
    return "label" if _are_labels(column) else "text"
