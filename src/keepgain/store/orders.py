"""What is handed to `Receipts.pay`, and what comes back."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from keepgain.store.calls import Call
from keepgain.store.files import Json


@dataclass(frozen=True)
class Order:
    """Something to pay for."""

    key: str
    """Unique in the run, and the same after a resume."""
    role: str
    """Whose spend it is: target, proposer, judge, measure or official."""
    stage: str
    body: Json
    """The request, as it is sent."""
    worst_usd: float | None
    """The most that it can cost. None is unknown, which a dollar cap refuses."""
    case: str | None = None
    repetition: int | None = None
    payee: str = ""
    """The model or command that is paid."""
    subject: str | None = None
    """A finished call is reused if its key and this are the same. By default, the hash of `body`; "" fits any."""
    free: bool = False
    """It can cost nothing, so one that was cut short is simply made again."""
    required: bool = False
    """A billed answer that is unusable blocks the run, as an uncertain one does."""


@dataclass(frozen=True)
class Settlement:
    """What a response means for the bill."""

    outcome: Literal["success", "billed", "unbilled", "failed", "unknown"] = "success"
    """`billed`: paid for, and unusable. `failed`: no answer came, and it may be billed."""
    usd: float | None = None
    """None is unknown: the worst case then counts against the cap."""
    reason: str = ""
    fields: Json = field(default_factory=dict)
    """More for the receipt: `responseId`, `requestId`, `model`, `usage`."""


@dataclass(frozen=True)
class Paid:
    call: Call
    response: Json | None
    """What `send` returned; None if the call was written off or never left."""
    reused: bool = False


class TimeLeft(NamedTuple):
    seconds: float
    limit: str
    """The key in `[budget]`: minutes or deadline."""


class NotSent(Exception):
    """Raised by `send` when it is certain that nothing left this machine."""
