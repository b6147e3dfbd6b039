"""What the HTTP APIs share: the address, the key, the body of a request and the reading of its reply."""

import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from keepgain.errors import Blocked, InputError
from keepgain.models import limits
from keepgain.models.adaptations import Field
from keepgain.models.base import Provider, Reply, Request
from keepgain.models.caching import PromptCache
from keepgain.models.environment import owners_variable
from keepgain.models.http.errors import api_error, error_message, read_error, read_error_in_200
from keepgain.models.http.transport import Transport, cap_in, is_loopback
from keepgain.models.prices import Prices, Tokens
from keepgain.store.files import Json, at, canonical
from keepgain.store.orders import NotSent
from keepgain.study.models import ModelTable, url_problem

# A token is at least one byte. This covers what a server adds: its chat template, and its wording of a schema.
HIDDEN_TOKENS = 400
_KEY_NAMES = {"openrouter.ai": "OPENROUTER_API_KEY", "generativelanguage.googleapis.com": "GEMINI_API_KEY"}
SMALLEST_CAP = 100
_COMPARED_ROLES = ("target", "judge")
_SHAPE_ANSWERS = ("system", "schema", "temperature")


class HttpProvider(Provider):
    awaited = True
    vendor_url: str
    variables: str
    """The stem of the vendor's variables: `OPENAI` stands for `OPENAI_API_KEY` and `OPENAI_BASE_URL`."""
    route: str
    models_route = "/models"
    min_cached_tokens: int
    """The shortest prompt that any of the vendor's models caches."""
    unbilled_faults: tuple[int, ...] = ()
    """The server errors that the vendor says are free."""

    def __init__(self, table: ModelTable) -> None:
        super().__init__(table)
        # People paste the whole endpoint as often as its base.
        self.base_url = (table.base_url or self._url_from_environment()).strip().rstrip("/").removesuffix(self.route)
        self.host = urlsplit(self.base_url).hostname or ""
        # Not the address in the environment: the pin must hold if that changes before a resume.
        self.payee = f"{table.name} at {urlsplit(self.base_url).netloc}" if table.base_url else table.name
        self.prices = Prices(table, self.base_url)
        self.free = table.usd_per_mtok is not None and not self.prices.worst_usd(1, 1)
        usual = _KEY_NAMES.get(self.host, f"{self.variables}_API_KEY")
        self.key_name = usual if table.api_key_env is None else table.api_key_env
        self.cache = PromptCache(self.min_cached_tokens)
        self._lowered_caps: dict[str, int] = {}
        """By subject. Each request starts from the whole cap, so that no case is limited by another's length."""
        self.transport = Transport(table, self.base_url)

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """The body in this API's words. Fields that are None are left out."""

    @abstractmethod
    def content(self, request: Request, payload: Json) -> Reply:
        """The text of a reply, and whether it is whole."""

    @abstractmethod
    def tokens(self, usage: Json) -> Tokens: ...

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def secret(self) -> str:
        return owners_variable(self.key_name).strip()

    def is_down(self) -> bool:
        return self.transport.is_down(self.models_route, self.headers(self.secret()))

    def payer(self) -> str:
        if self.free:
            return ""
        if self.secret() or (self.key_name and not is_loopback(self.host)):
            return f"the key in ${self.key_name}"
        return f"the server at {urlsplit(self.base_url).netloc}, which is sent no key"

    def problem(self) -> str | None:
        if not re.fullmatch(r"[!-~]*", self.secret()):
            return f"${self.key_name} holds a space or a character that no key has. Set it to the key alone."
        if self.key_name and not self.secret() and not is_loopback(self.host):
            return f"{self.payee} needs a key, and ${self.key_name} is not set. Set it, or name another: `api_key_env`."
        return None

    def body(self, request: Request) -> Json:
        fields = {"model": self.table.name} | self.fields(self._reworded(request))
        for name in limits.OPTIONAL:
            if self.adaptations.find(name):
                fields[name] = None
        return merged({name: value for name, value in fields.items() if value is not None}, self.table.extra)

    def warm_up(self, requests: Sequence[Request]) -> list[Request]:
        return self.cache.warm_up(requests)

    def worst_usd(self, request: Request) -> float | None:
        text = request.system + request.user + request.definitions
        # Tools come with instructions of the server's own.
        prompt = len(text.encode("utf-8", "backslashreplace")) + HIDDEN_TOKENS * (3 if request.tools else 1)
        return self.prices.worst_usd(prompt, request.max_output_tokens or self.table.max_output_tokens)

    def send(self, body: Json) -> Json:
        response = self.post(self.route, body, {})
        return response | {"loweredCap": cap_in(body)} if cap_in(body) in self._lowered_caps.values() else response

    def post(self, route: str, body: Json, headers: dict[str, str]) -> Json:
        """The raw response of one of the server's routes. `headers` go on top of the usual ones."""
        key = self.secret()
        try:
            return self.transport.post(self.base_url + route, body, self.headers(key) | headers, key)
        except (TimeoutError, ConnectionError) as error:
            raise NotSent(error) if self.free else error from None

    def read(self, request: Request, response: Json) -> Reply:
        status, headers, payload = response.get("httpStatus", 200), response.get("headers", {}), response["payload"]
        if status == 200:
            reply = self._success(request, payload, response.get("loweredCap"))
            if reply.kind == "uncertain":
                reply = read_error_in_200(self, payload, headers) or reply
        elif status == 500 and limits.refuses_system_role(complaint_in(payload)):
            # llama-server reports a chat template's refusal as a fault of its own.
            reply = Reply("stop", reason=f"HTTP 500: {error_message(api_error(payload) or {})}.")
        else:
            reply = read_error(self, status, payload, headers)
        if self.free and reply.kind in ("uncertain", "failed"):
            reply = replace(reply, kind="retry")
        named = at(payload, "request_id")
        return replace(reply, request_id=headers.get("x-request-id") or headers.get("request-id") or _text(named))

    def adapt(self, body: Json, response: Json, request: Request) -> bool:
        complaint, status = complaint_in(response["payload"]), response.get("httpStatus")
        if not complaint or status not in (400, 413, 422, 500, 501):
            return False
        if limits.blames_cap(complaint, cap_in(body)) and status < 500:
            if cap_in(body) // 2 >= SMALLEST_CAP:
                self._lowered_caps[self.subject(request)] = cap_in(body) // 2
        elif self.read(request, response).kind == "stop":
            named = [field for field in limits.refused_fields(complaint) if field not in self.table.extra]
            refused = [field for field in named if _carries(body, field)]
            if refused:
                self._do_without(refused[0], request)
            elif self._asks_for_caching(body):
                # Servers refuse it in many words. This is not kept for a resume, in case the error has another cause.
                self.cache.refused = True
        return self.body(request) != body

    def note(self, reply: Reply) -> None:
        super().note(reply)
        if self.cache.refused and reply.kind == "answer":
            self.adaptations.add("cache")

    def _asks_for_caching(self, body: Json) -> bool:
        turns = body.get("messages") or body["input"]
        return "prompt_cache_options" in body or isinstance(body.get("system") or turns[0]["content"], list)

    def _do_without(self, field: Field, request: Request) -> None:
        if self.adaptations.find(field) or (request.required and field in ("system", "schema")):
            return
        if field == "schema" and request.form:  # the app's own, which would be refused too
            return
        compared = field in _SHAPE_ANSWERS and self.adaptations.role in _COMPARED_ROLES
        if compared and self.adaptations.answered(lambda earlier: _carries(earlier, field)):
            raise Blocked(
                f"{self.payee} now refuses a request's `{field}`, which it took earlier in this run. Answers with and "
                "without it cannot be compared. Run `keepgain resume` once the server is as it was, or begin a new run."
            )
        self.adaptations.add(field)

    def _reworded(self, request: Request) -> Request:
        """The request in a form that this server takes. The kit's, which are `required`, have only one form."""
        if request.required:
            return request
        if self._lowered_caps and (cap := self._lowered_caps.get(self.subject(request))):
            request = replace(request, max_output_tokens=cap)
        if request.schema and self.adaptations.find("schema"):
            schema = json.dumps(request.schema, ensure_ascii=False, separators=(",", ":"))
            system = f"{request.system}\n\nReply with one JSON object that follows this schema:\n{schema}"
            request = replace(request, system=system.lstrip(), schema=None)
        if request.system and self.adaptations.find("system"):
            request = request.without_system()
        return request

    def _success(self, request: Request, payload: object, lowered_cap: int | None) -> Reply:
        if not isinstance(payload, dict):
            return Reply("uncertain", reason="HTTP 200 with a body that is not a JSON object")
        usage = payload["usage"] if isinstance(payload.get("usage"), dict) else None
        try:
            reply = self.content(replace(request, max_output_tokens=lowered_cap or request.max_output_tokens), payload)
        except (AttributeError, LookupError, TypeError):
            reply = Reply("uncertain", reason=f"HTTP 200 with a body that is not a reply of the {self.table.api} API")
        if payload.get("error"):
            reply = Reply("uncertain", reason=f"HTTP 200 with an error: {error_message(api_error(payload) or {})}")
        if reply.kind == "answer" and not reply.text.strip():
            reply = Reply("unusable", reason="empty", cause="empty", reasoning=reply.reasoning)
        if reply.kind == "uncertain" and usage:
            reply = replace(reply, kind="unusable", cause="other")
        if usage:
            with suppress(AttributeError, LookupError, TypeError):
                reply = self._within_context(request, reply, payload, lowered_cap)
        if lowered_cap:
            reply = replace(reply, habits=(*reply.habits, ("cap", lowered_cap)))
        model, response_id = _text(payload.get("model")), _text(payload.get("id"))
        usd = 0.0 if self.free else self.prices.bill(payload, self.tokens)
        return replace(reply, usage=usage, usd=usd, model=model, response_id=response_id)

    def _within_context(self, request: Request, reply: Reply, payload: Json, lowered_cap: int | None) -> Reply:
        """The reply, made unusable if its token counts show that the server's context was too small."""
        tokens, prompt = self.tokens(payload["usage"]), f"{request.system}\n{request.user}"
        if limits.was_truncated(prompt, tokens.input, ollama=payload.get("system_fingerprint") == "fp_ollama"):
            reason = f"the server truncated the prompt to {tokens.input:,} tokens; give it a larger context"
            return Reply("unusable", reason=reason, cause="truncated_prompt", habits=(("truncation", tokens.input),))
        full = lowered_cap or limits.filled_context(tokens.input, tokens.output, request.max_output_tokens or 0)
        if reply.cause == "cut_off" and full:
            reason = f"cut off at {tokens.output} tokens by the server's limit; give it a larger context"
            # The prompt is to blame only if it left the answer under a quarter of the room.
            return replace(reply, reason=reason, cause="too_long" if tokens.input > 3 * tokens.output else "cut_off")
        return reply

    def _url_from_environment(self) -> str:
        name = f"{self.variables}_BASE_URL"
        url = owners_variable(name) or self.vendor_url
        if problem := url_problem(url):
            raise InputError(f"${name} {problem}.")
        return url


def cut_off(request: Request, text: str) -> Reply:
    reason = f"cut off at {request.max_output_tokens} tokens; raise `max_output_tokens`"
    return Reply("unusable", text, reason, cause="cut_off")


def complaint_in(payload: object) -> str:
    error = api_error(payload)
    return canonical(error) if error else ""


def _carries(body: Json, field: Field) -> bool:
    if field == "system":
        return "system" in body or (body.get("messages") or body["input"])[0]["role"] == "system"
    if field == "schema":
        return "response_format" in body or "format" in (body.get("text") or body.get("output_config") or {})
    return field in body


def merged(base: Json, extra: Json) -> Json:
    nested = [name for name in extra if isinstance(extra[name], dict) and isinstance(base.get(name), dict)]
    return base | extra | {name: merged(base[name], extra[name]) for name in nested}


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
