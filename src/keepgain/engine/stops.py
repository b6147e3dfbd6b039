"""When the search ends, and whose turn it is until then."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

from keepgain.engine.activity import OWNERS_STOP, freeze_time
from keepgain.engine.effort import second_look_seconds
from keepgain.engine.session import Session
from keepgain.store.files import now
from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState
from keepgain.wording import plural

Stop = tuple[str, str]
"""Its name in `status`, and the reason in words."""

MAX_FAILURES = 3
MAX_JUNK = 10
"""A proposer retires after this many turns in a row without a candidate, or without one that could be scored."""
REST_AFTER = 5
"""After this many turns without a keep, a proposer gives way to those that are still finding gains."""


def stop_reason(session: Session) -> Stop | None:
    """Why no further experiment may begin. What the owner has done since the last look counts."""
    session.study_edits.follow()
    session.drift.check()
    state, budget = session.state, session.site.study.budget
    if session.requests.pending("stop"):
        return OWNERS_STOP
    if 0 < budget.experiments <= len(state.experiments):
        return "experiments", f"the budget of {plural(budget.experiments, 'experiment')} was used"
    if budget.plateau and since_keep(state, budget.plateau) >= budget.plateau:
        return "plateau", f"{budget.plateau} valid experiments in a row brought no keep"
    reserve = state.terms.confirm_seconds + second_look_seconds(state)
    if budget.minutes and state.seconds(now()) + min(reserve, budget.minutes * 30) >= budget.minutes * 60:
        return "minutes", f"what is left of the {budget.minutes:g} minutes is for the confirmation"
    freeze, deadline = freeze_time(state), budget.deadline
    if freeze and deadline and datetime.now(UTC) >= min(freeze, deadline - timedelta(seconds=reserve)):
        return "deadline", "the freeze time before the deadline was reached"
    return session.measure.finished(state) or _retire_proposers(session)


def record_stop(session: Session, name: str, reason: str) -> None:
    """End the search, unless it has ended."""
    if session.state.stop is None:
        session.ledger.append("stop", stop=name, detail=reason)
    for request in session.requests.pending("stop"):
        request.done()


def since_keep(state: RunState, enough: int) -> int:
    """The valid experiments since the last keep, counted up to `enough`. Those of its own batch do not count."""
    count = 0
    for experiment in reversed(state.experiments):
        if experiment.verdict == "keep" or state.is_beside_a_keep(experiment) or count >= enough:
            break
        count += experiment.verdict in ("noise", "discard")
    return count


def _retire_proposers(session: Session) -> Stop | None:
    """Retire each proposer that keeps failing, and stop if none is left."""
    state = session.state
    if state.takes_tries:
        return None
    for name in session.proposers:
        if name not in state.retired and (reason := _failing(_turns(state, name))):
            session.ledger.append("retire", proposer=name, reason=reason)
    if any(name not in state.retired for name in session.proposers):
        return None
    reasons = "; ".join(f"{name}: {state.retired[name]}" for name in session.proposers)
    return "proposer", f"no proposer can go on ({reasons})"


def lacks_proposer(session: Session, state: RunState) -> bool:
    """Whether the search has nobody to ask, as when it began with a Python function and is resumed without it."""
    if state.takes_tries or session.hooks.proposer or session.site.study.proposer:
        return False
    had_function = any(experiment.role is ExperimentRole.FUNCTION for experiment in state.experiments)
    return had_function or not session.proposers


def next_proposer(session: Session) -> str:
    """Whose turn it is: the one that has waited longest. One on a plateau rests while another is not."""

    def place_in_line(name: str) -> tuple[bool, bool, int]:
        turns = _turns(session.state, name)
        return name in session.state.retired, _resting(turns), turns[0].n if turns else 0

    return min(session.proposers, key=place_in_line)


def _turns(state: RunState, name: str) -> list[Experiment]:
    """The proposer's latest experiments, newest first."""
    own = (experiment for experiment in reversed(state.experiments) if experiment.proposer == name)
    return list(islice(own, MAX_JUNK + len(state.undecided)))


def _resting(turns: Sequence[Experiment]) -> bool:
    verdicts = [experiment.verdict for experiment in turns if experiment.decision][:REST_AFTER]
    return len(verdicts) == REST_AFTER and "keep" not in verdicts


def _failing(turns: Sequence[Experiment]) -> str | None:
    decided = [(experiment, experiment.decision) for experiment in turns if experiment.decision]
    last = " ".join(decided[0][1].reason.split())[:300] if decided else ""
    if len(decided) >= MAX_FAILURES and not any(experiment.commit for experiment, _ in decided[:MAX_FAILURES]):
        return f"it failed {MAX_FAILURES} times in a row; the last time, {last}"
    if len(decided) >= MAX_JUNK and all(end.verdict in ("invalid", "crash") for _, end in decided[:MAX_JUNK]):
        return f"none of its last {MAX_JUNK} candidates could be scored; the last time, {last}"
    return None
