"""The gateway's HTTP server. One event loop takes every connection, and each request gets a thread to wait in."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from aiohttp import web

from keepgain.gateway.visit import Incoming, Visit, refusal

_T = TypeVar("_T")
_LARGEST_REQUEST = 64 * 2**20
_STARTING = threading.Lock()


class Port:
    """Where one program finds the gateway: a listening socket, a key that works only there, and the visit it is on."""

    def __init__(self, visit: Visit | None = None) -> None:
        self.visit = visit
        self.key = f"sk-keepgain-{secrets.token_hex(16)}"
        self._private = False
        self._runner: web.ServerRunner | None = None
        self._arrival: Future[None] | None = None

    def listen(self) -> int:
        """Listen on this machine's loopback interface, and give the port's number."""
        listener = socket.create_server(("127.0.0.1", 0))
        number: int = listener.getsockname()[1]
        _submit(self._serve(listener)).result()
        return number

    def expect(self, handover: socket.socket) -> None:
        """Listen on the socket that a sandbox will send through `handover`. Only that sandbox can connect to it."""
        self._private = True
        handover.setblocking(False)
        self._arrival = _submit(self._receive(handover))

    def close(self) -> None:
        if self._arrival:
            self._arrival.cancel()
        _submit(self._stop()).result()

    async def _receive(self, handover: socket.socket) -> None:
        with handover:
            connection, _ = await asyncio.get_running_loop().sock_accept(handover)
        with connection:
            connection.setblocking(True)
            _, descriptors, _, _ = await _in_a_thread(lambda: socket.recv_fds(connection, 1, 1))
        for descriptor in descriptors:
            await self._serve(socket.socket(fileno=descriptor))

    async def _serve(self, listener: socket.socket) -> None:
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _stop(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        transport, headers = request.transport, {name.lower(): value for name, value in request.headers.items()}
        try:
            data = await request.clone(client_max_size=_LARGEST_REQUEST).read()
        except ConnectionError:
            return web.Response(status=400)
        incoming = Incoming(
            request.method, request.path, headers, data, lambda: not transport or transport.is_closing()
        )
        visit = self.visit
        if visit and self._admits(headers):
            outgoing = await _in_a_thread(lambda: visit.handle(incoming))
        else:
            advice = (
                "Send the key in $OPENAI_API_KEY or $ANTHROPIC_API_KEY, which lasts while keepgain runs the program."
            )
            outgoing = refusal(incoming, 401, advice)
        # The gateway has waited out whatever another try could mend.
        no_retry = {"x-should-retry": "false"}
        return web.Response(
            status=outgoing.status, text=outgoing.text, content_type=outgoing.content_type, headers=no_retry
        )

    def _admits(self, headers: dict[str, str]) -> bool:
        sent = (headers.get(name, "").rpartition(" ")[2] for name in ("authorization", "x-api-key", "api-key"))
        return self._private or any(key.isascii() and secrets.compare_digest(key, self.key) for key in sent)


async def _in_a_thread(work: Callable[[], _T]) -> _T:
    """A daemon thread, not a pool's: a second Ctrl-C must be able to end the process."""
    future = Future[_T]()
    future.set_running_or_notify_cancel()
    threading.Thread(target=lambda: future.set_result(work()), daemon=True).start()
    return await asyncio.wrap_future(future)


def _submit(work: Coroutine[Any, Any, _T]) -> Future[_T]:
    with _STARTING:
        return asyncio.run_coroutine_threadsafe(work, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
