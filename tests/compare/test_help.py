import re

import typer

from keepgain.cli.app import app


def test_help_lists_every_command_once_and_a_newcomers_five_first(project):
    text = project.run("--help").stdout
    listed = re.findall(r"^  ([a-z]+)  +\S", text.partition("Start here:")[2], re.MULTILINE)

    commands = typer.main.get_command(app).commands
    visible = [name for name, command in commands.items() if not command.hidden]
    assert sorted(listed) == sorted(visible), "give each command one group in cli/groups.py"
    assert listed[:5] == ["demo", "init", "run", "status", "promote"]
    assert "..." not in text.partition("Start here:")[2]
