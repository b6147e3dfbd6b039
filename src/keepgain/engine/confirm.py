"""The confirmation, once per run, and the result file."""

from dataclasses import asdict, replace
from functools import partial

from keepgain import archive
from keepgain.engine import branch
from keepgain.engine.accidents import accident_notes
from keepgain.engine.cheats import cheat_notes
from keepgain.engine.disclose import safe_reason
from keepgain.engine.family import under_raised_bar
from keepgain.engine.retries import Retries
from keepgain.engine.reviewer import unreviewed_notes
from keepgain.engine.session import Session
from keepgain.engine.stops import MAX_FAILURES
from keepgain.errors import OverBudget
from keepgain.measures.base import STOPS_THAT_FAIL, Bench, Failure
from keepgain.models import describe_adaptations
from keepgain.store.files import Json, canonical, read_json, sha256, write_json
from keepgain.store.records import Outcome
from keepgain.store.spend import inventory, read_spend
from keepgain.store.state import RunState
from keepgain.workspace.site import Site

RESULT_FORMAT = 1


def confirm(session: Session) -> None:
    """Record the plan, carry out what is left of it, and record the outcome."""
    state = session.state
    if state.plan is None:
        rounds = session.measure.confirmation(state)
        session.ledger.append("confirm", candidate=state.best, plan=[list(map(asdict, draws)) for draws in rounds])
    session.reserve()
    outcome = None
    if state.plan:
        session.executor.refresh()
        try:
            session.on_bench(partial(_take_samples, session))
        except Failure as failure:
            reason = safe_reason(session.site, failure)
            outcome = Outcome("unconfirmed", f"the best failed in the confirmation: {reason}")
    if outcome is None and session.measure.follow_up(state):
        session.on_bench(partial(_follow_up, session))
    outcome = outcome or under_raised_bar(state, session.measure.conclude(state))
    if cause := _why_nothing_was_measured(state):
        outcome = replace(outcome, reason=cause, detail=outcome.detail | {"failed": True})
    adaptations = describe_adaptations(session.site.folder.calls(state.id))
    doubts = [*cheat_notes(session.site, state, outcome.gain), *unreviewed_notes(session)]
    close_run(session, replace(outcome, notes=[*doubts, *outcome.notes, *accident_notes(state), *adaptations]))


def _take_samples(session: Session, bench: Bench) -> None:
    state = session.state
    retries = Retries(session, bench, "confirm", state.baseline)
    for keeping in (False, True):
        retries.vet(state.best, keeping=keeping)
    while state.plan and not session.measure.is_confirmation_over(state):
        taken = len(state.confirmation)
        retries.sample(str(taken), state.plan[taken])
    retries.take("stress", session.measure.stress_draws(state))
    retries.require_reliable(state.best)
    Retries(session, bench, "search", state.baseline).require_no_new_crash(state.best)


def _follow_up(session: Session, bench: Bench) -> None:
    state, retries = session.state, Retries(session, bench, "confirm", session.state.baseline)
    try:
        while draws := session.measure.follow_up(state):
            retries.sample(f"follow-up/{len(state.follow_up)}", draws, follow_up=True)
    except OverBudget:
        if session.measure.needs_follow_up(state):
            raise


def _why_nothing_was_measured(state: RunState) -> str | None:
    """Why the run is a failure, if it is: it made experiments or had to stop, and no change got a score."""
    if state.best != state.baseline or any(each.verdict in ("noise", "discard") for each in state.experiments):
        return None
    if state.stop in STOPS_THAT_FAIL:
        return state.stop_detail
    decisions = [each.decision for each in state.experiments if each.decision]
    refused = any(decision.verdict == "invalid" for decision in decisions)
    if not decisions or (refused and len(decisions) < MAX_FAILURES):
        return None  # That a guard or check turns down one or two changes is an ordinary result.
    reason = " ".join(decisions[-1].reason.split())[:400]
    return f"every experiment crashed or was invalid; the last time, {reason}"


def close_run(session: Session, outcome: Outcome) -> None:
    session.ledger.append("outcome", outcome=asdict(outcome))
    write_result(session)


def complete_result(session: Session) -> None:
    """Write what follows the outcome, if a kill or a full disk came in between."""
    pending = session.site.folder.pending
    if pending.exists() and read_json(pending).get("runId") == session.state.id:
        write_result(session)


def write_result(session: Session) -> None:
    """Write all that follows the outcome. The pending marker goes last, so a kill in between is noticed."""
    site, state = session.site, session.state
    assert state.outcome
    calls = site.folder.calls(state.id)
    spend = read_spend(calls)
    unpriced = spend["usd"] is None and spend["calls"]
    result: Json = {
        "formatVersion": RESULT_FORMAT,
        "runId": state.id,
        "identity": state.identity,
        "binding": state.binding,
        "branch": state.branch,
        "stop": state.stop,
        "baselineCommit": state.baseline,
        "candidateCommit": state.best,
        "candidateSkillSha256": version_sha256(site, state.best),
        "outcome": asdict(state.outcome),
        "unprotected": state.unprotected,
        "ledgerSha256": session.ledger.head,
        "actualCalls": spend["calls"],
        "callReceipts": inventory(calls),
        "dollarCost": "unknown; reconcile with account billing" if unpriced else spend["usd"],
    }
    write_json(site.folder.result(state.id), result | session.measure.result(state))
    branch.advance(site.repo, state)
    session.measure.end(state)
    archive.record(site, state)
    site.folder.pending.unlink(missing_ok=True)


def version_sha256(site: Site, commit: str) -> str:
    """The hash of a version's editable files; of a lone one, simply the hash of its bytes."""
    paths = [path for path, mode in site.repo.files(commit).items() if site.scope.editable(path) and mode != "160000"]
    hashes = {path: sha256(data) for path, data in site.repo.read_many(commit, paths)}
    return next(iter(hashes.values())) if len(hashes) == 1 else sha256(canonical(hashes))
