"""A model as measures and proposers use it: every call has a receipt, and none is made twice."""

import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.models.base import Answer, Provider, Reply, Request
from keepgain.models.replies import interpret, parsed
from keepgain.store.calls import read_calls, read_part
from keepgain.store.files import Json
from keepgain.store.receipts import Order, Paid, Receipts, Settlement

_LONGEST_BACKOFF = 30.0
_LONGEST_WAIT = 600.0
_NOTICEABLE_WAIT = 5.0
_TRIES_IF_NEVER_REACHED = 3
_OUTCOMES: dict[str, Literal["success", "billed", "unknown"]] = {
    "answer": "success",
    "unusable": "billed",
    "uncertain": "unknown",
}


class _Lane:
    """What all of a run's calls to one model share, whatever their role."""

    def __init__(self, width: int) -> None:
        self.slots = threading.Semaphore(width)
        self.not_before = 0.0
        self.reached = False
        self.answers = 0


_LANES: WeakKeyDictionary[Receipts, dict[str, _Lane]] = WeakKeyDictionary()


class _Halted(Exception):
    """Another call of the batch failed, so this one was not sent."""


class Model:
    def __init__(self, provider: Provider, role: str, receipts: Callable[[], Receipts]) -> None:
        self.provider, self.table, self.role = provider, provider.table, role
        self._receipts = receipts

    def worst_usd(self, request: Request) -> float | None:
        """The most that this request can cost; None if the price is unknown. Needs no run, and makes no call."""
        return self.provider.worst_usd(self._complete(request))

    def problem(self) -> str | None:
        """What must be mended before a call can work, such as a missing key."""
        return self.provider.problem()

    def describe(self) -> str:
        return self.provider.payee

    def ask(self, request: Request) -> Answer:
        return self.ask_all([request])[0]

    def ask_all(self, requests: Sequence[Request]) -> list[Answer]:
        """The answers, in order. Raises `Blocked` or `OverBudget`, once the calls in flight have finished."""
        requests = [self._complete(request) for request in requests]
        self._receipts().conceal(self.provider.secret())
        if self.provider.free and self.provider.batch > 1:
            size = self.provider.batch
            return [answer for at in range(0, len(requests), size) for answer in self._batch(requests[at : at + size])]
        if not self.provider.awaited and min(len(requests), self.provider.concurrency) <= 1:
            return [self._ask(request, threading.Event(), self.provider.send) for request in requests]
        # A wrong `resolved` should cost one call, not a whole wave of them.
        alone = 1 if self.table.resolved and not self._lane().answers else 0
        return self._concurrently(requests[:alone]) + self._concurrently(requests[alone:])

    def recall(self, folder: Path, requests: Sequence[Request]) -> list[Answer | None]:
        """The usable answers that another run, whose receipts are in `folder`, got to these same keys and requests."""
        finished = {(call.key, call.subject): call for call in read_calls(folder) if call.standing == "success"}

        def recalled(request: Request) -> Answer | None:
            call = finished.get((request.key, self._subject(request)))
            if call is None or call.payee != self.provider.payee:
                return None
            response = read_part(folder, call.ordinal, "response")
            answer = self._answer(request, self._read(request, response), Paid(call, response, reused=True))
            return answer if answer.ok else None

        return [recalled(self._complete(request)) for request in requests]

    def _lane(self) -> _Lane:
        lanes = _LANES.setdefault(self._receipts(), {})
        return lanes.setdefault(self.provider.payee, _Lane(self.provider.concurrency))

    def _complete(self, request: Request) -> Request:
        temperature = request.temperature if self.table.temperature is None else self.table.temperature
        cap = request.max_output_tokens or self.table.max_output_tokens
        return replace(request, temperature=temperature, max_output_tokens=cap)

    def _subject(self, request: Request) -> str:
        return "" if request.loose else self.provider.subject(request)

    def _batch(self, requests: Sequence[Request]) -> list[Answer]:
        """Free answers are worked out together, then recorded one by one."""
        new = [request for request in requests if not self._receipts().has(request.key, self._subject(request))]
        responses: dict[str, Json] = {}

        def response(key: str) -> Json:
            if not responses:
                bodies = [self.provider.body(request) for request in new]
                responses.update(zip((request.key for request in new), self.provider.send_batch(bodies), strict=True))
            return responses[key]

        def ask(request: Request) -> Answer:
            return self._ask(request, threading.Event(), lambda _: response(request.key))

        return [ask(request) for request in requests]

    def _concurrently(self, requests: Sequence[Request]) -> list[Answer]:
        queue = deque(enumerate(requests))
        answers: dict[int, Answer] = {}
        errors: list[BaseException] = []
        halt = threading.Event()

        def work(done: threading.Event) -> None:
            try:
                while not halt.is_set() and (item := _take(queue)):
                    answers[item[0]] = self._ask(item[1], halt, self.provider.send)
            except _Halted:
                pass
            except BaseException as error:
                errors.append(error)
                halt.set()
            finally:
                done.set()

        # Daemon threads, not a pool: a second Ctrl-C must be able to end the process.
        started = []
        try:
            for _ in range(min(len(requests), self.provider.concurrency)):
                done = threading.Event()
                threading.Thread(target=work, args=(done,), daemon=True).start()
                started.append(done)
            for done in started:
                done.wait()
        except KeyboardInterrupt:
            halt.set()
            if self.provider.awaited:
                print("Finishing the calls in flight. Another Ctrl-C leaves them uncertain.", file=sys.stderr)
                for done in started:
                    done.wait()
            raise
        if errors:
            self._receipts().require_settled()
            # Running out of budget is an ordinary stop, and must not hide a fault.
            raise min(errors, key=lambda error: isinstance(error, OverBudget))
        return [answers[index] for index in range(len(requests))]

    def _ask(self, request: Request, halt: threading.Event, send: Callable[[Json], Json]) -> Answer:
        provider, lane = self.provider, self._lane()
        failures, answers_before = 0, lane.answers
        while True:
            with lane.slots:
                if halt.wait(max(0.0, lane.not_before - time.monotonic())):
                    raise _Halted
                body = provider.body(request)
                paid = self._pay(request, body, send)
            if paid.call.standing == "unknown":
                return Answer("written_off", reason=paid.call.reason, receipt=paid.call.ordinal, reused=paid.reused)
            reply = self._read(request, paid.response) if paid.response else Reply("retry", reason=paid.call.reason)
            lane.reached |= paid.response is not None and not paid.reused
            if paid.call.standing != "unbilled" or (reply.kind == "rejected" and not request.required):
                lane.answers += 1
                return self._answer(request, reply, paid)
            if reply.kind != "retry":
                if paid.response and provider.adapt(body, paid.response):
                    continue
                raise Blocked(f"{provider.payee} refused a call, unbilled: {reply.reason} Then run `keepgain resume`.")
            # While other calls get through, this one is queueing, not failing.
            failures, answers_before = 1 if lane.answers > answers_before else failures + 1, lane.answers
            self._back_off(lane, reply, failures)

    def _pay(self, request: Request, body: Json, send: Callable[[Json], Json]) -> Paid:
        receipts, provider, subject = self._receipts(), self.provider, self._subject(request)
        if not receipts.has(request.key, subject) and (problem := provider.problem()):
            raise InputError(problem)
        order = Order(
            key=request.key,
            role=self.role,
            stage=request.stage,
            body=body,
            worst_usd=provider.worst_usd(request),
            case=request.case,
            repetition=request.repetition,
            payee=provider.payee,
            subject=subject,
            free=provider.free,
            required=request.required,
        )
        return receipts.pay(order, lambda: send(body), lambda response: self._settlement(request, response))

    def _back_off(self, lane: _Lane, reply: Reply, failures: int) -> None:
        allowed = self.table.retries if lane.reached else min(self.table.retries, _TRIES_IF_NEVER_REACHED)
        backoff = min(_LONGEST_BACKOFF, 0.125 * 2 ** min(failures, 10)) * random.uniform(1, 1.25)
        # The provider's own figure is trusted, until it has twice proved too short.
        wait = reply.wait if reply.wait is not None and failures <= 2 else max(backoff, reply.wait or 0.0)
        if failures > allowed or wait > _LONGEST_WAIT:
            asked = f" It asks for a wait of {wait / 60:.0f} minutes." if wait > _LONGEST_WAIT else ""
            raise Blocked(
                f"{self.provider.payee} is not taking calls: {reply.reason.rstrip('.')}.{asked} "
                "Those tries were not billed. Run `keepgain resume` once it is back."
            )
        if wait >= _NOTICEABLE_WAIT and lane.not_before < time.monotonic():
            print(f"{self.provider.payee} is not taking calls; trying again in {wait:.0f} s.", file=sys.stderr)
        lane.not_before = max(lane.not_before, time.monotonic() + wait)

    def _read(self, request: Request, response: Json) -> Reply:
        return interpret(request, self.provider.read(request, response))

    def _other_model(self, reply: Reply) -> str | None:
        """Says so, if the reply came from a model other than the pinned one."""
        if reply.kind not in ("answer", "unusable") or not (reply.model or self.table.resolved):
            return None
        pinned = self.table.resolved or self._receipts().pin(self.provider.payee, reply.model or "")
        return None if reply.model == pinned else f"the model changed: {reply.model} answered, and {pinned} is pinned"

    def _settlement(self, request: Request, response: Json) -> Settlement:
        reply = self._read(request, response)
        fields = {"responseId": reply.response_id, "requestId": reply.request_id, "usage": reply.usage}
        if changed := self._other_model(reply):
            return Settlement("billed", reply.usd, changed, fields)
        if reply.kind in ("answer", "unusable"):
            fields["model"] = reply.model
        return Settlement(_OUTCOMES.get(reply.kind, "unbilled"), reply.usd, reply.reason, fields)

    def _answer(self, request: Request, reply: Reply, paid: Paid) -> Answer:
        call = paid.call
        answer = Answer(
            "ok" if call.standing == "success" else "unusable",
            text=reply.text,
            reason=call.reason,
            receipt=call.ordinal,
            usd=call.usd,
            model=reply.model,
            response_id=reply.response_id,
            usage=reply.usage,
            reused=paid.reused,
        )
        if changed := self._other_model(reply):
            if paid.reused:
                return replace(answer, status="written_off", text="")
            raise Blocked(
                f"At call {call.ordinal}, {changed}. Answers of two models cannot be compared. "
                "Run `keepgain resume` once the pinned model is served again, or begin a new run."
            )
        return replace(answer, value=parsed(request, reply)) if answer.ok else answer


def _take(queue: deque[tuple[int, Request]]) -> tuple[int, Request] | None:
    try:
        return queue.popleft()
    except IndexError:
        return None
