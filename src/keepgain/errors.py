"""Every error says what happened and what to do. Its class sets the exit status."""


class KeepgainError(Exception):
    """Something failed."""

    status = 1


class InputError(KeepgainError):
    """Bad usage, configuration or input."""

    status = 2


class Blocked(KeepgainError):
    """Nothing more can happen until a person acts; `keepgain resume` then goes on."""

    status = 3


class Outage(Blocked):
    """A fault of the machine that may pass by itself. A run waits for a while before it blocks."""

    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"{what} {advice}")
        self.what = what


class OverBudget(KeepgainError):
    """The next paid step would pass a ceiling, so it was not taken."""

    status = 3

    def __init__(self, message: str, ceiling: str) -> None:
        super().__init__(message)
        self.ceiling = ceiling
        """The key in `[budget]`: calls or usd."""
