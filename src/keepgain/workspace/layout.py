"""Puts the owner's untracked files into a copy, so that whatever leads to the checkout leads to the copy instead.

In the sandbox a copy is *mounted* at the owner's own path, and those files are mounted into it. Anywhere else they are
linked, and the links and settings in them that name the checkout are made to name the copy.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from keepgain.workspace import gocache
from keepgain.workspace.dependencies import Tree
from keepgain.workspace.pythons import POINTERS, installs
from keepgain.workspace.scope import within

INSTALLED = ".installed/node_modules"
"""Where the owner's node_modules lies within the copy's."""
_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
"""Where tools keep their scratch in node_modules."""
_VENV_FOLDERS = re.compile(r"bin|lib(/p[^/]*(/site-packages(/__pycache__)?)?)?")
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV")
_LONGEST_SCRIPT = 100_000


@dataclass(frozen=True)
class Layout:
    tree: Tree
    shared: Mapping[str, Path]
    """The owner's files that the copy reads: their paths from the top, and where they really lie."""
    generated: Sequence[str] = ()
    """The owner's files of which it gets its own."""
    history: Path | None = None
    """Set if the copy is mounted. The owner's git objects then appear below this folder, as their place is taken."""
    sources: Sequence[str] | None = None
    """The folders that editable installs import from. None leaves every way to the checkout as it is."""
    go_cache: Path | None = None
    """The baseline's, if the commands run Go. The copy then has its own beside it."""
    compiled: Mapping[Path, Path] = field(default_factory=dict)
    """Site-packages that lack bytecode, each with the mirror that takes its place in the sandbox."""

    @property
    def mounted(self) -> bool:
        return self.history is not None

    @property
    def names(self) -> list[str]:
        """The paths in the copy that are no part of its version."""
        return [*self.shared, *self.generated]

    def objects(self, store: Path) -> Path:
        """Where git in the copy finds an object store of the owner's."""
        name = self.tree.name(store)
        return self.history / name if self.history and name else store

    def place(self, root: Path) -> None:
        """Make what is missing in the copy at `root`."""
        for name in self.names:
            path, source = root / name, self.shared.get(name, self.tree.top / name)
            if os.path.lexists(path) or not source.exists() or not path.parent.resolve().is_relative_to(root):
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if name not in self.shared:
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, path)
            elif _is_node_modules(name, source):
                (path / INSTALLED).parent.mkdir(parents=True)
                self._share(source, path / INSTALLED)
                self._link_packages(root, name, "")
            elif self._is_rerouted_venv(source):
                self._mirror_venv(root, name, "")
            else:
                self._share(source, path)

    def mounts(self) -> list[tuple[Path, str]]:
        """What to mount in the copy, and where. What lies outside the checkout is linked, and shown at its own path."""
        return [
            (source, f"{name}/{INSTALLED}" if _is_node_modules(name, source) else name)
            for name, source in self.shared.items()
            if source.is_relative_to(self.tree.top)
        ]

    def covered(self) -> list[str]:
        """The owner's own scratch in node_modules, which may quote any of their files."""
        folders = [(source, place) for source, place in self.mounts() if place.endswith(INSTALLED)]
        return [f"{place}/{cache}" for source, place in folders for cache in _CACHES if (source / cache).is_dir()]

    def caches(self, root: Path) -> list[Path]:
        """What a command in the copy at `root` may write to, outside it."""
        return [root.with_name(gocache.NAME)] if self.go_cache else []

    def variables(self, root: Path, given: Mapping[str, str]) -> dict[str, str]:
        """The variables to change for a command in the copy at `root`."""
        if self.sources is None:
            return {}
        # Or `uv run` would install the copy into the owner's venv.
        changed = {"UV_NO_SYNC": given.get("UV_NO_SYNC", "1")} if self.shared or self.sources else {}
        if given.get("CARGO_TARGET_DIR", "").startswith("/") and not self._in_copy(root, given["CARGO_TARGET_DIR"]):
            changed["CARGO_TARGET_DIR"] = str((self.tree.top if self.mounted else root) / "target")
        if self.go_cache:
            changed["GOCACHE"] = str(root.with_name(gocache.NAME))
        if self.mounted:
            # Any bytecode that then appears is a forgery.
            return changed | {"PYTHONDONTWRITEBYTECODE": given.get("PYTHONDONTWRITEBYTECODE", "1")}
        paths = {name: given[name].split(os.pathsep) for name in _SEARCH_PATHS if name in given}
        if self.sources:
            paths.setdefault("PYTHONPATH", []).extend(str(root / name) for name in self.sources)
        for name, entries in paths.items():
            changed[name] = os.pathsep.join(dict.fromkeys(self._rerouted(root, entry) for entry in entries))
        return changed

    def _in_copy(self, root: Path, path: str) -> bool:
        return Path(path).is_relative_to(self.tree.top if self.mounted else root)

    def _rerouted(self, root: Path, path: str) -> str:
        """The copy's path for one in the checkout, if the copy has it."""
        name = self.tree.name(Path(os.path.normpath(path)))
        return str(root / name) if name is not None and (self.tree.holds(name) or within(name, self.names)) else path

    def _share(self, source: Path, path: Path) -> None:
        if not (self.mounted and source.is_relative_to(self.tree.top)):
            path.symlink_to(source)
        elif source.is_dir():
            path.mkdir()
        else:
            path.touch()

    def _link_packages(self, root: Path, name: str, scope: str) -> None:
        """Fill a node_modules of the copy's own, in which tools can write their scratch, with a link to each package.

        The link of a workspace's package leads to the copy's.
        """
        source, folder = self.shared[name], root / name / scope
        folder.mkdir(exist_ok=True)
        for entry in (source / scope).iterdir():
            target = root / name / INSTALLED / scope / entry.name
            if entry.is_symlink():
                target = Path(os.path.normpath(entry.parent / entry.readlink()))
                if target.is_relative_to(source):
                    target = root / name / target.relative_to(source)
                elif self.mounted and target.is_relative_to(self.tree.top):
                    target = root / target.relative_to(self.tree.top)
                else:
                    target = Path(self._rerouted(root, str(target)))
            elif not scope and entry.is_dir() and (entry.name == ".bin" or entry.name.startswith("@")):
                self._link_packages(root, name, entry.name)
                continue
            if entry.name not in (*_CACHES, ".installed"):
                relative = target.is_relative_to(root)
                (folder / entry.name).symlink_to(os.path.relpath(target, folder) if relative else target)

    def _is_rerouted_venv(self, folder: Path) -> bool:
        if self.mounted or self.sources is None or not (folder / "pyvenv.cfg").is_file():
            return False
        return any(installs(folder.glob("lib/p*/site-packages"), self.tree.top))

    def _mirror_venv(self, root: Path, name: str, inner: str) -> None:
        """Make a venv of links to the owner's, whose scripts and editable installs lead to the copy."""
        source, folder = self.shared[name], root / name / inner
        folder.mkdir()
        for entry in (source / inner).iterdir():
            path, part = folder / entry.name, f"{inner}/{entry.name}".lstrip("/")
            is_pointer = any(fnmatch(entry.name, f"{pattern}*") for pattern in POINTERS)
            if entry.is_symlink() and "/" not in str(entry.readlink()):
                path.symlink_to(entry.readlink())
            elif entry.is_dir() and _VENV_FOLDERS.fullmatch(part):
                self._mirror_venv(root, name, part)
            elif entry.suffix == ".dist-info" and (entry / "direct_url.json").exists():
                shutil.copytree(entry, path)  # an installer that replaces it must not reach the owner's
            elif (is_pointer or inner in ("", "bin")) and _is_short_file(entry):
                if entry.suffix != ".pyc":
                    path.write_bytes(self._rewritten(root, name, entry.read_bytes()))
                    shutil.copymode(entry, path)
            else:
                path.symlink_to(entry)

    def _rewritten(self, root: Path, name: str, data: bytes) -> bytes:
        if b"\0" in data:
            return data
        text = os.fsdecode(data).replace(str(self.shared[name]), str(self.tree.top / name))
        paths = re.escape(str(self.tree.top)) + r"""[^'"\n]*"""
        return os.fsencode(re.sub(paths, lambda match: self._rerouted(root, match[0]), text))


def _is_node_modules(name: str, source: Path) -> bool:
    return name.rpartition("/")[2] == "node_modules" and source.is_dir()


def _is_short_file(path: Path) -> bool:
    return not path.is_symlink() and path.is_file() and path.stat().st_size < _LONGEST_SCRIPT
