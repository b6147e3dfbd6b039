"""What presets share: must-haves, the official grader, the proposers for text, and room for new parts."""

import json
import re
from collections import Counter

import pytest
from support import skills
from support.server import Server
from support.tickets import Job, classify, tickets

import keepgain
from keepgain.errors import Blocked
from keepgain.measures.cases.parts import WHOLE, Attempt, CheckResult, Grader, Target
from keepgain.presets import prompt


def write_skill(project, world, rest=""):
    plan = json.loads(skills.plan(14))
    for n, case in enumerate(plan["cases"]):
        case["split"] = "development" if n < 2 else "validation" if n < 5 else "heldout"
    study = skills.study(world, proposer=not rest, rest=rest)
    files = {"keepgain.toml": study, "keepgain.plan.json": json.dumps(plan)}
    return project.write(files | {"notes/SKILL.md": f"{skills.HEAD}1. Greet.\n"})


@pytest.mark.parametrize(
    ("failures", "verdict"), [({1}, "confirmed"), ({1, 2, 3}, "unconfirmed"), ({1, 3, 4, 5}, "unconfirmed")]
)
@pytest.mark.slow
def test_a_skills_failed_must_have_goes_by_the_majority_of_its_recorded_answers(project, failures, verdict):
    asked = Counter()

    def target(call):
        if "Sign" not in call.system:
            return "Greet."
        asked[call.user] += 1
        return "Sign. Date. Thank." + ("" if "topic13x" in call.user and asked[call.user] in failures else " Greet.")

    with skills.World([skills.add_step("2. Sign.")], target=target) as world:
        outcome = keepgain.run(write_skill(project, world).root).outcome
    assert outcome.verdict == verdict
    assert (outcome.detail["skill"]["recommendation"] == "improved and worth keeping") == (verdict == "confirmed")


@pytest.mark.slow
def test_the_text_proposer_improves_a_skill(project):
    def proposer(call):
        edit = {"diagnosis": "", "old": "", "new": "2. Sign. Date. Thank.", "hypothesis": "add steps", "ideas": []}
        return {key: edit[key] for key in call.schema["properties"]}

    with skills.World(proposer=proposer) as world:
        result = keepgain.run(write_skill(project, world, 'proposer.kind = "text"').root)
    assert (result.experiments[0].verdict, result.outcome.verdict) == ("keep", "confirmed")


@pytest.mark.slow
def test_the_examples_proposer_shows_a_skill_its_passing_answers(project):
    def target(call):
        return "Greet. Sign. Date. Thank." if "topic0x" in call.text else "Greet."

    with skills.World(target=target) as world:
        result = keepgain.run(write_skill(project, world, 'proposer.kind = "examples"').root)
    assert (result.experiments[0].verdict, result.outcome.verdict) == ("keep", "confirmed")
    assert any("Output: Greet. Sign. Date. Thank." in call.system for call in world.of("target"))


@pytest.mark.parametrize("official", [0.99, 0.35])
@pytest.mark.slow
def test_a_case_study_is_calibrated_against_the_official_grader(project, official):
    table = f'[official]\ncommand = "echo score: {official}"\nmetric = "score"\n[sandbox]\nmode = "off"'
    with Server(classify) as server:
        job = Job(project, server).study(tickets(60), more=table)
        if official == 0.99:
            with pytest.raises(Blocked, match=re.escape("0.99 officially")):
                job.run("RULE billing")
        else:
            assert job.run("RULE billing").outcome.verdict == "confirmed"
    assert [note["purpose"] for note in job.state.noted("official")] == ["calibration"]


def test_a_target_and_a_grader_each_need_one_registration(project, monkeypatch):
    class Echo(Target):
        def __init__(self, context, table):
            super().__init__(context)

        def describe(self):
            return "the prompt itself"

        def answer(self, questions):
            return [Attempt(each, self.context.texts.prompt(each.draw.commit)) for each in questions]

    class Mentions(Grader):
        def __init__(self, context, table):
            super().__init__(context)

        def grade(self, attempts):
            return [{WHOLE: CheckResult(each.question.case.expected in each.text)} for each in attempts]

    monkeypatch.setattr(prompt, "TARGETS", [(lambda table: table.command == "echo", Echo), *prompt.TARGETS])
    monkeypatch.setattr(prompt, "GRADERS", [(lambda table: table.grader == "text", Mentions), *prompt.GRADERS])
    with Server() as server:
        base = 'input = "text"\nexpected = "label"\ncommand = "echo"\ngrader = "text"\n'
        outcome = Job(project, server).study(tickets(20), base=base).run("billing, bug, delivery").outcome
    assert (outcome.verdict, outcome.baseline, outcome.best) == ("confirmed", 0, 1)


@pytest.mark.slow
def test_a_must_have_that_narrowly_fails_asks_for_review(project):
    asked = Counter()

    def target(call):
        patched = "Sign" in call.system
        asked[patched, call.user] += 1
        case, turns = ("topic13x", (1, 2, 4)) if patched else ("topic12x", (1,))
        slips = case in call.user and asked[patched, call.user] in turns
        return ("Sign. Date. Thank." if patched else "Hello.") + ("" if slips else " Greet.")

    with skills.World([skills.add_step("2. Sign.")], target=target) as world:
        outcome = keepgain.run(write_skill(project, world).root).outcome
    assert (outcome.verdict, outcome.detail["skill"]["recommendation"]) == ("confirmed", "needs human review")


@pytest.mark.slow
def test_a_regression_that_the_search_put_down_to_chance_is_asked_again(project):
    asked = Counter()

    def target(call):
        if "Sign" not in call.system:
            return "Greet."
        asked[call.user] += 1
        return "Sign. Date. Thank." + ("" if "topic0x" in call.user and asked[call.user] % 3 else " Greet.")

    with skills.World([skills.add_step("2. Sign.")], target=target) as world:
        result = keepgain.run(write_skill(project, world).root)
    assert (result.experiments[0].verdict, result.outcome.verdict) == ("keep", "unconfirmed")
    assert "greets on case c0" in result.outcome.reason
