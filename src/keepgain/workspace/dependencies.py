"""Finds what a project needs in order to run and git does not track: venvs, node_modules and the like."""

import os
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

_FOLDERS = (
    *("node_modules", "bower_components", ".yarn", ".pnp.cjs", ".pnp.loader.mjs"),
    *("vendor", "vcpkg_installed", "__pypackages__", ".pixi"),
)
_MADE_BY = {
    "node_modules": r"\b(npm|pnpm|yarn|bun) (ci|i|install)\b",
    "vendor": r"\b(go mod vendor|cargo vendor|composer install|bundle install)\b",
    "venv": r"-m (venv|virtualenv)\b|\bvirtualenv |\b(uv (venv|sync)|(poetry|pdm) install)\b",
}
"""A build with such a command makes that dependency itself."""
_GENERATED = re.compile(r"_*version_*\.py")
_RESOLVED = (".egg-info", "Cargo.lock", "uv.lock", "Gemfile.lock", "go.work.sum")
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f", ".f90", ".cu", ".zig")
_BUILD_OUTPUT = re.compile(r"_?(cmake-)?build([-_].*|dir)?|target|dist")
CARGO_MARK = ".rustc_info.json"
BUILD_MARKS = ("CMakeCache.txt", "build.ninja", CARGO_MARK)


class Tree:
    """The baseline's paths, from the top of the owner's checkout."""

    def __init__(self, top: Path, files: Iterable[str]) -> None:
        self.top, self.files = top, set(files)

    @cached_property
    def folders(self) -> set[str]:
        found = {""}
        for folder in {posixpath.dirname(path) for path in self.files}:
            while folder not in found:
                found.add(folder)
                folder = posixpath.dirname(folder)
        return found

    def name(self, path: Path) -> str | None:
        """The path from the top, or None if it lies elsewhere."""
        return "/".join(path.relative_to(self.top).parts) if path.is_relative_to(self.top) else None

    def holds(self, name: str) -> bool:
        return name in self.files or name in self.folders

    @cached_property
    def untracked(self) -> list[str]:
        """What else the owner has in the baseline's folders."""
        found = []
        for folder in self.folders:
            with suppress(OSError):
                found += [posixpath.join(folder, name) for name in os.listdir(self.top / folder)]  # noqa: PTH208
        return sorted(name for name in found if not self.holds(name))

    def is_build_output(self, name: str) -> bool:
        """Whether the path lies in an untracked folder of compiled code, which is the owner's version of it."""
        outer = next((other for other in self.untracked if f"{name}/".startswith(f"{other}/")), None)
        if outer is None:
            return False
        return bool(_BUILD_OUTPUT.fullmatch(posixpath.basename(outer))) or is_build_folder(self.top / outer)


def is_build_folder(folder: Path) -> bool:
    """Whether CMake, Ninja or Cargo builds in it. These know what depends on what."""
    return any(os.path.lexists(folder / mark) for mark in BUILD_MARKS)


def is_venv(folder: Path) -> bool:
    return os.path.lexists(folder / "pyvenv.cfg") or os.path.lexists(folder / "conda-meta")


@dataclass(frozen=True)
class Dependencies:
    shared: dict[str, Path] = field(default_factory=dict)
    """What each copy is given to read: its path from the top, and where it really lies."""
    generated: list[str] = field(default_factory=list)
    """What installing writes among the sources, such as _version.py or a lock file. Each copy gets its own."""


def find_dependencies(tree: Tree, editable: Iterable[str], build: str) -> Dependencies:
    """`build` is the text of the study's build, whose products are no dependencies."""
    made = {kind for kind, command in _MADE_BY.items() if re.search(command, build)}
    # The owner's extension modules are right for every version only if no version can change their sources.
    extensions = not build and not any(path.endswith(_NATIVE_SOURCES) for path in editable)
    found = Dependencies()
    for name in tree.untracked:
        folder, leaf = posixpath.split(name)
        path, in_package = tree.top / name, posixpath.join(folder, "__init__.py") in tree.files
        if (leaf.endswith(_RESOLVED) or (in_package and _GENERATED.fullmatch(leaf))) and not path.is_symlink():
            found.generated.append(name)
        elif is_venv(path):
            if "venv" not in made:
                found.shared[name] = path.resolve()
        elif leaf in _FOLDERS or posixpath.basename(folder) in (".yarn", "vendor"):
            if leaf not in made and path.exists():
                found.shared[name] = path.resolve()
        elif extensions and in_package and leaf.endswith(".so") and path.exists():
            found.shared[name] = path.resolve()
    return found
