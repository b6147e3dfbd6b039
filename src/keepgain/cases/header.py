"""Whether a table's first row names its columns, and columns that are given by their position."""

import re
from collections import Counter
from collections.abc import Sequence

from keepgain.cases.case import plain

EXPECTED_NAMES = (
    "expected label category intent class answer target gold truth ideal output solution completion assistant "
    "sentiment topic tag type queue team"
)
INPUT_NAMES = (
    "input text message question query utterance body content ticket review comment sentence description prompt "
    "messages conversation conversations problem instruction"
)
_USUAL = frozenset(f"{EXPECTED_NAMES} {INPUT_NAMES} id split title subject".split())
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
ROWS_SEEN = 2_000
"""How many rows are read to tell a header from a case."""


def position(name: str) -> int | None:
    """The index of the column that "#2" or "2" stands for."""
    match = re.fullmatch(r"#?([1-9]\d{0,4})", name.strip())
    return int(match[1]) - 1 if match else None


def by_position(width: int) -> list[str]:
    return [f"#{number}" for number in range(1, width + 1)]


def with_positions(header: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The header, with each column that is wanted by its position renamed to that."""
    names, known = list(header), set(map(plain, header))
    for name in wanted:
        at = position(name)
        if at is not None and at < len(names) and plain(name) not in known:
            names[at] = name
    return names


def is_header(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    """Whether the first row names the columns, or is a case like the rest."""
    names = list(map(plain, first))
    if [name for name in names if name] == [str(number) for number in range(len(names) - names.count(""))]:
        return True  # as pandas numbers them
    rows = [cells for row in rest if (cells := list(map(plain, row))) != names]  # joined files repeat their header
    columns = [Counter(row[at] for row in rows if at < len(row) and row[at]) for at in range(len(names))]
    filled = [(name, column) for name, column in zip(names, columns, strict=True) if name and column]
    if any(name in _USUAL and name not in column for name, column in filled):
        return True
    if any(name in column or (_NUMBER.fullmatch(name) and _are_numbers(column)) for name, column in filled):
        return False
    if any(_are_numbers(column) or _are_closed(column) for _, column in filled):
        return True
    return not any(len(name.split()) > 4 or name.endswith(("?", ".")) for name, _ in filled)


def _are_numbers(column: Counter[str]) -> bool:
    return all(map(_NUMBER.fullmatch, column))


def _are_closed(column: Counter[str]) -> bool:
    """Whether its values repeat so often that a case would hardly bring a new one."""
    return column.total() >= 20 and 50 * list(column.values()).count(1) < column.total()
