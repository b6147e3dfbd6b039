"""When a call to one model may go out.

Calls go out side by side until one fails. All of them then pause, and one at a time probes the provider, after longer
and longer waits. The first answer ends the outage. An outage that lasts too long blocks the run.
"""

import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from keepgain.errors import Blocked, KeepgainError, OverBudget
from keepgain.models.base import Provider
from keepgain.store.orders import TimeLeft

Cost = Literal["free", "failed", "uncertain"]
"""What a try without an answer costs: nothing, perhaps its worst case, or that and a write-off."""

PATIENCE = 45 * 60.0
"""The seconds for which an outage is waited out. The long waits that a provider asks for are no part of them."""
FIRST_PAUSE = 0.25
_BACKOFF: dict[Cost, tuple[int, float]] = {"free": (2, 30.0), "failed": (2, 240.0), "uncertain": (4, 240.0)}
"""By what a probe costs, the factor by which the pause grows, and the longest pause."""
_LONG_WAIT = 300.0
_LONGEST_WAIT = 6 * 3600.0
_LONGEST_WAIT_WITH_RETRIES = 600.0
_BRIEF_OUTAGE = 120.0
"""This much is waited out even when the run's time is up."""
_QUICK_FAILURE = 1.0
"""An error reply comes within this time, so after one stray error the calls need not wait for the probe's answer."""
_NOTICEABLE_WAIT = 5.0
_TRIES_IF_NEVER_REACHED = 3


@dataclass(frozen=True)
class FailedTry:
    """A try that brought no answer."""

    cost: Cost
    reason: str
    wait: float | None = None
    """The seconds that the provider asks for."""


@dataclass
class FailureStreak:
    """The failures since the last answer."""

    failures: int = 0
    """Calls that were in flight together count as one."""
    costs: list[Cost] = field(default_factory=list)
    """Of the failures that were not free."""
    keys: set[str] = field(default_factory=set)
    """The requests that have failed."""
    seconds: float = 0.0
    """Spent on tries and pauses."""
    asked: float = 0.0
    """Spent on long waits that the provider asked for."""
    last_paid: float = 0.0
    """When a failure last cost something."""


@dataclass(eq=False)
class Turn:
    """One try's place in the lane."""

    key: str
    round: int = 0
    began: float = 0.0
    error: KeepgainError | None = None


class Lane:
    """What all of a run's calls to one model share, whatever their role."""

    def __init__(self, width: int, reached: threading.Event) -> None:
        self.reached = reached
        """Set once the model's server has replied."""
        self.answers = 0
        self.outage = FailureStreak()
        self._width = width
        self._changed = threading.Condition()
        self._waiting: deque[Turn] = deque()
        self._flying: list[Turn] = []
        self._round = 0
        """Goes up with each pause, which tells a probe from a call that was already in flight."""
        self._not_before = 0.0

    @contextmanager
    def turn(self, key: str, check: Callable[[], None]) -> Iterator[Turn]:
        """Wait until one try may go out. `check` is called meanwhile, and ends the wait by raising."""
        turn = Turn(key)
        with self._changed:
            self._waiting.append(turn)
            try:
                while True:
                    check()
                    if turn.error:
                        raise turn.error
                    if self._waiting[0] is turn and self._is_open():
                        break
                    self._changed.wait(0.05)
            finally:
                self._waiting.remove(turn)
                self._changed.notify_all()
            turn.round, turn.began = self._round, time.monotonic()
            self._flying.append(turn)
        try:
            yield turn
        finally:
            with self._changed:
                self._flying.remove(turn)
                self._changed.notify_all()

    def still_down(self, provider: Provider) -> bool:
        """Whether a free question shows that a probe would be wasted. It is believed for a few minutes at a time."""
        outage = self.outage
        worth_asking = len(outage.costs) > 1 and time.monotonic() - outage.last_paid < _LONG_WAIT
        return worth_asking and _retries(provider) is None and provider.is_down()

    def answered(self, turn: Turn) -> None:
        with self._changed:
            self.answers += 1
            # A call that left before the failure does not show that the provider is back, so one must still probe.
            failures = 0 if turn.round == self._round else min(self.outage.failures, 1)
            self.outage = FailureStreak(failures, self.outage.costs[-1:] if failures else [])

    def failed(self, turn: Turn, failure: FailedTry, provider: Provider, left: TimeLeft | None) -> None:
        """Pause the lane. Raises `Blocked` or `OverBudget`, in all who wait, if the wait should not be made."""
        with self._changed:
            now, outage = time.monotonic(), self.outage
            outage.keys.add(turn.key)
            if turn.round == self._round:
                self._round += 1
                outage.failures += 1
                outage.seconds += now - turn.began
                if failure.cost != "free":
                    outage.costs.append(failure.cost)
                    outage.last_paid = now
            wait = self._pause(failure)
            if error := self._reason_to_stop(failure, wait, provider, left):
                for waiting in self._waiting:
                    waiting.error = error
                self._not_before = max(self._not_before, now + FIRST_PAUSE)
                raise error
            added = max(0.0, now + wait - max(now, self._not_before))
            self._not_before = max(self._not_before, now + wait)
            if wait > _LONG_WAIT:
                outage.asked += added
            else:
                outage.seconds += added
            if added >= _NOTICEABLE_WAIT:
                print(f"{_not_taking_calls(provider, failure)} Trying again {_when(wait)}.", file=sys.stderr)

    def _is_open(self) -> bool:
        now, outage = time.monotonic(), self.outage
        if now < self._not_before or len(self._flying) >= self._width:
            return False
        probes = [turn for turn in self._flying if turn.round == self._round]
        if not outage.failures or not probes:
            return True
        stray = outage.failures == 1 and "uncertain" not in outage.costs
        return stray and now - probes[0].began > _QUICK_FAILURE

    def _pause(self, failure: FailedTry) -> float:
        outage = self.outage
        # The provider's own figure is trusted, until it has twice proved too short.
        if failure.wait is not None and outage.failures <= 2:
            return failure.wait
        factor, longest = _BACKOFF[failure.cost]
        count = outage.failures if failure.cost == "free" else len(outage.costs)
        backoff = min(longest, FIRST_PAUSE * factor ** min(max(count - 1, 0), 12))
        return max(float(backoff) * random.uniform(1, 1.25), failure.wait or 0.0)

    def _reason_to_stop(
        self, failure: FailedTry, wait: float, provider: Provider, left: TimeLeft | None
    ) -> KeepgainError | None:
        outage, retries = self.outage, _retries(provider)
        said = _not_taking_calls(provider, failure)
        bounded = retries is not None and provider.table.api != "agent"
        if outage.asked + wait > (_LONGEST_WAIT_WITH_RETRIES if bounded else _LONGEST_WAIT):
            return Blocked(f"{said} It asks for a wait of {wait / 60:.0f} minutes. Run `keepgain resume` after that.")
        if retries is None or failure.cost == "uncertain":
            spent = outage.seconds > PATIENCE
        else:
            spent = outage.failures > retries
        if not self.reached.is_set() and outage.failures > _TRIES_IF_NEVER_REACHED:
            spent = True
        if spent and wait <= _LONG_WAIT:
            bill = "may have been billed, and count at their worst case" if outage.costs else "were not billed"
            return Blocked(f"{said} Those tries {bill}. Run `keepgain resume` once it is back.")
        if left and wait > left.seconds and outage.seconds + wait > _BRIEF_OUTAGE:
            return OverBudget(f"{said} The next try, {_when(wait)}, would pass `budget.{left.limit}`.", left.limit)
        return None


def _retries(provider: Provider) -> int | None:
    """The table's `retries`, if the owner set it."""
    return provider.table.retries if "retries" in provider.table.model_fields_set else None


def _not_taking_calls(provider: Provider, failure: FailedTry) -> str:
    return f"{provider.payee} is not taking calls: {failure.reason.rstrip('.')}."


def _when(wait: float) -> str:
    if wait <= _LONG_WAIT:
        return f"in {wait:.0f} s"
    return f"at {time.strftime('%H:%M', time.localtime(time.time() + wait))}"
