"""Lets a run go on when its terminal is closed."""

import errno
import io
import os
import signal
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def outlive_terminal() -> bool:
    """Ignore a hang-up as `nohup` does, and drop what is printed after it. False if there is no terminal."""
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY)
    except OSError:
        return False
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.flush()
            raw = io.BufferedWriter(_Output(stream.fileno(), terminal))
            setattr(sys, name, io.TextIOWrapper(raw, stream.encoding, stream.errors, line_buffering=True))
    return True


class _Output(io.FileIO):
    """A stream that led to the terminal, directly or through a program such as `tee`, which ends with it."""

    def __init__(self, descriptor: int, terminal: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._terminal = terminal

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EIO or not os.isatty(self._terminal):
                return memoryview(data).nbytes
            raise
