"""The `keepgain` command: its streams, signals and exit status."""

import atexit
import gc
import io
import os
import signal
import sys

from keepgain.errors import KeepgainError


def _study_last(arguments: list[str]) -> list[str]:
    """Move a leading `--study` to the end. It belongs to each command, and people also type it first."""
    if not arguments or arguments[0].partition("=")[0] != "--study":
        return arguments
    width = 1 if "=" in arguments[0] else 2
    return arguments[width:] + arguments[:width]


def _dispatch(arguments: list[str]) -> None:
    # Agents poll `status`, and the parser's imports take twice as long as the answer.
    if arguments in (["status"], ["status", "--json"]):
        from keepgain.report.status import status_output
        from keepgain.study.place import find_place

        print(status_output(find_place(), None, as_json="--json" in arguments))
    else:
        from keepgain.cli.app import app

        app(arguments, prog_name="keepgain")


def main() -> None:
    # By default the collector walks the imported modules again and again at the start, and once more at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        _dispatch(_study_last(sys.argv[1:]))
    except KeepgainError as error:
        from keepgain.report.text import printable

        print(f"{'Blocked' if error.status == 3 else 'Error'}: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        print(f"Error: {error}. Nothing recorded is lost; mend that and try again.", file=sys.stderr)
        sys.exit(1)
