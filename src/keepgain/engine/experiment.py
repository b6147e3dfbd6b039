"""The steps of one experiment, which `loop.py` puts in order."""

import re
from dataclasses import asdict, replace

from keepgain.engine import branch
from keepgain.engine.cheats import flagged
from keepgain.engine.disclose import safe_reason
from keepgain.engine.effort import grant
from keepgain.engine.ideas import record_tried
from keepgain.engine.retries import Retries
from keepgain.engine.reviewer import reviewed
from keepgain.engine.session import Session
from keepgain.errors import Blocked
from keepgain.guards.base import Candidate
from keepgain.guards.dropped import dropped_guard
from keepgain.guards.repeat import repeat_guard
from keepgain.guards.rust_tests import rust_test_guards
from keepgain.guards.scope import scope_guard
from keepgain.guards.shadow import shadow_guard
from keepgain.measures.base import Bench, Failure
from keepgain.proposers.base import Proposal
from keepgain.store.files import canonical, sha256
from keepgain.store.objections import read_objections
from keepgain.store.records import Decision, Experiment, ExperimentRole, Stage
from keepgain.workspace.workdir import Edit

MAX_REPAIRS = 2
MAX_HYPOTHESIS = 300


class Overtaken(Exception):
    """The candidate won over a best that has been replaced since. Run it again, and it is tried on the new one."""


class Waiting(Exception):
    """The referee wants nothing of this candidate until others of its batch have been measured."""


def open_experiment(session: Session, role: ExperimentRole, proposer: str = "", *, base: str = "") -> Experiment:
    """Begin an experiment that must beat the best. It edits the best, or `base`: a version that passed the guards."""
    with session.ledger.lock:
        n, best = len(session.state.experiments) + 1, session.state.best
        session.ledger.append("open", n=n, parent=best, base=base or best, role=role, proposer=proposer or role)
        return session.state.experiment(n)


def submit(session: Session, experiment: Experiment, proposal: Proposal, edit: Edit, *, onto: str = "") -> Candidate:
    """Commit and record a candidate, which starts without samples. `onto` moves it to another version of the best."""
    repo, n = session.site.repo, experiment.n
    base, parent = onto or experiment.base, onto or experiment.parent
    words = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x1f\x7f-\x9f]", " ", proposal.hypothesis[:10_000]).split()
    hypothesis = " ".join(words)[:MAX_HYPOTHESIS] or "no description"
    commit = repo.commit(edit.tree, f"experiment: {hypothesis}", base)
    branch.pin(repo, session.state.id, n, commit)
    # Lines are counted against the parent: that is what a keep for simplicity must be simpler than.
    changes = edit.changes if base == parent else repo.changes(parent, commit)
    added, removed = sum(change.added for change in changes), sum(change.removed for change in changes)
    shrinks = removed > added and repo.growth(changes) < 0  # joining lines removes no code
    scratch = {"scratch": edit.scratch[:10]} if edit.scratch else {}
    session.ledger.append(
        "candidate",
        n=n,
        parent=parent,
        base=base,
        commit=commit,
        tree=edit.tree,
        hypothesis=hypothesis,
        data=proposal.data | scratch,
        added=added,
        removed=removed,
        removes_code=shrinks or experiment.role is ExperimentRole.ABLATION,
    )
    return Candidate(n, repo, base, commit, edit.tree, edit.changes)


def guard(session: Session, experiment: Experiment, candidate: Candidate) -> str | None:
    """The first guard's reason to refuse the candidate, if any has one."""
    guards = [scope_guard(session.site.scope), shadow_guard(session.site), *session.measure.guards(session.state)]
    guards += rust_test_guards(session.site.study)
    if experiment.role is not ExperimentRole.ABLATION:  # taking a change back may well return to an earlier version
        dropped = dropped_guard(read_objections(session.site.folder), experiment.parent)
        guards[1:1] = [dropped, repeat_guard(session.state)]
    return next(filter(None, (check(candidate) for check in guards)), None)


def replay_change(session: Session, old: str, new: str, onto: str) -> Edit | None:
    """The change from `old` to `new` as an edit of `onto`. None if the two conflict."""
    tree = session.site.repo.replay(old, new, onto)
    return Edit(tree, session.site.repo.changes(onto, tree), []) if tree else None


def rebase(session: Session, experiment: Experiment) -> bool:
    """Move all that sets the candidate apart from its parent onto the best. False if that decided the experiment."""
    assert experiment.commit
    best = session.state.best
    if (edit := replay_change(session, experiment.parent, experiment.commit, best)) is None:
        record(session, experiment, Decision("invalid", "it conflicts with a change that was kept meanwhile"))
        return False
    candidate = submit(session, experiment, Proposal(experiment.hypothesis, experiment.data), edit, onto=best)
    if refusal := guard(session, experiment, candidate):
        record(session, experiment, Decision("invalid", f"on top of a newer best, {refusal}"))
    return not refusal


def decide(session: Session, experiment: Experiment, bench: Bench, *, repairs: bool) -> Decision | None:
    """Measure the candidate and write its log. None if it crashed, and goes back to a proposer that `repairs`."""
    try:
        decision = compare(session, experiment, "search", bench)
    except Failure as failure:
        reason = safe_reason(session.site, failure)
        withheld = failure.reason if reason != failure.reason else ""
        _write_log(session, experiment.n, f"{failure.output}\n{withheld}".strip("\n"))
        if failure.verdict == "crash" and repairs and experiment.repairs < MAX_REPAIRS:
            session.ledger.append("crash", n=experiment.n, output=failure.output, reason=reason)
            return None
        return Decision(failure.verdict, reason)
    _write_log(session, experiment.n, bench.log)
    return reviewed(session, experiment, flagged(session.site, session.state, experiment, decision))


def compare(session: Session, experiment: Experiment, stage: Stage, bench: Bench) -> Decision:
    """Run the checks, and take the samples that the referee asks for until it decides. Raises `Failure`."""
    assert experiment.commit
    retries = Retries(session, bench, stage, experiment.parent, experiment.n)
    if not experiment.rounds:
        retries.vet(experiment.commit, keeping=False)
        grant(session, experiment, stage)
    while not isinstance(answer := session.measure.referee(session.state, experiment), Decision):
        if not answer:
            raise Waiting
        rival = next((draw.commit for draw in answer if draw.side == "baseline"), experiment.parent)
        name = f"{experiment.n}/{experiment.commit[:12]}/{len(experiment.rounds)}"
        Retries(session, bench, stage, rival, experiment.n).sample(name, answer)
    if answer.verdict == "keep":
        retries.vet(experiment.commit, keeping=True)
        retries.require_reliable(experiment.commit)
    return answer


def record(session: Session, experiment: Experiment, decision: Decision) -> None:
    """Record the verdict. A keep must be over the present best, and may need the owner's review."""
    with session.ledger.lock:
        if decision.verdict == "keep":
            if experiment.parent != session.state.best:
                raise Overtaken
            decision = _approved(session, experiment, decision)
        session.ledger.append("verdict", stage="search", n=experiment.n, decision=asdict(decision))
        if decision.verdict == "keep":
            branch.advance(session.site.repo, session.state)
        record_tried(session.site, session.state, experiment)


def _approved(session: Session, experiment: Experiment, keep: Decision) -> Decision:
    if not session.site.study.referee.review or experiment.approved:
        return keep
    if experiment.approved is None:
        session.ledger.note("review", n=experiment.n, commit=experiment.commit, reason=keep.reason)
        raise Blocked(
            f"Experiment {experiment.n} would be kept, and the study has `referee.review = true`. See it with "
            "`keepgain review`, then run `keepgain resume`."
        )
    return replace(keep, verdict="discard", reason="the owner turned it down", simpler=False, memory=None)


def _write_log(session: Session, n: int, text: str) -> None:
    if text:
        path = session.site.folder.log(session.state.id, n)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", encoding="utf-8", errors="replace")


def measure_best(session: Session) -> None:
    """Take the samples that the measure needs of the best before the next proposal."""
    state = session.state

    def take(bench: Bench) -> None:
        while draws := session.measure.of_best(state):
            name = sha256(canonical([asdict(draw) for draw in draws]))[:16]
            Retries(session, bench, "best", state.best).sample(name, draws)

    if session.measure.of_best(state):
        session.on_bench(take)
    if setup := session.measure.settled(state):
        session.ledger.append("setup", setup=setup)
        session.executor.refresh()
        session.reserve()
