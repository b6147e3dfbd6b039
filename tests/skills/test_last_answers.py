"""What the report says while a run that kept nothing still gets its answers with no skill."""

import json
import threading

import pytest
from support.skills import HEAD, World, add_step, plan, study


@pytest.mark.slow
def test_a_run_with_nothing_to_confirm_does_not_say_that_it_confirms(project):
    first, page = threading.Lock(), project.root.parent / "page.html"

    def target(call):
        if "Greet" not in call.system and first.acquire(blocking=False):
            project.run("report", "--output", str(page))
        return World.target(None, call)

    cases = json.loads(plan())
    cases["checks"][-1]["outcome"] = True
    with World([add_step("2. Wave.")], target=target) as world:
        files = {"keepgain.plan.json": json.dumps(cases), "notes/SKILL.md": HEAD + "1. Greet.\n"}
        project.write(files | {"keepgain.toml": study(world)}).commit().run("run", "--yes")
    text = page.read_text()
    assert "Finishing, with nothing to confirm" in text and "not known yet" in text and "Confirming:" not in text
