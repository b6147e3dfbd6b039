"""One experiment: its candidate is recorded, guarded, measured and decided."""

import re
from dataclasses import asdict, replace
from functools import partial

from keepgain.engine import branch
from keepgain.engine.disclose import safe_reason
from keepgain.engine.ideas import record_tried
from keepgain.engine.retries import Retries
from keepgain.engine.session import Session
from keepgain.errors import Blocked
from keepgain.guards.base import Candidate
from keepgain.guards.repeat import repeat_guard
from keepgain.guards.scope import scope_guard
from keepgain.measures.base import Bench, Failure
from keepgain.proposers.base import Proposal
from keepgain.store.files import canonical, sha256
from keepgain.store.records import Decision, Experiment, Stage
from keepgain.workspace.git import Change

MAX_REPAIRS = 2
MAX_HYPOTHESIS = 300


class Overtaken(Exception):
    """The candidate won over a best that has been replaced since. Settle it again, and it is tried on the new one."""


def open_experiment(session: Session, proposer: str) -> Experiment:
    with session.ledger.lock:
        n = len(session.state.experiments) + 1
        session.ledger.append("open", n=n, parent=session.state.best, proposer=proposer)
        return session.state.experiment(n)


def submit(
    session: Session, experiment: Experiment, parent: str, tree: str, changes: list[Change], proposal: Proposal
) -> Candidate:
    """Commit a candidate, and record it. One that replaces an earlier one starts without samples."""
    repo, n = session.site.repo, experiment.n
    words = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x1f\x7f-\x9f]", " ", proposal.hypothesis[:10_000]).split()
    hypothesis = " ".join(words)[:MAX_HYPOTHESIS] or "no description"
    commit = repo.commit(tree, f"experiment: {hypothesis}", parent)
    branch.pin(repo, session.state.id, n, commit)
    added, removed = sum(change.added for change in changes), sum(change.removed for change in changes)
    # Joining lines removes no code, so the files must shrink too.
    removes_code = experiment.proposer == "ablation" or (removed > added and repo.growth(changes) < 0)
    session.ledger.append(
        "candidate",
        **{"n": n, "parent": parent, "commit": commit, "tree": tree, "hypothesis": hypothesis, "data": proposal.data},
        **{"added": added, "removed": removed, "removes_code": removes_code},
    )
    return Candidate(n, repo, parent, commit, tree, changes)


def settle(
    session: Session, experiment: Experiment, candidate: Candidate | None = None, *, repairs: bool = False
) -> None:
    """Take a recorded candidate to its verdict, or if it crashes and `repairs` are left, back to its proposer."""
    assert experiment.commit and experiment.tree
    repo = session.site.repo
    if candidate is None:
        changes = repo.changes(experiment.parent, experiment.commit)
        candidate = Candidate(experiment.n, repo, experiment.parent, experiment.commit, experiment.tree, changes)
    if refusal := _refusal(session, experiment, candidate):
        record(session, experiment, Decision("invalid", refusal))
    else:
        session.on_bench(partial(_on_bench, session, experiment, repairs))


def _refusal(session: Session, experiment: Experiment, candidate: Candidate) -> str | None:
    state = session.state
    guards = [scope_guard(session.site.scope), *session.measure.guards(state)]
    if experiment.proposer != "ablation":  # taking a change back may well return to an earlier version
        guards.insert(1, repeat_guard(state))
    return next((reason for guard in guards if (reason := guard(candidate))), None)


def _on_bench(session: Session, experiment: Experiment, repairs: bool, bench: Bench) -> None:
    """The bench is held until the verdict is recorded, so with one bench no candidate is measured on an old best."""
    if experiment.parent != session.state.best and not _rebase(session, experiment):
        return
    try:
        decision = judge(session, bench, experiment, "search")
    except Failure as failure:
        reason = safe_reason(session.site, failure)
        withheld = failure.reason if reason != failure.reason else ""
        write_log(session, experiment.n, f"{failure.output}\n{withheld}".strip("\n"))
        if failure.verdict == "crash" and repairs and experiment.repairs < MAX_REPAIRS:
            session.ledger.append("crash", n=experiment.n, output=failure.output, reason=reason)
            return
        decision = Decision(failure.verdict, reason)
    else:
        write_log(session, experiment.n, bench.log)
    with session.ledger.lock:
        if decision.verdict == "keep" and experiment.parent != session.state.best:
            raise Overtaken
        record(session, experiment, _reviewed(session, experiment, decision))


def judge(session: Session, bench: Bench, experiment: Experiment, stage: Stage) -> Decision:
    assert experiment.commit
    retries = Retries(session, bench, stage, experiment.parent, experiment.n)
    if not experiment.rounds:
        retries.vet(experiment.commit, keeping=False)
    while not isinstance(answer := session.measure.referee(session.state, experiment), Decision):
        name = f"{experiment.n}/{experiment.commit[:12]}/{len(experiment.rounds)}"
        retries.sample(name, answer)
    if answer.verdict == "keep":
        retries.vet(experiment.commit, keeping=True)
        retries.require_reliable(experiment.commit)
    return answer


def _rebase(session: Session, experiment: Experiment) -> bool:
    """Put the candidate on the present best. False if that decided the experiment."""
    assert experiment.commit
    repo, best = session.site.repo, session.state.best
    if (tree := repo.replay(experiment.parent, experiment.commit, best)) is None:
        record(session, experiment, Decision("invalid", "it conflicts with a change that was kept meanwhile"))
        return False
    proposal = Proposal(experiment.hypothesis, experiment.data)
    candidate = submit(session, experiment, best, tree, repo.changes(best, tree), proposal)
    if refusal := _refusal(session, experiment, candidate):
        record(session, experiment, Decision("invalid", f"on top of a newer best, {refusal}"))
    return not refusal


def _reviewed(session: Session, experiment: Experiment, decision: Decision) -> Decision:
    if decision.verdict != "keep" or not session.site.study.referee.review or experiment.approved:
        return decision
    if experiment.approved is None:
        session.ledger.note("review", n=experiment.n, commit=experiment.commit, reason=decision.reason)
        raise Blocked(
            f"Experiment {experiment.n} would be kept, and the study has `referee.review = true`. See it with "
            "`keepgain review`, then run `keepgain resume`."
        )
    return replace(decision, verdict="discard", reason="the owner turned it down", simpler=False, memory=None)


def record(session: Session, experiment: Experiment, decision: Decision) -> None:
    with session.ledger.lock:
        session.ledger.append("verdict", stage="search", n=experiment.n, decision=asdict(decision))
        if decision.verdict == "keep":
            branch.advance(session.site.repo, session.state)
        record_tried(session.site, session.state, experiment)


def write_log(session: Session, n: int, text: str) -> None:
    if text:
        path = session.site.folder.log(session.state.id, n)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", encoding="utf-8", errors="replace")


def know_the_best(session: Session) -> None:
    """Take what the measure wants to know of the best before the next proposal."""

    def take(bench: Bench) -> None:
        while draws := session.measure.of_best(state):
            name = sha256(canonical([asdict(draw) for draw in draws]))[:16]
            Retries(session, bench, "best", state.best).sample(name, draws)

    state = session.state
    if session.measure.of_best(state):
        session.on_bench(take)
    if setup := session.measure.settled(state):
        session.ledger.append("setup", setup=setup)
        session.executor.refresh()
        session.reserve()
