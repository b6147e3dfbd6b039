"""Writing a study's plan. Its calls come before any run, so they have receipts and ceilings of their own."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.models import Model, connect, describe_adaptations
from keepgain.models.http.provider import HttpProvider
from keepgain.models.lookup import check_models
from keepgain.skills.imports import imported
from keepgain.skills.plan import SkillPlan, load_plan, save_plan
from keepgain.skills.planner import Planner, Wanted, shortfall
from keepgain.skills.target import Skill, locate, read_skill
from keepgain.store.files import canonical, sha256
from keepgain.store.receipts import Receipts
from keepgain.store.spend import read_spend
from keepgain.study.models import model_table
from keepgain.study.skill import SkillTable
from keepgain.wording import dollars, plural
from keepgain.workspace.site import Site


@dataclass(frozen=True)
class Draft:
    plan: SkillPlan
    path: Path
    notes: list[str] = field(default_factory=list)


def table_of(site: Site) -> SkillTable:
    if not isinstance(site.study.measure, SkillTable):
        raise InputError(f"{site.place.file} is not a study of a skill. Write one with `keepgain init FOLDER`.")
    return site.study.measure


def mode_of(table: SkillTable, skill: Skill) -> str:
    if table.mode not in ("auto", skill.mode) and skill.mode != "hybrid":
        lacks = "scripts" if skill.mode == "instruction" else "instructions"
        raise InputError(f'`measure.mode` is "{table.mode}", but {table.skill} has no {lacks}. Remove the key.')
    return skill.mode if table.mode == "auto" else table.mode


def has_tools(site: Site, skill: Skill) -> bool:
    """Whether an agent gets the skill installed. Otherwise a model gets its text, and can only reply."""
    name = table_of(site).model
    is_agent = name is not None and model_table(site.study.models, name).api == "agent"
    return is_agent and (skill.main or "").lower() == "skill.md"


def draft(site: Site, more: int | None, agree: Callable[[str], bool]) -> Draft:
    """Add the skill's own tests to the plan, and then, given a yes, what a model writes."""
    table = table_of(site)
    skill, path = read_skill(locate(site.base / table.skill)), site.base / table.plan
    before = load_plan(path) if path.exists() else SkillPlan()
    plan, notes = imported(skill, before), []
    wanted = shortfall(plan, skill, mode_of(table, skill), more)
    writer = table.judge or table.model
    if wanted.most_calls and not writer:
        notes.append("No model wrote cases: the study has no `measure.model`. Name one there.")
    elif writer and wanted.most_calls:
        planner = Planner(connect(site, writer, "planner"), skill, plan, has_tools(site, skill))
        notes += _generate(site, planner, wanted, agree)
    if plan != before:
        save_plan(plan, path)
    return Draft(plan, path, notes)


def _generate(site: Site, planner: Planner, wanted: Wanted, agree: Callable[[str], bool]) -> list[str]:
    model, budget = planner.model, site.study.budget
    if problem := model.problem():
        raise InputError(f"{problem} Then run `keepgain skill plan`.")
    warnings = check_models([model.provider]) if isinstance(model.provider, HttpProvider) else []
    # The same work finds the same receipts, so a second try pays for nothing twice.
    files = {path: sha256(data) for path, data in planner.skill.files.items()}
    work = [planner.plan.fingerprint, files, asdict(wanted), planner.has_tools]
    name = f"plan-{sha256(canonical([*work, model.describe()]))[:12]}"
    folder = site.folder.calls(name)
    lost = read_spend(folder)["uncertain"]
    calls = wanted.most_calls if budget.calls is None else min(wanted.most_calls, budget.calls)
    question = _question(model, model.worst_usd(planner.requests.largest()), calls, budget.usd, lost)
    if not agree("\n".join([*warnings, question])):
        return ["No model wrote cases, since that was not a yes. `keepgain skill plan` asks again."]
    write_offs = budget.uncertain + lost
    site.receipts = Receipts(
        folder, name, calls=calls, usd=budget.usd, uncertain=write_offs, identity={}, runner_sha256=""
    )
    try:
        planner.write(wanted)
    except OverBudget as error:
        planner.notes.append(f"The plan stops short: {error} Raise `budget.{error.ceiling}` to add more.")
    except Blocked as error:
        cause = str(error).partition(" Run `keepgain re")[0].partition(" Then run `keepgain re")[0]
        raise Blocked(f"{cause} Run `keepgain skill plan` again; it reuses every finished call.") from None
    finally:
        site.receipts.close()
    spend = read_spend(folder)
    cost = "" if spend["usd"] is None else f", {dollars(spend['usd'])}"
    return [
        *planner.notes,
        *describe_adaptations(folder),
        f"Writing it took {plural(spend['calls'], 'call')}{cost}. Receipts: {site.relative(folder)}",
    ]


def _question(model: Model, each: float | None, calls: int, cap: float | None, lost: int) -> str:
    cost = "an unknown price" if each is None else f"${min(each * calls, each * calls if cap is None else cap):.2f}"
    write_off = f" That writes off {plural(lost, 'earlier call')} of unknown outcome." if lost else ""
    payer = f" It is paid by {model.provider.payer()}." if model.provider.payer() else ""
    return (
        f"Writing the plan sends the skill to {model.describe()}: at most {plural(calls, 'call')} and {cost}."
        f"{payer}{write_off} Go ahead?"
    )
