"""A model far too small for the job must still end in a clear verdict."""

import os
from importlib.util import find_spec

import pytest
from support.skills import outcome_of

from keepgain.skills.plan import SkillCheck, load_plan, save_plan

SKILL = """
---
name: thanks
description: Writes a one-line thank-you note.
---
Write a thank-you note of one sentence. Always say thank you. You should end with the word Cheers.
"""
STUDY = """
editable = ["thanks/SKILL.md"]
measure = { skill = "thanks", model = "tiny" }
proposer = { kind = "model" }
budget = { experiments = 1, calls = 80 }
brief = { max_chars = 2000 }
models.tiny = { api = "local", name = "HuggingFaceTB/SmolLM2-135M-Instruct", max_output_tokens = 64 }
"""


@pytest.mark.slow
def test_plan_judge_and_patch_on_a_real_tiny_model(project):
    if not find_spec("torch") and not os.environ.get("CI"):
        pytest.skip("the `local` extra is not installed")
    project.write({"thanks/SKILL.md": SKILL, "keepgain.toml": STUDY})
    planned = project.run("skill", "plan", "--more", "4", "--yes", timeout=1500)
    plan = load_plan(project.root / "keepgain.plan.json")
    assert plan.cases and all(rule in SKILL for check in plan.checks for rule in check.source_rule)
    # So small a judge may pass anything. A check that fails by pattern makes sure that a patch is asked for.
    plan.checks.append(SkillCheck(id="dated", text="It has a date.", regex=r"\d{4}-\d\d-\d\d"))
    for case in plan.cases:
        case.checks.append("dated")
    save_plan(plan, project.root / "keepgain.plan.json")
    done = project.run("run", "--yes", timeout=1500, status=None)
    print(planned.text, done.text)  # shown with -s
    status, outcome = project.status(), outcome_of(project)
    assert status["state"] == "finished" and status["spend"]["by_role"]["judge"]["calls"] > 0
    assert status["spend"]["by_role"]["proposer"]["calls"] > 0 and status["experiments"][0]["verdict"]
    assert done.returncode == int(project.verdicts() == ["crash"])  # so small a model may give no usable edit
    assert outcome["verdict"] != "confirmed" and outcome["detail"]["skill"]["confidence"] == "preliminary"
    assert outcome["detail"]["skill"]["recommendation"] in ("needs human review", "benchmark too weak to conclude")
    assert outcome["detail"]["skill"]["recommendation"] in done.stdout
    project.run("verify")
