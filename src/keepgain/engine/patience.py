"""Waiting for a fault of the machine to pass."""

import errno
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from keepgain.errors import Outage

SHORTEST, LONGEST = 90.0, 1800.0
"""The seconds that an outage is waited for. In between, it is as long as this process has run: whoever has just
started it is still at the terminal and wants to hear, while in the night nobody could act anyway."""
_LONGEST_PAUSE = 60.0
_LEAST_ROOM = 64 * 1024


class Patience:
    """Pauses between the tries of one outage, until its time is up."""

    def __init__(self, running_since: float, stopping: threading.Event, *, paid: bool = False) -> None:
        self._seconds = min(max(time.monotonic() - running_since, SHORTEST), LONGEST)
        self._stopping = stopping
        self._pauses = iter([self._seconds]) if paid else _doubling(self._seconds)
        self._announced = False

    def wait(self, what: str) -> bool:
        """Pause before another try. False when patience has run out. Where tries are paid, there is one pause."""
        pause = next(self._pauses, None)
        if pause is None:
            return False
        if not self._announced:
            self._announced = True
            print(f"{what} Waiting up to {self._seconds:.0f} s for that to pass.", file=sys.stderr)
        if self._stopping.wait(pause):
            raise KeyboardInterrupt
        return True


def _doubling(total: float) -> Iterator[float]:
    pause = 0.5
    while total > 0:
        yield min(pause, total)
        total -= pause
        pause = min(2 * pause, _LONGEST_PAUSE)


def require_room(folder: Path, output: str) -> None:
    """Raise the error of a full disk if that is why a command in `folder` failed with this output."""
    message = os.strerror(errno.ENOSPC)
    if message in output or shutil.disk_usage(folder).free < _LEAST_ROOM:
        raise OSError(errno.ENOSPC, message, str(folder))


def as_outage(error: BaseException) -> Outage | None:
    """The error as a fault that may pass, if it is one."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Outage(f"The disk is full ({error}).", "Free some space, then run `keepgain resume`.")
    return error if isinstance(error, Outage) else None
