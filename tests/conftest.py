import compileall
import os
import signal
import socketserver
import sys
import threading
from pathlib import Path

import pytest
from support.project import SHARED, Project

_OUTSIDE = (
    *("GITHUB_", "GIT_", "KEEPGAIN_", "XDG_STATE_HOME"),
    *("OPENAI_", "OPENROUTER_", "ANTHROPIC_", "CLAUDE", "GEMINI_", "CODEX_"),
)


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # `nohup` would pass its setting on likewise


def pytest_sessionstart(session):
    """The tests start the command hundreds of times, also where Python is told to write no bytecode."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the developer's keys, git settings or scratch folders, and `python` is the one under test."""
    for name in list(os.environ):
        if name.startswith(_OUTSIDE):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KEEPGAIN_SCRATCH", str(tmp_path_factory.mktemp("scratch")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(scope="session")
def dead_end():
    """A proxy on the loopback interface that forwards nothing. Gives its address, and the requests so far."""
    asked = []

    class Refuser(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().decode(errors="replace").strip())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", asked
        server.shutdown()


@pytest.fixture(autouse=True)
def no_vendor_is_reached(request, dead_end, monkeypatch):
    """No test reaches a vendor, and a fast one that tries fails. Slow ones may download models."""
    address, asked = dead_end
    slow = request.node.get_closest_marker("slow")
    direct = ["127.0.0.1", "localhost", "::1", *(["huggingface.co", ".huggingface.co", ".hf.co"] if slow else [])]
    for name, value in {"HTTPS_PROXY": address, "NO_PROXY": ",".join(direct)}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.lower(), value)
    asked.clear()
    yield
    assert slow or not asked, f"the test tried to leave the machine: {asked}"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public samples in ../shared are not beside this checkout")
    return SHARED
