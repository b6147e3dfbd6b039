"""Which columns hold what, guessed from their names and their values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from keepgain.cases.case import bare_number, plain
from keepgain.cases.checks import is_test
from keepgain.cases.final import final_answer
from keepgain.cases.header import EXPECTED_NAMES, INPUT_NAMES, position
from keepgain.cases.load import MAX_LABELS, SPLIT_WORDS, YES_NO, Columns, tidy
from keepgain.cases.tables import CaseRows, column_key, read_table
from keepgain.errors import InputError
from keepgain.wording import some

_COMPANIONS = re.compile(
    r"subject|title|context|question|passage|paragraph|instruction|input|premise|hypothesis|(sentence|question|text)[12ab]"
    r"|choices|options|endings|(option|choice)?[a-e]|(option|choice)\d"
)
"""Columns that belong to the input, beside the main one."""
_RUBRIC = re.compile(r"rubrics?|checks|criteria|asserts?|assertions")
_REFERENCES = ("expected", "reference", "ideal", "answer", "label", "assistant")
_GROUP = re.compile(r"(group|customer|conversation|thread)(id)?|userid")
_CALL = re.compile(r'\[?\s*\{.*"(name|function)"\s*:.*"(arguments|args)"\s*:|\[?[\w.]+\(\w+ ?=.*\)\]?$', re.DOTALL)
_SAMPLE = 20_000


@dataclass(frozen=True)
class Guess:
    columns: Columns
    grader: str
    sheet: str | None
    system: str = ""
    """The system message that the conversations of a chat file share."""
    tools: str = ""
    """Likewise their tools, as JSON."""


def guess(path: Path, inputs: Sequence[str] = (), expected: str | None = None, *, has_rubric: bool = False) -> Guess:
    """`inputs` and `expected` are taken as given, by name or position. With a rubric, no column need be `expected`."""
    given = [*inputs, *([expected] if expected else [])]
    table = read_table(path)
    if not all(_named(name, table.header) for name in given):
        table = read_table(path, given)
    values = _values(table, below_headings=not given)
    if empty := [name for name in given if _named(name, table.header) not in values]:
        raise InputError(f"The column {empty[0]!r} of {path} is empty. Name another.")
    inputs = [_named(name, table.header) for name in inputs]
    expected = _named(expected, table.header) if expected else None
    rubric = _rubric({name: column for name, column in values.items() if name not in inputs}, expected)
    if len(values) < 2 - has_rubric:
        raise InputError(
            f"{path} needs two columns: the input and the right answer. Without right answers, say what a good one is "
            "like with --rubric."
        )
    roles = _roles({name: column for name, column in values.items() if name not in (*inputs, expected, *rubric)})
    taken = (*inputs, *roles.values(), *rubric)
    free = {name: column for name, column in values.items() if name not in taken and not _is_setting(name)}
    by_rubric = has_rubric or bool(rubric)
    if expected in rubric or (not expected and by_rubric):  # only a column that is named for it is a reference then
        expected = next(
            (name for name in free if column_key(name) in _REFERENCES and len(free) + len(inputs) > 1), None
        )
    elif not expected:
        expected = _expected(free)
    free.pop(expected or "", None)
    if not (expected or by_rubric) or not (inputs or free):
        raise InputError(
            f"Cannot tell the columns of {path} apart: {some(list(values), 20)}. Pass --input and --expected."
        )
    promptfoos = any(name.startswith("__expected") for name in values)  # whose other columns are all variables
    inputs = inputs or (list(free) if promptfoos else _inputs(free))
    answers = values[expected] if expected else []
    grader = grader_for(answers) if answers else "rubric"
    finals = [final for answer in answers[:500] if (final := final_answer(answer))] if grader == "text" else []
    if solved := len(finals) > 0.8 * len(answers[:500]):
        grader = grader_for(finals)
    if by_rubric and grader == "text" and not solved:
        grader = "rubric"
    name, group, source, split, must_have = map(roles.get, ("id", "group", "source", "split", "must_have"))
    columns = Columns(
        inputs, expected, name, group, source, split, must_have, tuple(rubric), grader != "rubric", solved
    )
    tools = set(values.get("tools") or values.get("functions", [])) if table.is_chat else set()
    return Guess(columns, grader, table.sheet, table.system, tools.pop() if len(tools) == 1 else "")


def _named(name: str, header: Sequence[str]) -> str:
    """The header's spelling of a column that is given by name or position; empty if it has none such."""
    at = position(name)
    placed = header[at] if at is not None and at < len(header) else ""
    return next((each for each in header if column_key(each) == column_key(name)), placed)


def _values(table: CaseRows, *, below_headings: bool) -> dict[str, list[str]]:
    """By column that has any, the values of the first rows."""
    rows, header = [cells for _, cells in islice(table.rows, _SAMPLE)], table.header
    if rows and below_headings and _usual(header) == 0 and _usual(rows[0]) >= 2:  # a row of headings above the header
        header = [cell.strip() for cell in rows.pop(0)]
    values = {name: [text for row in rows if (text := tidy(row[at]))] for at, name in enumerate(header) if name}
    return {name: column for name, column in values.items() if column}


def _rubric(values: dict[str, list[str]], expected: str | None) -> list[str]:
    """The columns that hold checks. Where one of promptfoo's does, its plain answers are checks as well."""
    named = [name for name in values if _RUBRIC.fullmatch(column_key(name)) and name != expected]
    tests = [name for name, column in values.items() if 2 * sum(map(is_test, column[:200])) > len(column[:200])]
    own = [name for name in values if name.startswith("__expected")]
    if len(own) < 2 and not any(is_test(value) for name in own for value in values[name]):
        own = []
    return [name for name in values if name in (*named, *tests, *own)]


def _is_setting(name: str) -> bool:
    """Whether a column is neither input nor answer: promptfoo's `__description`, or the tools of a chat file."""
    return (name.startswith("__") and name != "__expected") or name in ("tools", "functions", "parallel_tool_calls")


def _usual(names: list[str]) -> int:
    return sum(column_key(name) in f"{INPUT_NAMES} {EXPECTED_NAMES}".split() for name in names)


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

    rows = max(map(len, values.values()), default=0)

    def merit(name: str) -> tuple[int, ...]:
        column = values[name]
        named = _rank(name, EXPECTED_NAMES) - _rank(name, INPUT_NAMES)
        longest = len(values) > 1 and _length(column) == most
        filled, labels = len(column) > 0.9 * rows, _are_labels(column)
        fewer = -len(set(column)) if labels and position(name) is not None else 0  # all there is to go by, with no name
        return len(set(column)) > 1, max(named, -1), filled, labels, not longest, fewer, not column[0].isdigit()

    return max(reversed(values), key=merit, default="")


def _inputs(values: dict[str, list[str]]) -> list[str]:
    named = [name for name in values if _rank(name, INPUT_NAMES) > 0 and not _are_labels(values[name])]
    main = max(named or values, key=lambda name: _length(values[name]))
    if position(main) is not None:  # with no names to go by, every column of text is taken
        return [name for name, column in values.items() if name == main or _is_text(column)]
    return [name for name in values if name == main or _COMPANIONS.fullmatch(column_key(name))]


def _is_text(column: list[str]) -> bool:
    return not _are_labels(column) and 4 * sum(" " in value for value in column) > len(column)


def _are_labels(column: list[str]) -> bool:
    times = Counter(map(plain, column))
    return len(times) <= min(MAX_LABELS, max(len(column) * 0.6, 2)) and _length(column) <= 80


def grader_for(column: list[str]) -> str:
    if 4 * sum(bool(_CALL.match(value)) for value in column[:500]) > len(column[:500]):  # the rest call no tool
        return "tool"
    if all(value.startswith("{") and value.endswith("}") for value in column):
        return "json"
    # A stray word among numbers is a slip, which the number grader will point out.
    numbers = [value for value in column if re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", bare_number(value))]
    numeric = len(numbers) >= 0.8 * len(column)
    if numeric and (len(set(column)) > 12 or not _are_labels(column)):
        return "number"
    return "label" if _are_labels(column) else "text"
