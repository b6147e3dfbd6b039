"""A run's part in the exposure record."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from keepgain.cases.case import Case
from keepgain.cases.exposure import Exposure, locked, rows_of
from keepgain.errors import Blocked
from keepgain.measures.cases.layout import Layout
from keepgain.store.files import Json, canonical, sha256
from keepgain.store.layout import StateFolder
from keepgain.store.spare import may_be_withdrawn
from keepgain.store.state import RunState


def history(record: Path, folder: StateFolder) -> Exposure:
    """The record, if it knows of every earlier run of this study that took an answer."""
    exposure = Exposure.read(record).with_spare(record)
    known = {row.get("run") for row in exposure.provenance}
    for run in folder.runs():
        with folder.ledger(run).open("rb") as ledger:
            start = json.loads(ledger.readline())
            used_cases = "cases" in start.get("setup", {}) and _name(start["id"], start["time"]) not in known
            if used_cases and (folder.calls(run).exists() or any(b'"event":"samples"' in line for line in ledger)):
                raise Blocked(
                    f"The exposure history {record} {'does not cover' if record.exists() else 'is missing beside'} "
                    f"run {run}, so nothing tells which cases are fresh. Restore it from git or a backup; if the "
                    "case file has moved, move the history with it."
                )
    return exposure


def rows_of_run(state: RunState, cases: Mapping[str, Case]) -> list[Json]:
    name, entries = _name(state.id, state.started), Layout.of(state).cases
    return [row for case in sorted(entries) for row in rows_of(cases[case], entries[case].split, name)]


def seal(record: Path, state: RunState, cases: Mapping[str, Case]) -> None:
    """Mark the run's cases as used. At a resume this changes nothing, unless `close` came between."""
    name = _name(state.id, state.started)
    rows = rows_of_run(state, cases)
    with locked(record):
        exposure = _restored(record)
        others = Exposure([row for row in exposure.provenance if row.get("run") != name])
        if len(others.provenance) == len(exposure.provenance) and (state.of_best or state.confirmation):
            raise Blocked(
                f"The exposure history {record} is missing, or no longer covers this run. Restore it from git or a "
                "backup, then `keepgain resume`."
            )
        if len(exposure.provenance) - len(others.provenance) != len(rows):
            if others.stale(rows) or others.leaked(rows):
                raise Blocked(
                    "Another run has meanwhile used cases that this one holds out, or held out cases that it develops "
                    f"on (see {record}). It can confirm nothing: close it with `keepgain finish --abandon`."
                )
            exposure = others.adding(rows)
            exposure.write(record)
        if not may_be_withdrawn(state):
            exposure.write_spare(record)


def close(record: Path, state: RunState, spared: Iterable[Case] = ()) -> None:
    """At a run's end, put back what the record has lost, and release held-out cases that were never drawn.

    Those are all of them if there was no confirmation, and otherwise the ones that its early end has `spared`."""
    # A run whose machine was lost may have drawn them without its ledger showing it.
    drawn = bool(state.plan) or state.stop == "lost"
    name = _name(state.id, state.started)
    with locked(record):
        rows = _restored(record).provenance
        own = (row for row in rows if row.get("run") == name and row["split"] == "heldout")
        unasked = (row for case in spared for row in rows_of(case, "heldout", name))
        released = set(map(canonical, unasked if drawn else own))
        kept = [row for row in rows if canonical(row) not in released]
        if len(kept) < len(rows):
            Exposure(kept).write_spare(record)
            Exposure(kept).write(record)


def _restored(record: Path) -> Exposure:
    found = Exposure.read(record)
    whole = found.with_spare(record)
    if whole != found:
        whole.write(record)
        print(f"{record} was missing or out of date, and is restored from its spare copy.", file=sys.stderr)
    return whole


def _name(run: str, started: str) -> str:
    """Two studies may give their runs the same id."""
    return sha256(f"{run} {started}")[:16]
