"""Builds that differ from themselves, through the real command. A counter stands in for each build's luck."""

import json

import pytest
from support.climb import climb, make, to, verdicts

BENCH = 'echo "ms: $(cat model)"\n'


def counted(tmp_path, product):
    """A build that knows its own number as $n."""
    return f"echo >> {tmp_path}/builds; n=$(wc -l < {tmp_path}/builds); read value rest < src/value; {product}"


def confirmation(project):
    events = map(json.loads, next(project.root.glob(".keepgain/*/ledgers/*.jsonl")).read_text().splitlines())
    return [sample for event in events if event.get("stage") == "confirm" for sample in event["samples"]]


@pytest.mark.slow
def test_a_build_that_varies_is_noticed_and_made_anew_for_each_measurement(project, tmp_path):
    build = counted(tmp_path, "echo $((value * (1000 + n * n % 37))) > model")
    make(project, to(50), bench=BENCH, measure={"build": build})
    plan = project.json("check")
    assert "they vary" in dict(plan["plan"])["Builds"] and any("differs from itself" in w for w in plan["warnings"])
    status = project.json("run", "--yes")
    assert (status["rule"], verdicts(status), status["outcome"]["verdict"]) == ("bayes", ["keep"], "confirmed")
    assert status["outcome"]["low"] < status["outcome"]["high"] and "from 30 builds" in status["outcome"]["reason"]
    assert len({sample["value"] for sample in confirmation(project)}) > 10
    project.run("verify")


@pytest.mark.slow
def test_a_timestamp_is_no_variance(project, tmp_path):
    build = counted(tmp_path, "echo $value > model; echo $n > stamp")
    done = make(project, to(90, 80), bench=BENCH, measure={"build": build}).run("run", "--yes")
    status = project.status()
    assert "differ in stamp, but measure alike" in " ".join(done.stdout.split()) and "from itself" not in done.stdout
    assert (status["rule"], status["outcome"]["low"]) == ("exact", pytest.approx(0.2))
    assert len((tmp_path / "builds").read_text()) == 2 + 2 + 8


def test_one_lucky_build_of_a_change_that_adds_randomness_is_not_confirmed(project, tmp_path):
    lucky = f"echo >> {tmp_path}/draws; value=$((80 + 40 * ($(wc -l < {tmp_path}/draws) > 2)))"
    build = counted(tmp_path, f'if [ -n "$rest" ]; then {lucky}; value=$((value + n % 2)); fi; echo $value > model')
    status = climb(project, to("100 random"), bench=BENCH, measure={"build": build})
    assert (verdicts(status), status["outcome"]["verdict"]) == (["keep"], "unconfirmed")
    assert any("best's build differs from itself" in note for note in status["outcome"]["notes"])


@pytest.mark.slow
@pytest.mark.parametrize("paid", [False, True])
def test_each_dear_measurement_has_its_own_build(project, tmp_path, paid):
    build = counted(tmp_path, "echo $((value * (1000 + n))) > model")
    measure = {"build": build, "cost": "dear", "usd": 1.0 if paid else None}
    budget = {"usd": 40, "approve_paid": True} if paid else {}
    status = climb(project, to(50), bench=f"sleep 0.2\n{BENCH}", measure=measure, budget=budget)
    assert (status["rule"], status["outcome"]["verdict"]) == ("thrifty", "confirmed")
    assert len({sample["value"] for sample in confirmation(project)}) == 8
    project.run("verify")
