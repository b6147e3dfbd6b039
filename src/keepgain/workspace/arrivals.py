"""Noticing each name that appears in a folder, even for a moment. It needs Linux."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

TOO_MANY = "more files than can be watched"


class Arrivals:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._watcher: Any = None
        self._folders: dict[int, str] = {}

    def watch(self, folders: Iterable[str]) -> None:
        """Watch these folders, each empty or with a closing slash, and forget what has happened so far."""
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            with suppress(OSError):  # past the system's limits, only what a command leaves is noticed
                self._watcher = self._watcher or INotify(nonblocking=True)
                for folder in folders:
                    wanted = flags.CREATE | flags.MOVED_TO | flags.ONLYDIR
                    self._folders[self._watcher.add_watch(f"{self._root}/{folder}", wanted)] = folder
        self.take()

    def take(self) -> list[str]:
        """The paths that were made or moved into place since the last call. A folder's has a closing slash."""
        if not self._watcher:
            return []
        from inotify_simple import flags

        found = []
        for event in self._watcher.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                found.append(TOO_MANY)
            elif event.name:
                found.append(self._folders[event.wd] + event.name + ("/" if event.mask & flags.ISDIR else ""))
        return list(dict.fromkeys(found))

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = None
