"""A scripted model server on the loopback interface, which keeps what it receives.

    with Server(lambda call: {"label": "bug"}) as server:
        project.write({"keepgain.toml": STUDY + server.table("target")})
        project.run("run", "--yes")
        assert len(server.calls) == 145

The script gets a `Call` and returns a string (the answer), a dict (the answer, as JSON), or a `Say`, `Fail`, `Raw` or
`Drop`. It runs on the connection's thread, so it may sleep or kill a process.
"""

import json
import socket
import struct
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_APIS = {"/v1/responses": "responses", "/v1/chat/completions": "chat", "/v1/messages": "anthropic"}


def _joined(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


@dataclass
class Call:
    n: int
    """From 1, in the order of arrival."""
    api: str
    body: dict
    headers: dict
    usage: tuple | None = None
    """The input and output tokens that the server billed."""

    def _said(self, *roles):
        messages = self.body.get("input") or self.body.get("messages") or []
        return "\n".join(_joined(message["content"]) for message in messages if message["role"] in roles)

    @property
    def system(self):
        return _joined(self.body.get("system") or "") or self._said("system", "developer")

    @property
    def user(self):
        return self._said("user")

    @property
    def text(self):
        return f"{self.system}\n{self.user}"

    @property
    def schema(self):
        form = (self.body.get("text") or self.body.get("output_config") or {}).get("format")
        return (form or self.body.get("response_format", {}).get("json_schema", {})).get("schema")

    @property
    def labels(self):
        """The labels on offer, or None if this call does not ask for one."""
        return (self.schema or {}).get("properties", {}).get("label", {}).get("enum")


@dataclass
class Say:
    """HTTP 200. `ending` is `done`, `cut` or `refused`; `patch` overrides fields of the payload.

    A `torn` reply is billed, and its connection is closed halfway through the body.
    """

    text: str | dict = ""
    ending: str = "done"
    model: str | None = None
    usage: tuple | None = None
    patch: dict = field(default_factory=dict)
    torn: bool = False


@dataclass
class Fail:
    """The vendor's own JSON error."""

    status: int
    code: str = "error"
    message: str = "scripted"
    headers: dict = field(default_factory=dict)
    param: str | None = None


@dataclass
class Raw:
    """Any status and body. `cut` closes the connection halfway through the body."""

    status: int
    body: str | dict | list
    headers: dict = field(default_factory=dict)
    cut: bool = False


@dataclass
class Drop:
    """Reset the connection, `after` this many seconds of silence."""

    after: float = 0.0


class Server:
    def __init__(self, script=lambda call: {"label": call.labels[0]} if call.labels else "ok", latency=0.0):
        self.script, self.latency = script, latency
        self.calls = []
        self.peak = 0
        """The most calls that were in flight at once."""
        self._flying = 0
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self.get = lambda path: Raw(404, {"detail": "Not Found"})
        """Answers a GET, with a `Raw`."""
        self._http = _Http(self, 0)
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.root}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.root}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._http.shutdown()
        self._http.server_close()

    @contextmanager
    def refusing(self):
        """New connections are refused meanwhile. Those that are open still reach the script."""
        self._http.shutdown()
        self._http.server_close()
        with socket.socket() as holder:  # keeps the port, and does not listen
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(self._http.server_address)
            yield
        self._http = _Http(self, self._http.server_port)
        self.__enter__()

    def table(self, name="target", api="chat", more="usd_per_mtok = { input = 1.0, output = 4.0 }"):
        """A [models.<name>] table that points here."""
        return f'\n[models.{name}]\napi = "{api}"\nname = "scripted"\nbase_url = "{self.url}"\n{more}\n'

    def usd(self, input=1.0, output=4.0):
        """The bill, at these dollars per million tokens."""
        return sum(call.usage[0] * input + call.usage[1] * output for call in self.calls if call.usage) / 1e6

    def answer(self, api, body, headers):
        with self._lock:
            call = Call(len(self.calls) + 1, api, body, headers)
            self.calls.append(call)
            self._flying += 1
            self.peak = max(self.peak, self._flying)
        try:
            time.sleep(self.latency)
            reply = self.script(call)
            if isinstance(reply, Drop):
                self._stopping.wait(reply.after)
        finally:
            with self._lock:
                self._flying -= 1
        if isinstance(reply, str | dict):
            reply = Say(reply)
        if isinstance(reply, Say):
            reply = Raw(200, _payload(call, reply), cut=reply.torn)
        if isinstance(reply, Fail):
            reply = Raw(reply.status, _error(call, reply), reply.headers)
        return call, reply


class _Http(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, owner, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.owner = owner


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_GET(self):
        self._send(self.server.owner.get(self.path), {})

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(length)) < length:
            raise ConnectionError
        if (api := _APIS.get(self.path.partition("?")[0])) is None:
            return self._send(Raw(404, {"error": {"message": f"no route {self.path}"}}), {})
        headers = {name.lower(): value for name, value in self.headers.items()}
        call, reply = self.server.owner.answer(api, json.loads(data), headers)
        if isinstance(reply, Drop):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            raise ConnectionError
        return self._send(reply, {"request-id" if api == "anthropic" else "x-request-id": f"req_{call.n}"})

    def _send(self, reply, headers):
        data = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json"} | headers | reply.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if reply.cut else data)
        self.close_connection |= reply.cut

    def log_message(self, *_):
        pass


def _error(call, fail):
    if call.api == "anthropic":
        return {"type": "error", "error": {"type": fail.code, "message": fail.message}, "request_id": f"req_{call.n}"}
    return {"error": {"message": fail.message, "type": fail.code, "code": fail.code, "param": fail.param}}


def _payload(call, say):
    text = say.text if isinstance(say.text, str) else json.dumps(say.text)
    read, wrote = call.usage = say.usage or (len(call.text) // 4 + 1, len(text) // 4 + 1)
    build = {"responses": _response, "chat": _completion, "anthropic": _message}[call.api]
    common = {"id": f"resp_{call.n}", "model": say.model or call.body["model"]}
    return common | build(text, say.ending, read, wrote) | say.patch


def _response(text, ending, read, wrote):
    status = "incomplete" if ending == "cut" else "completed"
    part = {"type": "output_text", "text": text, "annotations": []}
    if ending == "refused":
        part = {"type": "refusal", "refusal": text}
    return {
        "object": "response",
        "created_at": 1,
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if ending == "cut" else None,
        "output": [{"type": "message", "id": "msg", "role": "assistant", "status": status, "content": [part]}],
        "usage": {"input_tokens": read, "output_tokens": wrote, "total_tokens": read + wrote},
    }


def _completion(text, ending, read, wrote):
    message = {"role": "assistant"} | ({"content": None, "refusal": text} if ending == "refused" else {"content": text})
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if ending == "cut" else "stop"}],
        "usage": {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote},
    }


def _message(text, ending, read, wrote):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": text}],
        "stop_reason": {"done": "end_turn", "cut": "max_tokens", "refused": "refusal"}[ending],
        "usage": {"input_tokens": read, "output_tokens": wrote, "cache_read_input_tokens": None},
    }
