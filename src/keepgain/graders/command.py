"""The owner's command as the grader. It runs in a copy of the baseline, so an edit to it changes no score."""

import json
from collections.abc import Sequence
from functools import partial

from keepgain.graders.owner import GraderCrashed, owners_checks, printed_grade
from keepgain.measures.cases.parts import Attempt, CheckResult, Checks, Context, Grader, each
from keepgain.study.cases import CaseTable
from keepgain.workspace.checkout import Checkout


class CommandGrader(Grader):
    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context)
        self._table = table

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        copy = self.context.copies.of(self.context.state.baseline)
        try:
            return each(partial(owners_checks, partial(self._run, copy)), attempts, self._table.concurrency)
        finally:
            copy.restore()

    def _run(self, copy: Checkout, attempt: Attempt) -> CheckResult:
        case, shell = attempt.question.case, self.context.site.shell
        given = json.dumps({"id": case.id, "input": case.input, "expected": case.expected, "answer": attempt.text})
        command = self._table.grade_command or ""
        result = shell.run(command, copy.cwd, timeout=self._table.timeout, root=copy.root, stdin=given + "\n")
        if not result.ok:
            raise GraderCrashed(f"{result.failure()}.{shell.sandbox.advice(result.output)}\n{result.tail(10)}\n")
        return printed_grade(result.stdout)
