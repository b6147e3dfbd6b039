"""What the owner has said against a study's changes, in all its runs: each `drop`, and each `hold` with a reason."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from keepgain.store.files import Json
from keepgain.store.keeps import Keep
from keepgain.store.layout import StateFolder
from keepgain.wording import clip

_KINDS = ("drop", "undrop", "hold", "promotion")


@dataclass(frozen=True)
class Objection:
    run: str
    reason: str
    keep: Keep | None = None
    """What was dropped. None for a hold."""

    def in_words(self) -> str:
        if self.keep is None:
            return f"The owner held run {self.run} back: {self.reason}"
        what = f'experiment {self.keep.n} of run {self.keep.run}, "{clip(self.keep.hypothesis, 120)}"'
        return f"The owner dropped {what}" + (f": {self.reason}" if self.reason else "")


def read_objections(folder: StateFolder) -> list[Objection]:
    """Those that are in force, oldest first. A promotion ends its run's hold."""
    notes = [
        (time, path.stem, note)
        for path in folder.path.glob("ledgers/*.jsonl")
        for time, note in _notes(path, path.stat().st_size)
    ]
    found: dict[tuple[str, str], Objection] = {}
    for _, run, note in sorted(notes, key=lambda each: each[0]):
        if note["kind"] == "drop":
            found[note["key"], ""] = Objection(run, note["reason"], Keep(**note["keep"]))
        elif note["kind"] == "undrop":
            found.pop((note["key"], ""), None)
        elif note["kind"] == "promotion":
            found = {key: each for key, each in found.items() if key[0] != run}
        elif note.get("reason"):
            found[run, note["reason"]] = Objection(run, note["reason"])
    return list(found.values())


def objections(folder: StateFolder) -> list[str]:
    """The same in words, for a brief."""
    return [each.in_words() for each in read_objections(folder)]


@lru_cache(maxsize=4096)
def _notes(ledger: Path, size: int) -> list[tuple[str, Json]]:
    """The owner's notes with their times. Every brief asks, so only those lines are parsed, once for each `size`."""
    found = []
    with ledger.open("rb") as lines:
        for line in lines:
            if b'"event":"note"' in line and line.endswith(b"\n"):
                with suppress(ValueError, KeyError):  # `verify` reports a damaged ledger
                    event = json.loads(line)
                    if event["note"]["kind"] in _KINDS:
                        found.append((event["time"], event["note"]))
    return found
