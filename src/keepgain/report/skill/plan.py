"""A skill before any run: what `skill check` found, and the plan for the owner to review."""

from collections import Counter
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING

from keepgain.report.text import one_line
from keepgain.skills.review import Review
from keepgain.skills.target import Skill
from keepgain.store.files import Json
from keepgain.wording import clip, first_few, plural

if TYPE_CHECKING:
    from keepgain.skills.plan import SkillPlan

_SHOWN = 6
_FINDINGS_A_FILE = 12


def review_json(skill: Skill, found: Review) -> Json:
    listed = {
        name: [{key: value for key, value in asdict(finding).items() if key != "key"} for finding in findings]
        for name, findings in (("findings", found.findings), ("notes", found.notes))
    }
    return {"name": skill.name, "mode": skill.mode, **listed, "commands_not_run": found.commands}


def review_text(skill: Skill, found: Review) -> str:
    lines = []
    for path, findings in groupby(found.findings, lambda finding: finding.path):
        listed = [f"{finding} [{finding.check}]" for finding in findings]
        lines += listed[:_FINDINGS_A_FILE]
        if more := len(listed[_FINDINGS_A_FILE:]):
            lines.append(f"{path}: and {more:,} more. `keepgain skill check --json` lists them all.")
    lines += [f"{note.path}:{note.line}: note: {note.message}" for note in found.notes]
    lines += [f"Not run: {command}" for command in found.commands]
    total = plural(len(found.findings), "finding") if found.findings else "no finding"
    return "\n".join(map(one_line, [*lines, f"{skill.name}: {skill.mode} target, {total}."]))


def plan_text(plan: "SkillPlan") -> str:
    of_rules, outcomes = ([check for check in plan.checks if check.outcome == kind] for kind in (False, True))
    lines = ["Checks:"] if of_rules else []
    for check in sorted(of_rules, key=lambda check: not check.must_have):
        uses = plural(sum(check.id in case.checks for case in plan.cases), "case")
        how = "by pattern" if check.regex else "judged"
        how += " on recorded steps" if check.action else ""
        level = "Must-Have  " if check.must_have else "Should-Have"
        lines.append(f"  {level}  {one_line(check.id)}: {one_line(check.text)} ({how}, {uses})")
        lines += [f"               from: {clip(one_line(rule), 140)}" for rule in check.source_rule]
    if plan.unchecked:
        lines += ["Rules left unchecked, since the target cannot carry them out:"]
        lines += [f"  {clip(one_line(rule), 140)}" for rule in plan.unchecked]
    if outcomes:
        lines += [f"Outcome checks: {len(outcomes)}"]
        lines += [
            f"  {line}" for line in first_few([clip(one_line(f"{c.id}: {c.text}"), 110) for c in outcomes], _SHOWN)
        ]
    triggers = [f"{'loads' if t.should_trigger else 'stays out'}: {t.query}" for t in plan.triggers]
    for title, texts, items in (
        ("Cases", [case.prompt for case in plan.cases], plan.cases),
        ("Trigger tests", triggers, plan.triggers),
        ("Code tests", [test.command for test in plan.tests], plan.tests),
    ):
        if items:
            sources = ", ".join(f"{n} {source}" for source, n in Counter(item.source for item in items).items())
            lines += [f"{title}: {sources}", *(f"  {clip(one_line(text), 110)}" for text in texts[:_SHOWN])]
            lines += [f"  and {len(texts) - _SHOWN} more"] * (len(texts) > _SHOWN)
    return "\n".join([*lines, *map(one_line, plan.conflicts())])
