"""`git clean` takes the untracked exposure record, and with -x the ledgers and receipts too."""

import json
import shutil

import pytest
from released import studies
from support import kit
from support.project import Project
from support.server import Server
from support.tickets import Job, classify, tickets

import keepgain
from keepgain.errors import Blocked, InputError

RECORD = "keepgain-exposure.json"
SIZES = "development = 6\nvalidation = 0\nheldout = 9"
PROPOSER = '[proposer]\nkind = "examples"'


@pytest.fixture
def job(project):
    with Server(classify) as server:
        job = Job(project, server).study(tickets(27), SIZES, PROPOSER, model=f"concurrency = 1\n{studies.PRICE}")
        project.commit()
        yield job


def interrupt(task):
    raise KeyboardInterrupt


def clean_at_call(project, server, n, option):
    script = server.script

    def cleaning(call):
        if call.n == n:
            project.git("clean", option)
        return script(call)

    server.script = cleaning


def test_an_open_run_goes_on_with_its_record_restored(job, capsys):
    with pytest.raises(KeyboardInterrupt):
        job.run(interrupt)
    record = job.project.read(RECORD)
    job.project.git("clean", "-fd")
    assert job.resume("RULE billing").outcome.best > job.state.outcome.baseline
    assert job.project.read(RECORD) == record
    assert "restored from its spare copy" in capsys.readouterr().err


@pytest.mark.slow
def test_a_record_that_goes_during_a_run_is_back_at_its_end(job):
    clean_at_call(job.project, job.server, 3, "-fd")
    job.run("RULE billing")
    assert len(json.loads(job.project.read(RECORD))["usedAllProvenance"]) == 15


@pytest.mark.slow
def test_a_run_whose_state_goes_stops_with_its_bill_and_the_next_holds_out_fresh_cases(job):
    clean_at_call(job.project, job.server, 20, "-fdx")
    with pytest.raises(Blocked, match="were deleted") as stopped:
        job.run("RULE billing")
    bill = f"{len(job.server.calls)} paid calls for up to ${job.server.usd():.4f}"
    assert bill in str(stopped.value)
    assert bill in job.project.run("status", status=2).stderr
    assert bill in " ".join(job.project.run("run", stdin="no\n", status=2).stdout.split())
    assert len(job.server.calls) == 20
    used = {call.user for call in job.server.calls}
    job.run("RULE billing")
    assert not used & {call.user for call in job.server.calls[-18:]}
    assert len(job.state.confirmation[0]) == 18
    assert not [*job.project.root.glob(".git/keepgain-spare/**/bills/*")][1:]


@pytest.mark.slow
def test_an_older_record_from_git_makes_no_case_fresh(job):
    job.run("Be careful.")
    job.project.commit()
    job.run("RULE billing")
    used = job.ids("heldout")
    job.project.git("checkout", RECORD)
    job.run("RULE billing")
    assert not used & job.ids("heldout")


@pytest.mark.slow
def test_a_worktree_has_a_spare_too_and_removing_it_starts_afresh(job, tmp_path):
    owner = job.project
    owner.git("worktree", "add", "-q", str(tmp_path / "tree"))
    job.project = Project(tmp_path / "tree")
    job.run("RULE billing")
    job.project.git("clean", "-fdx")
    with pytest.raises(InputError, match=r"finished run .* are gone"):
        keepgain.resume(job.project.root)
    shutil.rmtree(owner.root / ".git/worktrees/tree/keepgain-spare")
    job.run("RULE billing")
    assert len(json.loads(job.project.read(RECORD))["usedAllProvenance"]) == 15


@pytest.mark.slow
@pytest.mark.parametrize("name", ["program", "skill"])
def test_other_studies_on_cases_hold_out_no_used_case(project, name):
    study = studies.STUDIES[name]
    study.write(project, None)
    with Server(study.answer) as server:
        project.run("run", "--yes", env=server.env)
        record = json.loads(project.read(RECORD))["usedAllProvenance"]
        project.git("clean", "-fdx")
        again = project.run("run", "--yes", env=server.env)
    rows = json.loads(project.read(RECORD))["usedAllProvenance"]
    held_out = {row["inputSha256"] for row in rows[len(record) :] if row["split"] == "heldout"}
    if name == "skill":  # it has no case left, so it searches without a claim
        outcome = project.status()["outcome"]
        assert (held_out, outcome["verdict"], outcome["gain"]) == (set(), "unconfirmed", None)
        assert "keepgain skill plan --more" in " ".join(again.stdout.split())
    else:
        assert len(held_out) == 18 and not held_out & {row["inputSha256"] for row in record}


@pytest.mark.slow
def test_a_kit_asks_for_fresh_cases_and_then_runs(project):
    kit.write_kit(project, kit.cases(4), **kit.SMALL).commit()
    with Server(kit.answer) as server:
        clean_at_call(project, server, 3, "-fd")
        project.run("prepare", env=kit.job(server))
        stopped = project.run("execute", env=kit.job(server), status=3)
        assert f"{len(server.calls)} paid calls" in stopped.stderr
        assert "cannot be held out" in project.run("prepare", env=kit.job(server, "2002"), status=3).stderr
        kit.write_cases(project, kit.cases(4, first=8))
        project.run("prepare", env=kit.job(server, "2002"))
        project.run("execute", env=kit.job(server, "2002"))
    assert len(json.loads(project.read("results/state.json"))["usedAllProvenance"]) == 16
