"""The kit's validation, and its screen."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.kit import CONFIG, case, cases, digest, write_kit
from support.project import Project

from keepgain.errors import InputError
from keepgain.presets.kit.folder import open_kit
from keepgain.presets.kit.screen import compare


def test_check_prints_the_binding_with_no_key_git_or_state(project):
    write_kit(project).write({".github/workflows/autoresearch.yml": "on: workflow_dispatch\n"})
    before = sorted(project.root.rglob("*"))
    shown = json.loads(project.run("check").stdout)
    assert (shown["caseCount"], shown["worstCaseCalls"], shown["modelCalls"]) == (24, 145, 0)
    assert shown["workflowSha256"] == digest("on: workflow_dispatch\n")
    assert shown["casesSha256"] == digest(project.read("cases.jsonl"))
    assert sorted(project.root.rglob("*")) == before


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[(key, None) for key in CONFIG],
        *[(key, "<fill in>") for key in ("model", "resolvedModel", "approvedBy", "approvedAtUtc", "dataPermission")],
        *[("labels", value) for value in (["a"], ["a", "a"], ["a", ""], ["a", "<b>"], list("abcdefghijklm"), "ab")],
        *[("repeats", value) for value in (1, 6, "3", True)],
        *[("maxCalls", value) for value in (144, 1001)],
        ("maxOutputTokens", 2049),
        *[("maxInputChars", value) for value in (10, 30, 20_001)],
        *[(key, value) for key in ("minDevelopment", "minHeldout") for value in (0, 13, 501)],
    ],
)
def test_a_bad_config_is_refused_by_name(project, key, value):
    with pytest.raises(InputError, match=f"`{key}`"):
        open_kit(write_kit(project, **{key: value}).root)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[(key, None) for key in case(0, "")],
        *[("id", value) for value in ("c0", "../c23", "c23\n", "x" * 81)],
        *[(key, "<fill in>") for key in ("sourceId", "sourceRevision", "sourcePermissionReceipt", "expected")],
        ("split", "validation"),
        ("inputSha256", "0" * 64),
        ("truthSha256", "0" * 64),
        ("truthFile", "truth/c0.txt"),
        ("expected", "billing"),
        ("group", "family-0"),
        ("sourceId", "ticket-0"),
    ],
)
def test_a_bad_case_is_refused_by_name(project, key, value):
    rows = cases()
    write_kit(project, rows)
    rows[-1][key] = value
    project.write({"cases.jsonl": "\n".join(map(json.dumps, rows))})
    with pytest.raises(InputError, match=f"`{key}`"):
        open_kit(project.root)


def test_one_input_is_never_in_both_splits(project):
    rows = cases()
    rows[12] |= {name: rows[0][name] for name in ("input", "inputSha256")}
    with pytest.raises(InputError, match="c0 and held-out case c12"):
        open_kit(write_kit(write_kit(project), rows).root)


@pytest.mark.parametrize("name", ["truth/c3.txt", "baseline-skill.txt", "cases.jsonl", "config.json"])
@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe\x00"])
def test_a_missing_or_unreadable_file_is_named(project, name, content):
    path = write_kit(project).root / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_kit(project.root)


def test_a_truth_file_may_not_be_a_link(project):
    path = write_kit(project).root / "truth/c3.txt"
    path.unlink()
    path.symlink_to("c0.txt")
    with pytest.raises(InputError, match="link"):
        open_kit(project.root)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_cases(project, encoding):
    clean = open_kit(write_kit(project).root)
    project.write(
        {name: project.read(name).replace("\n", "\r\n").encode(encoding) for name in ("config.json", "cases.jsonl")}
    )
    saved = open_kit(project.root)
    assert (saved.config, saved.cases) == (clean.config, clean.cases)


def test_any_line_is_a_case_or_a_clear_error(tmp_path):
    project = write_kit(Project(tmp_path), cases(1), minDevelopment=1, minHeldout=1)
    good = project.read("cases.jsonl")
    values = st.none() | st.floats() | st.text(max_size=3) | st.lists(st.integers(), max_size=1)
    rows = st.dictionaries(st.sampled_from(list(case(0, ""))), values, min_size=1, max_size=2)

    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(st.text(min_size=1).filter(str.isalnum) | (values | rows.map(case(1, "heldout").__or__)).map(json.dumps))
    def check(line):
        (tmp_path / "cases.jsonl").write_text(good + line)
        with pytest.raises(InputError, match="line 3"):
            open_kit(tmp_path)

    check()


def answers(wrong):
    pairs = [(f"{split[0]}{n}", split, k) for split in ("development", "heldout") for n in range(3) for k in range(2)]
    return [{"id": id, "split": split, "repetition": k, "pass": f"{id}.{k}" not in wrong} for id, split, k in pairs]


@pytest.mark.parametrize(
    ("baseline", "candidate", "screen"),
    [
        ("d0.0 d1.1 h0.0 h1.0", "", "eligible_for_owner_review"),
        ("d0.0 d1.1 h0.0 h1.0 h2.0", "h2.0", "eligible_for_owner_review"),
        ("d0.0 d0.1 h0.0 h1.0", "", "hold"),
        ("d0.0 d1.1 h0.0 h0.1", "", "hold"),
        ("d0.0 d1.1 h0.0 h1.0", "h1.1", "hold"),
        ("d0.0 d1.1 h0.0 h1.0", "d2.0", "hold"),
    ],
)
def test_the_screen_wants_two_cases_improved_and_no_regression_in_each_split(baseline, candidate, screen):
    assert compare(answers(baseline), answers(candidate), 12)["screen"] == screen
    assert compare(answers(baseline), answers(candidate)[:-1], 12)["screen"] == "hold"
