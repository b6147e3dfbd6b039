"""A run whose candidates come from outside: `try`, and the working folder in which they are made."""

import os
from functools import partial
from pathlib import Path

from keepgain.engine import branch
from keepgain.engine.brief import write_brief
from keepgain.engine.experiment import measure_best, open_experiment, submit
from keepgain.engine.lessons import with_files
from keepgain.engine.loop import run_undecided, search
from keepgain.engine.second_step import bring_back, is_undone, on_top_of
from keepgain.engine.session import Session
from keepgain.errors import InputError
from keepgain.measures.command.installed import ways_back
from keepgain.proposers.base import Proposal
from keepgain.store.files import Json, write_bytes
from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState
from keepgain.study.place import STUDY_POINTER
from keepgain.wording import abridge, some
from keepgain.workspace.confinement import candidate_commands
from keepgain.workspace.site import Site


def try_edit(session: Session, hypothesis: str, builds_on: int | None = None, lesson: str = "") -> Experiment:
    """Make an experiment of what is in the working folder, on top of experiment `builds_on` if that is given."""
    state, workdir = session.state, session.site.workdir()
    base = _working_version(session)
    if any(experiment.commit for experiment in state.undecided.values()):
        await_try(session)
        if not _untried(session):  # this is the `try` that was killed, typed again
            return next(one for one in reversed(state.experiments) if one.role is ExperimentRole.OUTSIDE)
        return try_edit(session, hypothesis, builds_on, lesson)
    run_undecided(session)
    measure_best(session)
    if builds_on is not None:
        take_up(session, builds_on)
    edit = workdir.take(base)
    proposal = Proposal(hypothesis, {"lesson": abridge(lesson, 200)} if lesson.strip() else {})
    if taken_up := _taken_up(state):
        first = state.experiment(taken_up["n"])
        if builds_on is not None and edit.tree == first.tree:
            raise InputError(
                f"The working folder now holds experiment {first.n} and nothing more. Make the next step in "
                f"{workdir.path}, and try again."
            )
        if not is_undone(session.site, first, edit.tree):
            proposal.data["overrules"] = taken_up["overrules"]
            proposal = on_top_of(first, proposal)
    experiment = open_experiment(session, ExperimentRole.OUTSIDE)
    submit(session, experiment, with_files(proposal, edit), edit, onto=base)
    workdir.reset(state.best)  # the edit is safe in git, and must not be taken twice after a kill
    session.retry_outages(partial(await_try, session))
    return experiment


def take_up(session: Session, n: int) -> None:
    """Put the change of experiment `n` into the working folder, for the next `try` to build on."""
    state, workdir = session.state, session.site.workdir()
    tree = workdir.take(_working_version(session)).tree
    if _taken_up(state).get("n") != n or is_undone(session.site, state.experiment(n), tree):
        overrules = bring_back(session.site, state, n, workdir)
        session.ledger.note("taken_up", n=n, after=len(state.experiments), overrules=overrules)


def _taken_up(state: RunState) -> Json:
    """The note of the last `take_up`, unless a `try` has come since."""
    return next((note for note in state.noted("taken_up")[-1:] if note["after"] == len(state.experiments)), {})


def _working_version(session: Session) -> str:
    """The commit that the working folder was set to. Raises unless the run takes another `try`."""
    state, workdir = session.state, session.site.workdir()
    if state.outcome or not state.takes_tries:
        raise InputError("No run is waiting for a `try`. Begin one with `keepgain start`.")
    if state.stop:
        raise InputError(f"The search has stopped: {state.stop_detail}. Run `keepgain finish`.")
    if (base := workdir.commit) is None:
        await_try(session)
        raise InputError(
            f"The working folder was gone, and is back at the best. Make the edit again in {workdir.path}."
        )
    return base


def await_try(session: Session) -> None:
    """Take the search as far as it goes, and set the working folder and the brief for the next `try`."""
    state, site, workdir = session.state, session.site, session.site.workdir()
    search(session)
    # An edit that was made on an older best stays, and `try` carries it over.
    if workdir.commit != state.best and not _untried(session):
        workdir.reset(state.best)
    (workdir.root.parent / STUDY_POINTER).write_bytes(os.fsencode(site.place.file))
    brief = write_brief(site, session.measure, state, len(state.experiments) + 1, None)
    write_bytes(brief_path(session), brief.encode(errors="replace"))


def caution(site: Site) -> str | None:
    """Why the project's commands, typed in the working folder, would not run its code as measurements do."""
    for command in candidate_commands(site.study):
        for way in ways_back(site, command, confined=False):
            mend = "`keepgain exec` mends that" if way.rerouted else "That can hold under `keepgain exec` too"
            return f"Typed in the working folder, a command may run other code than that folder's: {way.how}. {mend}."
    if site.study.env:
        return f"Typed in the working folder, a command lacks the study's {some(list(site.study.env), 3)}."
    return None


def brief_path(session: Session) -> Path:
    return session.site.folder.brief(session.state.id, len(session.state.experiments) + 1)


def save_untried(session: Session) -> None:
    """Commit an edit that was never tried, since the working folder goes when the run ends."""
    state, repo = session.state, session.site.repo
    if state.takes_tries and (tree := _untried(session)):
        commit = repo.commit(tree, "an edit that was never tried", str(session.site.workdir().commit))
        branch.pin(repo, state.id, len(state.experiments) + 1, commit)
        session.ledger.note("untried", commit=commit)


def _untried(session: Session) -> str | None:
    """The tree in the working folder, if no experiment has had it."""
    workdir = session.site.workdir()
    if (base := workdir.commit) is None:
        return None
    edit = workdir.take(base)
    return edit.tree if edit.changes and edit.tree not in session.state.trees else None
