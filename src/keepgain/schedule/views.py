"""The job's summary, and the schedule's status."""

import os
from datetime import UTC, datetime, timedelta
from itertools import islice

from keepgain.report import words
from keepgain.report.text import block, markdown
from keepgain.report.view import View
from keepgain.schedule.approval import require_approval
from keepgain.schedule.branch import Branch
from keepgain.schedule.cadence import match
from keepgain.schedule.job import failure_path
from keepgain.schedule.workflow import study_option
from keepgain.store.files import Json
from keepgain.store.layout import StateFolder
from keepgain.store.ledger import read_events
from keepgain.store.state import RunState
from keepgain.study.place import Place


def summary(place: Place) -> str:
    """Markdown: the outcome of this job's run, or what to do about the run that is pending."""
    folder, branch = place.state, Branch(place.folder)
    option, failure = study_option(branch, place), failure_path(place)
    state = folder.open().state if folder.runs() else None
    job = {name: os.environ.get(name) for name in ("GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT")}
    ours = state is not None and all(state.identity.get(name) == value for name, value in job.items())
    parts = _run(View.of(place, state)) if state and ours else ["### No run was made", "This job made no paid call."]
    if failure.exists():
        parts.append(block(failure.read_text("utf-8")))
    if state is None:
        return "\n\n".join(parts)
    if state.handed_over or branch.uncommitted([folder.ledger(state.id)]):
        steps = [
            f"gh run download {state.id} --dir ../artifact-{state.id}",
            f"keepgain schedule recover{option} --artifact ../artifact-{state.id}",
            f"keepgain schedule push{option}",
        ]
        parts += [f"The repository has only the marker of run {state.id}, which blocks every later run. In a clone:"]
        parts += [_commands(steps), "If that run has no artifact, check your bill and leave out `--artifact`."]
    elif not state.outcome:
        steps = [f"keepgain {step}{option}" for step in ("reconcile", "resume", "schedule push")]
        parts += [f"Run {state.id} is saved but unfinished, and blocks every later run. In a clone that has the keys:"]
        parts.append(_commands(steps))
    elif ours:
        decide = place.promote_command(state) or "hold"
        parts += ["Nothing was promoted. Review it in a clone:"]
        parts.append(_commands([f"keepgain report{option}", f"keepgain {decide}{option}"]))
    return "\n\n".join(parts)


def _commands(steps: list[str]) -> str:
    return block("\n".join(["git pull", *steps]), "sh")


def _run(view: View) -> list[str]:
    state = view.state
    facts = [words.tally(state), words.stop_text(state), words.cost_text(state, view.spend)]
    facts += state.outcome.notes if state.outcome else []
    facts += [f"Kept: {experiment.hypothesis[:200]}" for experiment in state.kept[:50]]
    headline = words.headline(state) if state.outcome else f"The run is {view.activity}."
    return [f"### Run {state.id}", markdown(headline), "\n".join(f"- {markdown(fact)}" for fact in facts if fact)]


def status(place: Place) -> Json:
    approval, folder = require_approval(place), place.state
    starts = sorted((start, run) for run in folder.runs() if (start := _scheduled_start(folder, run)))
    now, takes = datetime.now(UTC), timedelta(minutes=approval.terms["minutes"])
    dues = [due for cadence in approval.cadences for due in match(cadence, starts, now, takes)]
    latest: RunState | None = folder.open().state if folder.runs() else None
    cadence = approval.cadence
    return {
        "cron": cadence.cron if cadence else None,
        "next": _stamp(next(time for time in cadence.times() if time > now)) if cadence else None,
        "pending": latest.id if latest and not latest.outcome else None,
        "due": [{"time": _stamp(due.time), "run": due.run} for due in dues],
        "missing": [_stamp(due.time) for due in dues if due.overdue],
    }


def _stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%MZ}"


def _scheduled_start(folder: StateFolder, run: str) -> datetime | None:
    """When the run began, unless a person started it. The note that says so follows the start."""
    for event, _ in islice(read_events(folder.ledger(run)), 5):
        if event.get("note") == {"kind": "prepared", "trigger": "schedule"}:
            return datetime.fromisoformat(event["time"])
    return None


def status_text(found: Json) -> str:
    missing, ran = found["missing"], sum(due["run"] is not None for due in found["due"])
    lines = [f"Schedule  {found['cron']}; next due {found['next']}" if found["cron"] else "Schedule  parked"]
    awaited = len(found["due"]) - ran - len(missing)
    lines.append(f"Due       {len(found['due'])}: {ran} recorded, {len(missing)} missing, {awaited} not yet overdue")
    lines += [f"Missing   {len(missing) - 20} earlier ones (see --json)"] if len(missing) > 20 else []
    lines += [f"Missing   {time}" for time in missing[-20:]]
    if found["pending"]:
        lines.append(f"Pending   run {found['pending']}, which blocks later runs until it is finished or recovered")
    if missing:
        lines.append("A missing run was dropped, or refused before its marker: see the job's history.")
    return "\n".join([*lines, "This is what your checkout holds; `git pull` brings newer runs."])
