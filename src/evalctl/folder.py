"""A private folder under the state root, reached one descriptor at a time."""

# ruff: noqa: PTH118, PTH123
from __future__ import annotations

import os
import stat
import sys
import time
from contextlib import suppress

from evalctl.skip import LOCK_TIMEOUT, UNSAFE_PATH, Skip

if sys.platform == "win32":
    from evalctl import windows as system
else:
    from evalctl import posix as system

LOCK_SECONDS = 2.0


def state_root(given: str | None = None) -> str:
    """An empty `given` stays empty, and is refused: a preflight must never fall back to the real journal."""
    if given is not None:
        return given
    return os.environ.get("XDG_STATE_HOME") or os.path.join(os.environ.get(system.HOME, ""), ".local", "state")


class PrivateFolder:
    """Opens `root/names…`, making what is missing. Whatever is unsafe is refused, and never repaired."""

    def __init__(self, root: str, names: tuple[str, ...]) -> None:
        self.path, above = system.split(root)
        self._open = [system.open_top(self.path)]
        self._steps: list[tuple[int, str, int]] = []
        self._on_disk = True
        self._here = self._open[0]
        try:
            for name in above[:-1]:
                self._enter(name, "above")
            self._enter(above[-1], "root")
            for name in names:
                self._enter(name, "private")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> PrivateFolder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._open:
            with suppress(OSError):
                os.close(self._open.pop())

    def lock(self, name: str) -> None:
        """Held until the folder is closed, or the process dies."""
        descriptor = self._file(name, "lock")
        self._open.append(descriptor)
        self._steps.append((self._here, name, descriptor))
        deadline, pause = time.monotonic() + LOCK_SECONDS, 0.002
        while not system.try_lock(descriptor):
            if time.monotonic() > deadline:
                raise Skip(LOCK_TIMEOUT, f"another process holds {os.path.join(self.path, name)}")
            time.sleep(pause := min(2 * pause, 0.1))  # a crowd of eager waiters would starve the holder
        self._check_unmoved()

    def read(self, name: str, limit: int) -> bytes:
        try:
            descriptor = self._file(name, "read")
        except FileNotFoundError:
            return b""
        with open(descriptor, "rb") as handle:
            return handle.read(limit)

    def replace(self, name: str, data: bytes) -> bool:
        """Swap in new content, and say whether it is known to be on disk. It raises only if nothing was swapped."""
        temporary = f".{name}.tmp-{os.urandom(12).hex()}"
        try:
            self._write(temporary, data)
            if self.read(temporary, len(data) + 1) != data:
                raise OSError(f"{temporary} does not hold what was written to it")
            self._check_unmoved()
            system.replace(self._here, temporary, name)
        except BaseException:
            with suppress(OSError):
                system.remove(self._here, temporary)
            raise
        self._sync(self._here)
        return self._on_disk

    def _sync(self, folder: int) -> None:
        try:
            system.sync_folder(folder)
        except OSError:
            self._on_disk = False

    def _write(self, name: str, data: bytes) -> None:
        descriptor = self._file(name, "new")
        try:
            while data:
                data = data[os.write(descriptor, data) :]
            system.sync(descriptor)
        finally:
            os.close(descriptor)

    def _enter(self, name: str, role: str) -> None:
        parent = self._here
        try:
            self._here = self._checked(name, "folder", role)
        except FileNotFoundError:
            with suppress(FileExistsError):
                system.make_folder(parent, name)
            self._sync(parent)
            self._here = self._checked(name, "folder", role)
        self._open.append(self._here)
        self._steps.append((parent, name, self._here))
        self.path = os.path.join(self.path, name)
        if role != "private":
            with suppress(FileNotFoundError):
                system.stat_at(self._here, ".git")
                raise Skip(UNSAFE_PATH, f"{self.path} is a git work tree, where the journal could be committed")

    def _file(self, name: str, kind: str) -> int:
        return self._checked(name, kind, "private")

    def _checked(self, name: str, kind: str, role: str) -> int:
        descriptor = None
        try:
            descriptor = system.open_at(self._here, name, kind)
            status = os.fstat(descriptor)
            if kind != "folder" and (not stat.S_ISREG(status.st_mode) or status.st_nlink != 1):
                raise Skip(UNSAFE_PATH, "is not a regular file with a single name")
            system.check(descriptor, role)
        except (Skip, OSError) as error:
            if descriptor is not None:
                os.close(descriptor)
            if isinstance(error, Skip):
                raise Skip(error.reason, f"{os.path.join(self.path, name)} {error}") from None
            error.filename = os.path.join(self.path, name)
            raise
        return descriptor

    def _check_unmoved(self) -> None:
        """A lock on a file that has since been moved or replaced excludes nobody."""
        for parent, name, descriptor in self._steps:
            with suppress(FileNotFoundError):
                if os.path.samestat(system.stat_at(parent, name), os.fstat(descriptor)):
                    continue
            raise Skip(UNSAFE_PATH, f"{name}, on the way to {self.path}, was moved or replaced")
