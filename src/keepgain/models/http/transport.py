"""One POST to a model's server, for one receipt."""

import ipaddress
import json
import socket
import threading
import time
from contextlib import closing
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from keepgain.store.files import Json
from keepgain.store.orders import NotSent
from keepgain.study.models import ModelTable
from keepgain.version import VERSION

if TYPE_CHECKING:
    import httpx2

_LARGEST_REPLY = 32 * 2**20
_KEPT_HEADERS = ("x-request-id", "request-id", "retry-after", "retry-after-ms")
CAPS = ("max_tokens", "max_output_tokens", "max_completion_tokens")
_GATEWAY_ERRORS = (502, 503, 504, 521, 522, 523)
_PROBE_TIMEOUT = 5.0
_KEEP_ALIVE_SECONDS = 60


class Transport:
    def __init__(self, table: ModelTable, base_url: str) -> None:
        self.table, self.base_url = table, base_url
        self.host = urlsplit(base_url).hostname or ""
        self._client: httpx2.Client | None = None
        self._lock = threading.Lock()
        self._exchange = threading.local()
        """Holds the `deadline` of the exchange that a thread is in."""

    def post(self, url: str, body: Json, headers: dict[str, str], key: str) -> Json:
        """The raw response. Raises `NotSent` if nothing left this machine."""
        import httpx2

        timeout = self.table.timeout_for(cap_in(body))
        data = bytearray()
        content = on_the_wire(body)
        try:
            request = self._request("POST", url, content, headers, timeout)
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise NotSent(f"cannot use {self.base_url}, or the proxy or certificate settings ({error})") from None
        try:
            with closing(self._connection().send(request, stream=True)) as got:
                for chunk in got.iter_bytes():
                    data += chunk
                    if len(data) > _LARGEST_REPLY:
                        raise ConnectionError(f"the reply is larger than {_LARGEST_REPLY >> 20} MB")
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError) as error:
            raise NotSent(f"cannot connect to {self.base_url} ({error})") from None
        except httpx2.TimeoutException:
            raise TimeoutError(f"no whole reply within the timeout of {timeout:g} s") from None
        except httpx2.HTTPError as error:
            raise ConnectionError(f"the connection broke after sending: {error}") from None
        text = data.decode("utf-8-sig", "replace")
        if got.status_code != 200 and len(key) > 3:
            text = text.replace(key, "[redacted]")
        kept = {name: got.headers[name] for name in _KEPT_HEADERS if name in got.headers}
        return {"httpStatus": got.status_code, "headers": kept, "payload": _parsed(text)}

    def get(self, url: str, headers: dict[str, str], timeout: float) -> "httpx2.Response":
        """Ask for something that costs nothing."""
        return self._connection().send(self._request("GET", url, None, headers, timeout))

    def is_down(self, route: str, headers: dict[str, str]) -> bool:
        """Whether the list of models at `route`, which costs nothing, fails as it does in an outage."""
        import httpx2

        try:
            request = self._request("GET", f"{self.base_url}{route}", None, headers, _PROBE_TIMEOUT)
            with closing(self._connection().send(request, stream=True)) as got:
                return got.status_code in _GATEWAY_ERRORS
        except httpx2.HTTPError:
            return True

    def _request(
        self, method: str, url: str, content: bytes | None, headers: dict[str, str], timeout: float
    ) -> "httpx2.Request":
        import httpx2

        self._exchange.deadline = time.monotonic() + timeout
        merged = httpx2.Headers(headers)
        merged.update(self.table.header_values())
        limits = httpx2.Timeout(timeout, connect=min(10.0, timeout))
        return self._connection().build_request(
            method, url, content=content, headers=merged, timeout=limits, extensions={"trace": self._on_connect}
        )

    def _on_connect(self, event: str, details: dict[str, Any]) -> None:
        """Keep a new connection alive while it is silent, and make its reads meet the deadline of their exchange.

        The client's own timeout begins again with each byte, so a server that drips its reply would outlast it.
        """
        if not event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            return
        stream = details["return_value"]
        _keep_alive(stream.get_extra_info("socket"))
        read = stream.read

        def read_until_deadline(max_bytes: int, timeout: float | None = None) -> bytes:
            left = self._exchange.deadline - time.monotonic()
            if left <= 0:
                import httpx2

                raise httpx2.ReadTimeout("the reply came too slowly")
            return bytes(read(max_bytes, left))

        stream.read = read_until_deadline

    def _connection(self) -> "httpx2.Client":
        import httpx2

        with self._lock:
            self._client = self._client or httpx2.Client(
                headers={"Content-Type": "application/json", "User-Agent": f"keepgain/{VERSION}"},
                # A server that closes an idle connection just as it is used again would leave a call uncertain.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2),
                trust_env=not is_loopback(self.host),
            )
            return self._client


def on_the_wire(body: Json) -> bytes:
    """A request's body as it is sent."""
    return json.dumps(_in_order(body), separators=(",", ":"), ensure_ascii=False).encode("utf-8", "backslashreplace")


def cap_in(body: Json) -> int:
    """The most output tokens that a request's body allows."""
    return next((int(body[name]) for name in CAPS if body.get(name)), 0)


def _keep_alive(connection: socket.socket) -> None:
    """Routers drop a connection that is silent for minutes, as one is while a long reply is written."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # macOS has the second in place of the first
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE_SECONDS)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _in_order(value: object, *, keep: bool = False) -> object:
    """Sorted as in the receipt, but for a schema's properties: a model writes them in the order given."""
    if isinstance(value, dict):
        return {name: _in_order(value[name], keep=name == "properties") for name in (value if keep else sorted(value))}
    return [_in_order(item) for item in value] if isinstance(value, list) else value


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
