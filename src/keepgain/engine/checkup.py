"""What `keepgain check` does: it makes the plan, and goes on past each mistake to find the others."""

from keepgain.engine.plan import Plan, make_plan
from keepgain.engine.session import open_session
from keepgain.errors import InputError, Problems
from keepgain.study.load import validate
from keepgain.study.place import Place
from keepgain.study.salvage import salvage
from keepgain.study.schema import Study


def check_study(place: Place) -> Plan:
    """The plan, from a fresh look at the baseline. Raises one error that lists all that is wrong."""
    problems, data = Problems(), place.read_study()
    study = problems.attempt(lambda: validate(data, str(place.file))) or salvage(data)
    plan = problems.attempt(lambda: _plan(place, study)) if study else None
    if plan is None or problems.errors:
        raise problems.error()
    return plan


def _plan(place: Place, study: Study) -> Plan:
    with open_session(place, study=study) as session:
        session.site.baseline_cache.unlink(missing_ok=True)
        try:
            outside = not session.proposers
        except InputError:  # the plan reports it with the rest
            outside = False
        return make_plan(session, outside=outside, thorough=True)
