"""`promote` after main has moved, after a drop, for a subset, and onto branches."""

import json
import os
import signal

import pytest
from support.climb import wait_for

from keepgain.engine.family import under_raised_bar
from keepgain.store.keeps import Carried
from keepgain.store.records import Outcome
from keepgain.store.state import RunState

slow = pytest.mark.slow
TWO = ["echo 80 > src/a", "echo 70 > src/b"]


def values(project):
    return [int(project.read(f"src/{part}")) for part in "abcde"]


def subjects(project, span):
    return project.git("log", "--reverse", "--format=%s", span).splitlines()


def runs(project):
    return len(list(project.root.glob(".keepgain/default/ledgers/*.jsonl")))


def test_of_five_keeps_one_is_dropped_one_conflicts_and_three_arrive_confirmed(parts):
    project = parts()
    search = project.json("run", "--yes")
    assert "Left: 1, 3, 4, 5" in project.run("drop", 2, "-m", "it skips the hard inputs").stdout
    project.write({"README.md": "hello\n"}).commit()
    head = project.write({"src/d": "90\n"}).commit().git("rev-parse", "HEAD")

    shown = project.run("promote", "--yes").stdout

    assert "Experiment 4 (step 4) is left out: it conflicts in src/d." in shown
    assert subjects(project, f"{head}..HEAD") == [f"experiment: step {n}" for n in (1, 3, 5)]
    assert values(project) == [80, 100, 80, 90, 80] and project.git("status", "--porcelain") == ""
    status = project.status()
    assert status["promoted"] and status["baseline"]["commit"] == head
    assert status["experiments"] == search["experiments"], "a confirmation makes none, so the search's are listed"
    assert [[each["n"] for each in status[key]] for key in ("keeps", "left_out")] == [[1, 3, 5], [4]]
    assert (status["outcome"]["verdict"], status["outcome"]["gain"]) == ("confirmed", pytest.approx(60 / 490))
    message = " ".join(project.git("log", "-1", "--format=%B").split())
    assert "Confirmed gain: +12.2%" in message and "experiments 1, 3, 5 together" in message
    assert f"Keepgain-Experiment: {search['run']}.5 Keepgain-Run: {status['run']}" in message
    body = project.run("report", "--markdown").stdout
    assert [n for n in range(1, 6) if f"| {n} | keep | step {n} |" in body] == [1, 3, 5]
    assert "it skips the hard inputs" in body and "conflicts in src/d" in body
    assert "3 from run" in project.run("verify").stdout


@slow
def test_a_subset_is_confirmed_alone_and_the_rest_can_follow(parts):
    project = parts()
    search = project.json("run", "--yes")["run"]
    for names, said in (("9", "no keep 9"), ("one", "not the number"), (",", "names no experiment")):
        assert said in project.run("promote", "--only", names, "--yes", status=2).stderr
    project.run("promote", "--only", "3,1", stdin="no\n", status=2)
    assert project.status()["outcome"]["gain"] == pytest.approx(40 / 500) and values(project) == [100] * 5
    project.run("promote", "--only", "1,3", "--yes")
    assert values(project) == [80, 100, 80, 100, 100] and runs(project) == 2  # the answer no wasted nothing
    assert "promoted already" in project.run("promote", "--only", "1", "--yes", status=2).stderr
    project.run("promote", "--only", "2", "--unconfirmed", "--yes")
    status = project.status()
    approval = json.loads(project.read(f".keepgain/default/approvals/{status['run']}.json"))
    assert approval["unconfirmed"] is True and status["outcome"]["gain"] is None
    assert "No confirmed gain" in project.git("log", "-1", "--format=%B")
    project.run("verify")
    project.run("promote", "--yes")
    assert values(project) == [80] * 5 and project.status()["outcome"]["gain"] == pytest.approx(40 / 440)
    assert "promoted already" in project.run("promote", "--yes", status=2).stderr
    project.run("verify")
    project.run("verify", "--run", search)


@slow
def test_a_no_is_final_for_its_keeps_and_raises_the_bar_for_others(parts):
    confirming = "echo \"ms: $(cat src/a src/b | awk 'NR == 1 {a = $1} NR == 2 {print a + 200 - $1}')\""
    project = parts(
        TWO, measure={"confirm_command": confirming}
    )  # here the second keep costs more than the first gains
    assert project.json("run", "--yes")["outcome"]["verdict"] == "unconfirmed"
    project.write({"README.md": "again\n"}).commit()
    assert "is unconfirmed" in project.run("promote", "--yes", status=2).stderr and runs(project) == 1
    assert "is unconfirmed" in project.run("promote", "--only", "2", "--yes", status=2).stderr
    assert "is unconfirmed" in project.run("promote", "--only", "2", "--yes", status=2).stderr and runs(project) == 2
    assert "after 2 failed confirmations" in project.run("promote", "--only", "1", "--yes").stdout
    assert values(project)[:2] == [80, 100]
    project.run("verify")
    sorted(project.root.glob(".keepgain/default/ledgers/*.jsonl"))[1].unlink()
    assert "counts 2 failed confirmations" in project.run("verify", status=1).text


@pytest.mark.parametrize(("failures", "low", "verdict"), [(0, 1, True), (1, 3, False), (1, 4, True), (2, 4, False)])
def test_each_failure_widens_the_interval_by_half(failures, low, verdict):
    state, outcome = RunState(carried=Carried(failures=failures)), Outcome("confirmed", "", 10.0, low, 20.0 - low)
    assert (under_raised_bar(state, outcome).verdict == "confirmed") is verdict


@pytest.mark.parametrize(("low", "verdict"), [(-0.019, "confirmed"), (-0.021, "unconfirmed")])
def test_the_raised_bar_also_holds_for_the_loss_that_a_cheaper_version_may_have(low, verdict):
    cheaper = {"max_loss": 0.03, "change": {"score": 0.0, "low": low, "high": -low}, "models": []}
    outcome = Outcome("confirmed", "", 0.5, 0.5, 0.5, detail={"cheaper": cheaper})
    assert under_raised_bar(RunState(carried=Carried(failures=1)), outcome).verdict == verdict


@slow
def test_a_keep_that_main_breaks_is_left_out_and_a_renamed_file_is_followed(parts):
    check = {"command": "sh check.sh"}
    project = parts(TWO, files={"check.sh": "true\n"}, checks=[check])
    project.run("run", "--yes")
    project.git("rm", "-q", "src/c", "src/d", "src/e")
    project.git("mv", "src/b", "src/b2")
    project.write({"check.sh": "grep -q 100 src/a\n"}).commit()
    shown = project.run("promote", "--yes").stdout
    assert "Experiment 1 (step 1) is left out: with it," in shown and "check.sh" in shown
    assert (project.read("src/a"), project.read("src/b2")) == ("100\n", "70\n")
    project.run("verify")


@slow
def test_branches_leave_the_checkout_alone_and_claim_only_what_was_confirmed(parts):
    steps = ["echo 80 > src/a", "echo 80 > src/b", "echo 60 > src/a", "echo 80 > src/c"]
    project = parts(steps, checks=[{"command": "grep -q 100 src/c || grep -q 80 src/b"}])  # 4 needs 2
    project.run("run", "--yes")
    head = project.write({"README.md": "hello\n"}).commit().git("rev-parse", "HEAD")
    project.write({"src/a": "my work\n"})
    assert "uncommitted work in src/a" in project.run("promote", "--yes", status=3).stderr and runs(project) == 1
    for name in ("main", "two words"):
        assert "Choose another" in project.run("promote", "--branch", name, status=2).stderr

    project.run("promote", "--branch", "fast")
    shown = project.run("promote", "--branch", "part", "--split").stdout

    assert runs(project) == 2 and project.git("rev-parse", "HEAD") == head and project.read("src/a") == "my work\n"
    for branch, kept in (("fast", (1, 2, 3, 4)), ("part-1", (1, 3)), ("part-2", (2, 4))):
        assert subjects(project, f"main..{branch}") == [f"experiment: step {n}" for n in kept]
        body = next(project.root.glob(f".keepgain/default/logs/*/pull-requests/{branch}.md")).read_text()
        assert tuple(n for n in range(1, 5) if f"| {n} | keep |" in body) == kept
        assert ("**This branch alone is better: +8%" in body.replace("\\", "")) is (branch != "fast")
    assert "This branch alone is better: +8%" in project.git("log", "-1", "--format=%B", "part-2")
    assert "gh pr create --head part-2" in shown and not project.status()["promoted"]
    project.run("verify")


@slow
def test_a_split_branch_that_gains_nothing_alone_says_so(parts):
    project = parts(TWO)
    project.run("run", "--yes")
    project.write({"bench.sh": "echo ms: $(cat src/a)\n"}).commit()  # src/b no longer counts

    shown = project.run("promote", "--branch", "part", "--split").stdout

    assert "has experiment 1. This branch alone is better: +20%" in shown
    assert "has experiment 2. This branch alone shows no clear gain" in shown

    project.write({"README.md": "hello\n"}).commit().run("promote", "--branch", "raw", "--split", "--unconfirmed")
    body = next(project.root.glob(".keepgain/default/logs/*/pull-requests/raw-1.md")).read_text()
    assert "No gain was confirmed for this branch alone" in body, "a branch gets no chance that the whole has not had"


@slow
def test_from_best_keeps_each_commit_and_goes_on_past_a_conflict(parts):
    project = parts([*TWO, "echo 80 > src/c"])
    first = project.json("run", "--yes")["run"]
    head = project.write({"src/b": "90\n"}).commit().git("rev-parse", "HEAD")
    started = project.json("start", "--yes", "--from-best")
    with open(f"{started['workdir']}/src/d", "w") as file:  # noqa: PTH123
        file.write("50\n")
    project.run("try", "-m", "halve d")
    assert "The best now has: " + f"{first}.3, 1." in project.run("drop", f"{first}.1").stdout
    assert project.json("finish")["outcome"]["gain"] == pytest.approx(70 / 490)
    body = project.run("report", "--markdown").stdout
    assert f"{first}.3 | keep | step 3" in body.replace("\\", "") and "| 1 | keep | halve d" in body
    assert "conflicts in src/b" in body
    project.run("promote", "--yes")
    assert subjects(project, f"{head}..HEAD") == ["experiment: step 3", "experiment: halve d"]
    project.run("verify")


@slow
def test_a_paid_confirmation_asks_first_and_goes_on_after_a_kill(parts, tmp_path):
    calls, gate = tmp_path / "calls", tmp_path / "gate"
    wait = (
        f"if [ -e {gate} ] && grep -q 80 src/a; then touch {gate}.reached; while [ -e {gate} ]; do sleep 0.1; done; fi"
    )
    project = parts(
        TWO,
        measure={"command": f"echo >> {calls}; sh bench.sh", "usd": 0.01},
        budget={"usd": 1.0},
        checks=[{"command": wait}],
    )
    project.run("run", "--yes")
    searched = len(calls.read_text())
    project.write({"README.md": "hello\n"}).commit()
    shown = project.run("promote", stdin="no\n", status=2).stdout
    assert "$1.00, for this confirmation alone" in shown and runs(project) == 1 and len(calls.read_text()) == searched

    promoting = project.spawn("promote", "--yes")
    wait_for(lambda: len(calls.read_text()) > searched and gate.touch() is None)
    wait_for(gate.with_suffix(".reached").exists)  # in the confirmation's checks, with no call in flight
    os.killpg(promoting.pid, signal.SIGKILL)
    promoting.wait()
    gate.unlink()
    project.run("promote", "--yes")

    status = project.status()
    assert status["promoted"] and runs(project) == 2 and values(project)[:2] == [80, 70]
    assert status["spend"]["calls"] == len(calls.read_text()) - searched
    project.run("verify")


@slow
def test_a_plain_folder_that_was_edited_is_confirmed_again(parts):
    project = parts(TWO, git=False)
    project.run("run", "--yes")
    assert "no git repository" in project.run("promote", "--branch", "fast", status=2).stderr
    assert "conflicts in src/b" in project.write({"src/b": "90\n"}).run("promote", "--yes").stdout
    assert values(project)[:2] == [80, 90] and project.status()["outcome"]["gain"] == pytest.approx(20 / 490)
    project.run("verify")
