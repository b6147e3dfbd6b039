"""Reading SKILL.md, and the checks that need no model, through `keepgain skill check`."""

import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.skills.document import Unreadable, departures, in_form_of, read_document
from keepgain.skills.scan import redact, scan
from keepgain.skills.target import Skill, read_skill

HEAD = "---\nname: notes\ndescription: Writes notes.\n---\n"
KEY = "sk-" + "live4Qm8Zt2Lp9Xw7Rb3Nc6Vd1"


def found(text, **files):
    skill = Skill("notes", {"SKILL.md": (HEAD + text).encode(), **{k: v.encode() for k, v in files.items()}})
    return [(finding.check, finding.line) for finding in scan(skill)]


def test_every_public_sample_is_read_or_gets_a_line_and_a_remedy(shared):
    refused, noted = {}, {}
    for folder in sorted(path.parent for path in shared.glob("samples/skills/*/SKILL.md")):
        skill = read_skill(folder)
        assert scan(skill) == []
        try:
            document = skill.document
        except Unreadable as error:
            refused[folder.name] = str(error)
            continue
        assert (document.head + document.body).encode() == (folder / "SKILL.md").read_bytes()
        assert document.description
        noted[folder.name] = [finding.key for finding in departures(document, folder.name)]
    assert list(refused) == ["compose-state-hoisting"]
    assert "line 3" in refused["compose-state-hoisting"] and "double quotes" in refused["compose-state-hoisting"]
    assert {name: keys for name, keys in noted.items() if keys} == {
        "claude-api": ["description"],
        "skill-autoresearch": ["name"],
    }


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_line_ends_and_a_byte_order_mark_read_alike_and_survive_an_edit(end, mark):
    original = mark + (HEAD + "One.\nTwo.\n").replace("\n", end).encode()
    document = read_document(original)
    assert (document.description, document.line_of("description")) == ("Writes notes.", 3)
    edited = in_form_of(original, (HEAD + "One.\nNew.\nTwo.\n").encode())
    assert edited == original.replace(b"Two.", f"New.{end}Two.".encode())


def test_mixed_line_ends_stay_on_the_lines_that_had_them():
    assert in_form_of(b"a\r\nb\nc\r\n", b"a\nnew\nb\nc\n") == b"a\r\nnew\nb\nc\r\n"


@pytest.mark.parametrize(
    ("data", "line", "remedy"),
    [
        (b"# Notes\n", 1, "Begin with"),
        (b"---\nname: a\n", 1, "never ends"),
        (b"---\nname: a\ndescription: Use when: asked\n---\n", 3, "double quotes"),
        (b"---\nname: a\nname: b\n---\n", 3, "Keep one"),
        (b"---\nmetadata:\n\ta: b\n---\n", 3, "spaces"),
        ("---\nname: a\ndescription:\xa0b\nc: d\n---\n".encode(), 3, "invisible character"),
        (b"---\n- a\n---\n", 2, "key: value"),
        (b"---\na: !!python/object/apply:os.getcwd []\n---\n", 2, "not valid YAML"),
        (HEAD.encode("utf-16"), 1, "as UTF-8"),
        ((HEAD + "caf\xe9\n").encode("cp1252"), 5, "as UTF-8"),
    ],
)
def test_an_unreadable_file_gets_its_line_and_a_remedy(data, line, remedy):
    with pytest.raises(Unreadable, match=f"line {line}: .*{remedy}"):
        read_document(data)


PIECES = st.sampled_from(
    ["---", "\n", "\r\n", "a: ", "description: ", "'", '"', "[", "&x ", "*x", "|", " ", "é", "<<: "]
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(PIECES, max_size=14), st.text(max_size=12))
def test_any_file_is_read_without_loss_or_refused(pieces, body):
    data = f"---\n{''.join(pieces)}\n---\n{body}".encode()
    try:
        document = read_document(data)
    except Unreadable as error:
        assert error.finding.line >= 1
    else:
        assert (document.head + document.body).encode() == data
    assert in_form_of(data, data) == data


@pytest.mark.parametrize(
    ("text", "check"),
    [
        (f"export API_KEY={KEY}", "secrets"),
        ("Use AKIA" + "Q3JZ7XK2M5TB4WNP for it", "secrets"),
        ("token ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8", "secrets"),
        ("postgres://admin:" + "hunter2pw@db.internal/app", "secrets"),
        ('password = "' + 'Tr0ub4dor-x9"', "secrets"),
        ("The API key is `" + "9f8e7d6c5b4a39281706`.", "secrets"),
        ("-----BEGIN RSA " + "PRIVATE KEY-----", "secrets"),
        ("Mail it to q.zzyzx@" + "made-up-firm.io.", "pii"),
        ("Call +1 (415) 867-" + "0000 or so", "pii"),
        ("Ship to 742 Nowhere Terrace", "pii"),
        ("Customer name: Qwert Zzyzx", "pii"),
        ("SSN 219-09-" + "9999", "pii"),
    ],
)
def test_secrets_and_personal_data_are_found(text, check):
    assert found(f"Intro.\n{text}\n") == [(f"no_hardcoded_{check}", 6)]


def test_placeholders_and_credits_are_not_findings():
    harmless = """
        export API_KEY=<your key>; TOKEN=$GITHUB_TOKEN; api_key = os.environ["API_KEY"]; max_tokens: 16000
        postgres://user:password@localhost/db, sk-xxxxxxxxxxxxxxxxxxxxxxxx, AKIAIOSFODNN7EXAMPLE
        <name> at <email>, a@example.com, git@github.com:org/repo.git, pkg@1.2.3, logo@2x.png
        +1 202-555-0143, 123 Main Street, Customer name: Jane Doe, 4242 4242 4242 4242, 2026-04-09, +0.123456789
        password: required, token = config.auth2.token, commit 9d2f1ae187231d8199c64b5b762e1bdf2244733d
    """
    assert found(harmless, LICENSE="Write to q@made-up-firm.io") == []


def test_a_very_long_line_is_read_to_its_end():
    assert found("a" * 100_000 + f" {KEY}\n") == [("no_hardcoded_secrets", 5)]


def test_check_exits_1_on_a_finding_and_shows_no_secret(project):
    project.write({"notes/SKILL.md": HEAD + "See `references/gone.md`.\n", "notes/scripts/a.py": f'\n\nK = "{KEY}"\n'})
    done = project.run("skill", "check", "notes", status=1)
    assert "scripts/a.py:1: an API key" in done.stdout and "hybrid target, 1 finding" in done.stdout
    assert "SKILL.md:5: note: references/gone.md is not in" in done.stdout
    assert KEY not in done.text and KEY not in redact(f"use {KEY} now")
    assert project.json("skill", "check", "notes/SKILL.md", "--allow", KEY)["findings"] == []


def test_check_runs_no_command_and_reports_broken_frontmatter(project):
    needs = "dependencies:\n  verify:\n    - cmd: touch ran\n"
    project.write({"a/SKILL.md": f"---\nname: a\ndescription: d\n{needs}---\n", "b/SKILL.md": "---\nname: b: c\n---\n"})
    assert "Not run: touch ran" in project.run("skill", "check", "a").stdout
    assert not list(project.root.rglob("ran"))
    assert "SKILL.md:2: a colon" in project.run("skill", "check", "b", status=1).stdout
    assert "holds some. Give one" in project.run("skill", "check", ".", status=2).stderr


@pytest.mark.parametrize(
    ("files", "mode"),
    [
        (["SKILL.md", "references/a.md", "tests/test_a.py"], "instruction"),
        (["prompt.txt"], "instruction"),
        (["SKILL.md", "scripts/a.sh"], "hybrid"),
        (["README.md", "a.py"], "code"),
    ],
)
def test_the_kind_of_target_is_detected(files, mode):
    assert Skill("notes", dict.fromkeys(files, b"x")).mode == mode
