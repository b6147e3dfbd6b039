"""prepare, execute and promote in a kit folder."""

import json
import shutil
import subprocess
import sys
import tarfile
from collections import Counter

import pytest
from support.kit import BASELINE, BETTER, SMALL, answer, approval, case, cases, digest, job, write_cases, write_kit
from support.project import Project
from support.server import Fail, Say, Server

from keepgain.engine.plan import make_plan
from keepgain.engine.session import open_session
from keepgain.errors import Blocked, InputError
from keepgain.presets.kit.calls import generating, kit_model, labelling
from keepgain.presets.kit.folder import WORKFLOW
from keepgain.presets.kit.promotion import promote_kit
from keepgain.study.place import find_place

STAGES = ["baseline-development", "generate", "candidate-development", "baseline-heldout", "candidate-heldout"]


def read(project, name):
    return json.loads(project.read(f"results/{name}"))


def survey(project):
    with open_session(find_place(project.root)) as session:
        return make_plan(session).survey


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The kit at its smallest approved size, with one rate limit on the way."""
    project = write_kit(Project(tmp_path_factory.mktemp("kit")), maxCalls=145).commit()
    limit = Fail(429, "rate_limit_exceeded", headers={"retry-after-ms": "1"})
    with Server(lambda call: limit if call.n == 5 else answer(call)) as server:
        env = job(server, OPENAI_API_KEY="sk-test-0123456789", KEEPGAIN_SCRATCH=str(tmp_path_factory.mktemp("scratch")))
        assert project.run("prepare", env=env).stdout == "Prepared bounded run 2001\n"
        prepared = read(project, "pending.json"), digest(project.read("results/state.json")), len(server.calls)
        printed = json.loads(project.run("execute", env=env).stdout)
    return project, server.calls, prepared, printed


@pytest.fixture
def finished(first_run, project):
    """A fresh clone of it, which has results/ and nothing private."""
    shutil.copytree(first_run[0].root, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".keepgain"))
    return project


def test_a_run_makes_145_calls_and_the_kits_files(first_run):
    project, calls, (pending, state_sha256, sent), printed = first_run
    assert (pending["stateSha256"], pending["approvedBy"], pending["identity"], sent) == (
        state_sha256,
        "the owner",
        job(),
        0,
    )
    assert printed == {"runId": "2001", "screen": "eligible_for_owner_review", "calls": 145, "dollarCost": "unknown"}
    assert len(calls) == 145 + 1
    result = read(project, "runs/2001.json")
    stages = [record["stage"] for record in result["callReceipts"]]
    assert stages == [stage for stage in STAGES for _ in range(1 if stage == "generate" else 36)]
    assert (len(result["baseline"]), len(result["candidate"]), result["candidateSkill"]) == (72, 72, BETTER)
    counts = {"baselinePass": 18, "candidatePass": 36, "regressions": 0, "improvements": 18}
    assert result["comparison"]["counts"] == {"development": counts, "heldout": counts}
    assert result["totalTokensReported"] == sum(sum(call.usage or ()) for call in calls)
    assert read(project, "runs/2001.candidate.json")["skillSha256"] == result["candidateSkillSha256"] == digest(BETTER)
    state = read(project, "state.json")
    assert (state["cycle"], state["latestProposalRunId"], len(state["usedAllProvenance"])) == (1, "2001", 24)
    assert project.git("status", "--short") == "?? results/"
    assert not (project.root / "results/pending.json").exists()
    assert not any(b"sk-test" in path.read_bytes() for path in project.root.rglob("*") if path.is_file())


def test_the_generator_sees_development_answers_alone(first_run):
    project, calls, *_ = first_run
    (generator,) = [call for call in calls if not call.labels]
    assert generator.user == read(project, "runs/2001.generation-context.json")["input"]
    assert len(json.loads(generator.user)["developmentObservations"]) == 36
    assert not any(row[name] in generator.text for row in cases()[12:] for name in ("input", "sourceId"))


def test_promotion_installs_the_approved_bytes_once(finished):
    finished.run("promote", "--yes", status=2)
    finished.run("promote", approval(finished))
    assert finished.read("baseline-skill.txt") == BETTER
    receipt = read(finished, "promotions/2001.json")
    assert receipt["approvalSha256"] == digest(finished.read("approval.json"))
    assert (receipt["previousBaselineSha256"], receipt["newBaselineSha256"]) == (digest(BASELINE), digest(BETTER))
    assert read(finished, "state.json")["baselineSha256"] == digest(BETTER)
    finished.run("verify")
    with pytest.raises(InputError, match="already"):
        promote_kit(find_place(finished.root), approval(finished))


def test_a_promotion_that_was_cut_short_can_be_repeated(finished):
    state = finished.read("results/state.json")
    for _ in range(2):
        finished.write({"results/state.json": state})
        promote_kit(find_place(finished.root), approval(finished))
        assert read(finished, "state.json")["baselineSha256"] == digest(finished.read("baseline-skill.txt"))


def test_an_incomplete_or_stale_approval_changes_nothing(finished):
    place = find_place(finished.root)
    for key in json.loads(approval(finished).read_text()):
        with pytest.raises(InputError, match=key):
            promote_kit(place, approval(finished, **{key: ""}))
    finished.write({"baseline-skill.txt": "edited"})
    with pytest.raises(Blocked, match="not the baseline"):
        promote_kit(place, approval(finished))
    swapped = read(finished, "runs/2001.json") | {"candidateSkill": "other", "candidateSkillSha256": digest("other")}
    finished.write({"baseline-skill.txt": BASELINE, "results/runs/2001.json": json.dumps(swapped)})
    with pytest.raises(Blocked, match="not the one that was measured"):
        promote_kit(place, approval(finished))
    assert finished.read("baseline-skill.txt") == BASELINE
    assert not (finished.root / "results/promotions").exists()


def test_used_cases_are_never_fresh_again(finished):
    fresh = cases(first=100)
    with pytest.raises(Blocked, match="12 fresh held-out"):
        survey(finished)
    for name in ("group", "sourceId"):
        write_cases(finished, [*fresh[:-1], fresh[-1] | {name: case(0, "")[name]}])
        with pytest.raises(Blocked, match="c123 cannot be held out"):
            survey(finished)
    write_cases(finished, [case(12, "development"), *fresh[1:]])
    with pytest.raises(Blocked, match="c12 cannot enter development"):
        survey(finished)
    write_cases(finished, cases()[:12] + fresh[12:])
    assert survey(finished).setup["rule"] == "screen"


@pytest.mark.parametrize("damage", [None, {"usedAllGroupIds": []}, {"stateVersion": 2}, {"baselineSha256": "0"}])
def test_missing_or_inconsistent_history_blocks(finished, damage):
    write_cases(finished, cases(first=100))
    path = finished.root / "results/state.json"
    path.write_text(json.dumps(read(finished, "state.json") | damage)) if damage else path.unlink()
    with pytest.raises(Blocked, match=r"state\.json"):
        survey(finished)


def test_a_context_too_large_for_the_generator_is_refused_before_any_call(project):
    with pytest.raises(InputError, match="generator"):
        survey(write_kit(project, maxInputChars=100))


@pytest.mark.parametrize(
    "reply",
    [{"skill": BASELINE}, {"skill": " "}, {"skill": "x" * 6001}, {"skill": 3}, {"label": "Bug"}, ["label"]],
    ids=["same", "empty", "long", "number", "capitals", "list"],
)
def test_an_answer_that_the_kit_cannot_use(project, reply):
    with open_session(find_place(write_kit(project).root)) as session:
        kit = session.measure.kit
        request = labelling(kit, "baseline", "", kit.cases[0], 0) if "label" in reply else generating(kit, [])
        message = {"type": "message", "content": [{"type": "output_text", "text": json.dumps(reply)}]}
        payload = {"id": "r", "status": "completed", "output": [message]}
        assert kit_model(session.site, kit, "target")._read(request, {"payload": payload}).kind == "unusable"


@pytest.mark.slow
def test_a_blocked_run_resumes_from_its_artifact_with_no_finished_call_sent_twice(project, tmp_path):
    write_kit(project, cases(4), **SMALL, maxCalls=34)
    faults = {3: Say("{", "cut"), 22: Fail(500)}
    with Server(lambda call: faults.get(call.n) or answer(call)) as server:
        env = job(server)
        project.run("prepare", env=env)
        assert "billed, but is unusable" in project.run("execute", env=env, status=3).stderr
        project.run("reconcile", stdin="resend\n$0.01\n")
        assert "uncertain" in project.run("resume", env=env, status=3).stderr
        owner = Project(tmp_path / "owner")
        shutil.copytree(project.root, owner.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".keepgain"))
        assert "35 calls" in owner.run("reconcile", "--resend", status=2).stderr
        assert "req_22" in owner.run("reconcile", "--resend", "--usd", "0").stdout
        owner.run("resume", env=server.env)
    assert len(server.calls) == 33 + 2
    assert read(owner, "runs/2001.json")["comparison"]["screen"] == "eligible_for_owner_review"


@pytest.mark.slow
def test_a_written_off_answer_is_not_scored_and_the_screen_holds(project):
    write_kit(project, cases(4), **SMALL)
    with Server(lambda call: Fail(500) if call.n == 1 else answer(call)) as server:
        project.run("run", "--yes", env=server.env, status=3)
        project.run("reconcile", "--yes")
        run = project.json("resume", env=server.env)["run"]
    result = read(project, f"runs/{run}.json")
    assert (len(server.calls), len(result["baseline"]), result["comparison"]["screen"]) == (33, 15, "hold")
    with pytest.raises(InputError, match="hold"):
        promote_kit(find_place(project.root), approval(project, run))


@pytest.mark.slow
def test_a_marker_with_no_receipts_is_closed_and_never_carried_out_again(project):
    write_kit(project).run("prepare", env=job())
    shutil.rmtree(project.root / "results/ledgers")
    assert "artifact" in project.run("reconcile", status=2).stdout
    project.run("reconcile", "--yes")
    assert not (project.root / "results/pending.json").exists()
    with pytest.raises(Blocked, match="cannot be held out"):
        survey(project)


@pytest.mark.slow
def test_a_run_of_the_stand_alone_kit_is_taken_over(project):
    """Its files are keepgain's, less the ledger and the fields that keepgain adds."""
    write_kit(project, cases(4), **SMALL, concurrency=1)
    with Server(lambda call: Fail(500) if call.n == 20 else answer(call)) as server:
        project.run("run", "--yes", env=server.env, status=3)
        for name in ("results/ledgers", "results/versions", ".keepgain"):
            shutil.rmtree(project.root / name)
        added = ("formatVersion", "key", "role", "payee", "subjectSha256", "required", "attemptSha256", "time")
        for path in [project.root / "results/pending.json", *project.root.glob("results/calls/*/*.json")]:
            if "response" not in path.name:
                path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k not in added}))
        project.run("reconcile", "--resend")
        assert project.json("resume", env=server.env)["outcome"]["verdict"] != "unchanged"
    assert len(server.calls) == 33 + 1


def unpack(shared, name, project):
    with tarfile.open(shared / "samples" / f"kit-{name}.tar.gz") as archive:
        archive.extractall(project.root, filter="data")


@pytest.mark.slow
def test_the_finished_sample_goes_on_with_its_history_intact(shared, project):
    unpack(shared, "finished", project)
    shown, then = json.loads(project.run("check").stdout), read(project, "runs/1001.json")["binding"]
    assert {name for name in then if shown[name] != then[name]} == {"runnerSha256", "baselineSha256"}
    with pytest.raises(Blocked, match="cannot be held out"):
        survey(project)
    before = read(project, "state.json")
    write_cases(project, cases(first=300))
    with Server(lambda call: Say(answer(call), model="fake-model")) as server:
        project.run("prepare", env=job(server))
        project.run("execute", env=job(server))
    promote_kit(find_place(project.root), approval(project))
    after = read(project, "state.json")
    assert (after["cycle"], after["usedAllProvenance"][:24]) == (2, before["usedAllProvenance"])
    assert len(after["usedAllProvenance"]) == 48


def test_a_result_of_the_stand_alone_kit_can_be_promoted(shared, project):
    unpack(shared, "finished", project)
    promoted, state = project.read("baseline-skill.txt"), read(project, "state.json")
    receipt = read(project, "promotions/1001.json")
    del state["latestPromotionRunId"]
    baseline = read(project, "calls/1001/0001.attempt.json")["requestBody"]["input"][0]["content"]
    project.write({"baseline-skill.txt": baseline.encode()})
    project.write({"results/state.json": json.dumps(state | {"baselineSha256": digest(baseline)})})
    shutil.rmtree(project.root / "results/promotions")
    promote_kit(find_place(project.root), project.root / "approval.json")
    assert project.read("baseline-skill.txt") == promoted
    assert receipt.items() <= read(project, "promotions/1001.json").items()


@pytest.mark.slow
def test_the_pending_sample_is_reconciled_and_reuses_its_99_calls(shared, project):
    unpack(shared, "pending", project)
    assert [call["call"] for call in project.json("reconcile")["calls"]] == [100]
    project.run("reconcile", "--resend", "--usd", "0")
    with Server() as server:
        project.run("resume", env=server.env)
    result = read(project, "runs/1001.json")
    assert (len(server.calls), result["actualCalls"]) == (46, 145)
    assert Counter(record["stage"] for record in result["callReceipts"]) == dict.fromkeys(STAGES, 36) | {"generate": 1}
    assert len(read(project, "state.json")["usedAllProvenance"]) == 24


@pytest.mark.slow
def test_execute_refuses_another_job_or_changed_inputs_and_survives_a_kill(project):
    write_kit(project, cases(4), **SMALL).write({WORKFLOW: "on: workflow_dispatch\n"})
    with Server(lambda call: process.kill() or "" if call.n == 12 else answer(call)) as server:
        project.run("prepare", env=server.env, status=2)
        project.run("prepare", env=job(server))
        project.run("execute", env=job(server, GITHUB_RUN_ATTEMPT="2"), status=3)
        for name in (WORKFLOW, "config.json", "cases.jsonl", "baseline-skill.txt", "results/state.json"):
            text = project.read(name)
            project.write({name: text + "\n"}).run("execute", env=job(server), status=3)
            project.write({name: text})
        assert not server.calls
        process = project.spawn("execute", env=job(server))
        process.wait(timeout=120)
        lost = len(project.json("reconcile", "--resend")["calls"])
        project.run("execute", env=job(server))
    assert 33 < len(server.calls) <= 33 + lost
    assert read(project, "runs/2001.json")["comparison"]["screen"] == "eligible_for_owner_review"


def test_status_of_a_kit_loads_nothing_slow(finished):
    script = "import sys, keepgain.cli.views as views; views.status(); print('pydantic' in sys.modules)"
    text = subprocess.check_output([sys.executable, "-c", script], cwd=finished.root, text=True)
    assert text.endswith("False\n")
    assert "keepgain promote approval.json" in text
