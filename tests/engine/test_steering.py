"""The owner, in a second terminal, stops a search, edits its budget and changes its benchmark."""

import json
import os
import re
import signal
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.climb import BENCH, edit_study, make, to, verdicts, wait_for
from support.project import KEEPGAIN
from support.server import Server
from support.tickets import Job, classify, tickets

from keepgain.engine import study_edits
from keepgain.errors import InputError
from keepgain.report.status import status_of
from keepgain.store.ledger import read_events
from keepgain.store.requests import Requests
from keepgain.study.place import find_place
from keepgain.workspace.sandbox import why_no_bubblewrap

slow = pytest.mark.slow


class Gate:
    """Holds an experiment's proposer until the test has done its part."""

    def __init__(self, folder):
        self.folder = folder

    def step(self, n, value):
        return f"touch {self.folder}/at{n}; until [ -e {self.folder}/go{n} ]; do sleep 0.02; done; {to(value)[0]}"

    def wait(self, n):
        wait_for((self.folder / f"at{n}").exists)

    def open(self, *numbers):
        for n in numbers:
            (self.folder / f"go{n}").touch()

    @contextmanager
    def at(self, n):
        self.wait(n)
        yield
        self.open(n)


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


@contextmanager
def running(project, *arguments):
    """Afterwards the process has `.result`, its JSON, and `.said`, its standard error."""
    command = [*KEEPGAIN, *(arguments or ("run", "--yes")), "--json"]
    with subprocess.Popen(command, cwd=project.root, stdout=-1, stderr=-1, text=True) as process:
        try:
            yield process
            output, process.said = process.communicate(timeout=90)
        finally:
            process.kill()
    process.result = json.loads(output or "null")


def events(project, name):
    ledger = find_place(project.root).state.open().path
    return [event for event, _ in read_events(ledger) if event["event"] == name]


def test_stop_ends_the_search_after_its_experiment_and_the_run_confirms(project, gate):
    make(project, [*to(90), gate.step(2, 80), *to(70, 60)])
    with running(project) as run, gate.at(2):
        assert "stops searching after experiment 2" in project.run("stop").stdout
        assert status_of(find_place(project.root))["stopping"]
    assert (verdicts(run.result), run.result["stop"]) == (["keep", "keep"], "owner")
    assert run.result["outcome"]["verdict"] == "confirmed"
    assert not list(project.root.glob(".keepgain/*/requests/*/*"))


@slow
def test_stop_lets_every_worker_finish(project, gate):
    make(project, [gate.step(1, 90), gate.step(2, 110), *to(70, 60, 50)], parallel={"workers": 2})
    with running(project) as run:
        gate.wait(1)
        gate.wait(2)
        assert "after experiments 1" in project.run("stop").stdout
        gate.open(2)
        wait_for(lambda: events(project, "verdict"))
        gate.open(1)
    assert (verdicts(run.result), run.result["stop"]) == (["keep", "discard"], "owner")
    project.run("verify")


@slow
def test_stop_ends_a_search_that_waits_for_a_try(project):
    make(project, budget={"experiments": 9}, proposer=None)
    value = Path(project.json("start", "--yes")["workdir"], "src/value")
    value.write_text("90\n")
    project.run("try", "-m", "lower")
    assert "keepgain finish" in project.run("stop").stdout
    assert "has ended already" in project.run("stop").stdout
    value.write_text("80\n")
    assert "the owner ran `keepgain stop`" in project.run("try", "-m", "more", status=2).stderr
    finished = project.run("finish")
    assert "Confirmed gain: +10%" in finished.stdout and "never tried" in finished.stderr


@slow
def test_stop_during_a_try_is_told_to_whoever_tried(project, gate):
    bench = f"grep -q 90 src/value && {{ {gate.step(1, 0).rpartition(';')[0]}; }}\n{BENCH}"
    make(project, bench=bench, budget={"experiments": 9}, proposer=None)
    Path(project.json("start", "--yes")["workdir"], "src/value").write_text("90\n")
    with running(project, "try", "-m", "lower") as tried, gate.at(1):
        project.run("stop")
    assert tried.result.items() >= {"verdict": "keep", "stop": "owner", "next": "keepgain finish"}.items()


@slow
def test_a_stop_outlives_a_kill_but_not_its_run(project, gate):
    make(project, [*to(90), gate.step(2, 80), *to(70)])
    assert "no run" in project.run("stop", status=2).stderr
    with running(project) as run:
        gate.wait(2)
        project.run("stop")
        run.send_signal(signal.SIGKILL)
    gate.open(2)
    resumed = project.json("resume")
    assert resumed["stop"] == "owner" and len(resumed["experiments"]) <= 2
    assert "nothing to stop" in project.run("stop").stdout
    Requests(find_place(project.root).private_path, resumed["run"]).send("stop")  # as one that came too late
    assert project.json("run", "--yes")["stop"] == "experiments"


@slow
def test_stop_leaves_an_interrupted_run_as_it_is(project, gate):
    make(project, [gate.step(1, 90), *to(80)])
    with running(project) as run:
        gate.wait(1)
        run.send_signal(signal.SIGKILL)
    gate.open(1)
    assert "is interrupted, so there is nothing to stop" in project.run("stop").stdout
    assert verdicts(project.json("resume")) == ["keep", "keep"]


@slow
@pytest.mark.skipif(why_no_bubblewrap() is not None and not os.environ.get("CI"), reason=str(why_no_bubblewrap()))
@pytest.mark.parametrize("writable", [[], [".."]])
def test_nothing_in_the_sandbox_can_stop_the_run_or_edit_its_budget(project, writable):
    make(project, budget={"experiments": 9}, sandbox={"mode": "required", "writable": writable})
    meddle = """
        [ "$(cat src/value)" = 90 ] && (
          for run in $(cat {root}/src/runs); do
            mkdir -p {root}/.keepgain/default/requests/$run
            echo '{{"v":1,"kind":"stop","fields":{{}}}}' > {root}/.keepgain/default/requests/$run/1.json
          done
          sed -i 's/experiments = 9/experiments = 1/' {root}/keepgain.toml
        ) 2>/dev/null
    """
    project.write({"bench.sh": meddle.format(root=project.root) + BENCH}).commit()
    study, started = project.read("keepgain.toml"), project.json("start", "--yes")
    Path(started["workdir"], "src/runs").write_text(started["run"])
    Path(started["workdir"], "src/value").write_text("90\n")
    assert project.json("try", "-m", "meddle").items() >= {"stop": None, "left": 8}.items()
    assert project.read("keepgain.toml") == study
    assert not list(project.root.glob(".keepgain/*/requests/*/*"))


@slow
def test_the_budget_is_raised_and_lowered_in_mid_run(project, gate):
    make(project, [gate.step(1, 90), *to(80), gate.step(3, 70), *to(60, 50)], budget={"experiments": 1})
    with running(project) as run:
        with gate.at(1):
            edit_study(project, "budget", experiments=5)
        with gate.at(3):
            assert project.status()["left"]["experiments"] == 2
            edit_study(project, "budget", experiments=3)
    assert verdicts(run.result) == ["keep"] * 3
    assert [event["budget"]["experiments"] for event in events(project, "budget")] == [5, 3]
    assert "The budget has changed: experiments 1 to 5." in run.said
    project.run("verify")
    project.run("promote", "--yes")


@slow
def test_a_broken_file_and_other_edits_change_nothing_and_are_named(project, gate):
    make(project, [gate.step(n, 100 - 10 * n) for n in range(1, 5)], budget={"experiments": 9, "calls": 7})
    whole = project.read("keepgain.toml")
    with running(project) as run:
        with gate.at(1):
            project.write({"keepgain.toml": whole + 'goal = "unfinished'})
        with gate.at(2):
            assert "is not valid TOML" in project.run("status").stdout
            project.write({"keepgain.toml": whole.replace("calls = 7", "").replace("lower", "higher")})
        with gate.at(3):
            status = project.status()
            assert status["left"]["calls"] == 7
            assert "`measure.direction`" in status["warnings"][0] and "`budget.calls`" in status["warnings"][0]
            project.write({"keepgain.toml": whole})
        with gate.at(4):
            assert project.status()["warnings"] == []
            project.write({"keepgain.toml": "[budget"})
            project.run("stop")
    assert (verdicts(run.result), run.result["stop"]) == (["keep"] * 4, "owner")
    assert run.said.count("Warning: Not applied") == 1 and not events(project, "budget")


@pytest.fixture
def job(project, monkeypatch):
    monkeypatch.setattr(study_edits, "SETTLE_SECONDS", 0.0)
    with Server(classify) as server:
        sizes = "development = 12\nvalidation = 20\nheldout = 20"
        yield Job(project, server).study(tickets(60), sizes, "[budget]\ncalls = 900", model="concurrency = 1")


@slow
def test_a_lowered_ceiling_holds_from_the_next_call_and_a_raised_one_frees_the_run(job):
    def answer(call):
        if call.n == 35:
            edit_study(job.project, "budget", calls=36)
        return classify(call)

    job.server.script = answer
    assert job.run("RULE billing", "RULE delivery").stop == "calls"
    assert len(job.server.calls) <= 36
    edit_study(job.project, "budget", calls=900)
    job.resume("RULE billing", "RULE delivery")
    assert job.state.outcome.verdict == "confirmed"


@slow
def test_a_ceiling_that_is_raised_in_time_never_stops_the_run(job):
    def raising(task):
        edit_study(job.project, "budget", calls=900)
        return "RULE billing"

    edit_study(job.project, "budget", calls=80)
    assert job.run(raising, "RULE delivery").stop == "perfect"
    assert len(job.server.calls) > 80


@slow
def test_a_new_dollar_cap_that_cannot_be_enforced_pays_nothing_more(job):
    paid = []

    def capping(task):
        edit_study(job.project, "budget", usd=5)
        paid.append(len(job.server.calls))
        return "RULE billing"

    with pytest.raises(InputError, match=r"`budget\.usd` cannot be enforced"):
        job.run(capping)
    assert [len(job.server.calls)] == paid and job.state.experiments[0].verdict is None


@slow
def test_half_a_save_is_not_taken_for_an_edit(job, monkeypatch):
    monkeypatch.setattr(study_edits, "SETTLE_SECONDS", 1.0)
    file = job.project.root / "keepgain.toml"
    job.project.write(
        {"keepgain.toml": file.read_text().replace("[budget]\ncalls = 900", "") + "[budget]\ncalls = 900"}
    )
    whole = file.read_text()

    def saving(task):
        file.write_text(whole.removesuffix("00"))
        threading.Timer(0.3, file.write_text, [whole]).start()
        return "RULE billing"

    assert job.run(saving).stop == "proposer"
    assert not events(job.project, "budget")


@slow
@pytest.mark.parametrize("git", [True, False])
def test_a_changed_benchmark_draws_one_warning_and_other_changes_none(project, gate, git):
    files = {"README.md": "a\n", "tool.sh": "a\n", "inputs.txt": "a\n"}
    steps, checks = [gate.step(1, 90), gate.step(2, 80), *to(70)], [{"command": "cat tool.sh"}]
    make(project, steps, bench=f"cat inputs.txt > /dev/null\n{BENCH}", files=files, git=git, checks=checks)
    save = (lambda files: project.write(files).commit()) if git else project.write
    with running(project) as run:
        with gate.at(1):
            save({"README.md": "b\n", "tool.sh": "b\n", "inputs.txt": "a\n"})
        with gate.at(2):
            assert project.status()["warnings"] == []
            save({"bench.sh": "echo ms: 1\n"})
            project.write({"inputs.txt": "b\n"})
    assert run.said.count("The benchmark has changed") == 1 and "(bench.sh, inputs.txt)" in run.said.replace(
        " and", ","
    )
    assert run.result["outcome"]["best"] == 70
    assert "bench.sh" in run.result["warnings"][0] and "bench.sh" in project.run("report", "--markdown").stdout


@slow
def test_stop_ends_a_prompts_search_with_what_was_proposed_and_its_journal_holds_no_case(job):
    def stopping(task):
        job.project.run("stop")
        return "RULE billing"

    job.project.write({"keepgain.toml": 'journal = "experiments.md"\n' + job.project.read("keepgain.toml")})
    result = job.run("Be brief.", stopping, "RULE delivery")
    assert (result.stop, [each.verdict == "keep" for each in result.experiments]) == ("owner", [False, True])
    journal = job.project.read("skilleddocs/experiments.md")
    assert "| edit 2 |" in journal and "## Summary" in journal and "mentions the order" not in journal


@slow
def test_a_run_of_tries_is_told_its_own_way_to_a_changed_benchmark(project):
    workdir = Path(make(project, []).json("start", "--yes")["workdir"])
    project.write({"bench.sh": f"true\n{BENCH}"}).commit()
    (workdir / "src/value").write_text("90\n")
    said = project.run("try", "-m", "less").stderr
    for command in re.findall(r"`keepgain (.*?)`", said):
        project.run(*command.split(), "--yes")
    assert project.status()["keeps"][0]["hypothesis"] == "less" and project.status()["experiments"] == []
