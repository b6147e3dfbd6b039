"""Does each kept change earn its place? The best without it is a candidate that removes code, and is judged as one."""

from dataclasses import asdict
from functools import partial

from keepgain.engine import branch
from keepgain.engine.disclose import safe_reason
from keepgain.engine.experiment import judge, know_the_best, open_experiment, settle, submit
from keepgain.engine.session import Session
from keepgain.measures.base import Failure
from keepgain.proposers.base import Proposal
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState


def kept_changes(state: RunState) -> list[Experiment]:
    """The keeps that are still in the best, newest first."""
    dropped = {experiment.data.get("without") for experiment in state.kept if experiment.proposer == "ablation"}
    return [kept for kept in reversed(state.kept) if kept.proposer != "ablation" and kept.n not in dropped]


def _without(session: Session, kept: Experiment) -> str | None:
    assert kept.commit
    return session.site.repo.replay(kept.commit, kept.parent, session.state.best)


def drop_idle(session: Session) -> dict[int, Decision | None]:
    """Try taking back each change, one after the other, as ordinary experiments. None: later changes build on it."""
    state, repo = session.state, session.site.repo
    found: dict[int, Decision | None] = {}
    if (last := state.experiments[-1:]) and last[0].proposer == "ablation" and not last[0].commit:
        session.ledger.append("withdraw", n=last[0].n)  # a kill came before its candidate
    for kept in kept_changes(state):
        trials = (trial for trial in state.experiments if trial.proposer == "ablation" and trial.data)
        trial = next((trial for trial in trials if trial.data["without"] == kept.n), None)
        if trial is None and (tree := _without(session, kept)):
            know_the_best(session)
            trial = open_experiment(session, "ablation")
            proposal = Proposal(f"take back experiment {kept.n}: {kept.hypothesis}", {"without": kept.n})
            submit(session, trial, state.best, tree, repo.changes(state.best, tree), proposal)
        if trial and not trial.decision:
            settle(session, trial)
        found[kept.n] = trial.decision if trial else None
    return found


def measure_each(session: Session) -> dict[int, Decision | None]:
    """The same trials, changing nothing."""
    state, repo = session.state, session.site.repo
    found: dict[int, Decision | None] = {}
    for kept in kept_changes(state):
        if kept.n not in state.ablations or state.ablations[kept.n].parent != state.best:
            if (tree := _without(session, kept)) is None:
                found[kept.n] = None
                continue
            commit = repo.commit(tree, f"ablation: without experiment {kept.n}", state.best)
            branch.pin(repo, state.id, kept.n, commit)
            session.ledger.append("ablate", n=kept.n, parent=state.best, commit=commit)
        if not (trial := state.ablations[kept.n]).decision:
            try:
                decision = session.on_bench(partial(judge, session, experiment=trial, stage="ablation"))
            except Failure as failure:
                decision = Decision(failure.verdict, safe_reason(session.site, failure))
            session.ledger.append("verdict", stage="ablation", n=kept.n, decision=asdict(decision))
        found[kept.n] = trial.decision
    return found
