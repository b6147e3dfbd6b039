"""What the HTTP APIs share: the address, the key, the body of a request and the reading of its reply."""

import os
import re
import sys
from abc import abstractmethod
from dataclasses import replace
from urllib.parse import urlsplit

from keepgain.errors import InputError
from keepgain.models.base import Provider, Reply, Request
from keepgain.models.http_errors import api_error, error_message, read_error
from keepgain.models.prices import Prices, Tokens
from keepgain.models.transport import Transport, is_loopback
from keepgain.store.files import Json, canonical
from keepgain.store.receipts import NotSent
from keepgain.study.models import ModelTable, url_problem

# A token is at least one byte. This covers what a server adds: its chat template, and its wording of a schema.
_HIDDEN_TOKENS = 400
_KEY_NAMES = {"openrouter.ai": "OPENROUTER_API_KEY", "generativelanguage.googleapis.com": "GEMINI_API_KEY"}
_OPTIONAL = ("temperature", "seed", "store")


class HttpProvider(Provider):
    awaited = True
    vendor_url: str
    variables: str
    """The stem of the vendor's variables: `OPENAI` stands for `OPENAI_API_KEY` and `OPENAI_BASE_URL`."""
    route: str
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
        self.refused: set[str] = set()
        """The fields that this model turned out not to take."""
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
        return os.environ.get(self.key_name, "").strip()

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
        fields = {"model": self.table.name} | self.fields(request)
        taken = {name: value for name, value in fields.items() if value is not None and name not in self.refused}
        return _merged(taken, self.table.extra)

    def worst_usd(self, request: Request) -> float | None:
        text = request.system + request.user + (canonical(request.schema) if request.schema else "")
        prompt = len(text.encode("utf-8", "backslashreplace")) + _HIDDEN_TOKENS
        return self.prices.worst_usd(prompt, request.max_output_tokens or self.table.max_output_tokens)

    def send(self, body: Json) -> Json:
        try:
            return self.transport.post(self.base_url + self.route, body, self.headers(self.secret()), self.secret())
        except (TimeoutError, ConnectionError) as error:
            raise NotSent(error) if self.free else error from None

    def read(self, request: Request, response: Json) -> Reply:
        status, headers, payload = response.get("httpStatus", 200), response.get("headers", {}), response["payload"]
        reply = self._success(request, payload) if status == 200 else read_error(self, status, payload, headers)
        if self.free and reply.kind == "uncertain":
            reply = replace(reply, kind="retry")
        named = payload.get("request_id") if isinstance(payload, dict) else None
        return replace(reply, request_id=headers.get("x-request-id") or headers.get("request-id") or _text(named))

    def adapt(self, body: Json, response: Json, request: Request | None = None) -> bool:
        error = api_error(response["payload"])
        if error is None or response.get("httpStatus") not in (400, 422):
            return False
        complaint = canonical(error)
        named = [name for name in self.adaptable(body, complaint) if name in body and name not in self.table.extra]
        for name in set(named) - self.refused:
            self.refused.add(name)
            remedy = "sending `max_completion_tokens`" if name == "max_tokens" else "going on without it"
            print(f"{self.payee} refuses `{name}`; {remedy}.", file=sys.stderr)
        return bool(named)

    def adaptable(self, body: Json, complaint: str) -> list[str]:
        """The fields that the complaint names, and that a request can go without."""
        return [name for name in _OPTIONAL if re.search(rf"\b{name}\b", complaint)]

    def _success(self, request: Request, payload: object) -> Reply:
        if not isinstance(payload, dict):
            return Reply("uncertain", reason="HTTP 200 with a body that is not a JSON object")
        usage = payload["usage"] if isinstance(payload.get("usage"), dict) else None
        try:
            reply = self.content(request, payload)
        except (AttributeError, LookupError, TypeError):
            reply = Reply("uncertain", reason=f"HTTP 200 with a body that is not a reply of the {self.table.api} API")
        if payload.get("error"):
            reply = Reply("uncertain", reason=f"HTTP 200 with an error: {error_message(api_error(payload) or {})}")
        if reply.kind == "answer" and not reply.text.strip():
            reply = Reply("unusable", reason="empty", cause="empty")
        if reply.kind == "uncertain" and usage:
            reply = replace(reply, kind="unusable", cause="other")
        model, response_id = _text(payload.get("model")), _text(payload.get("id"))
        return replace(reply, usage=usage, usd=self._cost(payload), model=model, response_id=response_id)

    def _cost(self, payload: Json) -> float | None:
        return 0.0 if self.free else self.prices.bill(payload, self.tokens)

    def _url_from_environment(self) -> str:
        name = f"{self.variables}_BASE_URL"
        url = os.environ.get(name) or self.vendor_url
        if problem := url_problem(url):
            raise InputError(f"${name} {problem}.")
        return url


def cut_off(request: Request, text: str) -> Reply:
    reason = f"cut off at {request.max_output_tokens} tokens; raise `max_output_tokens`"
    return Reply("unusable", text, reason, cause="cut_off")


def _merged(base: Json, extra: Json) -> Json:
    def merge(name: str, value: object) -> object:
        return _merged(base[name], value) if isinstance(value, dict) and isinstance(base.get(name), dict) else value

    return base | {name: merge(name, value) for name, value in extra.items()}


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
