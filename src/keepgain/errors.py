"""Every error says what happened and what to do. Its class sets the exit status."""

from typing import Literal

BlockedCause = Literal["receipts", "budget", "other"]


class KeepgainError(Exception):
    """Something failed."""

    status = 1


class InputError(KeepgainError):
    """Bad usage, configuration or input."""

    status = 2


class Blocked(KeepgainError):
    """Nothing more can happen until a person acts; `keepgain resume` then goes on."""

    status = 3
    cause: BlockedCause = "other"


class UnsettledCalls(Blocked):
    """Paid calls wait for `keepgain reconcile`."""

    cause = "receipts"


class Outage(Blocked):
    """A fault of the machine that may pass by itself. A run waits for a while before it blocks."""

    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"{what} {advice}")
        self.what = what


class OverBudget(KeepgainError):
    """The next paid step would pass a ceiling, so it was not taken."""

    status = 3
    cause: BlockedCause = "budget"

    def __init__(self, message: str, ceiling: str) -> None:
        super().__init__(message)
        self.ceiling = ceiling
        """The key in `[budget]`: calls or usd."""
