"""Which files a model is shown, within its budget of tokens."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from keepgain.models.agent.files import stamps
from keepgain.wording import abridge
from keepgain.workspace.scope import Scope

CHARS_PER_TOKEN = 3.5
MAX_FILE = 2 << 20
_CHUNK = 30
_NAME = re.compile(r"[A-Za-z_]\w{3,}")
_DEFINITION = re.compile(
    r"^[ \t]{0,4}(?:(?:export|default|pub|async|static|public)\s+)*"
    r"(?:def|class|fn|func|function|struct|impl|type)\s+(\w+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class ShownFile:
    path: str
    text: str
    editable: bool
    partial: bool = False


def text_of(path: Path) -> str | None:
    """A source file's text. Bytes that are not UTF-8 survive being written back."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_FILE:
        return None
    data = path.read_bytes()
    return None if b"\0" in data else data.decode(errors="surrogateescape")


class Sources:
    """The editable text files of a copy, and the frozen ones that show how it is measured."""

    def __init__(self, folder: Path, scope: Scope, named: Sequence[str]) -> None:
        self._scope = scope
        paths = sorted(stamps(folder))
        frozen = {os.path.normpath(word) for word in named}
        found = ((path, text_of(folder / path)) for path in paths if scope.editable(path) or path in frozen)
        self.texts = {path: text for path, text in found if text is not None}
        self.size = sum(len(text) + len(path) + 12 for path, text in self.texts.items())
        """In characters, as they are shown."""

    def ranked(self, clues: str) -> list[str]:
        """The paths in order: first those that the clues name, then those that define what they name."""
        names = set(_NAME.findall(clues))

        def score(path: str) -> tuple[int, int]:
            mention = 2 * (path in clues) + (Path(path).name in clues) + (Path(path).stem in names)
            return mention, len(names.intersection(_DEFINITION.findall(self.texts[path])))

        return sorted(self.texts, key=score, reverse=True)

    def listing(self, order: Sequence[str], room: int) -> str:
        share = room // max(len(order), 1)
        lines: list[str] = []
        for path in order:
            text = self.texts[path]
            line = f"{path} ({len(text) / CHARS_PER_TOKEN:.0f}{'' if self._scope.editable(path) else ', read-only'})"
            if (spare := min(share - len(line), 400)) > 20:
                line += " " + abridge(", ".join(dict.fromkeys(_DEFINITION.findall(text))), spare - 2)
            if (room := room - len(line) - 1) < 0:
                return "\n".join([*lines, f"and {len(order) - len(lines)} more"])
            lines.append(line.rstrip())
        return "\n".join(lines)

    def show(self, chosen: Sequence[str], clues: str, room: int) -> list[ShownFile]:
        """The files as the model sees them: small ones whole, and large ones cut to share the room that is left."""
        chosen = chosen[: max(room // 200, 1)] if self.size > room else chosen
        shown = {}
        for done, path in enumerate(sorted(chosen, key=lambda path: len(self.texts[path]))):
            text, share = self.texts[path], room // (len(chosen) - done) - len(path) - 12
            part = text if len(text) <= share else _extract(text, clues, share)
            room -= len(part) + len(path) + 12
            readable = part.replace("\r\n", "\n").removeprefix("\ufeff").encode(errors="replace").decode()
            shown[path] = ShownFile(path, readable, self._scope.editable(path), part is not text)
        return [shown[path] for path in chosen]

    def leading(self, order: Sequence[str], room: int) -> list[str]:
        """The first file, and as many of the next as fit beside it."""
        chosen: list[str] = []
        for path in order:
            if not chosen or len(self.texts[path]) <= room:
                chosen.append(path)
                room -= len(self.texts[path]) + len(path) + 12
        return chosen


def _extract(text: str, clues: str, room: int) -> str:
    """The stretches of a file that hold the rarest of the names in the clues, in their order."""
    lines = text.splitlines(keepends=True)
    chunks = ["".join(lines[at : at + _CHUNK]) for at in range(0, len(lines), _CHUNK)]
    names = set(_NAME.findall(clues))
    found = [names.intersection(_NAME.findall(chunk)) for chunk in chunks]
    spread = {name: sum(name in hits for hits in found) for name in set().union(*found)}
    own = [sum(1 / spread[name] for name in hits) for hits in found]
    # A definition runs on past the chunk that names it.
    scores = [score + (own[at - 1] / 2 if at else 0) for at, score in enumerate(own)]
    kept: dict[int, str] = {}
    for at in sorted(range(len(chunks)), key=lambda at: -scores[at]):
        if len(chunks[at]) + 4 <= room or not kept:
            kept[at] = chunks[at][: max(room - 8, 0)]
            room -= len(kept[at]) + 4
    parts = [kept[at] if at - 1 in kept or not at else f"[…]\n{kept[at]}" for at in sorted(kept)]
    return "".join(parts) + ("" if len(chunks) - 1 in kept else "[…]\n")
