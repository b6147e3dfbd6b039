"""The presets against what each real program printed; test_real_agents.py makes the recordings."""

import json
import os
import time
from dataclasses import asdict
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import RECORDED, fake_agent, make, open_site

from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.models import Request, connect
from keepgain.models.agent.presets import PRESETS
from keepgain.models.agent.program import read_ending
from keepgain.models.agent.run import Agent

each = pytest.mark.parametrize("name", PRESETS)
REQUEST = Request("k", "search", "", "Do it.")


@pytest.fixture
def fake(tmp_path, monkeypatch):
    return lambda *arguments: fake_agent(tmp_path, monkeypatch, *arguments)


def work(project, name, folder="folder", **options):
    site = open_site(project)
    (folder := project.root.parent / folder).mkdir(exist_ok=True)
    try:
        return Agent(site, name, "proposer", **{"timeout": 60} | options).run(REQUEST, folder)
    finally:
        site.close()


@each
def test_a_good_run_is_read(project, fake, name):
    fake(name, "edit")
    run = work(make(project), name)
    assert (run.status, run.text) == ("ok", "HYPOTHESIS: offset the cost\nIDEA: shrink b")
    assert run.usage == {"input_tokens": 2000, "output_tokens": 100}
    assert run.usd == (0.01 if name == "claude" else None)
    assert "out.txt" in run.steps[0]["input"]


@each
def test_a_server_error_is_the_providers_failure(name):
    reply = read_ending(payload(name, "error"))
    assert reply.kind == "retry"
    assert "scripted failure" in reply.reason or "high demand" in reply.reason


def payload(name, recording):
    recorded = json.loads((RECORDED / f"{name}-{recording}.json").read_text())
    report = PRESETS[name].read("\n".join(map(json.dumps, recorded["stdout"])), recorded["status"])
    return {"v": 2, "report": asdict(report), "failure": "exited with status 1", "started": True, "output": ""}


@pytest.mark.parametrize("status", [401, 500, 529])
def test_a_failure_in_mid_run_reads_as_its_receipt_was_settled(status):
    report = {"steps": [{"text": "Looking."}], "error": "failed", "ended": True, "status": status}
    released = {"report": report, "failure": "exited with status 1", "started": True, "output": ""}
    assert read_ending(released).kind == "unusable"
    assert read_ending(released | {"v": 2, "report": report | {"outage": status != 401}}).kind == "failed"


@pytest.mark.parametrize(
    ("name", "words", "reset"),
    [
        ("codex", "or try again at 12:05 PM.", datetime.now().replace(hour=12, minute=6, second=0)),
        ("codex", "Try again at Dec 1st, 2031 12:45 AM.", datetime(2031, 12, 1, 0, 46)),
        ("gemini", "Your quota will reset after 2h3m4s.", timedelta(hours=2, minutes=3, seconds=4)),
        ("gemini", "Please retry in 400.25s.", timedelta(seconds=400)),
    ],
)
def test_the_time_of_a_reset_is_read(name, words, reset):
    event = {"type": "turn.failed" if name == "codex" else "result", "error": {"message": words}}
    expected = datetime.now() + reset if isinstance(reset, timedelta) else reset
    assert PRESETS[name].read(json.dumps(event), 1).resets_at == pytest.approx(expected.timestamp(), abs=3)


@pytest.mark.parametrize(("status", "kind"), [(401, "stop"), (529, "retry"), (None, "failed")])
def test_claude_is_still_retrying_at_its_time_limit(status, kind):
    report = PRESETS["claude"].read(json.dumps({"type": "system", "subtype": "api_retry", "error_status": status}), -9)
    assert (
        read_ending({"v": 2, "report": asdict(report), "failure": "timed out", "started": True, "output": ""}).kind
        == kind
    )


def limited(tools, reset, first):
    """Make the fake claude run `first` and report its usage limit, once."""
    limit = {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": reset}}
    work = {"type": "assistant", "message": {"content": [{"type": "text", "text": "Looking."}]}}
    end = {"type": "result", "is_error": True, "api_error_status": 429, "result": "You've hit your limit"}
    (tools / "limit").write_text("\n".join(map(json.dumps, (work, limit, end))))
    once = f"[ -e {tools}/once ] || {{ touch {tools}/once; {first}; cat {tools}/limit; exit 1; }}"
    (tools / "claude").write_text((tools / "claude").read_text().replace("\n", f"\n{once}\n", 1))


@pytest.mark.slow
def test_a_limit_that_leaves_no_edit_uses_up_no_experiment(project, fake):
    reset = time.time() + 3 * 86400
    limited(fake("claude", "edit", "echo 1 > src/a.txt"), reset, "echo x > notes")
    text = make(project, '{ kind = "agent" }', sandbox="off").run("run", "--yes", status=3).text
    assert time.strftime("resets on %a %d %b at %H:%M", time.localtime(reset)) in " ".join(text.split())
    project.run("resume")
    assert project.verdicts() == ["keep"]


def test_a_task_that_a_limit_cut_short_starts_afresh_after_the_reset(project, fake, tmp_path):
    reset = time.time() + 1
    limited(fake("claude", "edit", "cat input > output"), reset, "echo half > input; touch litter")
    project.write({tmp_path / "folder/input": "whole"})
    run = work(make(project, sandbox="off"), "claude")
    assert (run.status, run.changed, time.time() > reset) == ("ok", ["output"], True)
    assert {path.name: path.read_text() for path in (tmp_path / "folder").iterdir()} == dict.fromkeys(
        ("input", "output"), "whole"
    )


def test_reasoning_is_not_in_the_answer_or_the_transcript(project, fake):
    output = fake("codex", "edit", "echo '</think>' > out.txt") / "codex.out"
    output.write_text(output.read_text().replace("HYPOTHESIS", "<think>IDEA: cheat</think>HYPOTHESIS"))
    run = work(make(project), "codex")
    assert (run.text, run.changed) == ("HYPOTHESIS: offset the cost\nIDEA: shrink b", ["out.txt"])
    assert "cheat" not in run.transcript()
    assert run.usage == {"input_tokens": 2000, "output_tokens": 100}


@each
def test_a_refused_key_blocks_and_costs_nothing(project, fake, name):
    fake(name, "refused")
    with pytest.raises(Blocked, match=r"unbilled.*logged in"):
        work(make(project), name)


@each
def test_output_that_is_cut_short_is_no_success(project, fake, name):
    output = fake(name, "edit") / f"{name}.out"
    output.write_text(output.read_text()[:-20])
    run = work(make(project), name)
    assert (run.status, run.usd) == ("failed", None)


def test_claudes_figure_for_an_unknown_model_is_not_believed(project, fake):
    output = fake("claude", "edit") / "claude.out"
    output.write_text(output.read_text().replace('"costBasis": "list"', '"costBasis": "unknown"'))
    run = work(make(project), "claude")
    assert (run.status, run.usd) == ("ok", None)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=2)
)


@each
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.data())
def test_odd_fields_do_not_break_a_reader(name, data):
    events = json.loads((RECORDED / f"{name}-edit.json").read_text())["stdout"]
    table = data.draw(st.sampled_from(events))
    while (
        isinstance(table[key := data.draw(st.sampled_from(sorted(table)))], dict)
        and table[key]
        and data.draw(st.booleans())
    ):
        table = table[key]
    table[key] = data.draw(JSON)
    report = PRESETS[name].read("\n".join(["not json", "[]", *map(json.dumps, events)]), 0)
    assert isinstance(report.text, str)
    assert report.input_tokens >= 0


def test_the_time_limit_ends_it(project, fake):
    fake("codex", "edit", "sleep 60")
    run = work(make(project), "codex", timeout=0.3)
    assert (run.status, run.usd) == ("failed", None)
    assert "timed out" in run.reason


def test_the_receipt_keeps_the_edit(project, fake, tmp_path):
    fake("claude", "edit", r"rm old; mkdir d; printf '\377\0' > d/binary; echo é > run; chmod +x run; ln -s run link")
    for folder in ("first", "second"):
        project.write({tmp_path / folder / "old": "x"})
    first = work(make(project), "claude", "first")
    fake("claude", "error")
    assert work(project, "claude", "second") == first
    second = tmp_path / "second"
    assert sorted(path.name for path in second.iterdir()) == ["d", "link", "run"]
    assert ((second / "d/binary").read_bytes(), (second / "link").read_text()) == (b"\xff\0", "é\n")
    assert os.access(second / "run", os.X_OK)


@pytest.mark.slow
def test_an_agent_that_commits_and_stops_each_turn_still_climbs(project, fake):
    script = """cat > /dev/null; echo $(($(cat src/a.txt) - 10)) > src/a.txt; echo "$@" > src/args
        git commit -qam mine; mkdir notes; echo x > notes/x"""
    fake("claude", "edit", script)
    make(
        project, '{ kind = "agent", model = "opus", args = ["--effort", "low"] }', experiments=3, rest="budget.usd = 5"
    )
    assert "stops at $0.5 a run" in project.run("run", "--yes").text
    status = project.status()
    assert project.verdicts() == ["keep"] * 3
    assert (status["outcome"]["verdict"], status["spend"]["calls"], status["spend"]["usd"]) == ("confirmed", 3, 0.03)
    arguments = project.git("show", f"{status['branch']}:src/args")
    assert arguments.endswith("--model opus --max-budget-usd 0.5000 --effort low")


@pytest.mark.slow
def test_an_edit_made_before_the_dollar_limit_is_measured(project, fake):
    fake("claude", "budget", "echo 1 > src/a.txt")
    make(project, '{ kind = "agent", usd = 0.001 }').run("run", "--yes")
    assert (project.verdicts(), project.status()["spend"]["usd"]) == (["keep"], 0.005)


@pytest.mark.parametrize("ending", ["", "sleep 60"])
@pytest.mark.slow
def test_an_edit_made_before_an_error_or_the_time_limit_is_measured(project, fake, ending):
    fake("codex", "error", f"echo 1 > src/a.txt; {ending}")
    make(project, '{ kind = "agent", timeout = "5s" }').run("run", "--yes")
    assert (project.verdicts(), project.status()["spend"]["calls"]) == (["keep"], 1)


def test_a_kill_during_an_agent_run_is_never_paid_twice(project, fake):
    tools = fake("gemini", "edit", "echo ran >> $(dirname $0)/runs; sleep 60")
    process = make(project, '{ kind = "agent", timeout = "2m" }', sandbox="off").spawn("run", "--yes")
    while not (tools / "runs").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.kill()
    process.wait()
    assert "uncertain" in project.run("resume", status=3).text
    assert (tools / "runs").read_text() == "ran\n"


def test_a_dollar_cap_that_cannot_be_enforced_is_refused(project, fake):
    fake("codex", "edit")
    site = open_site(make(project, rest="budget.usd = 5"))
    with pytest.raises(InputError, match=r"cannot be enforced.*budget\.calls"):
        Agent(site, "codex", "proposer", timeout=60)
    with pytest.raises(InputError, match="cannot be enforced"):
        connect(site, "agent:codex", "target")
    assert "no dollar cap can be enforced" in Agent(site, "codex", "proposer", timeout=60, usd=1).describe()


def test_a_missing_agent_is_named_before_the_run(project, fake):
    fake("codex", "edit")
    text = make(project, '{ kind = "agent", agent = "opencode" }').run("check", status=2).text
    assert "npm install -g opencode-ai" in text


def test_a_run_that_an_outage_cuts_short_counts_as_a_call(project, fake):
    began = {"type": "assistant", "message": {"content": [{"type": "text", "text": "Looking."}]}}
    fake("claude", "error", f"echo '{json.dumps(began)}'")
    with pytest.raises(OverBudget, match="2 of the 2 calls"):
        work(make(project, rest="budget.calls = 2"), "claude")
    assert len(list(project.root.glob(".keepgain/*/calls/r/*.attempt.json"))) == 2


def test_as_a_model_a_failed_agent_gives_no_answer(project, fake):
    fake("codex", "edit")
    site = open_site(make(project))
    model = connect(site, "agent:codex", "target")
    assert model.ask(REQUEST).text.startswith("HYPOTHESIS")
    fake("codex", "edit", "echo {}; kill $$")
    with pytest.raises(Blocked, match="uncertain"):
        model.ask(Request("other", "search", "", "Do it."))
    site.close()
