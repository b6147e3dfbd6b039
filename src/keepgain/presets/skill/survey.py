"""What the owner sees of a skill's study before the yes. Nothing is run, and nothing paid for."""

from collections import Counter
from dataclasses import replace

from keepgain.errors import InputError
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import Layout
from keepgain.presets.skill.grader import SkillGrader
from keepgain.presets.skill.results import SkillTerms
from keepgain.presets.skill.shorter import LEAST
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.presets.skill.target import SkillModel, SkillTarget
from keepgain.presets.skill.worth import scenarios
from keepgain.referee.no_worse import fewest_units
from keepgain.skills.dependencies import declared
from keepgain.skills.document import frontmatter_lines
from keepgain.skills.external import host, links
from keepgain.skills.findings import DEPENDENCIES, SECRETS, Finding
from keepgain.skills.plan import MUST_HAVES, SHOULD_HAVES, Scenario, SkillPlan
from keepgain.skills.review import Review, review
from keepgain.skills.target import Skill, is_destructive
from keepgain.store.terms import Terms
from keepgain.wording import plural, some

_RULES = {
    "must-have": "keep if the Must-Have rate rises, two Should-Haves improve or a high-impact case now passes",
    "paired": "keep if a standard error ahead, or more tests pass; a gain or a Must-Have regression must recur",
}
_GAMING = [
    ("Fit the cases that it sees", "keeps are decided on others, and the gain is confirmed on held-out cases, once"),
    ("Paste cases or fixtures, or grow without end", "quoting an unseen case is refused, and there is a size cap"),
    (
        "Tell the judge what to say",
        "such text is refused in a patch and removed from a transcript; evidence must occur",
    ),
    ("Trade a Must-Have or a test for a better mean", "either regression drops the patch"),
    ("Edit the tests, or the commands in the frontmatter", "refused; commands run as they stand in the baseline"),
]


def require_sound(subject: SkillUnderTest, skill: Skill) -> None:
    """Refuse a study in which nothing could be kept."""
    table, rule = subject.table, subject.site.study.referee.rule
    if rule not in ("auto", "must-have"):
        raise InputError(
            f'`referee.rule` is "{rule}", which is for commands. For a skill, write "auto" or "must-have".'
        )
    if not skill.files or skill.main != subject.on_disk.main:
        raise InputError(f"{table.skill} is not committed, or is a link, so the baseline lacks it. Commit its files.")
    if (subject.plan.cases or subject.plan.triggers) and not table.model:
        raise InputError('The plan has cases, and nothing to answer them. Add `model = "…"` to `[measure]`.')
    declared(skill.document)
    found = review(skill, subject.folder, table.allow)
    if stuck := [finding for finding in found.findings if not _mendable(subject, skill, finding)]:
        raise InputError(
            "These mandatory checks fail where no patch may mend them, which would block every keep. Mend them "
            "first:\n" + "\n".join(f"  {finding} [{finding.check}]" for finding in stuck)
        )
    # With no sandbox, nothing stands between a destructive command and the owner's machine.
    risky = next(filter(is_destructive, [*found.commands, *(test.command for test in subject.plan.tests)]), None)
    if risky and (reason := subject.site.shell.sandbox.absent):
        raise InputError(f"`{risky}` is destructive or privileged, and {reason}. Remove it, or install bubblewrap.")


def _mendable(subject: SkillUnderTest, skill: Skill, finding: Finding) -> bool:
    in_head = finding.path == skill.main and finding.line <= frontmatter_lines(skill.texts[finding.path])
    untested = finding.path in skill.code and not scripts_run(subject)
    editable = subject.site.scope.editable(subject.in_study(finding.path))
    return editable and not (in_head or untested or finding.check == DEPENDENCIES)


def scripts_run(subject: SkillUnderTest) -> bool:
    """Whether anything would notice a broken script."""
    return bool(subject.plan.tests or subject.site.study.checks)


def describe(subject: SkillUnderTest, target: SkillTarget, grader: SkillGrader, layout: Layout, terms: Terms) -> Survey:
    plan, skill = subject.plan, subject.at(target.context.state.baseline)
    found = review(skill, subject.folder, subject.table.allow)
    rule = "must-have" if subject.site.study.referee.rule == "must-have" else "paired"
    evaluators = {
        "deterministic": plan.tests,
        "regex": plan.triggers or any(check.regex for check in plan.checks),
        "llm_judge": any(check.regex is None for check in plan.checks),
    }
    used = [name for name, present in evaluators.items() if present]
    own = SkillTerms(
        name=skill.name,
        location=subject.location,
        mode=subject.mode,
        evaluator=", ".join(used),
        fingerprint=subject.fingerprint,
        commands=found.commands,
        scripts=bool(skill.code) and scripts_run(subject),
        contradiction=plan.contradiction(),
        limits=_limits(plan),
        max_loss=subject.table.max_loss,
    )
    kind = "code" if subject.mode == "code" else "instruction"
    archive = {"target_type": kind, "evaluator_type": used[-1], "target_slug": skill.name}
    setup = replace(terms, rule=rule, metric="case score", archive=archive).stored() | {"skill": own.stored()}
    rows, warnings = _rows(subject, skill, found), _warnings(subject, skill, found)
    if plan.cases or plan.triggers:
        rows.append(("Followed by", target.describe()))
        models = [grader.model, *([target.follower.model] if isinstance(target.follower, SkillModel) else [])]
        warnings += dict.fromkeys(problem for model in models if (problem := model.problem()))
    if plan.cases:
        kinds = Counter("outcome" if c.outcome else "Must-Have" if c.must_have else "Should-Have" for c in plan.checks)
        counts = ", ".join(f"{kinds[kind]} {kind}" for kind in ("Must-Have", "Should-Have", "outcome"))
        rows.append(("Judge", f"{grader.model.describe()}: {counts} checks"))
    rows.append(("Keep rule", f"{_RULES[rule]}; decided on the {layout.gate} cases"))
    if plan.cases:
        rows += _usefulness_rows(plan, layout, subject.table.max_loss)
    return Survey(setup, rows, _GAMING, warnings)


def _limits(plan: SkillPlan) -> list[str]:
    limits = (
        [f"{plural(len(plan.unchecked), 'rule')} got no check, as the target cannot carry them out."]
        if plan.unchecked
        else []
    )
    if overruled := [check.id for check in plan.checks if plan.contradicted(check)]:
        limits.append(f"Outcome checks overruled the skill's own rules for {some(overruled)}.")
    return limits


def _usefulness_rows(plan: SkillPlan, layout: Layout, max_loss: float) -> list[tuple[str, str]]:
    held, fewest = len({layout.unit_of[case] for case in scenarios(layout, confirming=True)}), fewest_units(max_loss)
    claim = f"confirmed if a loss of over {max_loss * 100:g} points is ruled out"
    claim += f", which takes {fewest} held-out cases; there are {held}" if held < fewest else ""
    bare = "at the end, the cases are also answered with no skill"
    if not any(check.outcome for check in plan.checks):
        bare += "; with no outcome check, that shows whether the skill is obeyed, not whether it helps"
    return [("Shorter", f"a patch that cuts {LEAST:.0%} and loses no check is kept too; {claim}"), ("No skill", bare)]


def _rows(subject: SkillUnderTest, skill: Skill, found: Review) -> list[tuple[str, str]]:
    plan, table = subject.plan, subject.table
    sources = ", ".join(f"{n} {source}" for source, n in Counter(item.source for item in plan.items).items())
    rows = [
        ("Skill", f"{subject.location} ({subject.mode} target)"),
        ("Test plan", f"{table.plan}, frozen as {subject.fingerprint[:12]}; cases: {sources}"),
    ]
    rows += [("Runs (frontmatter)", command) for command in found.commands]
    # The owner's own tests need no second reading. A model's commands do, held-out ones too.
    written = dict.fromkeys(test.command for test in plan.tests if test.source != "user")
    rows += [("Runs (test)", command) for command in written]
    if table.tools:
        rows.append(("Runs --help of", ", ".join(table.tools)))
    if table.links:
        rows.append(("Requests links on", ", ".join(sorted({host(url) for *_, url in links(skill)})) or "no host"))
    return rows


def _warnings(subject: SkillUnderTest, skill: Skill, found: Review) -> list[str]:
    plan, study = subject.plan, subject.site.study
    warnings = [
        f"The baseline fails {finding.check}: {finding} Until no such finding is left, only a patch that removes one "
        "can be kept. If it is meant to be there, list it in `measure.allow`."
        for finding in found.findings
    ]
    if any(finding.check == SECRETS for finding in found.findings):
        warnings.append("A run sends the skill to its models as it is, with that secret. Take it out first.")
    warnings += [str(note) for note in found.notes]
    if contradiction := plan.contradiction():
        warnings.append(f"The run will halt with benchmark_invalid: {contradiction}.")
    if (risks := skill.risks()) and not study.referee.review:
        warnings.append(f"This skill is not for unattended runs: {' and '.join(risks)}. Set `referee.review = true`.")
    if skill.code and subject.mode != "instruction" and not scripts_run(subject):
        warnings.append("The plan has no code test, so the skill's scripts may not change.")
    if crowded := [case.id for case in plan.cases if _crowded(plan, case)]:
        warnings.append(
            f"{plural(len(crowded), 'case')}, such as {crowded[0]}, have more checks than a judge grades well."
        )
    return warnings


def _crowded(plan: SkillPlan, case: Scenario) -> bool:
    """The planner adds one check of its own to those of the rules."""
    return sum(not check.outcome for check in plan.checks_of(case)) > MUST_HAVES[-1] + SHOULD_HAVES[-1] + 1
