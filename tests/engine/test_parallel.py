import os
import signal

import pytest
from support.climb import climb, copies, live_commands, make, reasons, verdicts, wait_for

PARTS = {f"src/part{n}": "100\n" for n in range(1, 7)}
SUM = "cat src/part* | awk '{sum += $1} END {print \"ms:\", sum}'\n"


def together(tmp_path, count):
    """Shell that goes on only once `count` of its kind are running at the same time."""
    return f"touch {tmp_path}/at-$$; until [ $(ls {tmp_path}/at-* | wc -l) -ge {count} ]; do sleep 0.02; done"


def test_proposals_overlap_timings_do_not_and_a_winner_is_tried_on_the_newer_best(project, tmp_path):
    edits = ["echo 90 > src/part1", "echo 80 > src/part2", "echo 70 > src/part3"]
    bench = f"mkdir {tmp_path}/busy || exit 1\nsleep 0.01\n{SUM}rmdir {tmp_path}/busy"
    steps = [f"{together(tmp_path, 3)}; {edit}" for edit in edits]
    status = climb(project, steps, bench=bench, files=PARTS, parallel={"workers": 3})
    assert verdicts(status) == ["keep"] * 3 and status["outcome"]["best"] == 540
    assert len({experiment["parent"] for experiment in status["experiments"]}) == 3
    assert project.git("rev-list", "--count", f"main..{status['branch']}") == "3"


@pytest.mark.slow
def test_slots_measure_at_once_and_a_gain_that_the_newer_best_has_already_is_not_kept(project, tmp_path):
    bench = f"grep -q 90 src/part* && {{ echo $GPU >> {tmp_path}/gpus; {together(tmp_path, 2)}; }}\n"
    bench += "echo ms: $(sort -n src/part* | head -n 1)"
    parallel = {"workers": 2, "slots": [{"GPU": "0"}, {"GPU": "1"}]}
    steps = ["echo 90 > src/part1", "echo 90 > src/part2"]
    status = climb(project, steps, bench=bench, files=PARTS, parallel=parallel, measure={"timeout": 60})
    assert sorted(verdicts(status)) == ["keep", "noise"]
    assert sorted((tmp_path / "gpus").read_text().split()[:2]) == ["0", "1"]


@pytest.mark.slow
def test_winners_over_an_old_best_take_turns_and_each_is_tried_again_only_once(project, tmp_path):
    steps = [f"echo 90 > src/part{n}" for n in (1, 2, 3, 4)]
    # Nobody is kept before all four have won.
    checks = [{"command": f"grep -q 90 src/part* || exit 0; {together(tmp_path, 4)}", "when": "keep"}]
    parallel = {"workers": 4, "share_machine": True}
    status = climb(project, steps, bench=SUM, files=PARTS, parallel=parallel, checks=checks)
    assert verdicts(status) == ["keep"] * 4 and status["outcome"]["best"] == 560
    assert sorted(experiment["measurements"] for experiment in status["experiments"]) == [2, 4, 4, 4]
    project.run("verify")


def test_two_winners_that_conflict_leave_one(project, tmp_path):
    steps = [f"{together(tmp_path, 2)}; echo {value} > src/part1" for value in (90, 80)]
    status = climb(project, steps, bench=SUM, files=PARTS, parallel={"workers": 2, "share_machine": True})
    assert sorted(verdicts(status)) == ["invalid", "keep"] and "conflicts" in "".join(reasons(status))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_experiments_in_flight_are_resumed(project, tmp_path, how):
    bench = f"grep -q 90 src/part* && [ ! -e {tmp_path}/go ] && touch {tmp_path}/at-$$ && sleep 300\n{SUM}"
    steps = [f"echo 90 > src/part{n}" for n in (1, 2, 3)]
    parallel = {"workers": 3, "share_machine": True}
    process = make(project, steps, bench=bench, files=PARTS, parallel=parallel, measure={"timeout": 200}).spawn(
        "run", "-y"
    )
    wait_for(lambda: len(list(tmp_path.glob("at-*"))) == 3)
    os.kill(process.pid, how)
    process.wait(30)
    wait_for(lambda: not live_commands(), 10)
    assert project.verdicts() == [None] * 3
    (tmp_path / "go").touch()
    assert verdicts(project.json("resume")) == ["keep"] * 3 and copies() == []
