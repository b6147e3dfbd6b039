import hashlib
import json

from support.climb import climb, make, to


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
    assert project.git("rev-parse", "main") == status["experiments"][0]["commit"]
    assert project.read("src/value") == "90\n" and project.git("status", "--porcelain") == "M  staged"
    approval = json.loads(state_file(project, "approvals").read_text())
    assert approval["resultSha256"] == sha256(state_file(project, "runs").read_bytes())
    assert (approval["candidateSkillSha256"], approval["baselineSha256"]) == (sha256(b"90\n"), sha256(b"100\n"))
    assert approval["unconfirmed"] is False
    receipt = json.loads(state_file(project, "promotions").read_text())
    assert receipt["approvalSha256"] == sha256(state_file(project, "approvals").read_bytes())
    assert "already" in project.run("promote", "--yes", status=2).stderr


def test_promotion_refuses_uncommitted_work_and_a_moved_baseline(project):
    climb(project, ["echo 90 > src/value; echo new > src/new"])
    project.write({"src/value": "mine\n"})
    assert "uncommitted work in src/value" in project.run("promote", "--yes", status=3).stderr
    project.git("checkout", "src/value")
    project.write({"src/new": "mine\n", ".git/info/exclude": ".keepgain/\nsrc/new\n"})
    assert "uncommitted work in src/new" in project.run("promote", "--yes", status=3).stderr
    (project.root / "src/new").unlink()
    project.write({"other": "x\n"}).commit()
    assert "baseline has moved" in project.run("promote", "--yes", status=3).stderr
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
