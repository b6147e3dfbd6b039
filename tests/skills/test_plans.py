"""The plan: its file, its imports, and a model writing it."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.server import Drop, Fail
from support.skills import HEAD, World, study

from keepgain.errors import InputError
from keepgain.skills.imports import imported
from keepgain.skills.plan import SkillPlan, load_plan, matches, save_plan
from keepgain.skills.target import Skill

STORED = Path(__file__).resolve().parents[1] / "fixtures" / "formats" / "skill-plan-v1.json"
RULES = [f"Always do step {word}." for word in "abcdef"] + [f"Prefer style {word}." for word in "vwxyz"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_stored_plan_opens_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "plan.json").write_bytes(STORED.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    plan = load_plan(tmp_path / "plan.json")
    assert [item.id for item in plan.items] == ["case_01", "trigger_1", "test_01"]
    assert plan.cases[0].files == {"a.txt": "Café"}
    save_plan(plan, tmp_path / "again.json")
    assert load_plan(tmp_path / "again.json").fingerprint == load_plan(STORED).fingerprint
    assert plan.fingerprint == "e42bdbfd3e34bd02e8599b6c36a6aa708c4814499dbce571fab113a83cbc9c91"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "Upgrade keepgain"),
        ('"must_pass": true}', '"must_pass": true,}', "line 12: not valid JSON"),
        ('"must_pass"', '"mustpass"', "`tests` #1, `mustpass`: no such key"),
        ('"trigger_1"', '"case_01"', "two cases or tests have the id 'case_01'"),
        ('["greets", ', '["waves", ', "names the check 'waves'"),
        ('["in.xml"]', '["../in.xml"]', "stays inside the skill"),
        ('"a.txt"', '"/tmp/a.txt"', "stays inside the skill"),
        ('"a.txt": "Café"', '"a": "", "a/b": ""', "both a file and a folder"),
        ('"!!"', '"("', "not a regular expression"),
        ('"forbids": true', '"forbids": true, "forbids": false', "'forbids' twice"),
    ],
)
def test_a_faulty_plan_says_where(tmp_path, old, new, message):
    (tmp_path / "plan.json").write_text(STORED.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message):
        load_plan(tmp_path / "plan.json")


def test_output_is_matched_as_text_unless_it_is_plainly_a_pattern():
    assert matches("a.b", "a.b") and matches(r"^\d+ rows$", "x\n12 rows\n") and matches("bad|wrong", "wrong")
    assert not matches("a.b", "axb") and not matches("[error]", "rose") and not matches("^(", "x")


def skill_with(**files):
    encoded = {f"evals/{name}.json": json.dumps(value).encode() for name, value in files.items()}
    return Skill("notes", {"SKILL.md": HEAD.encode(), **encoded})


def test_evals_are_imported_under_each_of_their_spellings_and_only_once():
    evals = [
        {
            "id": 1,
            "prompt": "One",
            "expected_output": "A list",
            "files": ["evals/a.csv"],
            "expectations": ["Has a title"],
        },
        {"id": 2, "prompt": "Two", "assertions": [{"text": "Has a title"}, "Does not shout"]},
        {"id": 3, "prompt": "Three", "expected_output": "A table"},
    ]
    skill = skill_with(
        evals={"skill_name": "notes", "evals": evals}, q=[{"query": "Memo", "should_trigger": False}], x=[1]
    )
    plan = imported(skill, SkillPlan())
    assert [(case.id, case.checks) for case in plan.cases] == [
        ("eval_1", ["has_a_title"]),
        ("eval_2", ["has_a_title", "does_not_shout"]),
        ("eval_3", ["a_table"]),
    ]
    assert [check.forbids for check in plan.checks] == [False, True, False]
    assert plan.cases[0].input_files == ["evals/a.csv"] and plan.triggers[0].should_trigger is False
    assert imported(skill, plan) == plan


def test_a_skills_own_suite_is_its_most_trusted_test():
    skill = Skill("a", {"a.py": b"", "tests/test_a.py": b"class A(unittest.TestCase): ..."})
    (suite,) = imported(skill, SkillPlan()).tests
    assert (suite.source, suite.command, suite.must_pass) == ("project", "python3 -m unittest discover -s tests", True)


KEYS = st.sampled_from(["id", "prompt", "query", "should_trigger", "command", "files", "assertions", "text", "evals"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=4), max_size=2))
def test_any_evals_file_gives_a_valid_plan_or_a_message(entries):
    try:
        plan = imported(skill_with(evals={"evals": entries}), SkillPlan())
    except InputError as error:
        assert "evals/evals.json" in str(error)
    else:
        assert SkillPlan.model_validate(plan.model_dump()) == plan


def planner(call):
    (wanted,) = call.schema["properties"]
    if wanted == "checks":
        rules = [*RULES, "Always invent a rule."]
        drafts = [{"id": f"r{n}", "source_rule": rule, "text": f"It keeps rule {n}."} for n, rule in enumerate(rules)]
        drafts.append({"id": "twin", "source_rule": "do step b", "text": "It keeps rule 0!"})
        return {"checks": [draft | {"forbids": False, "always": True, "literal": ""} for draft in drafts]}
    if wanted == "cases":
        every = call.schema["properties"]["cases"]["items"]["properties"]["checks"]["items"]["enum"]
        prompts = ["The same request", *(f"Request {call.n} of kind {'x' * n}" for n in range(1, 9))]
        return {
            "cases": [
                {"prompt": p, "files": [], "checks": every * (n % 2), "high_impact": False}
                for n, p in enumerate(prompts)
            ]
        }
    if wanted in ("outcomes", "triggers"):
        return {wanted: []}
    rest = {
        "files": [],
        "expected_exit_code": 0,
        "stdout_must_match": [],
        "stderr_must_not_match": [],
        "must_pass": False,
    }
    commands = ["sudo sh run.sh", "ls", *(f"sh run.sh {call.n} {n}" for n in range(8))]
    return {"tests": [{"command": command, **rest} for command in commands]}


def test_init_gives_a_skill_with_no_tests_a_study_and_a_plan(project):
    body = "\n".join(f"- {rule}" for rule in RULES) + "\n\nRun `sudo git gc --quiet`.\n"
    project.write({"my notes/SKILL.md": HEAD + body, "my notes/run.sh": "echo\n"})
    with World(planner=planner) as world:
        env = world.env | {"OPENAI_API_KEY": "unused"}
        done = project.run("init", "my notes", "--model", "openai:gpt-6-luna", "--fast", stdin="yes\n", env=env)
        checked = project.run("check", env=env)
    assert "at most 21 calls and $" in done.stderr and "Left out 1 check" in done.stdout
    config = tomllib.loads(project.read("keepgain.toml"))
    assert (config["budget"]["experiments"], config["budget"]["plateau"], config["referee"]["review"]) == (3, 2, True)
    assert '# tools = ["git"]' in project.read("keepgain.toml")

    plan = load_plan(project.root / "keepgain.plan.json")
    assert [check.must_have for check in plan.checks] == [True] * 6 + [False] * 5
    assert plan.checks[0].source_rule == ["Always do step a.", "do step b"]
    sizes = {
        tuple(sum(c.must_have == must for c in plan.checks_of(case)) for must in (True, False)) for case in plan.cases
    }
    assert sizes == {(3, 2), (5, 4)}
    assert len({case.prompt for case in plan.cases}) == len(plan.tests) == 24
    assert {item.source for item in plan.items} == {"model-labelled"}
    assert all(test.command.startswith("sh run.sh") for test in plan.tests)
    assert len(list(project.root.glob(".keepgain/default/calls/plan-*/*attempt*"))) == len(world.calls) == 14
    assert "12 development, 12 validation, 24 held-out" in checked.stdout and plan.tests[-1].command in checked.stdout


@pytest.mark.slow
def test_writing_a_plan_needs_a_yes_keeps_to_the_ceiling_and_pays_for_nothing_twice(project):
    with World(planner=lambda call: Drop() if call.n == 2 else planner(call)) as world:
        project.write(
            {"notes/SKILL.md": HEAD + "\n\n".join(RULES), "keepgain.toml": study(world, rest="budget.calls = 4")}
        )
        project.run("skill", "plan", stdin="no\n", status=2)
        assert world.calls == []
        assert "`keepgain skill plan` again" in project.run("skill", "plan", "--yes", status=3).stderr
        done = project.run("skill", "plan", stdin="yes\n")
    assert "writes off 1 earlier call" in done.stderr and "Raise `budget.calls`" in done.stdout
    assert len(world.calls) == 4 and len(load_plan(project.root / "keepgain.plan.json").cases) == 17


def test_a_planner_that_writes_no_json_still_gives_a_simple_plan(project):
    with World(planner=lambda call: f"Here you are:\n1. Write me note number {call.n}, please.\n") as world:
        project.write(
            {"notes/SKILL.md": HEAD + "Hello. Never shout. You should sign.\n", "keepgain.toml": study(world)}
        )
        done = project.run("skill", "plan", "--more", "2", "--yes")
    plan = load_plan(project.root / "keepgain.plan.json")
    assert [(c.source_rule, c.must_have, c.forbids) for c in plan.checks] == [
        (["Never shout."], True, True),
        (["You should sign."], False, False),
    ]
    assert [case.prompt for case in plan.cases] == [f"Write me note number {n}, please." for n in (3, 4)]
    assert "no usable check" in done.stdout


def test_install_puts_keepgains_own_skill_where_an_agent_looks(project, tmp_path):
    project.run("skill", "install", "--agent", "claude", "--user", "--force", env={"HOME": str(tmp_path)})
    (installed,) = tmp_path.glob(".claude/skills/*/SKILL.md")
    assert "keepgain" in installed.read_text() and not list(project.root.iterdir())


def test_a_skill_too_long_for_the_model_is_named_as_such(project):
    with World(planner=lambda call: Fail(400, "context_length_exceeded", "prompt is too long")) as world:
        project.write({"notes/SKILL.md": HEAD + "\n\n".join(RULES), "keepgain.toml": study(world)})
        told = project.run("skill", "plan", "--yes", status=2).stderr
    assert "the skill does not fit its context" in told
    assert "max_output_tokens" not in told
