"""Ablation: whether each kept change earns its place. The best without it is judged as a simplification."""

from dataclasses import asdict
from functools import partial

from keepgain.engine import branch
from keepgain.engine.disclose import safe_reason
from keepgain.engine.experiment import compare, measure_best, open_experiment, replay_change, submit
from keepgain.engine.loop import run_experiment
from keepgain.engine.session import Session
from keepgain.measures.base import Failure
from keepgain.proposers.base import Proposal
from keepgain.store.records import Decision, Experiment, ExperimentRole
from keepgain.store.state import RunState
from keepgain.workspace.workdir import Edit


def kept_changes(state: RunState) -> list[Experiment]:
    """The keeps that are still in the best, newest first."""
    dropped = {kept.data.get("without") for kept in state.kept if kept.role is ExperimentRole.ABLATION}
    return [kept for kept in reversed(state.kept) if kept.role is not ExperimentRole.ABLATION and kept.n not in dropped]


def _without(session: Session, kept: Experiment) -> Edit | None:
    assert kept.commit
    return replay_change(session, kept.commit, kept.parent, session.state.best)


def drop_idle(session: Session) -> dict[int, Decision | None]:
    """Try taking back each change, one after the other, as ordinary experiments. None: later changes build on it."""
    changes = kept_changes(session.state)
    found: dict[int, Decision | None] = {}
    for trial in list(session.state.experiments):
        if trial.role is ExperimentRole.ABLATION:
            run_experiment(session, trial)  # a kill may have cut it short
            if trial.commit:
                found[trial.data["without"]] = trial.decision
    for kept in changes:
        if kept.n not in found and (edit := _without(session, kept)):
            measure_best(session)
            trial = open_experiment(session, ExperimentRole.ABLATION)
            proposal = Proposal(f"take back experiment {kept.n}: {kept.hypothesis}", {"without": kept.n})
            submit(session, trial, proposal, edit)
            run_experiment(session, trial)
            found[kept.n] = trial.decision
    return {kept.n: found.get(kept.n) for kept in changes}


def measure_each(session: Session) -> dict[int, Decision | None]:
    """Make the same comparisons, and change nothing."""
    return {kept.n: _measure_without(session, kept) for kept in kept_changes(session.state)}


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
