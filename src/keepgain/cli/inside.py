"""exec: a command in the working folder of an outside proposer."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from keepgain.cli.options import StudyOption
from keepgain.errors import InputError

app = typer.Typer()


@app.command("exec", context_settings={"allow_interspersed_args": False})
def exec_(
    command: Annotated[list[str], typer.Argument(help="A program and its arguments, or one line of shell.")],
    study: StudyOption = None,
) -> None:
    """Run a command in the working folder of `start`, with the study's `env`, so that it uses that folder's code."""
    from keepgain.study.load import load_study
    from keepgain.study.place import find_place
    from keepgain.workspace.scripts import shell_for
    from keepgain.workspace.site import Site

    place = find_place(study)
    state = place.state.open().state if place.state.runs() else None
    if not state or state.outcome or not state.takes_tries:
        raise InputError("No run has a working folder. Begin one with `keepgain start`.")
    site = Site(place, load_study(place))
    site.adopt(state.baseline)
    if (workdir := site.workdir()).commit is None:
        raise InputError("The working folder is gone. `keepgain resume` makes it again.")
    folder = Path.cwd() if Path.cwd().is_relative_to(workdir.root) else workdir.path
    variables = site.shell.sandbox.environment("owner", workdir.path) | {"PWD": str(folder)}
    variables |= workdir.layout.variables(workdir.root, variables)
    argv = [shell_for(command[0]), "-c", command[0]] if len(command) == 1 else command
    os.chdir(folder)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would too
    try:
        os.execvpe(argv[0], argv, variables)
    except OSError as error:
        raise InputError(f"Cannot run {argv[0]} in {folder}: {error.strerror}.") from None
