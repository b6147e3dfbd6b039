"""The ideas file: Markdown lists under "Next ideas" and "Tried", shared with an owner who edits it at any time."""

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from keepgain.encoding import decode
from keepgain.errors import InputError
from keepgain.store.files import sha256, sync_folder, write_bytes

MAX_BYTES = 1_000_000
# "Next ideas" comes last, so that `echo "- an idea" >> ideas.md` adds one.
EMPTY = "# Ideas\n\n## Tried\n\n## Next ideas\n"
NEXT, TRIED, OTHER = "Next ideas", "Tried", ""
FROM_LEDGER = "(from the ledger)"
"""Ends a next idea that only fills the list until the owner or a proposer has a real one."""

_HEADING = re.compile(r"(?:#{1,6}\s*)?[*_]{0,2}(?:(next(?:\s+ideas?)?|ideas)|(tried))[*_:\s#]*", re.IGNORECASE)
_BULLET = re.compile(r"(?:[-*+•–]|\d{1,3}[.)])(?:\s+|$)(?:\[([ xX])\]\s*)?")  # noqa: RUF001
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\x00\x1a\ufeff]")


@dataclass(frozen=True)
class Ideas:
    next: list[str] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)


@dataclass
class Entry:
    """An item of a list, or with no `text`, a line that is only carried along."""

    section: str
    lines: list[str]
    text: str = ""


def parse(text: str) -> list[Entry]:
    """Split the text into entries, which cover every line. A file with no heading is a list of next ideas."""
    entries: list[Entry] = []
    section, indent = NEXT, 0
    for line in re.split(r"\r\n|\r|\n", text.rstrip("\r\n")):
        words = _UNSEEN.sub("", line).strip()
        depth = len(line) - len(line.lstrip())
        if heading := _HEADING.fullmatch(words):
            section = NEXT if heading[1] else TRIED
            entries.append(Entry(section, [line]))
        elif re.match(r"#{1,2}\s", words):
            section = OTHER if words.startswith("##") else section
            entries.append(Entry(section, [line]))
        elif not section or re.fullmatch(r"[-=*_+\s]*|<!--.*|###.*", words):
            entries.append(Entry(section, [line]))
        elif entries and entries[-1].text and depth > indent:
            entries[-1].lines.append(line)
            entries[-1].text += " " + " ".join(words.split())
        else:
            bullet, indent = _BULLET.match(words), depth
            done = bullet and bullet[1] in ("x", "X")
            entries.append(
                Entry(TRIED if done else section, [line], " ".join(words[bullet.end() if bullet else 0 :].split()))
            )
    return entries


def texts(entries: list[Entry], section: str) -> list[str]:
    return [entry.text for entry in entries if entry.text and entry.section == section]


def add(entries: list[Entry], section: str, text: str) -> None:
    """Put an item at the end of a list."""
    text = " ".join(text.split())
    headings = [at for at, entry in enumerate(entries) if not entry.text and _HEADING.fullmatch(entry.lines[0].strip())]
    starts = [at for at in headings if entries[at].section == section]
    if not starts:
        entries += [Entry(section, [""]), Entry(section, [f"## {section}"])]
        starts = [len(entries) - 1]
    end = starts[-1]
    for at in range(end + 1, len(entries)):
        if entries[at].text:
            end = at
        elif entries[at].section != section:
            break
    entries.insert(end + 1, Entry(section, [f"- {text}"], text))


def read_ideas(path: Path) -> Ideas:
    entries = parse(decode(_read(path)).text)
    return Ideas(texts(entries, NEXT), texts(entries, TRIED))


def update_ideas(path: Path, change: Callable[[list[Entry]], None]) -> None:
    """Apply `change` to the file's entries. The owner's editor takes no lock, so a save that comes first makes this
    start again, and the replaced file is kept until the next update in case a write to it was still under way."""
    shelf = path.parent / "logs" / "ideas"
    shelf.mkdir(parents=True, exist_ok=True)
    for _ in range(20):
        replaced = {old: _read(old) for old in shelf.glob("*.md")}
        data = _read(path)
        file = decode(data)
        entries = parse(file.text if file.text.strip() else EMPTY)
        for old, content in replaced.items():
            if sha256(content) != old.stem:
                _recover(entries, content)
        change(entries)
        newline = "\r\n" if "\r\n" in file.text else "\n"
        new = file.saved("".join(line + newline for entry in entries for line in entry.lines))
        if new == data or _replace(path, data, new, shelf):
            for old, content in replaced.items():
                if old.stem != sha256(data) and _read(old) == content:
                    old.unlink(missing_ok=True)
            return


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as handle:
            data = handle.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"Cannot read the ideas in {path}: {error.strerror}. Mend or remove the file.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Shorten it to a list of ideas.")
    return data


def _recover(entries: list[Entry], content: bytes) -> None:
    tried, waiting = texts(entries, TRIED), texts(entries, NEXT)
    for idea in texts(parse(decode(content).text), NEXT):
        if idea not in waiting and not any(line.startswith(f"{idea}: ") for line in tried):
            add(entries, NEXT, idea)


def _replace(path: Path, old: bytes, new: bytes, shelf: Path) -> bool:
    target = path.resolve()
    draft = target.with_name(f".{target.name}.new")
    write_bytes(draft, new)
    try:
        if not target.exists():
            target.touch()
        (kept := shelf / f"{sha256(old)}.md").unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # not every file system has hard links
            os.link(target, kept)
        if _read(target) != old:
            kept.unlink(missing_ok=True)
            return False
        draft.replace(target)
        sync_folder(target.parent)
        return True
    finally:
        draft.unlink(missing_ok=True)
