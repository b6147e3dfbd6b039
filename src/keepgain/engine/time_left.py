"""How long a run may still wait for a provider."""

from datetime import UTC, datetime

from keepgain.store.files import now
from keepgain.store.receipts import TimeLeft
from keepgain.store.state import RunState
from keepgain.study.schema import Budget


def time_left(state: RunState, budget: Budget) -> TimeLeft | None:
    """The time to the nearer of `budget.minutes` and `budget.deadline`; None if the study has neither."""
    limits = []
    if budget.minutes:
        limits.append(TimeLeft(budget.minutes * 60 - state.seconds(now()), "minutes"))
    if budget.deadline:
        limits.append(TimeLeft((budget.deadline - datetime.now(UTC)).total_seconds(), "deadline"))
    return min(limits, default=None)
