"""prepare, execute and `keepgain schedule`: unattended runs."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keepgain.cli.climb import opened, report, showing
from keepgain.cli.options import JsonOption, StudyOption, YesOption, print_json, require_yes
from keepgain.cli.plan_text import plan_text
from keepgain.errors import InputError
from keepgain.report.text import labelled, printable
from keepgain.study.place import Place, find_place

if TYPE_CHECKING:
    from keepgain.engine.plan import Plan
    from keepgain.schedule.approval import Approval

app = typer.Typer()
schedule = typer.Typer()
app.add_typer(schedule, name="schedule")


def _confirm(yes: bool, rows: list[tuple[str, str]], question: str) -> None:
    print(labelled(rows, 13))
    require_yes(question, yes)


@app.command()
def prepare(study: StudyOption = None, yes: YesOption = False) -> None:
    """Record a run and its pending marker, without a paid call. `execute` carries it out."""
    from keepgain.schedule import job

    def confirm(plan: "Plan") -> None:
        print(plan_text(plan))
        require_yes("Prepare this run?", yes)

    with job.noting_failure(find_place(study), first=True), opened(study, asks=False) as session:
        print(f"Prepared bounded run {job.prepare(session, confirm).id}")


@app.command()
def execute(study: StudyOption = None) -> None:
    """Carry out the prepared run. It asks nothing, and never promotes."""
    from keepgain.schedule import job

    place = find_place(study)
    with job.noting_failure(place), opened(study, asks=False) as session:
        with showing(session, as_json=place.reserves_stdout):
            job.execute(session)
        if line := place.executed_line(session.state.id):
            print(line)
        else:
            report(session)


@schedule.callback(invoke_without_command=True)
def set_up(
    context: typer.Context,
    study: StudyOption = None,
    install: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Where the job gets keepgain: git+<URL>@<commit>, or a path.")
    ] = None,
    crontab: Annotated[bool, typer.Option("--crontab", help="Run from this machine's cron, with no workflow.")] = False,
    yes: YesOption = False,
) -> None:
    """Approve unattended runs, and write their GitHub Actions workflow with a manual trigger only."""
    if context.invoked_subcommand:
        if study or install or crontab or yes:
            raise InputError(f"Put the options after `{context.invoked_subcommand}`.")
        return
    from keepgain.schedule import setup
    from keepgain.schedule.approval import require_approval

    with opened(study) as session:
        paths = setup.set_up(session, install, crontab, partial(_confirm, yes))
    place = find_place(study)
    approval = require_approval(place)
    _say_commit(paths, "Approve unattended runs")
    if secrets := approval.terms["secrets"]:
        print(f"Set {', '.join(secrets)} {'in the environment' if approval.crontab else 'as repository secrets'}.")
    if any(table.kind == "agent" for table in session.site.study.proposer) and not approval.crontab:
        print("The runner has no coding agent: install it in `schedule.setup`, and name its key in `schedule.secrets`.")
    how = f":\n  ({setup.shell_line(place)})" if approval.crontab else ", from the default branch's Actions page."
    print(f"Then start one run by hand{how}\nOnce you have reviewed it, `keepgain schedule enable --cron` repeats it.")


def _say_commit(paths: list[Path], message: str) -> None:
    names = shlex.join(os.path.relpath(path) for path in paths)
    print(printable(f'\nCommit and push it:\n  git add {names} && git commit -m "{message}" && git push'))


def _say_cadence(place: Place, approval: "Approval", message: str) -> None:
    from keepgain.schedule.setup import schedule_files, shell_line

    _say_commit(schedule_files(place), message)
    if approval.crontab and approval.cadence:
        line = shell_line(place).replace("%", r"\%")
        print(f"Put this line in `crontab -e`, with the study's keys above it:\n{approval.cadence.cron} {line}")
    elif approval.crontab:
        print("Remove the study's line with `crontab -e`.")


@schedule.command()
def enable(
    cron: Annotated[str, typer.Option(metavar="EXPRESSION", help='When runs are due, such as "17 9 * * 1".')],
    study: StudyOption = None,
    yes: YesOption = False,
) -> None:
    """Repeat the run on a cadence, once you have reviewed a completed one."""
    from keepgain.schedule import setup

    with opened(study) as session:
        approval = setup.enable(session, cron, partial(_confirm, yes))
    _say_cadence(session.site.place, approval, "Enable the schedule")


@schedule.command()
def disable(study: StudyOption = None) -> None:
    """Park the schedule: runs start by hand only."""
    from keepgain.schedule import setup

    place = find_place(study)
    _say_cadence(place, setup.disable(place), "Park the schedule")


@schedule.command()
def status(study: StudyOption = None, as_json: JsonOption = False) -> None:
    """Compare the due times with the recorded runs, and name the missing ones."""
    from keepgain.schedule import views

    found = views.status(find_place(study))
    if as_json:
        print_json(found)
    else:
        print(views.status_text(found))


@schedule.command()
def push(study: StudyOption = None) -> None:
    """Commit the study's state, and push it. It never forces."""
    from keepgain.schedule import job

    with job.noting_failure(find_place(study)), opened(study, asks=False) as session:
        print("Pushed the study's state." if job.push(session) else "The remote has the study's state already.")


@schedule.command()
def summary(study: StudyOption = None) -> None:
    """Print the job's outcome, or the steps that recover it, as Markdown."""
    from keepgain.schedule import views

    print(views.summary(find_place(study)))


@schedule.command()
def recover(
    study: StudyOption = None,
    artifact: Annotated[
        Path | None, typer.Option(metavar="PATH", exists=True, help="The job's artifact: a zip file or a folder.")
    ] = None,
    usd: Annotated[
        float | None, typer.Option(min=0, help="Without an artifact: what your bill shows for the job.")
    ] = None,
    yes: YesOption = False,
) -> None:
    """Recover a run of which the repository has only the marker. Nothing is paid for."""
    from keepgain.schedule import recovery

    if usd is not None and (artifact or not usd <= sys.float_info.max):
        raise InputError("--usd is a number of dollars, for a run without an artifact. Receipts hold their own costs.")
    with opened(study) as session:
        ledger = recovery.pending_ledger(session.site.folder)
        if artifact:
            recovery.restore(session, ledger, artifact)
            print(f"The artifact of run {ledger.state.id} is verified, and its receipts will be reused.")
        elif ledger.state.handed_over:
            print(f"Run {ledger.state.id} has only its marker here. If its job kept an artifact, pass --artifact.")
            print("Otherwise the run is closed for good: nothing is sent again, and its cases count as used.")
            require_yes("Has the job ended, and have you checked your bill?", yes)
            recovery.write_off(session, ledger, usd)
        else:
            raise InputError(f"Run {ledger.state.id} was saved, and needs no recovery. Go on with `keepgain resume`.")
        if session.state.outcome:
            report(session)
    unfinished = "" if session.state.outcome else "`keepgain resume` completes the run, and then "
    print(f"{unfinished}`keepgain schedule push` saves it, so that later runs may start.")
