"""The system under test: a model with the editable text as its system message, or the owner's command."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from keepgain.cases.case import Case
from keepgain.measures.base import Failure, Job
from keepgain.measures.command_bench import Copies
from keepgain.models import Answer, Model, Request
from keepgain.models.reasoning import without_reasoning
from keepgain.store.files import Json, sha256
from keepgain.store.records import Draw
from keepgain.store.state import RunState
from keepgain.study.cases import CaseMeasure
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.site import Site

_In = TypeVar("_In")
_Out = TypeVar("_Out")


@dataclass(frozen=True)
class Said:
    text: str | None
    """None if there is no usable answer."""
    reason: str = ""
    seconds: float | None = None
    detail: Json = field(default_factory=dict)
    cause: str = ""
    """Why there is no answer: see `Unscored.cause`."""


class Answerer(Protocol):
    def answer(self, job: Job) -> list[Said]:
        """One for each draw."""


class Asking:
    """A call's key names the text, not the commit or the round. So no resume, and no other experiment on the same
    parent, pays for an answer twice, while the race, the fresh look at a winner and the confirmation share none."""

    def __init__(
        self,
        site: Site,
        model: Model,
        cases: Mapping[str, Case],
        prompt: Callable[[str], str],
        schema: Json | None,
        state: RunState,
    ) -> None:
        self._site, self._model, self._cases, self._prompt, self._schema = site, model, cases, prompt, schema
        self._recall = state.setup.get("recall", {})
        self._first_cap = state.setup["max_output_tokens"]
        self._generation = f"/model-{state.model_changes}" if state.model_changes else ""
        self._resolved: str | None = None

    def answer(self, job: Job) -> list[Said]:
        requests = [self._request(job, draw) for draw in job.draws]
        answers = self._recalled(requests)
        new = [request for request in requests if request.key not in answers]
        answers |= zip((request.key for request in new), self._ask(new), strict=True)
        return [self._said(answers[request.key]) for request in requests]

    def _request(self, job: Job, draw: Draw) -> Request:
        case, prompt = self._cases[draw.case or ""], self._prompt(draw.commit)
        purpose = f"confirm-{draw.side}" if job.stage == "confirm" else "best" if draw.side == "best" else "race"
        key = f"{stem(purpose, prompt)}/{sha256(case.input)[:16]}/{draw.repeat}{self._generation}"
        return Request(key, job.stage, prompt, case.input, self._schema, case=case.id, repetition=draw.repeat)

    def _ask(self, requests: Sequence[Request]) -> list[Answer]:
        answers = self._model.ask_all(requests) if requests else []
        if (cap := self._model.table.max_output_tokens) > self._first_cap:
            # The owner made room for longer answers, so those that were cut off are worth another call.
            again = [at for at, answer in enumerate(answers) if answer.status == "unusable" and answer.reused]
            longer = [replace(requests[at], key=f"{requests[at].key}/{cap}") for at in again]
            for at, answer in zip(again, self._model.ask_all(longer) if longer else [], strict=True):
                answers[at] = answer
        self._resolved = next((answer.model for answer in answers if answer.ok), self._resolved)
        return answers

    def _recalled(self, requests: Sequence[Request]) -> dict[str, Answer]:
        """Answers that the run before paid for and could not use. See `CasesMeasure._cut_short`."""
        wanted = [request for request in requests if request.key.startswith(tuple(self._recall.get("stems", ())))]
        if not wanted:
            return {}
        # One new call comes first, to show whether the same model still answers.
        live = {} if self._resolved else {wanted[0].key: self._ask(wanted[:1])[0]}
        if not self._resolved:
            return live
        found = self._model.recall(self._site.folder.calls(self._recall["run"]), wanted)
        pairs = zip(wanted, found, strict=True)
        return {request.key: answer for request, answer in pairs if answer and answer.model == self._resolved} | live

    def _said(self, answer: Answer) -> Said:
        if not answer.ok:
            return Said(None, answer.reason or "written off", cause=answer.cause or answer.status)
        return Said(answer.value["label"] if self._schema else answer.text, detail={"receipt": answer.receipt})


def stem(purpose: str, prompt: str) -> str:
    return f"{purpose}/{sha256(prompt)[:16]}"


class Running:
    def __init__(
        self,
        site: Site,
        table: CaseMeasure,
        cases: Mapping[str, Case],
        development: set[str],
        copies: Copies,
        slot: Mapping[str, str],
    ) -> None:
        self._site, self._table, self._cases, self._development = site, table, cases, development
        self._copies, self._slot = copies, slot
        self._job = ""
        self._answers: dict[Draw, Said] = {}
        """Those of the last job, so that after a failure only the missing ones are run."""

    def answer(self, job: Job) -> list[Said]:
        commits = {draw.commit for draw in job.draws}
        copies = {commit: self._copies.of(commit, commits) for commit in commits}
        if not job.probe and job.name != self._job:
            self._job, self._answers = job.name, {}
        answers = {} if job.probe else self._answers

        def answer(draw: Draw) -> Said:
            if draw not in answers:
                answers[draw] = self._run(job, draw, copies[draw.commit])
            return answers[draw]

        try:
            return each(answer, job.draws, self._table.concurrency)
        finally:
            for copy in copies.values():
                self._copies.restore(copy, "the command")

    def _run(self, job: Job, draw: Draw, copy: Checkout) -> Said:
        case = self._cases[draw.case or ""]
        result = self._site.shell.run(
            self._table.command or "",
            copy.cwd,
            timeout=self._table.timeout,
            root=copy.root,
            env={**self._slot, "KEEPGAIN_SEED": str(int(sha256(f"{job.name} {case.id} {draw.repeat}")[:7], 16))},
            stdin=case.input,
        )
        if result.ok:
            return Said(without_reasoning(result.stdout).strip(), seconds=result.seconds)
        # A crashed candidate's output goes to its proposer, and may quote the input.
        if case.id not in self._development and job.stage in ("search", "ablation"):
            reason = f"the command {result.failure()} on a validation case, whose output is withheld"
            raise Failure("crash", reason, commit=draw.commit, draw=draw, summary=reason)
        reason = f"the command {result.failure()} on case {case.id}"
        raise Failure("crash", reason, result.tail(), draw.commit, draw=draw, summary=reason)


def each(
    work: Callable[[_In], _Out], items: Sequence[_In], concurrency: int, interrupt: Callable[[], None] = lambda: None
) -> list[_Out]:
    """The results in order. The first error cancels whatever has not begun. On Ctrl-C, `interrupt` ends the rest."""
    if concurrency == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            return list(pool.map(work, items))
        except KeyboardInterrupt:
            interrupt()
            raise
