"""The Python API. Calling `run` or `start` is the yes to the plan. Errors are those of `keepgain.errors`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keepgain.cases.case import Case
from keepgain.engine import driver, opening
from keepgain.engine.outside import brief_path, try_edit
from keepgain.engine.plan import make_plan
from keepgain.engine.session import Hooks, Session, open_session
from keepgain.errors import InputError, KeepgainError
from keepgain.proposers.agent.reply import plain_proposal
from keepgain.proposers.base import Exhausted, Proposal, ProposerFailed, Task
from keepgain.report.journal import keeping_journal
from keepgain.store.records import Experiment, Outcome
from keepgain.store.spend import read_spend
from keepgain.study.cases import CaseTable
from keepgain.study.place import find_place
from keepgain.targets.function import Version

StudyPath = str | os.PathLike[str] | None
ProposerFunction = Callable[[Task], str | None]
"""Edits `task.workdir`, and returns the hypothesis. It raises `Exhausted` when it has nothing left to try."""
GraderFunction = Callable[..., Any]
TargetFunction = Callable[[Case, Version], object]
"""Answers a case with the version under test. What is not a string is graded as JSON."""


@dataclass(frozen=True)
class Spend:
    calls: int
    uncertain: int
    usd: float | None


@dataclass(frozen=True)
class Result:
    """A run as it stands."""

    run: str
    state: str
    """`waiting` or `finished`."""
    stop: str | None
    branch: str
    rule: str
    best: str
    experiments: list[Experiment]
    outcome: Outcome | None
    spend: Spend
    workdir: Path | None
    """Where to edit before the next `try_`."""
    brief: Path | None


@dataclass
class _Function:
    function: ProposerFunction
    repairs: bool = True

    def describe(self) -> str:
        return "a Python function"

    def propose(self, task: Task) -> Proposal:
        try:
            return plain_proposal(str(self.function(task) or ""))
        except (Exhausted, ProposerFailed, KeepgainError):
            raise
        except Exception as error:
            raise ProposerFailed(f"it raised {error!r}") from error


@contextmanager
def _session(
    study: StudyPath, proposer: ProposerFunction | None, grader: GraderFunction | None, target: TargetFunction | None
) -> Iterator[Session]:
    hooks = Hooks(proposer=_Function(proposer) if proposer else None, grader=grader, target=target)
    with open_session(find_place(Path(study) if study else None), hooks) as session, keeping_journal(session):
        if target and not isinstance(session.site.study.measure, CaseTable):
            raise InputError("A `target` answers cases, and this study's [measure] has no `cases`. Leave it out.")
        yield session


def _result(session: Session) -> Result:
    state, spend = session.state, read_spend(session.site.folder.calls(session.state.id))
    waiting = state.outcome is None
    return Result(
        run=state.id,
        state="waiting" if waiting else "finished",
        stop=state.stop,
        branch=state.branch,
        rule=str(state.memory.get("rule", state.terms.rule)),
        best=state.best,
        experiments=state.experiments,
        outcome=state.outcome,
        spend=Spend(spend["calls"], spend["uncertain"], spend["usd"]),
        workdir=session.site.workdir().path if waiting else None,
        brief=brief_path(session) if waiting else None,
    )


def _begin(session: Session, *, outside: bool, from_best: bool) -> Result:
    opening.require_no_open_run(session)
    opening.start(session, make_plan(session, outside=outside, from_best=from_best))
    driver.drive(session)
    return _result(session)


def run(
    study: StudyPath = None,
    *,
    proposer: ProposerFunction | None = None,
    grader: GraderFunction | None = None,
    target: TargetFunction | None = None,
    from_best: bool = False,
) -> Result:
    """Search and confirm. `proposer`, `grader` and `target` take the place of the study's."""
    with _session(study, proposer, grader, target) as session:
        if not session.proposers:
            raise InputError("The study has no [proposer]. Add one, or pass a function as `proposer`.")
        return _begin(session, outside=False, from_best=from_best)


def start(
    study: StudyPath = None,
    *,
    grader: GraderFunction | None = None,
    target: TargetFunction | None = None,
    from_best: bool = False,
) -> Result:
    """Begin a run in which the caller edits `workdir` and calls `try_`."""
    with _session(study, None, grader, target) as session:
        return _begin(session, outside=True, from_best=from_best)


def try_(
    study: StudyPath = None,
    *,
    hypothesis: str,
    builds_on: int | None = None,
    lesson: str = "",
    grader: GraderFunction | None = None,
    target: TargetFunction | None = None,
) -> Experiment:
    """Judge the edit in the working folder, which then holds the best again. It may build on an experiment."""
    with _session(study, None, grader, target) as session:
        opening.reopen(session)
        return try_edit(session, hypothesis, builds_on, lesson)


def finish(
    study: StudyPath = None, *, grader: GraderFunction | None = None, target: TargetFunction | None = None
) -> Result:
    """End the search, and confirm the best against the baseline."""
    with _session(study, None, grader, target) as session:
        opening.reopen(session)
        driver.drive(session, finishing=True)
        return _result(session)


def resume(
    study: StudyPath = None,
    *,
    proposer: ProposerFunction | None = None,
    grader: GraderFunction | None = None,
    target: TargetFunction | None = None,
) -> Result:
    """Go on with a run that was interrupted or blocked. Pass the functions that it began with."""
    with _session(study, proposer, grader, target) as session:
        opening.reopen(session)
        driver.drive(session)
        return _result(session)
