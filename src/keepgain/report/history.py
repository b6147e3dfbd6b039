"""The study's runs and what came of each. It skims their ledgers, since a study may have many long ones."""

import json
from dataclasses import dataclass

from keepgain.report import words
from keepgain.store.layout import StateFolder
from keepgain.store.state import RunState

_MOST_RUNS = 100
_DECISIONS = {"promotion": "promoted", "hold": "held"}


@dataclass(frozen=True)
class HistoryRow:
    run: str
    started: str
    outcome: str
    kept: int = 0
    experiments: int = 0
    decision: str = ""


def history(folder: StateFolder) -> list[HistoryRow]:
    """The latest first."""
    return [_skim(folder, run) for run in reversed(folder.runs()[-_MOST_RUNS:])]


def _skim(folder: StateFolder, run: str) -> HistoryRow:
    state, kept, experiments = RunState(), 0, 0
    try:
        for line in folder.ledger(run).read_bytes().split(b"\n")[:-1]:
            if b'"event":"samples"' in line or b'"event":"candidate"' in line:
                continue
            event = json.loads(line)
            experiments = max(experiments, event["n"]) if event["event"] == "verdict" else experiments
            if event["event"] == "verdict" and event["stage"] != "ablation":
                kept += event["decision"]["verdict"] == "keep"
            elif event["event"] in ("start", "resume", "outcome", "note"):
                state.apply(event)
    except (ValueError, LookupError, TypeError):
        return HistoryRow(run, "", f"Its ledger is damaged. See `keepgain verify --run {run}`.")
    decisions = [
        f"{_DECISIONS[note['kind']]} {words.local_time(note['time'])}"
        + (f": {note['reason']}" if note.get("reason") else "")
        for note in state.notes
        if note["kind"] in _DECISIONS
    ]
    outcome = words.headline(state) if state.outcome else "Not finished."
    return HistoryRow(run, words.local_time(state.started), outcome, kept, experiments, "; ".join(decisions))
