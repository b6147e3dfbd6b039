"""What the owner asks of a run while another process holds its lock, such as `stop` from a second terminal.

A request is a file in the study's private folder, which no sandbox shows. It lies under its run's name, and stays until
that run has recorded what it did about it, so a kill loses none and a later run obeys none.
"""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import Json, read_json, write_json

FORMAT = 1


@dataclass(frozen=True)
class Request:
    path: Path
    kind: str
    fields: Json

    def done(self) -> None:
        """Remove it. Call this after the ledger has the result, and expect to see it again after a kill."""
        self.path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Requests:
    """The requests to one run. Sending and reading need no lock."""

    private_path: Path
    run: str

    @property
    def _folder(self) -> Path:
        return self.private_path / "requests" / self.run

    def send(self, kind: str, /, **fields: object) -> Request:
        path = self._folder / f"{time.time_ns()}-{secrets.token_hex(2)}.json"
        write_json(path, {"v": FORMAT, "kind": kind, "fields": fields})
        return Request(path, kind, fields)

    def pending(self, kind: str) -> list[Request]:
        """Those of this kind that are not done, oldest first."""
        return [request for request in self._read() if request.kind == kind]

    def _read(self) -> Iterator[Request]:
        for path in sorted(self._folder.glob("*.json")):
            try:
                stored = read_json(path)
            except InputError:  # done meanwhile, or damaged
                continue
            if stored.get("v") == FORMAT and isinstance(stored.get("fields"), dict):
                yield Request(path, str(stored.get("kind")), stored["fields"])
