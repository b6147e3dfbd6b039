"""Records from JSON and JSON Lines, in the shapes that people and their tools write."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import Json

_GAP = re.compile(r"(?:[\s,\ufeff\x1e]+|(?://|#)[^\r\n]*)*+")
_STRING_OR_SLIP = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\r\n]*|,(?=\s*[\]}])', re.DOTALL)


def json_records(path: Path, text: str, limit: int) -> tuple[list[tuple[int, Json]], str]:
    """Numbered records, and what the numbers count."""
    try:
        values = list(islice(_values(path, text), limit))
    except InputError:  # comments and closing commas, which editors allow, are blanked so that places stay the same
        mended = _STRING_OR_SLIP.sub(lambda match: match[1] or " " * len(match[0]), text)
        values = list(islice(_values(path, mended), limit))
    noun = "line"
    if len(values) == 1 and (rows := _rows(values[0][1])) is not None:
        values, noun = list(enumerate(rows, 1)), "record"
    records = []
    for number, value in values:
        if isinstance(value, dict):
            records.append((number, value))
        elif value is not None:
            raise InputError(
                f'{path}, {noun} {number}, is not an object. Write each case as {{"text": …, "label": …}}.'
            )
    return records, noun


def _values(path: Path, text: str) -> Iterator[tuple[int, object]]:
    decoder = json.JSONDecoder(strict=False)
    counted, line, at = 0, 1, 0
    while (gap := _GAP.match(text, at)) and (at := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}, is not JSON: {error.msg.removesuffix(' at')}. "
                "Mend it there. JSON takes only straight double quotes."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}, is nested too deeply or has too long a number.") from None
        yield line, value


def _rows(document: object) -> list[object] | None:
    """The records in a whole document; None if it is itself one."""
    if isinstance(document, list):
        if document and all(isinstance(row, list) for row in document):
            return [dict(zip(map(str, document[0]), row, strict=False)) for row in document[1:]]
        return document
    if not isinstance(document, dict) or not document:
        return None
    parts = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _rows([document["columns"], *document["data"]])
    if tables := [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]:
        # A list for each split, as {"train": […], "test": […]}, is one table.
        columns = max(tables, key=len)[0].keys()
        return [row for part in tables if part[0].keys() == columns for row in part]
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for key in parts[0]):  # a column each, by row number
            return _from_columns(document)
        return (_rows(parts[0]) if len(parts) == 1 else None) or parts
    return None


def _from_columns(columns: dict[str, Json]) -> list[object]:
    rows: dict[str, Json] = {number: {} for number in next(iter(columns.values()))}
    for name, column in columns.items():
        for number, value in column.items():
            if number in rows:
                rows[number][name] = value
    return list(rows.values())
