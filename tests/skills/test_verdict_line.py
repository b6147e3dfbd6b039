"""A higher score does not hide the regression for which a patch was dropped."""

import pytest
from support import skills


@pytest.mark.slow
def test_a_discard_with_a_gain_gives_its_reason(project):
    with skills.World([("swap the step", "notes/SKILL.md", "1. Greet.", "1. Sign. Date. Thank.")]) as world:
        study = skills.study(world, rule="must-have")
        files = {"notes/SKILL.md": f"{skills.HEAD}1. Greet.\n", "keepgain.plan.json": skills.plan(24)}
        printed = project.write(files | {"keepgain.toml": study}).run("run", "--yes").text
    (line,) = (line for line in printed.splitlines() if line.lstrip().startswith("1  discard"))
    assert " +" in line and "a Must-Have regressed: greets" in line
