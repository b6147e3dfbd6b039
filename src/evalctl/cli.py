"""The `evalctl` command."""

import os
import sys

VERSION = "0.2.0-experiment.1"
USAGE = """\
usage: evalctl --version
       evalctl observe [--state-root ABS]

observe reads one JSON object from standard input, and records it or says why it was skipped."""
EX_USAGE = 64


def say(descriptor: int, line: str) -> None:
    """Unbuffered, so that a closed or full stream cannot change the exit status."""
    try:  # noqa: SIM105
        os.write(descriptor, f"{line}\n".encode(errors="backslashreplace"))
    except OSError:
        pass


def observe(root: str | None) -> None:
    from evalctl import rows
    from evalctl.folder import state_root
    from evalctl.journal import EVAL, attempt, read_input

    result, _ = attempt(lambda: EVAL.append(state_root(root), read_input()))
    say(1, rows.encode(result).decode())


def main() -> None:
    match sys.argv[1:]:
        case ["--version"]:
            say(1, f"evalctl {VERSION}")
        case ["--help" | "-h"] | ["observe", "--help" | "-h"]:
            say(1, USAGE)
        case ["observe"]:
            observe(None)
        case ["observe", "--state-root", root]:
            observe(root)
        case ["observe", flag] if flag.startswith("--state-root="):
            observe(flag.partition("=")[2])
        case _:
            say(2, USAGE)
            sys.exit(EX_USAGE)
