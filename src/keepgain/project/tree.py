"""A project's files, as a run would find them."""

import json
import os
import posixpath
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from keepgain.encoding import decode
from keepgain.workspace.git import SUBMODULE, SYMLINK
from keepgain.workspace.scope import patterns
from keepgain.workspace.versions import LITTER, MAX_FILES, find_repo

_DRAFTED = "keepgain-bench/"
"""A benchmark that was drafted for a study is no part of the project."""
_MAX_BYTES = 1 << 20
_MARKS_OF_OUTPUT = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG")
"""A folder with one of these was made by a tool."""


class Tree:
    """The committed files under `root`, or all of a plain folder's. A file that cannot be read counts as empty."""

    def __init__(self, root: Path) -> None:
        self.root = root
        modes = _committed(root)
        modes = {path: mode for path, mode in (modes or _plain(root)).items() if not path.startswith(_DRAFTED)}
        self.files = sorted(path for path, mode in modes.items() if mode not in (SUBMODULE, SYMLINK))
        self.links = sorted(path for path, mode in modes.items() if mode == SYMLINK)
        self._paths = set(modes)
        self._texts: dict[str, str] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def matching(self, pattern: str) -> list[str]:
        """The files whose path holds a match of this regular expression."""
        return list(filter(re.compile(pattern).search, self.files))

    def folders_with(self, name: str) -> list[str]:
        """The folders that hold a file of this name. The root is the empty string."""
        return [posixpath.dirname(path) for path in self.matching(rf"(^|/){re.escape(name)}$")]

    def text(self, *paths: str) -> str:
        return "\n".join(map(self._text, paths))

    def saying(self, pattern: str, paths: Iterable[str]) -> list[str]:
        """Those of the files that hold a match of this regular expression."""
        return [path for path in paths if re.search(pattern, self._text(path), re.MULTILINE)]

    def data(self, path: str, *keys: str) -> Any:
        """The value under these keys in a TOML or JSON file, or None."""
        try:
            value = tomllib.loads(self._text(path)) if path.endswith(".toml") else json.loads(self._text(path))
        except (ValueError, RecursionError):
            return None
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def table(self, path: str, *keys: str) -> dict[str, Any]:
        value = self.data(path, *keys)
        return value if isinstance(value, dict) else {}

    def _text(self, path: str) -> str:
        if path not in self._texts:
            data = b""
            with suppress(OSError):
                if (self.root / path).is_file():
                    with (self.root / path).open("rb") as file:
                        data = file.read(_MAX_BYTES)
            # Most sources are plain ASCII, for which a search for the encoding would only cost time.
            text = data.decode() if data.isascii() and b"\0" not in data else decode(data).text
            self._texts[path] = text.replace("\r\n", "\n")
        return self._texts[path]


def _committed(root: Path) -> dict[str, str]:
    repo = find_repo(root) if root.is_dir() else None
    if repo is None or not repo.resolve("HEAD"):
        return {}
    return {path: mode for path, mode in repo.files("HEAD").items() if not path.startswith("../")}


def _plain(root: Path) -> dict[str, str]:
    lines = [*LITTER, ".git", "venv/"]
    with suppress(OSError):
        lines += decode((root / ".gitignore").read_bytes()).text.splitlines()
    ignored = patterns(".gitignore", lines)
    modes: dict[str, str] = {}
    for folder, folders, names in os.walk(root):
        if len(modes) > MAX_FILES:
            break
        here = Path(folder).relative_to(root)
        if here.parts and any(mark in names or mark in folders for mark in _MARKS_OF_OUTPUT):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not ignored.match_file(f"{here / name}/")]
        for path in (here / name for name in names if not ignored.match_file(here / name)):
            modes[path.as_posix()] = SYMLINK if (root / path).is_symlink() else "100644"
    return modes
