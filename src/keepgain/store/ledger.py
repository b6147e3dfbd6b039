"""The ledger: a run's events as hash-chained JSON Lines. It is the state; all else is a view of it.

Each line holds the format version `v`, its position `seq`, and `prev`, the hash of the line before.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import Json, canonical, now, sha256, write_bytes
from keepgain.store.state import RunState

FORMAT = 1
Listener = Callable[[Json, RunState], None]


def read_events(path: Path) -> Iterator[tuple[Json, bytes]]:
    """Each whole event with its line. A torn last line was never acted on, and is left out."""
    previous = ""
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        line = line.removesuffix(b"\r")  # git may have converted a committed ledger's line ends
        try:
            event = json.loads(line)
            version, chained = event["v"], event["prev"] == previous and event["seq"] == number
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}, line {number}, is not an event. Restore the file from a backup.") from None
        if version != FORMAT:
            raise InputError(f"{path} has format {version}; this keepgain reads format {FORMAT}. Upgrade keepgain.")
        if not chained:
            raise InputError(
                f"{path}, line {number}, does not follow from the line before it: one of the two was changed, "
                "or a line was removed. Restore the file from a backup."
            )
        previous = sha256(line)
        yield event, line


class Ledger:
    """Opening a ledger only reads it. Append while holding the study's lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = RunState()
        self.head = ""
        """The hash of the last line."""
        self.lock = threading.RLock()
        self.listeners: list[Listener] = []
        self._count = 0
        self._size: int | None = None
        """The bytes of the whole lines, once this process has written."""
        self._torn = True
        line = b""
        for event, line in read_events(path) if path.exists() else ():  # noqa: B007
            try:
                self.state.apply(event)
            except (AttributeError, LookupError, TypeError):
                raise InputError(
                    f"{path}, line {event['seq']}, holds an event that makes no sense here. "
                    "Restore the file from a backup, or upgrade keepgain if a newer one wrote it."
                ) from None
            self._count += 1
        if line:
            self.head = sha256(line)

    def append(self, name: str, /, **fields: object) -> None:
        with self.lock:
            envelope = {"v": FORMAT, "seq": self._count + 1, "prev": self.head, "time": now(), "event": name}
            line = canonical(fields | envelope).encode()
            self._write(line + b"\n")
            self._count += 1
            self.head = sha256(line)
            # State is built from the stored form, so that a resumed run sees what this one sees.
            event = json.loads(line)
            self.state.apply(event)
            for listener in self.listeners:
                listener(event, self.state)

    def note(self, kind: str, /, **fields: object) -> None:
        self.append("note", note={"kind": kind, **fields})

    def _write(self, line: bytes) -> None:
        if not self._count:
            write_bytes(self.path, line)
            return
        with self.path.open("r+b", buffering=0) as handle:
            if self._size is None:
                self._size = handle.readall().rfind(b"\n") + 1
            # A kill or a full disk may have left part of a line, or one that was never flushed.
            if self._torn:
                handle.truncate(self._size)
            self._torn = True
            handle.seek(0, os.SEEK_END)
            view = memoryview(line)
            while view:
                view = view[handle.write(view) :]
            os.fsync(handle.fileno())
            self._size, self._torn = handle.tell(), False
