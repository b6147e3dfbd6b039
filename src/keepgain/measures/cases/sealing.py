"""A run's part in the exposure record."""

import json
from collections.abc import Mapping
from pathlib import Path

from keepgain.cases.case import Case
from keepgain.cases.exposure import Exposure, locked, rows_of
from keepgain.errors import Blocked
from keepgain.measures.cases.layout import Layout
from keepgain.store.files import sha256
from keepgain.store.layout import StateFolder
from keepgain.store.state import RunState


def history(record: Path, folder: StateFolder) -> Exposure:
    """The record, if it knows of every earlier run of this study that took an answer."""
    exposure = Exposure.read(record)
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


def seal(record: Path, state: RunState, cases: Mapping[str, Case]) -> None:
    """Mark the run's cases as used. At a resume this changes nothing, unless `release` came between."""
    name = _name(state.id, state.started)
    rows = [
        row
        for case, entry in sorted(Layout.of(state).cases.items())
        for row in rows_of(cases[case], entry["split"], name)
    ]
    with locked(record):
        exposure = Exposure.read(record)
        others = Exposure([row for row in exposure.provenance if row.get("run") != name])
        if len(others.provenance) == len(exposure.provenance) and (state.of_best or state.confirmation):
            raise Blocked(
                f"The exposure history {record} is missing, or no longer covers this run. Restore it from git or a "
                "backup, then `keepgain resume`."
            )
        if len(exposure.provenance) - len(others.provenance) == len(rows):
            return
        if others.stale(rows) or others.leaked(rows):
            raise Blocked(
                f"Another run has meanwhile used cases that this one holds out, or held out cases that it develops on "
                f"(see {record}). It can confirm nothing: close it with `keepgain finish --abandon`."
            )
        others.adding(rows).write(record)


def release(record: Path, state: RunState) -> None:
    """Held-out cases that were never drawn are as fresh as before."""
    name = _name(state.id, state.started)
    with locked(record):
        rows = Exposure.read(record).provenance
        kept = [row for row in rows if row.get("run") != name or row["split"] != "heldout"]
        if len(kept) < len(rows):
            Exposure(kept).write(record)


def _name(run: str, started: str) -> str:
    """Two studies may give their runs the same id."""
    return sha256(f"{run} {started}")[:16]
