"""Runs that release 275cf9d left behind can have a keep dropped, and be promoted after main has moved."""

import pytest

pytestmark = pytest.mark.slow


def keeps(status):
    return [each["n"] for each in status["experiments"] if each["verdict"] == "keep"]


@pytest.mark.parametrize("fixture", ["exact-finished", "sequential-finished"])
def test_a_finished_run_is_confirmed_again_on_a_later_commit(unpack, fixture):
    keepgain = unpack(fixture)
    project, search = keepgain.project, keepgain.status()
    head = project.write({"README.md": "later\n"}).commit().git("rev-parse", "HEAD")
    keepgain("drop", keeps(search)[-1], "-m", "not this one")
    keepgain("promote", "--yes")
    status = keepgain.status()
    assert status["promoted"] and status["run"] != search["run"] and status["outcome"]["verdict"] == "confirmed"
    assert int(project.git("rev-list", "--count", f"{head}..HEAD")) == len(keeps(search)) - 1
    keepgain("verify")
    keepgain("verify", "--run", search["run"])


def test_a_killed_search_goes_on_without_a_dropped_keep(unpack):
    keepgain = unpack("sequential-search")
    first = keeps(keepgain.status())[0]
    keepgain("drop", first, "-m", "not this one")
    keepgain("resume")
    assert f"| {first} | keep |" not in keepgain("report", "--markdown")
    assert "taken out" in keepgain("verify")


@pytest.mark.parametrize("fixture", ["prompt-finished", "skill-finished", "templates-finished"])
def test_a_run_on_cases_needs_no_call_after_a_readme_was_added(unpack, fixture):
    keepgain = unpack(fixture)
    project, run = keepgain.project, keepgain.status()["run"]
    project.write({"README.md": "later\n"})
    if (project.root / ".git").exists():
        project.git("add", "README.md")
        project.git("commit", "-m", "later")
    keepgain("promote", "--yes")
    assert keepgain.status()["run"] == run and keepgain.status()["promoted"] and keepgain.calls() == 0
    keepgain("verify")
