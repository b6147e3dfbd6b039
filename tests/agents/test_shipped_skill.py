import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer
from studies import make

from keepgain.cli.app import app
from keepgain.errors import InputError
from keepgain.skills import install
from keepgain.study.schema import Study

TEXT = "".join(path.read_text() for path in sorted(install.SHIPPED.rglob("*.md")))


def test_it_installs_where_agents_look_and_is_valid(project):
    project.run("skill", "install")
    for place in (".claude", ".agents"):
        subprocess.run(["agentskills", "validate", project.root / place / "skills/keepgain"], check=True)
        assert (project.root / place / "skills/keepgain/references/study.md").is_file()


def test_hermes_has_its_own_place_at_home(home):
    assert install.install(["hermes"], home) == [home / ".hermes/skills/keepgain/SKILL.md"]
    with pytest.raises(InputError, match="no agent"):
        install.install(["other"], home)


def test_an_older_copy_is_replaced_and_an_edited_one_is_not(project, monkeypatch):
    project.write({"old/keepgain/SKILL.md": "old"})
    with monkeypatch.context() as patch:
        patch.setattr(install, "SHIPPED", project.root / "old/keepgain")
        (file,) = install.install(["codex"], project.root)
    install.install(["codex"], project.root)
    assert file.read_text() != "old"
    file.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        install.install([], project.root)
    assert file.read_text() == "mine"
    install.install([], project.root, force=True)
    assert file.read_text() != "mine"


def test_its_commands_and_study_file_are_real():
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"`keepgain (\w+)([^`]*)`", TEXT):
        options = {"--help", *(option for parameter in commands[name].params for option in parameter.opts)}
        assert set(re.findall(r" (--?\w+)", rest)) <= options
    page = (install.SHIPPED / "references/study.md").read_text()
    Study.model_validate(tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]))


@pytest.mark.slow
def test_an_agent_can_resume_from_status_alone(project):
    make(project).run("start", "--yes")
    status = project.status()
    assert (status["state"], status["stop"]) == ("waiting", None)
    assert "Lower the cost" in Path(status["brief"]).read_text()
    Path(status["workdir"], "src/a.txt").write_text("1\n")
    project.run("try", "-m", "shrink a")
    assert (project.status()["state"], project.status()["stop"]) == ("waiting", "experiments")
    assert project.json("finish")["outcome"]["verdict"] == "confirmed"
