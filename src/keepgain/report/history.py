"""The study's runs and what came of each. It skims their ledgers, since a study may have many long ones."""

import json
from dataclasses import dataclass

from keepgain.report import words
from keepgain.store.files import Json
from keepgain.store.layout import StateFolder
from keepgain.store.records import ExperimentRole
from keepgain.store.state import RunState

_MOST_RUNS = 100
_DECISIONS = {"promotion": "promoted", "hold": "held", "drop": "dropped"}


@dataclass(frozen=True)
class HistoryRow:
    run: str
    started: str
    outcome: str
    kept: str = ""
    decision: str = ""


def history(folder: StateFolder) -> list[HistoryRow]:
    """The latest first."""
    return [_skim(folder, run) for run in reversed(folder.runs()[-_MOST_RUNS:])]


def _keep_of(note: Json, run: str) -> str:
    return f" experiment {note['key'].removeprefix(f'{run}.')} on" if note["kind"] == "drop" else ""


def _skim(folder: StateFolder, run: str) -> HistoryRow:
    state, kept, experiments = RunState(), 0, 0
    take_backs: set[int] = set()
    try:
        for line in folder.ledger(run).read_bytes().split(b"\n")[:-1]:
            if b'"event":"samples"' in line or b'"event":"candidate"' in line:
                continue
            event = json.loads(line)
            experiments = max(experiments, event["n"]) if event["event"] == "verdict" else experiments
            if event["event"] == "verdict" and event["stage"] != "ablation":
                kept += (event["decision"]["verdict"] == "keep") * (-1 if event["n"] in take_backs else 1)
            elif event["event"] == "open" and event.get("role", event["proposer"]) == ExperimentRole.ABLATION:
                take_backs.add(event["n"])
            elif event["event"] in ("start", "resume", "outcome", "note"):
                state.apply(event)
    except (ValueError, LookupError, TypeError):
        return HistoryRow(run, "", f"Its ledger is damaged. See `keepgain verify --run {run}`.")
    decisions = [
        f"{_DECISIONS[note['kind']]}{_keep_of(note, run)} {words.local_time(note['time'])}"
        + (f": {note['reason']}" if note.get("reason") else "")
        for note in state.notes
        if note["kind"] in _DECISIONS
    ]
    outcome = words.headline(state) if state.outcome else "Not finished."
    count = f"{kept:,} of {experiments:,}"
    if state.carried.confirms_only:
        count, outcome = f"{len(state.carried.keeps):,}", f"{outcome} It confirms keeps of run {state.carried.run}."
    return HistoryRow(run, words.local_time(state.started), outcome, count, "; ".join(decisions))
