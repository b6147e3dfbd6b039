"""What earlier releases stored still opens. These fixtures are never written again."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "fixtures/formats/run-v1"


@pytest.fixture
def stored(project):
    project.git("init", "-q", "-b", "master")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=project.root, input=(STORED / "repository.txt").read_bytes(), check=True
    )
    project.git("reset", "-q", "--hard")
    for folder in ("ledgers", "runs", "approvals", "promotions", "logs"):
        shutil.copytree(STORED / folder, project.root / ".keepgain/default" / folder)
    return project


def test_a_promoted_run_of_format_1_opens_and_verifies(stored):
    assert stored.verdicts() == ["keep", "discard"]
    assert stored.status()["outcome"]["gain"] == pytest.approx(0.2)
    assert "approval" in stored.run("verify").stdout.lower()
    assert "+80" in stored.run("report", "--markdown").stdout


@pytest.mark.slow
def test_an_open_run_of_format_1_goes_on(stored):
    state = stored.root / ".keepgain/default"
    run = json.loads((STORED / "pending.json").read_text())["runId"]
    shutil.copy(STORED / "pending.json", state)
    shutil.copy(STORED / "open-ledger.jsonl", state / f"ledgers/{run}.jsonl")
    Path(stored.json("resume")["workdir"], "src/value").write_text("40\n")
    assert stored.json("try", "-m", "halve")["verdict"] == "keep"
    assert stored.json("finish")["outcome"]["gain"] == pytest.approx(0.5)
