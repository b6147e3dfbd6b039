"""Uncertain calls, kills and reconciling, through the real command on a case study."""

import json
import os
import random
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest
from support.server import Drop, Fail, Raw, Server

from keepgain.store.calls import read_calls
from keepgain.store.spend import read_spend, verify_receipts

STUDY = """
editable = ["prompt.txt"]
[measure]
cases = "cases.csv"
input = "text"
expected = "label"
model = "target"
[proposer]
kind = "command"
command = "echo 'Read with care.' >> prompt.txt; echo add care"
[budget]
experiments = 1
"""
LABELS = ["bug", "billing"]


def write_study(project, server, budget="", concurrency=4):
    price = f"usd_per_mtok = {{ input = 1.0, output = 4.0 }}\nconcurrency = {concurrency}"
    rows = "".join(f"ticket {n},{LABELS[n % 2]}\n" for n in range(40))
    study = STUDY + budget + server.table(more=price)
    return project.write(
        {"keepgain.toml": study, "prompt.txt": "Label the ticket.\n", "cases.csv": f"text,label\n{rows}"}
    )


def answer(call):
    return {"label": LABELS[int(call.user.split()[-1]) % 2 if "care" in call.system else 0]}


def calls_folder(project):
    (folder,) = project.root.glob(".keepgain/*/calls/*")
    return folder


def assert_nothing_sent_twice(project, server):
    """Every request that arrived has an attempt of its own, and no key was paid for twice."""
    folder = calls_folder(project)
    attempts = Counter(
        json.dumps(json.loads(path.read_text())["requestBody"]) for path in folder.glob("*.attempt.json")
    )
    assert Counter(json.dumps(call.body) for call in server.calls) <= attempts
    assert max(Counter(call.key for call in read_calls(folder)).values()) == 1
    assert verify_receipts(folder) == []


@pytest.mark.slow
def test_an_uncertain_call_is_listed_written_off_and_billed(project):
    page = Raw(502, "<html>", {"x-request-id": "req_3\x1b[2J"})
    with Server(lambda call: page if call.n == 3 else answer(call)) as server:
        write_study(project, server).run("run", "--yes", status=3)
        sent = len(server.calls)
        project.run("resume", status=3)
        listing = project.run("reconcile", status=3).stdout
        assert "req_3" in listing and "at most $0.004" in listing and "\x1b" not in listing
        for wrong in (["--usd", "-1"], ["--usd", "nan"], ["999"]):
            project.run("reconcile", "--yes", *wrong, status=2)
        assert (len(server.calls), project.status()["spend"]["uncertain"]) == (sent, 1)
        (call,) = project.json("reconcile", "--yes")["calls"]
        assert (call["decision"], call["usd"]) == ("write-off", None)
        status = project.json("resume")
    assert (status["outcome"]["verdict"], status["spend"]["uncertain"]) == ("confirmed", 0)
    assert status["spend"]["usd"] == pytest.approx(server.usd() + call["worst_usd"])
    corrected = project.json("reconcile", call["call"], "--usd", "0.001", "--yes")
    assert corrected["spend"]["usd"] == pytest.approx(server.usd() + 0.001)
    assert_nothing_sent_twice(project, server)


@pytest.mark.slow
def test_an_allowed_write_off_does_not_end_the_night(project):
    with Server(lambda call: Drop() if call.n == 3 else answer(call)) as server:
        status = write_study(project, server, "uncertain = 1\n").json("run", "--yes")
    assert (status["outcome"]["verdict"], status["spend"]["uncertain"]) == ("confirmed", 1)
    assert_nothing_sent_twice(project, server)


def run_until(project, server, n, sign, *command):
    """Send the command this signal while the server holds call `n`."""
    started = threading.Event()

    def script(call):
        if call.n == n:
            started.wait()
            os.kill(process.pid, sign)
            threading.Event().wait(0.2)
        return answer(call)

    server.script = script
    process = project.spawn(*command)
    started.set()
    return process.wait(timeout=120)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(11))
def test_kills_at_random_calls_lose_no_finished_call(project, seed):
    command = ["run", "--yes"]
    with Server() as server:
        write_study(project, server)
        for n in sorted(random.Random(seed).sample(range(1, 76, 5), 3)):
            assert run_until(project, server, n, signal.SIGKILL, *command) == -signal.SIGKILL
            assert 1 <= read_spend(calls_folder(project))["uncertain"] <= 4
            project.run("reconcile", "--yes")
            command = ["resume"]
        status = project.json("resume")
    assert (status["state"], status["spend"]["uncertain"]) == ("finished", 0)
    assert status["spend"]["usd"] >= server.usd()
    assert_nothing_sent_twice(project, server)
    project.run("verify")


def test_an_interrupt_finishes_the_calls_in_flight(project):
    with Server() as server:
        write_study(project, server)
        assert run_until(project, server, 6, signal.SIGTERM, "run", "--yes") == 130
    assert [call.standing for call in read_calls(calls_folder(project))] == ["success"] * len(server.calls)


def test_receipts_of_format_1_still_open():
    folder = Path(__file__).parents[1] / "fixtures/formats/calls-1"
    assert [(call.standing, call.decision) for call in read_calls(folder)] == [
        ("success", None),
        ("unknown", "write-off"),
    ]
    assert (verify_receipts(folder), read_spend(folder)["usd"]) == ([], 0.75)


@pytest.mark.slow
@pytest.mark.parametrize("way_out", [["resume"], ["finish", "--abandon"]])
def test_every_command_notices_lost_receipts_and_reconcile_leads_out(project, way_out):
    with Server() as server:
        write_study(project, server)
        run_until(project, server, 6, signal.SIGTERM, "run", "--yes")
        sent = len(server.calls)
        for path in calls_folder(project).glob("000[4-9].*"):
            path.unlink()
        (calls_folder(project) / "0002.success.json").write_bytes(b"")
        status = project.status()
        assert (status["spend"]["calls"], status["spend"]["missing"]) == (sent, sent - 2)
        assert "missing" in project.run("status").stdout
        assert "keepgain reconcile" in project.run(*way_out, status=3).stderr
        project.run("verify", status=1)
        assert len(server.calls) == sent
        project.run("reconcile", "--yes")
        assert len(project.json("reconcile", "--resend")["calls"]) == sent - 2
        status = project.json(*way_out)
    assert (status["state"], status["spend"]["calls"]) == ("finished", len(server.calls))
    assert "were lost" in project.run("verify").stdout


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_ends_a_long_wait(project, workers):
    with Server(
        lambda call: Fail(429, headers={"retry-after": "7200"}) if "care" in call.system else answer(call)
    ) as server:
        write_study(project, server, f"[parallel]\nworkers = {workers}\n")
        process = project.spawn("run", "--yes")
        while process.poll() is None and not list(project.root.glob(".keepgain/*/calls/*/*.error.json")):
            threading.Event().wait(0.05)
        process.terminate()
        assert process.wait(timeout=120) == 130
    assert project.status()["spend"]["uncertain"] == 0
