"""What a run would do, for the owner's yes. Making a plan pays for nothing and records no run."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from keepgain.engine.activity import freeze_for
from keepgain.engine.branch import new_branch
from keepgain.engine.carry import carried_rows, earlier_best
from keepgain.engine.copies_plan import copies_rows, journal_rows, refuse_wrong_commands, unprotected_files
from keepgain.engine.preflight import refuse_to_pay_blind, withheld_row
from keepgain.engine.profile.automatic import profile_rows
from keepgain.engine.reviewer import reviewer_rows, reviewing_roles
from keepgain.engine.session import Session
from keepgain.errors import InputError, Problems
from keepgain.measures.base import Survey
from keepgain.measures.checks import try_out_outputs
from keepgain.models import connect
from keepgain.models.lookup import check_models
from keepgain.models.roles import Role, measuring_roles, proposing_roles
from keepgain.store.keeps import Carried
from keepgain.store.terms import CommandTerms
from keepgain.study.schema import Study
from keepgain.wording import command_text, plural, rough_duration, some
from keepgain.workspace.included import included, with_included
from keepgain.workspace.scope import within
from keepgain.workspace.site import Site
from keepgain.workspace.versions import current_version, uncommitted

Rows = list[tuple[str, str]]


@dataclass(frozen=True)
class Plan:
    baseline: str
    origin: str
    branch: str
    outside: bool
    """Candidates come from whoever calls `try`."""
    survey: Survey
    rows: Rows
    gaming: Rows
    unprotected: list[str]
    warnings: list[str]
    carried: Carried | None = None


def make_plan(
    session: Session,
    *,
    outside: bool = False,
    from_best: bool = False,
    thorough: bool = False,
    carried: Carried | None = None,
) -> Plan:
    """With `thorough`, the baseline is tried out even if something else is wrong, and the error lists it all.

    `carried` has keeps that were replayed on the baseline which the site has adopted.
    """
    site, study, problems = session.site, session.site.study, Problems()
    baseline = site.baseline if carried else adopt_baseline(site)
    problems.attempt(site.check_links)
    can_run = not problems.errors
    problems.attempt(site.check_patterns)
    exposed = problems.attempt(lambda: unprotected(session, outside=outside)) or []
    made = {} if outside else problems.attempt(lambda: session.proposers) or {}
    proposers = [problems.attempt(proposer.describe) or "" for proposer in made.values()]
    problems.attempt(lambda: _check_ray(session))
    carried = earlier_best(site, baseline) if from_best else carried
    origin = carried.keeps[-1].commit if carried and carried.keeps else baseline
    branch = problems.attempt(lambda: new_branch(site.repo, study.branch)) or ""
    roles = problems.attempt(lambda: measuring_roles(study)) or []
    if not (outside or session.hooks.proposer):
        roles += problems.attempt(lambda: proposing_roles(study)) or []
    reviewer = problems.attempt(lambda: reviewer_rows(site)) or []
    roles += reviewing_roles(study) if reviewer else []
    endings: list[str] = []
    if not site.folder.pending.exists():  # a run that is taken over needs no live model to settle its receipts
        endings = problems.attempt(lambda: check_models(filter(None, map(Role.http, roles)))) or []
    if not (thorough and can_run):
        problems.raise_if_any()
    survey = problems.attempt(lambda: session.measure.survey(baseline, origin))
    of_outputs: list[str] = []
    if survey or thorough:
        problems.attempt(lambda: refuse_to_pay_blind(site, session.measure, baseline))
        if not session.measure.checks_baseline:
            of_outputs = problems.attempt(lambda: try_out_outputs(site, baseline)) or []
        of_outputs += problems.attempt(lambda: refuse_wrong_commands(site, session.measure, baseline)) or []
    times = problems.attempt(lambda: _times(study, survey)) if survey else None
    if survey is None or times is None or problems.errors:
        raise problems.error()
    withheld = withheld_row(site)
    rows = [
        ("Goal", study.goal or "improve the metric"),
        *survey.rows,
        ("In-scope files", ", ".join(study.editable) + f" ({sum(map(site.scope.editable, site.files))} now)"),
        ("Out-of-scope files", "all others" + "".join(f"; hidden: {line}" for line in study.hidden)),
        *([("Included", f"{', '.join(study.include)}: as on disk now, committed or not")] if study.include else []),
        *copies_rows(site),
        *([("Withheld", withheld)] if withheld else []),
        *(("Check", command_text(check.command) + check.condition) for check in study.checks),
        *([("Memory limit", f"{study.sandbox.memory_mb:,} MB a command")] if study.sandbox.memory_mb else []),
        *(("Constraint", line) for line in study.constraints),
        *(("Proposer", line) for line in proposers or ["whoever calls `keepgain try`"]),
        *profile_rows(site, CommandTerms.parse(survey.setup).seconds, outside=outside or bool(session.hooks.proposer)),
        *reviewer,
        *_payers(site, roles),
        ("Budget", _budget(study)),
        *times,
        *_outward(study),
        *_parallel(study),
        ("Branch", branch + (f", in keepgain's own store; {site.base} is a plain folder" if site.repo.own else "")),
        *journal_rows(site),
        *carried_rows(carried),
    ]
    gaming = [
        ("Edit the benchmark, a test or the study", "any change outside `editable` is invalid, also while it runs"),
        *survey.gaming,
        ("Get lucky", "the headline comes from a confirmation on fresh evidence, never from the search"),
    ]
    warnings = [*endings, *site.folder.lost(), *survey.warnings, *of_outputs, *_warnings(session)]
    return Plan(baseline, origin, branch, outside, survey, rows, gaming, exposed, warnings, carried)


def adopt_baseline(site: Site) -> str:
    """Make the owner's present version the site's baseline."""
    version = current_version(site.repo, site.study, site.scope)
    site.adopt(baseline := with_included(site.repo, version, included(site.study, site.base)))
    return baseline


def unprotected(session: Session, *, outside: bool) -> list[str]:
    lines = []
    if reason := session.site.shell.sandbox.absent:
        lines.append(
            f"There is no sandbox, as {reason}. Nothing stops the commands of a candidate or proposer from writing "
            "outside their copy, using the network, or reading hidden files, cases and state."
            + unprotected_files(session.site)
        )
    if outside or session.hooks.proposer:
        lines.append("The proposer runs outside keepgain, so nothing stops it reading hidden files, cases and state.")
    return lines


def _check_ray(session: Session) -> None:
    if not session.site.study.parallel.ray:
        return
    if not session.measure.travels:
        raise InputError("`parallel.ray` is for command studies. Model calls already run concurrently; remove it.")
    from keepgain.engine.cluster import import_ray

    import_ray()


def _payers(site: Site, roles: list[Role]) -> Rows:
    """Which key or login pays for which role. An agent that works in a folder says so in its own row."""
    paid: dict[str, list[str]] = {}
    for role in roles:
        payer = ""
        if provider := role.http():
            payer = provider.payer()
        elif role.table.api == "agent" and site.study.budget.usd is None:  # with a cap, it is not used as a model
            payer = connect(site, role.model, role.name).provider.payer()
        if payer:
            paid.setdefault(payer, []).append(f"the {role.name} ({role.table.name})")
    if not paid:
        return []
    return [("Paid by", "; ".join(f"{payer}, for {' and '.join(users)}" for payer, users in paid.items()))]


def _budget(study: Study) -> str:
    budget = study.budget
    parts = [
        plural(budget.experiments, "experiment") if budget.experiments else "unlimited experiments",
        f"{budget.minutes:g} minutes" if budget.minutes else "",
        f"a plateau of {budget.plateau}" if budget.plateau else "",
        f"at most {budget.calls:,} paid calls" if budget.calls is not None else "",
        f"at most ${budget.usd:g}" if budget.usd is not None else "",
        f"{budget.uncertain} uncertain calls may be written off" if budget.uncertain else "",
    ]
    return ", ".join(filter(None, parts))


def _times(study: Study, survey: Survey) -> Rows:
    budget, each, rows = study.budget, survey.experiment_seconds, []
    confirmation = survey.terms.confirm_seconds
    if each is not None:
        search = each * budget.experiments if budget.experiments else math.inf
        confirming = (survey.least_confirm_seconds or confirmation, confirmation)
        totals = [min(search + seconds, (budget.minutes or math.inf) * 60) for seconds in confirming]
        whole = f"about {_span(*totals)}: " if totals[-1] < math.inf else ""
        parts = f"{rough_duration(each)} an experiment and {_span(*confirming)} to confirm"
        rows.append(("Expected time", f"{whole}{parts}, plus the proposer's time"))
    if budget.deadline:
        now = datetime.now(UTC)
        freeze = freeze_for(budget.deadline, now)
        needed = (each or 0.0) + (CommandTerms.parse(survey.setup).seconds if study.official else 0.0)
        if now + timedelta(seconds=needed) >= min(freeze, budget.deadline - timedelta(seconds=confirmation)):
            left = rough_duration(max(0.0, (freeze - now).total_seconds()))
            raise InputError(
                f"`budget.deadline` leaves {left} until the freeze time. One experiment and the calibration "
                f"({rough_duration(needed)}) do not fit, with the confirmation ({rough_duration(confirmation)}) "
                "after them. Move the deadline, or make the measure quicker."
            )
        rows.append(("Deadline", f"{budget.deadline:%Y-%m-%d %H:%M}; freeze at {freeze:%Y-%m-%d %H:%M:%S}"))
    return rows


def _span(least: float, most: float) -> str:
    return " to ".join(dict.fromkeys(map(rough_duration, (least, most))))


def _outward(study: Study) -> Rows:
    if not (table := study.official):
        return []
    price = f", ${table.usd:g} each" if table.usd else ""
    quota = f"{table.quota} submissions in all" if table.quota else "no further submission"
    return [
        ("Official grader", f"`{command_text(table.command)}`{price}, unconfined"),
        ("Submissions", f"this yes covers the calibration of the baseline, and {quota}; the final one needs its own"),
    ]


def _parallel(study: Study) -> Rows:
    parallel = study.parallel
    if parallel.workers == 1 and not parallel.ray:
        return []
    if parallel.ray:
        where = "on Ray"
    elif parallel.slots:
        where = f"in {len(parallel.slots)} slots"
    else:
        where = "at once on one machine, which makes timings noisier" if parallel.share_machine else "as free"
    return [("Parallel", f"{parallel.workers} experiments in flight, measured {where}")]


def _warnings(session: Session) -> list[str]:
    site = session.site
    own = {site.relative(site.place.file), *session.measure.own_files(), *site.scope.private}
    changed = [path for path in uncommitted(site.repo) if not within(path, included(site.study, site.base))]
    dirty = [path for path in changed if path not in own and (path in site.files or site.scope.editable(path))]
    if not dirty:
        return []
    return [
        f"The baseline is your last commit. Uncommitted changes to {some(dirty, 3)} are no part of it, "
        "and are left alone."
    ]
