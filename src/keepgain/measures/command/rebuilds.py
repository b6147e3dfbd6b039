"""Gives each draw the build that it names, and tells builds apart by the bytes that they leave."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

from keepgain.measures.copies import Copies
from keepgain.referee.builds import Builds
from keepgain.store.files import canonical, sha256
from keepgain.store.records import Draw
from keepgain.workspace.checkout import Checkout

_RECORDS = ("*.pyc", "*.log", ".ninja_log", ".ninja_deps", "CMakeConfigureLog.yaml", ".rustc_info.json")
"""What build tools note for themselves, with the time in it."""


def products(copy: Checkout) -> dict[str, str]:
    """The hash of each file that the copy's build left, by its path."""
    found = {}
    for file in _files(copy):
        if not any(map(file.match, _RECORDS)):
            with file.open("rb") as stream:
                found[file.relative_to(copy.root).as_posix()] = hashlib.file_digest(stream, "sha256").hexdigest()
    return found


def _files(copy: Checkout) -> Iterator[Path]:
    for name in (*copy.built, *copy.rewritten):
        top = copy.root / name
        if not top.is_symlink():
            yield from (path for path in (top, *top.rglob("*")) if path.is_file() and not path.is_symlink())


class Rebuilds:
    """A draw's `repeat` names a build that is made anew, and which later draws with that name share."""

    def __init__(self, copies: Copies, builds: Builds) -> None:
        self._copies, self._builds = copies, builds
        self._names: dict[str, int] = {}
        self._hashes: dict[str, str] = {}
        """By version: the name of its present build, and where builds should be identical, its hash."""
        self._repeatable: set[str] = set()
        """Versions of which two builds in a row were identical, so that a third would be wasted."""

    def prepare(self, draw: Draw, spare: Collection[str], *, confirming: bool) -> Checkout:
        """The copy that holds the draw's build. Copies of the `spare` versions are not reused for it."""
        commit = draw.commit
        if draw.repeat in (0, self._names.get(commit)) or commit in self._repeatable:
            return self._copies.of(commit, spare, clean=confirming)
        if confirming and commit not in self._names:  # the confirmation's copies are new, so this build is fresh
            copy = self._copies.of(commit, spare, clean=True)
        else:
            copy = self._copies.rebuild(commit, spare)
        self._names[commit] = draw.repeat
        if self._builds.standing == "identical":
            found = sha256(canonical(products(copy)))[:16]
            if found == self._hashes.get(commit):
                self._repeatable.add(commit)
            self._hashes[commit] = found
        return copy

    def hash_of(self, commit: str) -> str:
        return self._hashes.get(commit, "")
