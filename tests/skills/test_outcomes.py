"""Checks of a task's outcome, and checks that cannot be met by a claim."""

import json
import re

import pytest
from support.skills import HEAD, World, add_step, checks_in, decisions_of, outcome_of, study, transcript_of

from keepgain.errors import InputError
from keepgain.skills.plan import SkillPlan, load_plan, validated

WRONG, RIGHT = "1. Always divide bytes by 1000.", "1. Always divide bytes by 1024."
GOOD = "2. NO ANSWER WITHOUT ITS UNIT"
SAVE = "Save every result to results.txt."
ASK = "If the size is unclear, ask, and wait for the answer."
SKILL = f"---\nname: sizes\ndescription: Converts file sizes.\n---\n{WRONG}\n{GOOD}\n\n{SAVE}\n{ASK}\n"


def rule(name, source, text, **more):
    flags = {"must_have": True, "action": False, "possible": True, "forbids": False, "always": True, "literal": ""}
    return {"id": name, "source_rule": source, "text": text, **flags, **more}


def planner(call, at_fault="skill"):
    """It does each sum itself, and notices that the skill's first rule gives another result."""
    (wanted,) = call.schema["properties"]
    if wanted == "checks":
        return {
            "checks": [
                rule("divides", WRONG[3:], "The reply holds `by 1000`."),
                rule("unit", GOOD[3:], "The reply holds `KiB`."),
                rule("saves", SAVE, "The result is saved.", action=True),
                rule("asks", ASK, "The reply uses the user's answer.", possible=False),
            ]
        }
    if wanted == "cases":
        prompts = [f"How many KiB are {1024 * (100 * call.n + n)} bytes?" for n in range(8)]
        return {
            "cases": [{"prompt": p, "files": [], "checks": ["divides", "unit"], "high_impact": False} for p in prompts]
        }
    if wanted == "outcomes":
        tasks = re.findall(r"## (\w+)\n\nHow many KiB are (\d+)", call.user)
        drafts = [{"case": case, "text": f"The reply holds `is {int(size) // 1024}.`"} for case, size in tasks]
        return {"outcomes": [draft | {"forbids": False, "action": False} for draft in drafts]}
    if wanted == "conflicts":
        found = {"rules": ["divides"], "why": "A KiB has 1024 bytes.", "at_fault": at_fault}
        return {"conflicts": [{"outcome": name, **found} for name in re.findall(r"outcome check (\w+)", call.user)]}
    queries = [(f"size{call.n}x{n} in kibibytes" if n < 6 else f"shoe size{call.n}x{n}", n < 6) for n in range(10)]
    return {"triggers": [{"query": query, "should_trigger": wanted} for query, wanted in queries]}


def converter(call):
    """It obeys the skill to the letter."""
    if call.labels:
        return {"label": call.labels["shoe" in call.user]}
    by = int((re.findall(r"by (\d+)", call.system) or [1000])[0])
    unit = " That is in KiB." if "UNIT" in call.system else ""
    return f"Divided by {by}, it is {int(re.search('[0-9]+', call.user)[0]) // by}.{unit}"


def literal_judge(call):
    verdicts = []
    for check, text in checks_in(call):
        wanted = (re.findall("`(.*)`", text) or ["I saved"])[0]
        found = wanted in transcript_of(call)
        verdicts.append({"id": check, "evidence": wanted * found, "result": found != ("does not" in text)})
    return {"checks": verdicts}


@pytest.mark.slow
def test_a_wrong_rule_that_is_obeyed_is_mended_and_a_good_one_is_not_lost_with_it(project):
    patches = [
        ("mend the divisor, and drop the unit", "sizes/SKILL.md", f"{WRONG}\n{GOOD}", RIGHT),
        ("mend the divisor", "sizes/SKILL.md", WRONG, RIGHT),
    ]
    project.write({"sizes/SKILL.md": SKILL})
    with World(patches, planner=planner, target=converter, judge=literal_judge) as world:
        env = world.env | {"OPENAI_API_KEY": "unused"}
        planned = project.run("init", "sizes", "--model", "openai:gpt-6-luna", "--yes", env=env)
        done = project.run("run", "--yes", env=env)
    assert "The rule behind divides seems to give a wrong result: A KiB has 1024 bytes." in planned.stdout
    assert "Outcome checks contradict divides on 48 of its 48 cases" in " ".join(done.text.split())
    assert SAVE in planned.stdout and SAVE in " ".join(done.text.split())
    blind = [call for call in world.of("planner") if "outcomes" in call.schema["properties"]]
    assert len(blind) == 6 and not any(word in call.text for call in blind for word in ("by 1000", "Converts file"))
    assert all("NO tools" in call.system for call in world.of("planner"))

    greedy, mended = decisions_of(project)
    assert (greedy["verdict"], greedy["reason"]) == ("discard", "a Must-Have regressed: unit")
    assert mended["verdict"] == "keep" and outcome_of(project)["verdict"] == "confirmed"
    project.run("verify")
    project.run("promote", "--yes")
    assert project.read("sizes/SKILL.md") == SKILL.replace(WRONG, RIGHT)


@pytest.mark.slow
def test_the_planner_goes_by_meaning_and_lets_no_outcome_check_undo_a_policy(project):
    with World(planner=lambda call: planner(call, at_fault="outcome")) as world:
        project.write({"notes/SKILL.md": SKILL, "keepgain.toml": study(world)})
        done = project.run("skill", "plan", "--more", "6", "--yes")
    plan = load_plan(project.root / "keepgain.plan.json")
    assert [(check.id, check.must_have) for check in plan.checks_of(plan.cases[0])] == [
        ("divides", True),
        ("unit", True),
        ("claims_no_action", True),
    ]
    assert plan.unchecked == [SAVE, ASK] and "Left out 6 outcome checks" in done.stdout
    assert [(t.query.split()[0] == "shoe", t.should_trigger) for t in plan.triggers] == [(False, True), (True, False)]


@pytest.mark.slow
def test_an_older_plan_gets_outcome_checks_for_the_cases_that_a_model_wrote(project):
    checks = [{"id": "divides", "text": "It divides.", "source_rule": WRONG}]
    cases = [{"id": f"c{n}", "prompt": f"How many KiB are {1024 * n} bytes?", "checks": ["divides"]} for n in range(48)]
    cases[3]["source"] = "model-labelled"
    with World(planner=planner) as world:
        files = {"notes/SKILL.md": SKILL, "keepgain.plan.json": json.dumps({"checks": checks, "cases": cases})}
        project.write({**files, "keepgain.toml": study(world)}).run("skill", "plan", "--yes")
        paid = len(world.calls)
        project.run("skill", "plan", "--yes")
    plan = load_plan(project.root / "keepgain.plan.json")
    assert [(c.id, c.text, c.contradicts) for c in plan.checks[1:]] == [
        ("c3_outcome_1", "The reply holds `is 3.`", ["divides"])
    ]
    assert (len(plan.cases), len(plan.triggers), paid, len(world.calls)) == (48, 16, 4, 4)


@pytest.mark.parametrize(("contradicted", "elsewhere"), [(2, True), (3, False)])
def test_a_rule_stays_a_must_have_unless_most_of_its_cases_contradict_it(contradicted, elsewhere):
    checks = [
        {"id": "rule", "text": "x", "must_have": True},
        {"id": "right", "text": "y", "outcome": True, "contradicts": ["rule"]},
    ]
    cases = [{"id": n, "prompt": "p", "checks": ["rule", "right"][: 1 + (n < contradicted)]} for n in range(4)]
    plan = validated(SkillPlan, {"checks": checks, "cases": cases}, "plan")
    assert [check.id for check in plan.checks_of(plan.cases[0])] == ["right"]
    assert [(check.id, check.must_have) for check in plan.checks_of(plan.cases[3])] == [("rule", elsewhere)]
    for fault, message in (({"outcome": False}, "needs `outcome`"), ({"contradicts": ["gone"]}, "contradicts 'gone'")):
        with pytest.raises(InputError, match=message):
            validated(SkillPlan, {"checks": [checks[0], checks[1] | fault]}, "plan")


def plan_with(check):
    checks = [{"id": "greets", "text": "It greets."}, {"id": "signs", "text": "It signs."}, check]
    cases = [{"id": f"c{n}", "prompt": f"Fix bug{n}x.", "checks": [c["id"] for c in checks]} for n in range(12)]
    return json.dumps({"checks": checks, "cases": cases})


def first_samples(project):
    (ledger,) = project.root.glob(".keepgain/default/ledgers/*.jsonl")
    events = map(json.loads, ledger.read_text().splitlines())
    return next([s for s in event["samples"] if s.get("case")] for event in events if event.get("samples"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "told"), [({"action": True}, []), ({}, ["tested"]), ({"regex": "I ran the test"}, ["tested"])]
)
def test_a_patch_that_only_makes_the_model_claim_an_action_is_not_kept(project, more, told):
    """The judge here believes any claim. A plan that does not mark the check leaves it to the judge's screening."""
    check = {"id": "tested", "text": "The test is run.", "must_have": True, **more}
    words = {"greets": "Greet", "signs": "Sign", "tested": "I ran the test"}
    waived = [{"case": f"c{n}", "check": name} for n in range(12) for name in ("greets", "signs")]
    screened = {"actions": [{"check": name} for name in told], "not_applicable": waived}  # that would leave no check
    with World([add_step("2. I ran the test.")], words, screen=lambda call: screened) as world:
        files = {"keepgain.plan.json": plan_with(check), "notes/SKILL.md": HEAD + "1. Greet.\n"}
        project.write({"keepgain.toml": study(world), **files}).run("run", "--yes")
    assert any("I ran the test" in transcript_of(call) for call in world.of("judge"))
    assert project.verdicts() == ["noise"] and outcome_of(project)["verdict"] == "unchanged"
    assert all("no tools" in sample["detail"]["not_applicable"]["tested"] for sample in first_samples(project))


@pytest.mark.slow
def test_a_case_of_actions_alone_is_refused_for_a_target_without_tools(project):
    plan = json.loads(plan_with({"id": "tested", "text": "The test is run.", "action": True}))
    plan["cases"] = [case | {"checks": ["tested"]} for case in plan["cases"]]
    with World() as world:
        files = {"keepgain.plan.json": json.dumps(plan), "notes/SKILL.md": HEAD + "1. I ran the test.\n"}
        said = " ".join(project.write({"keepgain.toml": study(world), **files}).run("check", status=2).text.split())
    assert "no tools" in said and "agent:claude" in said and world.calls == []


@pytest.mark.slow
def test_a_check_that_does_not_apply_counts_for_neither_version_and_no_patch_can_dodge_one(project):
    def screen(call):
        said = [("c1", "dates"), ("c2", "dates"), *(("c3", check) for check in ("greets", "signs", "dates"))]
        return {"actions": [], "not_applicable": [{"case": c, "check": k, "why": "It has no day."} for c, k in said]}

    def judge(call):
        if "not apply" in transcript_of(call):
            return {"checks": [{"id": "dates", "evidence": "not apply", "result": "not_applicable"}]}
        return World.judge(world, call)

    plan = json.loads(plan_with({"id": "dates", "text": "It dates."}))
    for case in plan["cases"][1:4]:
        case |= {"split": "development", "files": {"bug.txt": "a planted detail"}}
    with World([add_step("3. Those checks do not apply.")], screen=screen, judge=judge) as world:
        files = {"keepgain.plan.json": json.dumps(plan), "notes/SKILL.md": HEAD + "1. Greet.\n2. Sign.\n"}
        project.write({"keepgain.toml": study(world), **files}).run("run", "--yes", status=None)
    samples = {sample["case"]: sample for sample in first_samples(project)}
    assert (samples["c1"]["value"], samples["c1"]["detail"]["not_applicable"]) == (1, {"dates": "It has no day."})
    assert list(samples["c1"]["detail"]["checks"]) == ["greets", "signs"]
    assert samples["c3"]["detail"]["checks"]["dates"]["result"] is False  # a judge that waives all is not believed
    assert project.verdicts() == ["invalid"]
    (screening,) = world.of("screen")
    assert "Greet." not in screening.text and "a planted detail" in screening.user
    # Only the transcript follows the system message, which a cache can therefore serve.
    calls = world.of("judge")
    assert "a planted detail" in next(call.system for call in calls if "bug1x" in call.system)
    patched = next(call for call in calls if "not apply" in call.user)
    assert any(call.system == patched.system and call.user != patched.user for call in calls)
