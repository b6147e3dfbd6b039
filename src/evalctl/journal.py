"""The journal: 20 slots, each written once."""

from __future__ import annotations

from evalctl import rows
from evalctl.folder import PrivateFolder
from evalctl.skip import DENIED, FULL, INVALID_OBSERVATION, INVALID_STATE, IO_ERROR, Skip

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from evalctl.rows import Row

FILE = "journal.jsonl"
SUBTREE = "v1"


class Journal:
    """One kind of journal: its folder under the state root, its format's name, and the modules that it observes."""

    def __init__(self, home: tuple[str, ...], schema: str, modules: tuple[str, ...]) -> None:
        self.home, self.schema, self.modules = home, schema, modules

    def read(self, root: str) -> list[Row]:
        with self._open(root) as folder:
            return self._load(folder)[1]

    def append(self, root: str, value: Row) -> Row:
        try:
            observed = rows.observation(value, self.modules)
        except ValueError as error:
            raise Skip(INVALID_OBSERVATION, str(error)) from None
        with self._open(root) as folder:
            old, recorded = self._load(folder)
            slot = len(recorded) + 1
            if slot > rows.SLOTS:
                raise Skip(FULL, f"the journal has its {rows.SLOTS} rows")
            durable = folder.replace(FILE, old + rows.encode(rows.row(self.schema, slot, rows.now(), observed)) + b"\n")
        return {"status": "recorded", "slot": slot, "durability": "confirmed" if durable else "unconfirmed"}

    def _open(self, root: str) -> PrivateFolder:
        return PrivateFolder(root, (*self.home, SUBTREE))

    def _load(self, folder: PrivateFolder) -> tuple[bytes, list[Row]]:
        folder.lock(f"{FILE}.lock")
        data = folder.read(FILE, rows.MAX_BYTES + 1)
        try:
            return data, rows.journal(data, self.schema, self.modules)
        except ValueError as error:
            raise Skip(INVALID_STATE, f"{FILE} in {folder.path} is invalid: {error}") from None


EVAL = Journal(("jgoneit", "eval-experiment"), "eval-experiment/v1", ("ward", "seal"))


def read_input() -> Row:
    try:
        with open(0, "rb", closefd=False) as stdin:
            if stdin.isatty():
                raise ValueError("pipe one JSON object to standard input")
            return rows.decode(stdin.read(rows.MAX_BYTES + 1) or b"")
    except (ValueError, OSError) as error:
        raise Skip(INVALID_OBSERVATION, str(error)) from None


def attempt(record: Callable[[], Row]) -> tuple[Row, str]:
    """The result to print, and for a skip its cause in words. An observation never fails the task that it follows."""
    try:
        return record(), ""
    except Exception as error:
        reason = error.reason if isinstance(error, Skip) else DENIED if isinstance(error, PermissionError) else IO_ERROR
        return {"status": "skipped", "reason": reason}, str(error)
