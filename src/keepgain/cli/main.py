"""The `keepgain` command."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from keepgain.cli import archive, climb, demo, owner, reconcile, report, schedule, setup, skill, trial, views
from keepgain.errors import KeepgainError
from keepgain.version import VERSION

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (setup, climb, views, report, owner, reconcile, schedule, skill, archive, trial, demo):
    app.add_typer(group.app)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"keepgain {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Improve a prompt, an agent skill or a codebase unattended, and confirm the gain on fresh evidence.

    Exit status: 0 done, with or without a gain; 1 failed; 2 bad usage, configuration or input; 3 blocked until a
    person acts.
    """


def _study_last(arguments: list[str]) -> list[str]:
    """`--study` belongs to each command, and people also type it first."""
    width = 2 if arguments[:1] == ["--study"] else 1 if "".join(arguments[:1]).startswith("--study=") else 0
    return arguments[width:] + arguments[:width]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(_study_last(sys.argv[1:]), prog_name="keepgain")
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
