"""The owner takes a keep back. The ledger notes their reason, and a search goes on from a replay of the other keeps."""

from dataclasses import asdict
from functools import partial

from keepgain import archive
from keepgain.engine import branch
from keepgain.engine.disclose import safe_reason
from keepgain.engine.experiment import measure_best
from keepgain.engine.family import Family
from keepgain.engine.replaying import Replay, replay, replay_working
from keepgain.engine.retries import Retries
from keepgain.engine.session import Session
from keepgain.errors import Blocked
from keepgain.measures.base import Bench, Failure
from keepgain.store.ideas import FROM_LEDGER, Entry, update_ideas
from keepgain.store.keeps import Keep
from keepgain.store.ledger import Ledger
from keepgain.store.objections import Objection
from keepgain.store.requests import Requests
from keepgain.workspace.site import Site


def note_drop(site: Site, ledger: Ledger, keep: Keep, reason: str) -> None:
    """Record a drop in the ledger of the search, and of each later run whose result has the keep in it."""
    runs = site.folder.runs()
    later = map(site.folder.open, runs[runs.index(ledger.state.id) + 1 :])
    for each in (ledger, *(each for each in later if keep.key in {held.key for held in each.state.keeps_in_best})):
        if each.state.dropped.get(keep.key) != reason:
            each.note("drop", key=keep.key, keep=asdict(keep), reason=reason)
    spread(site, Objection(ledger.state.id, reason, keep))


def spread(site: Site, objection: Objection) -> None:
    """Tell the archive, and remove the ideas that keepgain drew from keeps which the owner now doubts."""

    def without_own_ideas(entries: list[Entry]) -> None:
        entries[:] = [entry for entry in entries if not entry.text.endswith(FROM_LEDGER)]

    archive.record_objection(site, objection)
    if site.folder.ideas.exists():
        update_ideas(site.folder.ideas, without_own_ideas)


def note_requests(site: Site, ledger: Ledger) -> None:
    """Record the drops that came from another terminal while this search held the lock."""
    with ledger.lock:
        for request in Requests(site.place.private_path, ledger.state.id).pending("drop"):
            note_drop(site, ledger, Keep(**request.fields["keep"]), request.fields["reason"])
            request.done()


def latest_family(site: Site) -> Family:
    """The latest run's family, with any drop that came too late for its search. No ledger may be open for writing."""
    search = Family.of(site.folder).search.id
    if Requests(site.place.private_path, search).pending("drop"):
        note_requests(site, site.folder.open(search))
    return Family.of(site.folder)


def lift_stop_of_the_best(session: Session) -> None:
    """Let a search go on that stopped for what its best had reached, such as a perfect score: a cheat often does."""
    state = session.state
    if state.stop and state.plan is None and (own := session.measure.finished(state)) and own[0] == state.stop:
        session.ledger.append("resume", study=state.study, unprotected=state.unprotected, reopen=True)


def apply_drops(session: Session) -> None:
    """Make the best a replay of the keeps that remain, unless the confirmation has fixed it."""
    state = session.state
    note_requests(session.site, session.ledger)
    while state.plan is None and state.has_dropped_keep:
        if session.measure.paid_runs and not state.stop:
            measure_best(session)  # the baseline of a paid command comes first
        session.on_bench(partial(_replace_best, session))


def _replace_best(session: Session, bench: Bench) -> None:
    site, state = session.site, session.state
    with session.ledger.lock:
        best, before = state.best, state.keeps_in_best
    rest = [keep for keep in before if keep.key not in state.dropped]
    fault = partial(_measure, session, bench)
    done = replay_working(site, state, rest, state.baseline)
    if fault(done.tip):
        done = replay(site, rest, state.baseline, fault)
        if reason := fault(done.tip):
            raise Blocked(f"The baseline cannot be measured: {reason}. Mend that, and run `keepgain resume`.")
    with session.ledger.lock:
        if state.best == best:  # or another worker has kept a change meanwhile, which must be replayed too
            _record(session, before, done)


def _measure(session: Session, bench: Bench, commit: str) -> str:
    """Take the samples that the referee needs of a new best. Returns why they cannot be had, if they cannot."""
    state = session.state
    branch.pin(session.site.repo, state.id, 0, commit)
    if state.stop and session.measure.paid_runs:  # no experiment follows, and the money is for the confirmation
        return ""
    try:
        if draws := session.measure.of_replayed(state, commit):
            Retries(session, bench, "best", state.best).sample(f"replayed/{commit[:12]}", draws)
    except Failure as failure:
        return f"with it, {safe_reason(session.site, failure)}"
    return ""


def _record(session: Session, before: list[Keep], done: Replay) -> None:
    placed = {keep.key for keep in done.keeps}
    session.ledger.append(
        "drop",
        best=done.tip,
        without=[keep.key for keep in before if keep.key not in placed],
        left_out=list(map(asdict, done.left_out)),
        memory=session.measure.memory_with(session.state, done.tip),
    )
    branch.advance(session.site.repo, session.state)
