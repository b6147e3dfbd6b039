"""Rows of text from a case file. The format is told from the content, since extensions often lie."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from keepgain.cases.case import plain
from keepgain.cases.chat import ANSWER_COLUMN, split_answers
from keepgain.cases.header import ROWS_SEEN, by_position, is_header, position, with_positions
from keepgain.cases.records import json_records
from keepgain.cases.workbook import cell_text, read_sheets
from keepgain.encoding import REGIONAL, Decoded, decode
from keepgain.errors import InputError
from keepgain.wording import some

MAX_BYTES = 128 << 20
MAX_ROWS = 250_000
MAX_COLUMNS = 16_384
"""As in Excel. Empty cells do not count."""
_NARROW = 200
"""Of a table with more columns, only the wanted ones are read, or else the first that have a name."""
_HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Row = tuple[int, list[str]]
"""Its number, as the owner's editor shows it, and its cells."""


@dataclass
class CaseRows:
    header: list[str]
    rows: Iterable[Row]
    """To be read once. Each row is as long as the header."""
    noun: str
    """What a row's number counts: line, row or record."""
    sheet: str | None = None
    warnings: list[str] = field(default_factory=list)
    guessed: bool = False
    """Whether its encoding is a guess."""
    is_chat: bool = False
    """Whether its rows are conversations, whose last answers have become a column."""
    system: str = ""
    """The system message that they share."""


def column_key(name: str) -> str:
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", plain(name))


def read_table(path: Path, wanted: Sequence[str] = (), sheet: str | None = None) -> CaseRows:
    """Read a case file. Its header is the first row with every `wanted` column, or else that looks like one.

    A column may be wanted by its position, as "#2". If there is no header, that is each column's name.
    """
    data = _read(path)
    if data.startswith(_WORKBOOKS):
        return _choose_sheet(path, read_sheets(path, data, sheet), wanted)
    decoded = decode(data)
    del data
    return text_table(path, decoded, wanted)


def text_table(path: Path, decoded: Decoded, wanted: Sequence[str]) -> CaseRows:
    """The table in one reading of a file that is no workbook."""
    text = decoded.text.replace("\0", "").rstrip("\x1a")
    head = text[:10_000]
    if len(re.findall(r"[\x01-\x08\x0e-\x1a\ufffd]", head)) > max(len(head) // 50, 2) or head.startswith("%PDF"):
        raise InputError(f"{path} is not text or a workbook. Save it as CSV, TSV, JSON Lines, JSON or xlsx.")
    if fenced := re.match(r"\s*```\w*(?=[\r\n])", text):  # copied from a chat
        text = text[fenced.end() :].rstrip().removesuffix("```")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*((\[\s*)?\{|\[\s*\[)\s*"', text)
    table = _json(path, text, wanted) if is_json else _delimited(path, text, wanted)
    table.guessed = decoded.guessed
    if decoded.encoding in REGIONAL:
        table.warnings.append(
            f"{path.name} is not UTF-8, and was read as {decoded.encoding}. If its text looks wrong, save it as UTF-8."
        )
    return table


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"The case file {path} {'is not a file' if path.exists() else 'does not exist'}.")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(
                f"{path} is {size / 2**20:,.0f} MiB; the limit is {MAX_BYTES >> 20} MiB. Use a sample of it."
            )
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not data.strip():
        raise InputError(f"{path} is empty. It needs a header and one case a row.")
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the cases. Fetch them with `git lfs pull`.")
    return data


def _delimited(path: Path, text: str, wanted: Sequence[str]) -> CaseRows:
    csv.field_size_limit(MAX_BYTES)
    declared = re.match(r'"?sep=(.)"?[^\S\r\n]*(?=[\r\n])', text, re.IGNORECASE)
    heads = {}
    for separator in declared[1] if declared else _SEPARATORS:
        lines = csv.reader(islice(_lines(text), 2_000), delimiter=separator, skipinitialspace=True)
        heads[separator] = list(islice(_filled(enumerate(lines)), _HEADER_WITHIN))

    def merit(mark: str) -> tuple[bool, int, bool, int]:
        """Commas are common in text and tabs are not, so tabs win where both divide as many rows."""
        times, width = _regularity(heads[mark])
        return _header_at(heads[mark], _by_name(wanted)) is not None, times, mark == "\t", width

    separator = max(heads, key=merit)
    return _below_header(path, _records(path, text, separator), wanted, "line", separator)


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\r\n]*+(?:\r{0,2}\n|\r)|[^\r\n]+", text))


def _records(path: Path, text: str, separator: str) -> Iterator[Row]:
    # Programs that write tabs seldom quote, so there a cell may well begin with a quotation mark.
    bare = separator == "\t" and '"' in text and not _parses(text, separator)
    if separator != "\t" and re.search(r'" +(?:[\r\n,;|]|\Z)', text) and not _parses(text, separator):
        text = re.sub(rf'" +(?=[\r\n]|\Z|{re.escape(separator)})', '"', text)  # spaces after a closing quote
    reader = csv.reader(
        _lines(text),
        delimiter=separator,
        strict=True,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'{path}, line {line}, has a quotation mark that is not closed or not doubled. Write "" for one inside a '
            "quoted cell, or save the file again from a spreadsheet."
        ) from None


def _parses(text: str, separator: str) -> bool:
    try:
        for _ in csv.reader(_lines(text), delimiter=separator, strict=True, skipinitialspace=True):
            pass
    except csv.Error:
        return False
    return True


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def _width(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _regularity(head: list[Row]) -> tuple[int, int]:
    widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
    return max(((times, width) for width, times in widths.items()), default=(0, 0))


def _by_name(wanted: Sequence[str]) -> list[str]:
    return [name for name in wanted if position(name) is None]


def _header_at(head: list[Row], wanted: Sequence[str]) -> int | None:
    if wanted:
        keys = set(map(column_key, wanted))
        for at, (_, cells) in enumerate(head):
            if _width(cells) <= MAX_COLUMNS and keys <= set(map(column_key, set(cells))):
                return at
        return None
    usual = Counter(_width(cells) for _, cells in head).most_common(1)
    if not usual or usual[0][0] < 2:
        return None
    # The header of an index column is often blank.
    for at, (_, cells) in enumerate(head):
        has_index = not cells[0].strip() and _width(cells) > 1
        if _width(cells) + has_index >= usual[0][0] and not cells[0].startswith("# "):
            return at
    return len(head) - 1


def _below_header(path: Path, rows: Iterable[Row], wanted: Sequence[str], noun: str, separator: str = "") -> CaseRows:
    rows = _filled(rows)
    head = list(islice(rows, _HEADER_WITHIN))
    for number, cells in head:
        if (width := _width(cells)) > MAX_COLUMNS:
            raise InputError(
                f"{path}, {noun} {number}, has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Keep the columns "
                "that the cases need, with one case a row."
            )
    head += islice(rows, ROWS_SEEN)
    names, start = _names(head, wanted)
    if not names or not set(map(column_key, wanted)) <= set(map(column_key, set(names))):
        raise _no_column(path, wanted, names if _by_name(wanted) or not names else by_position(len(names)))
    places = _places(names, wanted)
    header = [names[place] for place in places]
    keys, widest = list(map(column_key, header)), max(map(len, header))

    def body() -> Iterator[Row]:
        for number, cells in _limited(path, chain(head[start:], rows)):
            if separator and "".join(cells[len(names) :]).strip():
                raise InputError(
                    f"{path}, line {number}, has {len(cells)} cells, and the header {len(names)}. Put quotation marks "
                    f"around a cell that holds {separator!r}."
                )
            if len(header) < len(names):
                cells = [cells[place] for place in places if place < len(cells)]
            cells = cells[: len(header)] + [""] * (len(header) - len(cells))
            # Files that were joined repeat their header.
            if len(max(cells, key=len).strip()) > widest + 4 or not _repeats(cells, keys):
                yield number, cells

    return CaseRows(header, body(), noun)


def _names(head: list[Row], wanted: Sequence[str]) -> tuple[list[str], int]:
    """The names of the columns, and the index of the first case among these first rows."""
    top = head[:_HEADER_WITHIN]
    if not top:
        return [], 0
    # A row of numbers, such as a pair of ratings, may hold every wanted position without being a header.
    at = _header_at(top if _by_name(wanted) else top[:1], wanted) if wanted else None
    if at is None and _by_name(wanted):
        at = _header_at(top, _by_name(wanted))
    if at is None:
        at = _header_at(top, ()) or 0
        if not is_header(head[at][1][:_NARROW], [cells[:_NARROW] for _, cells in head[at + 1 :]]):
            return with_positions(by_position(max(len(head[at][1]), _regularity(top)[1])), wanted), at
    return with_positions([cell.strip() for cell in head[at][1]], wanted), at + 1


def _places(names: list[str], wanted: Sequence[str]) -> list[int]:
    """The columns to read, so that a wide header does not make every row as wide."""
    if len(names) <= _NARROW:
        return list(range(len(names)))
    named = [place for place, name in enumerate(names) if name]
    keys = set(map(column_key, wanted))
    return [place for place in named if column_key(names[place]) in keys] or named[:_NARROW]


def _repeats(cells: list[str], keys: list[str]) -> bool:
    return all(len(cell) < 200 and column_key(cell) == key for cell, key in zip(cells, keys, strict=True))


def _limited(path: Path, rows: Iterable[Row]) -> Iterator[Row]:
    for seen, row in enumerate(rows):
        if seen == MAX_ROWS:
            raise _too_long(path)
        yield row


def _too_long(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of it.")


def _no_column(path: Path, wanted: Sequence[str], header: Sequence[str]) -> InputError:
    have = [cell.strip()[:40] for cell in header if cell.strip()]
    if not have:
        return InputError(f"{path} holds no cases. It needs a header and one case a row.")
    keys = set(map(column_key, filter(None, header)))
    missing = [name for name in wanted if column_key(name) not in keys]
    return InputError(
        f"{path} has no column {some([repr(name) for name in missing or wanted])}. Its columns seem to be "
        f"{some([repr(name) for name in have], 20)}. Name one of those, or give its position as a number."
    )


def _json(path: Path, text: str, wanted: Sequence[str]) -> CaseRows:
    records, noun = json_records(path, text, MAX_ROWS + 1)
    if len(records) > MAX_ROWS:
        raise _too_long(path)
    if records and isinstance(records[0][1], list):
        return _below_header(path, ((number, list(map(cell_text, row))) for number, row in records), wanted, noun)
    asked = set(map(column_key, wanted))
    system = None
    if (not wanted or ANSWER_COLUMN in asked) and not any(ANSWER_COLUMN in record for _, record in records):
        try:
            system = split_answers([record for _, record in records])
        except ValueError as error:
            raise InputError(f"{path} {error}.") from None
    names = dict.fromkeys(name for _, record in records for name in record)
    keys = {name: column_key(name) for name in names}
    spelling = {key: name for name, key in reversed(keys.items())}
    fields = [name for name in names if spelling[keys[name]] == name]
    columns = list(zip(fields, with_positions(fields, wanted), strict=True))
    if not columns or not asked <= {column_key(name) for _, name in columns}:
        raise _no_column(path, wanted, fields)
    columns = [column for column in columns if column_key(column[1]) in asked] if wanted else columns[:_NARROW]
    header = [name for _, name in columns]
    places = {keys[name]: place for place, (name, _) in enumerate(columns)}

    def body() -> Iterator[Row]:
        for number, record in records:
            cells = [""] * len(header)
            for name, value in record.items():
                if value is not None and keys[name] in places:
                    cells[places[keys[name]]] = cell_text(value)
            yield number, cells

    return CaseRows(header, _filled(body()), noun, is_chat=system is not None, system=system or "")


def _choose_sheet(path: Path, grids: dict[str, list[list[str]]], wanted: Sequence[str]) -> CaseRows:
    longest_first = sorted(grids, key=lambda name: -len(grids[name]))
    heads = {name: list(islice(_filled(enumerate(grids[name])), _HEADER_WITHIN)) for name in longest_first}
    fitting = [name for name, head in heads.items() if _header_at(head, _by_name(wanted)) is not None]
    if _by_name(wanted) and len(fitting) > 1:
        raise InputError(
            f"{path} has these columns on several sheets: {some([repr(name) for name in fitting], 20)}. "
            f'Choose one with sheet = "{fitting[0]}" in [measure].'
        )
    name = next(iter(fitting or longest_first), None)
    table = _below_header(path, enumerate(grids.get(name or "", []), 1), wanted, "row")
    table.sheet = name if len(grids) > 1 else None
    return table
