"""Noticing every change to a folder since it was last looked at."""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Signature = tuple[int, ...]
"""A path's mode and inode; and unless it is a folder, its size, mtime and ctime."""
MTIME = 3
WATCH_FROM = 300
"""With this many entries, asking the kernel which folders changed beats looking at them all."""
CLOCK_TICK_NS = 5_000_000
MAX_DEPTH = 200


class Seal:
    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._folders: dict[str, dict[str, Signature]] = {"": {}}
        self._watcher: Any = None
        self._watched: dict[int, str] = {}
        self._can_watch = sys.platform == "linux"
        self._newest = 0
        self.blind: set[str] = set()
        """Folders that are too deep to look into, or unreadable. A change in one would go unnoticed."""

    def look(self, *, thorough: bool = False) -> tuple[list[str], list[str]]:
        """The paths that are new (of a new folder, only itself) and those altered or gone. They are then accepted."""
        new: list[str] = []
        altered: list[str] = []
        touched = self._touched()
        for folder in sorted(self._folders if thorough or touched is None else touched):
            if folder in self._folders:
                self._scan(folder, new, altered)
        if self._can_watch and not self._watcher and sum(map(len, self._folders.values())) >= WATCH_FROM:
            self._start_watching()
        return new, altered

    def entries(self, paths: Iterable[str] | None = None) -> dict[str, Signature]:
        """What was there at the last look: everything, or these paths with all that is in them."""
        if paths is None:
            return dict(self._below(""))
        found = {}
        for path in paths:
            folder, slash, name = path.rpartition("/")
            if signature := self._folders.get(folder + slash, {}).get(name):
                found[path] = signature
                found.update(self._below(f"{path}/"))
        return found

    def files(self, paths: Iterable[str]) -> list[str]:
        return [path for path, signature in self.entries(paths).items() if not stat.S_ISDIR(signature[0])]

    def folders(self) -> list[str]:
        """Each has a closing slash, but for the root, which is empty."""
        return list(self._folders)

    def _below(self, folder: str) -> Iterator[tuple[str, Signature]]:
        for name, signature in self._folders.get(folder, {}).items():
            yield folder + name, signature
            if stat.S_ISDIR(signature[0]):
                yield from self._below(f"{folder}{name}/")

    def settle(self) -> None:
        """Wait out the tick of the file system's clock, in which a rewrite would go unnoticed."""
        time.sleep(min(max(0, self._newest + CLOCK_TICK_NS - time.time_ns()), CLOCK_TICK_NS) / 1e9)

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher, self._can_watch = None, False

    def _scan(self, folder: str, new: list[str], altered: list[str]) -> None:
        before, now = self._folders.get(folder, {}), self._list(folder)
        self._folders[folder] = now
        if now == before:
            return
        for name in before.keys() | now.keys():
            was, found, path = before.get(name), now.get(name), f"{folder}{name}"
            if was == found:
                continue
            (new if was is None else altered).append(path)
            if was and stat.S_ISDIR(was[0]):
                for inner in [inner for inner in self._folders if inner.startswith(f"{path}/")]:
                    del self._folders[inner]
                    self.blind.discard(inner)
            if found and stat.S_ISDIR(found[0]):
                self._watch(f"{path}/")
                self._scan(f"{path}/", [], [])
            elif found:
                self._newest = max(self._newest, found[-1])

    def _list(self, folder: str) -> dict[str, Signature]:
        found: dict[str, Signature] = {}
        if folder.count("/") > MAX_DEPTH:
            self.blind.add(folder)
            return found
        try:
            with os.scandir(f"{self._root}/{folder}") as entries:
                for entry in entries:
                    s = entry.stat(follow_symlinks=False)
                    # No program can set a ctime. A folder's moves with its entries, which are compared themselves.
                    rest = () if stat.S_ISDIR(s.st_mode) else (s.st_size, s.st_mtime_ns, s.st_ctime_ns)
                    found[entry.name] = (s.st_mode, s.st_ino, *rest)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            self.blind.add(folder)
        return found

    def _start_watching(self) -> None:
        from inotify_simple import INotify

        try:
            self._watcher = INotify(nonblocking=True)
        except OSError:
            self.close()
        for folder in self._folders:
            self._watch(folder)

    def _watch(self, folder: str) -> None:
        if self._watcher:
            from inotify_simple import flags as f

            changes = f.MODIFY | f.ATTRIB | f.CLOSE_WRITE | f.MOVED_FROM | f.MOVED_TO | f.CREATE | f.DELETE
            try:
                self._watched[self._watcher.add_watch(f"{self._root}/{folder}", changes | f.DELETE_SELF)] = folder
            except OSError:
                self.close()

    def _touched(self) -> set[str] | None:
        """The folders in which something happened, or None if that is not known."""
        if not self._watcher:
            return None
        from inotify_simple import flags

        events = self._watcher.read(timeout=0)
        touched = {self._watched.get(event.wd) for event in events}
        for event in events:
            folder = self._watched.pop(event.wd, None) if event.mask & flags.IGNORED else None
            # A folder made anew can get the old inode number, and must be watched again all the same.
            if folder is not None and Path(self._root, folder).is_dir():
                self._watch(folder)
        return None if None in touched or not self._watcher else {folder for folder in touched if folder is not None}
