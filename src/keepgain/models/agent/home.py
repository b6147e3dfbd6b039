"""A home folder for one agent run.

The agent keeps the owner's login and choice of provider, but not the owner's skills, hooks, servers or memory, and what
it writes there is thrown away. So a run cannot change how the owner's own sessions behave, and an installed copy of a
skill cannot stand in for the one on trial.

A login that gets refreshed is never copied, in either direction. Its refresh token works once, so there must be one
store, which the program alone writes, under its own lock.
"""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import Json

_OWN = {".agents", ".cache", ".claude", ".claude.json", ".codex", ".gemini", ".hermes", ".npm", ".opencode"}
_SETTINGS = ("settings.json", "config.toml", "hooks.json", "CLAUDE.md", "AGENTS.md", "skills", "commands", "agents")
_FLEETING = re.compile(r"\.lock(\.|$)|\.tmp\b|^\.auth-|^\.credentials\.")
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)


@dataclass
class Home:
    path: Path
    owner: Path
    writable: list[Path] = field(default_factory=list)
    """The owner's paths that the sandbox must let it write."""
    covered: list[Path] = field(default_factory=list)
    """What the sandbox must hide within those."""

    def mirror(self) -> None:
        """Link the rest of the owner's home: tool chains, cloud credentials and the macOS keychain live there."""
        self.path.mkdir(mode=0o700, parents=True)
        for entry in self.owner.iterdir() if self.owner.is_dir() else ():
            if entry.name not in _OWN:
                (self.path / entry.name).symlink_to(entry)

    def link(self, name: str, target: Path) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).symlink_to(target)

    def share_folder(self, login: Path) -> None:
        """Open the folder of a login that is saved by renaming, and cover all that is in it but the login and locks."""
        if login.is_file():
            login = login.resolve()
            self.writable.append(login.parent)
            self.covered += [
                path for path in login.parent.iterdir() if path != login and not _FLEETING.search(path.name)
            ]

    def appeared(self) -> list[Path]:
        """Settings that are new in a shared folder. The sandbox can cover only what is there when the run starts."""
        found = [folder / name for folder in self.writable for name in _SETTINGS]
        return [path for path in found if os.path.lexists(path) and path not in self.covered]

    def write(self, name: str, text: str) -> None:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def copy(self, name: str, source: Path) -> None:
        if source.is_file():
            self.write(name, source.read_text(encoding="utf-8-sig", errors="replace"))


def read_settings(path: Path) -> Json:
    """An agent's settings: TOML, or JSON that may hold comments."""
    if not path.is_file():
        return {}
    try:
        if path.suffix == ".toml":
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
        text = _COMMENT.sub(lambda match: match[1] or "", path.read_text(encoding="utf-8-sig"))
        return dict(json.loads(_COMMENT.sub(lambda match: match[1] or "", text).strip() or "{}"))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read the agent's settings in {path}: {error}. Mend the file.") from None
