"""In every state of a run, the step that `status` names works, and the folders that it names are there."""

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from support.climb import edit_study, make, to
from support.server import Drop, Server
from support.tickets import Job, classify, tickets

import keepgain
from keepgain.errors import Blocked, OverBudget
from keepgain.report.status import status_of, status_text
from keepgain.study.place import find_place

pytestmark = pytest.mark.slow


def cut_before(project, name):
    """The run as a kill would have left it."""
    folder = find_place(project.root).state
    ledger = folder.open()
    lines = ledger.path.read_bytes().splitlines(keepends=True)
    end = next((at for at, line in enumerate(lines) if f'"event":"{name}"'.encode() in line), None)
    ledger.path.write_bytes(b"".join(lines[:end]))
    folder.result(ledger.state.id).unlink()
    folder.pending.write_text(f'{{"runId": "{ledger.state.id}"}}')


def confirmed(project, **tables):
    make(project, to(90), **tables)
    with suppress(Blocked):
        keepgain.run(project.root)


def waiting(project):
    make(project, proposer=None, budget={"experiments": 5})
    workdir = Path(keepgain.start(project.root).workdir)
    (workdir / "src/value").write_text("90\n")


def working_folder_is_gone(project):
    waiting(project)
    shutil.rmtree(os.environ["KEEPGAIN_SCRATCH"])


def stopped_while_waiting(project):
    waiting(project)
    project.run("stop")


def interrupted(project):
    confirmed(project)
    cut_before(project, "verdict")


def killed_before_the_result(project):
    confirmed(project)
    cut_before(project, "nothing")


def interrupted_without_its_function(project):
    make(project, proposer=None, budget={"experiments": 1})
    keepgain.run(project.root, proposer=lambda task: str((task.workdir / "src/value").write_text("90\n")))
    cut_before(project, "stop")


def waits_for_review(project):
    confirmed(project, referee={"review": True})


def waits_for_a_yes_to_pay(project):
    confirmed(project, measure={"usd": 1}, budget={"usd": 50})


def main_moved(project):
    confirmed(project)
    project.write({"README.md": "new\n"}).commit()


def main_conflicts(project):
    confirmed(project)
    project.write({"src/value": "95\n"}).commit()


def work_is_in_the_way(project):
    confirmed(project)
    project.write({"src/value": "95\n"})


def only_keep_dropped(project):
    confirmed(project)
    project.run("drop", "1", "-m", "a cheat")


def promoted(project):
    confirmed(project)
    project.run("promote", "--yes")


def promoted_with_no_proposer(project):
    waiting(project)
    keepgain.try_(project.root, hypothesis="lower")
    keepgain.finish(project.root)
    project.run("promote", "--yes")


def take_named_step(project, expected):
    place = find_place(project.root)
    status = status_of(place)
    words = shlex.split(status["next"])[1:]
    assert " ".join(words).startswith(expected) and not status["obstacle"]
    assert all(Path(status[key]).exists() for key in ("workdir", "brief") if status.get(key))
    assert ("Edit in" in status_text(place)) == (expected == "try")
    project.run(*words, stdin="yes\n")


@pytest.mark.parametrize(
    ("arrange", "expected"),
    [
        (waiting, ["try"]),
        (working_folder_is_gone, ["resume", "try"]),
        (stopped_while_waiting, ["finish", "report"]),
        (interrupted, ["resume", "promote"]),
        (killed_before_the_result, ["resume", "promote"]),
        (interrupted_without_its_function, ["finish"]),
        (waits_for_review, ["review", "resume"]),
        (waits_for_a_yes_to_pay, ["resume --yes"]),
        (main_moved, ["promote"]),
        (main_conflicts, ["report"]),
        (work_is_in_the_way, ["promote --branch"]),
        (only_keep_dropped, ["report"]),
        (promoted, ["run"]),
        (promoted_with_no_proposer, ["start"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_named_step_works(project, arrange, expected):
    arrange(project)
    for step in expected:
        take_named_step(project, step)


def require_obstacle(project, words, refused, code):
    status = project.status()
    assert words in status["obstacle"] and status["next"] == "keepgain status"
    assert words in status_text(find_place(project.root))
    project.run(*refused, status=code)


@pytest.mark.parametrize(
    ("arrange", "edit", "words", "step"),
    [
        (waiting, ("lower", "higher"), "`measure`", ["try", "-m", "x"]),
        (interrupted, ("[budget]", "[budget"), "is not valid TOML", ["resume"]),
        (confirmed, ("[budget]", "[bugdet]"), "Did you mean `budget`", ["promote", "--yes"]),
        (promoted, ("[budget]", '[budget]\ndeadline = "2001-01-01T12:00"'), "has passed", ["run", "--yes"]),
    ],
    ids=["judge", "toml", "key", "deadline"],
)
def test_a_mistake_in_the_study_is_named_in_place_of_a_step(project, arrange, edit, words, step):
    arrange(project)
    study = project.read("keepgain.toml")
    project.write({"keepgain.toml": study.replace(*edit)})
    require_obstacle(project, words, step, 2)
    project.write({"keepgain.toml": study})
    take_named_step(project, step[0])


@pytest.fixture
def job(project):
    with Server(classify) as server:
        sizes = "development = 9\nvalidation = 15\nheldout = 15"
        proposer = '[proposer]\nkind = "command"\ncommand = "echo RULE billing RULE delivery >> prompt.txt; echo a"\n'
        more = f'{proposer}[sandbox]\nmode = "off"\n[budget]\nexperiments = 1'
        yield Job(project, server).study(tickets(45), sizes, more, model="concurrency = 1")


def test_an_uncertain_call_comes_first_though_the_run_was_only_killed(job):
    job.server.script = lambda call: Drop() if call.n == 3 else classify(call)
    with pytest.raises(Blocked):
        keepgain.run(job.project.root)
    ledger = find_place(job.project.root).state.open().path
    ledger.write_bytes(b"".join(ledger.read_bytes().splitlines(keepends=True)[:-1]))  # it never got to say so
    assert job.project.status()["state"] == "interrupted"
    take_named_step(job.project, "reconcile")


def test_a_ceiling_in_the_confirmation_and_changed_cases_are_named(job):
    def answer(call):
        if job.state.plan:
            edit_study(job.project, "budget", calls=call.n)
            job.server.script = classify
        return classify(call)

    job.server.script = answer
    with pytest.raises(OverBudget):
        keepgain.run(job.project.root)
    require_obstacle(job.project, "Raise the limit", ["resume"], 3)
    edit_study(job.project, "budget", calls=900)
    cases = job.project.read("cases.csv")
    job.project.write({"cases.csv": cases.replace("billing", "bug")})
    require_obstacle(job.project, "has changed since it began", ["resume"], 2)
    job.project.write({"cases.csv": cases})
    take_named_step(job.project, "resume")
