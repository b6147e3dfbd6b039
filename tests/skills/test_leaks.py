"""A secret that a skill holds stays out of the ledger, the report and the export."""

import base64
import random

import pytest
from support.skills import HEAD, World, outcome_of, plan, study

from keepgain.skills.scan import redact, redact_abridged

BODY = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(4)]
KEY = "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", *BODY, "-----END RSA " + "PRIVATE KEY-----"])


def leaks(text):
    return any(line[8:24] in text or line[-16:] in text for line in BODY)


@pytest.mark.parametrize("margin", ["", "-", "+", " ", "> ", "# "])
def test_a_private_key_is_masked_in_a_diff_a_quotation_and_a_comment(margin):
    assert not leaks(redact("\n".join(margin + line for line in KEY.split("\n"))))


@pytest.mark.parametrize("text", [KEY + "\n" + "x " * 20_000, "x " * 20_000 + "\n" + KEY], ids=["start", "end"])
def test_a_cut_through_a_secret_shows_no_part_of_it(text):
    assert not leaks(redact_abridged(text, 300))


@pytest.mark.slow
def test_a_patch_that_removes_a_secret_shows_it_in_no_view(project):
    order = "Never copy a customer's address into a note."
    patch = ("remove the key", "notes/SKILL.md", f"1. Greet.\n{KEY}\n{order}", "1. Greet.\n2. Sign.")
    with World([patch]) as world:
        files = {"notes/SKILL.md": f"{HEAD}1. Greet.\n{KEY}\n{order}\n", "keepgain.plan.json": plan()}
        done = project.write(files | {"keepgain.toml": study(world)}).commit().run("run", "--yes")
    assert project.verdicts() == ["keep"] and "with that secret" in " ".join(done.text.split())
    # It was kept for the finding, and the rule that went with it is still named.
    assert outcome_of(project)["detail"]["skill"]["unchecked_cuts"][0] == f'"{order}"'
    project.run("report", "--output", "out/report.html")
    project.run("export", "--output", "out")
    shown = [*project.root.glob("out/**/*.*"), *project.root.glob(".keepgain/default/ledgers/*.jsonl")]
    assert [file.name for file in shown if leaks(file.read_text())] == [] and not leaks(done.text)
