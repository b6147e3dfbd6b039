"""Disk space for answers that are already paid for."""

import errno
import os
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from keepgain.store.files import Json, write_json

_SPARE_BYTES = 2**20
_PATIENCE = 45 * 60.0


class DiskReserve:
    """Holds spare space in a file that has no name, and gives it up when the disk is full."""

    def __init__(self, folder: Path, stopping: Callable[[], bool]) -> None:
        self._folder, self._stopping = folder, stopping
        self._lock = threading.Lock()
        self._release: Callable[[], object] | None = None

    def reserve(self) -> None:
        """Take the spare space, unless it is held. Raises `OSError` if the disk lacks it: nothing may then be sent."""
        with self._lock:
            if self._release is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=self._folder) as spare:
                    spare.write(os.urandom(_SPARE_BYTES))  # a file system that compresses keeps no room for zeros
                    spare.flush()
                    self._release = weakref.finalize(self, os.close, os.dup(spare.fileno()))

    def release(self) -> None:
        with self._lock:
            if self._release:
                self._release()
            self._release = None

    def write(self, path: Path, receipt: Json) -> str:
        """Write a receipt, and return its hash. On a full disk, use the spare space, and then wait for more."""
        began, tries = time.monotonic(), 0
        while True:
            try:
                return write_json(path, receipt)
            except OSError as error:
                given_up = tries > 1 and (self._stopping() or time.monotonic() - began > _PATIENCE)
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or given_up:
                    raise
            self.release()
            if tries == 2:
                print(f"The disk is full. Free some space: {path} is paid for, and waits for room.", file=sys.stderr)
            time.sleep(0.25 if tries else 0)
            tries += 1
