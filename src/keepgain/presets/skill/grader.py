"""Grading a skill's answers: a case by the judge, and a trigger or a code test by what happened."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from keepgain.cases.case import Case
from keepgain.graders.judge import JudgeInput, judge, judging_cost
from keepgain.graders.judge_request import Setting
from keepgain.measures.cases.parts import NOT_APPLICABLE, Attempt, CheckResult, Checks, Context, Grader
from keepgain.measures.cost import Cost
from keepgain.models import Model, connect
from keepgain.presets.skill.results import Retake
from keepgain.presets.skill.screening import Screened, screen, screening_cost
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.presets.skill.target import ANSWER_CHARS, LOADED, is_first_release
from keepgain.presets.skill.traces import MAX_INPUT, MAX_TRANSCRIPT, files_text
from keepgain.skills.plan import CodeTest, Scenario, SkillCheck, Trigger
from keepgain.skills.scan import redact


class SkillGrader(Grader):
    def __init__(self, context: Context, subject: SkillUnderTest) -> None:
        super().__init__(context)
        self._subject = subject
        self._screened: dict[str, Screened] = {}

    @cached_property
    def model(self) -> Model:
        return connect(self.context.site, self._subject.table.judge or self._subject.table.model or "", "judge")

    def cost(self, case: Case) -> Cost:
        item = self._subject.items[case.id]
        if not isinstance(item, Scenario):
            return Cost()
        given = self._input(item, "", "x" * MAX_TRANSCRIPT, self._subject.plan.checks_of(item), None)
        return judging_cost(self.model, given, ANSWER_CHARS)

    def calibration_cost(self) -> Cost:
        return screening_cost(self.model, self._subject) if self._subject.plan.cases else Cost()

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        graded: dict[int, Checks] = {}
        inputs: dict[int, JudgeInput] = {}
        stage = attempts[0].question.job.stage
        for at, attempt in enumerate(attempts):
            item, text = self._subject.items[attempt.question.case.id], attempt.text or ""
            if isinstance(item, CodeTest):
                graded[at] = {"test": CheckResult(not text, redact(text), must_have=item.must_pass)}
            elif isinstance(item, Trigger):
                name = "loads_when_needed" if item.should_trigger else "stays_out_otherwise"
                graded[at] = {name: CheckResult((text == LOADED) == item.should_trigger, text)}
            else:
                again = attempt.question.draw.repeat == Retake.JUDGED_AGAIN
                key, screened = f"{attempt.key}/again" if again else attempt.key, self._checks_of(item, stage)
                inputs[at] = self._input(item, key, attempt.trace or text, screened.checks, attempt.steps)
                graded[at] = {
                    name: CheckResult(None, why, basis=NOT_APPLICABLE) for name, why in screened.skipped.items()
                }
        verdicts = judge(self.model, list(inputs.values()), stage) if inputs else []
        for at, results in zip(inputs, verdicts, strict=True):
            graded[at] = {**{check.id: _stored(check, results[check.id]) for check in inputs[at].checks}, **graded[at]}
        return [graded[at] for at in range(len(attempts))]

    def _checks_of(self, case: Scenario, stage: str) -> Screened:
        if is_first_release(self.context.state):
            return Screened(self._subject.plan.checks_of(case))
        self._screened = self._screened or screen(self.model, self._subject, stage)
        return self._screened[case.id]

    def _input(
        self, case: Scenario, key: str, transcript: str, checks: Sequence[SkillCheck], steps: Sequence[str] | None
    ) -> JudgeInput:
        given = JudgeInput(key, case.id, case.prompt, case.expected_output, transcript, checks)
        if is_first_release(self.context.state):
            return given
        return replace(given, setting=Setting(files_text(self._subject.inputs(case), MAX_INPUT), steps))


def _stored(check: SkillCheck, result: CheckResult) -> CheckResult:
    return replace(result, feedback=redact(result.feedback), must_have=check.must_have, outcome=check.outcome)
