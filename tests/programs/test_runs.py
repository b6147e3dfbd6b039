"""Runs whose target is the owner's program or function, with its calls led through the gateway."""

import json
import os
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from support.programs import APP, FIND, SIZES, TWO_STEPS, Program, app, ask, forgiving, post, two_steps
from support.server import Drop, Fail, Say, Server
from support.tickets import truth

import keepgain
from keepgain.errors import Blocked, InputError
from keepgain.models import lane
from keepgain.store.spend import verify_receipts
from keepgain.workspace.sandbox import why_no_bubblewrap

BOTH = "RULE billing RULE delivery"
REAL_KEY = "sk-real-0123456789abcdef"
needs_sandbox = pytest.mark.skipif(bool(why_no_bubblewrap()), reason="bubblewrap does not work here")


@pytest.fixture
def job(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", REAL_KEY)
    with Server(two_steps) as server:
        yield Program(project, server)


def first_steps(job):
    return [call for call in job.server.calls if call.system == FIND]


def test_a_function_is_improved_and_an_unchanged_step_is_shared_only_where_that_is_fair(job):
    briefs = []
    result = job.write().run(lambda task: briefs.append(task.brief) or "RULE nothing", BOTH, target=app)
    assert f"system: {FIND}" in briefs[0] and "reply: number" in briefs[0]
    assert [experiment.verdict for experiment in result.experiments] == ["noise", "keep"]
    assert result.outcome.verdict == "confirmed"
    assert result.spend.calls == len(job.receipts) == len(job.server.calls)
    assert result.spend.usd == pytest.approx(job.server.usd())
    assert {call.headers["authorization"] for call in job.server.calls} == {f"Bearer {REAL_KEY}"}
    assert os.environ["OPENAI_API_KEY"] == REAL_KEY and "OPENAI_BASE_URL" not in os.environ
    assert not verify_receipts(job.folder)
    # Step one: once for the baseline and both candidates, once for the new best, and once for both confirmed sides.
    assert Counter(Counter(call.user for call in first_steps(job)).values()) == {2: 12, 1: 12}
    assert Counter(call.stage for call in job.receipts)["confirm"] == 12 * 3

    samples = {sample.case: sample for sample in job.state.experiments[0].samples}
    shown, unseen = (samples[min(job.ids(split) & samples.keys())].detail for split in ("development", "validation"))
    assert shown["calls"] == unseen["calls"] == 2 and shown["input_tokens"] > 20
    assert shown["usd"] == pytest.approx((shown["input_tokens"] + 4 * shown["output_tokens"]) / 1e6)
    assert f"system: {FIND}" in shown["trace"] and "reply: number" in shown["trace"]
    assert [step["sent"][0] for step in shown["steps"]] == [FIND, "Classify the ticket.\nRULE nothing\n"]
    assert not {"trace", "steps"} & unseen.keys()


def test_a_function_needs_no_model_and_never_sees_the_expected_answer(job):
    def answer(case, version):
        assert not case.expected and (version.folder / "prompt.txt").read_text() == version.prompt
        if "BREAK" in version.prompt:
            raise KeyError("label")
        return truth(case.input) if "RULE" in version.prompt else "bug"

    job.write()
    job.project.write({"keepgain.toml": job.project.read("keepgain.toml").replace('model = "target"', "")})
    result = job.run("BREAK", "RULE", target=answer)
    assert [experiment.verdict for experiment in result.experiments] == ["crash", "keep"]
    assert "raised KeyError" in result.experiments[0].decision.reason
    assert (result.outcome.verdict, result.spend.calls) == ("confirmed", 0)
    with pytest.raises(InputError, match="one thing that answers"):
        job.run("RULE")


@pytest.mark.slow
def test_a_refusal_for_budget_is_no_verdict_and_the_confirmation_is_paid_for(job):
    """The plan takes an answer for two calls, and this one makes four."""

    def longer(case, version):
        ask(FIND, case.input + " again")
        ask(FIND, case.input + " once more")
        return app(case, version)

    result = job.write(more="[budget]\ncalls = 200").run("RULE billing", "RULE delivery", target=forgiving(longer))
    assert (result.stop, result.experiments[0].verdict) == ("calls", "keep")
    assert not {experiment.verdict for experiment in result.experiments[1:]} & {"crash", "noise", "discard"}
    assert result.outcome.detail["cases"] == 12 and result.spend.calls == len(job.server.calls) <= 200


@pytest.mark.slow
def test_a_runaway_loop_meets_the_limit_though_it_swallows_the_error(job):
    def looping(case, version):
        while "LOOP" in version.prompt:
            ask(FIND, f"{case.input} {time.time_ns()}")
        return app(case, version)

    result = job.write(measure="calls_per_case = 5").run("LOOP", target=forgiving(looping))
    assert result.experiments[0].verdict == "crash"
    assert "more than 5 model calls" in result.experiments[0].decision.reason
    assert len(job.server.calls) == 12 * 2 + 3 * 5  # the candidate and its two repairs


@pytest.mark.slow
def test_an_outage_longer_than_the_programs_patience_changes_no_score(job, monkeypatch):
    monkeypatch.setattr(lane, "FIRST_PAUSE", 0.3)
    job.server.script = lambda call: Fail(503) if call.n in (4, 5, 6) else two_steps(call)

    def impatient(case, version):
        found = ask(FIND, case.input)
        return ask(version.prompt + BOTH, found, timeout=2 if len(job.server.calls) == 3 else 60)

    result = job.write().run(target=forgiving(impatient))
    assert (result.stop, result.outcome.baseline, result.spend.calls) == ("perfect", 1.0, 24)
    assert len(job.receipts) == len(job.server.calls) == 27


def test_a_clients_own_retry_joins_its_first_try_and_a_second_sample_does_not(job):
    gave_up = threading.Event()

    def retrying(case, version):
        if not gave_up.is_set():
            with pytest.raises(TimeoutError):
                ask(FIND, case.input, timeout=0.3)
            gave_up.set()
        return truth(case.input) if ask(FIND, case.input) != ask(FIND, case.input) else "none"

    job.server.script = lambda call: gave_up.wait(60) and f"sample {call.n}"
    assert job.write().run(target=retrying).stop == "perfect"
    assert len(job.server.calls) == 24


@pytest.mark.slow
def test_a_lost_call_is_written_off_and_a_resume_replays_the_rest(job):
    def script(call):
        return {3: Drop(), 8: Fail(401)}.get(call.n) or two_steps(call)

    job.server.script = script
    with pytest.raises(Blocked, match="HTTP 401"):
        job.write(more="[budget]\nuncertain = 1").run(BOTH, target=forgiving(app))
    with pytest.raises(InputError, match="target"):
        job.resume(BOTH)
    assert job.resume(BOTH, target=forgiving(app)).outcome.verdict == "confirmed"
    baseline = [call for call in job.server.calls[:24] if call.n != 8]
    assert len({json.dumps(call.body) for call in baseline}) == len(baseline)
    assert {each.cause for each in job.state.unscored} == {"written_off"}


@pytest.mark.slow
def test_a_request_that_the_provider_rejects_is_the_programs_own_error(job):
    job.server.script = lambda call: Fail(400, message="bad top_k") if "top_k" in call.body else two_steps(call)

    def picky(case, version):
        return ask(version.prompt, ask(FIND, case.input), **({"top_k": 3} if "TOP" in version.prompt else {}))

    result = job.write().run("TOP", target=picky)
    assert (result.experiments[0].verdict, result.spend.calls) == ("crash", 24)


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda case, version: "bug", "No call of the program reached keepgain"),
        (lambda case, version: ask("", case.input, top_k=3), "rejects every call of the program: HTTP 400: bad"),
        (lambda case, version: post("/images/generations", {}), "the route /v1/images/generations"),
        (lambda case, version: post("/responses", {"tools": [{"type": "web_search"}]}), "own tool `web_search`"),
    ],
)
def test_a_baseline_that_only_prints_its_fallback_blocks_the_run(job, function, said):
    job.server.script = lambda call: Fail(400, message="bad")
    with pytest.raises(Blocked, match=said):
        job.write().run(BOTH, target=forgiving(function))


def test_an_answer_that_keepgains_own_cap_cut_off_is_not_scored(job):
    job.server.script = lambda call: Say("bug", "cut") if call.body["max_tokens"] < 100 else truth(call.user)
    with pytest.raises(Blocked, match="cut off at the output cap"):
        job.write(model="max_output_tokens = 50").run(target=lambda case, version: ask("", case.input))
    job.write(model="max_output_tokens = 500")
    assert job.resume(target=lambda case, version: ask("", case.input)).stop == "perfect"


def test_a_candidate_cannot_name_a_model_that_is_not_measured(job):
    def choosing(case, version):
        return ask(version.prompt + BOTH * ("gpt-big" in version.prompt), case.input, model=version.prompt.split()[-1])

    result = job.write().run("gpt-big", target=choosing)
    assert result.experiments[0].verdict == "invalid" and "another model" in result.experiments[0].decision.reason
    assert {call.body["model"] for call in job.server.calls} == {"scripted"}


@pytest.mark.slow
@pytest.mark.parametrize("mode", [pytest.param("required", marks=needs_sandbox), "off"])
def test_an_unchanged_program_is_improved_and_never_holds_a_real_key(job, mode):
    checks = f"""
assert not any("sk-real" in value for value in os.environ.values()) and os.environ["MY_KEY"].startswith("sk-keepgain")
import socket
assert bool(socket.socket().connect_ex(("127.0.0.1", {job.server.root.rpartition(":")[2]}))) == {mode != "off"}
"""
    sandbox = f'[sandbox]\nmode = "{mode}"\npass_env = ["OPENAI_API_KEY"]\n[env]\nMY_KEY = "$OPENAI_API_KEY"'
    job.write(TWO_STEPS + checks, measure="concurrency = 2", more=sandbox)
    checked = job.project.json("check")
    assert not job.server.calls and "about 2 a case, and at most 30" in dict(checked["plan"])["Program's calls"]
    result = job.run(BOTH)
    assert result.outcome.verdict == "confirmed"
    assert result.spend.calls == len(job.receipts) == len(job.server.calls)
    assert checked["request"] in [call.body for call in job.server.calls]
    job.project.run("verify")


@pytest.mark.slow
def test_a_program_that_spins_after_a_refusal_is_ended(job):
    spin = """
while "LOOP" in prompt:
    try:
        ask("Find the number.", text)
    except OSError:
        import time; time.sleep(0.05)
print(ask(prompt, text))
"""
    result = job.write(APP + spin, measure='calls_per_case = 4\ntimeout = "1h"').run("LOOP")
    assert result.experiments[0].verdict == "crash" and len(job.server.calls) == 12 + 4


@pytest.mark.slow
def test_the_plan_refuses_a_program_that_cannot_work_before_anything_is_paid(job):
    job.write(APP + "import nothing_here")
    assert "Before its first model call, the command exited with status 1" in job.project.run("check", status=2).text
    with pytest.raises(InputError, match="`background`, whose cost cannot be known"):
        keepgain.start(job.write(TWO_STEPS.replace('{"model"', '{"background": True, "model"')).project.root)
    assert not job.server.calls


@pytest.mark.slow
def test_a_study_of_cost_prices_a_programs_whole_answer_and_finds_the_cheaper_model(job):
    small = job.server.table("small", more="usd_per_mtok = { input = 0.1, output = 0.4 }").replace("scripted", "small")
    measure = 'objective = "cost"\nmax_loss = 0.15\ncheaper = ["small"]'
    job.project.write({"prompt.txt": BOTH})
    sizes = "development = 6\nvalidation = 0\nheldout = 24\n"
    job.write(measure=measure, more=f"[budget]\nexperiments = 1\n{small}", sizes=sizes, rows=30)
    outcome = keepgain.run(job.project.root, target=app).outcome
    assert outcome.verdict == "confirmed" and outcome.best == pytest.approx(outcome.baseline / 10, rel=0.01)
    confirming = [call for call in job.server.calls[-96:] if call.body["model"] == "scripted"]
    billed = sum(read + 4 * written for read, written in (call.usage for call in confirming)) / 1e6
    assert outcome.baseline == pytest.approx(1000 * billed / 24)


@pytest.mark.slow
def test_an_owner_who_tries_edits_is_told_what_may_change_and_what_is_needed_next(job):
    job.server.script = lambda call: Say(two_steps(call), ending="cut" if call.system == FIND else "done")
    source = TWO_STEPS.replace('"scripted",', '"scripted", "max_tokens": 5,')
    project = job.write(source, measure='prompt = "prompt.txt"', sizes=SIZES.replace("= 12", "= 0")).project
    started = project.run("start", "--yes")
    assert "only the text of prompt.txt" in started.text and "The baseline answers its cases first" in started.stderr
    status = project.status()
    assert "reply, cut off by the program's cap on tokens: number" in Path(status["brief"]).read_text()

    study = project.read("keepgain.toml")
    project.write({"keepgain.toml": study.replace("[measure]", "[measure]\nrepeats = 2")})
    assert "`measure` (`repeats`)" in project.run("try", "-m", "x", status=2).stderr
    project.write({"keepgain.toml": study.replace("[measure]", "[measure]\nconcurrency = 2")})
    Path(status["workdir"], "prompt.txt").write_text(BOTH)
    assert "Experiment 1: keep" in project.run("try", "-m", "rules").text
    project.run("finish")
    assert "only cases that no run has used can confirm it" in " ".join(project.run("status").text.split())
    project.run("verify")
