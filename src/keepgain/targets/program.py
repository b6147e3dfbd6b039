"""The owner's program as the target, with its own model calls led through the gateway to the study's model."""

import re
import threading
from collections.abc import Sequence
from functools import cache, partial

from keepgain.cases.case import Case
from keepgain.errors import Blocked, InputError
from keepgain.gateway import trace
from keepgain.gateway.destination import Destination
from keepgain.gateway.running import until_undisturbed
from keepgain.gateway.visit import Runaway, Unanswered, Visit
from keepgain.gateway.wire import Unsupported
from keepgain.guards.size import editable_texts
from keepgain.measures.base import Failure, Survey
from keepgain.measures.cases.parts import Attempt, Context, Question
from keepgain.measures.cases.reserve import hold_for_confirmation
from keepgain.measures.cost import Cost
from keepgain.models import Request, connect
from keepgain.store.details import SampleDetail
from keepgain.store.files import sha256
from keepgain.store.records import Draw
from keepgain.study.cases import CaseTable
from keepgain.targets.command import CommandTarget
from keepgain.targets.function import FunctionTarget
from keepgain.targets.rehearsal import NOT_REACHED, Rehearsal
from keepgain.targets.runnable import Ran, Runnable, seed_for
from keepgain.workspace.checkout import Checkout

_ENOUGH_CASES = 5
"""A baseline that gets no answer from its model on this many cases is not using the gateway."""


def program_target(context: Context, table: CaseTable) -> Runnable:
    """The target of a study in which a command or a function answers."""
    if not (table.command or context.site.target):
        raise InputError(
            '[measure] needs one thing that answers: model = "openai:<id>", a `command`, or both. '
            "In Python, you may pass a function as `target` instead."
        )
    program = (FunctionTarget if context.site.target else CommandTarget)(context, table)
    return ProgramTarget(program) if table.model else program


class ProgramTarget(Runnable):
    def __init__(self, program: Runnable) -> None:
        super().__init__(program.context, program.table)
        self._program, site = program, program.context.site
        if site.target:  # it finds the gateway in this process's environment, which holds one case's at a time
            self.concurrency = 1
            if site.study.parallel.workers > 1:
                raise InputError("A function that calls a model runs one case at a time. Remove `parallel.workers`.")
        self._model = connect(site, self.table.model or "", "target")
        self._destination = Destination(site, self._model)
        self._sources = cache(lambda commit: "\n".join(editable_texts(site.repo, site.scope, commit).values()))
        self._rehearsal = Rehearsal(program)
        self._halt = threading.Event()
        self._runaways: dict[tuple[str, Draw], Failure] = {}
        self._rejection = ""
        self._reached = False

    def describe(self) -> str:
        return f"{self._program.describe()}, whose calls go through keepgain to {self._model.describe()}"

    def cost(self, case: Case, room: int) -> Cost:
        return self._rehearsal.cost(case, room)

    def overrun(self) -> float:
        return self._rehearsal.overrun()

    def survey(self, shown: Case, room: int) -> Survey:
        return self._rehearsal.survey(shown, room)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        state, job = self.context.state, questions[0].job
        on_trial = next((each.draw.commit for each in questions if each.draw.side == "candidate"), None)
        hold_for_confirmation(self.context.site, state, on_trial)
        try:
            attempts = super().answer(questions)
        except KeyboardInterrupt:
            self.interrupt()
            raise
        finally:
            hold_for_confirmation(self.context.site, state)
        if job.stage == "best" and not state.of_best and len(questions) >= _ENOUGH_CASES and not self._reached:
            raise self._not_reached()
        return attempts

    def run(self, case: Case, copy: Checkout, seed: int, visit: Visit | None) -> Ran:
        return self._program.run(case, copy, seed, visit)

    def interrupt(self) -> None:
        self._halt.set()

    def attempt(self, question: Question, copy: Checkout) -> Attempt:
        case, draw, pool = question.case, question.draw, self._pool(question)
        if runaway := self._runaways.get((pool, draw)):
            raise runaway
        stem = f"program{self.context.variant}/{pool}/{sha256(case.input)[:16]}/{draw.repeat}"
        name = Request(stem, question.job.stage, "", "", case=case.id, repetition=draw.repeat)
        visit, ran = until_undisturbed(
            partial(Visit, self._destination, name, self.table.calls_per_case, self._halt),
            partial(self.run, case, copy, seed_for(pool, question)),
            lambda ran: ran.timed_out,
        )
        for bought in visit.bought:
            self._reached = self._reached or bought.status == 200
            self._rejection = self._rejection if bought.status == 200 else bought.answer.reason
        if isinstance(visit.error, Unanswered):
            return Attempt(question, None, visit.error.cause, str(visit.error), detail=_price(visit))
        self._raise_if_failed(question, visit, ran)
        key = f"{stem}/{sha256(ran.text)[:16]}"  # so a judge's verdict on the same answer is shared too
        return Attempt(question, ran.text, key=key, seconds=ran.seconds, detail=self._detail(case, visit))

    def _pool(self, question: Question) -> str:
        """Names the answers that this run of the program may share with others.

        A candidate shares with the best that it must beat, so a step that it left alone is the same draw on both sides.
        A new best shares nothing with the race that chose it, and the confirmation's sides share only with each other.
        """
        state, draw = self.context.state, question.draw
        if question.job.stage == "confirm":
            return "confirm"
        trials = state.ablations.values() if question.job.stage == "ablation" else state.experiments
        parents = [trial.parent for trial in trials if trial.commit == draw.commit and draw.side == "candidate"]
        return [draw.commit, *parents][-1][:16]

    def _raise_if_failed(self, question: Question, visit: Visit, ran: Ran) -> None:
        output = "\n\n".join(filter(None, [trace.in_words(visit.steps), ran.output]))
        if isinstance(visit.error, Runaway):
            failure = self.crash(question, f"the program {visit.error}", output)
            self._runaways[self._pool(question), question.draw] = failure  # another try would only cost as much again
            raise failure
        if isinstance(visit.error, Unsupported):
            failure = self.crash(question, f"the program uses {visit.error},", output)
            failure.summary, failure.final = "the program makes a call that the gateway cannot take", True
            raise failure
        if visit.error:
            raise visit.error
        if ran.failure:
            raise self.crash(question, ran.failure, output)
        if question.draw.side == "candidate":
            self._require_same_models(question.draw, visit)

    def _require_same_models(self, draw: Draw, visit: Visit) -> None:
        """Refuse a candidate that writes another model's name into the program: its score would not be that model's."""
        before, after = self._sources(self.context.state.origin), self._sources(draw.commit)
        for step in visit.steps:
            asked, answering = str(step.order.asked.body.get("model") or ""), step.order.model.table.name
            whole_name = re.compile(rf"(?<![\w.-]){re.escape(asked)}(?![\w.-])")
            if asked not in ("", answering) and whole_name.search(after) and not whole_name.search(before):
                reason = f"it asks for another model, and only {answering} is measured"
                raise Failure("invalid", reason, "", draw.commit, draw=draw, final=True, summary=reason)

    def _detail(self, case: Case, visit: Visit) -> SampleDetail:
        detail = _price(visit)
        if self.is_shown(case):
            detail |= {"trace": trace.in_words(visit.steps), "steps": trace.chat_steps(visit.steps)}
        return detail

    def _not_reached(self) -> Blocked:
        advice = "Mend that and run `keepgain resume`, or close the run with `keepgain finish --abandon`."
        if self._rejection:
            return Blocked(f"{self._model.describe()} rejects every call of the program: {self._rejection}. {advice}")
        return Blocked(f"{NOT_REACHED} {advice}")


def _price(visit: Visit) -> SampleDetail:
    """Of the whole answer. What is unknown of one call is unknown of their sum."""
    prices = [bought.price for bought in visit.bought]
    detail = SampleDetail(calls=len(prices))
    if all("input_tokens" in price for price in prices):
        detail["input_tokens"] = sum(price["input_tokens"] for price in prices)
        detail["output_tokens"] = sum(price["output_tokens"] for price in prices)
    if all("usd" in price for price in prices):
        detail["usd"] = sum(price["usd"] for price in prices)
    return detail
