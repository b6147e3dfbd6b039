"""The data and spend of a study's unattended runs: what an approval covers."""

import math

from keepgain.engine.session import Session
from keepgain.errors import InputError
from keepgain.store.files import Json
from keepgain.study.models import ModelTable, model_table
from keepgain.study.proposers import ModelProposer
from keepgain.study.schedule import Schedule
from keepgain.study.schema import Study
from keepgain.wording import command_text

DEFAULT_MINUTES = 30
SPARE_MINUTES = 10


def table_of(study: Study) -> Schedule:
    return study.schedule or Schedule()


def minutes(study: Study) -> int:
    planned = study.budget.minutes
    return table_of(study).minutes or (math.ceil(planned) + SPARE_MINUTES if planned else DEFAULT_MINUTES)


def _models(study: Study) -> list[ModelTable]:
    names = list(study.measure.roles().values())
    names += [table.model for table in study.proposer if isinstance(table, ModelProposer) and table.model]
    names += filter(None, [study.referee.reviewer])
    return [*study.models.values(), *(model_table(study.models, name) for name in names)]


def _recipients(study: Study) -> list[str]:
    models = [f"{table.name} ({table.base_url or table.api})" for table in _models(study) if table.api != "local"]
    agents = [table.agent or "a coding agent" for table in study.proposer if table.kind == "agent"]
    return sorted({*models, *agents, *([command_text(study.official.command)] if study.official else [])})


def secrets(study: Study) -> list[str]:
    from keepgain.models.http.anthropic import Messages
    from keepgain.models.http.openai import Chat

    remote = [table for table in _models(study) if table.api not in ("local", "agent")]
    keys = [(Messages if table.api == "anthropic" else Chat)(table).key_name for table in remote]
    names = {*filter(None, keys), *study.sandbox.pass_env, *table_of(study).secrets}
    try:
        return sorted(Schedule(secrets=list(names)).secrets)
    except ValueError:
        raise InputError(
            f"The run would need the variables {', '.join(sorted(names))}, and not all can be repository secrets: "
            "a name has letters, digits and _, and does not start with GITHUB_ or KEEPGAIN_PUSH. Rename or drop it."
        ) from None


def runs_commands(study: Study) -> bool:
    """Whether a run executes anything that a sandbox should confine."""
    agents = any(model.api == "agent" for model in _models(study))
    programs = any(proposer.kind in ("command", "agent") for proposer in study.proposer)
    return study.measure.needs_sandbox() or agents or programs or bool(study.checks)


def needs_sandbox(study: Study) -> bool:
    return study.sandbox.mode != "off" and runs_commands(study)


def can_pay(study: Study) -> bool:
    return bool(_recipients(study) or study.measure.command_usd())


def terms(session: Session) -> Json:
    study, measure = session.site.study, session.measure
    budget = study.budget
    return {
        "public": table_of(study).public,
        "editable": study.editable,
        "data": sorted(set(measure.private_files()) - set(measure.own_files())),
        "recipients": _recipients(study),
        "secrets": secrets(study),
        "calls": budget.calls,
        "usd": budget.usd,
        "paid_commands": budget.approve_paid,
        "submissions": study.official.quota if study.official else 0,
        "minutes": minutes(study),
        "sandbox": study.sandbox.mode != "off" or not runs_commands(study),
    }


def describe(study: Study, approved: Json, repository: str, results: str) -> list[tuple[str, str]]:
    ceilings = [f"{approved['calls']:,} paid calls"] if approved["calls"] is not None else []
    ceilings += [f"${approved['usd']:g}"] if approved["usd"] is not None else []
    spend = f"at most {' and '.join(ceilings)} a run" if ceilings else "no paid call that keepgain can see"
    if ceilings and approved["usd"] is None:
        spend += " (no dollar cap: `budget.usd` sets one)"
    cut_off = "" if study.budget.minutes else "; set `budget.minutes` so that it stops and confirms before that"
    inputs = ", ".join(approved["editable"] + approved["data"])
    rows = [
        ("Repository", f"{repository}, which {'may be PUBLIC' if approved['public'] else 'must be private'}"),
        ("Data", f"{inputs}; every candidate, request and reply is committed to {results}/"),
        ("Sent to", ", ".join(approved["recipients"]) or "no model"),
        ("Secrets", ", ".join(approved["secrets"]) or "none"),
        ("Spend", f"{spend}, and the runner's own charges"),
        ("Time", f"a run is cut off after {approved['minutes']} minutes{cut_off}"),
    ]
    if approved["paid_commands"] or approved["submissions"]:
        rows.append(("Unasked", f"paid commands up to the cap, and {approved['submissions']} official submissions"))
    if not approved["sandbox"]:
        rows.append(
            ("Unprotected", "with no sandbox, a candidate can reach all that the job can, even the right to push")
        )
    return rows
