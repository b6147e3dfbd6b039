"""Every error says what happened and what to do. Its class sets the exit status."""

from collections.abc import Callable
from typing import Literal, TypeVar

T = TypeVar("T")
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


class Problems:
    """Gathers the errors of independent steps, so that the owner can mend them all in one go."""

    def __init__(self) -> None:
        self.errors: list[KeepgainError] = []

    def add(self, error: KeepgainError) -> None:
        for each in error.errors if isinstance(error, SeveralErrors) else [error]:
            if str(each) not in map(str, self.errors):
                self.errors.append(each)

    def attempt(self, step: Callable[[], T]) -> T | None:
        """What `step` returns, or None if it fails."""
        try:
            return step()
        except KeepgainError as error:
            self.add(error)
            return None

    def error(self) -> KeepgainError:
        return self.errors[0] if len(self.errors) == 1 else SeveralErrors(self.errors)

    def raise_if_any(self) -> None:
        if self.errors:
            raise self.error() from None


class SeveralErrors(InputError):
    def __init__(self, errors: list[KeepgainError]) -> None:
        items = (f"{n}. " + str(error).replace("\n", "\n   ") for n, error in enumerate(errors, 1))
        super().__init__("\n\n".join([f"{len(errors)} things need mending.", *items]))
        self.errors = errors
