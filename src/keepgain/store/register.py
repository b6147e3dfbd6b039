"""The register: a list of a run's calls, kept apart from their receipts, so that lost receipts are noticed.

It is `ledgers/<run>.calls`, with one JSON line when a call is sent and one when it ends. For a run that has none, the
receipts that its ledger names stand in. Each function takes the folder of the receipts, `calls/<run>/`.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from keepgain.store.files import Json, canonical
from keepgain.store.layout import StateFolder

FORMAT = 1
_TAIL = 2**18
"""Enough bytes for the lines of all the calls that can be in flight together."""


def register(folder: Path, entries: Iterable[Json]) -> None:
    """Add these calls. The receipts are the record, so a line that cannot be written must not fail its call."""
    ledger = _ledger(folder)
    if ledger.exists():
        with suppress(OSError), ledger.with_suffix(".calls").open("ab") as handle:
            handle.write("".join(canonical(entry | {"v": FORMAT}) + "\n" for entry in entries).encode())


def last_registered(folder: Path) -> int:
    """The highest ordinal in the register; 0 if there is none."""
    with suppress(OSError), _ledger(folder).with_suffix(".calls").open("rb") as handle:
        handle.seek(max(0, handle.seek(0, 2) - _TAIL))
        return max(map(int, re.findall(rb'"ordinal":(\d+),', handle.read())), default=0)
    return 0


def registered(folder: Path) -> dict[int, Json]:
    """By ordinal, the latest entry of each call."""
    entries = _lines(_ledger(folder).with_suffix(".calls"), b'"ordinal"')
    return {entry["ordinal"]: entry for entry in entries if entry.get("v") == FORMAT}


def last_known(folder: Path) -> int:
    """The highest ordinal that the run is known to have used, whatever has become of its receipts."""
    if last := last_registered(folder):
        return last
    ledger = _ledger(folder)
    # Answers that were recalled from an earlier run name that run's receipts.
    recalls = any(event.get("setup", {}).get("recall") for event in _lines(ledger, b'"recall"'))
    named = []
    for event in _lines(ledger, b'"receipt'):
        named += event.get("data", {}).get("receipts", [])
        if not recalls:
            named += [sample["detail"].get("receipt") for sample in event.get("samples", ()) if sample["case"]]
    return max((ordinal for ordinal in named if isinstance(ordinal, int)), default=0)


@lru_cache
def _ledger(folder: Path) -> Path:
    return StateFolder(folder.parent.parent).ledger(folder.name)


def _lines(path: Path, wanted: bytes) -> list[Json]:
    """The whole lines that hold `wanted`, parsed."""
    found = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        if wanted in line:
            with suppress(ValueError):
                found.append(json.loads(line))
    return found
