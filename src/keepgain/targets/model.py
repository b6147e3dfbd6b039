"""A model as the target. Each preset words its own request; the calls, their reuse and their cost are here."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from keepgain.cases.case import Case
from keepgain.measures import cost
from keepgain.measures.base import Job
from keepgain.measures.cases.parts import Attempt, Context, Question, Target
from keepgain.models import Answer, Model, Request
from keepgain.models.list_price import priced
from keepgain.store.files import Json
from keepgain.store.records import Draw
from keepgain.store.terms import Record

_FREE_TEXT_CHARS = 200
"""What a likely answer says besides the expected one, where no schema holds it."""


@dataclass(frozen=True)
class CallTerms(Record):
    """What a run fixed of its calls to the target."""

    max_output_tokens: int | None = None
    """The cap that it began with."""
    recall: Json | None = None
    """The `run` whose answers it may use, and the `stems` of their keys."""


class ModelTarget(Target):
    def __init__(self, context: Context, model: Model) -> None:
        super().__init__(context)
        self.model, self.concurrency = model, model.provider.concurrency
        self._terms = CallTerms() if context.variant else context.state.read(CallTerms)
        self._answering: str | None = None
        """The model id that this run's answers carry."""

    @abstractmethod
    def request(self, question: Question) -> Request:
        """The call for a question. Its key is stored in receipts: a changed one would make a resumed run pay again."""

    def describe(self) -> str:
        return self.model.describe()

    def attempt(self, question: Question, answer: Answer) -> Attempt:
        """What a usable answer amounts to."""
        return Attempt(question, answer.value.get("label", answer.text), detail={"receipt": answer.receipt})

    def answer_chars(self, case: Case) -> int:
        """The length of a likely answer."""
        return len(case.expected) + (0 if self.context.labels else _FREE_TEXT_CHARS)

    def cost(self, case: Case, room: int) -> cost.Cost:
        request = self.request(
            Question(case, Draw("best", self.context.state.baseline, case=case.id), Job("best", "", []))
        )
        usual = replace(request, system=request.system + "x" * int(cost.LIKELY_GROWTH * room))
        longest = replace(request, system=request.system + "x" * room)
        return replace(cost.of_call(self.model, usual, self.answer_chars(case)), worst=self.model.worst_usd(longest))

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        requests = [self.request(question) for question in questions]
        if variant := self.context.variant:
            requests = [replace(request, key=f"{request.key}/{variant}") for request in requests]
        if changes := self.context.state.model_changes[self.model.role]:
            requests = [replace(request, key=f"{request.key}/model-{changes}") for request in requests]
        answers = self._recalled(requests)
        new = [request for request in requests if request.key not in answers]
        answers |= zip((request.key for request in new), self._ask(new), strict=True)
        attempts = []
        for question, request in zip(questions, requests, strict=True):
            answer = answers[request.key]
            if answer.ok:
                attempt = replace(self.attempt(question, answer), key=request.key)
            else:
                attempt = Attempt(question, None, answer.cause or answer.status, answer.reason or "written off")
            attempts.append(replace(attempt, detail=attempt.detail | priced(self.model.provider, answer.usage)))
        return attempts

    def _ask(self, requests: Sequence[Request]) -> list[Answer]:
        answers = self.model.ask_all(requests) if requests else []
        cap = self.model.table.max_output_tokens
        if cap > (self._terms.max_output_tokens or cap):
            # The owner made room for longer answers, so those that were cut off are worth another call.
            again = [at for at, answer in enumerate(answers) if answer.status == "unusable" and answer.reused]
            longer = [replace(requests[at], key=f"{requests[at].key}/{cap}") for at in again]
            for at, answer in zip(again, self.model.ask_all(longer) if longer else [], strict=True):
                answers[at] = answer
        self._answering = next((answer.model for answer in answers if answer.ok), self._answering)
        return answers

    def _recalled(self, requests: Sequence[Request]) -> dict[str, Answer]:
        """By key, the answers that the run before paid for and could not use, as a ceiling cut it short."""
        recall = self._terms.recall or {"stems": ()}
        wanted = [request for request in requests if request.key.startswith(tuple(recall["stems"]))]
        if not wanted:
            return {}
        # One new call comes first, to show whether the same model still answers.
        live = {} if self._answering else {wanted[0].key: self._ask(wanted[:1])[0]}
        if not self._answering:
            return live
        found = self.model.recall(self.context.site.folder.calls(recall["run"]), wanted)
        pairs = zip(wanted, found, strict=True)
        return {request.key: answer for request, answer in pairs if answer and answer.model == self._answering} | live
