"""Grading a skill's answers: a case by the judge, and a trigger or a code test by what happened."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from keepgain.cases.case import Case
from keepgain.graders.judge import JudgeInput, judge, judging_cost
from keepgain.measures.cases.parts import Attempt, CheckResult, Checks, Context, Grader
from keepgain.measures.cost import Cost
from keepgain.models import Model, connect
from keepgain.presets.skill.results import Retake
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.presets.skill.target import ANSWER_CHARS, LOADED, MAX_TRANSCRIPT
from keepgain.skills.plan import CodeTest, Scenario, Trigger
from keepgain.skills.scan import redact


class SkillGrader(Grader):
    def __init__(self, context: Context, subject: SkillUnderTest) -> None:
        super().__init__(context)
        self._subject = subject

    @cached_property
    def model(self) -> Model:
        return connect(self.context.site, self._subject.table.judge or self._subject.table.model or "", "judge")

    def cost(self, case: Case) -> Cost:
        item = self._subject.items[case.id]
        if not isinstance(item, Scenario):
            return Cost()
        return judging_cost(self.model, self._input(item, "", "x" * MAX_TRANSCRIPT), ANSWER_CHARS)

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        graded: dict[int, Checks] = {}
        inputs: dict[int, JudgeInput] = {}
        for at, attempt in enumerate(attempts):
            item, text = self._subject.items[attempt.question.case.id], attempt.text or ""
            if isinstance(item, CodeTest):
                graded[at] = {"test": CheckResult(not text, redact(text), must_have=item.must_pass)}
            elif isinstance(item, Trigger):
                name = "loads_when_needed" if item.should_trigger else "stays_out_otherwise"
                graded[at] = {name: CheckResult((text == LOADED) == item.should_trigger, text)}
            else:
                again = attempt.question.draw.repeat == Retake.JUDGED_AGAIN
                inputs[at] = self._input(item, f"{attempt.key}/again" if again else attempt.key, attempt.trace or text)
        verdicts = judge(self.model, list(inputs.values()), attempts[0].question.job.stage) if inputs else []
        for at, results in zip(inputs, verdicts, strict=True):
            graded[at] = {
                check.id: replace(
                    results[check.id],
                    feedback=redact(results[check.id].feedback),
                    must_have=check.must_have,
                    outcome=check.outcome,
                )
                for check in inputs[at].checks
            }
        return [graded[at] for at in range(len(attempts))]

    def _input(self, item: Scenario, key: str, transcript: str) -> JudgeInput:
        return JudgeInput(
            key, item.id, item.prompt, item.expected_output, transcript, self._subject.plan.checks_of(item)
        )
