"""From the owner's table to cases: tidied, named, and checked for duplicates and conflicts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from keepgain.cases.case import Case, CaseSet, Cells, Check, Turn, in_bulk, plain
from keepgain.cases.chat import turns_in, up_to_the_answer, without_shared_system
from keepgain.cases.checks import JUDGE, UnknownKind, cell_lines, is_test, parse_check
from keepgain.cases.final import final_answer
from keepgain.cases.tables import CaseRows, column_key, read_table, text_table
from keepgain.encoding import readings
from keepgain.errors import InputError
from keepgain.store.files import sha256
from keepgain.wording import clip, plural, some

MAX_INPUT_CHARS = 100_000
MAX_LABELS = 500
SPLIT_WORDS = {
    "": "",
    **dict.fromkeys(("development", "dev"), "development"),
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("heldout", "holdout", "test", "testing"), "heldout"),
}
_YES = dict.fromkeys(("yes", "y", "true", "1", "1.0", "x", "✓", "✔", "ja", "oui", "sí", "wahr", "vrai"), True)
YES_NO = _YES | dict.fromkeys(("", "no", "n", "false", "0", "0.0", "nein", "non", "falsch", "faux"), False)
_TOTAL = re.compile(r"(grand )?(total|sum|summe)s?:?", re.IGNORECASE)
_SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NULL!|NUM!|ERROR!)")


@dataclass(frozen=True)
class Columns:
    input: Sequence[str]
    expected: str | None = None
    id: str | None = None
    group: str | None = None
    source: str | None = None
    split: str | None = None
    must_have: str | None = None
    rubric: Sequence[str] = ()
    """Columns that hold a case's own checks."""
    needs_expected: bool = True
    """Whether a row with an empty `expected` is left out."""
    extract: bool | str = False
    """Whether, or by which pattern, the final answer is taken from the expected text."""

    @property
    def names(self) -> list[str]:
        others = (self.expected, self.id, self.group, self.source, self.split, self.must_have)
        return [*self.input, *(name for name in others if name), *self.rubric]


def load_cases(path: Path, columns: Columns, *, labelled: bool, sheet: str | None = None) -> CaseSet:
    """Read a case file. With `labelled`, expected answers are labels; those that differ in case or spacing are one."""
    return next(case_readings(path, columns, labelled=labelled, sheet=sheet))


def case_readings(path: Path, columns: Columns, *, labelled: bool, sheet: str | None = None) -> Iterator[CaseSet]:
    """The cases, and if the file's encoding is a guess, the cases as each other encoding gives them."""
    with in_bulk():
        table = read_table(path, columns.names, sheet)
    yield _cases(path, table, columns, labelled)
    if table.guessed:
        for decoded in islice(readings(path.read_bytes()), 1, None):
            with suppress(InputError):
                yield _cases(path, text_table(path, decoded, columns.names), columns, labelled)


@in_bulk()
def _cases(path: Path, table: CaseRows, columns: Columns, labelled: bool) -> CaseSet:
    warnings = list(table.warnings)
    rows = list(_rows(path, table, columns, warnings))
    if rows and _TOTAL.fullmatch(rows[-1][1].input) and not labelled:
        warnings.append(f"Left out the total in {table.noun} {rows.pop()[0]}.")
    if labelled:
        rows = _one_spelling(rows, warnings)
    cases = _named(path, _distinct(rows, table.noun, warnings), table.noun)
    if not cases:
        raise InputError(" ".join([f"{path} holds no usable case.", *warnings]))
    labels = sorted({case.expected for case in cases}) if labelled else []
    if labelled and not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(
            f"The column {columns.expected!r} of {path} holds {plural(len(labels), 'label')}, and a label task takes "
            f'2 to {MAX_LABELS}. Check `expected`; if the answers are free text, set grader = "text" in [measure].'
        )
    times = Counter(case.expected for case in cases) if labelled else {}
    if (lone := [repr(label) for label in labels if times[label] == 1]) and len(cases) >= 10 * len(labels):
        warnings.append(f"Only one case has the label {some(lone)}. If that is a typing slip, mend it.")
    return CaseSet(without_shared_system(cases), labels, warnings)


def tidy(cell: str) -> str:
    if "\r" in cell:
        cell = re.sub(r"\r{0,2}\n|\r", "\n", cell)
    cell = cell.replace("\0", "")
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell.encode(errors="replace").decode()).replace("\xa0", " ")
        cell = cell.strip().strip("\u200b\ufeff")
    return cell.strip()


def _rows(path: Path, table: CaseRows, columns: Columns, warnings: list[str]) -> Iterator[tuple[int, Case]]:
    keys = list(map(column_key, table.header))
    for name in columns.names:
        if keys.count(column_key(name)) > 1:
            raise InputError(f"{path} has two columns called {name!r}. Rename one.")
    places = {name: keys.index(column_key(name)) for name in columns.names}
    incomplete, unknown = [], Counter[str]()
    for number, cells in table.rows:
        values: dict[str | None, str] = {name: tidy(cells[place]) for name, place in places.items()}
        inputs = tuple([(name, values[name]) for name in columns.input])
        text = joined_input(inputs)
        expected = values.get(columns.expected, "")
        unanswered = columns.expected and columns.needs_expected and (not expected or _SHEET_ERROR.fullmatch(expected))
        if unanswered or not text:
            incomplete.append(str(number))
            continue
        try:
            case = _case(text, inputs, expected, columns, values)
            if columns.rubric:
                case = replace(case, checks=_checks({name: values[name] for name in columns.rubric}, unknown))
            yield number, _extracted(case, columns.extract) if columns.extract else case
        except ValueError as error:
            raise InputError(f"{path}, {table.noun} {number}, {error}.") from None
    if unknown:
        kinds = some([f"{times:,} `{kind}`" for kind, times in unknown.most_common()], 20)
        warnings.append(f"Left out checks of kinds that keepgain lacks: {kinds}.")
    if incomplete:
        warnings.append(
            f"Left out {plural(len(incomplete), 'row')} without an input or an expected answer: "
            f"{table.noun} {some(incomplete)}."
        )


def joined_input(inputs: Cells) -> str:
    """The one column's text, or a line for each column."""
    if len(inputs) == 1:
        return inputs[0][1]
    return "\n".join(f"{name}: {text}" for name, text in inputs if text)


def _checks(cells: Mapping[str, str], unknown: Counter[str]) -> tuple[Check, ...]:
    """The checks in a row's cells, by column. Those of a kind that keepgain lacks are counted in `unknown`."""
    checks = []
    for name, cell in cells.items():
        # In promptfoo's columns, and in one that is named for the answer, a cell is one check, and plain text is the
        # answer itself.
        answers = column_key(name).startswith("expected")
        several = not answers or (cell.count("\n") and all(map(is_test, cell.split("\n"))))
        for line in cell_lines(cell, one=not several):
            try:
                checks.append(parse_check(line, "equals" if answers else JUDGE))
            except UnknownKind as kind:
                unknown[str(kind)] += 1
            except ValueError as error:
                raise ValueError(f"has {error}") from None
    return distinct_checks(checks)


def distinct_checks(checks: Iterable[Check]) -> tuple[Check, ...]:
    """Each line once, and as a must-have if it ever is one."""
    found: dict[str, Check] = {}
    for check in checks:
        if check.must_have or check.line not in found:
            found[check.line] = check
    return tuple(found.values())


def _extracted(case: Case, extract: bool | str) -> Case:
    """The case with the final answer of its expected text. A text that marks none is the answer itself."""
    final = (isinstance(extract, str) and final_answer(case.expected, extract)) or final_answer(case.expected)
    return replace(case, expected=final, solution=case.expected) if final and case.expected[0] != "{" else case


def _case(text: str, inputs: Cells, expected: str, columns: Columns, values: dict[str | None, str]) -> Case:
    if (size := max(len(text), len(expected))) > MAX_INPUT_CHARS:
        raise ValueError(f"has {size:,} characters, and the limit is {MAX_INPUT_CHARS:,}. Shorten or remove it")
    split = SPLIT_WORDS.get(column_key(values[columns.split])) if columns.split else ""
    if split is None:
        word = clip(values[columns.split], 40)
        raise ValueError(f"has the split {word!r}. Write development, validation, heldout or train, or leave it empty")
    must_have = YES_NO.get(values[columns.must_have].casefold()) if columns.must_have else False
    if must_have is None:
        raise ValueError(f"has {clip(values[columns.must_have], 40)!r} under {columns.must_have!r}. Write yes or no")
    kinds = (("group", columns.group), ("source", columns.source))
    ties = tuple([(kind, plain(values[name])) for kind, name in kinds if name and values[name]])
    cells, turns = _parts(inputs) if "[" in text else (inputs, ())
    name = values.get(columns.id) or ""
    return Case(name, text, expected, ties, split, must_have, cells, turns)


def _parts(cells: Cells) -> tuple[Cells, tuple[Turn, ...]]:
    """The input columns, and the conversation if one of them holds it."""
    for name, cell in cells:
        if cell.startswith("[") and (turns := up_to_the_answer(turns_in(cell))):
            return tuple(other for other in cells if other[0] != name), turns
    return cells, ()


def _one_spelling(rows: list[tuple[int, Case]], warnings: list[str]) -> list[tuple[int, Case]]:
    spellings = Counter(case.expected for _, case in rows)
    keys = {label: plain(label).rstrip(".") or label for label in spellings}
    usual: dict[str, str] = {}
    for label in sorted(spellings, key=lambda label: (-spellings[label], label.swapcase())):
        usual.setdefault(keys[label], label)
    other = {label: usual[keys[label]] for label in spellings if usual[keys[label]] != label}
    if other:
        warnings.append(f"Read {some([f'{label!r} as {other[label]!r}' for label in sorted(other)])}.")
    return [(n, replace(case, expected=other[case.expected]) if case.expected in other else case) for n, case in rows]


def _distinct(rows: list[tuple[int, Case]], noun: str, warnings: list[str]) -> list[tuple[int, Case]]:
    """Each input once, and none whose rows disagree: whatever the model answers there is wrong by one of them."""
    by_input: dict[str, list[tuple[int, Case]]] = {}
    for row in rows:
        by_input.setdefault(sha256(plain(row[1].input)), []).append(row)
    kept, duplicates, conflicts = [], [], []
    for digest, same in by_input.items():
        number, case = same[0]
        if len(same) > 1:
            if len({plain(case.expected) for _, case in same}) > 1:
                conflicts.append(" against ".join(f"{noun} {n} {clip(case.expected, 30)!r}" for n, case in same[:3]))
                continue
            duplicates += [f"{noun} {n} repeats {number}" for n, _ in same[1:]]
            case = _merged([case for _, case in same])
        kept.append((number, case if case.id else case.named(digest[:12])))
    if duplicates:
        warnings.append(f"Found {plural(len(duplicates), 'duplicate')}; each input counts once: {some(duplicates)}.")
    if conflicts:
        warnings.append(f"Left out {plural(len(conflicts), 'input')} with conflicting labels: {some(conflicts)}.")
    return kept


def _merged(same: list[Case]) -> Case:
    splits = {case.split for case in same}
    return replace(
        min(same, key=lambda case: (case.input, case.id)),
        ties=tuple(sorted({tie for case in same for tie in case.ties})),
        split=next((split for split in ("development", "validation", "train", "heldout") if split in splits), ""),
        must_have=any(case.must_have for case in same),
        checks=distinct_checks(check for case in same for check in case.checks),
    )


def _named(path: Path, rows: list[tuple[int, Case]], noun: str) -> list[Case]:
    first: dict[str, int] = {}
    for number, case in rows:
        if first.setdefault(case.id, number) != number:
            raise InputError(
                f"{path} gives the id {clip(case.id, 40)!r} to different cases, at {noun} {first[case.id]} and "
                f"{number}. Change one, or remove `id` from [measure]; a column that ties cases together is `group`."
            )
    return [case for _, case in rows]
