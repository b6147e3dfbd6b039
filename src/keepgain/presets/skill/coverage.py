"""What a run will leave out of a skill, for the plan that the owner sees before the yes."""

from keepgain.errors import InputError
from keepgain.measures.base import Survey
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.skills import references
from keepgain.skills.plan import SkillPlan
from keepgain.skills.target import Skill
from keepgain.wording import clip, plural, some

_NAMED = 20
_USE_AN_AGENT = "To test actions, name an agent as `measure.model`, such as agent:claude"


def coverage(subject: SkillUnderTest, skill: Skill) -> Survey:
    plan = subject.plan
    if not plan.cases:
        return Survey({}, [])
    if not subject.has_tools and (idle := [c.id for c in plan.cases if all(k.action for k in plan.checks_of(c))]):
        raise InputError(
            f"The target has no tools, and every check of {some(idle)} asks for an action, which a reply can only "
            f"claim. Add a check on the reply, or remove {'that case' if len(idle) == 1 else 'those cases'}. "
            f"{_USE_AN_AGENT}."
        )
    rows = [] if subject.has_tools else _reference_rows(skill)
    if missing := references.missing(skill):
        rows.append(("Named, not in the skill", some(missing, _NAMED)))
    return Survey({}, rows, warnings=[*_unchecked(plan, subject.has_tools), *plan.conflicts()])


def _reference_rows(skill: Skill) -> list[tuple[str, str]]:
    paths, rows = references.references(skill), []
    if references.opens_on_demand(skill):
        how = f"the model chooses which of {plural(len(paths), 'file')} to open, in one more call for each answer"
        rows.append(("References", how))
    elif paths:
        rows.append(("References", f"{some(paths, _NAMED)}; sent with each request"))
    if long := [path for path in paths if len(skill.texts[path]) > references.OPENED_CHARS]:
        rows.append(("Read only in part", f"{some(long, _NAMED)}; the first {references.OPENED_CHARS:,} characters"))
    if unnamed := [path for path in references.documents(skill) if path not in paths]:
        rows.append(("Left out", f"{some(unnamed, _NAMED)}; the instructions do not lead there"))
    if unread := [path for path in skill.files if path in skill.code or path not in skill.texts]:
        rows.append(("Left out", f"{some(unread, _NAMED)}; a model without tools gets no script or binary file"))
    return rows


def _unchecked(plan: SkillPlan, has_tools: bool) -> list[str]:
    rules = some([f'"{clip(" ".join(rule.split()), 80)}"' for rule in plan.unchecked], 3)
    warnings = []
    if rules:
        advice = "If it can now, add checks for them" if has_tools else _USE_AN_AGENT
        warnings.append(f"These rules are unchecked, since the target could not carry them out: {rules}. {advice}.")
    if not has_tools and (actions := [check.id for check in plan.checks if check.action]):
        warnings.append(
            f"The target has no tools, so the checks that ask for an action are not graded: {some(actions)}. "
            f"{_USE_AN_AGENT}."
        )
    return warnings
