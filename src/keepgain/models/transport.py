"""One POST to a model's server, for one receipt."""

import ipaddress
import json
import threading
import time
from contextlib import closing
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from keepgain.store.files import Json
from keepgain.store.receipts import NotSent
from keepgain.study.models import ModelTable
from keepgain.version import VERSION

if TYPE_CHECKING:
    import httpx2

_LARGEST_REPLY = 32 * 2**20
_KEPT_HEADERS = ("x-request-id", "request-id", "retry-after", "retry-after-ms")


class Transport:
    def __init__(self, table: ModelTable, base_url: str) -> None:
        self.table, self.base_url = table, base_url
        self.host = urlsplit(base_url).hostname or ""
        self._client: httpx2.Client | None = None
        self._lock = threading.Lock()

    def post(self, url: str, body: Json, headers: dict[str, str], key: str) -> Json:
        """The raw response. Raises `NotSent` if nothing left this machine."""
        import httpx2

        deadline = time.monotonic() + self.table.timeout
        data = bytearray()
        text = json.dumps(_in_order(body), separators=(",", ":"), ensure_ascii=False)
        content = text.encode("utf-8", "backslashreplace")
        try:
            client = self._connection()
            request = client.build_request("POST", url, content=content, headers=headers)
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
        if got.status_code != 200 and len(key) > 3:
            text = text.replace(key, "[redacted]")
        kept = {name: got.headers[name] for name in _KEPT_HEADERS if name in got.headers}
        return {"httpStatus": got.status_code, "headers": kept, "payload": _parsed(text)}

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
