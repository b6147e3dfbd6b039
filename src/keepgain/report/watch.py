"""Serves the report on 127.0.0.1, and keeps it up to date."""

import secrets
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from keepgain.engine.activity import is_locked
from keepgain.errors import KeepgainError
from keepgain.report.output import encoded
from keepgain.report.page import page
from keepgain.report.view import View
from keepgain.study.place import Place
from keepgain.workspace.git import Repo

_REST = 20
"""After drawing the page, rest this many times as long: the run may be timing something on this machine."""


class Watch(ThreadingHTTPServer):
    def __init__(self, place: Place, run: str | None, repo: Repo) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._place, self._run, self._repo = place, run, repo
        self._lock = threading.Lock()
        self._version, self._page, self._next_draw = "", b"", 0.0
        # The secret keeps out the machine's other users, and web pages that guess at local ports.
        self.secret_path = f"/{secrets.token_urlsafe(12)}"
        self.url = f"http://127.0.0.1:{self.server_port}{self.secret_path}"

    def serve(self) -> None:
        print(f"The report is at {self.url} until you press Ctrl-C.", flush=True)
        with self, suppress(KeyboardInterrupt):
            self.serve_forever()

    def current(self) -> tuple[str, bytes]:
        with self._lock:
            if (began := time.monotonic()) >= self._next_draw:
                folder = self._place.state
                run = self._run or "".join(folder.runs()[-1:])
                running = is_locked(self._place)
                # The time left shrinks also while a long experiment adds nothing to the ledger.
                minute = int(time.time() // 60) if running else 0
                version = f"{run}-{folder.ledger(run).stat().st_size}-{minute}"
                if version != self._version:
                    view = View.open(self._place, run)
                    self._version, self._page = version, encoded(page(view, self._repo, version))
                    self._next_draw = began + _REST * (time.monotonic() - began) * running
            return self._version, self._page


class _Handler(BaseHTTPRequestHandler):
    server: Watch

    def do_GET(self) -> None:
        if not secrets.compare_digest(self.path.encode(), self.server.secret_path.encode()):
            return self._send(HTTPStatus.NOT_FOUND, b"Open the address that `keepgain report --watch` printed.")
        try:
            version, body = self.server.current()
        except (KeepgainError, OSError) as error:
            return self._send(HTTPStatus.INTERNAL_SERVER_ERROR, encoded(str(error)))
        if self.headers["If-None-Match"] == version:
            return self._send(HTTPStatus.NOT_MODIFIED, b"")
        return self._send(HTTPStatus.OK, body, "text/html")

    def _send(self, status: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        try:
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The reader closed the tab.

    def log_message(self, format: str, *args: object) -> None:
        """Requests come every two seconds, and would bury the address."""
