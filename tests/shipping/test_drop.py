"""`drop` between tries, from another terminal and after the run, and where the owner's reason goes."""

from pathlib import Path

import pytest
from support.climb import verdicts, wait_for

slow = pytest.mark.slow


def try_(project, workdir, message, **files):
    for name, text in files.items():
        Path(workdir, "src", name).write_text(f"{text}\n")
    return project.json("try", "-m", message)


@slow
@pytest.mark.parametrize("rule", ["auto", "margin"])
def test_the_search_goes_on_from_a_replay_and_the_change_does_not_come_back(parts, rule):
    project = parts((), referee={"rule": rule}, checks=[{"command": "grep -q 100 src/d || grep -q '^10$' src/b"}])
    workdir = project.json("start", "--yes")["workdir"]
    for message, files in (("a", {"a": 80}), ("cheat", {"b": 10}), ("c", {"c": 80}), ("needs it", {"d": 80})):
        assert try_(project, workdir, message, **files)["verdict"] == "keep"

    shown = project.run("drop", 2, "-m", "2 is a cheat").stdout

    assert "Experiment 4 (needs it) is left out" in shown and "The best now has: 1, 3." in shown
    assert [Path(workdir, "src", part).read_text() for part in "abcd"] == ["80\n", "100\n", "80\n", "100\n"]
    status = project.status()
    assert status["best"]["score"] == 460
    assert project.git("log", "--format=%s", f"main..{status['branch']}").split("\n") == [
        "experiment: c",
        "experiment: a",
    ]
    assert "dropped already" in project.run("drop", 2, status=2).stderr
    again = try_(project, workdir, "the cheat again", b=10, e=99)
    assert again["verdict"] == "invalid" and "2 is a cheat" in again["reason"]
    honest = try_(project, workdir, "e", e=80)  # it would lose to the best that had the cheat
    assert (honest["verdict"], honest["gain"]) == ("keep", pytest.approx(20 / 460))
    assert project.json("finish")["outcome"]["gain"] == pytest.approx(60 / 500)
    assert "2 keeps taken out" in project.run("verify").stdout
    project.run("promote", "--yes")
    assert project.read("src/b") == "100\n" and len(project.git("log", "--format=%s").split("\n")) == 4


@slow
@pytest.mark.parametrize("rule", ["auto", "thrifty"])
def test_a_noisy_rule_forgets_the_score_that_the_dropped_keep_gave(parts, rule):
    noisy = "cat src/* | awk -v n=$$ '{t += $1} END {srand(n); printf \"ms: %.3f\\n\", t * (0.995 + 0.01 * rand())}'\n"
    project = parts((), bench=noisy, referee={"rule": rule})
    workdir = project.json("start", "--yes")["workdir"]
    assert (
        try_(project, workdir, "cheat", a=1, b=1)["verdict"] == try_(project, workdir, "c", c=50)["verdict"] == "keep"
    )
    project.run("drop", 1)
    honest = try_(project, workdir, "d", d=50)
    assert (honest["verdict"], honest["gain"]) == ("keep", pytest.approx(50 / 450, abs=0.02))
    assert project.json("finish")["outcome"]["gain"] == pytest.approx(100 / 500, abs=0.02)
    project.run("verify")


@slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_running_search_takes_a_drop_from_another_terminal(parts, tmp_path, workers):
    gate = tmp_path / "gate"
    waiting = f"while [ ! -e {gate} ]; do sleep 0.1; done; echo 80 > src/c"
    project = parts(["echo 10 > src/a", "echo 80 > src/b", waiting, "echo 80 > src/d"], parallel={"workers": workers})
    running = project.spawn("run", "--yes")
    try:
        ledgers = project.root / ".keepgain/default/ledgers"
        wait_for(lambda: any(path.read_text().count('"verdict":"keep"') >= 2 for path in ledgers.glob("*.jsonl")))
        assert "before its next experiment" in project.run("drop", 1, "-m", "too good").stdout
        gate.touch()
        assert running.wait(120) == 0
    finally:
        running.kill()
    status = project.status()
    assert verdicts(status) == ["keep"] * 4 and status["outcome"]["gain"] == pytest.approx(60 / 500)
    assert project.git("show", f"{status['branch']}:src/a") == "100"
    project.run("verify")


@slow
def test_the_reasons_of_a_drop_and_a_hold_reach_later_runs_and_the_archive(parts):
    project = parts(["echo 10 > src/a; echo memoise parser results; exit", "echo 80 > src/b"])
    project.run("run", "--yes")
    assert "no keep 3" in project.run("drop", 3, status=2).stderr
    project.run("drop", 1, "-m", "the benchmark repeats its input")
    project.run("hold", "-m", "wait for the release")
    assert "This result still includes it" in project.run("report", "--markdown").stdout
    archive = project.json("archive")
    assert [each["withdraws"] for each in archive["objections"]] == [[archive["records"][0]["record_id"]]] * 2
    assert "the benchmark repeats its input" in project.run("archive", "search", "repeats").stdout

    status = project.json("run", "--yes")

    assert verdicts(status) == ["invalid", "keep"]
    brief = project.read(f".keepgain/default/logs/{status['run']}/1.brief.md")
    assert "the benchmark repeats its input" in brief and "wait for the release" in brief
    assert "Take further" not in brief and "Reusable idea" not in brief
    first = archive["objections"][0]["run"]
    assert "may be proposed again" in project.run("drop", f"{first}.1", "--undo").stdout
    assert verdicts(project.json("run", "--yes")) == ["keep", "keep"]
    project.run("verify", "--run", first)
