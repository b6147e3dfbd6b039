"""A skill's run asks only for the answers that it needs, and still finds the Must-Haves that break."""

import json
import re
from collections import Counter

import pytest
from support.skills import HEAD, World, add_step, decisions_of, plan, study

from keepgain.measures.cases.parts import case_score
from keepgain.presets.skill.racing import RacedSkillRule
from keepgain.presets.skill.recheck import recheck
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState


def steps_of(call):
    return "\n".join(re.findall(r"(?m)^\d\..*", call.system))


@pytest.mark.slow
def test_a_hopeless_patch_is_dropped_early_and_a_keep_is_not_paid_for_twice(project):
    with World([add_step("2. Smile."), add_step("2. Sign.")]) as world:
        files = {"keepgain.plan.json": plan(48), "notes/SKILL.md": HEAD + "1. Greet.\n"}
        project.write(files | {"keepgain.toml": study(world, experiments=2)}).run("run", "--yes")
    idle, kept = decisions_of(project)
    assert (idle["reason"], kept["verdict"]) == (
        "not shown to be better: +0.0 points after 8 of 12 validation cases",
        "keep",
    )
    assert idle["high"] > 0.3  # eight answers bound little
    asked = [steps_of(call) for call in world.of("target")]
    counts = [asked.count(steps) for steps in ("1. Greet.", "1. Greet.\n2. Smile.", "1. Greet.\n2. Sign.", "")]
    assert counts == [24 + 24, 8, 24 + 24, 24]
    project.run("verify")


@pytest.mark.slow
@pytest.mark.parametrize(("varies", "answers"), [(False, 1), (True, 3)])
def test_the_confirmation_repeats_its_cases_only_where_answers_vary_and_the_gain_is_small(project, varies, answers):
    """The patch helps on three validation cases. If answers vary, a case's second answer lacks the date."""
    asked = Counter()

    def target(call):
        case, steps = int(re.search(r"topic(\d+)x", call.user)[1]), steps_of(call)
        asked[case, steps] += 1
        reply = steps if case < 3 else "1. Greet.\n3. Date."
        return reply.replace("Date", "Day") if varies and asked[case, steps] == 2 else reply

    found = json.loads(plan(24))
    for n, case in enumerate(found["cases"]):
        case["split"] = "validation" if n < 6 else "development" if n < 12 else "heldout"
    with World([add_step("2. Sign.")], target=target) as world:
        files = {"keepgain.plan.json": json.dumps(found), "notes/SKILL.md": HEAD + "1. Greet.\n3. Date.\n"}
        project.write(files | {"keepgain.toml": study(world)}).run("run", "--yes")
    assert project.verdicts() == ["keep"]
    assert {times for (case, steps), times in asked.items() if case >= 12 and steps} == {answers}
    project.run("verify")


@pytest.mark.slow
def test_a_second_confirmation_asks_the_excused_must_haves_again(project):
    """The first patch stops greeting on one case, but for its second and third answers, which excuse it."""
    asked = []

    def target(call):
        if "topic0x" in call.user and "Sign" in call.system:
            asked.append(call)
            return steps_of(call) if len(asked) == 2 else steps_of(call).replace("Greet", "Begin")
        return steps_of(call)

    def write(cases):
        found = json.loads(plan(cases))
        found["cases"][0]["split"] = "development"
        project.write({"keepgain.plan.json": json.dumps(found)})

    with World([add_step("2. Sign."), add_step("3. Date.")], target=target) as world:
        write(24)
        project.write({"keepgain.toml": study(world, experiments=2), "notes/SKILL.md": HEAD + "1. Greet.\n"})
        project.commit().run("run", "--yes")
        assert decisions_of(project)[0]["detail"]["excused"] == ["c0"]
        write(36)
        before = len(asked)
        done = project.run("promote", "--only", "1", "--yes", status=None)
    assert len(asked) == before + 3
    assert done.returncode and "breaks the Must-Have greets on case c0" in done.text
    project.run("verify")


@pytest.mark.parametrize(("recurs", "verdict"), [(False, "keep"), (True, "discard")])
def test_one_unlucky_answer_does_not_cost_the_mending_of_a_mismatch(recurs, verdict):
    def answer(draw):
        patched = draw.commit == "new"
        if draw.case is None:
            mismatch = {"check": "external_verification", "path": "SKILL.md", "line": 1, "message": "m", "key": "k"}
            audit = {"findings": [] if patched else [mismatch], "digests": {"cases": draw.commit}, "behaviour": ""}
            return Sample(draw.side, draw.commit, 1, detail=audit)
        passed = not (patched and draw.case == "0" and (recurs or draw.repeat == 0))
        checks = {"s": {"result": passed, "must_have": False, "basis": "quoted"}}
        return Sample(draw.side, draw.commit, passed, case=draw.case, repeat=draw.repeat, detail={"checks": checks})

    cases = {str(n): {"split": "validation", "unit": str(n), "part": "cases"} for n in range(6)}
    state, trial = RunState(setup={"rule_version": 3, "cases": cases}), Experiment(1, "old", "", "", {}, commit="new")
    while isinstance(step := RacedSkillRule(state, trial).decide(), list):
        trial.rounds.append(list(map(answer, step)))
    assert step.verdict == verdict


@pytest.mark.parametrize(("mends_one", "asked"), [(False, 4), (True, 8)])
def test_a_patch_that_is_ahead_is_not_given_up_after_four_cases(mends_one, asked):
    """The best fails all six checks of 11 cases in 12. The patch mends one check, on the first case asked."""
    mended = []

    def answer(draw):
        if draw.case is None:
            audit = {"findings": [], "digests": {"cases": draw.commit}, "behaviour": ""}
            return Sample(draw.side, draw.commit, 1, detail=audit)
        if draw.commit == "new" and mends_one and not mended:
            mended.append(draw.case)
        passed = 6 if draw.case == "0" else int(draw.commit == "new" and draw.case in mended)
        checks = {str(n): {"result": n < passed, "must_have": False, "basis": "quoted"} for n in range(6)}
        return Sample(draw.side, draw.commit, case_score(passed, 6), case=draw.case, detail={"checks": checks})

    cases = {str(n): {"split": "validation", "unit": str(n), "part": "cases"} for n in range(12)}
    state, trial = RunState(setup={"rule_version": 3, "cases": cases}), Experiment(1, "old", "", "", {}, commit="new")
    while isinstance(step := RacedSkillRule(state, trial).decide(), list):
        trial.rounds.append(list(map(answer, step)))
    assert (step.verdict, step.detail["units"], step.detail["of"]) == ("noise", asked, 12)


def rechecked(baseline, best):
    """Each is the answers to one case in turn, where + passes its Must-Have. Nine other cases always pass."""
    left = {"best": list(baseline), "candidate": list(best)}

    def answer(side, case):
        passed = case != "0" or left[side].pop(0) == "+"
        return Sample(side, side, passed, case=case, detail={"checks": {"m": {"result": passed, "must_have": True}}})

    cases = {str(n): {"split": "heldout", "unit": str(n), "part": "cases"} for n in range(10)}
    state = RunState(setup={"rule_version": 3, "cases": cases}, plan=[[]])
    state.confirmation = [[answer(side, case) for side in left for case in cases]]
    while isinstance(step := recheck(state), list):
        state.follow_up.append([answer(draw.side, draw.case) for draw in step])
    assert not any(left.values())
    return "broken" if step.broken else "doubtful" if step.doubtful else "holds"


@pytest.mark.parametrize(
    ("baseline", "best", "expected"),
    [
        ("+", "+", "holds"),
        ("+", "-++", "holds"),
        ("+++", "---", "broken"),
        ("+-+", "-+---", "broken"),
        ("+++", "-+--+", "doubtful"),
        ("+--", "---", "holds"),
        ("-++", "---", "broken"),
    ],
)
def test_the_confirmation_repeats_a_failed_must_have_until_it_is_settled(baseline, best, expected):
    assert rechecked(baseline, best) == expected
