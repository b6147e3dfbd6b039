"""Where a program's calls go: to one of the study's models, in that model's API, and back in the program's."""

import json
import threading
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from keepgain.gateway import chat, messages, responses
from keepgain.gateway.embedded import completion_of, plain_request
from keepgain.gateway.forwarding import Forwarded, Forwarder, most_prompt_tokens
from keepgain.gateway.wire import NOT_ASKED, Api, Unsupported, conversation
from keepgain.models import Answer, Model, Request, connect_table
from keepgain.models.http.provider import HttpProvider
from keepgain.models.http.transport import CAPS, cap_in, on_the_wire
from keepgain.models.list_price import priced
from keepgain.store.details import SampleDetail
from keepgain.store.files import Json, canonical, sha256

if TYPE_CHECKING:
    from keepgain.workspace.site import Site

DIALECTS = {"chat": chat, "responses": responses, "anthropic": messages}


@dataclass(frozen=True)
class Asked:
    """One request of a program, as it came."""

    api: Api
    body: Json
    whole: Json
    """The body with the earlier replies that it names written out."""
    headers: dict[str, str]
    """Those that change an answer."""

    @property
    def digest(self) -> str:
        """The same for two requests that ask the same, streamed or not."""
        asked = {name: value for name, value in self.body.items() if name not in NOT_ASKED}
        return sha256(on_the_wire({"api": self.api, "body": asked, "headers": self.headers}))[:24]


@dataclass(frozen=True)
class Order:
    """A request that is ready to be bought, but for its key."""

    asked: Asked
    model: Model
    request: Request
    stops: tuple[str, ...] = ()
    """Stop sequences that the gateway applies, since the model takes none."""


@dataclass(frozen=True)
class Bought:
    answer: Answer
    reply: Json | None = None
    """In the program's API; None unless the answer is usable."""
    status: int = 200
    """Another one if the provider rejected this request, which is then the program's to deal with."""
    price: SampleDetail = field(default_factory=lambda: SampleDetail(input_tokens=0, output_tokens=0, usd=0.0))
    """Its tokens and their list price, as far as they are known, whether or not it was bought now."""
    waited: float = 0.0
    """The seconds that it spent in a queue or an outage."""


class Destination:
    def __init__(self, site: "Site", model: Model) -> None:
        self._site = site
        self.model = _forwarding(site, model)
        self._embedders: dict[str, Model] = {}

    def order(self, asked: Asked) -> Order:
        """Raises `Unsupported` if the request cannot be counted, or put to this model faithfully."""
        table = self.model.table
        if asked.api == "embeddings":
            size = len(on_the_wire(asked.body))
            request = Forwarded("", "", "", "", api="embeddings", fields=asked.body, prompt_tokens=size)
            return Order(asked, self._embedder(str(asked.body["model"])), request)
        own_cap, limit = cap_in(asked.body), self.model.long_answer_cap
        cap = own_cap or limit
        if "max_output_tokens" in table.model_fields_set:
            cap = min(cap, limit)
        tokens, same_api = most_prompt_tokens(asked.whole), asked.api == table.api
        body, stops = asked.body, list[str]()
        if not same_api:
            body = DIALECTS[asked.api].request_to_chat(asked.whole)
            stops = [] if table.api in ("chat", "anthropic") else chat.stops(body)
            if table.api not in DIALECTS:
                return Order(asked, self.model, plain_request(body, cap, table), tuple(stops))
            body = DIALECTS[table.api].request_from_chat(body)
            tokens = max(tokens, most_prompt_tokens(body))
        foreign = not same_api or asked.body.get("model") != table.name
        request = Forwarded(
            *("", "", "", "\n".join(said.text for said in conversation(asked.whole))),
            max_output_tokens=cap,
            api=table.api,  # type: ignore[arg-type]
            fields={name: value for name, value in body.items() if name not in (*CAPS, "stream", "stream_options")},
            headers=asked.headers if same_api else {},
            prompt_tokens=tokens,
            cap_name="" if foreign else next((name for name in CAPS if body.get(name)), ""),
            own_cap=cap == own_cap,
            foreign=foreign,
        )
        return Order(asked, self.model, request, tuple(stops))

    def buy(self, order: Order, request: Request, halt: threading.Event) -> Bought:
        """Pay for the order's `request`, which now has its key, unless the run holds its answer already."""
        provider, began, sending = order.model.provider, time.monotonic(), 0.0

        def send(body: Json) -> Json:
            nonlocal sending
            sent = time.monotonic()
            try:
                if isinstance(provider, Forwarder) and isinstance(request, Forwarded):
                    return provider.forward(request, body)
                return provider.send(body)
            finally:
                sending = time.monotonic() - sent

        if provider.table.api == "anthropic" != order.asked.api and {"temperature", "top_p"} & order.asked.body.keys():
            provider.adaptations.add("temperature")  # which tells the owner that they were left out
        answer, response = order.model.exchange(request, halt, send)
        cap = request.max_output_tokens or 0
        if answer.cause == "cut_off" and cap > (response or {}).get("cap", cap):
            # The owner has made room for longer answers since.
            answer, response = order.model.exchange(replace(request, key=f"{request.key}/{cap}"), halt, send)
        bought = Bought(answer, waited=time.monotonic() - began - sending)
        if response is None or response.get("httpStatus", 200) != 200:
            return replace(bought, status=response["httpStatus"]) if response else bought
        if not isinstance(provider, Forwarder):
            return replace(bought, reply=_from_embedded(order, request, answer), price=priced(provider, answer.usage))
        reply = _from_server(order, response["payload"]) if answer.ok else None
        usage = {"completion_tokens": 0} | (answer.usage or {})  # embeddings have no such count
        return replace(bought, reply=reply, price=priced(provider.server, usage))

    def _embedder(self, name: str) -> Model:
        """The table for a model of this name, or else that model on the server of the study's."""
        if name not in self._embedders:
            beside = self.model.table.model_copy(update={"name": name, "resolved": None, "effort": None})
            table = next((table for table in self._site.study.models.values() if table.name == name), beside)
            if table.api not in ("chat", "responses"):
                raise Unsupported(
                    f"embeddings, which the API of {self.model.table.name} does not have. Add a [models] table for "
                    f'them, with api = "chat" and name = "{name}"'
                )
            table = table.model_copy(update={"api": "chat"})  # embeddings count their tokens as that API does
            self._embedders[name] = _forwarding(self._site, connect_table(self._site, table, self.model.role))
        return self._embedders[name]


def _forwarding(site: "Site", model: Model) -> Model:
    if not isinstance(model.provider, HttpProvider):
        return model
    return Model(Forwarder(model.provider), model.role, lambda: site.receipts)


def _from_server(order: Order, payload: Json) -> Json:
    # In the order of its receipt, so that a resumed program reads what it read before, and asks the same next.
    reply: Json = json.loads(canonical(payload))
    api = order.model.table.api
    if order.asked.api in (api, "embeddings"):
        return reply
    return in_programs_api(order, DIALECTS[api].reply_to_chat(reply))


def _from_embedded(order: Order, request: Request, answer: Answer) -> Json | None:
    met_own_cap = answer.cause == "cut_off" and request.max_output_tokens == cap_in(order.asked.body)
    return (
        in_programs_api(order, completion_of(request, answer, sha256(request.key)[:24]))
        if answer.ok or met_own_cap
        else None
    )


def in_programs_api(order: Order, reply: Json) -> Json:
    """A reply of Chat Completions as the program expects it."""
    translated: Json = DIALECTS[order.asked.api].reply_from_chat(chat.stopped(reply, order.stops), order.asked.body)
    return translated
