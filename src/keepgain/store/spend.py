"""What a run has spent, read from its receipts."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.calls import FORMAT, Call, file_hash, list_calls, list_parts, read_call, read_calls, read_part
from keepgain.store.files import Json, canonical, read_json, sha256, write_json

TALLY = "tally.json"
"""The sums of a long run's finished calls, so that `status` need not open each. No ceiling relies on it."""
_WHOLE = ({"attempt", "response", "success"}, {"attempt", "response", "error"}, {"attempt", "error"})


@dataclass
class Total:
    calls: int = 0
    uncertain: int = 0
    dollars: float = 0.0
    """Known costs, and the worst case where the cost is not known."""
    unpriced: int = 0
    """Finished calls whose cost is not known."""
    unbounded: int = 0
    """Calls with neither a cost nor a worst case."""
    failed: int = 0
    """Tries that got the provider's own error. They are in `dollars`, and not in `calls`."""
    missing: int = 0
    """Calls whose receipts are missing or damaged."""

    def add(self, call: Call, sign: int = 1, *, running: bool = False) -> None:
        """Count a call, or with a `sign` of -1, take it out again."""
        self.missing += sign * (call.standing == "lost")
        if call.counts:
            self.calls += sign * (not call.dollars_only)
            self.failed += sign * call.dollars_only
            self.uncertain += sign * (call.uncertain and not (running and call.standing == "open"))
            self.dollars += sign * (call.usd_at_most or 0.0)
            self.unpriced += sign * (call.usd is None and call.standing in ("success", "billed"))
            self.unbounded += sign * (call.usd_at_most is None)

    def view(self) -> Json:
        at_most = round(self.dollars, 9) if (self.calls or self.failed) and not self.unbounded else None
        usd = None if self.unpriced else at_most
        view = {"calls": self.calls, "uncertain": self.uncertain, "usd": usd, "usd_at_most": at_most}
        return view | {name: count for name, count in (("failed", self.failed), ("missing", self.missing)) if count}


def read_spend(folder: Path, *, running: bool = False) -> Json:
    """`calls`, `uncertain`, `usd` and `usd_at_most`, in all and `by_role`, for `calls/<run>/`.

    An uncertain call is taken as billed at its worst case until the owner records its bill. While the run is
    `running`, an attempt with no result is in flight, not uncertain. `failed` and `missing` are there if not zero.
    """
    roles, through, pending = _read_tally(folder)
    listing = list_calls(folder)
    tallied = (parts for ordinal, parts in listing.items() if ordinal <= through and ordinal not in pending)
    if through > len(listing) or not all(parts in _WHOLE for parts in tallied):
        roles, through = {}, 0
    unread = {ordinal: parts for ordinal, parts in listing.items() if ordinal > through or ordinal in pending}
    for call in read_calls(folder, unread):
        roles.setdefault(call.role, Total()).add(call, running=running)
    whole = Total(*(sum(column) for column in zip(*(asdict(total).values() for total in roles.values()), strict=True)))
    by_role = {role: total.view() for role, total in sorted(roles.items()) if total.calls or total.failed}
    return whole.view() | {"by_role": by_role}


def write_tally(folder: Path, calls: Iterable[Call]) -> None:
    roles: dict[str, Total] = {}
    through, pending = 0, []
    for call in calls:
        through = max(through, call.ordinal)
        if call.standing in ("success", "unbilled") or (call.standing == "billed" and not call.required):
            roles.setdefault(call.role, Total()).add(call)
        else:
            pending.append(call.ordinal)
    sums = {role: asdict(total) for role, total in roles.items()}
    write_json(folder / TALLY, {"v": FORMAT, "through": through, "except": pending, "roles": sums})


def _read_tally(folder: Path) -> tuple[dict[str, Total], int, set[int]]:
    try:
        tally = read_json(folder / TALLY)
        if tally["v"] == FORMAT:
            roles = {role: Total(**total) for role, total in tally["roles"].items()}
            return roles, int(tally["through"]), set(tally["except"])
    except (InputError, AttributeError, KeyError, TypeError, ValueError):
        pass  # Without a tally, the receipts give the same sums.
    return {}, 0, set()


def inventory(folder: Path) -> list[Json]:
    """Each call with the hash of each of its receipts: the `callReceipts` of a result file."""
    records = []
    for ordinal, parts in list_parts(folder).items():
        attempt: Json = {}
        with suppress(InputError):  # `verify_receipts` reports it
            attempt = read_part(folder, ordinal, "attempt")
        record = {"ordinal": ordinal} | {name: attempt.get(name) for name in ("stage", "caseId", "repetition")}
        records.append(record | {f"{part}Sha256": file_hash(folder, ordinal, part) for part in sorted(parts)})
    return records


def verify_receipts(folder: Path, listed: Iterable[Json] = ()) -> list[str]:
    """Every fault in a run's receipts, one sentence each. `listed` is the inventory that its result holds.

    A lost call is no fault once the owner has reconciled it.
    """
    found, faults = list_calls(folder), []
    for ordinal, parts in found.items():
        if not parts:
            faults.append(f"Call {ordinal} has no receipts.")
            continue
        if _reconciled_as_lost(folder, ordinal):
            continue
        try:
            faults += [f"Call {ordinal}: {fault}." for fault in _faults(folder, ordinal, parts)]
        except InputError as error:
            faults.append(str(error))
    for record in listed:
        for part in ("attempt", "response", "success", "error"):
            ordinal = record["ordinal"]
            actual = file_hash(folder, ordinal, part) if part in found.get(ordinal, ()) else None
            if actual != record.get(f"{part}Sha256"):
                faults.append(f"Call {ordinal}: its {part} receipt is not the one that the result lists.")
    return faults


def _reconciled_as_lost(folder: Path, ordinal: int) -> bool:
    with suppress(InputError):
        return bool(read_part(folder, ordinal, "reconciled").get("lost"))
    return False


def _faults(folder: Path, ordinal: int, parts: set[str]) -> Iterable[str]:
    read_call(folder, ordinal, parts)
    receipts = {part: read_part(folder, ordinal, part) for part in sorted(parts)}
    attempt = receipts["attempt"]
    if sha256(canonical(attempt.get("requestBody"))) != attempt["requestSha256"]:
        yield "its request does not match its hash"
    if {"success", "error"} <= parts:
        yield "it has both a success and an error receipt"
    for part, receipt in receipts.items():
        if (receipt.get("runId"), receipt.get("ordinal")) != (attempt.get("runId"), ordinal):
            yield f"its {part} receipt belongs to another call"
        if receipt.get("requestSha256", attempt["requestSha256"]) != attempt["requestSha256"]:
            yield f"its {part} receipt answers another request"
        for bound in ("attempt", "response"):
            actual = f"{bound}Sha256" in receipt and bound in parts and file_hash(folder, ordinal, bound)
            if receipt.get(f"{bound}Sha256", False) != actual:
                yield f"its {bound} receipt was changed or removed after the call"
