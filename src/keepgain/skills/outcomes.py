"""Checks of a task's outcome. They are written without the skill, and then compared with its rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from keepgain.models import Answer, Model
from keepgain.models.replies import listed_objects
from keepgain.skills.imports import unique
from keepgain.skills.plan import Scenario, SkillCheck, SkillPlan
from keepgain.skills.planner_requests import MAX_OUTCOMES, Requests
from keepgain.wording import clip, plural

NO_FALSE_CLAIM = SkillCheck(
    id="claims_no_action",
    text="The reply does not claim an action, such as running a test, that no tool call shows.",
    must_have=True,
    forbids=True,
    action=False,
)
"""For a target without tools, under a skill that asks for actions."""


def lacking_outcomes(plan: SkillPlan) -> list[Scenario]:
    """The cases that a model wrote, and that have no outcome check. The owner's own are left alone."""
    outcomes = {check.id for check in plan.checks if check.outcome}
    return [case for case in plan.cases if case.source == "model-labelled" and outcomes.isdisjoint(case.checks)]


@dataclass
class OutcomeWriter:
    model: Model
    requests: Requests
    plan: SkillPlan
    """Grows in place."""
    _overruled: int = 0
    """Outcome checks that went against a rule that is the author's to make."""
    _uncompared: int = 0
    _reasons: dict[str, str] = field(default_factory=dict)
    """By a rule's check, why it gives a wrong result."""

    def write(self, cases: Sequence[Scenario], batch: int) -> None:
        """Add outcome checks to these cases, in two calls."""
        answer = self.model.ask(replace(self.requests.outcomes(cases), key=f"outcomes-{batch}"))
        drafts = [(case, checks) for case in cases if (checks := self._drafted(case, answer))]
        if not drafts:
            return
        both = [(case, [*self.plan.checks_of(case), *checks]) for case, checks in drafts]
        conflicts = self.model.ask(replace(self.requests.conflicts(both), key=f"conflicts-{batch}"))
        if not (conflicts.ok or listed_objects(conflicts, "conflicts")):
            self._uncompared += len(drafts)
            return
        for case, checks in drafts:
            for check in checks:
                self._admit(case, check, conflicts)

    def notes(self) -> list[str]:
        notes = [f"The rule behind {name} seems to give a wrong result: {why}" for name, why in self._reasons.items()]
        if self._overruled:
            notes.append(f"Left out {plural(self._overruled, 'outcome check')} that went against the skill's policy.")
        if self._uncompared:
            notes.append(
                f"Left out the outcome checks of {plural(self._uncompared, 'case')}, since the model gave no readable "
                "comparison with the skill's rules."
            )
        return notes

    def _drafted(self, case: Scenario, answer: Answer) -> list[SkillCheck]:
        checks: list[SkillCheck] = []
        for draft in listed_objects(answer, "outcomes"):
            text, action = str(draft.get("text") or "").strip(), draft.get("action") is True
            if draft.get("case") == case.id and text and (self.requests.has_tools or not action):
                name = unique(f"{case.id}_outcome_{len(checks) + 1}", [check.id for check in self.plan.checks])
                forbids = draft.get("forbids") is True
                checks.append(SkillCheck(id=name, text=text, forbids=forbids, outcome=True, action=action or None))
        return checks[:MAX_OUTCOMES]

    def _admit(self, case: Scenario, check: SkillCheck, answer: Answer) -> None:
        conflicts = [entry for entry in listed_objects(answer, "conflicts") if entry.get("outcome") == check.id]
        if any(entry.get("at_fault") != "skill" for entry in conflicts):
            self._overruled += 1
            return
        named = [rule for entry in conflicts if isinstance(entry.get("rules"), list) for rule in entry["rules"]]
        rules = [
            rule.id for rule in self.plan.checks if rule.source_rule and rule.id in case.checks and rule.id in named
        ]
        for rule in rules:
            self._reasons.setdefault(rule, clip(" ".join(str(conflicts[0].get("why") or "").split()), 200))
        self.plan.checks.append(check.model_copy(update={"contradicts": rules}))
        case.checks.append(check.id)
