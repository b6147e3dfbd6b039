"""A model as measures and proposers use it: every call has a receipt, and none is made twice."""

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.models.base import INT8, Answer, Provider, Reply, Request
from keepgain.models.lane import Cost, FailedTry, Lane
from keepgain.models.replies import interpret, parsed
from keepgain.store.calls import read_calls, read_part
from keepgain.store.files import Json
from keepgain.store.orders import Order, Paid, Settlement
from keepgain.store.receipts import Receipts

_OUTCOMES: dict[str, Literal["success", "billed", "failed", "unknown"]] = {
    "answer": "success",
    "unusable": "billed",
    "failed": "failed",
    "uncertain": "unknown",
}
_COSTS: dict[str, Cost] = {"unbilled": "free", "failed": "failed", "unknown": "uncertain"}
_REQUEST_FAULTS = (200, 408, 500, 502, 504)
"""The statuses of an error that the request itself may have caused, such as by taking too long."""
_MAX_STRIKES = 6
"""A request that breaks the server this often, while others are answered, is given up."""
_ALONE_SECONDS = 90.0
"""So is one that has done so for this long with no others to compare, since the next request will show an outage.
A proposal is always alone, and waits the outage out."""
_MAX_NEW_PROPOSALS = 8

_LANES: WeakKeyDictionary[Receipts, dict[str, Lane]] = WeakKeyDictionary()
_REACHED: WeakKeyDictionary[Receipts, dict[str, threading.Event]] = WeakKeyDictionary()


class Halted(Exception):
    """The call was not sent, as its caller has halted: another call of the batch failed, say."""


class Model:
    def __init__(self, provider: Provider, role: str, receipts: Callable[[], Receipts]) -> None:
        self.provider, self.table, self.role = provider, provider.table, role
        self._receipts = receipts

    def worst_usd(self, request: Request) -> float | None:
        """The most that this request can cost; None if the price is unknown. Needs no run, and makes no call."""
        return self.provider.worst_usd(self._complete(request))

    def body(self, request: Request) -> Json:
        """What would be sent for this request."""
        return self.provider.body(self._complete(request))

    def problem(self) -> str | None:
        """What must be mended before a call can work, such as a missing key."""
        return self.provider.problem() or self.table.headers_problem()

    @property
    def long_answer_cap(self) -> int:
        """The cap on an answer in prose: the owner's, or else more than the default, which suits a label."""
        chosen = "max_output_tokens" in self.table.model_fields_set or self.table.api == "local"
        return self.table.max_output_tokens if chosen else 4096

    def describe(self) -> str:
        return self.provider.payee

    def ask(self, request: Request) -> Answer:
        """The answer. A proposal that is written off is followed by another, as the proposer's next turn would be."""
        answer = self.ask_all([request])[0]
        if request.loose and not request.required and self.provider.awaited:
            for number in range(2, _MAX_NEW_PROPOSALS + 2):
                if not self._receipts().is_unknown(answer.receipt):
                    break
                user = f"{request.user}\n\n(Request {number}: no reply arrived to the one before.)"
                answer = self.ask_all([replace(request, key=f"{request.key}/request-{number}", user=user)])[0]
        return answer

    def ask_all(self, requests: Sequence[Request]) -> list[Answer]:
        """The answers, in order. Raises `Blocked` or `OverBudget`, once the calls in flight have finished."""
        requests = [self._complete(request) for request in requests]
        self._conceal()
        if self.provider.free and self.provider.batch > 1:
            size = self.provider.batch
            return [answer for at in range(0, len(requests), size) for answer in self._batch(requests[at : at + size])]
        new = [request for request in requests if not self._is_bought(request)]
        first = self.provider.warm_up(new)
        # A wrong `resolved` should cost one call, not a whole wave of them.
        if self.table.resolved and not self._lane().answers:
            first = first or new[:1]
        early = dict(zip((request.key for request in first), self._ask_each(first), strict=True))
        later = iter(self._ask_each([request for request in requests if request.key not in early]))
        return [early.get(request.key) or next(later) for request in requests]

    def exchange(
        self, request: Request, halt: threading.Event, send: Callable[[Json], Json]
    ) -> tuple[Answer, Json | None]:
        """One answer, with the raw response if one came. It is for callers with threads of their own, such as the
        gateway. Raises `Halted` if `halt` is set before the call is sent."""
        self._conceal()
        return self._exchange(self._complete(request), halt, send)

    def recall(self, folder: Path, requests: Sequence[Request]) -> list[Answer | None]:
        """The usable answers that another run, whose receipts are in `folder`, got to these same keys and requests."""
        finished = {(call.key, call.subject): call for call in read_calls(folder) if call.standing == "success"}

        def recalled(request: Request) -> Answer | None:
            call = finished.get((request.key, self._subject(request)))
            if call is None or call.payee != self.provider.payee or (call.model or "").endswith(INT8):
                return None
            try:
                response = read_part(folder, call.ordinal, "response")
            except InputError:  # damage to another run's receipts only means that this answer is bought anew
                return None
            answer = self._answer(request, self._read(request, response), Paid(call, response, reused=True))
            return answer if answer.ok else None

        return [recalled(self._complete(request)) for request in requests]

    def _conceal(self) -> None:
        for secret in (self.provider.secret(), *self.table.header_secrets()):
            self._receipts().secrets.conceal(secret)

    def _lane(self) -> Lane:
        servers, lanes = _REACHED.setdefault(self._receipts(), {}), _LANES.setdefault(self._receipts(), {})
        if lane := lanes.get(self.provider.payee):
            return lane
        reached = servers.setdefault(self.table.base_url or self.table.api, threading.Event())
        return lanes.setdefault(self.provider.payee, Lane(self.provider.concurrency, reached))

    def _complete(self, request: Request) -> Request:
        temperature = request.temperature if self.table.temperature is None else self.table.temperature
        cap = request.max_output_tokens or self.table.max_output_tokens
        return replace(request, temperature=temperature, max_output_tokens=cap)

    def _subject(self, request: Request) -> str:
        return "" if request.loose else self.provider.subject(request)

    def _is_bought(self, request: Request) -> bool:
        return self._receipts().has(request.key, self._subject(request))

    def _batch(self, requests: Sequence[Request]) -> list[Answer]:
        """Free answers are worked out together, then recorded one by one."""
        new = [request for request in requests if not self._is_bought(request)]
        responses: dict[str, Json] = {}

        def response(key: str, _body: Json) -> Json:
            if not responses:
                bodies = [self.provider.body(request) for request in new]
                responses.update(zip((request.key for request in new), self.provider.send_batch(bodies), strict=True))
            return responses[key]

        return [self._ask(request, threading.Event(), partial(response, request.key)) for request in requests]

    def _ask_each(self, requests: Sequence[Request]) -> list[Answer]:
        """The answers, in order, with as many calls in flight as the provider takes."""
        if not self.provider.awaited and min(len(requests), self.provider.concurrency) <= 1:
            return [self._ask(request, threading.Event(), self.provider.send) for request in requests]
        queue = iter(list(enumerate(requests)))  # the workers share it
        answers: dict[int, Answer] = {}
        errors: list[BaseException] = []
        halt = threading.Event()

        def work(done: threading.Event) -> None:
            try:
                for index, request in queue:
                    if halt.is_set():
                        break
                    answers[index] = self._ask(request, halt, self.provider.send)
            except Halted:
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
        return self._exchange(request, halt, send)[0]

    def _exchange(
        self, request: Request, halt: threading.Event, send: Callable[[Json], Json]
    ) -> tuple[Answer, Json | None]:
        """Try until there is an answer, or it is clear that none will come."""
        provider, receipts, lane = self.provider, self._receipts(), self._lane()

        def check() -> None:
            if halt.is_set():
                raise Halted
            receipts.require_open()

        if self._is_bought(request):
            paid, reply = self._pay(request, provider.body(request), send)
            if paid.call.standing not in ("unbilled", "failed"):
                return self._noted(request, paid, reply), paid.response
        strikes, answers_before, reason = 0, lane.answers, "it does not reply"
        while True:
            with lane.turn(request.key, check) as turn:
                if lane.still_down(provider):
                    lane.failed(turn, FailedTry("free", reason), provider, receipts.time_left())
                    continue
                body = provider.body(request)
                paid, reply = self._pay(request, body, send)
                cost = _COSTS.get(paid.call.standing)
                if paid.response is not None:
                    lane.reached.set()
                if cost and paid.response and provider.adapt(body, paid.response, request):
                    continue
                if cost is None or (reply.kind == "rejected" and not request.required):
                    lane.answered(turn)
                    return self._noted(request, paid, reply), paid.response
                if reply.kind in ("stop", "rejected"):
                    raise Blocked(
                        f"{provider.payee} refused a call, unbilled: {reply.reason} Then run `keepgain resume`."
                    )
                reason = reply.reason
                lane.failed(turn, FailedTry(cost, reason, reply.wait), provider, receipts.time_left())
            if cost == "uncertain":
                return self._answer(request, reply, paid), None
            if paid.response and paid.response.get("httpStatus") in _REQUEST_FAULTS and not request.required:
                strikes += lane.answers > answers_before
                alone = not request.loose and len(lane.outage.keys) <= 2 and lane.outage.seconds > _ALONE_SECONDS
                if strikes >= _MAX_STRIKES or alone:
                    reason = f"it fails each time: {reason}"
                    return Answer("written_off", reason=reason, receipt=paid.call.ordinal), None
            answers_before = lane.answers

    def _noted(self, request: Request, paid: Paid, reply: Reply) -> Answer:
        self.provider.note(reply)
        return self._answer(request, reply, paid)

    def _pay(self, request: Request, body: Json, send: Callable[[Json], Json]) -> tuple[Paid, Reply]:
        """The call, and what its response says."""
        receipts, provider, subject = self._receipts(), self.provider, self._subject(request)
        if not receipts.has(request.key, subject) and (problem := self.problem()):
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
        reply: Reply | None = None

        def settle(response: Json) -> Settlement:
            nonlocal reply
            reply = self._read(request, response)
            return self._settlement(request, reply)

        paid = receipts.pay(order, lambda: send(body), settle)
        if not paid.response:
            return paid, Reply("retry", reason=paid.call.reason)
        return paid, reply or self._read(request, paid.response)

    def _read(self, request: Request, response: Json) -> Reply:
        return interpret(request, self.provider.read(request, response))

    def _other_model(self, reply: Reply) -> str | None:
        """Says so, if the reply came from a model other than the pinned one."""
        if reply.kind not in ("answer", "unusable") or not (reply.model or self.table.resolved):
            return None
        pinned = self.table.resolved or self._receipts().pin(self.provider.payee, reply.model or "")
        if pinned == f"{reply.model}{INT8}":
            self.provider.adaptations.add("float32")
            return None
        return None if reply.model == pinned else f"the model changed: {reply.model} answered, and {pinned} is pinned"

    def _settlement(self, request: Request, reply: Reply) -> Settlement:
        fields: Json = {"responseId": reply.response_id, "requestId": reply.request_id, "usage": reply.usage}
        if reply.worked:
            fields["worked"] = True
        if changed := self._other_model(reply):
            return Settlement("billed", reply.usd, changed, fields)
        if reply.kind in ("answer", "unusable"):
            fields["model"] = reply.model
        if reply.kind == "failed" and (self.provider.free or request.required):
            # The kit's rule is stricter: it sends nothing again that may have been billed.
            return Settlement("unbilled" if self.provider.free else "unknown", reply.usd, reply.reason, fields)
        return Settlement(_OUTCOMES.get(reply.kind, "unbilled"), reply.usd, reply.reason, fields)

    def _answer(self, request: Request, reply: Reply, paid: Paid) -> Answer:
        call = paid.call
        if call.standing in ("unknown", "lost"):
            return Answer("written_off", reason=call.reason, receipt=call.ordinal, reused=paid.reused)
        # What an earlier keepgain took for a success may be read as unusable today.
        ok = call.standing == "success" and reply.kind == "answer"
        answer = Answer(
            "ok" if ok else "unusable",
            text=reply.text,
            reason=call.reason or reply.reason,
            cause=None if ok else reply.cause or "other",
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
