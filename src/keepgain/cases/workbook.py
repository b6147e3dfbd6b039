"""The cells of a spreadsheet, as text."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from datetime import datetime, time
from pathlib import Path

from keepgain.cases.case import plain
from keepgain.errors import InputError
from keepgain.wording import some

_MAX_UNPACKED = 512 << 20
_MAX_CELLS = 20_000_000


def cell_text(value: object) -> str:
    """A typed cell as its owner would type it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else f"{value:.15g}"
    if isinstance(value, bool | int | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


def read_sheets(path: Path, data: bytes, sheet: str | None) -> dict[str, list[list[str]]]:
    """By name, the cells of this sheet, or else of each visible one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_unpacked(path, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [meta for meta in book.sheets_metadata if meta.typ == SheetTypeEnum.WorkSheet]
        if sheet is None:
            names = [meta.name for meta in sheets if meta.visible == SheetVisibleEnum.Visible]
        elif not (names := [meta.name for meta in sheets if plain(meta.name) == plain(sheet)]):
            raise InputError(f"{path} has no sheet {sheet!r}. It has {some([repr(meta.name) for meta in sheets], 20)}.")
        grids = {}
        for name in names:
            page = book.get_sheet_by_name(name)
            grids[name] = _unmerged(page.to_python(skip_empty_area=False), page.merged_cell_ranges or [])
    except (CalamineError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Remove its password if it has one, or save it as CSV."
        ) from None
    return grids


def _check_unpacked(path: Path, data: bytes) -> None:
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED:
            raise InputError(
                f"{path} unpacks to over {_MAX_UNPACKED >> 20} MiB, which is the limit. Use a sample of it."
            )
        # The reader lays a sheet out as a full grid, so one stray cell in a far corner would take all memory.
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                cells = re.findall(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*[^/]>', archive.read(name))
                letters = max((column for column, _ in cells), key=lambda column: (len(column), column), default=b"")
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
                if cells and width * int(cells[-1][1]) > _MAX_CELLS:
                    raise InputError(
                        f"{path} has a sheet that reaches column {letters.decode()} and row {int(cells[-1][1]):,}; the "
                        f"limit is {_MAX_CELLS:,} cells. Clear stray cells, or save the cases as CSV."
                    )


_Corner = tuple[int, int]


def _unmerged(grid: Sequence[Sequence[object]], merged: Sequence[tuple[_Corner, _Corner]]) -> list[list[str]]:
    """The cells as text. A label that is merged over several rows goes into each."""
    rows = [list(map(cell_text, cells)) for cells in grid]
    for (top, left), (bottom, _) in merged:
        for cells in rows[top + 1 : bottom + 1]:
            if left < len(cells):
                cells[left] = rows[top][left]
    return rows
