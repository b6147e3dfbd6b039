"""Which texts are findings and which are placeholders, what `init` offers to allow, and what a run does with them."""

import random
import string
import tomllib

import pytest
from support.skills import HEAD, World, decisions_of, plan, study

from keepgain.report.skill.plan import review_text
from keepgain.skills.review import review
from keepgain.skills.scan import redact, scan
from keepgain.skills.target import Skill, read_skill

RANDOM = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=64))
ADDRESS = "q.zzyzx@" + "made-up-firm.io"
PRIVATE = "-----BEGIN RSA " + "PRIVATE KEY-----"


def checks(text, **options):
    return [finding.check for finding in scan(Skill("notes", {"SKILL.md": f"{HEAD}{text}\n".encode()}), **options)]


@pytest.mark.parametrize(
    "text",
    [
        "mysql --password=secret123",
        "amqp://guest:guest@localhost:5672",
        "postgres://app:${DB_PASSWORD}@db/app",
        'password: "MyP@ssw0rd!"',
        "Authorization: Basic dXNlcjpwYXNzd29yZA==",
        "Authorization: Bearer eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9...",
        "api_key = sk-abc123def456ghi789jkl012",
        f"{PRIVATE}\n...\n-----END",
        f"grep -r '{PRIVATE}' .",
        f"tool_use_id: toolu_{RANDOM[:32]}, integrity: {RANDOM[:44]}",
        "a@b.com, megan@contoso.com, support@made-up-firm.io, john.doe@made-up-firm.io",
        "password_hash($password, PASSWORD_ARGON2ID); the password (SHA-256); passWord: 'meeting123'",
        "api-ms-win-core-processthreads-l1-1-0.dll, HasSubscribeVideo1080POr720PAndOneShare",
        'key="scrna/experiment1.h5ad", child@sidebar.vue',
        "Mailing list: zzyzx@made-up-firm.io",
        "Name: Jane Doe",
        "- name: Deploy Preview",
        "**Name:** Quarterly Report",
        '"full_name": "General Data Protection Regulation"',
        "As Dr. Margaret Zzyzx showed",
    ],
)
def test_a_placeholder_is_no_finding(text):
    assert checks(text) == []


@pytest.mark.parametrize("text", ["Name: Margaret Zzyzx", "- **Name:** José van Zzyzx", "Ask Dr. Qwert O'Zzyzx."])
def test_a_labelled_name_is_a_finding(text):
    assert checks(text) == ["no_hardcoded_pii"]


@pytest.mark.parametrize(
    "form",
    ["curl -u deploy:{} https://ci.made-up-firm.io", "?q=1&key={}", "Paste {} there.", PRIVATE + "\n{}\n-----END"],
)
def test_a_secret_is_found_once_and_masked_whole(form):
    text = form.format(RANDOM[:44])
    assert checks(text) == ["no_hardcoded_secrets"]
    assert RANDOM[4:12] not in redact(text) and RANDOM[36:44] not in redact(text)


@pytest.mark.parametrize(
    ("text", "findings", "notes"),
    [
        ("Run `scripts/gone.py`.", 1, 0),
        ("```bash\npython3 ./scripts/gone.py a.csv\n```", 1, 0),
        ("In the project, run `bash ${CLAUDE_SKILL_DIR}/scripts/gone.sh`.", 1, 0),
        ("See [the script](scripts/gone.py), and then `scripts/gone.py` again.", 1, 0),
        ("```\ngit clone a && cd a\npython scripts/train.py\n```", 0, 1),
        ("Create `scripts/new.py`.", 0, 1),
        ("Run `scripts/above.py` and `scripts/beside.py`.", 0, 2),
        ("Read `references/gone.md`.", 0, 1),
        ("```yaml\nrun: python scripts/ci.py\n```\nRun `other/scripts/a.py` or `scripts/test_a.py`.", 0, 0),
    ],
)
def test_an_absent_script_is_a_finding_only_if_it_is_the_skills_own(tmp_path, text, findings, notes):
    files = {"notes/SKILL.md": HEAD + text, "scripts/above.py": "", "b/SKILL.md": "", "b/scripts/beside.py": ""}
    Skill("plugin", {name: data.encode() for name, data in files.items()}).write_to(tmp_path)
    skill = read_skill(tmp_path / "notes")
    found = review(skill, tmp_path / "notes")
    assert ([finding.check for finding in found.findings], len(found.notes)) == (["scripts_present"] * findings, notes)
    assert review(skill, tmp_path / "notes", ["scripts/gone"]).findings == []


@pytest.mark.parametrize(
    ("answer", "flags", "allowed"),
    [
        ("yes\n", [], [ADDRESS, "scripts/gone.py"]),
        pytest.param("no\n", [], None, marks=pytest.mark.slow),
        pytest.param("yes\n", ["--yes"], None, marks=pytest.mark.slow),
    ],
)
def test_init_offers_to_allow_what_the_baseline_holds_but_no_secret(project, answer, flags, allowed):
    project.write({"notes/SKILL.md": f"{HEAD}Write to {ADDRESS}.\nRun `scripts/gone.py`.\nTOKEN={RANDOM}\n"})
    done = project.run("init", "notes", *flags, stdin=answer)
    written = (project.root / "keepgain.toml").read_text()
    assert f"  {ADDRESS}\n  scripts/gone.py\n" in done.stdout
    assert tomllib.loads(written)["measure"].get("allow") == allowed
    assert ADDRESS in written and RANDOM not in written + done.text


@pytest.mark.slow
def test_a_patch_that_names_an_absent_script_is_dropped_before_the_target_sees_it(project):
    with World([("count", "notes/SKILL.md", "1. Greet.", "1. Greet.\n2. Sign. Run `scripts/sign.py`.")]) as world:
        files = {"notes/SKILL.md": HEAD + "1. Greet.\n", "keepgain.plan.json": plan(), "keepgain.toml": study(world)}
        project.write(files).commit()
        project.run("run", "--yes")
    assert "it fails scripts_present" in decisions_of(project)[0]["reason"]
    assert not any("sign.py" in call.system for call in world.of("target"))
    project.run("verify")


def test_a_file_full_of_findings_does_not_fill_the_screen(tmp_path):
    skill = Skill("notes", {"SKILL.md": HEAD.encode(), "people.txt": f"{ADDRESS}\n".encode() * 500})
    shown = review_text(skill, review(skill, tmp_path))
    assert shown.count("an email address") == 12 and "people.txt: and 488 more" in shown and "500 findings" in shown


def test_the_first_patterns_stay_as_they_were_released():
    assert checks("--password=secret123\nName: Margaret Zzyzx", first=True) == ["no_hardcoded_secrets"]
