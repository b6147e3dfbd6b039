"""The deadline, paid commands and the official grader."""

from datetime import UTC, datetime, timedelta

import pytest
from support.climb import BENCH, climb, edit_study, make, to, verdicts

from keepgain.engine.activity import freeze_for


@pytest.mark.parametrize(("left", "lead"), [(600, 60), (300, 30), (120, 30), (60, 30), (40, 20)])
def test_the_freeze_time(left, lead):
    start = datetime.now(UTC)
    deadline = start + timedelta(minutes=left)
    assert deadline - freeze_for(deadline, start) == timedelta(minutes=lead)


@pytest.mark.slow
def test_a_deadline_freezes_the_search_or_refuses_it(project):
    proposer = {"command": "sleep 1; echo $((100 - KEEPGAIN_EXPERIMENT)) > src/value"}
    make(project, proposer=proposer, budget={"deadline": datetime.now(UTC) - timedelta(minutes=1)})
    assert "do not fit" in project.run("run", "--yes", status=2).stderr
    edit_study(project, "budget", deadline=(datetime.now() + timedelta(seconds=10)).isoformat())
    status = project.json("run", "--yes")
    assert (status["stop"], status["outcome"]["verdict"]) == ("deadline", "confirmed")


@pytest.mark.slow
def test_a_paid_command_needs_a_yes_each_and_stays_under_the_cap(project, tmp_path):
    count = tmp_path / "count"
    make(project, to(90, 80, 70), bench=f"echo >> {count}\n{BENCH}", measure={"usd": 1})
    assert "budget.usd" in project.run("check", status=2).stderr
    edit_study(project, "budget", usd=14)
    project.run("check")
    assert not count.exists()
    assert "needs a yes" in project.run("run", stdin="yes\nyes\nno\n", status=3).stderr
    project.run("resume", stdin="yes\n", status=3)
    assert count.read_text() == "\n"
    edit_study(project, "budget", approve_paid=True)
    status = project.json("resume")
    assert (status["stop"], verdicts(status), status["outcome"]["verdict"]) == ("usd", ["keep", None], "confirmed")
    assert status["spend"]["usd"] == status["spend"]["calls"] == len(count.read_text()) == 14


@pytest.mark.slow
def test_a_run_that_ran_out_before_any_keep_goes_on_when_the_cap_is_raised(project, tmp_path):
    count = tmp_path / "count"
    budget = {"usd": 12, "approve_paid": True}
    status = climb(project, to(90), bench=f"echo >> {count}\n{BENCH}", measure={"usd": 1}, budget=budget)
    assert (status["stop"], status["outcome"]["verdict"]) == ("usd", "unchanged")
    edit_study(project, "budget", usd=20)
    status = project.json("resume")
    assert (verdicts(status), status["outcome"]["verdict"], len(count.read_text())) == (["keep"], "confirmed", 13)


@pytest.mark.slow
def test_an_official_grader_is_calibrated_kept_to_its_quota_and_sent_the_final_on_a_yes(project, tmp_path):
    sent = tmp_path / "sent"
    official = {"command": f"cat src/value >> {sent}; echo score: $(cat src/value).5", "metric": "score", "quota": 3}
    make(project, to(90, 80, 70), official=official, measure={"min_gain": "1%"})
    assert "calibration" in project.run("run", stdin="yes\nno\n").stdout
    assert sent.read_text().split() == ["100", "90"]
    project.run("submit", status=2)
    for _ in range(2):
        assert "70.5" in project.run("submit", "--yes").stdout
    assert sent.read_text().split() == ["100", "90", "70"]
    project.run("export", "--output", tmp_path / "out")
    assert "| 90.5 |" in (tmp_path / "out/experiments.md").read_text()


def test_a_local_measure_far_from_the_official_one_makes_no_experiment(project):
    make(project, to(90), official={"command": "echo score: 150", "metric": "score"})
    assert "gap wider" in project.run("run", "--yes", status=3).stderr
    assert (project.status()["stop"], project.verdicts()) == ("calibration", [])
