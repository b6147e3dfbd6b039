"""The workflow's own steps, against a bare remote."""

import json
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import kit
from support.actions import TOKEN, WORKFLOW
from support.project import Project
from support.server import Drop

from keepgain.version import VERSION

slow = pytest.mark.slow
PREPARE = "Check the inputs and write the pending marker, without a paid call"
MARKER, EXECUTE, RESULTS = "Push the pending marker", "Execute the run", "Push the results, also of a blocked run"


def on_call(server, n, action):
    script = server.script
    server.script = lambda call: (action() if call.n == n else None) or script(call)


def refuse_pushes(github):
    github.remote.write({"hooks/pre-receive": "#!/bin/sh\necho protected branch >&2\nexit 1\n"})
    return (github.remote.root / "hooks" / "pre-receive").unlink


@slow
def test_a_clean_run_is_promoted_from_a_fresh_clone_and_only_then_repeated(github, server):
    at_first_call = []
    on_call(server, 1, lambda: at_first_call.extend(github.files()))
    job = github.job().go()
    assert not job.failed, job.output
    assert {"results/pending.json", "keepgain-exposure.json"} <= set(at_first_call)
    assert github.log()[:2] == ["keepgain: save run 9001 (confirmed)", "keepgain: mark run 9001 pending"]
    assert "results/pending.json" not in github.files()
    assert "runs/9001.json" in zipfile.ZipFile(job.artifact).namelist()
    assert "keepgain promote" in job.summary
    assert server.calls[0].headers.get("authorization", server.calls[0].headers.get("Authorization")).endswith("789")
    for secret in (TOKEN, github.secrets["OPENAI_API_KEY"]):
        assert subprocess.run(["grep", "-r", secret, job.folder]).returncode == 1

    clone = github.clone()
    result = json.loads(clone.read("results/runs/9001.json"))
    assert result["identity"] == {name: job.env[name] for name in result["identity"]}
    assert len(result["identity"]) == 5
    assert {"configSha256", "casesSha256", "workflowSha256"} <= result["binding"].keys()
    assert (result["binding"]["keepgainVersion"], result["actualCalls"]) == (VERSION, len(server.calls))
    assert clone.read("prompt.txt") == "Classify the ticket.\n"
    assert "not reviewed" in clone.run("schedule", "enable", "--cron", "17 9 * * 1", "--yes", status=3).stderr
    clone.run("promote", "--yes")
    assert clone.read("prompt.txt") == "Classify the ticket.\nEven tickets are bugs.\n"
    assert "last changes the cron line" in clone.run("schedule", "enable", "--cron", "17 9 * * 1", "--yes").stdout
    assert '- cron: "17 9 * * 1"' in clone.read(WORKFLOW)

    task, root = json.dumps({"outcome": "completed", "promoted": {"used": True}}), clone.root.parent / "state"
    clone.run("trial", "observe", "--state-root", root, stdin=task)
    assert result["candidateSkillSha256"] in next(root.rglob("journal.jsonl")).read_text()


@slow
def test_a_rejected_marker_push_makes_no_call(github, server):
    before, allow = github.tip, refuse_pushes(github)
    job = github.job().go()
    assert (job.failed, server.calls, github.tip) == ([MARKER], [], before)
    assert "made no paid call" in job.summary
    assert "protected branch" in job.summary
    assert job.workspace.git("status", "--porcelain") == ""
    allow()
    assert not github.job(rerun=job).go().failed


@slow
def test_a_lost_runner_blocks_the_next_run_until_its_marker_is_settled(github, server):
    job = github.job()
    on_call(server, 5, lambda: job.kill(runner=True))
    job.go()
    following = github.job().go()
    assert (following.failed, len(server.calls)) == ([PREPARE], 5)
    assert "keepgain schedule recover" in following.summary

    clone = github.clone()
    for command in (["resume"], ["finish"], ["finish", "--abandon"], ["execute"], ["run", "--yes"]):
        assert "schedule recover" in clone.run(*command, status=3).stderr
    clone.run("schedule", "recover", stdin="no\n", status=2)
    used = clone.read("keepgain-exposure.json")
    clone.run("schedule", "recover", "--yes")
    assert clone.read("keepgain-exposure.json") == used  # the lost job may have seen the held-out cases
    clone.run("schedule", "push")
    status = github.clone().status()
    assert (status["state"], status["stop"], status["outcome"]["verdict"]) == ("finished", "lost", "unchanged")
    assert (status["spend"]["calls"], status["spend"]["usd"], len(server.calls)) == (1, None, 5)
    assert "results/pending.json" not in github.files()
    assert "No unattended run has completed" in clone.run("schedule", "enable", "--cron", "1 1 * * *", status=3).stderr


@slow
def test_of_two_racing_runs_one_pays(github, server):
    jobs = [github.job().go(until=MARKER) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        winner, loser = sorted(pool.map(lambda job: job.go(), jobs), key=lambda job: job.failed)
    assert (winner.failed, loser.failed) == ([], [MARKER])
    assert json.loads(github.clone().read(f"results/runs/{winner.run}.json"))["actualCalls"] == len(server.calls)
    assert not any(loser.run in name for name in github.files())


@slow
def test_a_re_run_of_an_old_commit_pays_for_nothing(github, server):
    first, queued = github.job(), github.job()
    first.go()
    calls, tip = len(server.calls), github.tip
    again = github.job(rerun=first).go()
    assert again.failed == [PREPARE]
    assert "on record already" in again.summary

    stale = github.job(rerun=again)
    del stale.steps[0]["with"]["ref"]  # as the action does by default: the run's own, old commit
    assert stale.go().failed == [MARKER]
    assert github.tip == tip

    github.owner.git("pull", "-q")
    github.owner.write({WORKFLOW: github.owner.read(WORKFLOW) + "# edited\n"})
    github.publish()
    assert "which has changed since" in queued.go().summary
    assert len(server.calls) == calls


@slow
def test_a_blocked_run_is_saved_and_resumed_elsewhere(github, server):
    on_call(server, 5, Drop)
    job = github.job().go()
    assert (job.failed, github.log()[0]) == ([EXECUTE], "keepgain: save run 9001 (blocked)")
    assert "keepgain reconcile" in job.summary
    assert github.job().go().failed == [PREPARE]
    clone = github.clone()
    assert "needs no recovery" in clone.run("schedule", "recover", status=2).stderr
    clone.run("reconcile", "--yes")
    clone.run("resume")
    clone.run("schedule", "push")
    assert github.clone().status()["spend"]["calls"] == len(server.calls)
    github.clone().run("promote", "--yes")


@slow
@pytest.mark.parametrize("killed", [False, True])
def test_an_artifact_is_verified_and_its_receipts_reused(github, server, killed, tmp_path):
    job = github.job().go(until=EXECUTE)
    allow = refuse_pushes(github)
    if killed:
        on_call(server, 40, lambda: job.kill(runner=False))
    job.go()
    allow()
    assert job.failed[-1] == RESULTS
    assert "--artifact" in job.summary
    calls, clone = len(server.calls), github.clone()

    zipfile.ZipFile(job.artifact).extractall(tmp_path / "download" / "name")
    reply = tmp_path / "download/name/calls/9001/0002.response.json"
    reply.write_text(reply.read_text().replace("question", "bug"))
    assert "Call 2" in clone.run("schedule", "recover", "--artifact", tmp_path / "download", status=2).stderr
    assert "whole zip" in clone.run("schedule", "recover", "--artifact", "cases.csv", status=2).stderr
    assert clone.git("status", "--porcelain") == ""

    clone.run("schedule", "recover", "--artifact", job.artifact)
    if killed:
        clone.run("reconcile", "--yes")
        clone.run("resume")
    clone.run("schedule", "push")
    assert (len(server.calls) > calls) == killed
    final = github.clone()
    assert final.status()["spend"]["calls"] == len(server.calls)
    final.run("verify")
    final.run("promote", "--yes")


@slow
@pytest.mark.parametrize(("file", "failed"), [("README.md", []), ("results/ideas.md", [RESULTS])])
def test_results_go_on_top_of_other_commits_unless_they_conflict(github, file, failed):
    job = github.job().go(until=RESULTS)
    github.owner.git("pull", "-q")
    github.publish(github.owner.write({file: "meanwhile\n"}))
    assert job.go().failed == failed
    assert github.clone().read(file) == "meanwhile\n"
    assert ("results/pending.json" in github.files()) == bool(failed)


@slow
def test_a_job_outside_the_approval_is_refused(github, server):
    assert "repository is public" in github.job(private=False).go().summary
    github.publish(github.owner.write({"keepgain.toml": github.owner.read("keepgain.toml").replace("500", "900")}))
    assert "calls changed since" in github.job().go().summary
    assert server.calls == []


@slow
def test_execute_is_bound_to_the_marker(github, server):
    job = github.job().go(until=MARKER)
    work = job.workspace
    assert "not on the remote" in work.run("execute", env=job.env, status=3).stderr
    job.go(until=EXECUTE)
    assert "another job" in work.run("execute", env=job.env | {"GITHUB_RUN_ATTEMPT": "2"}, status=3).stderr
    for name, change, key in (
        (WORKFLOW, lambda text: text + "# edited\n", "workflowSha256"),
        ("keepgain.toml", lambda text: text + "# edited\n", "configSha256"),
        ("cases.csv", lambda text: text.replace("2,bug", "2,question"), "case"),
    ):
        work.write({name: change(work.read(name))})
        assert key in work.run("execute", env=job.env, status=3).stderr
        work.git("checkout", "--", name)
    assert server.calls == []
    assert not job.go().failed


@slow
@pytest.mark.parametrize("folder", [".", "kits/routing"])
def test_a_kit_runs_from_the_same_workflow(unscheduled, server, folder):
    owner = unscheduled.owner
    owner.git("rm", "-q", "keepgain.toml")
    kit.write_kit(Project(owner.root / folder), kit.cases(4), **kit.SMALL).run("schedule", "--install", "./k", "--yes")
    unscheduled.publish()
    server.script = kit.answer
    (workflow,) = (name for name in unscheduled.files() if name.startswith(".github"))
    job = unscheduled.job(workflow=workflow)
    job.env |= server.env
    assert not job.go().failed, job.output
    assert "Prepared bounded run 9001" in job.output
    assert '"screen":"eligible_for_owner_review"' in job.output
    assert "promote approval.json" in job.summary
    clone = Project(unscheduled.clone().root / folder)
    clone.run("promote", kit.approval(clone, "9001"))
    assert clone.read("baseline-skill.txt") == kit.BETTER
    clone.run("schedule", "enable", "--cron", "17 9 * * 1", "--yes")


@slow
def test_without_a_schedule_prepare_asks_and_execute_runs(project):
    project.write({"keepgain.toml": COMMAND_STUDY, "size.txt": "100\n"})
    assert "No run is pending" in project.run("execute", status=3).stderr
    project.run("prepare", status=2)
    project.run("prepare", "--yes")
    assert project.status()["experiments"] == []
    assert "keepgain schedule" in project.run("schedule", "push", status=2).stderr
    project.run("execute")
    assert project.verdicts() == ["keep"]


COMMAND_STUDY = """
editable = ["size.txt"]
[measure]
command = 'test -z "$KEEPGAIN_PUSH_TOKEN" && echo size=$(cat size.txt)'
metric = "size"
direction = "lower"
[proposer]
kind = "command"
command = 'test -z "$KEEPGAIN_PUSH_TOKEN" && echo $(($(cat size.txt) - 10)) > size.txt && echo shrink'
[budget]
experiments = 1
[sandbox]
mode = "off"
"""


@slow
def test_the_same_steps_work_from_cron(unscheduled):
    owner = unscheduled.owner.write({"tools & more/keepgain.toml": COMMAND_STUDY, "tools & more/size.txt": "100\n"})
    study = ("--study", "tools & more")
    owner.commit().run("run", "--yes", *study)
    line = owner.run("schedule", "--crontab", "--yes", *study).stdout.split("by hand:\n")[1].split("\n")[0]
    unscheduled.publish()
    assert not (owner.root / ".github").exists()
    unscheduled.clone().run("verify", *study)  # the run from before the schedule came along

    def cron(line):
        env = {"PATH": "/usr/bin:/bin", "KEEPGAIN_PUSH_TOKEN": TOKEN, "KEEPGAIN_SCRATCH": str(owner.root.parent / "s")}
        done = subprocess.run(["/bin/sh", "-c", line], env=env, cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    cron(line)
    owner.run("hold", *study)
    enabled = owner.run("schedule", "enable", "--cron", "17 9 * * *", "--yes", *study).stdout
    unscheduled.publish()
    cron(enabled.split("17 9 * * * ")[-1])
    owner.run("schedule", "disable", *study)
    unscheduled.publish()
    assert "--unshallow" in unscheduled.clone("--depth=1").run("promote", "--yes", *study, status=2).stderr
    clone = unscheduled.clone()
    clone.run("promote", "--yes", *study)
    assert clone.read("tools & more/size.txt") == "90\n"
    assert len(clone.git("branch", "--list", "autoresearch/*").split()) == 3
