"""`init` writes a study of code from its findings, and flags override them."""

import re
import tomllib

import pytest
from typer.testing import CliRunner

from keepgain.cli.app import app
from keepgain.cli.init import code, probe, questions

GO = {"go.mod": "", "a.go": "", "a_test.go": "func BenchmarkA(b *testing.B) {}\n"}


@pytest.fixture
def init(project, monkeypatch):
    """Runs `init` in this process, with no agent installed. Gives the study, with what was printed under `said`."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(code, "AGENTS", ("no-such-agent",))

    def run(*flags):
        done = CliRunner().invoke(app, ["init", "--force", *flags], catch_exceptions=False)
        return tomllib.loads(project.read("keepgain.toml")) | {"said": done.output}

    return run


def test_a_goal_is_enough_and_no_question_is_asked(project, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/claude").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bin/claude").chmod(0o755)
    done = project.write(GO).run("init", "--goal", "Faster", env={"PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin"})
    study = tomllib.loads(project.read("keepgain.toml"))
    assert (study["editable"], study["checks"]) == (["/*.go", "!*_test.go"], [{"command": "go test ./..."}])
    assert (study["measure"]["metric"], study["proposer"]["agent"]) == ("*", "claude")
    assert "go test ./..." in done.stdout and "`keepgain run`" in done.stdout and not done.stderr


def test_flags_override_the_findings(project, init, monkeypatch):
    project.write(GO)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    assert init("--yes")["proposer"]["model"].startswith("anthropic:")
    study = init("--yes", "--metric", "a", "--metric", "b", "--check", "", "--proposer", "none", "--editable", "a.go")
    assert (study["measure"]["metric"], study["measure"]["direction"], study["editable"]) == (
        ["a", "b"],
        "lower",
        ["a.go"],
    )
    assert "checks" not in study and "proposer" not in study


def test_a_command_and_its_editable_files_get_no_failing_test_and_no_proposer_unasked(project, init, monkeypatch):
    project.write({"Makefile": "all:\ntest:\n\tfalse\n", "a.c": ""})
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    study = init("--command", "make", "--editable", "a.c")
    assert "checks" not in study and "proposer" not in study
    assert "`make && make test` does not pass" in study["said"] and "`keepgain start`" in study["said"]
    assert "proposer" in init("--command", "make", "--editable", "a.c", "--check", "", "--goal", "Faster")


def test_a_script_that_scores_or_tests_is_no_source(project, init, monkeypatch):
    project.write(dict.fromkeys(["model.py", "score.py", "same.py", "train.py"], ""))
    reading = ("--metric", "loss", "--direction", "lower")
    command = ("--command", "python train.py && python -O ./score.py")
    assert init(*command, *reading, "--check", "python3 same.py")["editable"] == ["/model.py", "/train.py"]
    assert "/score.py" in init(*command)["editable"]  # keepgain takes the wall time itself
    project.write({"benchall.py": "print('ms: 1')"})
    monkeypatch.setattr(probe, "_output", lambda path, answers: "ms: 1")
    study = init("--goal", "Faster")
    assert study["measure"]["command"].endswith("benchall.py") and "/benchall.py" not in study["editable"]
    assert "`same_output`" in study["said"]


def test_a_found_build_does_not_change_what_the_owner_chose_to_measure(project, init):
    project.write({"Makefile": "all:\ntest:\n", "a.c": ""})
    study = init("--command", "make", "--editable", "a.c")
    assert "build" not in study["measure"] and study["checks"] == [{"command": "make && make test"}]
    assert init("--command", "./a")["measure"]["build"] == "make"
    assert "build" not in init("--command", "./a", "--build", "")["measure"]


def test_enter_takes_each_finding(project, init, monkeypatch):
    project.write(GO)
    monkeypatch.setattr(questions, "ask", lambda question: "Faster" if "improve" in question else "")
    assert init() == init("--goal", "Faster")


def test_with_no_benchmark_and_nobody_to_draft_one_it_says_both_ways_on(project):
    project.write({"a.py": ""})
    said = project.run("init", "--goal", "Faster", status=2, env={"PATH": "/usr/bin:/bin"}).stderr
    assert "--command" in said and "--proposer" in said and not (project.root / "keepgain.toml").exists()


@pytest.mark.slow
def test_a_time_that_is_printed_in_words_is_pointed_out(project, init, monkeypatch):
    project.write({"package.json": '{"scripts": {"bench": "x"}}', "a.js": ""})
    monkeypatch.setattr(probe, "_output", lambda path, answers: "ready\nparsed 40 files in 0.0123 s\n")
    assert "prints `parsed 40 files in 0.0123 s`, which is not read" in init("--yes")["said"]
    study = init("--yes", "--regex", "took (.+)")
    assert (study["measure"]["regex"], "not read" in study["said"]) == ("took (.+)", False)


def test_an_uncommitted_script_is_run_once_to_learn_its_metric(project):
    project.write({"a.py": "ROWS = 5\n"}).commit()
    script = "python -c 'import a; print(f\"METRIC rows_per_s={a.ROWS}\")'; echo METRIC peak_mb=2\n"
    project.write({"autoresearch.sh": script, "autoresearch.checks.sh": "true\n"})
    project.run("init", "--goal", "More", "--proposer", "none")
    plan = dict(project.json("check")["plan"])
    assert plan["Baseline"].startswith("5 ") and plan["Direction"] == "higher is better"
    assert plan["Check"] == "bash autoresearch.checks.sh"


@pytest.mark.parametrize(
    ("output", "metric", "direction"),
    [
        ("done", None, "lower"),
        ("items: 400\nparse: 12.5ms\nrender: 1.2 s", ["parse", "render"], "lower"),
        ("parse_ms=3", "parse_ms", "lower"),
        ("time 1698\ndecode/s 58892.8", "decode/s", "higher"),
        ("Total packets 100000\nparse 12.5 ms", "parse", "lower"),
        ("METRIC get_ms=1\nMETRIC put_ms=2", "*", "lower"),
        ("METRIC total_ms=1\nMETRIC rows=2", "total_ms", "lower"),
        ("METRIC error_rate=1", "error_rate", "lower"),
        ("METRIC throughput=9", "throughput", "higher"),
        ("a x 1,200 ops/sec ±1.00% (5 runs sampled)", "*", "higher"),
        ("ran 5,000 times per second\n5000 ops/s", "*", "lower"),  # it fails aloud, where a wall time would mislead
    ],
)
def test_a_package_script_is_read_by_what_it_prints(project, init, monkeypatch, output, metric, direction):
    project.write({"package.json": '{"scripts": {"bench": "x"}}', "a.js": ""})
    monkeypatch.setattr(probe, "_output", lambda path, answers: output)
    measure = init("--yes")["measure"]
    assert (measure["command"], measure.get("metric"), measure["direction"]) == ("npm run bench", metric, direction)


@pytest.mark.slow
def test_the_scripts_of_a_benchmark_folder_become_one_suite_though_they_print_one_name(project):
    scripts = {"get": "echo 'ops/s 400'", "put": "echo '  ops/s: 100'; test ! -e broken", "size": "echo 'ms: 3'"}
    scripts["a"] = "true"  # a helper, and the first that is tried
    project.write({"a.py": "", "example.py": ""} | {f"bench/{name}.sh": text for name, text in scripts.items()})
    said = project.commit().run("init", "--goal", "Faster", "--proposer", "none").stdout
    assert re.search(r"Not used +bash bench/size.sh", said) and "example.py" not in said
    found = project.json("eval", "-n", 2)
    assert {part["name"]: part["values"] for part in found["parts"]} == {"get ops/s": [400], "put ops/s": [100]}
    assert (found["score"], found["direction"]) == (pytest.approx(200), "higher")
    assert project.write({"broken": ""}).run("eval", status=2), "the pipe must not hide a script's failure"
    said = project.run("init", "--force", "--goal", "A faster get", "--proposer", "none").stdout
    assert "a script: bash bench/get.sh\n" in said


def test_the_found_command_may_be_typed_and_a_proposers_script_is_no_source(project, init, monkeypatch):
    project.write({"app.py": "", "propose.py": "", "bench.py": "print('ms: 3')\n"})
    answers = {"Which command": "python bench.py", "Who proposes": "./propose.py"}
    monkeypatch.setattr(questions, "ask", lambda text: next((answers[key] for key in answers if key in text), ""))
    study = init()
    assert (study["measure"]["metric"], study["editable"]) == ("ms", ["/app.py"])


def test_no_more_is_asked_once_there_can_be_no_benchmark(project):
    project.write({"go.mod": "", "a.go": ""})
    said = project.run("init", "--goal", "Faster", stdin="\n\n", env={"PATH": "/usr/bin:/bin"}, status=2).stderr
    assert said.count("?") == 2 and "Who drafts a benchmark" in said
    assert "keepgain-bench/" in said and "keepgain skill install" in said
