"""Drives an open run to its outcome: calibration, search, ablation and confirmation."""

from contextlib import suppress
from functools import partial

from keepgain.engine import official
from keepgain.engine.ablation import drop_idle, look_again
from keepgain.engine.combination import open_combination
from keepgain.engine.confirm import close_run, complete_result, confirm
from keepgain.engine.drop import apply_drops, note_requests
from keepgain.engine.experiment import measure_best
from keepgain.engine.loop import run_undecided, search
from keepgain.engine.outside import await_try, save_untried
from keepgain.engine.session import Session
from keepgain.engine.stops import lacks_proposer, record_stop
from keepgain.errors import InputError, OverBudget
from keepgain.store.records import Outcome


def drive(session: Session, *, finishing: bool = False) -> None:
    """Take the run to its outcome, or until it waits for a `try`. When `finishing`, no new experiment begins."""
    session.retry_outages(partial(_drive, session, finishing))


def _drive(session: Session, finishing: bool) -> None:
    state = session.state
    if state.outcome:
        complete_result(session)
        return
    if state.stop is None and not finishing:
        _require_proposer(session)
        _calibrate(session)
        if state.takes_tries:
            await_try(session)
        else:
            search(session)
    if state.plan is None:
        if state.takes_tries and not finishing:
            return
        _end_search(session)
    save_untried(session)
    apply_drops(session)
    confirm(session)
    note_requests(session.site, session.ledger)
    has_new_best = state.keeps_in_best and not state.carried.confirms_only
    if session.site.study.official and has_new_best and not state.has_dropped_keep:
        official.submit_final(session)


def _require_proposer(session: Session) -> None:
    if lacks_proposer(session, session.state):
        raise InputError(
            "The study has no [proposer] to go on with. Add one, pass yours to `keepgain.resume`, or confirm what "
            "the run has with `keepgain finish`."
        )


def _calibrate(session: Session) -> None:
    if session.site.study.official:
        measure_best(session)
        try:
            official.calibrate(session)
        except official.GapTooWide as error:
            abandon(session, str(error), stop="calibration")
            raise


def _end_search(session: Session) -> None:
    if session.state.carried.confirms_only and session.measure.paid_runs:
        measure_best(session)  # a paid command is calibrated only after the yes
    with suppress(OverBudget):  # what is held back is for the confirmation, which comes now
        if session.state.stop is None:
            run_undecided(session)
            while open_combination(session, finishing=True):
                run_undecided(session)
        look_again(session)
        if session.site.study.referee.ablate:
            drop_idle(session)
    if session.state.takes_tries:
        record_stop(session, "finish", "the proposer called `finish`")
    else:
        record_stop(session, "interrupted", "it was interrupted")


def abandon(session: Session, reason: str, stop: str = "abandoned") -> None:
    """Close the open run for good, measuring nothing. Its calls must be accounted for first."""
    state, reason = session.state, reason.rstrip(".")
    session.site.receipts.require_settled()
    record_stop(session, stop, reason)
    save_untried(session)
    close_run(session, Outcome("unconfirmed" if state.keeps_in_best else "unchanged", reason))
