"""Every command, under one parser."""

from typing import Annotated

import typer

from keepgain.cli import (
    archive,
    climb,
    compare,
    demo,
    inside,
    owner,
    reconcile,
    report,
    schedule,
    setup,
    skill,
    stop,
    trial,
    views,
)
from keepgain.cli.groups import GroupedCommands
from keepgain.version import VERSION

app = typer.Typer(
    cls=GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (
    setup,
    compare,
    climb,
    stop,
    inside,
    views,
    report,
    owner,
    reconcile,
    schedule,
    skill,
    archive,
    trial,
    demo,
):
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
