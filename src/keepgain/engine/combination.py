"""Tries near misses together, as an ordinary experiment that needs no proposer."""

from functools import lru_cache

from keepgain.engine.experiment import measure_best, open_experiment, submit
from keepgain.engine.lessons import with_files
from keepgain.engine.second_step import edits_freely
from keepgain.engine.session import Session
from keepgain.engine.stops import stop_reason
from keepgain.proposers.base import Proposal
from keepgain.referee.combination import Lead, is_full, worth_trying
from keepgain.store.near_misses import ancestry, open_near_misses
from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.wording import abridge
from keepgain.workspace.merge import merged
from keepgain.workspace.workdir import Edit

_CONSIDERED = 8
_OUT_OF_IDEAS = ("plateau", "proposer")
"""Stops that leave the budget unspent."""

# Near misses that conflict are looked at again before each experiment.
_merged = lru_cache(maxsize=256)(merged)


def open_combination(session: Session, *, finishing: bool = False) -> Experiment | None:
    """Open an experiment of near misses together, if some are worth it and the budget has room."""
    state, repo = session.state, session.site.repo
    if len(waiting := _waiting(session)) < 2:
        return None
    stop = stop_reason(session)
    if (stop and stop[0] not in _OUT_OF_IDEAS) or (room := _room(session)) < 1:
        return None
    ending = finishing or stop is not None or room < 2
    if not _worth_trying(state, waiting, ending):
        return None
    best = state.best
    members, tree = _fitting(session, waiting, best)
    if tree in state.trees or not _worth_trying(state, members, ending):
        return None
    measure_best(session)
    edit, numbers = Edit(tree, repo.changes(best, tree), []), sorted(member.n for member in members)
    said = " + ".join(abridge(state.experiment(n).hypothesis, 240 // len(numbers)) for n in numbers)
    proposal = Proposal(f"Combine experiments {', '.join(map(str, numbers))}: {said}", {"combines": numbers})
    experiment = open_experiment(session, ExperimentRole.COMBINATION)
    submit(session, experiment, with_files(proposal, edit), edit, onto=best)
    return experiment


def _waiting(session: Session) -> list[Experiment]:
    """The promising near misses that have been in no combination. One that is a near miss itself may join the next."""
    state = session.state
    if not session.site.study.measure.combines(state.terms.rule_version):
        return []
    found = [one for one in open_near_misses(state) if _lead(one).promising and edits_freely(session.measure, one)]
    since = state.experiments[min((one.n for one in found), default=len(state.experiments)) :]
    combined = {n for later in since for n in later.data.get("combines", ())}
    return [one for one in found if one.n not in combined][:_CONSIDERED]


def _fitting(session: Session, waiting: list[Experiment], best: str) -> tuple[list[Experiment], str]:
    """Put each on the best in turn, but for one that conflicts or adds nothing. Gives those, and their tree."""
    state, repo = session.state, session.site.repo
    members: list[Experiment] = []
    tree = repo.tree(best)
    for one in waiting:
        assert one.commit
        if is_full([_lead(member) for member in members], _least_gain(state)):
            break
        if any(ancestry(state, one.n) & ancestry(state, other.n) for other in members):
            continue
        if (joined := _merged(repo, one.parent, one.commit, tree)) and joined != tree:
            members.append(one)
            tree = joined
    return members, tree


def _lead(experiment: Experiment) -> Lead:
    decision = experiment.decision
    assert decision
    return Lead.of(decision.gain or 0.0, decision.low, decision.high)


def _worth_trying(state: RunState, members: list[Experiment], ending: bool) -> bool:
    return worth_trying([_lead(member) for member in members], _least_gain(state), ending=ending)


def _least_gain(state: RunState) -> float:
    """The smallest gain that the rule keeps, where it has such a limit."""
    calibration = state.read(CommandTerms).calibration or {}
    return float(calibration["min_gain"] if calibration.get("stated") else calibration.get("negligible", 0.0))


def _room(session: Session) -> float:
    """How many more experiments the budget holds, if each takes as long as those so far."""
    state, limit = session.state, session.site.study.budget.experiments
    room = float(limit - len(state.experiments) if limit else "inf")
    if left := session.site.receipts.time_left():
        usual = max(state.seconds() / len(state.experiments), 1e-3)
        room = min(room, (left.seconds - state.terms.confirm_seconds) / usual)
    return room
