"""Finding a study, and where its state lies, without validating it."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from keepgain.encoding import decode
from keepgain.errors import InputError
from keepgain.store.calls import Call
from keepgain.store.files import Json
from keepgain.store.layout import StateFolder
from keepgain.store.state import RunState

STUDY_FILE = "keepgain.toml"
KIT_FILES = ("config.json", "cases.jsonl", "baseline-skill.txt")
STUDY_POINTER = "keepgain-study"
"""Lies above an outside proposer's working folder, and names the study that it belongs to."""
MAX_BYTES = 1_000_000
_MAIN_NAMES = ("default", "kit")


@dataclass(frozen=True)
class Place:
    """Where a study lies on disk: its file, and the folders of its state. It is known before the study is validated.

    It is also the adapter for the study's format. `find_place` gives a kit folder the subclass `KitPlace`.
    """

    file: Path
    """The study file; in a kit, config.json."""
    scheduled: bool = False
    """Its state is in `results/`, to be committed."""

    always_plain: ClassVar[bool] = False
    """Its versions are in keepgain's own git store, even where it lies in a repository."""
    approves_runs: ClassVar[bool] = False
    """The file itself records the owner's approval of unattended runs, and takes no `[schedule]` table."""
    workflow_key: ClassVar[str] = "workflowSha256"
    """The key in a run's binding for the hash of the workflow that runs it."""
    write_off_warning: ClassVar[str] = ""
    reserves_stdout: ClassVar[bool] = False
    """`execute` prints its progress to standard error, since a workflow reads its `executed_line`."""

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def name(self) -> str:
        if self.file.name == STUDY_FILE:
            return "default"
        taken = self.file.stem in (*_MAIN_NAMES, "autoresearch_archive")
        return re.sub(r"[^\w-]+", "-", self.file.name if taken else self.file.stem)

    @property
    def suffix(self) -> str:
        """What sets this study's committed files apart from those of its folder's main study."""
        return "" if self.name in _MAIN_NAMES else f"-{self.name}"

    @property
    def private_path(self) -> Path:
        """What is never committed: the lock, and a plain folder's git store."""
        return self.folder / ".keepgain" / self.name

    @property
    def state_path(self) -> Path:
        return self.folder / f"results{self.suffix}" if self.scheduled else self.private_path

    @property
    def state(self) -> StateFolder:
        return StateFolder(self.state_path)

    @property
    def is_plain(self) -> bool:
        """Whether it is bound to keepgain's own git store, as a plain folder is after its first run."""
        return self.always_plain or (self.private_path / "store.git" / "refs" / "keepgain").exists()

    def read_study(self) -> Json:
        return read_toml(self.file)

    def check_line(self) -> str | None:
        """What `check` prints in place of the plan."""
        return None

    def executed_line(self, run: str) -> str | None:
        """What `execute` prints in place of the closing text."""
        return None

    def promote_command(self, state: RunState) -> str | None:
        """The command that promotes this finished run, if it has earned that."""
        return "promote" if state.outcome and state.outcome.verdict == "confirmed" else None

    def promotion_obstacle(self, run: str) -> str | None:
        """What the owner must do by hand before that command."""
        return None

    def promoter(self) -> Callable[[Path | None, bool], str] | None:
        """The format's own way into a promotion: given the approval and `--unconfirmed`, it returns what to print."""
        return None

    def require_room_to_resend(self, calls: Sequence[Call]) -> None:
        """Raise if the run could not finish with these calls, some of which are to be sent again."""

    def takeover_obstacle(self, run: str) -> str | None:
        """Why a pending run that has receipts and no ledger cannot go on, if it cannot."""
        return f"its ledger, {self.state.ledger(run)}, is missing. Its artifact or a backup would hold that"


def find_place(path: Path | None = None) -> Place:
    """The study at `path`, or the nearest one at or above the working folder."""
    start = expand_home(path or Path.cwd()).resolve()
    pointers = (folder / STUDY_POINTER for folder in start.parents if folder.name == "work")
    if not path and (pointer := next((file for file in pointers if file.is_file()), None)):
        return find_place(Path(os.fsdecode(pointer.read_bytes())))
    if start.is_file() and start.name != KIT_FILES[0]:
        return _place(start)
    if not start.exists():
        raise InputError(f"There is no study at {path}. Check --study, or write one with `keepgain init`.")
    if start.is_file():
        start = start.parent
    for folder in [start] if path else [start, *start.parents]:
        if (folder / STUDY_FILE).is_file():
            return _place(folder / STUDY_FILE)
        if sum((folder / name).is_file() for name in KIT_FILES) >= 2:
            from keepgain.presets.kit.place import KitPlace

            return KitPlace(folder / KIT_FILES[0], scheduled=True)
    raise InputError(f"There is no {STUDY_FILE} in {start}. Write one with `keepgain init`, or pass --study PATH.")


def expand_home(path: str | Path) -> Path:
    """Expand `~`. `Path.expanduser` would raise on a name such as `~cases.csv`, which may well be a file."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _place(file: Path) -> Place:
    try:
        return Place(file, scheduled="schedule" in read_toml(file))
    except InputError:
        # `status` and `stop` must work while the file is being edited. Whatever reads the study reports the mistake.
        for place in (Place(file, scheduled=True), Place(file)):
            if place.state.runs():
                return place
        raise


def read_text(file: Path) -> str:
    """A small file, however an editor saved it."""
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES:,} bytes, which is the limit. Is it the right file?")
    text = decode(file.read_bytes()).text
    return re.sub(r"\r+\n?", "\n", text).rstrip("\x1a")


def read_object(file: Path) -> dict[str, Any]:
    """A small JSON file that a person wrote."""
    if not file.is_file():
        raise InputError(f"{file} is missing. Create it, or restore it from git.")
    try:
        value = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}. Mend it there.") from None
    if not isinstance(value, dict):
        raise InputError(f"{file} must hold one JSON object, in curly brackets.")
    return value


def read_toml(file: Path) -> dict[str, Any]:
    text = read_text(file)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{file} nests too deeply to be a study. Is it the right file?") from None
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
        raise InputError(f"{file} is not valid TOML: {error}\n    {line[:200]}\n{_remedy(line)}") from None


def _remedy(line: str) -> str:
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return 'Replace the curly quotes with straight ones (").'
    if re.search("[\u00a0\u200b\ufeff]", line):
        return "The line holds an invisible character, such as a non-breaking space. Retype it."
    if line.startswith("```"):
        return "Remove the code fence."
    if "\\" in line:
        return "Put text that has backslashes in single quotes."
    return 'Mend that line. Text needs quotes, as in min_gain = "5%", and a key may appear once per table.'
