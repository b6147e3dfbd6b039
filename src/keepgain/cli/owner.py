"""The owner's decisions: promote, drop, hold, review, ablate and submit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keepgain.cli.climb import opened
from keepgain.cli.options import JsonOption, StudyOption, YesOption, agrees, print_json
from keepgain.engine.activity import locked
from keepgain.engine.family import current_run
from keepgain.errors import InputError
from keepgain.report import words
from keepgain.report.next_step import awaiting_review
from keepgain.report.text import one_line, printable
from keepgain.store.records import Decision
from keepgain.study.place import find_place
from keepgain.wording import some

if TYPE_CHECKING:
    from keepgain.engine.session import Session

app = typer.Typer()


def _attach_current_run(session: "Session") -> None:
    folder = session.site.folder
    session.attach(folder.open(current_run(folder).id))


@contextmanager
def _latest_run(study: Path | None) -> Iterator["Session"]:
    with opened(study) as session:
        _attach_current_run(session)
        yield session


@app.command()
def promote(
    approval: Annotated[Path | None, typer.Argument(help="An approval that you wrote, in place of a yes.")] = None,
    study: StudyOption = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="N,N", help="Confirm and promote these kept experiments alone.")
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Leave a branch for a pull request, and your checkout alone.")
    ] = None,
    split: Annotated[
        bool, typer.Option("--split", help="With --branch: one branch for each independent group of changes.")
    ] = False,
    unconfirmed: Annotated[bool, typer.Option("--unconfirmed", help="Promote a gain that was not confirmed.")] = False,
    yes: YesOption = False,
) -> None:
    """Show the diff and the evidence, and on a yes, install the run's best in your files.

    If your branch has moved or keeps were dropped, it first replays the keeps on your last commit and confirms again.
    """
    from keepgain.cli import promote as promotion

    if approval and not approval.is_file():
        if str(approval).replace(",", "").isdigit():
            raise InputError(f"There is no approval at {approval}. To choose keeps, list them as in --only 1,3.")
        raise InputError(f"There is no approval at {approval}. Leave it out, and `keepgain promote` writes one.")
    if split and branch is None:
        raise InputError("--split makes branches, so it needs their name. Add --branch NAME.")
    if approval and branch is not None:
        raise InputError("A branch changes none of your files, so it takes no approval. Leave one of the two out.")
    names = " ".join(only or ()).replace(",", " ").split()
    if only and not names:
        raise InputError("--only names no experiment. Give their numbers, as in --only 1,3.")
    place = find_place(study)
    if promoter := place.promoter():
        if names or branch is not None:
            raise InputError("A kit promotes its one candidate into its own folder. Leave out --only and --branch.")
        with locked(place):
            return print(promoter(approval, unconfirmed))
    return promotion.promote(study, approval, names, branch, split=split, unconfirmed=unconfirmed, yes=yes)


@app.command()
def drop(
    experiment: Annotated[str, typer.Argument(metavar="N", help="The kept experiment; RUN.N if it was carried over.")],
    study: StudyOption = None,
    message: Annotated[str, typer.Option("--message", "-m", help="Why. Every later brief says so.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Lift an earlier drop.")] = False,
    yes: YesOption = False,
) -> None:
    """Take a kept experiment back, during a run or after it."""
    from keepgain.cli import drop as dropping

    if undo:
        return dropping.undo(study, experiment)
    return dropping.drop(study, experiment, _reason(message), yes=yes)


def _reason(message: str) -> str:
    return one_line(message.encode(errors="replace").decode())


@app.command()
def hold(
    study: StudyOption = None,
    message: Annotated[str, typer.Option("--message", "-m", help="Why. Every later brief says so.")] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
) -> None:
    """Record that you reviewed the run, and leave your files as they are."""
    from keepgain.engine import promote as promotion
    from keepgain.workspace.promotion import intent_path

    with _latest_run(study) as session:
        promotion.hold(session, _reason(message))
        files = "Your files are unchanged"
        if intent_path(session.site.place).exists():
            files = "An earlier promotion was cut short, so some of your files may have changed"
        print(f"Run {session.state.id} is held. {files}, and `keepgain promote` stays open to you.")


@app.command()
def review(
    study: StudyOption = None,
    reject: Annotated[bool, typer.Option("--reject", help="Turn the change down.")] = False,
    yes: YesOption = False,
) -> None:
    """Accept or turn down a keep that waits for you, where the study has `referee.review = true`."""
    with _latest_run(study) as session:
        state = session.state
        waiting = awaiting_review(state)
        if not waiting or state.outcome:
            raise InputError("No keep is waiting for a review. See `keepgain status`.")
        experiment, reason = waiting[0]
        print(printable(session.site.repo.diff(experiment.parent, str(experiment.commit))))
        print(one_line(f"Experiment {experiment.n}, {experiment.hypothesis}: {reason}"))
        if not reject and not agrees("Keep it?", yes):
            raise InputError("That was not a yes, so it still waits. To turn it down, pass --reject.")
        session.ledger.append("review", n=experiment.n, approved=not reject)
        print(f"{'Turned down' if reject else 'Accepted'}. Go on with `keepgain resume`.")


@app.command()
def ablate(
    study: StudyOption = None,
    drop: Annotated[
        bool, typer.Option("--drop", help="Take back what earns no place. Not after the confirmation.")
    ] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the best without each kept change."""
    from keepgain.engine import ablation, opening, outside

    with opened(study, yes=yes) as session:
        opening.reopen(session, search_on=False)
        state = session.state
        if drop and (state.plan is not None or state.outcome):
            raise InputError("The confirmed version is fixed, so nothing can be dropped from it. Leave out --drop.")
        found = ablation.drop_idle(session) if drop else ablation.measure_each(session)
        if drop and state.takes_tries:
            outside.await_try(session)
        rows = [(state.experiment(n), found[n], _finding(found[n], drop)) for n in sorted(found)]
        if as_json:
            changes = [
                {"n": kept.n, "hypothesis": kept.hypothesis, "finding": finding, "gain_without": trial and trial.gain}
                for kept, trial, finding in rows
            ]
            return print_json({"changes": changes})
        for kept, trial, finding in rows:
            without = f"; without it {words.gain_text(state, trial.gain)}" if trial and trial.gain is not None else ""
            print(f"{kept.n:>4}  {one_line(kept.hypothesis)}: {finding}{without}")
        if carried := [keep.key for keep in state.keeps_in_best if keep.run != state.id]:
            return print(f"`ablate` does not measure the keeps of an earlier run: {some(carried, 20)}.")
        return None if rows else print("The run has kept no change.")


def _finding(trial: Decision | None, dropped: bool) -> str:
    if trial is None or trial.verdict in ("crash", "invalid"):
        return "needed by the rest"
    idle = "dropped" if dropped else "does not earn its place"
    return {"keep": idle, "noise": "not shown to matter", "discard": "earns its place"}[trial.verdict]


@app.command()
def submit(study: StudyOption = None, yes: YesOption = False) -> None:
    """Send the run's best to the official grader, on a yes."""
    from keepgain.engine import official

    with opened(study, yes=yes) as session:
        if session.site.study.official is None:
            raise InputError("The study has no [official] grader to submit to. Add one.")
        _attach_current_run(session)
        if session.state.has_dropped_keep:
            step = "promote" if session.state.outcome else "resume"
            raise InputError(
                f"The best of run {session.state.id} has a change that you dropped, so it was not submitted. "
                f"`keepgain {step}` makes a version without it."
            )
        if (note := official.submit_final(session)) is None:
            raise InputError("That was not a yes, so nothing was submitted. Answer yes, or pass --yes.")
        if note["score"] is None:
            raise InputError(f"The submission gave no score: {note['reason']}.")
        print(f"Official score of {note['commit'][:7]}: {note['score']:g}")
