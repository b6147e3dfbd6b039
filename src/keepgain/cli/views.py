"""`status`, `summary` and `export`: views of the ledger that change nothing."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from keepgain.cli.options import JsonOption, RunOption, StudyOption
from keepgain.errors import InputError
from keepgain.report.status import status_output
from keepgain.report.view import View
from keepgain.study.place import find_place

app = typer.Typer()


class Export(StrEnum):
    results = "results.tsv"
    experiments = "experiments.md"
    ledger = "ledger.jsonl"
    skill = "skill-run"


@app.command()
def status(study: StudyOption = None, run: RunOption = None, as_json: JsonOption = False) -> None:
    """Show where the run stands, and what to do next."""
    print(status_output(find_place(study), run, as_json=as_json))


@app.command()
def summary(study: StudyOption = None, run: RunOption = None) -> None:
    """Print every experiment, the kept changes by gain, and next steps, as Markdown."""
    from keepgain.report.summary import summary

    print(summary(View.open(find_place(study), run)), end="")


@app.command()
def export(
    what: Annotated[Export | None, typer.Argument(help="The one export to make; by default all that apply.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A folder, or a file for one export. By default one is printed, and all go to .keepgain/.",
        ),
    ] = None,
    study: StudyOption = None,
    run: RunOption = None,
) -> None:
    """Write the run as results.tsv, experiments.md and ledger.jsonl, and a skill's run folder."""
    from keepgain.report.output import export_all, export_one, write_output

    if str(output) == "-" and what in (None, Export.skill):
        raise InputError("Only one file can be printed. Name it, as in `keepgain export results.tsv`.")
    view = View.open(find_place(study), run)
    if what is None and output is not None and output.suffix and not output.is_dir():
        what = next((name for name in Export if name.endswith(output.suffix)), None)
    if what is None or what is Export.skill or (output is not None and output.is_dir()):
        folder = output or view.place.private_path / "exports" / view.state.id
        print(*export_all(view, folder, only=what), sep="\n")
    elif output is None or str(output) == "-":
        sys.stdout.buffer.write(export_one(view, what))
    else:
        write_output(view, output, export_one(view, what))
        print(output, file=sys.stderr)
