"""A home folder for one agent run.

The agent keeps the owner's login and choice of provider, but not the owner's skills, hooks, servers or memory, and what
it writes there is thrown away. So a run cannot change how the owner's own sessions behave, and an installed copy of a
skill cannot stand in for the one on trial.
"""

import contextlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import Json, write_bytes

_OWN = {".agents", ".cache", ".claude", ".claude.json", ".codex", ".gemini", ".hermes", ".npm", ".opencode"}
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)


@dataclass
class Home:
    path: Path
    owner: Path
    logins: dict[Path, Path] = field(default_factory=dict)
    """Each link, and the owner's file that it leads to."""

    def mirror(self) -> None:
        """Link the rest of the owner's home: tool chains, cloud credentials and the macOS keychain live there."""
        self.path.mkdir(mode=0o700, parents=True)
        for entry in self.owner.iterdir() if self.owner.is_dir() else ():
            if entry.name not in _OWN:
                (self.path / entry.name).symlink_to(entry)

    def login(self, name: str, source: Path) -> None:
        """Link, not copy: a refreshed token makes the old one worthless, so the owner must get it."""
        if source.is_file():
            link = self.path / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source.resolve())
            self.logins[link] = source.resolve()

    def write(self, name: str, text: str) -> None:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def copy(self, name: str, source: Path) -> None:
        if source.is_file():
            self.write(name, source.read_text(encoding="utf-8-sig", errors="replace"))

    def hand_back(self) -> None:
        """An agent that saves by renaming has replaced the link with its new login."""
        for link, source in self.logins.items():
            with contextlib.suppress(OSError, ValueError):
                if not link.is_symlink() and link.stat().st_mtime >= source.stat().st_mtime:
                    json.loads(data := link.read_bytes())
                    write_bytes(source, data, mode=0o600)


def read_settings(path: Path) -> Json:
    """An agent's JSON settings, which may hold comments."""
    if not path.is_file():
        return {}
    try:
        text = _COMMENT.sub(lambda match: match[1] or "", path.read_text(encoding="utf-8-sig"))
        return dict(json.loads(_COMMENT.sub(lambda match: match[1] or "", text).strip() or "{}"))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read the agent's settings in {path}: {error}. Mend the file.") from None
