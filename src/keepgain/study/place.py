"""Finding a study, and where its state lies, without validating it."""

import codecs
import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keepgain.errors import InputError

STUDY_FILE = "keepgain.toml"
KIT_FILES = ("config.json", "cases.jsonl", "baseline-skill.txt")
STUDY_POINTER = "keepgain-study"
"""Lies above an outside proposer's working folder, and names the study that it belongs to."""
MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Place:
    file: Path
    """The study file; in a kit, config.json."""
    kit: bool = False
    scheduled: bool = False

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def name(self) -> str:
        if self.kit or self.file.name == STUDY_FILE:
            return "kit" if self.kit else "default"
        taken = self.file.stem in ("default", "kit", "autoresearch_archive")
        return re.sub(r"[^\w-]+", "-", self.file.name if taken else self.file.stem)

    @property
    def private_path(self) -> Path:
        """What is never committed: the lock, and a plain folder's git store."""
        return self.folder / ".keepgain" / self.name

    @property
    def state_path(self) -> Path:
        if not (self.kit or self.scheduled):
            return self.private_path
        return self.folder / ("results" if self.name in ("kit", "default") else f"results-{self.name}")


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
    for folder in [start.parent] if start.is_file() else [start] if path else [start, *start.parents]:
        if (folder / STUDY_FILE).is_file():
            return _place(folder / STUDY_FILE)
        if sum((folder / name).is_file() for name in KIT_FILES) >= 2:
            return Place(folder / KIT_FILES[0], kit=True)
    raise InputError(f"There is no {STUDY_FILE} in {start}. Write one with `keepgain init`, or pass --study PATH.")


def expand_home(path: str | Path) -> Path:
    """`Path.expanduser` raises on a name such as `~cases.csv`, which names no user and may well be a file."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _place(file: Path) -> Place:
    return Place(file, scheduled="schedule" in read_toml(file))


def read_text(file: Path) -> str:
    """A small file, however an editor saved it."""
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES:,} bytes, which is the limit. Is it the right file?")
    data = file.read_bytes()
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if utf16 else ("utf-8-sig", "cp1252"):
        try:
            return re.sub(r"\r+\n?", "\n", data.decode(encoding)).rstrip("\x1a")
        except UnicodeDecodeError:
            continue
    raise InputError(f"{file} is not text in a known encoding. Save it as UTF-8.")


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
