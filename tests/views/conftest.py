"""Two real runs, made once and copied for each test: one of a command, and one of cases."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import programs, reported
from support.project import Project
from support.server import Server

import keepgain

HOSTILE = '=1+1 <img src=x onerror="window.owned=1"></script> | [a](http://x.example) @owner'
COMMAND = {
    "keepgain.toml": """
        goal = "Lower <b>the</b> cost"
        editable = ["cost.txt"]
        [measure]
        command = "sh bench.sh"
        metric = "cost"
        direction = "lower"
        min_gain = "5%"
        [[checks]]
        command = "! grep -q cheat cost.txt"
        [proposer]
        kind = "command"
        command = "sh propose.sh"
        [budget]
        experiments = 6
        usd = 2
        deadline = "2099-01-01T12:00:00+00:00"
        [sandbox]
        mode = "off"
        """,
    "cost.txt": "100\n",
    "bench.sh": """
        grep -q crash cost.txt && { cat hostile.txt; exit 3; }
        echo "METRIC cost=$(head -1 cost.txt) ms"
        """,
    "hostile.txt": HOSTILE + "\n",
    "propose.sh": """
        case $KEEPGAIN_EXPERIMENT in
          1) echo 80 > cost.txt; echo "first gain";;
          2) (echo 90; cat hostile.txt) > cost.txt; cat hostile.txt;;
          3) echo crash > cost.txt; echo "break it";;
          4) printf '1\\ncheat\\n' > cost.txt; echo "skip the work";;
          5) echo 79 > cost.txt; echo "a hair";;
          6) echo 40 > cost.txt; echo "halve it";;
        esac
        """,
}
CASES = """
editable = ["prompt.txt"]
[measure]
cases = "cases.csv"
input = "text"
expected = "label"
model = "target"
development = 12
validation = 20
heldout = 28
[proposer]
kind = "command"
command = "echo 'Rule '$KEEPGAIN_EXPERIMENT >> prompt.txt; echo add a rule"
[budget]
experiments = 2
[sandbox]
mode = "off"
"""


def _made(factory, name, make):
    project = Project(factory.mktemp(name) / "project")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEEPGAIN_SCRATCH", str(factory.mktemp("scratch")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        make(project)
    return project


def _copy(made, tmp_path):
    project = Project(shutil.copytree(made.root, tmp_path / "copy", symlinks=True))
    project.state = project.root / ".keepgain/default"
    (project.ledger,) = project.state.glob("ledgers/*.jsonl")
    project.printed, project.hostile = made.printed, HOSTILE
    return project


@pytest.fixture(scope="session")
def _command_run(tmp_path_factory):
    def make(project):
        project.printed = project.write(COMMAND).commit().run("run", "--yes").stdout

    return _made(tmp_path_factory, "command", make)


@pytest.fixture(scope="session")
def _case_run(tmp_path_factory):
    def answer(call):
        """Always says `bug` until the prompt has its second rule."""
        return {"label": "billing" if "Rule 2" in call.system and "invoice" in call.user else "bug"}

    def make(project):
        kinds = [("invoice", "billing")] * 3 + [("crash", "bug")]
        rows = [f"<i>{kinds[n % 4][0]}</i> number {n * 7919:x} {n},{kinds[n % 4][1]}\n" for n in range(60)]
        with Server(answer) as server:
            project.write({"keepgain.toml": CASES + server.table(), "prompt.txt": "Sort the messages.\n"})
            project.write({"cases.csv": "text,label\n" + "".join(rows)})
            project.printed = project.commit().run("run", "--yes").stdout

    return _made(tmp_path_factory, "cases", make)


def _rubric_run(factory, *endings):
    def make(project):
        with Server() as server:
            reported.rubric_study(project, server)
            prompts = [reported.PROMPT.replace("curtly", ending) for ending in endings]
            keepgain.run(project.root, proposer=reported.rewriting(*prompts))

    return _made(factory, "rubric", make)


@pytest.fixture(scope="session")
def ran_rubric(tmp_path_factory):
    """Not to be changed, like the next two."""
    return _rubric_run(tmp_path_factory, "curtly and offer money", "warmly, name the order and thank them")


@pytest.fixture(scope="session")
def ran_blocked(tmp_path_factory):
    return _rubric_run(tmp_path_factory, "and name the order, thank them and offer money")


@pytest.fixture(scope="session")
def ran_program(tmp_path_factory):
    def grade(case, answer):
        return (1.0, "") if answer == case.expected else (0.0, f"not {case.expected} {reported.HOSTILE}")

    def make(project):
        with Server(programs.two_steps) as server:
            job = programs.Program(project, server).write(sizes="development = 6\nvalidation = 9\nheldout = 9\n")
            job.run("RULE billing", target=programs.app, grader=grade)

    return _made(tmp_path_factory, "program", make)


@pytest.fixture
def ran(_command_run, tmp_path):
    return _copy(_command_run, tmp_path)


@pytest.fixture
def ran_cases(_case_run, tmp_path):
    return _copy(_case_run, tmp_path)
