"""The command that the owner would type next. It is never one that is known to be refused.

Most of it follows from the ledger. The study is loaded, which is slow, only where it may stand in the way.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from keepgain.engine.activity import is_locked, workdir
from keepgain.engine.family import current_run, is_confirmed
from keepgain.engine.next_promotion import next_promotion
from keepgain.errors import KeepgainError
from keepgain.store.calls import read_calls
from keepgain.store.files import Json, read_json, sha256
from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState

if TYPE_CHECKING:
    from keepgain.report.view import View

_NEEDS_FRESH_CASES = (
    "The best is not confirmed, and only cases that no run has used can confirm it. Add some, then run "
    "`keepgain promote`."
)


@dataclass(frozen=True)
class Step:
    command: str
    """The words after `keepgain`."""
    obstacle: str = ""
    """What the owner must first mend by hand."""
    why: str = ""
    """A sentence, where the owner would expect another command."""


def _mend(obstacle: str) -> Step:
    return Step("status", obstacle)


def next_step(view: "View", *, in_report: bool = False) -> Step:
    if view.activity == "running":
        return Step("status" if in_report else "report --watch")
    try:
        return _after_the_run(view, in_report) if view.activity == "finished" else _to_go_on(view)
    except (KeepgainError, OSError) as error:  # the command would meet it too
        return _mend(str(error))


def has_working_folder(view: "View") -> bool:
    """Whether all that an outside proposer needs is there. A restart may have emptied the scratch folder."""
    state = view.state
    brief = view.folder.brief(state.id, len(state.experiments) + 1)
    return view.activity == "waiting" and workdir(view.place, state).is_dir() and brief.exists()


def awaiting_review(state: RunState) -> list[tuple[Experiment, str]]:
    """The keeps that wait for the owner's answer, each with the referee's reason."""
    reasons = {note["commit"]: note["reason"] for note in state.noted("review")}
    unanswered = [experiment for experiment in state.undecided.values() if experiment.approved is None]
    return [(experiment, reasons[experiment.commit]) for experiment in unanswered if experiment.commit in reasons]


def _to_go_on(view: "View") -> Step:
    state = view.state
    if state.handed_over:
        return Step("schedule recover")
    if _has_unsettled_calls(view, state.study["budget"]) and _has_unsettled_calls(view, _budget(view)):
        return Step("reconcile")
    # What judges a command is all in the study file. Cases, graders and test plans have files of their own.
    if view.activity != "waiting" or _study_was_edited(view) or "cases" in state.setup:
        from keepgain.engine.dry_run import can_search_on

        if not can_search_on(view.place, state):
            return Step("finish")
    if view.activity == "waiting":
        if state.stop or view.stopping:
            return Step("finish")
        return Step('try -m "<hypothesis>"' if has_working_folder(view) else "resume")
    if awaiting_review(state):
        return Step("review")
    if state.blocked_cause == "budget" and _budget(view) == state.study["budget"]:
        return _mend(f"Raise the limit under [budget] in {view.place.file.name}. Then `keepgain resume` goes on.")
    return Step("resume --yes" if "`keepgain resume --yes`" in (state.blocked or "") else "resume")


def _has_unsettled_calls(view: "View", budget: Json) -> bool:
    """Whether more calls wait for the owner than this budget writes off."""
    if not (view.spend["uncertain"] or view.state.blocked_cause == "receipts"):
        return False
    waiting = [call for call in read_calls(view.folder.calls(view.state.id)) if call.needs_owner]
    only_the_owner = any(call.standing == "lost" or not call.uncertain for call in waiting)
    return only_the_owner or len(waiting) > budget.get("uncertain", 0)


def _after_the_run(view: "View", in_report: bool) -> Step:
    state, place, pending = view.state, view.place, view.folder.pending
    if state.id != view.folder.runs()[-1] and state.id != current_run(view.folder).id:
        return Step("status")
    if pending.exists() and read_json(pending).get("runId") == state.id and not is_locked(place):
        return _if_the_study_loads(view, "resume")  # a kill came between the outcome and its result
    if place.approves_runs:
        return _after_a_kits_run(view)
    if promote := next_promotion(place, state):
        return _if_the_study_loads(view, promote)
    if view.decision or in_report:
        return _new_run(view)
    if "cases" in state.setup and state.best != state.baseline and not is_confirmed(state):
        return Step("report", why=_NEEDS_FRESH_CASES)
    return Step("report")


def _after_a_kits_run(view: "View") -> Step:
    """Its promotion needs a written approval, and its next run needs fresh cases."""
    promote = view.place.promote_command(view.state)
    if not promote or view.decision == "promotion":
        return Step("report")
    obstacle = view.place.promotion_obstacle(view.state.id)
    return _mend(obstacle) if obstacle else Step(promote)


def _new_run(view: "View") -> Step:
    family, deadline = view.family, _budget(view)["deadline"]
    if deadline and datetime.fromisoformat(deadline) <= datetime.now(UTC):
        return _mend(f"`budget.deadline` has passed. Move or remove it in {view.place.file.name} for another run.")
    roles = {experiment.role for experiment in family.search.experiments}
    has_proposer = bool(view.state.study["proposer"]) or ExperimentRole.PROPOSER in roles
    if _study_was_edited(view):
        from keepgain.engine.dry_run import dry_session

        has_proposer = bool(dry_session(view.place).proposers)
    from_best = family.remaining() and not (view.decision or is_confirmed(view.state))
    return Step(("run" if has_proposer else "start") + (" --from-best" if from_best else ""))


def _study_was_edited(view: "View") -> bool:
    return bool(sha256(view.place.file.read_bytes()) != view.state.binding.get("configSha256"))


def _if_the_study_loads(view: "View", command: str) -> Step:
    _budget(view)
    return Step(command)


def _budget(view: "View") -> Json:
    """The budget in the study file. Raises if that has a mistake."""
    if view.activity == "finished" and not _study_was_edited(view):
        return dict(view.state.study["budget"])
    from keepgain.study.load import load_study

    return load_study(view.place).budget.model_dump(mode="json")
