"""A proposer's turn: its brief, its edit, and what happens when it makes none."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from keepgain.engine.brief import write_brief
from keepgain.engine.disclose import output_of
from keepgain.engine.experiment import MAX_REPAIRS, record, submit
from keepgain.engine.lessons import with_files
from keepgain.engine.patience import LONGEST, require_room
from keepgain.engine.second_step import bring_back, on_top_of
from keepgain.engine.session import Session
from keepgain.engine.stops import MAX_FAILURES
from keepgain.errors import InputError
from keepgain.guards.base import Candidate
from keepgain.proposers.base import Exhausted, Proposal, Proposer, ProposerFailed, Task
from keepgain.store.records import Decision, Experiment
from keepgain.workspace.git import GitError
from keepgain.workspace.workdir import Workdir


def propose(session: Session, experiment: Experiment, proposer: Proposer | None, worker: int) -> Candidate | None:
    """The candidate to measure: the recorded one, a first proposal, or a repair. None if the turn brought none."""
    repo, crash, crashed_tree = session.site.repo, experiment.crash, experiment.tree
    if experiment.commit and experiment.tree and not crash:
        changes = repo.changes(experiment.base, experiment.commit)
        return Candidate(experiment.n, repo, experiment.base, experiment.commit, experiment.tree, changes)
    if proposer is None:
        _give_up(session, experiment, "the search ended before it was proposed")
        return None
    workdir = session.site.workdir(f"work-{worker}", confined=not session.hooks.proposer)
    workdir.reset(experiment.commit or experiment.base)
    try:
        task = _task(session, experiment, workdir)
        proposal = proposer.propose(task)
        if proposal.builds_on and not crash:
            proposal = _second_step(session, proposer, task, proposal, workdir)
        edit = workdir.take(experiment.base)
    except (ProposerFailed, Exhausted, GitError) as error:
        if isinstance(error, ProposerFailed):
            require_room(workdir.root, str(error))
        _turn_failed(session, experiment, error)
        return None
    if crash:  # the experiment keeps its name; what the repair was is in the data
        data = experiment.data | proposal.data | {"repair": proposal.hypothesis[:300]}
        proposal = replace(proposal, hypothesis=experiment.hypothesis, data=data)
    candidate = submit(session, experiment, with_files(proposal, edit), edit)
    if not crash or edit.tree != crashed_tree:
        return candidate
    if experiment.repairs < MAX_REPAIRS:  # the same bytes would crash the same way
        session.ledger.append("crash", n=experiment.n, reason=crash.reason, output=crash.output)
    else:
        record(session, experiment, Decision("crash", crash.reason))
    return None


def _task(session: Session, experiment: Experiment, workdir: Workdir) -> Task:
    site, state, crash = session.site, session.state, None
    if experiment.crash is not None and experiment.commit:
        reason = experiment.crash.reason.partition("\n")[0]
        crash = f"{reason}\n{output_of(site, experiment.commit, experiment.crash.output)}"
    repair = experiment.repairs + 1 if crash else 0
    path = site.folder.brief(state.id, experiment.n, repair)
    # A resumed turn gets the brief that it had, so that its paid calls are recognised and not made again.
    brief = path.read_bytes().decode(errors="replace") if path.exists() else ""
    if not brief:
        brief = write_brief(site, session.measure, state, experiment.n, crash)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(brief.encode(errors="replace"))
    copy = workdir.root.with_name("brief.md")  # a path that does not lead to the state
    _put_brief(copy, brief)
    return Task(experiment.n, workdir.path, brief, copy, crash, repair, state, session.measure)


def _second_step(session: Session, proposer: Proposer, task: Task, asked: Proposal, workdir: Workdir) -> Proposal:
    """Bring back the experiment that the proposer builds on. If it has made no edit yet, it gets another turn."""
    assert asked.builds_on
    has_edit = bool(workdir.take(task.state.experiment(task.n).base).changes)
    try:
        bring_back(session.site, session.state, asked.builds_on, workdir)
    except InputError as error:
        if has_edit:  # it is paid for, and may stand alone
            return asked
        raise ProposerFailed(str(error)) from None
    first = session.state.experiment(asked.builds_on)
    if has_edit:
        return on_top_of(first, asked)
    brief = session.site.render("second_step.md.j2", brief=task.brief, n=first.n, hypothesis=first.hypothesis)
    _put_brief(task.brief_file, brief)
    second = proposer.propose(replace(task, brief=brief, builds_on=first.n))
    receipts = [*asked.data.get("receipts", ()), *second.data.get("receipts", ())]
    data = asked.data | second.data | ({"receipts": receipts} if receipts else {})
    return on_top_of(first, replace(second, data=data))


def _put_brief(path: Path, brief: str) -> None:
    path.unlink(missing_ok=True)
    path.write_bytes(brief.encode(errors="replace"))


def _turn_failed(session: Session, experiment: Experiment, error: Exception) -> None:
    if experiment.crash:
        record(session, experiment, Decision("crash", experiment.crash.reason))
    elif isinstance(error, Exhausted):
        reason = str(error) or "it has nothing left to try"
        with session.ledger.lock:
            if experiment.proposer not in session.state.retired:
                session.ledger.append("retire", proposer=experiment.proposer, reason=reason)
            _give_up(session, experiment, f"the proposer made no candidate: {reason}")
    else:
        record(session, experiment, Decision("crash", f"the proposer failed: {error}"))
        _pause_after_failure(session, experiment.proposer)


def _give_up(session: Session, experiment: Experiment, reason: str) -> None:
    """End an experiment that gets no further candidate. The newest, if it never had one, counts as no experiment."""
    with session.ledger.lock:
        if experiment.crash:
            record(session, experiment, Decision("crash", experiment.crash.reason))
        elif experiment is session.state.experiments[-1]:
            session.ledger.append("withdraw", n=experiment.n)
        else:
            record(session, experiment, Decision("invalid", reason))


def _pause_after_failure(session: Session, proposer: str) -> None:
    """Pause if a proposer that used to work has failed, so that a short outage does not use up its three tries."""
    turns = [experiment for experiment in session.state.experiments if experiment.proposer == proposer]
    failures = len(list(takewhile(lambda turn: not turn.commit, reversed(turns))))
    if 0 < failures < min(len(turns), MAX_FAILURES):
        pause = min(session.seconds, LONGEST) / (20 if failures == 1 else 2)
        if session.stopping.wait(pause):
            raise KeyboardInterrupt
