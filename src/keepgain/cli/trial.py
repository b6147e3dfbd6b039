"""`keepgain trial`: the host's side of a field trial."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from keepgain.cli.options import JsonOption, StudyOption, print_json
from keepgain.errors import InputError
from keepgain.report.text import one_line
from keepgain.store.files import Json
from keepgain.study.place import find_place

if TYPE_CHECKING:
    from keepgain.trial.subject import TrialSubject

app = typer.Typer()
trial = typer.Typer(no_args_is_help=True, help="Record a few facts about the next 20 real tasks.")
app.add_typer(trial, name="trial")

SubjectOption = Annotated[
    Path | None,
    typer.Option(
        "--study", metavar="PATH", help="The study whose promotion is on trial; by default Ward and Seal are."
    ),
]
RootOption = Annotated[
    str | None, typer.Option("--state-root", metavar="ABS", help="Stands in for $XDG_STATE_HOME or ~/.local/state.")
]


def _subject(study: Path | None, root: str | None) -> "TrialSubject":
    from evalctl.folder import state_root
    from keepgain.trial.subject import TrialSubject

    return TrialSubject(state_root(root), find_place(study) if study else None)


def _say_removed(file: str | None) -> None:
    print(f"Removed the block from {file}." if file else "If you pasted the block into a file, delete it there.")


@trial.command()
def start(
    study: SubjectOption = None,
    root: RootOption = None,
    install: Annotated[bool, typer.Option("--install", help="Add the block to Codex's global AGENTS.md.")] = False,
    agents_file: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Add the block to this file instead.")
    ] = None,
) -> None:
    """Make the private folders, test the recorder, and print or install the agent's instructions."""
    from keepgain.trial import block, host

    subject = _subject(study, root)
    file = agents_file.absolute() if agents_file else block.default_file() if install else None
    started, text = host.start(subject, file)
    what = f"what {subject.place.file} promoted" if subject.place else "Ward and Seal"
    print(f"The preflight passed. The trial of {what} is active from {started.activated}.")
    print(f"Add this folder, and no other, as a writable workspace root of the permission profile:\n  {subject.home}")
    print("Use that profile for every task, without sandbox_workspace_write. Only fresh sessions read the block.")
    print(f"After 20 eligible tasks, run {subject.command('finish')}.")
    target = file or block.default_file()
    if target.name == "AGENTS.md" and target.with_name("AGENTS.override.md").exists():
        print(f"Warning: Codex reads {target.with_name('AGENTS.override.md')} in place of that AGENTS.md.")
    print(f"The block is in {file}." if file else f"Add this block to {target}:\n\n{text}".rstrip())


@trial.command()
def observe(study: StudyOption = None, root: RootOption = None) -> None:
    """Record one task that a promoted skill or prompt could serve, from a JSON object on standard input."""
    from evalctl.cli import say
    from evalctl.folder import state_root
    from evalctl.journal import attempt, read_input
    from evalctl.rows import encode
    from evalctl.skip import INVALID_STATE, Skip
    from keepgain.trial import subject

    def record() -> Json:
        value = read_input()
        try:
            return subject.observe(state_root(root), find_place(study), value)
        except InputError as error:
            raise Skip(INVALID_STATE, str(error)) from None

    result, cause = attempt(record)
    say(1, encode(result).decode())
    if cause:
        say(2, one_line(cause))


@trial.command()
def abort(
    study: SubjectOption = None,
    root: RootOption = None,
    reason: Annotated[
        Literal["provisioning", "lifecycle", "other"],
        typer.Option(help="provisioning: a task had the wrong profile. lifecycle: a task reopened after its record."),
    ] = "other",
) -> None:
    """End a trial that went wrong: quarantine its journal and remove the block."""
    from keepgain.trial import host

    subject = _subject(study, root)
    quarantine, file = host.abort(subject, reason)
    _say_removed(file)
    print(f"Aborted. Its journal is quarantined in {quarantine}. {subject.command('start')} begins afresh.")


@trial.command()
def finish(study: SubjectOption = None, root: RootOption = None) -> None:
    """End the trial: remove the block, and leave the rest of that file as it was."""
    from keepgain.trial import host

    subject = _subject(study, root)
    _say_removed(host.finish(subject))
    print(
        f"Finished. Count the eligible tasks in the host's history, and run {subject.command('report --eligible N')}."
    )


@trial.command()
def report(
    study: SubjectOption = None,
    root: RootOption = None,
    eligible: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Eligible tasks since activation, by the host's history.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the counts that a person needs to decide."""
    from keepgain.trial import counts

    counted = counts.count(_subject(study, root), eligible)
    if as_json:
        print_json(counted)
    else:
        print(counts.describe(counted))
