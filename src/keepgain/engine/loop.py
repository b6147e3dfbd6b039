"""The loop: propose, guard, measure, decide, record; again, until a stop."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import takewhile

from keepgain.engine import official
from keepgain.engine.brief import write_brief
from keepgain.engine.disclose import output_of
from keepgain.engine.experiment import MAX_REPAIRS, Overtaken, know_the_best, open_experiment, record, settle, submit
from keepgain.engine.patience import LONGEST, require_room
from keepgain.engine.session import Session
from keepgain.engine.stops import MAX_FAILURES, Stop, next_proposer, stop_reason
from keepgain.errors import OverBudget
from keepgain.guards.base import Candidate
from keepgain.proposers.base import Exhausted, Proposer, ProposerFailed, Task
from keepgain.store.records import Decision, Experiment
from keepgain.workspace.git import GitError
from keepgain.workspace.workdir import Workdir


def climb(session: Session) -> None:
    """Make experiments until the search stops, beginning with any that were cut short."""
    try:
        stop = _search(session)
    except OverBudget as error:
        stop = error.ceiling, str(error).rstrip(".")
    session.ledger.append("stop", stop=stop[0], detail=stop[1])


def _search(session: Session) -> Stop:
    workers = session.site.study.parallel.workers
    idle = [session.site.workdir(f"work-{number}") for number in range(workers)]
    busy: dict[Future[None], tuple[Experiment, Workdir]] = {}
    unfinished = list(session.state.undecided.values())
    # Of winners that are tried on one best only the first can be kept, so they queue, and only the head is measured.
    overtaken: list[Experiment] = []
    # A lone worker stays on this thread, where Ctrl-C reaches a proposer that is a Python function.
    with ThreadPoolExecutor(workers) as pool:
        begin = pool.submit if workers > 1 else _at_once
        try:
            while True:
                turn: Experiment | Stop | None = None
                if overtaken and all(experiment is not overtaken[0] for experiment, _ in busy.values()):
                    turn = overtaken[0]
                elif len(overtaken) < workers:
                    turn = unfinished.pop(0) if unfinished else _next_experiment(session)
                if isinstance(turn, Experiment):
                    workdir = idle.pop()
                    busy[begin(_carry_out, session, turn, workdir)] = turn, workdir
                elif turn and not busy:
                    return turn
                block = not idle or not isinstance(turn, Experiment)
                for future in wait(busy, timeout=None if block else 0, return_when=FIRST_COMPLETED).done:
                    experiment, workdir = busy.pop(future)
                    idle.append(workdir)
                    at_head = bool(overtaken) and experiment is overtaken[0]
                    try:
                        future.result()
                        if at_head:
                            overtaken.pop(0)
                    except Overtaken:
                        if not at_head:
                            overtaken.append(experiment)
        except KeyboardInterrupt:
            session.halt()
            raise


def _at_once(work: Callable[..., None], *arguments: object) -> Future[None]:
    future: Future[None] = Future()
    work(*arguments)
    future.set_result(None)
    return future


def _next_experiment(session: Session) -> Experiment | Stop:
    official.submit_best(session)
    if stop := stop_reason(session):
        return stop
    if not isinstance(name := next_proposer(session), str):
        return name
    know_the_best(session)
    return stop_reason(session) or open_experiment(session, name)


def _carry_out(session: Session, experiment: Experiment, workdir: Workdir) -> None:
    proposer = session.proposers.get(experiment.proposer)
    repairs = proposer is not None and proposer.repairs
    while experiment.n in session.state.undecided:
        if experiment.commit and not experiment.crash:
            settle(session, experiment, repairs=repairs)
        elif candidate := _propose(session, proposer, experiment, workdir):
            settle(session, experiment, candidate, repairs=repairs)


def _propose(session: Session, proposer: Proposer | None, experiment: Experiment, workdir: Workdir) -> Candidate | None:
    """A first proposal, or the repair of a crash. None if there is nothing new to measure."""
    crash, crashed_tree = experiment.crash, experiment.tree
    workdir.reset(experiment.commit or experiment.parent)
    try:
        if proposer is None:
            raise Exhausted("it is no longer in the study")
        proposal = proposer.propose(_task(session, experiment, workdir))
        edit = workdir.take(experiment.parent)
    except (ProposerFailed, Exhausted, GitError) as error:
        if isinstance(error, ProposerFailed):
            require_room(workdir.root, str(error))
        if crash is not None:
            record(session, experiment, Decision("crash", crash.reason))
        elif isinstance(error, Exhausted):
            _withdraw(session, experiment, str(error) or "it has nothing left to try")
        else:
            record(session, experiment, Decision("crash", f"the proposer failed: {error}"))
            _rest_after_failure(session, experiment.proposer)
        return None
    if crash is not None:  # the experiment keeps its name; what the repair was is in the data
        data = experiment.data | proposal.data | {"repair": proposal.hypothesis[:300]}
        proposal = replace(proposal, hypothesis=experiment.hypothesis, data=data)
    if edit.scratch:
        proposal = replace(proposal, data=proposal.data | {"scratch": edit.scratch[:10]})
    candidate = submit(session, experiment, experiment.parent, edit.tree, edit.changes, proposal)
    if crash is None or edit.tree != crashed_tree:
        return candidate
    if experiment.repairs < MAX_REPAIRS:  # the same bytes would crash the same way
        session.ledger.append("crash", n=experiment.n, reason=crash.reason, output=crash.output)
    else:
        record(session, experiment, Decision("crash", crash.reason))
    return None


def _rest_after_failure(session: Session, proposer: str) -> None:
    """Pause if a proposer that used to work has failed, so that a short outage does not use up its three tries."""
    turns = [experiment for experiment in session.state.experiments if experiment.proposer == proposer]
    failures = len(list(takewhile(lambda turn: not turn.commit, reversed(turns))))
    if 0 < failures < min(len(turns), MAX_FAILURES):
        pause = min(session.seconds, LONGEST) / (20 if failures == 1 else 2)
        if session.stopping.wait(pause):
            raise KeyboardInterrupt


def _task(session: Session, experiment: Experiment, workdir: Workdir) -> Task:
    site, state, crash = session.site, session.state, None
    if experiment.crash is not None and experiment.commit:
        reason = experiment.crash.reason.partition("\n")[0]
        crash = f"{reason}\n{output_of(site, experiment.commit, experiment.crash.output)}"
    repair = experiment.repairs + 1 if crash else 0
    path = site.folder.brief(state.id, experiment.n, repair)
    # A resumed turn gets the brief that it had, so that its paid calls are recognised and not made again.
    if not path.exists() or not (brief := path.read_bytes().decode(errors="replace")):
        brief = write_brief(site, session.measure, state, experiment.n, crash)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(brief.encode(errors="replace"))
    copy = workdir.root.with_name("brief.md")  # a path that does not lead to the state
    copy.unlink(missing_ok=True)
    copy.write_bytes(brief.encode(errors="replace"))
    return Task(experiment.n, workdir.path, brief, copy, crash, repair, state, session.measure)


def _withdraw(session: Session, experiment: Experiment, reason: str) -> None:
    with session.ledger.lock:
        if experiment.proposer not in session.state.retired:
            session.ledger.append("retire", proposer=experiment.proposer, reason=reason)
        if experiment is session.state.experiments[-1]:
            session.ledger.append("withdraw", n=experiment.n)
        else:
            record(session, experiment, Decision("invalid", f"the proposer made no candidate: {reason}"))
