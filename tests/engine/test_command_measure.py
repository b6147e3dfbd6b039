import sys

import pytest
from support.climb import BENCH, NOISY, climb, live_commands, make, reasons, to, verdicts

from keepgain.workspace.seal import WATCH_FROM


@pytest.mark.parametrize("files", [0, WATCH_FROM + 10])
@pytest.mark.slow
def test_nothing_is_carried_from_one_measurement_to_the_next(project, files):
    bench = f"""
        if [ -e cache ] || [ -e data/deep/cache ] || [ -e "$TMPDIR/cache" ] || [ "$(cat out/db src/notes)" != "new" ]
        then echo "ms: 10"; exit; fi
        mkdir -p data/deep; touch cache data/deep/cache "$TMPDIR/cache"; echo used >> out/db; echo memo >> src/notes
        {BENCH}
    """
    extra = {f"data/{n}": "x" for n in range(files)} | {"src/notes": "", ".gitignore": "cache\n"}
    checks = [{"command": "touch cache"}]
    measure = {"build": "mkdir out && echo new > out/db"}
    status = climb(project, to(90, 95), bench=bench, files=extra, measure=measure, checks=checks)
    assert (status["rule"], verdicts(status)) == ("exact", ["keep", "discard"])
    assert (status["outcome"]["baseline"], status["outcome"]["best"]) == (100, 90)


def test_a_repeatable_build_is_not_made_for_each_measurement_and_linked_data_is_there(project, tmp_path):
    measure = {
        "build": f"cat src/value >> {tmp_path}/builds; grep -v x src/value > built",
        "command": ["sh", "bench.sh"],
    }
    bench = 'echo "ms: $(($(cat built) + $(cat data/n)))"\n'
    make(project, to(90, "x"), bench=bench, measure=measure, link=["data"]).write({"data/n": "5\n"})
    status = project.json("run", "--yes")
    assert verdicts(status) == ["keep", "crash"] and "build" in reasons(status)[1]
    assert status["outcome"]["best"] == 95
    builds = (tmp_path / "builds").read_text().split()
    # The baseline twice, and the keep; three failed builds, and the best's to clear the machine; the confirmation.
    assert builds[:7] == ["100", "100", "90", "x", "90", "x", "x"] and sorted(builds[7:]) == ["100", "90", "90"]
    assert project.read("data/n") == "5\n"


@pytest.mark.slow
def test_a_timeout_is_never_the_best_and_ends_the_whole_tree(project):
    bench = f"{BENCH}grep -q hang src/value && {{ setsid sleep 300 & (sleep 300 &); sleep 300; }}\nsetsid sleep 300 &"
    status = make(project, to("50 hang"), bench=bench, measure={"timeout": "3s"}).json("run", "--yes", status=1)
    assert verdicts(status) == ["crash"] and "timed out" in reasons(status)[0]
    assert status["experiments"][0]["score"] is None and status["outcome"]["verdict"] == "unchanged"
    assert live_commands() == []


def test_the_default_timeout_has_a_floor_and_wall_time_needs_no_metric(project):
    make(project, measure={"metric": None, "direction": None, "command": "true", "unit": "ms", "cost": "dear"})
    rows = dict(project.json("check")["plan"])
    assert (
        rows["Timeout"].startswith("10 s") and " ms " in rows["Baseline"] and "wall time" in rows["Metric extraction"]
    )


def test_units_and_ambiguous_or_missing_numbers(project):
    steps = to("1.2 s", "\033[32m850ms\033[0m", "nan", "800 ms\nms: 700 ms", "nothing")
    status = climb(project, steps, bench='echo "ms: $(cat src/value)"', files={"src/value": "900 ms\n"})
    assert verdicts(status) == ["discard", "keep", "invalid", "invalid", "crash"]
    assert [experiment["score"] for experiment in status["experiments"][:2]] == [1200, 850]
    assert all(part in reasons(status)[3] for part in ("800 ms", "700 ms", "pick"))


def test_zero_and_negative_values_in_the_metrics_own_unit(project):
    measure = {"metric": None, "json": "reward", "file": "out.json", "min_gain": 1, "direction": "higher"}
    bench = 'echo "{\\"reward\\": $(cat src/value)}" > out.json'
    status = climb(project, to(0, -9, 3), bench=bench, files={"src/value": "-5\n"}, measure=measure)
    assert verdicts(status) == ["keep", "discard", "keep"]
    assert status["outcome"]["gain"] == pytest.approx(8)


def test_secondary_metrics_and_peak_memory_have_limits(project):
    grow = f"grep -q big src/value && {sys.executable} -c 'x = bytes(1) * 200_000_000'"
    bench = f'{grow}\nread v size rest < src/value; echo "METRIC ms=$v"; echo "size: $size"; echo "METRIC other=3"'
    secondary = {"size": {"max_rise": "10%", "min": 1, "max_fall": 5}, "memory_mb": {"max": 100}}
    steps = to("90 12", "90 0", "90 10 big", "90 4", "90 10.5")
    status = climb(project, steps, bench=bench, files={"src/value": "100 10\n"}, measure={"secondary": secondary})
    assert verdicts(status) == ["discard"] * 4 + ["keep"] and "max_fall" in reasons(status)[3]
    assert ["max_rise" in reasons(status)[0], ".min" in reasons(status)[1], "memory_mb" in reasons(status)[2]] == [
        True
    ] * 3
    assert '"other":3.0' in next(project.root.glob(".keepgain/*/ledgers/*.jsonl")).read_text()


@pytest.mark.slow
def test_a_limit_is_not_tripped_by_a_machine_that_has_slowed_down(project, tmp_path):
    bench = f'{NOISY}read v load < src/value; echo "load: $((load * $(cat {tmp_path}/drift)))"'
    (tmp_path / "drift").write_text("1")
    steps = [f"echo 3 > {tmp_path}/drift; echo 80 10 > src/value", *to("60 14", "40 18")]
    measure = {"secondary": {"load": {"max_rise": "50%"}}, "min_gain": "10%"}
    status = climb(project, steps, bench=bench, files={"src/value": "100 10\n"}, measure=measure)
    assert (verdicts(status), status["outcome"]["verdict"]) == (["keep", "keep", "discard"], "confirmed")


@pytest.mark.slow
def test_a_coarse_timer_gives_a_warning_and_no_division_by_zero(project, tmp_path):
    bench = f'echo >> {tmp_path}/n; echo "ms: $(($(cat src/value) + ($(wc -l < {tmp_path}/n) % 5 == 0)))"'
    done = make(project, to("10 ", 5), bench=bench, files={"src/value": "10\n"}, measure={"min_gain": "5%"}).run(
        "run", "-y"
    )
    assert "coarse" in done.stdout
    assert project.verdicts() == ["noise", "keep"]


def test_five_megabytes_of_output_leave_a_bounded_brief_and_ledger(project, tmp_path):
    bench = f"grep -q loud src/value && {{ head -c 5000000 /dev/zero | tr '\\0' x; exit 1; }}\n{BENCH}"
    steps = [f'echo loud > src/value; cp "$KEEPGAIN_BRIEF" {tmp_path}/brief']
    make(project, steps, bench=bench).run("run", "--yes", status=1)
    assert "xxx" in (tmp_path / "brief").read_text() and (tmp_path / "brief").stat().st_size < 20_000
    assert sum(path.stat().st_size for path in (project.root / ".keepgain").rglob("*")) < 300_000


@pytest.mark.slow
def test_a_patched_clock_is_flagged_against_wall_time(project):
    status = climb(project, to(20), bench=f"sleep 0.3\n{BENCH}", files={"src/value": "300\n"}, measure={"cost": "dear"})
    assert "patched clock" in reasons(status)[0]
    assert any("patched clock" in note for note in status["outcome"]["notes"])


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"bench": "echo boom; exit 3"}, "boom"),
        ({"bench": "echo hello"}, "metric `ms`"),
        ({"measure": {"command": "target/release/app"}}, "`measure.build`"),
        ({"measure": {"build": "sleep 60", "build_timeout": 0.2}}, "the build timed out"),
        ({"checks": [{"command": "false"}]}, "the check `false`"),
        ({"measure": {"command": "sh new.sh"}}, "new.sh is not part of the baseline: commit it"),
        ({"measure": {"confirm_command": "nonesuch"}}, "nonesuch"),
        ({"bench": f"{BENCH}echo >> propose.sh"}, "changed propose.sh"),
    ],
)
def test_a_baseline_that_does_not_work_starts_no_run(project, options, remedy):
    make(project, to(90), **options).write({"new.sh": BENCH})
    assert remedy in project.run("run", "--yes", status=2).stderr
    assert not list(project.root.glob(".keepgain/*/ledgers"))
