"""Checks that a planner draws from a tool's manual, and the models that `init` names for a skill."""

import re
import tomllib

import pytest
from support.skills import HEAD

from keepgain.skills.plan import SkillPlan
from keepgain.skills.planner import Planner
from keepgain.skills.target import Skill


def planner_with(*drafts):
    class Model:
        long_answer_cap = 1000

    skill = Skill("notes", {"SKILL.md": f"{HEAD}Open the file once.".encode()})
    planner = Planner(Model(), skill, SkillPlan(), has_tools=False)
    for draft in drafts:
        assert planner._admit_check({"source_rule": "Open the file once", "must_have": False, **draft})
    return planner


def test_a_literal_keeps_the_space_that_tells_it_from_a_longer_word():
    (check,) = planner_with({"text": "It shows one.", "literal": "trace action "}).plan.checks
    assert re.search(check.regex, "trace action 3") and not re.search(check.regex, "trace actions")


def test_a_case_gets_no_prohibition_that_the_planner_left_out_of_it():
    planner = planner_with(
        {"id": "opens", "text": "The reply opens the archive."},
        {"id": "not_again", "text": "No file is named.", "forbids": True},
    )
    for prompt, named in (("Open a.zip", ["opens"]), ("What now?", [])):
        assert planner._admit_case(planner.plan.checks, {"prompt": prompt, "checks": named})
    assert [case.checks for case in planner.plan.cases] == [["opens"], ["not_again"]]


@pytest.mark.slow
def test_init_takes_a_judge_who_also_writes_the_patches(project):
    project.write({"notes/SKILL.md": HEAD + "Run `git status --short`.\n"})
    flags = ["--model", "local:small", "--judge", "anthropic:claude-haiku-5-5"]
    env = {"ANTHROPIC_API_KEY": ""}
    done = project.run("init", "notes", *flags, env=env, status=2)  # it stops before the plan, for want of a key
    study = tomllib.loads(project.read("keepgain.toml"))
    assert (study["measure"]["model"], study["measure"]["judge"]) == tuple(flags[1::2])
    assert study["proposer"]["model"] == flags[3]
    assert "gives to git are not verified" in done.stdout and "ANTHROPIC_API_KEY" in done.stderr
