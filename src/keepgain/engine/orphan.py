"""A pending run that has no ledger: the stand-alone kit made it, or its ledger was lost."""

from keepgain.engine import opening
from keepgain.engine.activity import locked
from keepgain.engine.plan import make_plan
from keepgain.engine.reconcile import pending_run
from keepgain.engine.session import open_session
from keepgain.store.calls import list_parts
from keepgain.store.files import read_json
from keepgain.study.place import Place


def obstacle(place: Place, run: str) -> str | None:
    """Why it cannot be taken over, if it cannot."""
    if not list_parts(place.state.calls(run)):
        return "none of its receipts are here, though its job may have paid for calls. Its artifact would hold them"
    return place.takeover_obstacle(run)


def take_over(place: Place, run: str) -> None:
    """Give it a ledger. Its receipts are of the usual form, so a resume reuses them."""
    with open_session(place) as session:
        identity = read_json(session.site.folder.pending).get("identity")
        opening.start(session, make_plan(session), run_id=run, identity=identity)


def close(place: Place, run: str) -> None:
    """Move its marker to its receipts. Its cases stay exposed."""
    folder = place.state
    with locked(place):
        if pending_run(folder) == run:
            folder.calls(run).mkdir(parents=True, exist_ok=True)
            folder.pending.replace(folder.calls(run) / folder.pending.name)
