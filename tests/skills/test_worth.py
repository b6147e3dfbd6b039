"""Whether a skill is worth having: its cases, answered with no skill."""

import html
import json
import re

import pytest
from support.skills import HEAD, World, add_step, outcome_of, plan, study

import keepgain
from keepgain.presets.skill import worth
from keepgain.store.records import Sample
from keepgain.store.state import RunState

ALL = "1. Greet.\n2. Sign.\n3. Date.\n4. Thank.\n"


def plan_with_outcomes(cases=24):
    """`dates` and `thanks` check the task's outcome, and the others the skill's rules."""
    found = json.loads(plan(cases))
    for check in found["checks"][2:]:
        check["outcome"] = True
    return json.dumps(found)


def write(project, world, body, **settings):
    files = {"keepgain.plan.json": plan_with_outcomes(), "notes/SKILL.md": HEAD + body}
    return project.write(files | {"keepgain.toml": study(world, **settings)})


def topics(project, *splits):
    (ledger,) = project.root.glob(".keepgain/default/ledgers/*.jsonl")
    cases = json.loads(ledger.read_text().split("\n")[0])["setup"]["cases"]
    return sorted(f"topic{case[1:]}x" for case, entry in cases.items() if entry["split"] in splits)


def asked_without_skill(world):
    return sorted(re.search(r"topic\d+x", call.user)[0] for call in world.of("target") if "Greet" not in call.system)


@pytest.mark.slow
def test_a_skill_that_adds_nothing_is_reported_so_in_every_view(project):
    with World(target=lambda call: ALL) as world:
        done = write(project, world, ALL).run("run", "--yes")
    said = "the baseline adds nothing on these cases: the model does as well with no skill"
    figure = "outcome checks, 12 cases: baseline 100%, no skill 100% (+0 points, 95% interval -23 to +23)"
    assert said in done.stdout and figure in done.stdout
    assert "already strong" not in done.stdout and "needs human review" in done.stdout
    assert asked_without_skill(world) == topics(project, "development", "validation")
    assert not any(topic in call.text for topic in topics(project, "heldout") for call in world.of("target"))

    assert said in " ".join(project.run("status").stdout.split())
    assert project.status()["outcome"]["worth"]["verdict"] == "adds_nothing"
    project.run("report", "--output", "report.html")
    assert said in html.unescape(project.read("report.html"))
    project.run("export", "--output", "out")
    (folder,) = project.root.glob("out/runs/notes/*")
    exported = json.loads((folder / "no_skill.json").read_text())
    assert (exported["verdict"], len(exported["results"]["cases"])) == ("adds_nothing", 12)
    assert "adds nothing" in (folder / "final_report.md").read_text()
    project.run("verify")


@pytest.mark.slow
def test_after_a_confirmation_both_versions_are_compared_on_its_cases_and_a_kill_repeats_no_call(project):
    def target(call):
        if len(asked_without_skill(world)) == 5 and not killed:
            killed.append(process.kill())
        return "\n".join(re.findall(r"(?m)^\d\..*", call.system)) or "Here is a note."

    killed = []
    with World([add_step("2. Sign, Date, Thank.")], target=target) as world:
        process = write(project, world, "1. Greet.\n", rest="budget.uncertain = 20").spawn("run", "--yes")
        assert process.wait() == -9
        project.run("resume")
    outcome, bare = outcome_of(project), asked_without_skill(world)
    found = outcome["detail"]["skill"]["worth"]
    assert len(set(bare)) == len(bare) and set(bare) <= set(topics(project, "heldout"))
    assert (outcome["verdict"], outcome["detail"]["cases"]) == ("confirmed", 12)
    assert (found["version"], found["on"]) == ("best", "heldout") and 0 < found["missing"] < 12
    gains = {(each["version"], each["checks"]): each["gain"] for each in found["comparisons"]}
    assert gains == {("baseline", "outcome"): 0, ("baseline", "rule"): 0.5, ("best", "outcome"): 1, ("best", "rule"): 1}
    project.run("verify")


@pytest.mark.slow
def test_a_budget_without_room_for_them_leaves_the_result_standing(project):
    def target(call):
        if len(world.of("target")) == 12:  # the owner lowers the cap in mid-run
            project.write({"keepgain.toml": study(world, rest="budget.calls = 26")})
        return ALL

    with World(target=target) as world:
        write(project, world, ALL, rest="budget.calls = 500")
        keepgain.run(project.root)
    assert len(world.calls) <= 26 and outcome_of(project)["verdict"] == "unchanged"
    assert "not measured" in project.run("status").stdout


def verdict(with_skill, without):
    """Each is a list of answers, and an answer says whether it passes its outcome check and its rule check."""

    def samples(side, answers):
        def checks(outcome, rule):
            return {"rule": {"result": rule}} | (
                {} if outcome is None else {"own": {"result": outcome, "outcome": True}}
            )

        return [Sample(side, "a", 0, case=str(n), detail={"checks": checks(*each)}) for n, each in enumerate(answers)]

    cases = {str(n): {"split": "validation", "unit": str(n), "part": "cases"} for n in range(len(without))}
    state = RunState(setup={"rule_version": 3, "cases": cases}, baseline="a", origin="a", plan=[])
    state.of_best, state.follow_up = {"a": samples("best", with_skill)}, [samples("without", without)]
    return worth.summary(state, confirmed=False)["verdict"]


@pytest.mark.parametrize(
    ("with_skill", "without", "expected"),
    [
        ([(1, 1)] * 12, [(0, 0)] * 12, "helps"),
        ([(0, 1)] * 12, [(1, 0)] * 12, "harms"),
        ([(1, 1)] * 12, [(1, 1)] * 12, "adds_nothing"),
        ([(1, 1)] * 6, [(1, 1)] * 6, "not_shown"),
        ([(1, 1)] * 12, [(0, 1)] * 2 + [(1, 1)] * 10, "not_shown"),
        ([(1, 1)] * 12, [(1, 0)] * 12, "not_shown"),
        ([(None, 1)] * 12, [(None, 0)] * 12, "changes_rules_only"),
        ([(1, 1)] * 199 + [(0, 1)], [(0, 1)] + [(1, 1)] * 199, "adds_nothing"),
    ],
)
def test_rules_alone_prove_no_use_and_too_little_evidence_is_not_nothing(with_skill, without, expected):
    assert verdict(with_skill, without) == expected
