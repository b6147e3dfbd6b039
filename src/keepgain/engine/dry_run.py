"""What a command would make of the study as it is now, found out without the lock and with nothing recorded."""

from keepgain.engine.opening import require_same_judge
from keepgain.engine.session import Hooks, Session
from keepgain.engine.stops import lacks_proposer
from keepgain.errors import InputError
from keepgain.store.state import RunState
from keepgain.study.load import load_study
from keepgain.study.place import Place
from keepgain.workspace.site import Site


def dry_session(place: Place) -> Session:
    """A session to ask questions of. It must not open a run."""
    return Session(Site(place, load_study(place)), Hooks())


def can_search_on(place: Place, state: RunState) -> bool:
    """Whether `resume` would take up this open run; if not, `finish` would. Raises what both would refuse it for."""
    if state.binding.get("target") == "function" or state.binding.get("functions"):
        raise InputError("The run was given Python functions. Pass them to `keepgain.resume` or `keepgain.finish`.")
    session = dry_session(place)
    session.site.adopt(state.baseline)
    require_same_judge(session, state)
    return bool(state.stop) or not lacks_proposer(session, state)
