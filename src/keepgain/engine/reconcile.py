"""The owner's decisions on uncertain calls. They are receipts, so they also hold for a run that has no ledger."""

import math
import re
from dataclasses import replace
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.calls import Call, read_calls
from keepgain.store.files import read_json
from keepgain.store.layout import StateFolder
from keepgain.store.receipts import record_decision
from keepgain.study.place import Place


def pending_run(folder: StateFolder) -> str | None:
    if not folder.pending.exists():
        return None
    run = read_json(folder.pending).get("runId")
    if not isinstance(run, str) or not re.fullmatch(r"\w[\w.-]*", run):
        raise InputError(f"{folder.pending} names no run. Restore it from git or a backup.")
    return run


def which_run(folder: StateFolder, named: str | None) -> str:
    """The named run, or else the pending one, or else the latest."""
    paid = sorted((path.name for path in folder.path.glob("calls/*")), key=lambda name: (len(name), name))
    if (pending := pending_run(folder)) and named in (None, pending):
        return pending
    if named in paid or (paid and named is None and not folder.runs()):
        return named or paid[-1]
    return folder.open(named).state.id


def waiting(folder: Path, numbers: list[int], *, resend: bool = False, billing: bool = False) -> list[Call]:
    """The calls that wait for the owner; or those named, which may have been settled before.

    If none waits, `resend` takes up those that were written off, and `billing` those whose cost nothing bounds.
    """
    every = read_calls(folder, thorough=True)
    calls = {call.ordinal: call for call in every if call.needs_owner or call.decision or call.standing == "failed"}
    if wrong := [number for number in numbers if number not in calls]:
        raise InputError(f"Call {wrong[0]} is not one that needs settling. `keepgain reconcile` lists those that do.")
    if numbers:
        return [call for number, call in calls.items() if number in numbers]
    found = [call for call in calls.values() if call.needs_owner]
    if not found and resend:
        return [call for call in calls.values() if call.decision == "write-off" and call.standing != "failed"]
    if not found and billing:
        return [call for call in calls.values() if call.usd_at_most is None]
    return found


def decide(place: Place, run: str, calls: list[Call], *, resend: bool, usd: float | None) -> None:
    """Record the decision on these calls, which share the bill `usd` equally. A correction keeps what it omits."""
    if usd is not None and not 0 <= usd < math.inf:
        raise InputError(f"The bill must be zero or more dollars, not {usd:g}. Nothing was recorded.")
    folder = place.state.calls(run)
    decided = {
        call.ordinal: replace(
            call,
            decision="resend" if resend else call.decision or "write-off",
            usd=call.usd if usd is None else usd / len(calls),
        )
        for call in calls
    }
    if resend:
        place.require_room_to_resend([decided.get(call.ordinal, call) for call in read_calls(folder)])
    for call in decided.values():
        record_decision(folder, call.ordinal, str(call.decision), call.usd, lost=call.standing == "lost")
