"""`compare` and `eval` on commands, through the real command."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

BENCH = 'echo "METRIC ms=$(cat cost)"\n'
NOISY = 'echo "METRIC ms=$(( $(cat cost) + $(od -An -N1 -tu1 /dev/urandom) % 20 ))"\n'
AD_HOC = ("--command", "sh bench.sh", "--metric", "ms")
STUDY = 'editable = ["cost"]\n[measure]\ncommand = "sh bench.sh"\nmetric = "ms"\ndirection = "lower"\n'


def history(project, *versions):
    for files in versions:
        project.write(files).commit()
    return project


def everything_in(project):
    """The owner's files and git's, but for its objects."""
    files = [path for path in project.root.rglob("*") if path.is_file() and "objects" not in path.parts]
    return {path: path.read_bytes() for path in files}


def test_the_working_tree_beats_head_with_no_study_and_nothing_is_left(project):
    history(project, {"bench.sh": BENCH, "cost": "200"}).write({"cost": "150", "notes.txt": "new"})
    before = everything_in(project)

    found = project.json("compare", *AD_HOC)

    assert (found["verdict"], found["a"]["score"], found["b"]["score"]) == ("better", 200, 150)
    assert [found[key] for key in ("gain", "low", "high")] == pytest.approx([0.25] * 3)
    assert found["count"] == 6, "an exact metric needs no more pairs"
    assert everything_in(project) == before
    assert not list(Path(os.environ["KEEPGAIN_SCRATCH"]).iterdir())


@pytest.mark.slow
def test_a_shown_regression_fails_ci_only_with_the_flag_and_past_the_allowance(project):
    history(project, {"bench.sh": BENCH, "cost": "100"}, {"cost": "110"})
    compare = ("compare", "HEAD~1", "HEAD", *AD_HOC, "-n", "2")

    assert "B is worse: -10%." in project.run(*compare).stdout
    assert project.run(*compare, "--fail-if-worse", "--markdown", status=1).stdout.startswith("**B is worse: -10%.**")
    project.run(*compare, "--fail-if-worse", "--by", "15%")


def test_a_bad_revision_is_named_with_the_likely_one(project):
    history(project, {"bench.sh": BENCH, "cost": "100"})

    assert "mian is no revision here. Did you mean main?" in project.run("compare", "mian", *AD_HOC, status=2).text


@pytest.mark.slow
def test_a_noisy_gain_has_an_interval_around_it_and_two_copies_measure_one_revision(project):
    history(project, {"bench.sh": NOISY, "cost": "190"}, {"cost": "90"})

    found = project.json("compare", "HEAD~1..HEAD", *AD_HOC, "-n", "12")
    same = project.json("compare", "HEAD", "HEAD", *AD_HOC, "-n", "12")

    assert found["verdict"] == "better"
    assert 0.4 < found["low"] < found["gain"] < found["high"] < 0.6
    assert len(found["a"]["values"]) == len(found["b"]["values"]) == 12
    assert same["a"]["values"] != same["b"]["values"]
    assert "A and B are the same, so any difference is noise." in same["notes"]


@pytest.mark.slow
def test_three_dots_compare_a_branch_with_where_it_left_main(project):
    history(project, {"bench.sh": BENCH, "cost": "100"})
    project.git("switch", "-qc", "feature")
    history(project, {"cost": "90"}).git("switch", "-q", "main")
    history(project, {"cost": "50"})

    found = project.json("compare", "main...feature", *AD_HOC, "-n", "2")

    assert (found["a"]["score"], found["b"]["score"]) == (100, 90)


@pytest.mark.slow
def test_a_benchmark_that_the_older_revision_lacks_comes_with_its_folder(project):
    newer = {"cost": "80", "bench/run.sh": ". bench/helper.sh\n", "bench/helper.sh": BENCH}
    history(project, {"cost": "100"}, newer)

    found = project.json("compare", "HEAD~1", "HEAD", "-c", "sh bench/run.sh", "-m", "ms", "-n", "2")

    assert found["gain"] == pytest.approx(0.2)
    assert "bench/run.sh is missing from A, so B's was used for both." in found["notes"]


@pytest.mark.slow
def test_a_benchmark_that_differs_is_shared_by_a_study_and_pointed_out_without_one(project):
    halved = 'echo "METRIC ms=$(( $(cat cost) / 2 ))"\n'
    history(project, {"bench.sh": BENCH, "cost": "100"}, {"bench.sh": halved, "cost": "120"})
    compare = ("compare", "HEAD~1", "HEAD", "-n", "2")

    alone = project.json(*compare, *AD_HOC)
    included = project.json(*compare, *AD_HOC, "--include", "bench.sh")
    studied = project.write({"keepgain.toml": STUDY}).json(*compare)

    assert alone["verdict"] == "better"
    assert "--include bench.sh" in alone["notes"][0]
    assert included["gain"] == studied["gain"] == pytest.approx(-0.2)
    assert "bench.sh differs between A and B, so B's was used for both." in studied["notes"]


@pytest.mark.slow
def test_a_suite_member_past_its_limit_makes_b_worse_despite_the_mean(project):
    history(project, {"out": "get_ms: 100\nput_ms: 100\n"}, {"out": "get_ms: 50\nput_ms: 120\n"})
    compare = ("compare", "HEAD~1", "HEAD", "-c", "cat out", "-m", "get_ms", "-m", "put_ms")

    found = project.json(*compare)

    assert (found["verdict"], found["gain"]) == ("worse", pytest.approx(1 - 0.6**0.5))
    assert "put_ms is 20% worse" in found["objection"]
    assert {part["name"]: round(part["gain"], 6) for part in found["parts"]} == {"get_ms": 0.5, "put_ms": -0.2}
    assert project.json(*compare, "--set", "measure.max_regression=25%")["verdict"] == "better"


@pytest.mark.slow
def test_a_check_counts_against_b_only_if_a_passes_it(project):
    study = STUDY + '[[checks]]\ncommand = "test $(cat cost) -ge 100"\n'
    history(project, {"bench.sh": BENCH, "keepgain.toml": study, "cost": "100"}, {"cost": "50"}, {"cost": "40"})

    broken = project.json("compare", "HEAD~2", "HEAD~1", "-n", "2")
    both = project.json("compare", "HEAD~1", "HEAD", "-n", "2")

    assert (broken["verdict"], broken["gain"]) == ("worse", pytest.approx(0.5))
    assert "test $(cat cost) -ge 100" in broken["objection"]
    assert both["verdict"] == "better"
    assert "A and B both fail a check" in both["notes"][0]
    assert "It fails a check" in project.run("eval", "-n", "2", status=1).stdout


@pytest.mark.slow
def test_a_version_that_crashes_gets_no_number(project):
    history(project, {"bench.sh": "sh cost\n", "cost": "echo ms=1"}, {"cost": "echo broken; exit 4"})

    newer = project.run("compare", "HEAD~1", "HEAD", *AD_HOC, "--json", status=1)
    older = project.run("compare", "HEAD", "HEAD~1", *AD_HOC, status=2)

    assert not newer.stdout
    assert "HEAD cannot be measured: the command exited with" in newer.stderr
    assert "A (HEAD) does not work" in older.stderr


@pytest.mark.slow
def test_a_build_that_varies_is_made_anew_for_each_measurement(project):
    build = "echo $(( $(cat cost) + $(od -An -N2 -tu2 /dev/urandom) )) > built"
    history(project, {"bench.sh": 'echo "ms=$(cat built)"\n', "cost": "100000"})

    found = project.json("compare", *AD_HOC, "--build", build, "-n", "6")

    assert len(set(found["a"]["values"])) >= 5
    assert found["low"] < found["high"]


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_an_editable_install_leads_to_each_revision_and_a_plain_one_is_refused(project, sandbox):
    bench = 'import slow\nprint("ms:", slow.COST)\n'
    first = {"src/slow/__init__.py": "COST = 100\n", "bench.py": bench, ".gitignore": ".venv\n"}
    history(project, first, {"src/slow/__init__.py": "COST = 60\n"}, {"README": "words"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    packages = next(project.root.glob(".venv/lib/*/site-packages"))
    (packages / "slow.pth").write_text(f"{project.root / 'src'}\n")
    flags = ("-c", ".venv/bin/python bench.py", "-m", "ms", "-n", "2", "--set", f"sandbox.mode={sandbox}")

    assert project.json("compare", "HEAD~2", "HEAD~1", *flags)["gain"] == pytest.approx(0.4)
    assert project.json("compare", "HEAD~1", "HEAD", *flags)["verdict"] == "unclear"

    (packages / "slow.pth").unlink()
    (packages / "slow").mkdir()
    (packages / "slow" / "__init__.py").write_text("COST = 60\n")
    assert "is an installed copy of src/slow" in project.run("compare", "HEAD~2", "HEAD~1", *flags, status=2).text
    assert project.json("compare", "HEAD~2", "HEAD~1", *flags, "--set", "env.PYTHONPATH={root}/src")["gain"] > 0.39


@pytest.mark.slow
def test_submodules_that_differ_are_refused(project):
    history(project, {"bench.sh": BENCH, "cost": "100"})
    for digit in "12":
        project.git("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},lib")
        project.git("commit", "-qm", "move the submodule")

    assert "The submodule lib differs" in project.run("compare", "HEAD~1", "HEAD", *AD_HOC, status=2).text


@pytest.mark.slow
def test_it_works_beside_a_running_search_and_leaves_that_run_alone(project):
    study = STUDY + '[proposer]\nkind = "command"\ncommand = "sleep 60"\n'
    history(project, {"bench.sh": BENCH, "keepgain.toml": study, "cost": "100"}, {"cost": "70"})
    running = project.spawn("run", "--yes")
    try:
        ledgers = project.root / ".keepgain/default/ledgers"
        while not any(b'"event":"open"' in path.read_bytes() for path in ledgers.glob("*.jsonl")):
            assert running.poll() is None
            time.sleep(0.1)

        found = project.json("compare", "HEAD~1", "best", "-n", "2")

        assert found["gain"] == pytest.approx(0.3)
        assert any("disturbs" in note for note in found["notes"])
        assert running.poll() is None
        assert len(list(ledgers.iterdir())) == 1
    finally:
        running.send_signal(signal.SIGINT)
        running.wait()


@pytest.mark.slow
def test_a_paid_command_needs_a_yes_and_is_not_run_twice(project, tmp_path):
    log = tmp_path / "bill" / "runs"
    study = STUDY + f'usd = 0.5\n[sandbox]\nwritable = ["{log.parent}"]\n'
    history(project, {"bench.sh": f"echo >> {log}\n{NOISY}", "keepgain.toml": study, "cost": "1000"})
    project.write({"cost": "500"})

    assert "9 calls for about $4.50" in project.run("compare", status=2).text
    assert "Raise it with --usd" in project.run("compare", "--usd", "3", "--yes", status=2).text
    assert not log.exists()
    first = project.json("compare", "--yes")
    second = project.json("compare")

    assert (first["verdict"], first["spend"]["usd"]) == ("better", 4.5)
    assert second == first
    assert "not a yes" in project.run("compare", "-n", "6", status=2).text
    assert len(log.read_text()) == 9


@pytest.mark.slow
def test_eval_scores_a_plain_folder_and_leaves_the_confirmations_input_unseen(project):
    project.write({"bench.sh": BENCH, "cost": "42"})
    before = everything_in(project)

    assert project.json("eval", *AD_HOC)["score"] == 42
    assert everything_in(project) == before
    project.write({"keepgain.toml": STUDY + 'confirm_command = "echo ms=7"\n'})
    assert json.loads(project.run("eval", "--json").stdout)["score"] == 42


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((), "There is no keepgain.toml here"),
        (("-c", "true", "-m", "score"), "Say which way is better"),
        ((*AD_HOC, "--by", "2"), "--by takes a percentage"),
        ((*AD_HOC, "-n", "1"), "Give -n 2 or more"),
        (("HEAD:cost", *AD_HOC), "HEAD:cost is no revision"),
    ],
)
def test_bad_usage_says_what_to_do(project, arguments, said):
    history(project, {"bench.sh": BENCH, "cost": "100"})

    assert said in project.run("compare", *arguments, status=2).text
