import os
import subprocess
import sys
from pathlib import Path

import pytest

from keepgain.workspace.sandbox import why_no_bubblewrap

sys.path.insert(0, str(Path(__file__).parent))
ENVIRONMENT = dict(os.environ)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No agent in these tests sees the developer's logins or settings."""
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_", "CODEX_", "GEMINI_", "GOOGLE_", "OPENAI_", "XDG_")):
            monkeypatch.delenv(name)
    return folder


@pytest.fixture
def loopback_only():
    """The test runs in a network namespace with only loopback, so that no real program can reach its vendor."""
    if why_no_bubblewrap():
        pytest.skip("needs bubblewrap")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if "loopback_only" not in pyfuncitem.fixturenames or "IN_NAMESPACE" in ENVIRONMENT:
        return None
    namespace = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "--setenv", "IN_NAMESPACE", "1"]
    command = [*namespace, sys.executable, "-m", "pytest", "-q", "-m", "slow", pyfuncitem.nodeid]
    done = subprocess.run(command, cwd=pyfuncitem.config.rootpath, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout, done.stdout
    return True
