"""Confirms keeps again, after main has moved or the set has changed: as a run of its own, which makes no search.

Being a run, it has a plan, receipts and ceilings, it resumes after a kill, and `verify` recomputes it.
"""

from collections.abc import Sequence
from dataclasses import replace

from keepgain.engine import opening
from keepgain.engine.branch import new_branch
from keepgain.engine.carry import carry_over
from keepgain.engine.confirm import close_run
from keepgain.engine.family import Family, has_failed, is_confirmed
from keepgain.engine.moved import best_on, moved_paths, what_changed
from keepgain.engine.plan import Plan, adopt_baseline, make_plan, unprotected
from keepgain.engine.replaying import fault_of
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError
from keepgain.measures.base import Survey
from keepgain.store.keeps import Carried, Keep
from keepgain.store.records import Outcome
from keepgain.store.state import RunState
from keepgain.wording import some
from keepgain.workspace.versions import current_version

UNCONFIRMED = "promote it all the same with --unconfirmed, which the approval records"


def run_to_promote(session: Session, family: Family, keeps: Sequence[Keep], *, unconfirmed: bool) -> RunState | None:
    """The run whose evidence is of just these keeps on the owner's present version. None if they need a new one."""
    site = session.site
    head, runs = current_version(site.repo, site.study, site.scope), family.runs_of(keeps)
    for run in sorted(runs, key=is_confirmed, reverse=True):
        if (is_confirmed(run) or unconfirmed) and not run.noted("promotion") and _still_holds(session, run, head):
            return run
    if not unconfirmed:
        refuse_second_chance(runs)
    return None


def refuse_second_chance(runs: Sequence[RunState]) -> None:
    """The same keeps get no second try after a no, or the owner could ask until chance said yes."""
    if failed := next(filter(has_failed, runs), None):
        assert failed.outcome
        raise InputError(
            f"Run {failed.id} is unconfirmed: {failed.outcome.reason}. Start another run, or {UNCONFIRMED}."
        )


def _still_holds(session: Session, run: RunState, head: str) -> bool:
    site = session.site
    if what_changed(session, run, head):
        return False
    if not site.study.checks or not moved_paths(session, run, head):
        return True
    site.adopt(head)  # the cases need no new answers, but the checks have not seen this version
    version = best_on(site, run, head)
    return version is not None and not fault_of(site, run, version)


def why_again(session: Session, family: Family, keeps: Sequence[Keep]) -> str:
    """Why the keeps need a confirmation of their own."""
    site, runs = session.site, family.runs_of(keeps)
    if not runs:
        return "This set of keeps has not been confirmed"
    if (confirmed := next(filter(is_confirmed, runs), None)) is None:
        return f"Run {runs[0].id} ended without a confirmation"
    changed = what_changed(session, confirmed, current_version(site.repo, site.study, site.scope))
    return f"The baseline has moved since the run ({some(changed or ['what a check reads'], 3)} changed)"


def replay_on_head(session: Session, family: Family, keeps: Sequence[Keep], only: Sequence[str]) -> Carried:
    """The keeps on the owner's present version. Raises if none of them applies."""
    carried = carry_over(session.site, family, keeps, adopt_baseline(session.site))
    if not carried.keeps:
        reasons = " ".join(each.in_words(carried.run) for each in carried.left_out[:10])
        raise Blocked(f"{why_again(session, family, keeps)}, and no keep is left to promote. {reasons}")
    return replace(carried, confirms_only=True, only=list(only))


def plan_confirmation(session: Session, family: Family, carried: Carried) -> Plan:
    search = family.search
    refuse_second_chance(family.runs_of(carried.keeps))
    if functions := search.binding.get("functions") or search.binding.get("target") == "function":
        raise InputError(
            f"Run {search.id} was judged by {functions if isinstance(functions, str) else 'a target'} from Python, "
            "which this command cannot call. Confirm there, with `keepgain.start(from_best=True, ...)` and "
            f"`keepgain.finish(...)`, or {UNCONFIRMED}."
        )
    session.measure.confirms_only = True
    try:
        plan = make_plan(session, outside=True, carried=carried)
    except (Blocked, InputError) as error:
        raise type(error)(f"{error}\nNothing was promoted. To go without a confirmation, {UNCONFIRMED}.") from None
    if carried.failures and (looks := plan.survey.setup.get("looks")):
        # An early look would stop at a bound that the raised bar then fails.
        plan.survey.setup["looks"] = [{"size": looks[-1]["size"], "tail": 0.025}]
    exposed = list(dict.fromkeys([*search.unprotected, *unprotected(session, outside=False)]))
    return replace(plan, outside=False, unprotected=exposed)


def record_unconfirmed(session: Session, family: Family, carried: Carried) -> None:
    """Give the keeps a run that measures nothing and claims nothing, for the owner's approval to name."""
    site, search = session.site, family.search
    baseline, origin = carried.keeps[0].parent, carried.keeps[-1].commit
    branch, survey = new_branch(site.repo, site.study.branch), Survey(search.setup, [])
    plan = Plan(baseline, origin, branch, False, survey, [], [], search.unprotected, [], carried)
    opening.start(session, plan, measures=False)
    close_run(session, Outcome("unconfirmed", "these keeps were not measured together on this baseline"))
