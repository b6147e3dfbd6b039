import errno
import hashlib
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import count
from unittest import mock

import pytest
from support.climb import climb, make, to
from support.project import Project

from keepgain.engine import promote as promotion
from keepgain.engine.session import open_session
from keepgain.errors import Blocked, InputError
from keepgain.schedule.branch import Branch
from keepgain.study.place import find_place


def state_file(project, folder):
    return next(project.root.glob(f".keepgain/default/{folder}/*.json"))


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_promotion_shows_the_diff_takes_a_yes_and_binds_its_approval(project):
    status = climb(project, to(90), files={"staged": "a\n"})
    project.write({"staged": "b\n"}).git("add", "staged")
    assert "held" in project.run("hold", "-m", "later").stdout
    shown = project.run("promote", stdin="no\n", status=2).stdout
    assert "+90" in shown and "+10%" in shown and project.read("src/value") == "100\n"
    project.run("promote", stdin="yes\n")
    kept, shown = status["experiments"][0]["commit"], ("log", "-1", "--format=%T %P %s")
    assert project.git(*shown, "main") == project.git(*shown, kept)
    assert "Confirmed gain: +10%" in project.git("log", "-1", "--format=%b")
    assert project.read("src/value") == "90\n" and project.git("status", "--porcelain") == "M  staged"
    approval = json.loads(state_file(project, "approvals").read_text())
    assert approval["resultSha256"] == sha256(state_file(project, "runs").read_bytes())
    assert (approval["candidateSkillSha256"], approval["baselineSha256"]) == (sha256(b"90\n"), sha256(b"100\n"))
    assert approval["unconfirmed"] is False
    receipt = json.loads(state_file(project, "promotions").read_text())
    assert receipt["approvalSha256"] == sha256(state_file(project, "approvals").read_bytes())
    assert "already" in project.run("promote", "--yes", status=2).stderr


@pytest.mark.slow
def test_promotion_refuses_uncommitted_work_and_a_moved_baseline_is_confirmed_again(project):
    climb(project, ["echo 90 > src/value; echo new > src/new"])
    project.write({"src/value": "mine\n"})
    assert "uncommitted work in src/value" in project.run("promote", "--yes", status=3).stderr
    project.git("checkout", "src/value")
    project.write({"src/new": "mine\n", ".git/info/exclude": ".keepgain/\nsrc/new\n"})
    assert "uncommitted work in src/new" in project.run("promote", "--yes", status=3).stderr
    (project.root / "src/new").unlink()
    project.write({"other": "x\n"}).commit()
    with pytest.raises(Blocked, match="baseline has moved"):
        promote_here(project)  # the run's own evidence is of another version
    assert "baseline has moved" in project.run("promote", stdin="no\n", status=2).stdout
    assert project.read("src/value") == "100\n" and not list(project.root.glob(".keepgain/*/approvals"))
    assert project.json("run", "--yes", "--from-best")["outcome"]["verdict"] == "confirmed"
    project.write({"keepgain.toml": project.read("keepgain.toml") + "# a note\n"}).commit()
    project.run("promote", "--yes")
    assert project.read("src/value") == "90\n" and project.read("other") == "x\n"
    assert project.git("status", "--porcelain") == ""


def test_an_unconfirmed_run_needs_the_flag_and_a_moved_branch_changes_nothing(project):
    status = climb(project, to(90), measure={"confirm_command": "echo ms: 100"})
    project.git("branch", "--force", status["branch"], "main")
    assert "--unconfirmed" in project.run("promote", "--yes", status=2).stderr
    project.run("promote", "--yes", "--unconfirmed")
    assert project.read("src/value") == "90\n"
    assert json.loads(state_file(project, "approvals").read_text())["unconfirmed"] is True


@pytest.mark.slow
def test_a_written_approval_must_match_and_so_must_the_result(project, tmp_path):
    run = climb(project, to(90))["run"]
    result = state_file(project, "runs")
    original = result.read_bytes()
    result.write_bytes(original.replace(sha256(b"90\n").encode(), sha256(b"evil").encode()))
    assert "does not match" in project.run("promote", "--yes", status=3).stderr
    result.write_bytes(original)
    approval = {"runId": run, "resultSha256": sha256(original), "candidateSkillSha256": "0", "decision": "promote"}
    approval |= {
        "reviewedBy": "Owner",
        "reviewedAtUtc": "2026-01-01",
        "billingChecked": True,
        "rawResultsChecked": True,
    }
    (tmp_path / "approval.json").write_text(json.dumps(approval))
    assert "candidateSkillSha256" in project.run("promote", tmp_path / "approval.json", status=2).stderr
    (tmp_path / "approval.json").write_text(json.dumps(approval | {"candidateSkillSha256": sha256(b"90\n")}), "utf-16")
    project.run("promote", tmp_path / "approval.json")
    assert project.read("src/value") == "90\n"


def test_a_plain_folder_gets_the_exact_bytes(project):
    steps = ["printf '90 \\r\\n' > src/value; rm src/old; mkdir src/sub; echo : > src/sub/run; chmod +x src/sub/run"]
    make(project, steps, git=False, files={"src/old": "x\n", ".gitattributes": "* text eol=lf\n"}).run("run", "--yes")
    project.write({"src/old": "mine\n"})
    assert "baseline has moved" in project.run("promote", "--yes", status=3).stderr
    project.write({"src/old": "x\n", "notes.txt": "new\n"}).run("promote", "--yes")
    assert (project.root / "src/value").read_bytes() == b"90 \r\n"
    assert (project.root / "src/sub/run").stat().st_mode & 0o100
    assert not (project.root / "src/old").exists() and not (project.root / ".git").exists()


EDITS = (
    "echo 90 > src/value; rm -r src/gone src/swapped; echo file > src/swapped; rm src/opened; mkdir -p src/opened/deep;"
    "echo x > src/opened/deep/x; chmod +x src/run; ln -s value src/link; echo new > src/big.bin"
)
FILES = {f"src/{name}": "old\n" for name in ("gone/x", "swapped/x", "opened", "run", "big.bin")}
WRITES = ("replace", "unlink", "mkdir", "rmdir", "fsync")


@pytest.fixture(scope="module")
def finished_runs():
    return {}


@pytest.fixture
def finished(request, project, finished_runs, tmp_path_factory):
    """A finished run with every kind of change, in a git repository or, with the parameter False, a plain folder."""
    git = getattr(request, "param", True)
    if git not in finished_runs:
        first = make(Project(tmp_path_factory.mktemp("finished")), [EDITS], files=FILES, git=git)
        first.run("run", "--yes")
        finished_runs[git] = first.root
    project.again = lambda: shutil.rmtree(project.root) or shutil.copytree(finished_runs[git], project.root)
    project.again()
    return project


def snapshot(project):
    """All that the owner can see of their folder."""
    seen = {}
    for path in project.root.glob("src/**/*"):
        seen[str(path.relative_to(project.root))] = path.lstat().st_mode, path.is_file() and path.read_bytes()
    if (project.root / ".git").exists():
        seen["git"] = project.git("rev-parse", "HEAD"), project.git("--no-optional-locks", "status", "--porcelain")
        seen["locks"] = list(project.root.glob(".git/**/*.lock"))
    return seen


def promote_here(project):
    with open_session(find_place(project.root)) as session:
        session.attach(session.site.folder.open())
        promotion.examine(session, unconfirmed=False).approve({})


def promote_with_fault(project, step, fault):
    """Promote in a process group of its own, with `fault` before write number `step`. Whether it came to that."""
    writes = multiprocessing.RawValue("i", 0)

    def faulty(call):
        def wrapper(*arguments, **options):
            writes.value += 1
            if writes.value == step:
                fault(leader)
            return call(*arguments, **options)

        return wrapper

    reading, writing = os.pipe()
    if (leader := os.fork()) == 0:
        try:
            os.setsid()
            leader = os.getpid()
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            for name in WRITES:
                setattr(os, name, faulty(getattr(os, name)))
            promote_here(project)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        pipe.read()  # until the child that outlives a kill has ended too
    os.waitpid(leader, 0)
    return writes.value >= step


def full_disk(_):
    if sys._getframe(1).f_locals["call"].__name__ not in ("unlink", "rmdir"):  # these need no room
        raise OSError(errno.ENOSPC, "No space left on device")


def power_cut(leader):
    os.kill(leader, signal.SIGKILL)
    os._exit(0)


FAULTS = {
    **{
        name: lambda leader, name=name: os.killpg(leader, getattr(signal, name))
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL")
    },
    "full disk": full_disk,
    "power cut": power_cut,
}


@mock.patch.dict(os.environ, GIT_AUTHOR_DATE="2030-01-01T00:00:00Z", GIT_COMMITTER_DATE="2030-01-01T00:00:00Z")
def fault_at_steps(finished, fault, steps):
    """The dates are fixed, so that each promotion makes the same commits."""
    before = snapshot(finished)
    promote_here(finished)
    after = snapshot(finished)
    assert finished.read("src/link") == "90\n"
    outcomes = set()
    for step in steps:
        finished.again()
        if not promote_with_fault(finished, step, FAULTS[fault]):
            break
        found = snapshot(finished)
        outcomes.add("before" if found == before else "after" if found == after else "between")
        assert fault == "power cut" or found in (before, after), step
        with suppress(InputError):  # it was complete
            promote_here(finished)
        assert snapshot(finished) == after, step
        assert next(finished.root.glob(".keepgain/*/ledgers/*.jsonl")).read_text().count('"promotion"') == 1, step
    finished.run("verify")
    return outcomes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("finished", "fault"),
    [*((True, fault) for fault in FAULTS), (False, "SIGKILL"), (False, "full disk"), (False, "power cut")],
    indirect=["finished"],
)
def test_a_fault_at_any_step_leaves_all_or_nothing_and_a_retry_completes_it(finished, fault):
    assert fault_at_steps(finished, fault, count(1)) >= {"before", "after"}


@pytest.mark.parametrize("fault", ["SIGKILL", "full disk"])
def test_a_fault_in_mid_swap_leaves_all_or_nothing(finished, monkeypatch, fault):
    monkeypatch.setattr(sys.modules[__name__], "WRITES", ["replace"])
    assert fault_at_steps(finished, fault, [6]) == {"after" if fault == "SIGKILL" else "before"}


def test_a_retry_after_a_power_cut_keeps_an_edit_that_was_made_meanwhile(finished, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "WRITES", ["replace"])
    promote_with_fault(finished, 6, power_cut)
    assert (finished.read("src/big.bin"), finished.read("src/value")) == ("new\n", "100\n")
    finished.write({"src/big.bin": "mine\n"})
    with pytest.raises(Blocked, match=r"uncommitted work in src/big\.bin\."):
        promote_here(finished)
    assert finished.read("src/big.bin") == "mine\n"
    finished.write({"src/big.bin": "old\n"})
    promote_here(finished)
    assert finished.read("src/value") == "90\n"
    assert finished.git("diff-index", "HEAD") == ""


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        ({".git/index.lock": "theirs"}, "index.lock exists"),
        ({".git/refs/heads/main.lock": ""}, "main.lock"),
        ({"src/swapped/mine": ""}, "uncommitted work in src/swapped/mine"),
        ({".git/info/attributes": "*.bin filter=lossy\n"}, "not measured"),
        ({".git/info/attributes": "*.bin filter=meddling\n"}, "uncommitted work in src/value"),
    ],
)
def test_a_promotion_that_cannot_be_completed_changes_nothing(finished, obstacle, reason):
    finished.git("config", "filter.lossy.smudge", "echo other")
    finished.git("config", "filter.meddling.smudge", "echo mine > src/value; cat")
    before = snapshot(finished.write(obstacle))
    with pytest.raises(Blocked, match=reason):
        promote_here(finished)
    if "src/value" in reason:
        assert finished.read("src/value") == "mine\n"
        finished.write({"src/value": "100\n"})
    assert snapshot(finished) == before
    assert not list(finished.root.glob(".keepgain/*/approvals"))


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_promoted_commits_are_signed_or_nothing_is_promoted(finished, tmp_path):
    key, signers = tmp_path / "key", tmp_path / "signers"
    settings = {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": key}
    finished.write({"keepgain.toml": finished.read("keepgain.toml") + "# needs another parent\n"})
    owners = finished.commit().git("rev-parse", "HEAD")
    for name, value in (settings | {"gpg.ssh.allowedSignersFile": signers}).items():
        finished.git("config", name, str(value))
    before = snapshot(finished)
    with pytest.raises(Blocked, match="signing failed"):
        promote_here(finished)
    assert snapshot(finished) == before
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"* {key.with_suffix('.pub').read_text()}")
    promote_here(finished)
    assert finished.git("log", "--format=%G?", f"{owners}..").split() == ["G"]
    status, shown = finished.status(), ("log", "-1", "--patch", "--format=%an %s")
    assert finished.git(*shown, "HEAD") == finished.git(*shown, status["branch"])
    assert status["promoted"]
    finished.run("verify")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gpg"), reason="needs gpg")
@pytest.mark.parametrize(("passphrase", "signature"), [("", "G"), ("locked", "N")])
def test_a_schedule_signs_its_commits_unless_the_key_would_ask(project, tmp_path, monkeypatch, passphrase, signature):
    project.write({"a": "x\n"}).commit().git("clone", "-q", "--bare", ".", str(tmp_path / "remote"))
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "user.signingkey", "owner@example.com")
    project.write({"results/x": "x\n", "pinentry": f"#!/bin/sh\ntouch {tmp_path}/asked\n"})
    with tempfile.TemporaryDirectory() as home:  # the agent's socket needs a short path
        monkeypatch.setenv("GNUPGHOME", home)
        Project(home).write({"gpg-agent.conf": f"pinentry-program {project.root}/pinentry\ndefault-cache-ttl 0\n"})
        generate = ["--passphrase", passphrase, "--quick-gen-key", "owner@example.com", "ed25519"]
        try:
            subprocess.run(["gpg", "--batch", "--pinentry-mode=loopback", *generate], check=True)
            assert Branch(project.root).push([project.root / "results"], "save", exactly_on_head=True)
            assert project.git("log", "-1", "--format=%G? %s", "origin/main") == f"{signature} save"
        finally:
            subprocess.run(["gpgconf", "--kill", "gpg-agent"])
    assert not (tmp_path / "asked").exists()
