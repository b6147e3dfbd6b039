"""The steps of a run. `run` is `start`, `climb` and `finish`; an outside proposer calls `try_` in place of `climb`."""

import os
import secrets
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from keepgain.engine import branch, official
from keepgain.engine.ablation import drop_idle
from keepgain.engine.brief import write_brief
from keepgain.engine.confirm import close_run, confirm, version_sha256, write_result
from keepgain.engine.experiment import know_the_best, open_experiment, record, settle, submit
from keepgain.engine.loop import climb
from keepgain.engine.plan import Plan, unprotected
from keepgain.engine.session import Session
from keepgain.engine.stops import stop_reason
from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.models.roles import measuring_roles
from keepgain.proposers.base import Proposal
from keepgain.store.files import Json, read_json, sha256, write_bytes, write_json
from keepgain.store.ledger import Ledger
from keepgain.store.receipts import RUNNER_SHA256
from keepgain.store.records import Decision, Experiment, Outcome
from keepgain.store.state import RunState
from keepgain.study.load import validate
from keepgain.study.place import STUDY_POINTER

JUDGED_BY = ("editable", "hidden", "link", "env", "measure", "checks", "referee", "official")
"""The parts of a study that must not change during a run."""
MODEL_KEYS = ("model", "judge")
UNBOUND = ("modelSha256", "runnerSha256")
"""Parts of a binding that a resume does not compare: models are checked by role, and keepgain may be upgraded."""


def require_no_open_run(session: Session) -> None:
    folder = session.site.folder
    state = folder.open().state if folder.runs() else None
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
    """A clone that has only the marker would pay again for what a lost runner paid."""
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
    taking_over: bool = False,
) -> None:
    """Record the run and its pending marker. Nothing is paid for. `taking_over` gives a pending run its ledger."""
    site, repo = session.site, session.site.repo
    if not taking_over:
        require_no_open_run(session)
    number = int(datetime.now(UTC).strftime("%Y%m%d%H%M%S"))
    while not run_id and site.folder.ledger(str(number)).exists():
        number += 1
    ledger = Ledger(site.folder.ledger(run_id := run_id or str(number)))
    if ledger.head:
        raise Blocked(f"Run {run_id} has been made already. Start a new run, and do not repeat an old one.")
    for commit in {plan.baseline, plan.origin}:
        branch.pin(repo, run_id, 0, commit)
    hashes = {"configSha256": sha256(site.place.file.read_bytes()), "runnerSha256": RUNNER_SHA256}
    hashes |= {"baselineSha256": version_sha256(site, plan.baseline), "prefix": repo.prefix}
    ledger.listeners = session.hooks.listeners
    ledger.append(
        "start",
        **{"id": run_id, "study": site.study.model_dump(mode="json"), "setup": plan.survey.setup},
        **{"seed": secrets.randbits(52), "baseline": plan.baseline, "origin": plan.origin, "branch": plan.branch},
        **{"trees": [repo.tree(plan.baseline), repo.tree(plan.origin)], "unprotected": plan.unprotected},
        **{"driver": "outside" if plan.outside else "proposer", "identity": identity or {}, "sandbox": 2},
        binding=hashes | session.measure.binding(_preview(plan, run_id)) | (binding or {}),
    )
    site.baseline_cache.unlink(missing_ok=True)
    session.sweep(keep_workdir=False)
    session.attach(ledger)
    _mark_pending(session)


def _preview(plan: Plan, run_id: str) -> RunState:
    return RunState(id=run_id, setup=plan.survey.setup, baseline=plan.baseline, origin=plan.origin, best=plan.origin)


def _mark_pending(session: Session) -> None:
    state, folder = session.state, session.site.folder
    session.driving = True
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
    again = search_on and _may_search_on(state, study["budget"])
    if state.outcome and not again:
        session.attach(ledger)
        _complete_result(session)
        return
    site.adopt(state.baseline)
    models_changed = _require_same_judge(session, state)
    session.attach(ledger)
    exposed = state.unprotected + unprotected(session, outside=state.driver == "outside")
    if state.driver != "outside" or state.blocked or again or study != state.study:
        binding = state.binding | (session.measure.binding(state) if models_changed else {})
        exposed = list(dict.fromkeys(exposed))
        ledger.append(
            "resume", study=study, unprotected=exposed, reopen=again, binding=binding, models_changed=models_changed
        )
    _mark_pending(session)
    site.receipts.require_settled()


def _complete_result(session: Session) -> None:
    """Write what follows the outcome, if a kill or a full disk came in between."""
    pending = session.site.folder.pending
    if pending.exists() and read_json(pending).get("runId") == session.state.id:
        write_result(session)


def _require_same_judge(session: Session, state: RunState) -> list[str]:
    """Refuse a change to what the run is judged by. Gives the roles whose model was changed while that is allowed."""
    # Read through today's schema, the recorded study gains the defaults of keys that were added since.
    recorded, study = validate(state.study, f"The study in the ledger of run {state.id}"), session.site.study
    then, now = recorded.model_dump(mode="json"), study.model_dump(mode="json")
    models = {role.name: role.table.fingerprint for role in measuring_roles(recorded)}
    roles = [role.name for role in measuring_roles(study) if role.table.fingerprint != models.get(role.name)]
    changed = [f"the model of the {role}" for role in roles] if state.answered else []
    for key in () if state.answered else MODEL_KEYS:  # a mistyped model may still be mended
        if then["measure"].get(key) and now["measure"].get(key):
            then["measure"][key] = now["measure"][key]
    changed += [f"`{key}`" for key in JUDGED_BY if then[key] != now[key]]
    binding = session.measure.binding(state)
    changed += [key for key in binding if key not in UNBOUND and state.binding.get(key, binding[key]) != binding[key]]
    if changed:
        raise InputError(
            f"What run {state.id} is judged by has changed since it began: {', '.join(changed)}. Put that back to go "
            "on (the budget and proposers may change), or close the run with `keepgain finish --abandon`."
        )
    return roles


def _may_search_on(state: RunState, budget: Json) -> bool:
    """Whether the limit that stopped the search has been raised, with the confirmation still unspent."""
    if state.plan or state.stop not in (
        ("calls", "usd") if state.outcome else ("calls", "usd", "experiments", "minutes")
    ):
        return False
    limit, before = budget[str(state.stop)], state.study["budget"][state.stop]
    return bool(limit is None or limit > before or (state.stop == "experiments" and not limit))


def go_on(session: Session) -> None:
    """Do all that can be done without an outside proposer."""
    session.outlast(partial(_go_on, session))


def _go_on(session: Session) -> None:
    state = session.state
    if state.outcome:
        _complete_result(session)
        return
    if state.stop is None:
        named = session.hooks.proposer or session.site.study.proposer
        was_function = any(experiment.proposer == "python" for experiment in state.experiments)
        if state.driver != "outside" and not named and (was_function or not session.proposers):
            raise InputError(
                "The study has no [proposer] to go on with. Add one, pass yours to `keepgain.resume`, or confirm what "
                "the run has with `keepgain finish`."
            )
        _calibrate(session)
        if state.driver == "outside":
            await_try(session)
        else:
            climb(session)
    if state.driver != "outside" or state.plan is not None:
        _finish(session)


def _calibrate(session: Session) -> None:
    if session.site.study.official:
        know_the_best(session)
        try:
            official.calibrate(session)
        except official.GapTooWide as error:
            abandon(session, str(error), stop="calibration")
            raise


def brief_path(session: Session) -> Path:
    return session.site.folder.brief(session.state.id, len(session.state.experiments) + 1)


def await_try(session: Session) -> None:
    """Decide what is undecided, and set the working folder and brief for the next `try`."""
    state, site = session.state, session.site
    try:
        _settle_undecided(session)
        official.submit_best(session)
        if not (stop := stop_reason(session)):
            know_the_best(session)
            stop = stop_reason(session)
    except OverBudget as error:
        stop = error.ceiling, str(error).rstrip(".")
    if stop and not state.stop:
        session.ledger.append("stop", stop=stop[0], detail=stop[1])
    # An edit that was made on an older best stays, and `try` carries it over.
    if (workdir := site.workdir()).commit != state.best and not _untried(session):
        workdir.reset(state.best)
    (workdir.root.parent / STUDY_POINTER).write_bytes(os.fsencode(site.place.file))
    brief = write_brief(site, session.measure, state, len(state.experiments) + 1, None)
    write_bytes(brief_path(session), brief.encode(errors="replace"))


def _untried(session: Session) -> str | None:
    """The tree in an outside proposer's working folder, if no experiment has had it."""
    workdir = session.site.workdir()
    edit = workdir.take(parent) if (parent := workdir.commit) else None
    return edit.tree if edit and edit.changes and edit.tree not in session.state.trees else None


def _save_untried(session: Session) -> None:
    """The working folder goes when the run ends."""
    state, repo = session.state, session.site.repo
    if state.driver == "outside" and (tree := _untried(session)):
        commit = repo.commit(tree, "an edit that was never tried", str(session.site.workdir().commit))
        branch.pin(repo, state.id, len(state.experiments) + 1, commit)
        session.ledger.note("untried", commit=commit)


def _settle_undecided(session: Session) -> None:
    for experiment in reversed(list(session.state.undecided.values())):
        if experiment.crash:
            record(session, experiment, Decision("crash", experiment.crash.reason))
        elif experiment.commit:
            settle(session, experiment)
        elif experiment is session.state.experiments[-1]:
            session.ledger.append("withdraw", n=experiment.n)
        else:
            record(session, experiment, Decision("invalid", "the search ended before it was proposed"))


def try_(session: Session, hypothesis: str) -> Experiment:
    """Make an experiment of what is in the working folder."""
    state, workdir = session.state, session.site.workdir()
    if state.outcome or state.driver != "outside":
        raise InputError("No run is waiting for a `try`. Begin one with `keepgain start`.")
    if state.stop:
        raise InputError(f"The search has stopped: {state.stop_detail}. Run `keepgain finish`.")
    if (parent := workdir.commit) is None:
        await_try(session)
        raise InputError(
            f"The working folder was gone, and is back at the best. Make the edit again in {workdir.path}."
        )
    if cut_short := [experiment for experiment in state.undecided.values() if experiment.commit]:
        await_try(session)
        if not _untried(session):  # this is the `try` that was killed, typed again
            return cut_short[-1]
        return try_(session, hypothesis)
    _settle_undecided(session)
    know_the_best(session)
    edit = workdir.take(parent)
    experiment = open_experiment(session, "outside")
    proposal = Proposal(hypothesis, {"scratch": edit.scratch[:10]} if edit.scratch else {})
    submit(session, experiment, parent, edit.tree, edit.changes, proposal)
    workdir.reset(state.best)  # the edit is safe in git, and must not be taken twice after a kill
    session.outlast(partial(await_try, session))
    return experiment


def finish(session: Session) -> None:
    """End the search, and confirm the best."""
    session.outlast(partial(_finish, session))


def _finish(session: Session) -> None:
    state = session.state
    if state.outcome:
        _complete_result(session)
        return
    if state.plan is None:
        try:
            if state.stop is None:
                _settle_undecided(session)
            if session.site.study.referee.ablate:
                drop_idle(session)
        except OverBudget:
            pass  # what is held back is for the confirmation, which comes now
        if state.stop is None:
            cut_short = state.driver != "outside"
            stop = ("interrupted", "it was interrupted") if cut_short else ("finish", "the proposer called `finish`")
            session.ledger.append("stop", stop=stop[0], detail=stop[1])
    _save_untried(session)
    confirm(session)
    if session.site.study.official and state.best != state.baseline:
        official.submit_final(session)


def abandon(session: Session, reason: str, stop: str = "abandoned") -> None:
    """Close the open run for good, measuring nothing. Its calls must be accounted for first."""
    state = session.state
    session.site.receipts.require_settled()
    if state.stop is None:
        session.ledger.append("stop", stop=stop, detail=reason.rstrip("."))
    _save_untried(session)
    close_run(session, Outcome("unchanged" if state.best == state.baseline else "unconfirmed", reason.rstrip(".")))
