"""Changing several of the owner's files, all or nothing: every byte is written beforehand, and then renamed."""

import errno
import os
import pickle
import secrets
import shutil
import signal
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from keepgain.errors import Blocked, KeepgainError
from keepgain.store.files import canonical, sync_folder
from keepgain.workspace.scratch import remove

Stamp = tuple[int, ...]


def stamp(path: Path) -> Stamp | None:
    """What tells the file or link at `path` from a later one. None for a folder, or if the way leads through a link."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(found.st_mode) or path.parent.resolve() != path.parent:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@dataclass(frozen=True)
class _Step:
    target: Path
    new: Path | None
    """The draft that takes its place. None removes it."""
    old: Path | None
    """A copy of what is there."""
    seen: Stamp | None


class Swap:
    """A set of file replacements. Its drafts lie in `folder`, on the owner's file system, which is emptied first."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.parent.resolve() / folder.name
        self.drafts = self._folder / secrets.token_hex(4)  # a filter of a killed try may still write to its own
        self._steps: list[_Step] = []
        self._made: list[Path] = []

    def __enter__(self) -> Self:
        self.discard()
        self.drafts.mkdir(parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def discard(self) -> None:
        with suppress(OSError):
            remove(self._folder)

    def write(self, target: Path, data: bytes) -> None:
        """Plan to replace the file at `target`, or the one that it links to, and keep its permissions."""
        draft = self.drafts / f"new-{len(self._steps)}"
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        self.add(target.resolve(), draft)

    def write_json(self, target: Path, value: object) -> None:
        self.write(target, f"{canonical(value)}\n".encode())

    def add(self, target: Path, draft: Path | None) -> None:
        """Plan to put `draft` at `target`, or with None to remove that. Steps are taken in this order."""
        seen, old = stamp(target), None
        if seen:
            old = self.drafts / f"old-{len(self._steps)}"
            shutil.copy2(target, old, follow_symlinks=False)
        if draft and not draft.is_symlink():
            with draft.open("rb") as handle:
                os.fsync(handle.fileno())
        if draft or seen:
            self._steps.append(_Step(target, draft, old, seen))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Take the steps. If one fails, or the block does, put everything back."""
        taken: list[_Step] = []
        try:
            for step in self._steps:
                self._take(step)
                taken.append(step)
            for folder in {path.parent for path in (*self._made, *(step.target for step in taken))}:
                with suppress(OSError):  # a file has taken its place, or the file system cannot flush folders
                    sync_folder(folder)
            yield
        except BaseException:
            self._undo(taken)
            raise

    def apply(self) -> None:
        with self.applied():
            pass

    def _take(self, step: _Step) -> None:
        if stamp(step.target) != step.seen:
            raise Blocked(f"{step.target} changed a moment ago, so nothing was written. Try again.")
        if step.new is None:
            step.target.unlink()
            return
        for parent in reversed(step.target.parents):
            if not parent.is_dir():
                parent.mkdir()
                self._made.append(parent)
        _move(step.new, step.target)

    def _undo(self, taken: list[_Step]) -> None:
        for step in reversed(taken):
            if step.old:
                step.target.parent.mkdir(parents=True, exist_ok=True)
                _move(step.old, step.target)
            else:
                step.target.unlink()
        for folder in reversed(self._made):
            with suppress(OSError):
                folder.rmdir()


def _move(draft: Path, target: Path) -> None:
    if target.is_dir() and not target.is_symlink():  # its files were removed by earlier steps
        for folder, _, _ in os.walk(target, topdown=False):
            Path(folder).rmdir()
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # This part of the owner's folder is a mount of its own.
        beside = target.with_name(".keepgain-draft")
        try:
            beside.unlink(missing_ok=True)
            shutil.copy2(draft, beside, follow_symlinks=False)
            beside.replace(target)
        finally:
            beside.unlink(missing_ok=True)


def uninterrupted(work: Callable[[], None]) -> None:
    """Do a moment's work in a child process that ends it whatever signal we get, kill -9 of our group included.

    The child holds our locks, and its error is raised here.
    """
    handlers = {name: signal.signal(name, signal.SIG_IGN) for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.close(reading)
                os.setsid()
                work()
                os.write(writing, pickle.dumps(None))
            except Exception as error:
                os.write(writing, pickle.dumps(error))
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            report = pipe.read()
        os.waitpid(child, 0)
    finally:
        for name, handler in handlers.items():
            signal.signal(name, handler)
    if not report:
        raise KeepgainError("The process that was writing your files was killed. Run the command again to complete it.")
    if failure := pickle.loads(report):
        raise failure
