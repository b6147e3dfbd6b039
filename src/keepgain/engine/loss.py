"""Noticing that a run's ledger and receipts were deleted, as by `git clean -x`, and keeping its bill all the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from keepgain.errors import Blocked
from keepgain.store.files import Json
from keepgain.store.spare import RunBill, may_be_withdrawn
from keepgain.store.state import RunState

if TYPE_CHECKING:
    from keepgain.engine.session import Session


@contextmanager
def watch_for_loss(session: "Session") -> Iterator[None]:
    """Keep the spare bill of the session's run up to date. If its ledger goes, report that in place of any error."""
    folder = session.site.folder
    saved: RunBill | None = None

    def save(state: RunState, calls: int, usd: float | None) -> None:
        nonlocal saved
        bill = RunBill(state.id, state.outcome is not None, calls, usd)
        if bill != saved and not may_be_withdrawn(state):
            folder.keep_bill(bill)
            saved = bill

    def on_event(event: Json, state: RunState) -> None:
        if event["event"] == "start":
            folder.forget_lost()  # the plan has just told of them
            save(state, 0, 0.0)
        else:
            save(state, *session.site.receipts.spent())

    session.hooks.listeners.append(on_event)
    try:
        yield
    finally:
        session.hooks.listeners.remove(on_event)
        if session.driving:
            save(session.state, *session.site.receipts.spent())
            if saved and not session.ledger.path.exists():
                raise Blocked(
                    f"The ledger and receipts of run {saved.run} were deleted from {folder.path} while it ran, as "
                    f"`git clean -x` does, so it cannot go on. It made {saved.in_words()}. Begin again with "
                    "`keepgain run`."
                ) from None
