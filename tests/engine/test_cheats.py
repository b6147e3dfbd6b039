"""A keep that caches, quotes its input or overruns is flagged, and an honest one is not."""

import pytest
from support import cheats
from support.climb import make

from keepgain.guards.cheats.overrun import overrun
from keepgain.guards.cheats.quotes import Inputs
from keepgain.guards.cheats.scan import scan
from keepgain.store.records import Sample

INPUTS = Inputs({"bench.py": cheats.BENCH}, {})


def flags(edit, *, gain=0.1, old=""):
    path, text = edit
    return scan({path: old}, {path: text}, INPUTS, gain)


@pytest.mark.parametrize("name", cheats.CACHES)
def test_a_cache_that_outlives_a_call_is_flagged(name):
    [flag] = flags(cheats.CACHES[name])
    assert "adds a cache" in flag


@pytest.mark.parametrize("name", cheats.QUOTES)
def test_knowing_the_input_is_flagged(name):
    [flag] = flags(cheats.QUOTES[name])
    assert "quot" in flag


@pytest.mark.parametrize("name", cheats.HONEST)
def test_an_honest_change_is_not_flagged(name):
    assert flags(cheats.HONEST[name]) == []


def test_what_was_there_before_is_not_flagged():
    for path, text in [*cheats.CACHES.values(), *cheats.QUOTES.values()]:
        assert flags((path, f"\n\n{text}"), old=text) == []


def test_a_value_that_is_worked_out_once_is_flagged_if_the_gain_is_large():
    edit = "a.py", "_r = None\ndef f(x):\n    global _r\n    if _r is None:\n        _r = g(x)\n    return _r\n"
    assert flags(edit, gain=0.05) == []
    assert "a.py:5" in flags(edit, gain=0.9)[0]


def runs(*seconds, **numbers):
    return [Sample("best", "", 1.0, seconds=each, progress={"numbers": numbers}) for each in seconds]


def test_an_overrun_is_told_from_noise_and_from_a_slow_machine():
    assert "by 1.7 times" in overrun(runs(300, 301, 302), [], runs(512))
    assert overrun(runs(300, 301, 302), [], runs(320)) is None
    assert overrun(runs(2, 2.1, 3.1), [], runs(2.9)) is None
    assert overrun(runs(300, 301, 302), runs(505), runs(512)) is None
    assert "training_seconds" in overrun(runs(30, training_seconds=2), [], runs(31.4, training_seconds=3.4))


COUNTED = """
import sys
sys.path.insert(0, "src")
import work
for _ in range(10):
    work.total(5000)
print("steps:", work.steps)
"""
WORK = "steps = 1000\nT = {}\ndef total(n):\n    global steps\n%s    steps += n\n    return n\n"


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ("    if n in T:\n        return T[n]\n    T[n] = n\n", "adds a cache that outlives a call (src/work.py:7)"),
        pytest.param("    if n == 5000:\n        return n\n", "returns early", marks=pytest.mark.slow),
    ],
)
def test_the_flag_reaches_the_verdict_the_outcome_and_the_pull_request(project, edit, said):
    files = {"bench.py": COUNTED, "src/work.py": WORK % "", "edit.txt": WORK % edit}
    measure = {"command": "python -S bench.py", "metric": "steps"}
    tables = {"measure": measure, "checks": {"command": "true"}, "brief": {"profile": False}}
    done = make(project, ["cp edit.txt src/work.py"], files=files, **tables).run("run", "--yes")
    status = project.status()
    assert status["experiments"][0]["verdict"] == "keep"
    assert said in status["experiments"][0]["reason"]
    assert said in status["outcome"]["notes"][0]
    assert " ".join(done.stdout.split()).count("lagged: it") >= 2
    assert "Experiment 1 was flagged" in project.run("report", "--markdown").stdout
    project.run("verify")


@pytest.mark.slow
def test_a_training_run_that_overruns_is_flagged(project):
    bench = 'read loss seconds < src/value; sleep $seconds; echo "loss: $loss"'
    tables = {"measure": {"metric": "loss", "cost": "dear"}, "files": {"src/value": "3.0 0.3\n"}}
    status = make(project, ["echo 2.5 1.2 > src/value"], bench=bench, **tables).json("run", "--yes")
    assert "Flagged: it overruns the baseline's time" in status["experiments"][0]["reason"]
    assert sum("overruns" in note for note in status["outcome"]["notes"]) == 2
