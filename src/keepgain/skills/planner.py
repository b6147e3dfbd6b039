"""A model drafts the plan: checks, cases, trigger tests and code tests. Code decides what is admitted."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from keepgain.cases.case import bare_words
from keepgain.errors import InputError
from keepgain.models import Answer, Model, Request
from keepgain.models.replies import listed_objects
from keepgain.skills.imports import share_words, slug, unique, with_check
from keepgain.skills.outcomes import NO_FALSE_CLAIM, OutcomeWriter, lacking_outcomes
from keepgain.skills.plan import (
    MUST_HAVES,
    SHOULD_HAVES,
    CodeTest,
    Scenario,
    SkillCheck,
    SkillPlan,
    Trigger,
    input_of,
    validated,
)
from keepgain.skills.planner_requests import MAX_CHECKS, Requests
from keepgain.skills.target import Skill, is_destructive
from keepgain.store.files import Json
from keepgain.wording import plural, some

SIZE = 48
"""Enough for 12 development, 12 validation and 24 held-out cases."""
_CASES_A_TRIGGER = 3
_BATCH = 8
_SPARE_BATCHES = 2
_MUST = re.compile(r"(?i)\b(?:must|always|never|do not|don['\u2019]t|shall|required|mandatory)\b")
"""Marks a Must-Have where no model has said what the rule means."""
_RULE = re.compile(rf"{_MUST.pattern}|\b(?:should|prefer|recommend|verify|fall ?back|ensure|make sure|avoid)")
_FORBIDS = re.compile(r"(?i)\b(?:never|not|don['\u2019]t|avoid)\b")


@dataclass(frozen=True)
class Wanted:
    """How many of each to write."""

    cases: int
    triggers: int
    tests: int
    outcomes: int
    """Cases that are there already, and need outcome checks."""

    @property
    def most_calls(self) -> int:
        drafting = sum(map(_batches, (self.cases, self.triggers, self.tests)))
        return bool(self.cases) + drafting + 2 * math.ceil((self.cases + self.outcomes) / _BATCH)


def _batches(wanted: int) -> int:
    return math.ceil(wanted / _BATCH) + _SPARE_BATCHES if wanted else 0


def shortfall(plan: SkillPlan, skill: Skill, mode: str, more: int | None) -> Wanted:
    """`more` cases and code tests in all, or by default enough to fill the splits. Trigger tests come on top."""
    has = {"cases": len(plan.cases), "tests": len(plan.tests)}
    parts = {"instruction": ["cases"], "code": ["tests"], "hybrid": ["cases", "tests"]}[mode]
    size = SIZE if more is None else more
    each = math.ceil(size / len(parts))
    cases, tests = (max(0, each - (has[part] if more is None else 0)) if part in parts else 0 for part in has)
    triggers = size // _CASES_A_TRIGGER - (len(plan.triggers) if more is None else 0)
    described = "cases" in parts and skill.document is not None and bool(skill.document.description)
    outcomes = len(lacking_outcomes(plan)) if more is None and "cases" in parts else 0
    return Wanted(cases, max(0, triggers // 2 * 2) if described else 0, tests, outcomes)


@dataclass
class Planner:
    model: Model
    skill: Skill
    plan: SkillPlan
    """Grows in place, so that what was paid for is there even if a ceiling ends the work."""
    has_tools: bool
    notes: list[str] = field(default_factory=list)
    _general: set[str] = field(default_factory=set)
    _plainly: bool = False
    """The model writes no JSON."""

    @cached_property
    def requests(self) -> Requests:
        return Requests(self.skill, self.has_tools, self.model.long_answer_cap)

    def write(self, wanted: Wanted) -> None:
        known = {case.id for case in self.plan.cases}
        try:
            if wanted.cases:
                self._write_cases(wanted.cases)
            bare = [case for case in lacking_outcomes(self.plan) if wanted.outcomes or case.id not in known]
            if not self._plainly:
                self._write_outcomes(bare)
        finally:
            self.plan.cases[:] = [case for case in self.plan.cases if case.checks]
        if not self._plainly:
            self._write_triggers(wanted.triggers)
        self._fill("test", wanted.tests, partial(self.requests.tests, self.plan), self._admit_test)

    def _write_cases(self, wanted: int) -> None:
        if not any(check.source_rule for check in self.plan.checks):
            self._draw_checks()
        checks = [check for check in self.plan.checks if check.source_rule and (self.has_tools or not check.action)]
        self._fill("case", wanted, partial(self.requests.cases, checks, self.plan), partial(self._admit_case, checks))

    def _write_outcomes(self, cases: Sequence[Scenario]) -> None:
        writer = OutcomeWriter(self.model, self.requests, self.plan)
        try:
            for at in range(0, len(cases), _BATCH):
                writer.write(cases[at : at + _BATCH], at // _BATCH)
        finally:
            self.notes += writer.notes()
        if cases and (left := len(lacking_outcomes(self.plan))):
            self.notes.append(f"No outcome check was written for {plural(left, 'case')}.")

    def _write_triggers(self, wanted: int) -> None:
        room = {True: wanted // 2, False: wanted // 2}
        self._fill(
            "trigger test", wanted, partial(self.requests.triggers, self.plan), partial(self._admit_trigger, room)
        )

    def _draw_checks(self) -> None:
        if unshown := self.requests.unshown:
            self.notes.append(
                f"No check was drawn from {plural(len(unshown), 'reference')} that the planner was not shown: "
                f"{some(unshown)}."
            )
        drafts = listed_objects(self.model.ask(self.requests.checks()), "checks")[:MAX_CHECKS]
        admitted = sum(self._admit_check(draft) for draft in drafts)
        if admitted < len(drafts):
            self.notes.append(f"Left out {plural(len(drafts) - admitted, 'check')} whose rule the skill does not hold.")
        if not admitted:
            rules = [sentence for sentence in self._sentences if _RULE.search(sentence)][:MAX_CHECKS]
            for rule in rules:
                text, forbids = f"The response keeps this rule: {rule}", bool(_FORBIDS.search(rule))
                self._admit_check({"id": rule, "source_rule": rule, "text": text, "forbids": forbids, "always": True})
            made = f"so the plan has the skill's {plural(len(rules), 'rule')} as written"
            self.notes.append(f"The model wrote no usable check, {made if rules else 'and no rule was found'}.")

    @cached_property
    def _sentences(self) -> list[str]:
        pieces = re.split(r"(?<=[a-z)`][.!?])\s+|\n\s*\n|\n(?=\s*(?:[-*#|]|\d+\.))", self.requests.instructions)
        return [" ".join(re.sub(r"^\s*(?:[-*]|\d+\.)\s", "", piece).split()) for piece in pieces if piece.strip()]

    def _admit_check(self, draft: Json) -> bool:
        """Whether the skill holds the draft's rule. One that this target cannot keep is only named."""
        rule, text = (str(draft.get(key) or "").strip() for key in ("source_rule", "text"))
        literal = str(draft.get("literal") or "")  # with its spaces, which tell `git add ` from `git address`
        quoted = f" {bare_words(rule)} "
        if not text or len(quoted) < 6 or quoted not in f" {bare_words(self.requests.instructions)} ":
            return False
        action = draft.get("action") is True
        if draft.get("possible") is False or (action and not self.has_tools):
            self.plan.unchecked[:] = dict.fromkeys([*self.plan.unchecked, rule])
            return True
        if not isinstance(must_have := draft.get("must_have"), bool):
            sentence = next((sentence for sentence in self._sentences if quoted in f" {bare_words(sentence)} "), rule)
            must_have = bool(_MUST.search(sentence))
        check = SkillCheck(
            id=slug(str(draft.get("id") or text)),
            text=text,
            must_have=must_have,
            source_rule=[rule],
            forbids=draft.get("forbids") is True,
            regex=re.escape(literal) if literal.strip() else None,
            action=action or None,  # The judge gets a second look at the others.
        )
        name = with_check(self.plan.checks, check)
        if draft.get("always") is True:
            self._general.add(name)
        return True

    def _fill(self, kind: str, wanted: int, request: Callable[[int], Request], admit: Callable[[Json], bool]) -> None:
        made = 0
        for batch in range(_batches(wanted)):
            if made < wanted:
                plainly, n = self._plainly and kind == "case", min(_BATCH, wanted - made)
                asked = self.requests.plain_cases(self.plan, n) if plainly else request(n)
                answer = self.model.ask(replace(asked, key=f"{asked.key}-{batch}"))
                if answer.cause in ("too_long", "truncated_prompt"):
                    self.notes.append(
                        f"The model wrote {made} of {plural(wanted, kind)}: the skill does not fit its context. Give "
                        "the server a larger one, or name another `measure.judge`."
                    )
                    return
                drafts = _listed(answer) if plainly else listed_objects(answer, asked.key)
                for draft in drafts:
                    if made < wanted and admit(draft):
                        made += 1
                if kind == "case" and not (plainly or made or drafts or answer.status == "written_off"):
                    self._plainly = True
                    self.notes.append("The model wrote no readable case, so it was asked for a plain list of requests.")
        if made < wanted:
            self.notes.append(
                f"The model wrote {made} of {plural(wanted, kind)}; the rest were unreadable, unsafe or repeats. Add "
                "some by hand, or run `keepgain skill plan` again with a stronger `measure.judge`, or a higher "
                "`max_output_tokens`."
            )

    def _admit_case(self, checks: Sequence[SkillCheck], draft: Json) -> bool:
        named = draft["checks"] if isinstance(draft.get("checks"), list) else []
        chosen = []
        for must_have, limits in ((True, MUST_HAVES), (False, SHOULD_HAVES)):
            level = [check for check in checks if check.must_have == must_have]
            picked = [check.id for check in level if check.id in named][: limits[-1]]
            # A prohibition that holds only for some requests may forbid the very thing that this one asks for.
            spare = [c.id for c in level if c.id not in picked and (c.id in self._general or (c.forbids and not named))]
            chosen += picked + spare[: max(0, limits[0] - len(picked))]
        fields = {"prompt": draft.get("prompt"), "checks": ["pending"], "high_impact": draft.get("high_impact") is True}
        try:
            case = validated(Scenario, fields | self._common("case", draft), "")
        except InputError:
            return False
        if any(share_words(input_of(case), input_of(other), 0.9) for other in self.plan.cases):
            return False
        if self.plan.unchecked and not self.has_tools:
            chosen.append(with_check(self.plan.checks, NO_FALSE_CLAIM, loosely=False))
        self.plan.cases.append(case.model_copy(update={"checks": chosen}))  # It may have none until its outcome checks.
        return True

    def _admit_trigger(self, room: dict[bool, int], draft: Json) -> bool:
        """`room` is how many more should load the skill, and how many more should not."""
        name = unique(f"trigger_{len(self.plan.triggers) + 1:02}", [item.id for item in self.plan.items])
        fields = {key: draft.get(key) for key in ("query", "should_trigger")}
        try:
            trigger = validated(Trigger, {"id": name, "source": "model-labelled", **fields}, "")
        except InputError:
            return False
        messages = [*(other.query for other in self.plan.triggers), *(case.prompt for case in self.plan.cases)]
        known = any(share_words(trigger.query, message, 0.9) for message in messages)
        if known or not room[trigger.should_trigger]:
            return False
        room[trigger.should_trigger] -= 1
        self.plan.triggers.append(trigger)
        return True

    def _admit_test(self, draft: Json) -> bool:
        keys = ("command", "expected_exit_code", "stdout_must_match", "stderr_must_not_match", "must_pass")
        try:
            test = validated(CodeTest, {key: draft.get(key) for key in keys} | self._common("test", draft), "")
        except InputError:
            return False
        runs_it = any(path.rpartition("/")[2].rpartition(".")[0] in test.command for path in self.skill.code)
        known = any(bare_words(input_of(test)) == bare_words(input_of(other)) for other in self.plan.tests)
        if known or not runs_it or is_destructive(test.command) or test.files.keys() & self.skill.files.keys():
            return False
        self.plan.tests.append(test)
        return True

    def _common(self, kind: str, draft: Json) -> Json:
        listed = draft["files"] if isinstance(draft.get("files"), list) else []
        files = {str(file.get("name")): file.get("text") for file in listed if isinstance(file, dict)}
        number = len(self.plan.cases if kind == "case" else self.plan.tests) + 1
        name = unique(f"{kind}_{number:02}", [item.id for item in self.plan.items])
        return {"id": name, "source": "model-labelled", "files": files}


def _listed(answer: Answer) -> list[Json]:
    """The cases in a plain list, less the last line of a reply that was cut off."""
    text = answer.text if answer.ok else answer.text.rpartition("\n")[0]
    return [{"prompt": line.strip(' "*')} for line in re.findall(r"(?m)^\s*(?:\d+[.)]|[-*])\s+(.{12,})$", text)]
