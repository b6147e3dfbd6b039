"""What is shown must be of use to the owner: no branch that they lack, and commands that work as printed."""

import pytest
from support.server import Server
from support.skills import HEAD, plan

STUDY = """
editable = ["cost.txt"]
measure = { command = "cat cost.txt", metric = "cost", direction = "lower" }
proposer = { kind = "command", command = "echo cost=5 > cost.txt; echo halve it" }
budget.experiments = 1
sandbox.mode = "off"
"""


@pytest.mark.slow
def test_a_plain_folder_is_shown_no_branch(project):
    project.write({"keepgain.toml": STUDY, "cost.txt": "cost=10\n"})
    closing = project.run("run", "--yes").stdout.partition("Confirmed gain")[2]
    assert "keepgain promote" in closing and "Branch" not in closing
    for view in ("status", "summary", "report --markdown", "report --output -", "export experiments.md"):
        assert "autoresearch/" not in project.run(*view.split()).stdout, view


def test_a_repository_is_shown_its_branch(ran):
    assert "Branch   autoresearch/" in ran.printed.partition("Confirmed gain")[2]
    assert "autoresearch/" in ran.run("status").stdout


def test_the_next_command_names_a_study_that_is_not_the_nearest(project):
    project.write({"my study.toml": STUDY, "cost.txt": "cost=10\n"})
    assert "Next: keepgain run --study 'my study.toml'" in project.run("check", "--study", "my study.toml").stdout
    started = project.run("start", "--yes", "--study", "my study.toml").stdout
    assert "keepgain finish --study 'my study.toml'  (1 experiment left)" in started


@pytest.mark.parametrize("what", [[], ["skill-run"]])
def test_several_exports_are_not_written_to_a_folder_named_dash(ran, what):
    assert "Only one file" in ran.run("export", *what, "--output", "-", status=2).stderr
    assert not (ran.root / "-").exists()


@pytest.mark.slow
def test_a_skill_with_a_key_in_its_env_file_is_ready_after_init(project):
    project.write({"notes/SKILL.md": HEAD + "1. Greet.\n", "notes/.env": "API_KEY=q7Zk2vX9mR4tWb8L\n"})
    with Server() as server:
        env = server.env | {"OPENAI_API_KEY": "unused"}
        refused = project.run("init", "notes", stdin="no\n", env=env, status=2)
        assert ".env:1" in refused.stdout and "\n`keepgain skill plan` tries again" in refused.stderr
        project.write({"keepgain.plan.json": plan()})
        assert "The study is ready" in project.run("check", env=env).stdout
    assert not server.calls
