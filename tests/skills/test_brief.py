"""What a skill's proposer is shown."""

import json
import re

import pytest
from support.skills import HEAD, World, add_step, plan, study

SKILL = HEAD + "0. Date.\n1. Greet.\n"


def briefs(project, patches, filler, rest=""):
    """Run the patches with a target whose answers hold `filler` characters between two marks."""
    cases = json.loads(plan())
    for case in cases["cases"]:
        case["files"] = {"notes.txt": f"the file of {case['id']}."}

    def target(call):
        topic = re.search(r"topic\w+", call.user)[0]
        padding = "la " * (filler // 6)
        return f"start of {topic} {padding}middle of {topic} {padding}\n{World.target(None, call)}"

    with World(patches, target=target) as world:
        toml = study(world, experiments=len(patches), rest=rest)
        project.write({"keepgain.toml": toml, "keepgain.plan.json": json.dumps(cases), "notes/SKILL.md": SKILL})
        project.commit().run("run", "--yes")
    return world.of("proposer")


def test_every_failing_transcript_is_shown_whole_with_its_files_and_advice_on_skills(project):
    trade = ("trade", "notes/SKILL.md", "1. Greet.", "1. Sign.")
    first, second = briefs(project, [trade, add_step("2. Sign.")], 3_000)
    assert first.system.startswith("You improve an agent skill") and "A rule is wrong" in first.user
    assert re.search(r"The skill is followed by \S+, which has no tools", first.user)
    assert "6 of 6 failing cases" in first.user and "[…]" not in first.user
    shown = re.findall(r"### Failing case (c\d+)", first.user)
    assert len(shown) == 6
    for case in shown:
        assert f"middle of topic{case[1:]}x" in first.user and f"the file of {case}." in first.user
    assert len(set(re.findall(r"topic\d+x", first.user + second.user))) == 6
    assert re.search(r"experiment 1, of \d cases: mended signs on \d cases?, broke greets on \d cases?", second.user)


@pytest.mark.slow
@pytest.mark.parametrize(("filler", "shown", "whole"), [(1_500, 5, True), (9_000, 3, False)])
def test_transcripts_fill_the_room_of_the_brief_and_no_more(project, filler, shown, whole):
    (call,) = briefs(project, [add_step("2. Sign.")], filler, "brief.max_chars = 12000")
    brief = call.user.partition("\n## Files\n")[0]
    assert 10_000 < len(brief) <= 12_000
    assert brief.count("### Failing case") == brief.count("\nFails:\n- signs") == shown
    assert ("[…]" not in brief) == whole
