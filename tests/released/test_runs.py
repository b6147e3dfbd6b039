"""Runs that release 275cf9d left behind, finished or killed, still show, verify, promote and resume."""

import html
import shutil

import pytest
from released.studies import STUDIES, go_on
from support import kit

from keepgain.encoding import decode

FAST = {
    *("exact-finished", "prompt-finished"),
    *("sequential-search", "thrifty-search", "paid-confirmation", "outside-waiting", "agent-proposal"),
    *("prompt-proposal", "anthropic-confirmation", "unusable-confirmation", "skill-confirmation"),
    *("templates-confirmation", "polish-confirmation", "kit-search", "scheduled-search"),
}


def each(fixtures):
    marked = [pytest.param(name, marks=() if name in FAST else pytest.mark.slow) for name in fixtures]
    return pytest.mark.parametrize("fixture", marked)


def assert_holds(found, recorded, where="status"):
    """Every recorded field is there with its value. There may be new fields, and sentences may be worded anew."""
    if isinstance(recorded, dict):
        assert recorded.keys() <= found.keys(), where
        for key in recorded.keys() - {"reason", "notes"}:
            assert_holds(found[key], recorded[key], f"{where}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for index, item in enumerate(recorded):
            assert_holds(found[index], item, f"{where}[{index}]")
    else:
        assert found == pytest.approx(recorded), where


def ending(status):
    """What two runs that went the same way have in common: no commit, time or cost."""
    outcome = {key: status["outcome"][key] for key in ("verdict", "gain", "low", "high", "baseline", "best")}
    verdicts = [experiment["verdict"] for experiment in status["experiments"]]
    return {"stop": status["stop"], "verdicts": verdicts, "outcome": outcome, "calls": status["spend"]["calls"]}


def assert_shown_and_verified(keepgain):
    shown = keepgain.expected["shown"]
    assert_holds(keepgain.status(), shown)
    assert shown["run"] in keepgain("status")
    keepgain("report", "--output", "../report.html")
    page = html.unescape((keepgain.project.root.parent / "report.html").read_text())
    assert all(each["hypothesis"] in page for each in shown["experiments"] if each["verdict"])
    keepgain("verify")


@each(f"{name}-finished" for name in STUDIES)
def test_a_finished_run_shows_verifies_and_is_promoted(unpack, fixture):
    keepgain = unpack(fixture)
    project = keepgain.project
    assert_shown_and_verified(keepgain)
    files = [path for path in project.root.rglob("*") if path.is_file()]
    before = {path: path.read_bytes() for path in files if not {".git", ".keepgain", "results"} & set(path.parts)}
    if fixture == "kit-finished":
        keepgain("promote", kit.approval(project))
    else:
        keepgain("promote", "--yes")
    assert len([path for path, data in before.items() if path.read_bytes() != data]) == 1
    assert "approval" in keepgain("verify").lower()
    assert keepgain.calls() == 0


@each(f"{name}-{stop}" for name, study in STUDIES.items() for stop in study.stops)
def test_a_killed_run_resumes_to_the_same_outcome_and_pays_for_no_call_twice(unpack, fixture):
    keepgain = unpack(fixture)
    assert_shown_and_verified(keepgain)
    receipts = keepgain.receipts()
    go_on(fixture.partition("-")[0], keepgain)
    assert keepgain.calls() == keepgain.expected["calls"]
    assert receipts.items() <= keepgain.receipts().items()
    assert_holds(ending(keepgain.status()), ending(keepgain.expected["resumed"]))
    keepgain("verify")


def test_an_approved_schedule_still_prepares_its_next_run(unpack, monkeypatch):
    keepgain = unpack("scheduled-finished")
    keepgain("hold")
    keepgain("schedule", "push")
    monkeypatch.setenv("GITHUB_RUN_ID", "2002")
    keepgain("prepare")
    assert keepgain.status()["run"] == "2002"


@pytest.mark.parametrize("same_study", [True, False])
def test_used_cases_do_not_look_fresh_now_that_their_file_decodes_differently(unpack, same_study):
    keepgain = unpack("polish-finished")
    project = keepgain.project
    assert "proszę" in decode((project.root / "cases.csv").read_bytes()).text
    if not same_study:
        shutil.rmtree(project.root / ".keepgain")
    project.write({"keepgain.toml": project.read("keepgain.toml").replace("heldout = 18", "heldout = 50")})
    assert "claim nothing. Earlier runs have used 48 of the 90 cases" in " ".join(keepgain("check").split())
