"""What the HTTP APIs share: one POST for one receipt, and what an error means for the bill."""

import ipaddress
import json
import os
import re
import sys
import threading
import time
from abc import abstractmethod
from contextlib import closing
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from keepgain.errors import InputError
from keepgain.models.base import Provider, Reply, Request
from keepgain.models.prices import Prices, Tokens
from keepgain.store.files import Json, canonical
from keepgain.store.receipts import NotSent
from keepgain.study.models import ModelTable, url_problem
from keepgain.version import VERSION

if TYPE_CHECKING:
    import httpx2

_LARGEST_REPLY = 32 * 2**20
# A token is at least one byte. This covers what a server adds: its chat template, and its wording of a schema.
_HIDDEN_TOKENS = 400
_KEPT_HEADERS = ("x-request-id", "request-id", "retry-after", "retry-after-ms")
_KEY_NAMES = {"openrouter.ai": "OPENROUTER_API_KEY", "generativelanguage.googleapis.com": "GEMINI_API_KEY"}
_REJECTIONS = (400, 401, 402, 403, 404, 413, 422, 429)
_NO_CREDIT = re.compile(r"insufficient_quota|usage_limit|spend_limit|credit.balance|billing_|API usage limits")
_THIS_REQUEST = re.compile(
    r"context.(length|size|window)|prompt is too long|invalid_prompt|content_(filter|policy)|string_above_max", re.I
)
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
        self._client: httpx2.Client | None = None
        self._lock = threading.Lock()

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
            return self._post(body)
        except (TimeoutError, ConnectionError) as error:
            raise NotSent(error) if self.free else error from None

    def _post(self, body: Json) -> Json:
        import httpx2

        deadline = time.monotonic() + self.table.timeout
        data = bytearray()
        text = json.dumps(_in_order(body), separators=(",", ":"), ensure_ascii=False)
        content, headers = text.encode("utf-8", "backslashreplace"), self.headers(self.secret())
        try:
            client = self._connection()
            request = client.build_request("POST", self.base_url + self.route, content=content, headers=headers)
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise NotSent(f"cannot use {self.base_url}, or the proxy or certificate settings ({error})") from None
        try:
            with closing(client.send(request, stream=True)) as got:
                for chunk in got.iter_bytes():
                    data += chunk
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("the reply came too slowly")
                    if len(data) > _LARGEST_REPLY:
                        raise ConnectionError(f"the reply is larger than {_LARGEST_REPLY >> 20} MB")
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError) as error:
            raise NotSent(f"cannot connect to {self.base_url} ({error})") from None
        except httpx2.TimeoutException:
            raise TimeoutError(f"no whole reply within the timeout of {self.table.timeout:g} s") from None
        except httpx2.HTTPError as error:
            raise ConnectionError(f"the connection broke after sending: {error}") from None
        text = data.decode("utf-8-sig", "replace")
        if got.status_code != 200 and len(key := self.secret()) > 3:
            text = text.replace(key, "[redacted]")
        kept = {name: got.headers[name] for name in _KEPT_HEADERS if name in got.headers}
        return {"httpStatus": got.status_code, "headers": kept, "payload": _parsed(text)}

    def read(self, request: Request, response: Json) -> Reply:
        status, headers, payload = response.get("httpStatus", 200), response.get("headers", {}), response["payload"]
        reply = self._success(request, payload) if status == 200 else self._failure(status, payload, headers)
        if self.free and reply.kind == "uncertain":
            reply = replace(reply, kind="retry")
        named = payload.get("request_id") if isinstance(payload, dict) else None
        return replace(reply, request_id=headers.get("x-request-id") or headers.get("request-id") or _text(named))

    def adapt(self, body: Json, response: Json) -> bool:
        error = _error(response["payload"])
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
            reply = Reply("uncertain", reason=f"HTTP 200 with an error: {_message(_error(payload) or {})}")
        if reply.kind == "answer" and not reply.text.strip():
            reply = Reply("unusable", reason="empty")
        if reply.kind == "uncertain" and usage:
            reply = replace(reply, kind="unusable")
        model, response_id = _text(payload.get("model")), _text(payload.get("id"))
        return replace(reply, usage=usage, usd=self._cost(usage or {}), model=model, response_id=response_id)

    def _cost(self, usage: Json) -> float | None:
        if self.free:
            return 0.0
        if isinstance(cost := usage.get("cost"), int | float) and cost >= 0 and not self.table.usd_per_mtok:
            return float(cost)
        try:
            tokens = self.tokens(usage)
            counts = (tokens.input - tokens.cache_read - tokens.cache_write, *vars(tokens).values())
        except (AttributeError, LookupError, TypeError):
            return None
        # No call reads zero tokens: a server that says so has not counted them.
        return (
            self.prices.usd(tokens) if tokens.input and all(type(n) is int and 0 <= n < 2**40 for n in counts) else None
        )

    def _failure(self, status: int, payload: object, headers: Json) -> Reply:
        error = _error(payload)
        reason = f"HTTP {status}: {_message(error) if error else 'a reply that is not an error of the API'}"
        if 300 <= status < 400:
            return Reply("stop", reason=f"HTTP {status}, a redirect, which is never followed. Correct `base_url`.")
        if error is None or status not in (*_REJECTIONS, *self.unbilled_faults):
            return Reply("uncertain", reason=reason)
        if status == 402 or _NO_CREDIT.search(canonical(error).replace(_message(error), "") + _credit_words(error)):
            return Reply("stop", reason=f"{reason}. Add credit to the account, or raise its limit.")
        if status == 429 or status >= 500:
            return Reply("retry", reason=reason, wait=_retry_after(headers))
        if status == 413 or (status in (400, 422) and _THIS_REQUEST.search(canonical(error))):
            return Reply("rejected", reason=f"rejected: {reason}.")
        key = f"Check the key in ${self.key_name}." if self.key_name else "It wants a key: name one in `api_key_env`."
        advice = {401: key, 403: "Check what the key may use."}
        return Reply("stop", reason=f"{reason}. {advice.get(status, 'Check the [models] table and its address.')}")

    def _url_from_environment(self) -> str:
        name = f"{self.variables}_BASE_URL"
        url = os.environ.get(name) or self.vendor_url
        if problem := url_problem(url):
            raise InputError(f"${name} {problem}.")
        return url

    def _connection(self) -> "httpx2.Client":
        import httpx2

        with self._lock:
            self._client = self._client or httpx2.Client(
                headers={"Content-Type": "application/json", "User-Agent": f"keepgain/{VERSION}"},
                timeout=httpx2.Timeout(self.table.timeout, connect=min(10.0, self.table.timeout)),
                # A server that closes an idle connection just as it is used again would leave a call uncertain.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2),
                trust_env=not is_loopback(self.host),
            )
            return self._client


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def cut_off(request: Request, text: str) -> Reply:
    return Reply("unusable", text, f"cut off at {request.max_output_tokens} tokens; raise `max_output_tokens`")


def _in_order(value: object, *, keep: bool = False) -> object:
    """Sorted as in the receipt, but for a schema's properties: a model writes them in the order given."""
    if isinstance(value, dict):
        return {name: _in_order(value[name], keep=name == "properties") for name in (value if keep else sorted(value))}
    return [_in_order(item) for item in value] if isinstance(value, list) else value


def _merged(base: Json, extra: Json) -> Json:
    def merge(name: str, value: object) -> object:
        return _merged(base[name], value) if isinstance(value, dict) and isinstance(base.get(name), dict) else value

    return base | {name: merge(name, value) for name, value in extra.items()}


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _error(payload: Any) -> Json | None:
    """The API's own error, in any of its shapes: Gemini wraps it in a list, Ollama gives a string, vLLM no wrapper."""
    payload = payload[0] if isinstance(payload, list) and payload else payload
    if not isinstance(payload, dict):
        return None
    error = payload.get("error") or (payload if payload.get("object") == "error" else payload.get("detail"))
    return error if isinstance(error, dict) else {"message": str(error)} if error else None


def _message(error: Json) -> str:
    words = error.get("message") or error.get("code") or error.get("type") or "no message"
    return " ".join(str(words).split())[:400].rstrip(".")


def _credit_words(error: Json) -> str:
    """Anthropic names a spend limit only in its message; a rate limit's message may merely link to billing."""
    return _message(error) if error.get("type") == "invalid_request_error" else ""


def _retry_after(headers: Json) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
