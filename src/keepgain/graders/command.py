"""The owner's command as the grader. It runs in a copy of the baseline, so an edit to it changes no score."""

import json
from collections.abc import Sequence
from functools import partial

from keepgain.gateway.running import run_command
from keepgain.gateway.visit import Visit
from keepgain.graders.counted import OwnersGrader
from keepgain.graders.owner import GraderCrashed, owners_checks, printed_grade
from keepgain.measures.cases.parts import Attempt, CheckResult, Checks, each
from keepgain.workspace.checkout import Checkout


class CommandGrader(OwnersGrader):
    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        copy = self.context.copies.of(self.context.state.baseline)
        try:
            grade = partial(self.counted, partial(self._run, copy))
            return each(partial(owners_checks, grade), attempts, self.table.concurrency)
        finally:
            copy.restore()

    def _run(self, copy: Checkout, attempt: Attempt, visit: Visit | None) -> CheckResult:
        case, shell = attempt.question.case, self.context.site.shell
        given = json.dumps({"id": case.id, "input": case.input, "expected": case.expected, "answer": attempt.text})
        command = self.table.grade_command or ""
        result = run_command(self.context.site, visit, command, copy, self.table.timeout, {}, given + "\n")
        if not result.ok:
            raise GraderCrashed(f"{result.failure()}.{shell.sandbox.advice(result.output)}\n{result.tail(10)}\n")
        return printed_grade(result.stdout)
