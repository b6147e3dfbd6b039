import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.project import Project

import keepgain
from keepgain import archive
from keepgain.archive import records
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.site import Site

STUDY = """
goal = "Make ingest faster"
editable = ["app.txt"]
[measure]
command = "cat app.txt"
metric = "ms"
direction = "lower"
cost = "dear"
[budget]
experiments = 1
[sandbox]
mode = "off"
[archive]
tags = ["SQLite"]
"""


def climb(project, value, hypothesis):
    briefs = []

    def propose(task):
        briefs.append(task.brief)
        (task.workdir / "app.txt").write_text(f"ms={value}\n")
        return hypothesis

    keepgain.run(project.root, proposer=propose)
    place = find_place(project.root)
    site = Site(place, load_study(place))
    return site, site.folder.open().state, briefs[0]


def exported(site, state):
    return json.loads(records.export_file(site.folder, state.id).read_text())


@pytest.fixture
def study(project):
    return project.write({"keepgain.toml": STUDY, "app.txt": "ms=100\n"}).commit()


@pytest.mark.slow
def test_a_confirmed_gain_is_archived_once_and_hinted_but_never_decides(study):
    assert "is empty" in study.run("archive").text
    site, state, brief = climb(study, 80, "batch the inserts")
    assert "Transfer hints" not in brief
    archive.record(site, state)
    folder = study.root / ".keepgain" / "autoresearch_archive"
    for path in (folder / "success_patterns.jsonl", folder / "by_target" / "project.jsonl"):
        assert [json.loads(line) for line in path.read_text().splitlines()] == [exported(site, state)["record"]]
    lesson = exported(site, state)["record"]
    assert lesson["improvement_delta"]["primary"] == pytest.approx(0.2)
    assert (lesson["artifact_paths"], lesson["domain_tags"]) == (["app.txt"], ["sqlite", "txt"])
    assert (study.root / lesson["source_run"]).is_file()

    with (folder / "success_patterns.jsonl").open("a") as handle:
        handle.write("{torn")
    site, state, brief = climb(study, 120, "batch the inserts")
    assert "Reusable idea: batch the inserts" in brief
    assert state.experiments[0].verdict == "discard"
    assert exported(site, state)["reason"] == "nothing was kept"
    report = json.loads(records.lookup_file(site.folder, state.id).read_text())
    assert report["selected"][0]["transfer_score"] == 4 + 4 + 6 + 3 + 2 + 2
    assert "line 2" in report["damaged"][0]

    listed = study.run("archive")
    assert "batch the inserts" in listed.stdout
    assert "line 2, was skipped" in listed.stderr
    assert study.json("archive", "search", "INSERTS", "sqlite")["records"] == [lesson]
    assert "No lesson holds" in study.run("archive", "search", "inserts", "postgres").text
    assert study.git("status", "--porcelain") == ""

    broken = {"must_have_regressions": [{"case": "c1", "check": "verifies_output"}]}
    gamed = Decision("discard", "whatever the wording", gain=0.2, detail=broken)
    state.experiments.append(Experiment(2, "", "", "", {}, "batch the inserts again", decision=gamed))
    archive.record(site, state)
    assert records.lines(records.suspicious_file(folder))[0] == lesson["record_id"]


def test_a_resumed_run_takes_its_hints_from_the_stored_lookup(study):
    place = find_place(study.root)
    site, state = Site(place, load_study(place)), RunState(id="1")
    stored = records.lookup_file(site.folder, "1")
    stored.parent.mkdir(parents=True)
    stored.write_bytes((Path(__file__).parents[1] / "fixtures/formats/archive-lookup-v1.json").read_bytes())
    assert "Reusable idea: batch the inserts" in archive.hints(site, state)


def test_write_conditions(study):
    site, state, _ = climb(study, 80, "batch the inserts")
    confirmed = state.outcome

    def reason(own=None, **changed):
        state.outcome = replace(confirmed, detail={"archive": own or {}}, **changed)
        archive.record(site, state)
        return exported(site, state)["reason"]

    assert reason() is None
    assert "not confirmed" in reason(verdict="unconfirmed")
    assert reason({"confidence": "low"}, verdict="unconfirmed") is None
    assert "not confirmed" in reason({"confidence": "low"}, verdict="unconfirmed", gain=0.0)
    assert "Must-Have" in reason({"must_have_status_after": {"passed": 1, "failed": 1}})
    assert reason({"refusal": "the judge was unstable"}) == "the judge was unstable"
    state.kept[0].hypothesis = "try a tweak 7"
    assert "says what changed" in reason()
    state.kept[0].hypothesis = "space the line out"
    state.best = study.write({"app.txt": "ms = 100\n\n"}).commit().git("rev-parse", "HEAD")
    assert "formatting" in reason()


@pytest.mark.slow
def test_projects_share_an_archive_by_path_unless_it_is_off(tmp_path):
    def project(name, more):
        files = {"keepgain.toml": STUDY + f'path = "../lessons"\n{more}', "app.txt": "ms=100\n"}
        return Project(tmp_path / name).write(files).commit()

    climb(project("first", ""), 80, "batch the inserts")
    assert "batch the inserts" in climb(project("second", ""), 120, "drop the index")[2]
    assert "batch the inserts" not in climb(project("third", "enabled = false"), 70, "drop the index")[2]
    assert len(records.read_all(tmp_path / "lessons").records) == 1


def test_an_archive_that_cannot_be_written_does_not_cost_the_run(study):
    study.write({"keepgain.toml": STUDY + 'path = "app.txt"'}).commit()
    site, state, _ = climb(study, 80, "batch the inserts")
    assert state.outcome.verdict == "confirmed"
    assert "cannot be written" in exported(site, state)["reason"]
