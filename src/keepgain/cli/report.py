"""`report` and `verify`: what the owner decides from."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from keepgain.cli.options import RunOption, StudyOption
from keepgain.errors import InputError
from keepgain.report.view import View, site_of
from keepgain.study.place import find_place

app = typer.Typer()


@app.command()
def report(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where to write it. A name that ends in .svg gets the chart alone."
        ),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the body of a pull request.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Serve it on 127.0.0.1, and keep it up to date.")] = False,
    study: StudyOption = None,
    run: RunOption = None,
) -> None:
    """Write the run's report: one HTML file that works offline."""
    from keepgain.report.chart import standalone
    from keepgain.report.output import encoded, report_path, write_output
    from keepgain.report.page import page
    from keepgain.report.pull_request import pull_request
    from keepgain.report.sources import exposure_warning
    from keepgain.report.watch import Watch

    if watch and (markdown or output):
        raise InputError("--watch serves the page, and writes nothing. Leave out --markdown and --output.")
    view = View.open(find_place(study), run)
    repo = site_of(view.place, view.state).repo
    if watch:
        Watch(view.place, run, repo).serve()
        return
    suffix = output.suffix.lower() if output else ""
    if markdown or suffix == ".md":
        text = pull_request(view, repo)
    else:
        text = standalone(view.state) if suffix == ".svg" else page(view, repo)
    if str(output) == "-" or (markdown and output is None):
        sys.stdout.buffer.write(encoded(text))
        return
    path = output or report_path(view)
    write_output(view, path, encoded(text))
    if path.is_file() and not path.is_symlink():
        print(path)
        if suffix not in (".svg", ".md") and not markdown and (warning := exposure_warning(view, repo, path)):
            print(warning, file=sys.stderr)


@app.command()
def verify(study: StudyOption = None, run: RunOption = None) -> None:
    """Check a run from its files: the ledger's chain, each receipt, each verdict, the result and the approval."""
    from keepgain.report.verify import verify

    for part, finding in verify(find_place(study), run):
        print(f"{part:<9} {finding}")
    print("Everything that was checked matches.")
