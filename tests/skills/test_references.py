"""Which of a skill's files a model without tools gets to read."""

from pathlib import Path

import pytest
from support.skills import HEAD, World, decisions_of, plan, study

from keepgain.skills import references
from keepgain.skills.target import Skill

BODY = "Read `{lang}/README.md`, docs/a.md and all in `forms/`. See gone/b.md, and https://example.com/x/c.md.\n"
FILES = {
    "SKILL.md": HEAD + BODY,
    "README.md": "for people",
    "go/README.md": "Go on with DEEP.md",
    "go/LICENSE": "",
    "more/deep.md": "deep",
    "docs/a.md": "a",
    "docs/unnamed.md": "",
    "forms/memo.html": "<p>",
    "run.sh": "",
}
SKILL = Skill("notes", {path: text.encode() for path, text in FILES.items()})


def test_references_are_the_files_that_the_instructions_lead_to():
    assert references.references(SKILL) == ["docs/a.md", "forms/memo.html", "go/README.md", "more/deep.md"]
    assert references.missing(SKILL) == ["gone/b.md"]
    assert references.system_message(SKILL, on_demand=False).endswith("# File: more/deep.md\n\ndeep")


def test_a_model_opens_only_references_and_in_its_own_order():
    reply = "- `./more/deep.md`\nother/docs/a.md\n../secret.md\ngo/README.md\nrun.sh"
    assert references.named_in(reply, SKILL) == ["more/deep.md", "go/README.md"]


@pytest.mark.slow
def test_long_references_are_opened_on_demand_and_a_patch_to_one_is_measured(project):
    def target(call):
        if "you may open files" in call.user:
            return "guides/notes.md" if "- guides/notes.md" in call.system else "none"
        return "\n".join(line for line in call.text.split("\n") if line[:1].isdigit())

    files = {
        "notes/SKILL.md": HEAD + "1. Greet.\nSee guides/, and lost/file.md.\n",
        "notes/guides/notes.md": "2. Sign.\n",
        "notes/guides/huge.md": "Filler text.\n" * 7_000,
        "notes/stray.md": "3. Date.\n",
    }
    with World(target=target) as world:
        project.write({"keepgain.toml": study(world, proposer=False), "keepgain.plan.json": plan(12), **files})
        said = " ".join(project.run("check").text.split())
        workdir = Path(project.json("start", "--yes")["workdir"])
        (workdir / "notes/guides/notes.md").write_text("2. Sign, Thank.\n")
        project.run("try", "-m", "thank")
    assert "which of 2 files to open" in said and "guides/huge.md; the first 80,000" in said
    assert "stray.md; the instructions do not lead there" in said and "not in the skill lost/file.md" in said
    assert not any("Filler" in call.text or "Date" in call.text for call in world.of("target"))
    assert [decision["verdict"] for decision in decisions_of(project)] == ["keep"]
