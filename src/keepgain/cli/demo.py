"""`demo`: a whole run on a small, real problem."""

import shlex
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from keepgain.cli import climb
from keepgain.errors import InputError
from keepgain.report.view import View, site_of
from keepgain.study.place import find_place

app = typer.Typer()


class Demo(StrEnum):
    ingest = "ingest"
    prompt = "prompt"


_INTRODUCTIONS = {
    Demo.ingest: "a small program that loads orders into SQLite. keepgain will tune it, in a minute or two",
    Demo.prompt: "a prompt that sorts messages. keepgain will improve it with a local model, in a few minutes",
}
_NEXT = (
    ("keepgain summary", "every experiment, and why it was kept or dropped"),
    ("keepgain verify", "recompute each verdict from the raw samples"),
    ("keepgain promote", "see the diff and install it; until then no file there changes"),
)


@app.command()
def demo(
    which: Annotated[
        Demo, typer.Argument(help="`ingest` needs no key or download. `prompt` downloads a small model.")
    ] = Demo.ingest,
    folder: Annotated[
        Path | None, typer.Option("--folder", metavar="PATH", help="A new folder for it; by default ./keepgain-demo.")
    ] = None,
) -> None:
    """Improve a small, real program or prompt, from start to finish."""
    from keepgain.demo import ingest, prompt
    from keepgain.report.output import encoded, report_path, write_output
    from keepgain.report.page import page

    folder = folder or _unused_folder()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and the demo would write over it. Give --folder a new or empty one.")
    (ingest if which is Demo.ingest else prompt).create(folder)
    print(f"{folder} now holds {_INTRODUCTIONS[which]}.\n")
    climb.run(study=folder, yes=True)
    view = View.open(find_place(folder))
    write_output(view, report_path(view), encoded(page(view, site_of(view.place, view.state).repo)))
    confirmed = view.state.outcome is not None and view.state.outcome.verdict == "confirmed"
    print(f"\nThe report: {report_path(view).as_uri()}\nTo look further, `cd {shlex.quote(str(folder))}` and try:")
    for command, purpose in _NEXT if confirmed else _NEXT[:2]:
        print(f"  {command:<19}{purpose}")
    print("Then run `keepgain init` in a project of your own.")


def _unused_folder() -> Path:
    folders = (Path("keepgain-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
    return next(folder for folder in folders if not folder.exists())
