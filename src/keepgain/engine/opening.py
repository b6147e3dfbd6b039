"""Opens a run for a session to drive: a new one with `start`, or the latest with `reopen`."""

import secrets
from dataclasses import asdict
from datetime import UTC, datetime

from keepgain.engine import branch
from keepgain.engine.confirm import complete_result, version_sha256
from keepgain.engine.drop import latest_family
from keepgain.engine.plan import Plan, unprotected
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError
from keepgain.models.roles import measuring_roles
from keepgain.store.files import Json, read_json, sha256, write_json
from keepgain.store.ledger import Ledger
from keepgain.store.receipts import RUNNER_SHA256
from keepgain.store.state import RunState
from keepgain.study.load import validate

JUDGED_BY = ("editable", "hidden", "link", "env", "measure", "checks", "referee", "official")
"""The parts of a study that must not change during a run."""
MODEL_KEYS = ("model", "judge")
UNBOUND = ("modelSha256", "runnerSha256")
"""Parts of a binding that a resume does not compare: models are checked by role, and keepgain may be upgraded."""


def require_no_open_run(session: Session) -> None:
    """Refuse a new run while an earlier one is unfinished, or its paid calls are unaccounted for."""
    folder = session.site.folder
    state = folder.open().state if folder.runs() else None
    if state and state.outcome:
        latest_family(session.site)  # it records the drops that came during the last confirmation
    if state and not state.outcome:
        _require_own_history(state)
        raise Blocked(
            f"Run {state.id} of this study is not finished. Go on with `keepgain resume`, confirm what it has with "
            "`keepgain finish`, or close it unconfirmed with `keepgain finish --abandon`."
        )
    if folder.pending.exists():
        run = read_json(folder.pending).get("runId")
        step = "`keepgain resume` completes it" if state and run == state.id else "`keepgain reconcile` settles it"
        raise Blocked(f"{folder.pending} marks run {run} as pending, so paid work may be unaccounted for. {step}.")


def _require_own_history(state: RunState) -> None:
    """Refuse a run that a job took over: going on from here would pay again for what the job paid."""
    if state.handed_over:
        raise Blocked(
            f"Run {state.id} was prepared for `keepgain execute`, and what it did since is not recorded here. If its "
            "job has ended, run `keepgain schedule recover`."
        )


def latest(session: Session) -> Ledger:
    """The latest run's ledger, if it holds all that the run did."""
    folder = session.site.folder
    if folder.pending.exists() and not folder.ledger(str(read_json(folder.pending).get("runId"))).exists():
        require_no_open_run(session)
    ledger = folder.open()
    _require_own_history(ledger.state)
    return ledger


def start(
    session: Session,
    plan: Plan,
    *,
    run_id: str | None = None,
    identity: Json | None = None,
    binding: Json | None = None,
    measures: bool = True,
) -> None:
    """Record the run and its pending marker. Nothing is paid for. `require_no_open_run` comes before the plan.

    Without `measures` the run is to be closed at once, so the measure is not asked to prepare.
    """
    site, repo = session.site, session.site.repo
    run_id = run_id or _new_run_id(session)
    ledger = Ledger(site.folder.ledger(run_id))
    if ledger.head:
        raise Blocked(f"Run {run_id} has been made already. Start a new run, and do not repeat an old one.")
    for commit in {plan.baseline, plan.origin}:
        branch.pin(repo, run_id, 0, commit)
    preview = RunState(id=run_id, setup=plan.survey.setup, baseline=plan.baseline, origin=plan.origin, best=plan.origin)
    hashes = {"configSha256": sha256(site.place.file.read_bytes()), "runnerSha256": RUNNER_SHA256}
    hashes |= {"baselineSha256": version_sha256(site, plan.baseline), "prefix": repo.prefix}
    hashes |= {"functions": "a grader"} if session.hooks.grader else {}
    carried = {"carried": asdict(plan.carried)} if plan.carried else {}
    ledger.listeners = session.hooks.listeners
    ledger.append(
        "start",
        id=run_id,
        study=site.study.model_dump(mode="json"),
        setup=plan.survey.setup,
        seed=secrets.randbits(52),
        baseline=plan.baseline,
        origin=plan.origin,
        branch=plan.branch,
        trees=[repo.tree(plan.baseline), repo.tree(plan.origin)],
        unprotected=plan.unprotected,
        driver="outside" if plan.outside else "proposer",
        identity=identity or {},
        sandbox=2,
        binding=hashes | (session.measure.binding(preview) if measures else {}) | (binding or {}),
        **carried,
    )
    site.baseline_cache.unlink(missing_ok=True)
    session.sweep(keep_workdir=False)
    session.attach(ledger)
    _mark_pending(session, measures=measures)


def _new_run_id(session: Session) -> str:
    number = int(datetime.now(UTC).strftime("%Y%m%d%H%M%S"))
    while session.site.folder.ledger(str(number)).exists():
        number += 1
    return str(number)


def _mark_pending(session: Session, *, measures: bool = True) -> None:
    """Take charge of the run, and mark it as pending before anything is paid for."""
    state, folder = session.state, session.site.folder
    session.driving = True
    if measures:
        session.measure.begin(state)
    if not folder.pending.exists():
        marker = {"formatVersion": 1, "runId": state.id, "binding": state.binding, "identity": state.identity}
        marker["stateSha256"] = sha256(folder.summary.read_bytes()) if folder.summary.exists() else None
        write_json(folder.pending, marker | {"approvedBy": state.terms.approved_by or "the owner"})
    branch.advance(session.site.repo, state)


def reopen(session: Session, *, search_on: bool = True) -> None:
    """Take up the latest run where it stands. A run that ran out of money before it kept anything may search on."""
    site = session.site
    ledger = latest(session)
    state, study = ledger.state, site.study.model_dump(mode="json")
    unmeasured = bool(state.replayed_out) and session.measure.paid_runs and state.best not in state.of_best
    again = search_on and not unmeasured and _may_search_on(state, study["budget"])
    if state.outcome and not again:
        session.attach(ledger)
        complete_result(session)
        return
    site.adopt(state.baseline)
    models_changed = require_same_judge(session, state)
    session.attach(ledger)
    exposed = state.unprotected + unprotected(session, outside=state.takes_tries)
    if not state.takes_tries or state.blocked or again or study != state.study:
        binding = state.binding | (session.measure.binding(state) if models_changed else {})
        exposed = list(dict.fromkeys(exposed))
        ledger.append(
            "resume", study=study, unprotected=exposed, reopen=again, binding=binding, models_changed=models_changed
        )
    _mark_pending(session)
    site.receipts.require_settled()


def require_same_judge(session: Session, state: RunState) -> list[str]:
    """Refuse a change to what the run is judged by. Gives the roles whose model was changed while that is allowed."""
    # Read through today's schema, the recorded study gains the defaults of keys that were added since.
    recorded, study = validate(state.study, f"The study in the ledger of run {state.id}"), session.site.study
    then, now = recorded.model_dump(mode="json"), study.model_dump(mode="json")
    models = {role.name: role.table.fingerprint for role in measuring_roles(recorded)}
    roles = [role.name for role in measuring_roles(study) if role.table.fingerprint != models.get(role.name)]
    changed = []
    if state.answered:
        changed = [f"the model of the {role}" for role in roles]
    else:  # a mistyped model may still be mended
        for key in MODEL_KEYS:
            if then["measure"].get(key) and now["measure"].get(key):
                then["measure"][key] = now["measure"][key]
    then["referee"]["reviewer"] = now["referee"]["reviewer"]  # it scores nothing, and one that fails must be mended
    for measure in (then["measure"], now["measure"]):
        measure.pop("concurrency", None)  # it sets the pace alone: the rule goes by the one in the ledger
    changed += [_naming(key, then[key], now[key]) for key in JUDGED_BY if then[key] != now[key]]
    binding = session.measure.binding(state)
    changed += [key for key in binding if key not in UNBOUND and state.binding.get(key, binding[key]) != binding[key]]
    if changed:
        raise InputError(
            f"What run {state.id} is judged by has changed since it began: {', '.join(changed)}. Put that back to go "
            "on (the budget and proposers may change), or close the run with `keepgain finish --abandon`."
        )
    return roles


def _naming(key: str, then: object, now: object) -> str:
    """A key of the study that has changed, and if it is a table, which of its own."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return f"`{key}`"
    inner = [f"`{name}`" for name in then | now if then.get(name) != now.get(name)]
    return f"`{key}` ({', '.join(inner)})"


def _may_search_on(state: RunState, budget: Json) -> bool:
    """Whether the limit that stopped the search has been raised, with the confirmation still unspent."""
    raisable = ("calls", "usd") if state.outcome else ("calls", "usd", "experiments", "minutes")
    if state.plan or state.stop not in raisable:
        return False
    limit, before = budget[str(state.stop)], state.study["budget"][state.stop]
    return bool(limit is None or limit > before or (state.stop == "experiments" and not limit))
