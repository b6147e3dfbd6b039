"""The `bayes` rule in whole runs: its effort, and the second look at doubtful keeps."""

import json
import re
import time

import pytest
from support.climb import climb, make, reasons, to, verdicts

from keepgain.store.ledger import Ledger

# The score is the sum of the files in src. Each version's noise is a fixed sequence, so a run has no chance in it.
# A file that says "lucky" loses its effect, and does harm, once the file `later` exists.
BENCH = """awk -v home=%s '
{ sum += ($2 == "lucky" && (getline flag < (home "/later")) > 0) ? 3 : $1; name = name "_" $1 }
END {
    while ((getline line < (home "/" name)) > 0) n++
    print n >> (home "/" name)
    printf "ms: %%.4f\\nmb: 10\\n", sum * (1 + 0.04 * sin((n + 1) * (n + length(name)) * 1.7))
}' src/*
"""


def ledger_of(project):
    return next(project.root.glob(".keepgain/*/ledgers/*.jsonl"))


def efforts(project):
    return [each.allowance.effort for each in Ledger(ledger_of(project)).state.experiments]


def doubtful_climb(project, tmp_path, luck, **tables):
    """A small gain, a clear one in another file, and a clear loss. With `luck`, the first is not real."""
    steps = [f"echo '-1.5 {'lucky' * luck}' > src/small", *to(80), f"echo 1 > {tmp_path}/later; {to(200)[0]}"]
    return make(project, steps, bench=BENCH % tmp_path, referee={"effort": 10}, **tables)


def test_a_doubtful_keep_that_does_not_hold_is_taken_back(project, tmp_path):
    status = doubtful_climb(project, tmp_path, luck=True).json("run", "--yes")
    assert verdicts(status) == ["keep", "keep", "discard", "keep"]
    assert "% sure" in reasons(status)[0]
    assert reasons(status)[3].startswith("the keep does not hold")
    state = Ledger(ledger_of(project)).state
    assert [kept.n for kept in state.standing] == [2]
    assert project.git("ls-tree", "--name-only", state.best, "src/").split() == ["src/value"]
    assert (status["rule"], status["metric"]["min_gain"], status["outcome"]["verdict"]) == ("bayes", None, "confirmed")
    shown = project.run("status").stdout
    assert "3 experiments: 2 kept, 1 discarded; 1 second look took back 1" in shown
    assert re.search(r"1  keep .*step 1  \(taken back by experiment 4\)  \(\d+% sure\)\n +2  keep .*step 2\n", shown)
    assert re.search(r"4  retest .*\(1 is taken back: \d+% likely a gain\)", shown)
    ideas = project.read(".keepgain/default/ideas.md")
    assert "- step 1: kept and taken back, the keep does not hold" in ideas and "second look" not in ideas
    assert "4 recomputed" in project.run("verify").stdout
    totals = (
        "experiments: 3\n- Kept / discarded / crashed: 2 / 1 / 0\n- Second looks at doubtful keeps: 1; taken back: 1"
    )
    assert totals in project.run("summary").stdout


@pytest.mark.slow
def test_a_run_whose_only_keep_is_taken_back_says_so(project, tmp_path):
    steps = ["echo '-1.5 lucky' > src/small", f"echo 1 > {tmp_path}/later; {to(200)[0]}"]
    said = make(project, steps, bench=BENCH % tmp_path, referee={"effort": 10}).run("run", "--yes").stdout
    closing = said.partition("No gain: every keep was taken back.\n\nSearch")[2]
    assert closing and "Branch" not in closing
    assert "step 1 (taken back by experiment 3)" in project.run("summary").stdout
    assert "experiment 3 took it back" in project.run("drop", "1", status=2).text


@pytest.mark.slow
def test_a_doubtful_keep_that_holds_stays_under_a_limit(project, tmp_path):
    measure = {"secondary": {"mb": {"max_rise": "10%"}}}
    status = doubtful_climb(project, tmp_path, luck=False, measure=measure).json("run", "--yes")
    assert reasons(status)[3].startswith("the keep holds")
    assert "second look" not in project.read(".keepgain/default/ideas.md")
    assert [kept.n for kept in Ledger(ledger_of(project)).state.standing] == [1, 2]
    assert "4 recomputed" in project.run("verify").stdout


@pytest.mark.slow
def test_a_second_look_that_was_cut_short_goes_on_and_is_not_repeated(project, tmp_path):
    doubtful_climb(project, tmp_path, luck=True)
    # The first measurement of the best without the small change kills keepgain, once.
    kill = f"[ -e {tmp_path}/later -a ! -e src/small -a ! -e {tmp_path}/killed ] && grep -q 80 src/value && "
    kill += f"touch {tmp_path}/killed && kill -9 $(cat {project.root}/.keepgain/*/lock)\n"
    project.write({"bench.sh": kill + project.read("bench.sh")})
    project.commit()
    project.run("run", "--yes", status=-9)
    status = project.json("resume")
    assert verdicts(status) == ["keep", "keep", "discard", "keep"]
    assert "4 recomputed" in project.run("verify").stdout


@pytest.mark.slow
def test_a_slow_proposer_earns_more_measurements(project, tmp_path):
    steps = [to(200)[0], f"sleep 8; {to(201)[0]}", f"sleep 8; {to(202)[0]}"]
    climb(project, steps, bench=BENCH % tmp_path)
    quick, _, slow = efforts(project)
    assert slow > 1.5 * quick


@pytest.mark.slow
def test_under_try_the_time_between_tries_is_the_price_of_a_proposal(project, tmp_path):
    make(project, bench=BENCH % tmp_path, proposer=None)
    workdir = project.json("start", "--yes")["workdir"]
    time.sleep(4)
    (project.root / workdir / "src/value").write_text("200\n")
    project.run("try", "-m", "slower")
    events = [json.loads(line) for line in ledger_of(project).read_text().splitlines()]
    assert [event["effort"] > 30 for event in events if event["event"] == "effort"] == [True]
    assert "1 recomputed" in project.run("verify").stdout


def test_without_min_gain_no_gain_is_called_too_small(project, tmp_path):
    plan = make(project, to(200), bench=BENCH % tmp_path, referee={"effort": 10}).run("check").stdout
    assert " ".join(plan.split()).count("Smallest gain sought any Smallest") == 1
    assert "10 measurements an experiment" in plan
