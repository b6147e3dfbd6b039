"""Patches that make a skill shorter and no worse."""

import json

import pytest
from support.skills import HEAD, World, decisions_of, outcome_of, plan, study

from keepgain.presets.skill.shorter import length_of, unchecked_cuts
from keepgain.skills.plan import SkillPlan
from keepgain.skills.target import Skill

FILLER = "Writing notes well has been a valued craft for a very long time indeed. " * 15
HISTORY = "Earlier editions of this guide described paper, ink and envelopes at length. " * 15
PRIVATE = "Never copy a customer's address into a note."
BODY = f"1. Greet.\n2. Sign.\n3. Date.\n4. Thank.\n\n{FILLER.strip()}\n\n{HISTORY.strip()}\n\n{PRIVATE}\n"


def cut(text):
    return (f"cut {text[:20]}", "notes/SKILL.md", text.strip(), "")


def write(project, world, cases, **settings):
    files = {"keepgain.plan.json": plan(cases), "notes/SKILL.md": HEAD + BODY}
    return project.write(files | {"keepgain.toml": study(world, experiments=3, **settings)}).commit()


@pytest.mark.slow
def test_a_strong_skill_is_shortened_and_promoted_with_a_claim_that_names_its_unchecked_cuts(project):
    with World([cut(f"{HISTORY.strip()}\n\n{PRIVATE}")]) as world:
        done = write(project, world, 32).run("run", "--yes")
    assert "make the skill shorter" in world.of("proposer")[0].user
    (kept,) = decisions_of(project)
    assert (kept["verdict"], kept["simpler"]) == ("keep", True) and PRIVATE in kept["detail"]["flag"]
    headline = (
        "Confirmed: 51% shorter, and no loss is shown (0 points, 95% interval -19.4 to +19.4 points), "
        "but it removes 2 sentences that no check covers."
    )
    assert headline in done.stdout and "Confirmed gain" not in done.stdout
    advice = outcome_of(project)["detail"]["skill"]
    assert advice["recommendation"] == "needs human review" and PRIVATE in advice["why"]
    project.run("verify")
    project.run("promote", "--yes")
    assert PRIVATE not in project.read("notes/SKILL.md")
    assert headline in " ".join(project.git("log", "-1", "--format=%B").split())


@pytest.mark.slow
def test_too_few_cases_cannot_confirm_no_worse(project):
    with World([cut(HISTORY)]) as world:
        done = write(project, world, 12).run("run", "--yes")
    assert project.verdicts() == ["keep"] and outcome_of(project)["verdict"] == "unconfirmed"
    assert "that takes at least 16 held-out cases, and there are 6" in done.stdout


@pytest.mark.slow
def test_a_loss_that_slipped_through_one_shortening_is_not_the_bar_for_the_next(project):
    """Without the filler, the model thanks on one case only in its second answer. Without the history too, never."""
    asked = []

    def target(call):
        asked.append(call.text)
        lucky = "envelopes" in call.system and asked.count(call.text) == 2
        return "Greet. Sign." + ("topic0x" not in call.user or "valued craft" in call.system or lucky) * " Thank."

    cases = json.loads(plan(8))
    cases["cases"][0]["split"] = "development"
    with World([cut(FILLER), cut(HISTORY)], target=target) as world:
        files = {"keepgain.toml": study(world, experiments=2), "keepgain.plan.json": json.dumps(cases)}
        write(project, world, 8).write(files).commit().run("run", "--yes")
    first, second = decisions_of(project)
    assert (first["verdict"], second["verdict"]) == ("keep", "discard")
    assert "a check that the best before any shortening passes" in second["reason"]


def test_a_cut_is_named_unless_it_is_reworded_or_a_graded_check_covers_it():
    old = """# Notes
Sign every note with your initials. Never mention the salary of an employee.
1. You must run the spelling checker first.
The weather was fine when this was written. Keep paragraphs short and simple for readers.
NO NOTE WITHOUT A DATE
"""
    new = "Keep paragraphs short and simple.\nMention the salary of an employee.\n"
    checks = [
        {"id": "signs", "text": "x", "source_rule": ["Sign every note with your initials"]},
        {"id": "spells", "text": "x", "source_rule": ["You must run the spelling checker first."]},
    ]
    skills = [Skill("notes", {"SKILL.md": (HEAD + text).encode()}) for text in (old, new)]
    assert list(map(json.loads, unchecked_cuts(*skills, SkillPlan(checks=checks), {"signs"}))) == [
        "Never mention the salary of an employee.",
        "1. You must run the spelling checker first.",
        "NO NOTE WITHOUT A DATE",
        "The weather was fine when this was written.",
    ]


def version(body, **files):
    return Skill("notes", {"SKILL.md": (HEAD + body).encode(), **{k: v.encode() for k, v in files.items()}})


@pytest.mark.parametrize("path", ["more.md", "more.yaml", "docs/README.md"])
def test_text_that_moves_to_another_file_is_not_saved(path):
    old, new = version(f"Greet.\n{FILLER}"), version(f"Greet. See {path}.\n", **{path: FILLER})
    assert length_of(new, old) > length_of(old, old) > len(FILLER)
    assert unchecked_cuts(old, new, SkillPlan(), ()) == []


def test_deleting_a_file_that_no_model_is_led_to_saves_nothing_and_is_named():
    old, new = version("Greet.\n", **{"stray.md": PRIVATE}), version("Greet.\n")
    assert length_of(new, old) == length_of(old, old)
    assert unchecked_cuts(old, new, SkillPlan(), ()) == [f'"{PRIVATE}"']
    assert unchecked_cuts(old, old, SkillPlan(), ()) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (version(PRIVATE), version("", **{"stray.md": PRIVATE})),
        (version("rules.md", **{"rules.md": PRIVATE}), version("", **{"rules.md": PRIVATE})),
        (version(f"## {PRIVATE}\n## How notes began"), version("")),
    ],
    ids=["moved out of sight", "no longer named", "a heading"],
)
def test_a_rule_that_the_model_no_longer_gets_is_a_cut(old, new):
    assert unchecked_cuts(old, new, SkillPlan(), ())[0] == f'"{PRIVATE}"'


@pytest.mark.parametrize(("rest", "is_cut"), [(", and never copy an address into it.", True), (" at its end.", False)])
def test_a_check_covers_only_the_order_that_it_quotes(rest, is_cut):
    checks = [{"id": "signs", "text": "x", "source_rule": ["sign every note"]}]
    cuts = unchecked_cuts(version(f"You must sign every note{rest}"), version(""), SkillPlan(checks=checks), {"signs"})
    assert bool(cuts) == is_cut
