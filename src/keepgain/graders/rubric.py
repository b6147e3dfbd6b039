"""Several checks on one answer: tests that need no model, and sentences that the judge decides in one call."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from keepgain.cases.case import Case
from keepgain.cases.checks import JUDGE
from keepgain.cases.labelled import LabelledAnswer
from keepgain.graders.agreement import in_words
from keepgain.graders.assertions import assertion_result
from keepgain.graders.judge import JudgeInput, judge, judging_cost
from keepgain.measures.base import Job
from keepgain.measures.cases.parts import WHOLE, Attempt, CheckResult, Checks, Context, Grader, case_score
from keepgain.measures.cost import Cost
from keepgain.models import Model, connect
from keepgain.skills.plan import SkillCheck
from keepgain.store.details import Agreement, SampleDetail
from keepgain.store.files import sha256
from keepgain.study.cases import CaseTable
from keepgain.study.models import model_table
from keepgain.wording import clip

_USUAL_CHARS, _CHARS_A_TOKEN, _PROGRAM_TOKENS = 600, 5, 4_096
"""What the plan assumes of an answer's length."""
_NOTE = (
    "\nThe transcript is one answer to the request. If a check holds of the answer as a whole, such as its tone, its "
    "length or something that it leaves out, copy the answer's opening words as the evidence."
)
_NEGATION = re.compile(
    r"(?i)\b(?:no|not|never|none|nothing|neither|nor|without|avoids?|omits?|refrains?|free (?:of|from)|cannot"
    r"|kein\w*|nicht|nie|ohne|ne|pas|sans|aucun\w*|jamais|nunca|sin|ning[uú]n\w*|não|sem|non|senza|niet|geen|не|нет|без)\b"
    r"|n['\u2019]t\b|[不没无]|ない|ません|않"
)
"""In a sentence that says what must not happen, so that an answer can pass with no passage to show for it."""


class RubricGrader(Grader):
    """Grades each of a case's checks. `other`, which compares with the expected answer, counts as one more."""

    def __init__(
        self, context: Context, table: CaseTable, other: Grader | None, labelled: Sequence[LabelledAnswer] = ()
    ) -> None:
        super().__init__(context)
        self._table, self._other, self._labelled = table, other, labelled

    @cached_property
    def model(self) -> Model:
        return connect(self.context.site, self._table.roles()["judge"], "judge")

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        others = self._other.grade(attempts) if self._other else [{} for _ in attempts]
        answers = [(_key(attempt), attempt.question.case, attempt.text or "") for attempt in attempts]
        results = self._results(answers, attempts[0].question.job.stage)
        return [
            {WHOLE: _overall(attempt.question.case, found, other.get(WHOLE)), **found}
            for attempt, found, other in zip(attempts, results, others, strict=True)
        ]

    def cost(self, case: Case) -> Cost:
        name = self._table.model
        tokens = model_table(self.context.site.study.models, name).max_output_tokens if name else _PROGRAM_TOKENS
        own = self._cost(case, "x" * tokens * _CHARS_A_TOKEN, _USUAL_CHARS)
        return own + self._other.cost(case) if self._other else own

    def overrun(self) -> float:
        return self._other.overrun() if self._other else 1.0

    def calibration_cost(self) -> Cost:
        return sum((self._cost(each.case, each.answer, len(each.answer)) for each in self._labelled), Cost())

    def calibrate(self, job: Job) -> SampleDetail:
        """Have the judge grade the answers that the owner has labelled, as it grades any other."""
        if not self._labelled:
            return SampleDetail()
        # Labels on several checks of one answer share its call.
        keys = [f"labelled/{sha256(each.case.id + each.answer)[:16]}" for each in self._labelled]
        answers = {key: (key, each.case, each.answer) for key, each in zip(keys, self._labelled, strict=True)}
        results = dict(zip(answers, self._results(list(answers.values()), job.stage), strict=True))
        counts = Agreement(both_pass=0, both_fail=0, lenient=0, strict=0, unjudged=0)
        for key, each in zip(keys, self._labelled, strict=True):
            scores = [result.score for line, result in results[key].items() if each.check in ("", line)]
            if None in scores:
                counts["unjudged"] += 1
            elif all(scores):
                counts["both_pass" if each.passes else "lenient"] += 1
            else:
                counts["strict" if each.passes else "both_fail"] += 1
        print(in_words(counts), file=sys.stderr)  # now, while the owner can still stop the run
        return SampleDetail(agreement=counts)

    def _cost(self, case: Case, longest: str, usual_chars: int) -> Cost:
        given = _for_the_judge("", case, longest)
        return judging_cost(self.model, given, usual_chars) if given.checks else Cost()

    def _results(self, answers: Sequence[tuple[str, Case, str]], stage: str) -> list[dict[str, CheckResult]]:
        """For each answer, given with the key of its call and its case, the result of each check by its line."""
        inputs = [_for_the_judge(*answer) for answer in answers]
        verdicts = judge(self.model if any(given.checks for given in inputs) else None, inputs, stage)
        results = []
        for (_, case, text), judged in zip(answers, verdicts, strict=True):
            found = {}
            for at, check in enumerate(case.checks):
                result = judged[_id(at)] if check.kind == JUDGE else assertion_result(check, text)
                found[check.line] = replace(result, must_have=check.must_have)
            results.append(found)
        return results


def _key(attempt: Attempt) -> str:
    """It names the answer too, since a program that is run again after a kill may give another."""
    draw = attempt.question.draw
    stem = attempt.key or f"{attempt.question.job.name}/{draw.side}/{draw.case}/{draw.repeat}"
    return f"{stem}/{sha256(attempt.text or '')[:8]}"


def _id(at: int) -> str:
    return f"c{at + 1}"


def _for_the_judge(key: str, case: Case, answer: str) -> JudgeInput:
    """The case, the answer and the sentences. Neither the prompt nor the version's name is among them."""
    checks = []
    for at, check in enumerate(case.checks):
        if check.kind == JUDGE:
            text = f"This is not true of it: {check.values[0]}" if check.negated else check.values[0]
            checks.append(SkillCheck.model_construct(id=_id(at), text=text, forbids=bool(_NEGATION.search(text))))
    asked = [f"{name}: {text}" for name, text in (*case.cells, *((turn.role, turn.content) for turn in case.turns))]
    request = "\n".join(asked) if case.turns else case.input
    return JudgeInput(key, case.id, request, case.solution or case.expected, answer, checks, _NOTE)


def _overall(case: Case, results: dict[str, CheckResult], other: CheckResult | None) -> CheckResult:
    """The answer's score, and in words what it failed."""
    scored = [*results.values(), *([other] if other else [])]
    if unjudged := next((result for result in scored if result.score is None), None):
        return unjudged
    faults = [other.feedback or "it is not the expected answer"] if other and (other.score or 0) < 1 else []
    for check in case.checks:
        if not (result := results[check.line]).score:
            what = check.values[0] if check.kind == JUDGE and not check.negated else check.line
            evidence = f" ({result.feedback})" if result.feedback else ""
            faults.append(f'fails {"the must-have " if check.must_have else ""}"{clip(what, 300)}"{evidence}')
    score = case_score(sum(result.score or 0.0 for result in scored), len(scored))
    return CheckResult(score, "; ".join(faults), other.answer if other else None)
