"""Grants each trial its measurements under the `bayes` rule. That depends on the clock, so it is recorded."""

from datetime import UTC, datetime
from statistics import median

from keepgain.engine.session import Session
from keepgain.referee.bayes import SURE, USUAL_EFFECT
from keepgain.referee.builds import Builds
from keepgain.referee.effort import LEAST, chosen_effort, for_candidate, for_second_look
from keepgain.store.files import now
from keepgain.store.records import Allowance, Experiment, ExperimentRole, Stage
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms

_RECENT = 9
"""Prices are medians over so many experiments, so that one long pause does not count."""
_COUNTED = 500
"""What older experiments saved or overspent is forgotten."""
_OVERHEAD_SECONDS = 0.01
"""keepgain's own work for one measurement."""
_PROPOSED = (ExperimentRole.PROPOSER, ExperimentRole.FUNCTION, ExperimentRole.OUTSIDE)


def grant(session: Session, experiment: Experiment, stage: Stage) -> None:
    """Record the trial's allowance before its first measurement, if the rule goes by one."""
    state = session.state
    if experiment.allowance or not _goes_by_effort(state):
        return
    (granted, spent), doubtful = _account(state), len(doubtful_keeps(state))
    if experiment.looks_again:
        effort, doubtful = _last_effort(state), max(doubtful, 1)
        usual = for_second_look(effort, granted, spent, doubtful)
        if (left := seconds_left(session)) is not None:
            usual = max(min(usual, left / _measurement_seconds(state) / doubtful), 1.0)
    else:
        effort = session.site.study.referee.effort or _chosen(session)
        usual = for_candidate(effort, granted, spent, doubtful)
    session.ledger.append("effort", stage=stage, n=experiment.n, effort=round(effort, 2), usual=round(usual, 2))


def doubtful_keeps(state: RunState) -> list[Experiment]:
    """The keeps that are still due a second look."""
    if not _goes_by_effort(state):
        return []
    looked_at = {trial.takes_back for trial in state.experiments if trial.looks_again and trial.decision}
    return [kept for kept in state.standing if kept.n not in looked_at and kept.sureness < SURE]


def second_look_seconds(state: RunState) -> float:
    """The time to hold back for the second looks that are due."""
    if not (doubtful := len(doubtful_keeps(state))):
        return 0.0
    return doubtful * for_second_look(_last_effort(state), *_account(state), doubtful) * _measurement_seconds(state)


def seconds_left(session: Session) -> float | None:
    """The time until the confirmation must begin, if the budget limits time."""
    state, budget = session.state, session.site.study.budget
    limits = [budget.minutes * 60 - state.seconds(now())] if budget.minutes else []
    limits += [(budget.deadline - datetime.now(UTC)).total_seconds()] if budget.deadline else []
    return max(min(limits) - state.terms.confirm_seconds, 0.0) if limits else None


def _goes_by_effort(state: RunState) -> bool:
    return bool(state.memory.get("rule", state.terms.rule) == "bayes")


def _chosen(session: Session) -> float:
    """The effort that the observed prices and the time left call for."""
    state, study = session.state, session.site.study
    if session.measure.paid_runs:  # time says nothing of that price
        return LEAST
    each, calibration = _measurement_seconds(state), state.read(CommandTerms).calibration or {}
    # Workers propose side by side, and then queue for the benches.
    workers = 1 if state.takes_tries else study.parallel.workers
    benches = workers if study.parallel.share_machine or study.parallel.ray else len(study.parallel.slots) or 1
    benches = min(benches, workers)
    proposal = _proposal_seconds(state) * benches / workers / each
    left, most = seconds_left(session), study.budget.experiments
    to_come = max(most - len(state.experiments) + len(state.undecided), 1) if most else None
    # The rule's memory knows the noise better than the baseline did.
    noise = (min(state.memory["paired"][0] / 2, state.memory["single"][0])) ** 0.5
    if not calibration["relative"]:
        noise *= USUAL_EFFECT / calibration["min_gain"]
    return chosen_effort(noise, proposal, None if left is None else left * benches / each, to_come)


def _proposal_seconds(state: RunState) -> float:
    """How long a proposal takes. Whoever calls `try` has been at work since the verdict before."""
    times = []
    for experiment in reversed(state.experiments):
        if experiment.submitted and experiment.role in _PROPOSED:
            began = experiment.opened
            if experiment.role is ExperimentRole.OUTSIDE:
                began = (state.experiment(experiment.n - 1).decided or began) if experiment.n > 1 else state.started
            times.append((datetime.fromisoformat(experiment.submitted) - datetime.fromisoformat(began)).total_seconds())
        if len(times) == _RECENT:
            break
    return max(median(times), 0.0) if times else 0.0


def _measurement_seconds(state: RunState) -> float:
    terms = state.read(CommandTerms)
    times = [sample.seconds for each in state.experiments[-_RECENT:] for sample in each.samples if sample.seconds]
    return median(times or [terms.seconds]) + Builds(**terms.builds).seconds_per_measurement + _OVERHEAD_SECONDS


def _allowances(state: RunState) -> list[tuple[Experiment, Allowance]]:
    return [(each, each.allowance) for each in state.experiments[-_COUNTED:] if each.allowance and each.decision]


def _account(state: RunState) -> tuple[float, int]:
    """The measurements that the decided experiments were granted, and those that they took."""
    decided = _allowances(state)
    granted = sum(allowance.effort for each, allowance in decided if not each.looks_again)
    return granted, sum(each.measurements for each, _ in decided)


def _last_effort(state: RunState) -> float:
    return next((allowance.effort for _, allowance in reversed(_allowances(state))), LEAST)
