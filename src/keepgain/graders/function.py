"""The owner's Python function as the grader: from a file, or passed to the Python API."""

from collections.abc import Sequence
from functools import partial

from keepgain.gateway.visit import Visit
from keepgain.graders.counted import OwnersGrader
from keepgain.graders.owner import GraderCrashed, grade_of, load_function, owners_checks
from keepgain.measures.cases.parts import Attempt, CheckResult, Checks, Context
from keepgain.study.cases import CaseTable
from keepgain.wording import clip


class FunctionGrader(OwnersGrader):
    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context, table)
        site = context.site
        with self.in_this_process(None):  # its file may make a model's client as it loads
            site.grader = self._function = site.grader or load_function(site.base, table.grade_function or "")

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        return [owners_checks(partial(self.counted, self._call), attempt) for attempt in attempts]

    def _call(self, attempt: Attempt, visit: Visit | None) -> CheckResult:
        try:
            with self.in_this_process(visit):
                result = self._function(attempt.question.case, attempt.text)
        except (Exception, SystemExit) as error:
            raise GraderCrashed(f"raised {type(error).__name__}: {clip(str(error), 300)}") from error
        return grade_of(result)
