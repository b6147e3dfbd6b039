"""The files of one paid call: `0001.attempt.json`, `.response.json`, then `.success.json` or `.error.json`, and the
owner's `.reconciled.json`."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from keepgain.errors import InputError
from keepgain.store.files import Json, read_json, sha256
from keepgain.store.register import last_known, registered

FORMAT = 1
Standing = Literal["success", "billed", "unbilled", "failed", "unknown", "open", "received", "lost"]
"""`billed`: paid for, and unusable. `failed`: the provider's own error, which may be billed. `open`: an attempt alone,
in flight or cut short. `received`: not yet read. `lost`: its receipts are missing or damaged."""
_PARTS = ("attempt", "response", "success", "error", "reconciled")
_NAME = re.compile(rf"(\d{{4,}})\.({'|'.join(_PARTS)})\.json")
_REGISTERED = ("ordinal", "key", "subject", "role", "stage", "payee", "case", "worst_usd", "time", "standing", "usd")
UNKNOWN = "unknown"
"""The key, role and stage of a lost call of which nothing is left."""


class NewerFormat(InputError):
    """A receipt was written by a later keepgain."""


@dataclass(frozen=True, slots=True)
class Call:
    """What the receipts of one call say, less its request and response."""

    ordinal: int
    key: str
    subject: str
    role: str
    stage: str
    payee: str
    case: str | None
    repetition: int | None
    worst_usd: float | None
    free: bool
    required: bool
    time: str
    standing: Standing = "open"
    usd: float | None = None
    reason: str = ""
    request_id: str | None = None
    model: str | None = None
    decision: str | None = None
    """The owner's: `write-off` or `resend`."""
    worked: bool = False
    """Whether it did paid work before it `failed`."""

    @property
    def counts(self) -> bool:
        """Whether it counts against the ceilings."""
        waived = self.decision == "resend" and self.usd == 0
        return not (self.standing == "unbilled" or waived or (self.free and self.standing == "open"))

    @property
    def dollars_only(self) -> bool:
        """Whether it is left out of the number of calls: it got the provider's error, and nothing else."""
        return self.standing == "failed" and not self.worked

    @property
    def uncertain(self) -> bool:
        return self.standing in ("unknown", "open", "lost") and self.counts and self.decision is None

    @property
    def needs_owner(self) -> bool:
        return self.uncertain or (self.required and self.standing == "billed" and self.decision is None)

    @property
    def usd_at_most(self) -> float | None:
        return self.worst_usd if self.usd is None else self.usd

    def register_entry(self) -> Json:
        return {name: getattr(self, name) for name in _REGISTERED}


def receipt_path(folder: Path, ordinal: int, part: str) -> Path:
    return folder / f"{ordinal:04d}.{part}.json"


def list_parts(folder: Path) -> dict[int, set[str]]:
    """By ordinal, in order, the receipts that exist."""
    parts: dict[int, set[str]] = {}
    for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208 - Path objects triple the time
        if match := _NAME.fullmatch(name):
            parts.setdefault(int(match[1]), set()).add(match[2])
    return dict(sorted(parts.items()))


def list_calls(folder: Path) -> dict[int, set[str]]:
    """As `list_parts`, and with the calls that were made and have no receipt left."""
    last, found = last_known(folder), list_parts(folder)
    listing = {}
    for ordinal in range(1, max([last, *found]) + 1):
        parts = found.get(ordinal, set())
        if not {"attempt", "response"} <= parts:  # a listing can miss what a running process adds meanwhile
            parts = {part for part in _PARTS if receipt_path(folder, ordinal, part).exists()}
        listing[ordinal] = parts
    return listing


def file_hash(folder: Path, ordinal: int, part: str) -> str:
    # git may have converted the line end of a committed receipt.
    return sha256(receipt_path(folder, ordinal, part).read_bytes().replace(b"\r\n", b"\n"))


def read_part(folder: Path, ordinal: int, part: str) -> Json:
    path = receipt_path(folder, ordinal, part)
    receipt = read_json(path)
    if receipt.get("v", FORMAT) != FORMAT:
        raise NewerFormat(f"{path} has format {receipt['v']}; this keepgain reads format {FORMAT}. Upgrade keepgain.")
    return receipt


def read_calls(folder: Path, listing: Mapping[int, set[str]] | None = None, *, thorough: bool = False) -> list[Call]:
    """The run's calls, or those in `listing`. One whose receipts cannot be read is `lost`.

    `thorough` checks each stored response too, which a run does only when it reuses one.
    """
    listing = list_calls(folder) if listing is None else listing
    calls = {}
    for ordinal, parts in listing.items():
        try:
            calls[ordinal] = read_call(folder, ordinal, parts, thorough=thorough)
        except NewerFormat:
            raise
        except InputError:
            continue
    if lost := [ordinal for ordinal in listing if ordinal not in calls]:
        entries = registered(folder)
        dearest = max((call.worst_usd for call in calls.values() if call.worst_usd is not None), default=None)
        for ordinal in lost:
            entry = entries.get(ordinal, {"worst_usd": dearest})
            calls[ordinal] = _lost_call(folder, ordinal, listing[ordinal], entry)
    return [calls[ordinal] for ordinal in listing]


def _lost_call(folder: Path, ordinal: int, parts: set[str], entry: Json) -> Call:
    """What is still known of a call: its entry in the register, its attempt and the owner's decision."""
    blank = {"ordinal": ordinal, "requestSha256": "", "stage": UNKNOWN, "role": UNKNOWN, "key": UNKNOWN}
    call = describe_call(blank, {}, {}, "lost")
    call = replace(call, **{name: entry[name] for name in _REGISTERED if name in entry})
    if call.standing == "unbilled":
        call = replace(call, usd=0.0)
    answerless = call.standing in ("unbilled", "failed")
    with suppress(InputError, KeyError, TypeError, ValueError):
        call = replace(describe_call(read_part(folder, ordinal, "attempt"), {}, {}, "lost"), usd=call.usd)
    with suppress(InputError, KeyError, TypeError, ValueError):
        owner = read_part(folder, ordinal, "reconciled")
        call = replace(call, decision=owner["decision"], usd=_dollars(owner["usd"]))
    state = "missing or damaged" if parts - {"reconciled"} else "missing"
    # A try that brought no answer must not stand in the way of the one that did.
    return replace(call, key="" if answerless else call.key, standing="lost", reason=f"its receipts are {state}")


def read_call(folder: Path, ordinal: int, parts: set[str], *, thorough: bool = False) -> Call:
    """One call. Raises `InputError` if its receipts are missing or damaged."""
    attempt = read_part(folder, ordinal, "attempt")
    ending = next((part for part in ("error", "success") if part in parts), None)
    result = read_part(folder, ordinal, ending) if ending else {}
    owner = read_part(folder, ordinal, "reconciled") if "reconciled" in parts else {}
    if owner.get("lost"):  # the decision lapses if the receipts prove to have been restored
        owner, thorough = {}, True
    if "responseSha256" in result and "response" not in parts:
        raise InputError(f"{receipt_path(folder, ordinal, 'response')} is missing. Restore it from git or a backup.")
    if thorough and "response" in parts:
        read_part(folder, ordinal, "response")
        if result.get("responseSha256") not in (None, file_hash(folder, ordinal, "response")):
            raise InputError(f"{receipt_path(folder, ordinal, 'response')} was changed after the call.")
    standing: Standing = "success" if ending == "success" else "received" if "response" in parts else "open"
    try:
        return describe_call(attempt, result, owner, _error_standing(result) if ending == "error" else standing)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The receipts of call {ordinal} in {folder} are damaged ({error!r}). Restore them from git or a backup."
        ) from None


def describe_call(attempt: Json, result: Json, owner: Json, standing: Standing) -> Call:
    stage, case, repetition = str(attempt["stage"]), attempt.get("caseId"), attempt.get("repetition")
    # The kit's own program wrote no key, role or price, and needed every answer.
    return Call(
        ordinal=int(attempt["ordinal"]),
        key=attempt.get("key") or kit_key(stage, case, repetition),
        subject=str(attempt.get("subjectSha256", attempt["requestSha256"])),
        role=attempt.get("role") or ("proposer" if stage == "generate" else "target"),
        stage=stage,
        payee=attempt.get("payee", ""),
        case=case,
        repetition=repetition,
        worst_usd=_dollars(attempt.get("worstUsd")),
        free=attempt.get("free", False),
        required=attempt.get("required", "key" not in attempt),
        time=attempt.get("time", ""),
        standing=standing,
        usd=_dollars(result.get("usd") if owner.get("usd") is None else owner["usd"]),
        reason=result.get("reason", "the run ended during the call" if standing == "open" else ""),
        request_id=result.get("requestId") or result.get("responseId"),
        model=result.get("model"),
        decision=owner.get("decision"),
        worked=result.get("worked", False),
    )


def kit_key(stage: str, case: str | None, repetition: int | None) -> str:
    return stage if case is None else f"{stage}/{case}/{repetition}"


def _error_standing(error: Json) -> Standing:
    outcome = error.get("outcome")
    known: tuple[Standing, ...] = ("billed", "unbilled", "failed")
    return next((standing for standing in known if standing == outcome), "unknown")


def _dollars(value: float | None) -> float | None:
    if value is not None and not 0 <= value < float("inf"):
        raise ValueError(f"{value} is not an amount of dollars")
    return value
