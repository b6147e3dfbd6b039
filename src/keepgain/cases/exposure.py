"""Which cases have been used. A used case is never held out again, and a held-out one never enters development.

The format is version 3 of the kit's `state.json`. Each row of `usedAllProvenance` has `split`, `group`, `sourceId` and
`inputSha256`; every other field is derived from the rows, so an edit by hand shows. The record beside a case file holds
hashes in all three, with "" for no group or source, and names the run of each row.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from keepgain.cases.case import Case, bare_words
from keepgain.errors import Blocked
from keepgain.store.files import Json, canonical, sha256, write_bytes
from keepgain.store.spare import spare_path

RECORD = "keepgain-exposure.json"
"""One for the folder, so that renaming a case file makes nothing fresh."""
VERSION = 3
MARK_FIELDS = {"sourceId": "SourceIds", "group": "GroupIds", "inputSha256": "InputHashes"}
"""The fields of a row that identify a case, and the name of each one's list in a state file."""

Mark = tuple[str, str]
"""A field of a provenance row, and its value."""


@dataclass(frozen=True)
class Exposure:
    provenance: list[Json] = field(default_factory=list)

    @classmethod
    def parse(cls, state: object, where: Path) -> "Exposure":
        """The history in `state`, whose other keys are ignored. Blocks unless it is whole and agrees with itself."""
        if isinstance(state, dict) and state.get("stateVersion") == VERSION and _are_rows(state):
            history = cls(state["usedAllProvenance"])
            if all(_same(state.get(key), value) for key, value in history.fields().items()):
                return history
        raise Blocked(
            f"The exposure history in {where} is missing, inconsistent or not of version {VERSION}, so nothing tells "
            "which cases are fresh. Restore it from git or a backup; do not start a blank one."
        )

    @classmethod
    def read(cls, path: Path) -> "Exposure":
        """Read a record. It is empty if there is no such file."""
        try:
            state = json.loads(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, RecursionError):
            state = None
        return cls.parse(state, path)

    def write(self, path: Path) -> None:
        write_bytes(path, (json.dumps(self.fields(), indent=0, sort_keys=True) + "\n").encode())

    def with_spare(self, path: Path) -> "Exposure":
        """This history, which was read from `path`, and the rows that only its spare copy still has."""
        spare = spare_path(path)
        kept = Exposure.read(spare).provenance if spare else []
        if kept == self.provenance[: len(kept)]:
            return self
        known = set(map(canonical, self.provenance))
        return self.adding(row for row in kept if canonical(row) not in known)

    def write_spare(self, path: Path) -> None:
        """Keep a copy of the history at `path` where `git clean` and `git checkout` do not reach."""
        spare = spare_path(path)
        if spare and Exposure.read(spare) != self:
            self.write(spare)

    def fields(self) -> Json:
        """The history's part of a state file."""
        held = [row for row in self.provenance if row["split"] == "heldout"]
        fields: Json = {
            "stateVersion": VERSION,
            "usedAllProvenance": self.provenance,
            "historySha256": sha256(canonical(self.provenance)),
        }
        for key, name in MARK_FIELDS.items():
            fields[f"usedAll{name}"] = sorted({row[key] for row in self.provenance})
            fields[f"usedHeldout{name}"] = sorted({row[key] for row in held})
        return fields

    def adding(self, rows: Iterable[Json]) -> "Exposure":
        return Exposure([*self.provenance, *rows])

    def splits_of(self, marks: Iterable[Mark]) -> set[str]:
        """The splits in which anything with one of these marks has been."""
        return {split for mark in marks for split in self._splits.get(mark, ())}

    def stale(self, rows: Iterable[Json]) -> list[Json]:
        """The held-out rows that were used before, in any split."""
        return [row for row in rows if row["split"] == "heldout" and self.splits_of(_marks(row))]

    def leaked(self, rows: Iterable[Json]) -> list[Json]:
        """The development rows that were held out before."""
        return [row for row in rows if row["split"] == "development" and "heldout" in self.splits_of(_marks(row))]

    @cached_property
    def _splits(self) -> dict[Mark, set[str]]:
        splits: dict[Mark, set[str]] = {}
        for row in self.provenance:
            for mark in _marks(row):
                splits.setdefault(mark, set()).add(row["split"])
        return splits


def marks_of(case: Case, its_words: str | None = None) -> list[Mark]:
    """What identifies a case under any id and in any order. The input's mark is first."""
    ties = [("group" if kind == "group" else "sourceId", sha256(name)) for kind, name in case.ties]
    return [("inputSha256", sha256(its_words or bare_words(case.input))), *ties]


def rows_of(case: Case, split: str, run: str) -> list[Json]:
    """A case's provenance: one row, or more for a case that stands in several groups or sources."""
    rows: list[Json] = []
    marks = marks_of(case)
    for key, value in marks:
        row = next((row for row in rows if not row[key]), None)
        if row is None:
            rows.append(row := {"run": run, "split": split, "group": "", "sourceId": "", "inputSha256": marks[0][1]})
        row[key] = value
    return rows


@contextmanager
def locked(record: Path) -> Iterator[None]:
    """Lock a record, which studies share. The lock is on its folder, so no file is left among the owner's."""
    descriptor = os.open(record.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _marks(row: Json) -> list[Mark]:
    return [(key, row[key]) for key in MARK_FIELDS if row[key]]


def _are_rows(state: Json) -> bool:
    rows = state.get("usedAllProvenance")
    return isinstance(rows, list) and all(
        isinstance(row, dict)
        and all(isinstance(value, str) for value in row.values())
        and {"split", *MARK_FIELDS} <= set(row)
        for row in rows
    )


def _same(stored: object, derived: object) -> bool:
    if isinstance(stored, list) and isinstance(derived, list) and all(isinstance(item, str) for item in stored):
        return set(stored) == set(map(str, derived))
    return stored == derived
