"""Answers that the owner has passed or failed, against which the judge is checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from keepgain.cases.case import Case, plain
from keepgain.cases.checks import parse_check
from keepgain.cases.load import YES_NO, joined_input, tidy
from keepgain.cases.tables import column_key, read_table
from keepgain.errors import InputError
from keepgain.store.files import sha256
from keepgain.wording import clip, some

_NAMES = {
    "answer": ("answer", "output", "response", "reply", "completion"),
    "pass": ("pass", "passes", "passed", "verdict", "good", "ok", "correct", "grade", "score", "label"),
    "check": ("check", "criterion", "rubric"),
}
_VERDICTS = (
    {word: verdict for word, verdict in YES_NO.items() if word not in ("", "x")}  # a cross may mean either
    | dict.fromkeys(("pass", "passed", "good", "ok", "correct"), True)
    | dict.fromkeys(("fail", "failed", "bad", "wrong", "incorrect"), False)
)


@dataclass(frozen=True)
class LabelledAnswer:
    case: Case
    answer: str
    passes: bool
    check: str
    """The line of the rubric that the label is about; empty for all of them together."""


def read_labelled(path: Path, inputs: Sequence[str], cases: Sequence[Case], other: Case) -> list[LabelledAnswer]:
    """The rows that have an answer and a verdict. An input that none of the `cases` has gets the checks of `other`."""
    table = read_table(path)
    keys = list(map(column_key, table.header))
    taken = set(map(column_key, inputs))
    places = {
        role: next((keys.index(name) for name in names if name in keys and name not in taken), None)
        for role, names in _NAMES.items()
    }
    if places["answer"] is None or places["pass"] is None or not (taken <= set(keys) or "input" in keys):
        raise InputError(
            f"{path} needs the columns {some([*map(repr, inputs), repr('answer')], 20)} and 'pass', which says yes or "
            f"no. It has {some(list(map(repr, table.header)), 20)}."
        )
    by_input, found = {plain(case.input): case for case in cases}, []
    for number, cells in table.rows:
        row = {key: tidy(cell) for key, cell in zip(keys, cells, strict=True)}
        answer, verdict, line = ("" if at is None else tidy(cells[at]) for at in places.values())
        if not answer or not verdict:
            continue
        values = {name: row[column_key(name)] for name in inputs} if taken <= set(keys) else {"input": row["input"]}
        text = joined_input(given := tuple(values.items()))
        case = by_input.get(plain(text)) or replace(other, id=sha256(text)[:12], input=text, cells=given)
        try:
            found.append(LabelledAnswer(case, answer, _verdict(verdict), _line(case, line)))
        except ValueError as error:
            raise InputError(f"{path}, {table.noun} {number}, has {error}.") from None
    if not found:
        raise InputError(f"{path} has no row with both an answer and a verdict. Label some, or remove `judge_labels`.")
    return found


def _verdict(word: str) -> bool:
    if (verdict := _VERDICTS.get(word.casefold())) is None:
        raise ValueError(f"the verdict {clip(word, 40)!r}. Write yes or no")
    return verdict


def _line(case: Case, named: str) -> str:
    """The line of the case's rubric that a cell names, by its text or its number."""
    if not case.checks:
        raise ValueError("an input that is not in the case file, and so no rubric. Copy the input from there")
    if not named:
        return ""
    wanted = plain(parse_check(named).line).rstrip(".")
    for number, check in enumerate(case.checks, 1):
        if wanted in (str(number), plain(check.line).rstrip(".")):
            return check.line
    raise ValueError(f"the check {clip(named, 60)!r}, which is not in the rubric. Give its text or its number")
