import compileall
import os
import signal
import sys
from pathlib import Path

import pytest
from support.project import SHARED, Project

_OUTSIDE = ("GITHUB_", "GIT_", "OPENAI_", "ANTHROPIC_", "CLAUDE", "GEMINI_", "KEEPGAIN_", "XDG_STATE_HOME", "CODEX_")


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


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


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public samples in ../shared are not beside this checkout")
    return SHARED
