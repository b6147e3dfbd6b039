"""Leads the model calls of the owner's own grader through the gateway to the study's `judge`, where it names one."""

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from keepgain.cases.case import Case
from keepgain.errors import Blocked, InputError
from keepgain.gateway.destination import Destination
from keepgain.gateway.running import in_this_process, until_undisturbed
from keepgain.gateway.visit import Runaway, Unanswered, Visit
from keepgain.gateway.wire import Unsupported
from keepgain.graders.owner import GraderCrashed
from keepgain.measures import cost
from keepgain.measures.cases import confirmation
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.parts import Attempt, CheckResult, Context, Grader
from keepgain.models import Request, connect
from keepgain.store.files import sha256
from keepgain.study.cases import CaseTable

_USUAL_PROMPT_CHARS, _REPLY_CHARS = 3_000, 300


class OwnersGrader(Grader):
    """A grader that the owner wrote. The plan takes it to ask the judge once an answer."""

    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context)
        self.table = table
        self._judge = connect(context.site, table.judge, "judge") if table.judge else None
        self._destination = Destination(context.site, self._judge) if self._judge else None
        self._most_calls = 1

    def cost(self, case: Case) -> cost.Cost:
        if self._judge is None:
            return cost.Cost()
        user = "x" * _USUAL_PROMPT_CHARS + case.input + case.expected
        request = Request("", "", "", user, max_output_tokens=self._judge.long_answer_cap)
        return cost.of_call(self._judge, request, _REPLY_CHARS)

    def overrun(self) -> float:
        return self.table.calls_per_case if self._judge else 1.0

    def in_this_process(self, visit: Visit | None) -> AbstractContextManager[None]:
        """For a function: meanwhile its model clients find the gateway in the environment."""
        if self._judge and self.context.site.study.parallel.workers > 1:
            raise InputError("A function that calls a model runs one case at a time. Remove `parallel.workers`.")
        return in_this_process(self.context.site, visit) if self._judge else nullcontext()

    def counted(self, grade: Callable[[Attempt, Visit | None], CheckResult], attempt: Attempt) -> CheckResult:
        """Grade one answer. If a call of the grader's was refused or lost, whatever it then gave is no score."""
        if self._destination is None:
            return grade(attempt, None)

        def run(visit: Visit) -> CheckResult | Exception:
            try:
                return grade(attempt, visit)
            except (GraderCrashed, ValueError) as error:
                return error

        case, draw, job = attempt.question.case, attempt.question.draw, attempt.question.job
        answer = attempt.key or f"{job.name}/{draw.side}/{sha256(case.input)[:16]}/{draw.repeat}"
        name = Request(f"grader/{answer}", job.stage, "", "", case=case.id, repetition=draw.repeat)
        new_visit = partial(Visit, self._destination, name, self.table.calls_per_case, threading.Event())
        visit, result = until_undisturbed(new_visit, run, lambda result: isinstance(result, GraderCrashed))
        if isinstance(visit.error, Unanswered):
            return CheckResult(None, str(visit.error), basis=visit.error.cause)
        if isinstance(visit.error, Runaway | Unsupported):
            did = f"uses {visit.error}" if isinstance(visit.error, Unsupported) else visit.error
            raise Blocked(f"On case {case.id} the grader {did}. A mended grader needs a new run.")
        if visit.error:
            raise visit.error
        if isinstance(result, Exception):
            raise result
        self._hold_for(case, len(visit.steps))
        return result

    def _hold_for(self, case: Case, calls: int) -> None:
        """Add to the confirmation's reserve what the grader is seen to need beyond one call an answer."""
        state = self.context.state
        if calls > self._most_calls and state.plan is None:
            self._most_calls = calls
            more = self.cost(case).times(2 * len(confirmation.pairs(Layout.of(state))) * (calls - 1))
            self.context.site.receipts.hold_more(math.ceil(more.calls), more.worst or 0.0)
