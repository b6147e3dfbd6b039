"""A search in batches: several candidates are proposed from one best, and then measured together, round by round.

The measure's referee says who goes on, and makes a candidate wait until its siblings have caught up.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from keepgain.engine.experiment import Overtaken, Waiting, decide, guard, measure_best, rebase, record, submit
from keepgain.engine.proposal import propose
from keepgain.engine.session import Session
from keepgain.engine.stops import Stop, since_keep
from keepgain.engine.workers import Turn, run_workers
from keepgain.errors import OverBudget
from keepgain.guards.base import Candidate
from keepgain.measures.base import Bench
from keepgain.proposers.base import Proposal, Proposer
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState
from keepgain.workspace.merge import merged
from keepgain.workspace.workdir import Edit


def search_in_batches(
    session: Session, workers: int, next_turn: Callable[[], Turn], proposers: Mapping[str, Proposer]
) -> Stop | None:
    """Fill a batch and judge it, again and again, until `next_turn` has no experiment and none is undecided."""
    state = session.state

    def prepare(experiment: Experiment, worker: int) -> None:
        _prepare(session, experiment, proposers.get(experiment.proposer), worker)

    def fill(began: float) -> Turn:
        return None if _is_full(session, began) else next_turn()

    while True:
        if not _running(state):
            try:
                stop = run_workers(session, workers, partial(fill, session.seconds), prepare)
            except OverBudget:  # answers may cost less than the next proposal would
                _judge(session, workers, proposers)
                raise
            if not state.undecided:
                return stop
        _judge(session, workers, proposers)


def _running(state: RunState) -> list[Experiment]:
    """The members of the present batch that are still in it."""
    return [each for each in list(state.undecided.values()) if state.is_in_batch(each)]


def _is_full(session: Session, began: float) -> bool:
    """Whether the batch should be judged before another candidate is proposed."""
    state, plateau = session.state, session.site.study.budget.plateau
    if not (waiting := len(state.undecided)):
        return False
    if state.takes_tries or (plateau and since_keep(state, plateau) + waiting >= plateau):
        return True
    if (left := session.site.receipts.time_left()) and left.seconds < session.seconds - began:
        return True
    return waiting >= batch_size(state)


def batch_size(state: RunState) -> int:
    """The size of the next batch.

    Batches start small, since early gains are many and build on each other, and grow to half of the experiments so far.
    A proposer that repeats a sibling needs a verdict to think of something else, so each repeat halves the size.
    """
    decided = len(state.experiments) - len(state.undecided)
    size = min(max(decided // 2, state.terms.first_batch), state.terms.batch)
    return max(size >> sum(_repeats_a_sibling(state, each) for each in state.experiments), 1)


def _repeats_a_sibling(state: RunState, experiment: Experiment) -> bool:
    first = state.trees.get(experiment.tree or "", 0)
    if first in (0, experiment.n) or experiment.verdict != "invalid":
        return False
    sibling = state.experiment(first)
    return sibling.verdict != "invalid" and (sibling.decided is None or sibling.decided > experiment.opened)


def _prepare(session: Session, experiment: Experiment, proposer: Proposer | None, worker: int) -> None:
    """Get the experiment a candidate that has passed the guards and stands on the best, or else its verdict."""
    state = session.state
    while state.undecided.get(experiment.n) is experiment:
        if (candidate := propose(session, experiment, proposer, worker)) is None:
            continue
        if refusal := guard(session, experiment, candidate):
            record(session, experiment, Decision("invalid", refusal))
        elif experiment.parent == state.best or _carry_over(session, experiment) or rebase(session, experiment):
            return


def _judge(session: Session, workers: int, proposers: Mapping[str, Proposer]) -> None:
    """Take the present batch, or a new one of the candidates that wait, to its verdicts."""
    state = session.state

    def take_turn(experiment: Experiment, _worker: int) -> None:
        if state.is_in_batch(experiment):
            proposer = proposers.get(experiment.proposer)
            session.on_bench(partial(_measure, session, experiment, proposer is not None and proposer.repairs))

    def play() -> None:
        while _running(state):
            run_workers(session, workers, lambda: None, take_turn)

    if not _running(state):
        _begin_batch(session)
    # What a winner must still pass has a reserve, so that the end of the budget cannot cost the keep.
    reserve = session.measure.cost_of_keeping(state)
    if not any(reserve) or not _play_within(session, play, reserve):
        _play_within(session, play, (0, 0.0))


def _begin_batch(session: Session) -> None:
    state = session.state
    ready = [each for each in state.undecided.values() if each.commit and not each.crash and each.parent == state.best]
    take_backs = [each for each in ready if each.wins_ties]  # one of those is judged by itself
    if ready:
        measure_best(session)
        session.ledger.append("batch", members=[each.n for each in take_backs[:1] or ready])


def _play_within(session: Session, play: Callable[[], None], reserve: tuple[int, float]) -> bool:
    """Play a batch on the budget less `reserve`. If that ends first, crown the leader and raise `OverBudget`.

    False if there is no leader yet, and the reserve may as well go to further rounds.
    """
    hold = partial(session.site.receipts.hold_more, purpose="keep")
    hold(*reserve)
    try:
        play()
    except OverBudget:
        hold(0, 0.0)
        if session.measure.has_leader(session.state, running := _running(session.state)):
            session.ledger.append("cut", members=[each.n for each in running])
            with suppress(OverBudget):
                play()
        elif any(reserve):
            return False
        raise
    finally:
        hold(0, 0.0)
    return True


def _measure(session: Session, experiment: Experiment, repairs: bool, bench: Bench) -> None:
    """Measure a candidate until it must wait for its siblings, or has its verdict."""
    with suppress(Waiting):
        decision = decide(session, experiment, bench, repairs=repairs)
        goes_on = decision and decision.detail.get("runner_up") and not session.state.batches[experiment.n].cut
        if decision and not (goes_on and _carry_over(session, experiment)):
            try:
                record(session, experiment, decision)
            except Overtaken:  # the owner has dropped a keep meanwhile
                rebase(session, experiment)


def _carry_over(session: Session, experiment: Experiment) -> bool:
    """Put a candidate's change on the best, for the next batch. False if it does not fit there."""
    repo, best = session.site.repo, session.state.best
    assert experiment.commit
    if "examples" in experiment.data and best != experiment.parent:
        return False  # two lists of examples do not add up line by line; their proposer joins them itself
    if (tree := merged(repo, experiment.parent, experiment.commit, best)) is None:
        return False
    edit = Edit(tree, repo.changes(best, tree), [])
    trial = repo.commit(tree, "a candidate, carried over", best)
    if guard(session, experiment, Candidate(experiment.n, repo, best, trial, tree, edit.changes)):
        return False
    submit(session, experiment, Proposal(experiment.hypothesis, experiment.data), edit, onto=best)
    return True
