"""The confirmation, once per run, and the result file."""

from dataclasses import asdict
from functools import partial

from keepgain import archive
from keepgain.engine import branch
from keepgain.engine.session import Session
from keepgain.errors import Blocked
from keepgain.measures.base import Bench, Failure
from keepgain.store.files import Json, canonical, sha256, write_json
from keepgain.store.records import Outcome
from keepgain.store.spend import inventory, read_spend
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
            session.on_bench(partial(_carry_out, session))
        except Failure as failure:
            if failure.commit == state.baseline:
                raise Blocked(
                    f"The baseline failed in the confirmation: {failure.reason.rstrip('.')}. That says nothing about "
                    f"the gain. Mend the cause, and `keepgain resume` completes the same plan.\n{failure.output}"
                ) from None
            outcome = Outcome("unconfirmed", f"the best failed in the confirmation: {failure.reason}")
    close_run(session, outcome or session.measure.conclude(state))


def _carry_out(session: Session, bench: Bench) -> None:
    state = session.state
    for keeping in (False, True):
        bench.vet(state.best, keeping=keeping)
    for draws in (state.plan or [])[len(state.confirmation) :]:
        session.sample(bench, "confirm", str(len(state.confirmation)), draws)


def close_run(session: Session, outcome: Outcome) -> None:
    session.ledger.append("outcome", outcome=asdict(outcome))
    write_result(session)


def write_result(session: Session) -> None:
    """Everything that follows the outcome. The pending marker goes last, so a kill in between is noticed."""
    site, state = session.site, session.state
    assert state.outcome
    calls = site.folder.calls(state.id)
    spend = read_spend(calls)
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
        "dollarCost": "unknown; reconcile with account billing"
        if spend["usd"] is None and spend["calls"]
        else spend["usd"],
    }
    write_json(site.folder.result(state.id), result | session.measure.result(state))
    branch.advance(site.repo, state)
    session.measure.end(state)
    archive.record(site, state)
    site.folder.pending.unlink(missing_ok=True)


def version_sha256(site: Site, commit: str) -> str:
    """The hash of a version's editable files; of a lone one, simply the hash of its bytes."""
    paths = [path for path, mode in site.repo.files(commit).items() if site.scope.editable(path) and mode != "160000"]
    return content_sha256({path: sha256(data) for path, data in site.repo.read_many(commit, paths)})


def content_sha256(hashes: dict[str, str]) -> str:
    return next(iter(hashes.values())) if len(hashes) == 1 else sha256(canonical(hashes))
