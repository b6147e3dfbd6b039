"""Options and questions that several commands share."""

import io
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from keepgain.errors import InputError

StudyOption = Annotated[
    Path | None, typer.Option("--study", metavar="PATH", help="The study file or its folder; by default the nearest.")
]
RunOption = Annotated[str | None, typer.Option("--run", metavar="ID", help="The run; by default the latest.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Answer yes to this command's questions.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def ask(question: str) -> str:
    print(question, end=" ", file=sys.stderr, flush=True)
    # Unbuffered, so that answers which are piped in for later commands stay in the pipe.
    with open(0, "rb", buffering=0, closefd=False) if sys.stdin else io.BytesIO() as stream:
        try:
            answer = stream.readline().decode(errors="replace")
        except OSError:  # the terminal was closed
            answer = ""
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip()


def agrees(question: str, yes: bool = False) -> bool:
    """Only an explicit yes is a yes."""
    return yes or ask(f"{question} [yes/no]").lower() in ("yes", "y")


def require_yes(question: str, yes: bool) -> None:
    if not agrees(question, yes):
        raise InputError("That was not a yes, so nothing was done. Answer yes, or pass --yes.")
