"""`compare` and `eval` on prompts, programs and models, against a scripted server."""

import os
import signal
import threading

import pytest
from support.server import Say, Server
from support.tickets import PROMPT, Job, as_csv, classify, ticket, tickets, truth

PRICED = "concurrency = 4\nusd_per_mtok = { input = 1.0, output = 4.0 }"
BETTER = f"{PROMPT}RULE billing\nRULE delivery\n"


@pytest.fixture
def job(project):
    with Server(classify) as server:
        job = Job(project, server).study(tickets(60), model=PRICED)
        project.commit().write({"better.txt": BETTER})
        yield job


def asked(job):
    return {call.user for call in job.server.calls}


def test_two_prompts_are_compared_on_a_yes_and_paid_for_once(job):
    project = job.project

    assert "Answering 30 cases twice takes about 60 calls" in project.run("compare", "better.txt", status=2).text
    assert not job.server.calls
    found = project.json("compare", "prompt.txt", "better.txt", "--yes")
    lines = project.run("compare", "better.txt").stdout

    assert (found["verdict"], found["b"]["score"], found["gain"]) == ("better", 1, pytest.approx(2 / 3, abs=0.04))
    assert found["spend"]["calls"] == len(job.server.calls) == 60
    assert found["spend"]["usd"] == pytest.approx(job.server.usd())
    assert "B is better: +" in lines
    assert not (project.root / "keepgain-exposure.json").exists()
    assert not (project.root / ".keepgain/default/ledgers").exists()


@pytest.mark.slow
def test_a_file_of_cases_is_never_sent_as_a_prompt(job):
    project = job.project.write({"other.csv": as_csv(tickets(20))})
    for name in ("cases.csv", "other.csv"):
        assert "--set measure.cases=FILE" in project.run("eval", name, "--yes", status=2).stderr
    assert "is the study" in project.run("compare", "keepgain.toml", "--yes", status=2).stderr
    assert "with its provider" in project.run("compare", "gpt-4o", "gpt-5", status=2).stderr
    assert not job.server.calls
    assert 0 < project.json("eval", "--set", "measure.cases=other.csv", "--yes")["count"] <= 20


@pytest.mark.slow
def test_no_case_is_sent_that_the_next_run_or_an_open_one_holds_out(job):
    project = job.project
    project.run("compare", "better.txt", "--yes")
    project.run("start", "--yes")
    record = project.read("keepgain-exposure.json")

    during = project.json("compare", "better.txt", "--yes", "--again")

    held_out = job.ids("heldout")
    assert len(held_out) == 30
    assert len(asked(job)) == 30, "two comparisons and the run's search all used the same half"
    assert not held_out & {case["id"] for case in during["cases"]}
    assert any("tuned on" in note for note in during["notes"])
    assert project.read("keepgain-exposure.json") == record
    assert project.status()["run"] == job.state.id


@pytest.mark.slow
def test_cases_that_a_confirmation_has_spent_are_compared_on(job):
    job.run("RULE billing")

    found = job.project.json("compare", "baseline", "best", "--yes")

    assert (found["verdict"], found["count"]) == ("better", 60)
    assert any(note.startswith("30 of these 60 cases were tuned on") for note in found["notes"])


@pytest.mark.slow
def test_two_models_answer_the_same_prompt(job):
    job.server.script = lambda call: {"label": truth(call.user) if call.body["model"] == "large" else "bug"}
    large = job.server.table("large", more="usd_per_mtok = { input = 10.0, output = 40.0 }")
    job.project.write({"keepgain.toml": job.project.read("keepgain.toml") + large.replace("scripted", "large")})

    found = job.project.json("compare", "large", "target", "--yes", "-n", "18")

    assert (found["verdict"], found["count"], found["a"]["score"]) == ("worse", 18, 1)
    assert found["a"]["usd"] == pytest.approx(10 * found["b"]["usd"], rel=0.2)
    assert [call.body["model"] for call in job.server.calls].count("large") == 18


@pytest.mark.slow
def test_a_kill_repeats_no_call(job):
    project, killed = job.project, threading.Event()

    def script(call):
        if call.n == 25:
            os.killpg(process.pid, signal.SIGKILL)
            killed.set()
        return classify(call)

    job.server.script = script
    process = project.spawn("compare", "better.txt", "--yes")
    assert killed.wait(60)
    process.wait()
    project.write({"unrelated.txt": "a new file is no reason to pay again"})

    assert "is unknown" in project.run("compare", "better.txt", status=2).text
    found = project.json("compare", "better.txt", "--yes")

    requests = [(call.system, call.user) for call in job.server.calls]
    assert len(requests) == len(set(requests))
    assert (found["verdict"], found["spend"]["calls"]) == ("better", 60)
    assert any("lost on the way" in note for note in found["notes"])
    assert found["count"] < 30


@pytest.mark.slow
def test_the_cap_holds_and_a_higher_one_goes_on(job):
    project = job.project
    assert "Raise it with --calls" in project.run("compare", "better.txt", "-y", "--calls", "50", status=2).text
    assert not job.server.calls
    job.server.script = lambda call: Say(classify(call), usage=(50, 1000))

    stopped = project.run("compare", "better.txt", "-y", "--usd", "0.15", status=3)

    assert "Raise the cap with --usd" in stopped.text
    assert 0.1 < job.server.usd() <= 0.15
    assert project.json("compare", "better.txt", "-y", "--usd", "1")["verdict"] == "better"
    assert len(job.server.calls) == 60


@pytest.mark.slow
def test_a_text_file_stands_for_a_string_in_the_app_and_a_revision_for_itself(job):
    project = job.project
    study = project.read("keepgain.toml").replace(
        '["prompt.txt"]\n[measure]', '["app.py"]\n[measure]\nprompt = "app.py:SYSTEM"'
    )
    project.write({"keepgain.toml": study, "app.py": 'SYSTEM = "Classify the ticket."\n'}).commit()
    job.server.script = lambda call: classify(call)["label"]

    assert project.json("eval", "better.txt", "-y", "-n", "9")["score"] == 1
    assert {call.system for call in job.server.calls} == {BETTER.rstrip()}
    project.write({"app.py": 'SYSTEM = "Classify the ticket. RULE billing"\n'})
    assert project.json("compare", "-y")["gain"] == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.slow
def test_a_program_costs_nothing_and_a_broken_must_have_makes_b_worse(project):
    rows = [ticket(n, vital="yes" if n == 1 else "") for n in range(40)]
    answer = "read a n rest; case $((n % 3)) in 0) echo {};; 1) echo {};; 2) echo {};; esac\n".format
    with Server() as server:
        base = 'input = "text"\nexpected = "label"\ncommand = "sh app.sh"\nmust_have = "vital"\n'
        Job(project, server).study(rows, base=base)
    project.write({"app.sh": answer("bug", "bug", "bug")}).commit().write(
        {"app.sh": answer("billing", "billing", "delivery")}
    )

    found = project.json("compare")

    assert (found["verdict"], found["spend"]["calls"]) == ("worse", 0)
    assert found["gain"] > 0.2
    assert "it breaks 1 must-have case" in found["objection"]


@pytest.mark.slow
def test_unusable_answers_count_as_wrong_and_all_unusable_stop_early(job):
    def script(call):
        is_cut = "RULE" in call.system and truth(call.user) != "bug"
        return Say("", ending="cut") if is_cut else {"label": truth(call.user)}

    job.server.script = script
    found = job.project.json("compare", "better.txt", "-y")
    assert (found["verdict"], found["count"]) == ("worse", 30)

    job.server.script, before = lambda call: Say("", ending="cut"), len(job.server.calls)
    assert "gave no usable answer" in job.project.run("eval", "-y", status=1).text
    assert len(job.server.calls) - before == 16


@pytest.mark.slow
def test_markdown_keeps_a_cases_text_as_text(job):
    rows = [ticket(n) | {"text": f"Ticket {n} | <img src=x> @someone \x1b[2J"} for n in range(30)]
    job.study(rows, model=PRICED)

    page = job.project.run("compare", "better.txt", "-y", "--markdown").stdout

    assert "Ticket" in page
    assert not any(raw in page for raw in (" <img", "@someone", "\x1b"))
    assert (
        len({line.replace("\\|", "").count("|") for line in page.partition("<details>")[2].splitlines() if "|" in line})
        == 1
    )


@pytest.mark.slow
def test_a_programs_calls_go_to_each_model_and_changed_code_needs_a_new_yes(job):
    app = """
        import json, os, sys, urllib.request
        body = {"model": "any", "messages": [{"role": "user", "content": sys.stdin.read()}]}
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
    """
    job.server.script = lambda call: truth(call.user) if call.body["model"] == "large" else "bug"
    large = job.server.table("large").replace("scripted", "large")
    job.study(measure='command = "python -S app.py"', more=large, model=PRICED).project.write({"app.py": app})

    found = job.project.json("compare", "large", "-y", "-n", "3")

    assert (found["a"]["score"], found["b"]["score"]) == (pytest.approx(1 / 3), 1)
    assert (found["verdict"], found["spend"]["calls"]) == ("unclear", 6)
    job.project.write({"app.py": f"{job.project.read('app.py')}print()\n"})
    assert "not a yes" in job.project.run("compare", "large", "-n", "3", status=2).text
