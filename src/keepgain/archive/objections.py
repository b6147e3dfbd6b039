"""The owner's drops and holds, in the archive. A lesson that one of them bears on is no longer offered as a hint."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from keepgain.archive import records
from keepgain.errors import InputError
from keepgain.store.files import Json, canonical, read_json
from keepgain.store.objections import Objection
from keepgain.workspace.site import Site


def objections_file(folder: Path) -> Path:
    return folder / "objections.jsonl"


def record_objection(site: Site, objection: Objection) -> None:
    """Safe to repeat. The ledger has the objection too, so an archive that cannot be written stops nothing."""
    if not site.study.archive.enabled:
        return
    line = {"run": objection.run, "text": objection.in_words(), "withdraws": _lessons_of(site, objection)}
    folder = records.archive_folder(site.place, site.study.archive.path)
    with suppress(OSError, InputError):
        if line not in read_objections(folder):
            _append(folder, line)


def lift_objections(site: Site, lifted: Sequence[Objection]) -> None:
    """End drops that were undone, or the holds of a run that was promoted, so that their lessons count again."""
    if not (lifted and site.study.archive.enabled):
        return
    folder, texts = records.archive_folder(site.place, site.study.archive.path), {each.in_words() for each in lifted}
    with suppress(OSError, InputError):
        for line in read_objections(folder):
            if line["text"] in texts:
                _append(folder, line | {"lifted": True})


def _append(folder: Path, line: Json) -> None:
    records.append_line(objections_file(folder), canonical(line | {"schema_version": records.SCHEMA_VERSION}))


def read_objections(folder: Path) -> list[Json]:
    """Those that are in force."""
    found: list[Json] = []
    for line in records.lines(objections_file(folder)):
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            stored = json.loads(line)
            words = {key: str(stored[key]) for key in ("run", "text")}
            objection = words | {"withdraws": list(map(str, stored["withdraws"]))}
            found = [each for each in found if each != objection] + ([] if stored.get("lifted") else [objection])
    return found


def withdrawn(folder: Path) -> set[str]:
    """The ids of the records that the owner has objected to."""
    return {name for objection in read_objections(folder) for name in objection["withdraws"]}


def has_lesson(site: Site, run: str) -> bool:
    """Whether the run left a record that the owner has not objected to."""
    folder = records.archive_folder(site.place, site.study.archive.path)
    with suppress(OSError, InputError):
        return _record_id(site, run) not in (None, *withdrawn(folder))
    return False


def _record_id(site: Site, run: str) -> str | None:
    try:
        record = read_json(records.export_file(site.folder, run)).get("record")
    except InputError:  # an open run has no export yet
        return None
    return str(record["record_id"]) if record else None


def _lessons_of(site: Site, objection: Objection) -> list[str]:
    """The records of the held run and its search, or of each run whose result has the dropped keep in it."""
    runs = list(dict.fromkeys([objection.run, site.folder.open(objection.run).state.search_id]))
    if keep := objection.keep:
        runs = site.folder.runs()
        since = runs[runs.index(keep.run) :] if keep.run in runs else runs
        runs = [run for run in since if keep.key in {each.key for each in site.folder.open(run).state.keeps_in_best}]
    return [name for run in runs if (name := _record_id(site, run))]
