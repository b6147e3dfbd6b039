"""Whether a kept change earns its place: the best is measured without it.

An ablation judges that version as a simplification. A second look adds what it finds to a doubtful keep's own evidence.
"""

from dataclasses import asdict
from functools import partial

from keepgain.engine import branch
from keepgain.engine.disclose import safe_reason
from keepgain.engine.effort import doubtful_keeps, seconds_left
from keepgain.engine.experiment import compare, measure_best, open_experiment, replay_change, submit
from keepgain.engine.loop import run_experiment
from keepgain.engine.session import Session
from keepgain.measures.base import Failure
from keepgain.proposers.base import Proposal
from keepgain.store.files import Json
from keepgain.store.records import Decision, Experiment, ExperimentRole
from keepgain.workspace.workdir import Edit


def _without(session: Session, kept: Experiment) -> Edit | None:
    assert kept.commit
    return replay_change(session, kept.commit, kept.parent, session.state.best)


def _take_back(session: Session, kept: Experiment, why: str, data: Json) -> Experiment | None:
    """Try the best without a keep, as an ordinary experiment. None: later changes build on it."""
    if (edit := _without(session, kept)) is None:
        return None
    measure_best(session)
    trial = open_experiment(session, ExperimentRole.ABLATION)
    submit(session, trial, Proposal(f"{why} experiment {kept.n}: {kept.hypothesis}", {"without": kept.n} | data), edit)
    run_experiment(session, trial)
    return trial


def _trials(session: Session) -> list[Experiment]:
    """The attempts so far to take a keep back. One that a kill cut short is decided first."""
    trials = [trial for trial in session.state.experiments if trial.role is ExperimentRole.ABLATION]
    for trial in trials:
        run_experiment(session, trial)
    return [trial for trial in trials if trial.commit]


def look_again(session: Session) -> None:
    """Measure each doubtful keep afresh while there is time, and take back those that do not hold."""
    _trials(session)
    # The newest go first: once one is taken back, an older one that it was built on may come free.
    for kept in sorted(doubtful_keeps(session.state), key=lambda kept: -kept.n):
        if seconds_left(session) != 0:
            _take_back(session, kept, "second look, without", {"second_look": True})


def drop_idle(session: Session) -> dict[int, Decision | None]:
    """Try taking back each change, the newest first. None: later changes build on it."""
    changes = session.state.standing[::-1]
    found = {trial.data["without"]: trial.decision for trial in _trials(session) if not trial.looks_again}
    for kept in changes:
        if kept.n not in found and (trial := _take_back(session, kept, "take back", {})):
            found[kept.n] = trial.decision
    return {kept.n: found.get(kept.n) for kept in changes}


def measure_each(session: Session) -> dict[int, Decision | None]:
    """Make the same comparisons, and change nothing."""
    return {kept.n: _measure_without(session, kept) for kept in reversed(session.state.standing)}


def _measure_without(session: Session, kept: Experiment) -> Decision | None:
    state, repo = session.state, session.site.repo
    if kept.n not in state.ablations or state.ablations[kept.n].parent != state.best:
        if (edit := _without(session, kept)) is None:
            return None
        commit = repo.commit(edit.tree, f"ablation: without experiment {kept.n}", state.best)
        branch.pin(repo, state.id, kept.n, commit)
        session.ledger.append("ablate", n=kept.n, parent=state.best, commit=commit)
    trial = state.ablations[kept.n]
    if not trial.decision:
        try:
            decision = session.on_bench(partial(compare, session, trial, "ablation"))
        except Failure as failure:
            decision = Decision(failure.verdict, safe_reason(session.site, failure))
        session.ledger.append("verdict", stage="ablation", n=kept.n, decision=asdict(decision))
    return trial.decision
