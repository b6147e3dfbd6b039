"""The file system that a sandboxed command sees, as arguments for bubblewrap. It begins empty."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

Access = Literal["closed", "empty", "read", "write"]
"""`closed` is empty and read-only. `empty` can be written to, and is thrown away after the command."""

ROOT, TMP = Path("/"), Path("/tmp")
_BIND = {"read": "--ro-bind-try", "write": "--bind-try"}
_GPUS = ("nvidia*", "dri", "kfd", "dxg", "accel*")


@dataclass(frozen=True)
class Placement:
    """A copy that appears in the place of the owner's checkout."""

    root: Path
    top: Path
    inside: Sequence[tuple[Path, str]]
    """The owner's files to mount in it, each with its path from the top. They have the access of their source."""
    covered: Sequence[str]
    aside: Sequence[tuple[Path, Path]]
    """Folders to show, each with the path at which it appears."""


class Mounts:
    """A path has the access of its nearest entry. Add all entries before the first call of `arguments`."""

    def __init__(self) -> None:
        self._entries: dict[Path, Access] = {ROOT: "closed", TMP: "empty"}
        self._links: dict[Path, Path] = {}

    def add(self, access: Access, paths: Iterable[Path], *, replacing: Sequence[Access] = ()) -> None:
        """Give access to those of the paths that exist, dropping the entries below them that are in `replacing`."""
        for path in filter(os.path.exists, paths):
            real = _follow(path, self._links if access != "closed" else {})
            if is_kernels(real):
                continue
            below = [other for other, old in self._entries.items() if old in replacing and real in other.parents]
            for other in below:
                if other != TMP:
                    del self._entries[other]
            if real != TMP or access in _BIND:
                self._entries[real] = access

    def add_empty(self, path: Path) -> None:
        """Put a folder to write in at a place that is not shown, whether or not it exists outside."""
        if not self.shows(path):
            self._entries[_follow(path, self._links)] = "empty"

    def shows(self, path: Path) -> bool:
        return self._access(Path(os.path.realpath(path))) in _BIND

    def shows_whole(self, folder: Path) -> bool:
        """Whether all that is in the folder is shown, and read-only."""
        return all(self._access(path) == "read" for path in (folder, *self._entries) if path.is_relative_to(folder))

    def add_links(self, paths: Iterable[Path]) -> None:
        """Show the symlinks on the way to these paths."""
        for path in paths:
            _follow(path, self._links)

    def shown_within(self, folder: Path) -> list[Path]:
        """The folder if it is shown, and what is shown within it, or linked from it. Outer paths come first."""
        paths = [path for path in (folder, *self._entries, *self._links) if path.is_relative_to(folder)]
        return sorted(filter(self.shows, set(paths)))

    def arguments(
        self,
        temporary: Path,
        readable: Iterable[Path],
        writable: Iterable[Path],
        covered: Iterable[Path],
        placement: Placement | None = None,
    ) -> list[str]:
        """bubblewrap's arguments, with the paths of one command on top. Later mounts cover earlier ones."""
        root = self._entries[ROOT]
        argv = [_BIND[root], "/", "/", *self._devices] if root in _BIND else [*self._devices]
        sealed = [ROOT] if root == "closed" else []
        for path, access, inside_shown in self._needed:
            if placement and path.is_relative_to(placement.top):
                continue
            if access in _BIND:
                argv += [_BIND[access], str(path), str(path)]
            elif path == TMP:
                argv += ["--bind", str(temporary), str(TMP)]
            elif not inside_shown or path.exists():  # what is gone cannot be covered
                is_folder = access == "empty" or path.is_dir()
                argv += _cover(path, is_folder=is_folder)
                sealed += [path] if is_folder and access == "closed" else []
        links = dict(self._links)
        for flag, paths in ((_BIND["read"], readable), (_BIND["write"], writable)):
            for path in filter(os.path.exists, paths):
                real = str(_follow(path, links))
                argv += [flag, real, real]
        for path in covered:
            if path.exists() and not path.is_symlink():
                argv += _cover(path.resolve(), is_folder=path.is_dir())
        for link, target in links.items():
            if self._access(link.parent) not in _BIND and not (placement and link.is_relative_to(placement.top)):
                argv += ["--symlink", str(target), str(link)]
        argv += self._placed(placement) if placement else []
        # Last, since each mount above makes the folders that lead to it.
        return argv + [word for path in sealed for word in ("--remount-ro", str(path))]

    def _placed(self, placement: Placement) -> list[str]:
        argv = ["--bind", str(placement.root), str(placement.top)]
        shown = []
        for source, name in placement.inside:
            point = placement.root / name
            if not (self.shows(source) and point.exists() and point.resolve() == point):
                continue
            shown.append(name)
            argv += [_BIND[self._access(source)], str(source), str(placement.top / name)]
            for path, access, inside_shown in self._needed:
                if source in path.parents and path.exists():
                    place = placement.top / name / path.relative_to(source)
                    if access in _BIND:
                        argv += [_BIND[access], str(path), str(place)]
                    elif inside_shown:
                        argv += _cover(place, is_folder=path.is_dir())
        for name in placement.covered:
            argv += _cover(placement.top / name, is_folder=True) if name.rpartition("/")[0] in shown else []
        for source, path in placement.aside:
            argv += [_BIND["read"], str(source), str(path)]
        return argv

    def _access(self, path: Path) -> Access:
        while path not in self._entries:
            path = path.parent
        return self._entries[path]

    @cached_property
    def _needed(self) -> list[tuple[Path, Access, bool]]:
        """The entries that differ from what surrounds them, outer ones first, and whether that is shown."""
        needed = []
        for path, access in sorted(self._entries.items()):
            around = self._access(path.parent)
            if access != around or path == TMP:
                needed.append((path, access, around in _BIND))
        return needed

    @cached_property
    def _devices(self) -> list[str]:
        gpus = [str(path) for pattern in _GPUS for path in Path("/dev").glob(pattern)]
        return ["--dev", "/dev", "--proc", "/proc", *(word for gpu in gpus for word in ("--dev-bind-try", gpu, gpu))]


def is_kernels(path: Path) -> bool:
    """Whether the path is in /proc or /dev, of which each command has its own. /dev/shm is an ordinary folder."""
    return path.parts[1:2] in (("proc",), ("dev",)) and not path.is_relative_to("/dev/shm")


def _cover(path: Path, *, is_folder: bool) -> list[str]:
    return ["--tmpfs", str(path)] if is_folder else ["--ro-bind", os.devnull, str(path)]


def _follow(path: Path, links: dict[Path, Path]) -> Path:
    """The real path. Each symlink on the way is added to `links`, since the sandbox needs those too."""
    real = ROOT
    for part in path.absolute().parts[1:]:
        step = real.parent if part == ".." else real / part
        if os.path.islink(step):  # noqa: PTH114
            links[step] = step.readlink()
            step = _follow(real / links[step], links)
        real = step
    return real
