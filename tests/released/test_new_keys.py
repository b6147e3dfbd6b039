"""A later keepgain has more configuration keys, and another version number. Neither strands what a release left."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import keepgain


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Runs a copy of today's code in which every table has a new key that is on by default."""
    source = tmp_path_factory.mktemp("later")
    package = Path(shutil.copytree(Path(keepgain.__file__).parent, source / "keepgain"))
    (package / "version.py").write_text('VERSION = "99.0"\n')
    base = package / "study/base.py"
    before, table, after = base.read_text().partition("class Table(BaseModel):\n")
    assert table
    base.write_text(f"{before}{table}    added_later: int = 7\n{after}")

    def run(*arguments, **variables):
        env = os.environ | {"PYTHONPATH": str(source)} | variables
        done = subprocess.run([sys.executable, "-m", "keepgain", *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "99.0" in run("--version")
    return run


SLOW = ("paid-search", "prompt-proposal", "program-search", "skill-proposal", "templates-search", "kit-search")


@pytest.mark.parametrize("fixture", ["exact-search", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_an_open_run_goes_on(unpack, later, fixture):
    recorded = unpack(fixture)
    later("resume")
    assert "added_later" in next(recorded.project.root.glob("**/ledgers/*.jsonl")).read_text()
    assert recorded.status()["outcome"]["gain"] == pytest.approx(recorded.expected["resumed"]["outcome"]["gain"])
    assert recorded.calls() == recorded.expected["calls"]
    later("verify")


@pytest.mark.slow
def test_an_approved_schedule_needs_no_new_approval(unpack, later):
    recorded = unpack("scheduled-finished")
    later("hold")
    later("schedule", "push")
    later("prepare", GITHUB_RUN_ID="2002")
    assert recorded.status()["run"] == "2002"
