"""The calls of one run of a program: which are new, which are its client's retries, and when it gets no more."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from keepgain.gateway.destination import DIALECTS, Asked, Bought, Destination, Order
from keepgain.gateway.responses import History
from keepgain.gateway.wire import NAMES, Api, Unsupported, error_body
from keepgain.models import Answer, Request
from keepgain.store.files import Json

_ROUTES: dict[str, Api] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    "/embeddings": "embeddings",
}
_SHAPING_HEADERS = ("anthropic-version", "anthropic-beta")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
_NOTICEABLE_WAIT = 1.0


class Runaway(Exception):
    """The program has made all the calls that one case may."""


class Unanswered(Exception):
    """A call has no answer that the program could be given, so the case has no score."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer.reason or "written off")
        self.cause = answer.cause or answer.status


@dataclass(frozen=True)
class Incoming:
    method: str
    path: str
    headers: Mapping[str, str]
    """By lower-case name."""
    data: bytes
    hung_up: Callable[[], bool]
    """Whether the client has closed its connection."""

    @property
    def api(self) -> Api | None:
        return next((api for route, api in _ROUTES.items() if self.path.rstrip("/").endswith(route)), None)


@dataclass(frozen=True)
class Outgoing:
    status: int
    text: str
    content_type: str = "application/json"


def refusal(incoming: Incoming, status: int, message: str) -> Outgoing:
    return Outgoing(status, json.dumps(error_body(incoming.api or "chat", status, message)))


@dataclass
class Step:
    """One call, however often the program's client sends it."""

    order: Order
    digest: str
    hung_up: Callable[[], bool]
    """Of the connection that waits for it now."""
    done: threading.Event = field(default_factory=threading.Event)
    bought: Bought | None = None
    delivered: bool = False


class Visit:
    """`name` is the pattern of its requests: their stage, case and repetition, and the stem of their keys.

    A call's key is that stem, the hash of the request, and how often this run has asked the same before. So two runs
    with one stem share every call that they have in common, and a run that is repeated buys nothing.
    """

    def __init__(self, destination: Destination, name: Request, limit: int, halt: threading.Event) -> None:
        self.destination, self._name, self._limit, self._halt = destination, name, limit, halt
        self.steps: list[Step] = []
        self.error: BaseException | None = None
        """What ended its calls. Whatever the program then prints is not its answer."""
        self.on_error: Callable[[], None] = lambda: None
        self._history = History()
        self._lock = threading.Lock()
        self._closed = False

    @property
    def bought(self) -> list[Bought]:
        return [step.bought for step in self.steps if step.bought]

    @property
    def missed(self) -> bool:
        """Whether the program gave up waiting for an answer that another run of it would get at once."""
        return any(step.bought and not step.bought.answer.reused and not step.delivered for step in self.steps)

    @property
    def held_up(self) -> bool:
        """Whether its calls lost time in a queue or an outage."""
        return sum(bought.waited for bought in self.bought) > _NOTICEABLE_WAIT

    def close(self) -> None:
        """Take no more calls, and wait for those that have begun."""
        with self._lock:
            self._closed = True
        for step in self.steps:
            step.done.wait()

    def handle(self, incoming: Incoming) -> Outgoing:
        """The reply to one HTTP request. It may take as long as an outage does."""
        try:
            return self._reply(incoming)
        except BaseException as error:
            self._fail(error)
            return self._refused(incoming)

    def buy(self, step: Step, request: Request) -> Bought:
        return self.destination.buy(step.order, request, self._halt)

    def _reply(self, incoming: Incoming) -> Outgoing:
        if incoming.method != "POST":
            return self._lookup(incoming)
        if incoming.api is None:
            raise Unsupported(f"the route {incoming.path[:80]}, which the gateway does not have")
        try:
            order = self.destination.order(self._asked(incoming, incoming.api))
            digest = order.asked.digest
        except _MALFORMED as error:
            return refusal(incoming, 400, f"This is not a request of the {NAMES[incoming.api]} API: {error!r}")
        with self._lock:
            if self.error or self._closed or incoming.hung_up():
                return self._refused(incoming)
            same = [step for step in self.steps if step.digest == digest]
            step = earlier = _retried(same, incoming)
            if step is None:
                if len(self.steps) >= self._limit:
                    raise Runaway(f"makes more than {self._limit} model calls (`calls_per_case`)")
                self.steps.append(step := Step(order, digest, incoming.hung_up))
            step.hung_up = incoming.hung_up
        if earlier is None:
            self._settle(step, len(same))
        step.done.wait()
        if self.error or step.bought is None:
            return self._refused(incoming)
        step.delivered = step.delivered or not incoming.hung_up()
        if step.bought.reply is None:
            return refusal(incoming, step.bought.status, step.bought.answer.reason)
        return _as_asked(order.asked, step.bought.reply)

    def _asked(self, incoming: Incoming, api: Api) -> Asked:
        body = json.loads(incoming.data, parse_constant=_no_constant)
        whole = self._history.written_out(body) if api == "responses" else body
        headers = {name: incoming.headers[name] for name in _SHAPING_HEADERS if name in incoming.headers}
        return Asked(api, body, whole, headers)

    def _settle(self, step: Step, repeats: int) -> None:
        name, table = self._name, step.order.model.table
        key = f"{name.key}/{table.fingerprint[:8]}/{step.digest}/{repeats}"
        request = replace(step.order.request, key=key, stage=name.stage, case=name.case, repetition=name.repetition)
        try:
            step.bought = bought = self.buy(step, request)
            if bought.reply is None and bought.status == 200:
                self._fail(Unanswered(bought.answer))
            elif bought.reply and step.order.asked.api == "responses":
                self._history.add(step.order.asked.whole, bought.reply)
        except BaseException as error:
            self._fail(error)
        finally:
            step.done.set()

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            first = self.error is None
            # What stops the whole run must not be hidden by what ends only this case.
            if first or isinstance(self.error, Runaway | Unanswered | Unsupported):
                self.error = error
        if first:
            self.on_error()

    def _refused(self, incoming: Incoming) -> Outgoing:
        why = f"the program uses {self.error}" if isinstance(self.error, Unsupported) else self.error
        return refusal(incoming, 403, f"keepgain takes no more calls for this case: {why or 'it is over'}")

    def _lookup(self, incoming: Incoming) -> Outgoing:
        """The list of models, which some programs read at their start."""
        name = self.destination.model.table.name
        model = {"id": name, "object": "model", "type": "model", "created": 0, "owned_by": "", "display_name": name}
        if incoming.path.endswith("/models"):
            return Outgoing(200, json.dumps({"object": "list", "data": [model], "has_more": False}))
        if "/models/" in incoming.path:
            return Outgoing(200, json.dumps(model))
        return refusal(incoming, 404, f"The gateway has no route {incoming.path}.")


def _retried(same: list[Step], incoming: Incoming) -> Step | None:
    """The earlier step that this request tries again, if it does. Asking twice on purpose buys two answers."""
    undelivered = [step for step in same if not step.delivered]
    if abandoned := [step for step in undelivered if step.hung_up()]:
        return abandoned[0]
    # The official client libraries number their tries.
    is_retry = incoming.headers.get("x-stainless-retry-count", "0") != "0"
    return (undelivered or same)[-1] if is_retry and same else None


def _as_asked(asked: Asked, reply: Json) -> Outgoing:
    if not asked.body.get("stream") or asked.api == "embeddings":
        return Outgoing(200, json.dumps(reply))
    events = [
        (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"
        for name, data in DIALECTS[asked.api].events(reply, asked.body)
    ]
    return Outgoing(200, "".join(events) + ("data: [DONE]\n\n" if asked.api == "chat" else ""), "text/event-stream")


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not JSON")
