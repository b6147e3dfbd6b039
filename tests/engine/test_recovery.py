import json
import os
import random
import signal
import time

import pytest
from support.climb import BENCH, copies, live_commands, make, to, verdicts, wait_for

from keepgain.errors import InputError
from keepgain.store.ledger import Ledger


def ledger_of(project):
    return next(project.root.glob(".keepgain/*/ledgers/*.jsonl"), None)


def decided(project):
    events = map(json.loads, ledger_of(project).read_bytes().split(b"\n")[:-1])
    return [(event["n"], event["decision"]) for event in events if event["event"] == "verdict"]


@pytest.mark.slow
@pytest.mark.parametrize("kills", [12, 100])
def test_kill_9_at_random_moments_loses_and_repeats_nothing(project, kills):
    count, chance = 10, random.Random(kills)
    values = [100 - n if n % 2 else 200 + n for n in range(1, count + 1)]
    make(project, to(*values), bench=f"sleep 300 &\n{BENCH}", files={"staged": "a\n", "dirty": "a\n"})
    project.write({"staged": "b\n", "dirty": "b\n", "untracked": "c\n"}).git("add", "staged")
    owners = project.git("status", "--porcelain"), project.git("diff"), project.git("diff", "--cached")
    while kills:
        for path in project.root.glob(".keepgain/*/ledgers/*"):
            path.unlink()
        seen = []
        while kills and not (ledger_of(project) and b'"event":"outcome"' in ledger_of(project).read_bytes()):
            size = ledger_of(project).stat().st_size if ledger_of(project) else 0
            process = project.spawn(*(["resume"] if size else ["run", "--yes"]))
            wait_for(lambda: ledger_of(project) and ledger_of(project).stat().st_size > size)  # noqa: B023
            time.sleep(chance.uniform(0, 0.15))
            kills -= process.poll() is None
            chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL) if process.poll() is None else None
            process.wait()
            assert decided(project)[: len(seen)] == seen
            seen = decided(project)
            assert (
                project.git("status", "--porcelain"),
                project.git("diff"),
                project.git("diff", "--cached"),
            ) == owners
        status = project.json("resume")
        assert [n for n, _ in decided(project)] == list(range(1, count + 1))
        assert verdicts(status) == ["keep", "discard"] * (count // 2)
        assert [experiment["measurements"] for experiment in status["experiments"]] == [2, 1] * (count // 2)
        assert (status["outcome"]["verdict"], status["outcome"]["best"]) == ("confirmed", 91)
        assert project.git("rev-list", "--count", f"main..{status['branch']}") == str(count // 2)
        assert live_commands() == [] and copies() == [] and not list(project.root.rglob("pending.json"))
        assert project.git("worktree", "list").count("\n") == 0
    assert project.read("untracked") == "c\n"
    project.git("fsck", "--no-dangling")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_an_interruption_ends_the_tree_and_one_run_at_a_time(project, tmp_path, how):
    bench = f"grep -q 80 src/value && mkdir {tmp_path}/once && {{ setsid sleep 300 & sleep 300; }}\n{BENCH}"
    process = make(project, to(90, 80), bench=bench, measure={"timeout": 200}).spawn("run", "--yes")
    wait_for((tmp_path / "once").exists)
    if how == signal.SIGINT:
        assert project.status()["state"] == "running"
        assert "already running" in project.run("run", "--yes", status=3).stderr
    process.send_signal(how)
    assert process.wait() == (-how if how == signal.SIGKILL else 130)
    wait_for(lambda: not live_commands(), 10)
    status = project.status()
    assert (status["state"], verdicts(status)) == ("interrupted", ["keep", None])
    assert verdicts(project.json("resume" if how == signal.SIGKILL else "finish")) == ["keep", "keep"]


def test_a_kill_in_the_confirmation_completes_the_same_plan(project, tmp_path):
    bench = f'[ "$1" ] && echo $KEEPGAIN_SEED >> {tmp_path}/seeds && [ $(wc -l < {tmp_path}/seeds) = 7 ] && sleep 300\n'
    make(project, to(90), bench=bench + BENCH, measure={"confirm_command": "sh bench.sh 1", "timeout": 200})
    process = project.spawn("run", "--yes")
    wait_for(lambda: (tmp_path / "seeds").exists() and (tmp_path / "seeds").read_text().count("\n") == 7)
    process.kill()
    process.wait()
    plan = Ledger(ledger_of(project)).state.plan
    assert project.json("resume")["outcome"]["verdict"] == "confirmed"
    taken = Ledger(ledger_of(project)).state.confirmation
    assert [[(one.side, one.seed) for one in pair] for pair in taken] == [
        [(one.side, one.seed) for one in pair] for pair in plan
    ]


def test_a_torn_last_line_is_dropped_and_other_damage_is_named(tmp_path):
    path = tmp_path / "ledger.jsonl"
    for kind in "abc":
        Ledger(path).note(kind)
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    Ledger(path).note("d\ud800")
    assert [note["kind"] for note in Ledger(path).state.notes] == ["a", "b", "d\ud800"]
    path.write_bytes(whole.replace(b"\n", b"\r\n"))
    assert len(Ledger(path).state.notes) == 3
    for old, new, message in ((b'"b"', b'"x"', "line 3"), (b'"v":1', b'"v":2', "Upgrade"), (b"{", b"", "line 1")):
        path.write_bytes(whole.replace(old, new))
        with pytest.raises(InputError, match=message):
            Ledger(path)
