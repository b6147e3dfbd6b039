"""Incremental builds: a version's build starts from the build folders of the version that it changes.

Only the folders of CMake, Ninja and Cargo are carried over, since these know what depends on what. The output of any
other build might be taken as up to date when it is not.
"""

import os
import posixpath
import shutil
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from keepgain.workspace.dependencies import BUILD_MARKS, CARGO_MARK
from keepgain.workspace.git import Change
from keepgain.workspace.scope import within
from keepgain.workspace.scratch import remove
from keepgain.workspace.seal import MTIME, Signature

PROJECT_FILES = ("CMakeLists.txt", "meson.build", "Cargo.toml")
_RECIPES = ("CMakeLists.txt", ".cmake", "Presets.json", "meson.build", "meson_options.txt", "meson.options")
"""A build folder remembers what these said, such as an option's default, after they have changed."""
Origins = dict[str, tuple[Signature, Signature]]
"""For each file that was copied: its signature, and that of the file as its build wrote it."""


@dataclass(frozen=True)
class Seed:
    """A version, built."""

    commit: str
    root: Path
    entries: Mapping[str, Signature]
    """All that lies in `root`."""
    folders: Sequence[str]
    """Its build folders."""
    origins: Origins = field(default_factory=dict)

    def suits(self, changes: Sequence[Change], scripts: Collection[str]) -> bool:
        """Whether a build from here gives what one from nothing would. `scripts` are the files that the build names."""
        if not self.folders or any(c.path in scripts or c.path.endswith(".gitattributes") for c in changes):
            return False
        if self._newest() > time.time_ns():  # an edit would not look newer
            return False
        if all(f"{folder}/{CARGO_MARK}" in self.entries for folder in self.folders):
            return True
        return not any(change.old_mode != change.new_mode or change.path.endswith(_RECIPES) for change in changes)

    def plant(self, root: Path, has: Mapping[str, Signature], origins: Origins) -> dict[str, Signature]:
        """Make what an earlier build left in `root`, which is `has`, into these build folders.

        Gives the origin of each file in them.
        """
        wanted = {
            path: signature
            for path, signature in self.entries.items()
            if within(path, self.folders) or any(folder.startswith(f"{path}/") for folder in self.folders)
        }
        theirs = {path: _origin(path, signature, self.origins) for path, signature in wanted.items()}
        right = set()
        for path, signature in sorted(has.items()):
            both_folders = path in wanted and S_ISDIR(signature[0]) and S_ISDIR(wanted[path][0])
            if both_folders or theirs.get(path) == _origin(path, signature, origins):
                right.add(path)
            else:
                remove(root / path)
        for path in sorted(wanted.keys() - right):
            if S_ISDIR(wanted[path][0]):
                (root / path).mkdir(exist_ok=True)
            elif S_ISREG(wanted[path][0]) or (self.root / path).is_symlink():
                shutil.copy2(self.root / path, root / path, follow_symlinks=False)
        return theirs

    def date_sources(self, root: Path, sources: Mapping[str, Signature], edited: Collection[str]) -> None:
        """Give the files in `root` the times that they have here, and the edited ones a time after this build."""
        if sys.platform == "darwin":  # its make counts whole seconds
            time.sleep(max(0.0, 1 + self._newest() / 1e9 - time.time()))
        for path, signature in sources.items():
            if not S_ISREG(signature[0]):
                continue
            theirs = self.entries.get(path)
            if path in edited or theirs is None or not S_ISREG(theirs[0]):
                os.utime(root / path)
            elif theirs[MTIME] != signature[MTIME]:
                os.utime(root / path, ns=(theirs[MTIME], theirs[MTIME]))

    def _newest(self) -> int:
        return max(signature[MTIME] for signature in self.entries.values() if not S_ISDIR(signature[0]))


def build_folders(built: Collection[str]) -> list[str]:
    """The outermost build folders among all the paths that a build made."""
    marked = (posixpath.split(path) for path in built if path.endswith(BUILD_MARKS))
    folders = {folder for folder, leaf in marked if leaf in BUILD_MARKS and folder in built}
    return sorted(folder for folder in folders if not within(posixpath.dirname(folder), folders))


def rewritten_by_cargo(built: Collection[str]) -> set[str]:
    """The lists of sources beside Cargo's programs, which it may write anew even when it compiles nothing."""
    return {path for path in built if path.endswith(".d") and f"{posixpath.dirname(path)}/.fingerprint" in built}


def _origin(path: str, signature: Signature, origins: Origins) -> Signature:
    copied, original = origins.get(path, (signature, signature))
    return original if copied == signature else signature
