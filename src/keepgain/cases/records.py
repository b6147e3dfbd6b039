"""Records from JSON and JSON Lines, in the shapes that people and their tools write."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from keepgain.cases.header import by_position
from keepgain.errors import InputError
from keepgain.store.files import Json

_GAP = re.compile(r"(?:[\s,\ufeff\x1e]+|(?://|#)[^\r\n]*)*+")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "heldout", "holdout"), "test"),
    "development": "development",
}
_STRING_OR_SLIP = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\r\n]*|,(?=\s*[\]}])', re.DOTALL)


def json_records(path: Path, text: str, limit: int) -> tuple[list[tuple[int, Any]], str]:
    """Numbered records, and what the numbers count. Either all are objects, or all are lists of cells."""
    try:
        values = list(islice(json_values(path, text), limit))
    except InputError:  # comments and closing commas, which editors allow, are blanked so that places stay the same
        mended = _STRING_OR_SLIP.sub(lambda match: match[1] or " " * len(match[0]), text)
        values = list(islice(json_values(path, mended), limit))
    noun = "line"
    if len(values) == 1 and (rows := _rows(values[0][1])) is not None:
        values, noun = list(enumerate(rows, 1)), "record"
    if values and all(isinstance(value, list) for _, value in values):
        return values, noun
    records = []
    for number, value in values:
        if isinstance(value, dict):
            records.append((number, value))
        elif value is not None:
            raise InputError(
                f'{path}, {noun} {number}, is not an object. Write each case as {{"text": …, "label": …}}.'
            )
    return records, noun


def json_values(path: Path, text: str) -> Iterator[tuple[int, object]]:
    """Each value at the top level of the text, with its line."""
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
        return document
    if not isinstance(document, dict) or not document:
        return None
    parts = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _named(document["columns"], document["data"])
    splits = {name: split for name in document if (split := _split(name)) and isinstance(document[name], list)}
    if splits and all(isinstance(row, list) for name in splits for row in document[name]):
        rows = [(row, split) for name, split in splits.items() for row in document[name]]
        return [{**dict(zip(by_position(len(row)), row, strict=True)), "split": split} for row, split in rows]
    if tables := [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]:
        # A list for each split, as {"train": […], "test": […]}, is one table.
        columns = max(tables, key=len)[0].keys()
        named = [(splits.get(name), part) for name, part in document.items() if any(part is each for each in tables)]
        fitting = [(split, row) for split, part in named if part[0].keys() == columns for row in part]
        return [_in_split(row, split) for split, row in fitting]
    if len(parts) == 1 and isinstance(parts[0], list) and all(isinstance(row, list) for row in parts[0]):
        return parts[0]
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for key in parts[0]):  # a column each, by row number
            return _from_columns(document)
        return (_rows(parts[0]) if len(parts) == 1 else None) or parts
    return None


def _named(names: list[object], rows: list[object]) -> list[object]:
    return [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]


def _split(name: str) -> str | None:
    """The split that a key such as `train` or `oos_val` names."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((_SPLITS[word] for word in words if word in _SPLITS), None)


def _in_split(row: object, split: str | None) -> object:
    return {**row, "split": row.get("split", split)} if split and isinstance(row, dict) else row


def _from_columns(columns: dict[str, Json]) -> list[object]:
    rows: dict[str, Json] = {number: {} for number in next(iter(columns.values()))}
    for name, column in columns.items():
        for number, value in column.items():
            if number in rows:
                rows[number][name] = value
    return list(rows.values())
