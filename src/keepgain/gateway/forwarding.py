"""The provider that sends a program's own request body to a model's server, and reads only what the bill needs."""

from dataclasses import dataclass, field, replace

from keepgain.gateway.wire import Api, Unsupported
from keepgain.models import limits
from keepgain.models.base import Provider, Reply, Request
from keepgain.models.http.errors import api_error, error_message, is_out_of_credit
from keepgain.models.http.provider import HIDDEN_TOKENS, SMALLEST_CAP, HttpProvider, complaint_in, merged
from keepgain.models.http.transport import on_the_wire
from keepgain.models.prices import Tokens
from keepgain.store.files import Json, at

_TOOL_TOKENS = 600
"""What a vendor adds to a prompt to explain its tools, at most."""
_MEDIA_TOKENS = 50_000
"""The most that a listed model counts for one image."""
_PRICED_IN = 256
"""A worst case is rounded up to this many tokens, so that like requests share one slow look-up of their price."""
_IMAGES = ("image", "image_url", "input_image")
_FILES = ("file", "input_file", "document")
_OWN_TOOLS = (None, "function", "custom")
_UNCOUNTABLE = ("background", "conversation", "prompt", "web_search_options", "mcp_servers", "container", "audio")
_PROGRAMS_FAULTS = (400, 413, 422)
_ANSWER_FIELDS = {"chat": "choices", "responses": "output", "anthropic": "content", "embeddings": "data"}


@dataclass(frozen=True)
class Forwarded(Request):
    """A program's request, in the API of the model that answers it. Its `user` is all of its text."""

    api: Api = "chat"
    fields: Json = field(default_factory=dict)
    """The body, without the model and the cap."""
    headers: dict[str, str] = field(default_factory=dict)
    prompt_tokens: int = 0
    """At most."""
    cap_name: str = ""
    """What the program called its cap, if that name is kept."""
    own_cap: bool = False
    """Whether the cap is the program's, and not one that keepgain set."""
    foreign: bool = False
    """Whether the program wrote it for another model. It may then lose a setting that this one refuses."""


def most_prompt_tokens(body: Json) -> int:
    """A bound on the tokens that a request is billed for reading. Raises `Unsupported` if there is none."""
    for name in _UNCOUNTABLE:
        if body.get(name):
            raise Unsupported(f"`{name}`, whose cost cannot be known beforehand")
    for tool in body.get("tools") or ():
        if tool.get("type") not in _OWN_TOOLS:
            raise Unsupported(f"the provider's own tool `{tool['type']}`, whose cost cannot be known beforehand")
    turns = body.get("messages") or body.get("input")
    text = len(on_the_wire(body))  # a token is at least one byte
    return text + _media_tokens(turns) + HIDDEN_TOKENS + (_TOOL_TOKENS if body.get("tools") else 0)


def _media_tokens(value: object) -> int:
    """What the images and files in these messages add to the count of their bytes."""
    if isinstance(value, list):
        return sum(map(_media_tokens, value))
    if not isinstance(value, dict):
        return 0
    kind = value.get("type")
    if kind in _IMAGES:
        return _MEDIA_TOKENS - len(on_the_wire(value))
    inline = value.get("file_data") or at(value, "file", "file_data") or at(value, "source", "data")
    if kind == "input_audio" or (kind in _FILES and not (inline or at(value, "source", "content"))):
        raise Unsupported("audio, or a file that it names and does not send, whose cost cannot be known beforehand")
    return _MEDIA_TOKENS if kind in _FILES else _media_tokens(value.get("content") or value.get("output"))


class Forwarder(Provider):
    """Wraps the provider of a `[models]` table. A cut-off reply, a refusal or a tool call is the program's to read."""

    awaited = True

    def __init__(self, server: HttpProvider) -> None:
        super().__init__(server.table)
        self.server, self.payee, self.free = server, server.payee, server.free
        self.adaptations = server.adaptations
        self._lowered_caps: dict[str, int] = {}

    def problem(self) -> str | None:
        return self.server.problem()

    def secret(self) -> str:
        return self.server.secret()

    def is_down(self) -> bool:
        return self.server.is_down()

    def subject(self, request: Request) -> str:
        return "program"  # the key holds the hash of what was asked

    def body(self, request: Request) -> Json:
        assert isinstance(request, Forwarded)
        table, body = self.table, request.fields | {"model": self.table.name}
        if request.api == "embeddings":
            return body
        body[self._cap_name(request)] = self._lowered_caps.get(request.key, request.max_output_tokens)
        if table.temperature is not None:
            body["temperature"] = table.temperature
        if table.effort:
            efforts: dict[str, Json] = {
                "chat": {"reasoning_effort": table.effort},
                "responses": {"reasoning": {"effort": table.effort}},
                "anthropic": {"output_config": {"effort": table.effort}},
            }
            body = merged(body, efforts[request.api])
        refused = [name for name in limits.OPTIONAL if request.foreign and self.adaptations.find(name)]
        left_out = [*refused, *(["top_p"] if "temperature" in refused else [])]
        return merged({name: value for name, value in body.items() if name not in left_out}, table.extra)

    def worst_usd(self, request: Request) -> float | None:
        if not isinstance(request, Forwarded):
            return self.server.worst_usd(request)
        written = (
            0 if request.api == "embeddings" else (request.max_output_tokens or 0) * (request.fields.get("n") or 1)
        )
        predicted = len(on_the_wire(request.fields["prediction"])) if request.fields.get("prediction") else 0
        read = -(-request.prompt_tokens // _PRICED_IN) * _PRICED_IN
        return self.server.prices.worst_usd(read, written + predicted, request.fields)

    def send(self, body: Json) -> Json:
        return self.server.send(body)

    def forward(self, request: Forwarded, body: Json) -> Json:
        """The raw response, with the cap under which it was written."""
        route = "/embeddings" if request.api == "embeddings" else self.server.route
        return self.server.post(route, body, request.headers) | {"cap": request.max_output_tokens}

    def read(self, request: Request, response: Json) -> Reply:
        assert isinstance(request, Forwarded)
        status, payload = response.get("httpStatus", 200), response["payload"]
        reply, error = self.server.read(request, response), api_error(payload)
        if reply.kind == "stop" and status in _PROGRAMS_FAULTS and error and not is_out_of_credit(error):
            return replace(reply, kind="rejected", reason=f"HTTP {status}: {error_message(error)}", cause="other")
        if status != 200 or error or not isinstance(at(payload, _ANSWER_FIELDS[request.api]), list):
            return reply
        if request.api == "embeddings":
            usd = (
                0.0 if self.free else self.server.prices.bill(payload, lambda usage: Tokens(usage["prompt_tokens"], 0))
            )
            return replace(reply, kind="answer", reason="", cause=None, usd=usd)
        if reply.kind not in ("answer", "unusable") or reply.cause == "truncated_prompt":
            return reply
        if reply.cause in ("cut_off", "too_long") and not request.own_cap:
            return replace(reply, text="")  # without keepgain, the program would have had the whole answer
        return replace(reply, kind="answer", text="", reason="", cause=None, reasoning="")

    def adapt(self, body: Json, response: Json, request: Request) -> bool:
        assert isinstance(request, Forwarded)
        complaint = complaint_in(response["payload"]).replace("top_p", "temperature")
        if response.get("httpStatus") not in _PROGRAMS_FAULTS or request.api == "embeddings":
            return False
        cap = body.get(self._cap_name(request), 0)
        if limits.blames_cap(complaint, cap) and (request.foreign or not request.own_cap):
            if cap // 2 >= SMALLEST_CAP:
                self._lowered_caps[request.key] = cap // 2
        else:
            allowed = [*(limits.OPTIONAL if request.foreign else ()), *([] if request.cap_name else ["max_tokens"])]
            sent = {*body, *(["temperature"] if "top_p" in body else [])} - self.table.extra.keys()
            for name in limits.refused_fields(complaint):
                if name in allowed and name in sent:
                    self.adaptations.add(name)
        return self.body(request) != body

    def _cap_name(self, request: Forwarded) -> str:
        if request.api != "chat":
            return "max_tokens" if request.api == "anthropic" else "max_output_tokens"
        newer = self.server.host == "api.openai.com" or self.adaptations.find("max_tokens")
        return request.cap_name or ("max_completion_tokens" if newer else "max_tokens")
