"""Shipping a prompt: held-out cases are spent again only if what they measure has changed."""

import pytest
from support.server import Server
from support.tickets import MEASURE, Job, as_csv, classify, tickets

pytestmark = pytest.mark.slow
RULES = "RULE billing", "RULE delivery"
ADDING = """
[proposer]
kind = "command"
command = "sh add.sh"
[budget]
experiments = 2
[sandbox]
mode = "off"
"""
APP = '''\
SYSTEM = """Classify the ticket.
"""


def log(text):
    print(text)
'''


@pytest.fixture
def job(project):
    with Server(classify) as server:
        yield Job(project, server)


def asked(calls):
    return {call.user for call in calls}


def test_a_readme_costs_no_call_and_a_drop_is_confirmed_on_cases_that_no_run_has_used(job):
    project = job.study(tickets(60)).project.commit()
    assert job.run(*RULES).outcome.verdict == "confirmed"
    used, calls = asked(job.server.calls), len(job.server.calls)
    project.write({"README.md": "hello\n", "other.py": "print()\n"}).git("add", "README.md", "other.py")
    project.git("commit", "-m", "more")
    project.run("promote", "--branch", "both")
    assert project.git("show", "both:prompt.txt").split("\n")[1:] == list(RULES) and len(job.server.calls) == calls

    project.run("drop", 1, "-m", "billing is being renamed")
    assert "--unconfirmed" in project.run("promote", "--yes", status=3).stderr
    project.write({"cases.csv": as_csv(tickets(100))})
    assert "Confirm these keeps?" in project.run("promote", stdin="no\n", status=2).stderr
    assert len(job.server.calls) == calls
    project.run("promote", "--yes")

    again = job.server.calls[calls:]
    assert len(asked(again)) >= 30 and asked(again).isdisjoint(used)
    assert project.read("prompt.txt") == "Classify the ticket.\nRULE delivery\n"
    status = project.status()
    assert status["outcome"]["verdict"] == "confirmed" and status["spend"]["calls"] == len(again)
    project.run("verify")
    project.run("report", "--output", "../report.html")


def test_a_set_that_was_promoted_unconfirmed_uses_up_no_case(job):
    project = job.study(tickets(60)).project
    job.run(*RULES)
    calls, record = len(job.server.calls), project.read("keepgain-exposure.json")
    project.run("promote", "--only", "2", "--unconfirmed", "--yes")
    assert project.read("prompt.txt") == "Classify the ticket.\nRULE delivery\n"
    assert len(job.server.calls) == calls and project.read("keepgain-exposure.json") == record
    project.run("verify")
    project.run("report", "--output", "../report.html")
    project.write({"cases.csv": as_csv(tickets(120))}).run("check")


def test_an_edit_beside_the_prompt_is_merged_and_an_edit_of_the_prompt_is_not(job):
    script = """rule=$(echo billing delivery | cut -d " " -f $KEEPGAIN_EXPERIMENT); """
    script += r"""sed -i 's/^"\{3\}$/RULE '$rule'\n&/' app.py"""
    job.server.script = lambda call: classify(call)["label"]
    project = job.study(tickets(60), base=MEASURE + 'prompt = "app.py:SYSTEM"\n', more=ADDING).project
    study = project.read("keepgain.toml").replace("prompt.txt", "app.py")
    project.write({"app.py": APP, "add.sh": f"{script}; echo add $rule\n", "keepgain.toml": study}).commit()
    assert project.json("run", "--yes")["outcome"]["verdict"] == "confirmed"
    calls = len(job.server.calls)

    project.write({"app.py": APP.replace("Classify", "Sort")}).commit()
    assert "--unconfirmed" in project.run("promote", "--yes", status=3).stderr  # no case is fresh
    project.run("promote", "--unconfirmed", "--branch", "unmeasured")
    assert "(app.py changed)" in project.run("promote", "--yes", status=3).stdout
    project.write({"app.py": APP.replace("print(", "print('log:', ")}).commit()
    project.run("promote", "--yes")

    assert project.read("app.py") == APP.replace("print(", "print('log:', ").replace(
        ".\n", ".\nRULE billing\nRULE delivery\n"
    )
    assert len(job.server.calls) == calls and project.git("status", "--porcelain") == ""
    assert project.git("log", "-2", "--format=%s").split("\n") == [
        "experiment: add delivery",
        "experiment: add billing",
    ]
    project.run("verify")


def test_a_drop_between_tries_replays_the_later_rule_of_a_prompt(job):
    project = job.study(tickets(60)).project
    workdir = project.json("start", "--yes")["workdir"]
    prompt = project.root / workdir / "prompt.txt"
    for rule in ("RULE billing applies to whatever mentions money", "RULE delivery"):
        prompt.write_text(f"{prompt.read_text()}{rule}\n")
        assert project.json("try", "-m", rule)["verdict"] == "keep"
    assert project.status()["stop"] == "perfect"
    project.run("drop", 1, "-m", "too broad")
    assert prompt.read_text() == "Classify the ticket.\nRULE delivery\n"
    prompt.write_text(f"{prompt.read_text()}RULE billing applies to  whatever mentions money\n")
    assert "too broad" in project.json("try", "-m", "again")["reason"]
    assert project.json("finish")["outcome"]["best"] == pytest.approx(2 / 3, abs=0.05)
    project.run("verify")
