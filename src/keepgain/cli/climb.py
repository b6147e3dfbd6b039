"""run, start, try, finish and resume."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keepgain.cli.options import JsonOption, StudyOption, YesOption, agrees, print_json, require_yes
from keepgain.cli.terminal import outlive_terminal
from keepgain.errors import InputError
from keepgain.report.text import printable
from keepgain.wording import plural

if TYPE_CHECKING:
    from keepgain.engine.session import Session
    from keepgain.store.files import Json
    from keepgain.store.ledger import Listener
    from keepgain.store.state import RunState

app = typer.Typer()
FromBest = Annotated[bool, typer.Option("--from-best", help="Search on from the last run's best.")]
INTERRUPTED = 130


@contextmanager
def opened(study: Path | None, *, yes: bool = False, asks: bool = True) -> Iterator["Session"]:
    """A session whose questions go to the terminal, and which Ctrl-C ends with advice."""
    from keepgain.engine.session import Hooks, open_session
    from keepgain.report.journal import keeping_journal
    from keepgain.study.place import find_place

    try:
        hooks = Hooks(ask=lambda question: yes or (asks and agrees(question)))
        with open_session(find_place(study), hooks) as session, keeping_journal(session):
            if Path.cwd().is_relative_to(session.site.scratch):  # the working folder may not outlast the command
                os.chdir(session.site.place.folder)
            yield session
    except KeyboardInterrupt:
        print(
            "\nInterrupted; nothing finished is lost. `keepgain resume` goes on with an open run, and "
            "`keepgain finish` confirms what it has kept.",
            file=sys.stderr,
        )
        raise typer.Exit(INTERRUPTED) from None


@contextmanager
def showing(session: "Session", *, as_json: bool = False, unattended: bool = False) -> Iterator[None]:
    """Print the run's progress while the block runs."""
    from keepgain.report.live import progress

    if outlive_terminal() and sys.stderr.isatty() and unattended:
        print(f"The run goes on if you close this terminal. Ctrl-C or `kill {os.getpid()}` stops it.", file=sys.stderr)
    with progress(sys.stderr if as_json else sys.stdout) as listener:
        session.hooks.listeners.append(listener)
        try:
            yield
        finally:
            session.hooks.listeners.remove(listener)


def _heartbeat(every: float = 10.0) -> "Listener":
    """A sign of life for an agent whose tool call would otherwise look hung."""
    last = time.monotonic()

    def listener(event: "Json", state: "RunState") -> None:
        nonlocal last
        if event["event"] == "samples" and state.undecided and time.monotonic() - last >= every:
            last = time.monotonic()
            print(f"Measuring: {state.experiments[-1].measurements} so far...", file=sys.stderr)

    return listener


def _begin(session: "Session", *, outside: bool, from_best: bool, yes: bool, as_json: bool) -> None:
    from keepgain.cli.plan_text import plan_text
    from keepgain.engine import driver, opening
    from keepgain.engine.plan import make_plan

    opening.require_no_open_run(session)
    if not outside and not session.proposers:
        raise InputError(
            'The study has no [proposer]. Add one, such as kind = "agent" with agent = "claude", or make the changes '
            "yourself with `keepgain start` and `keepgain try`."
        )
    print("Looking at the baseline...", file=sys.stderr)
    plan = make_plan(session, outside=outside, from_best=from_best)
    print(plan_text(plan), file=sys.stderr if as_json else sys.stdout)
    require_yes("Start this run?", yes)
    if outside and "cases" in plan.survey.setup:
        print("The baseline answers its cases first. `keepgain status` shows the calls so far.", file=sys.stderr)
    with showing(session, as_json=as_json, unattended=not outside):
        opening.start(session, plan)
        driver.drive(session)


def report(session: "Session", *, as_json: bool = False) -> None:
    """Print the outcome, or what an outside proposer needs next."""
    from keepgain.report.status import status_of
    from keepgain.report.summary import closing
    from keepgain.report.view import View

    state = session.state
    if state.outcome is None:
        _next_move(session, {}, as_json)
        return
    if as_json:
        print_json(status_of(session.site.place))
    else:
        print(f"\n{closing(View.of(session.site.place, state))}")
    for note in state.noted("untried")[-1:]:
        commit = note["commit"][:12]
        print(f"The working folder held an edit that was never tried. It is commit {commit}.", file=sys.stderr)
    if not state.noted("promotion") and session.site.repo.resolve(f"refs/heads/{state.branch}") != state.best:
        print(
            f"You have checked out or moved {state.branch}, so it was left alone. The best is {state.best[:12]}.",
            file=sys.stderr,
        )
    if state.outcome.failed:
        raise typer.Exit(1)


def _next_move(session: "Session", fields: dict[str, object], as_json: bool, holds: str = "the best") -> None:
    from keepgain.engine.outside import brief_path, caution
    from keepgain.report.view import study_option

    state, site = session.state, session.site
    limit = site.study.budget.experiments
    left, option = max(0, limit - len(state.experiments)), study_option(site.place)
    move = {
        "run": state.id,
        "workdir": str(site.workdir().path),
        "brief": str(brief_path(session)),
        "exec": f"keepgain exec{option} --",
        "caution": caution(site),
        "ideas": str(site.folder.ideas),
        "best": state.best,
        "left": left if limit else None,
        "stop": state.stop,
        "next": ("keepgain finish" if state.stop else 'keepgain try -m "<hypothesis>"') + option,
    }
    if as_json:
        print_json(move | fields)
    elif state.stop:
        print(f"The search has stopped: {printable(state.stop_detail)}.\nNext     {move['next']}")
    else:
        print(f"Edit in  {move['workdir']}  (it holds {holds})\nBrief    {move['brief']}")
        if move["caution"]:
            why = "" if fields else f"\n         {move['caution']}"  # said at the start, and not after every try
            print(f"Run      {move['exec']} <command>{why}")
        room = f"  ({plural(left, 'experiment')} left)" if limit else ""
        print(f"Next     {move['next']}, or keepgain finish{option}{room}")


@app.command()
def run(
    study: StudyOption = None, yes: YesOption = False, from_best: FromBest = False, as_json: JsonOption = False
) -> None:
    """Show the plan, and on a yes, search and confirm."""
    with opened(study, yes=yes) as session:
        _begin(session, outside=False, from_best=from_best, yes=yes, as_json=as_json)
        report(session, as_json=as_json)


@app.command()
def start(
    study: StudyOption = None, yes: YesOption = False, from_best: FromBest = False, as_json: JsonOption = False
) -> None:
    """Begin a run in which you, or your agent, make the changes."""
    with opened(study, yes=yes) as session:
        _begin(session, outside=True, from_best=from_best, yes=yes, as_json=as_json)
        report(session, as_json=as_json)


@app.command("try")
def try_(
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="The hypothesis: what changed, in one line.")
    ] = None,
    first: Annotated[
        int | None,
        typer.Option(
            "--from",
            metavar="N",
            help="Build on experiment N, which was not kept. Without -m, only put it into the working folder.",
        ),
    ] = None,
    lesson: Annotated[str, typer.Option("--lesson", help="What later briefs should know, in one line.")] = "",
    study: StudyOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Judge the edit in the working folder, which then holds the best again."""
    from keepgain.cli.tried import tried_json, tried_text
    from keepgain.engine import opening, outside

    if message is None and first is None:
        raise typer.BadParameter('Say what changed, as in -m "batch the inserts".', param_hint="'--message' / '-m'")
    with opened(study, yes=yes) as session:
        session.hooks.listeners.append(_heartbeat())
        opening.reopen(session)
        if message is None and first is not None:
            outside.take_up(session, first)
            _next_move(session, {"builds_on": first}, as_json, holds=f"the best and experiment {first}")
            return
        experiment = outside.try_edit(session, message or "", first, lesson)
        if not as_json:
            print(printable(tried_text(session.site, session.state, experiment)))
        _next_move(session, tried_json(session.site, session.state, experiment), as_json)


@app.command()
def finish(
    study: StudyOption = None,
    abandon: Annotated[bool, typer.Option("--abandon", help="Close the run without a confirmation.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """End the search, and confirm the best against the baseline."""
    from keepgain.engine import driver, opening

    with opened(study, yes=yes) as session:
        if abandon:
            session.attach(opening.latest(session))
            if not session.state.outcome:
                driver.abandon(session, "the owner closed the run without a confirmation")
        else:
            with showing(session, as_json=as_json):
                opening.reopen(session)
                driver.drive(session, finishing=True)
        report(session, as_json=as_json)


@app.command()
def resume(
    study: StudyOption = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Approve paid commands. It asks nothing either way.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Go on with a run that was interrupted or blocked."""
    from keepgain.engine import driver, opening

    with opened(study, yes=yes, asks=False) as session:
        with showing(session, as_json=as_json, unattended=True):
            opening.reopen(session)
            driver.drive(session)
        report(session, as_json=as_json)
