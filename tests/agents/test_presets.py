"""The presets against what each real program printed; test_real_agents.py makes the recordings."""

import json
import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import RECORDED, fake_agent, make, open_site

from keepgain.errors import Blocked, InputError
from keepgain.models import Request, connect
from keepgain.models.agent import Agent
from keepgain.models.agent_presets import PRESETS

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
def test_a_server_error_is_a_failure_of_unknown_cost(project, fake, name):
    fake(name, "error")
    run = work(make(project), name)
    assert (run.status, run.usd, run.text) == ("failed", None, "")
    assert "scripted failure" in run.reason or "high demand" in run.reason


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


@pytest.mark.parametrize("save", ["echo '{\"new\": 1}' > $F", "echo '{\"new\": 1}' > $F.tmp; mv $F.tmp $F"])
def test_it_keeps_the_owners_login_and_nothing_else(project, fake, home, tmp_path, save):
    owner = {".claude/.credentials.json": "{}", ".claude/skills/s/SKILL.md": "x", ".cargo/env": "tools"}
    owner[".claude/settings.json"] = '{"model": "opus", /* mine */ "hooks": {},}'
    project.write({home / path: text for path, text in owner.items()})
    look = "(cd ~; cat .claude/.credentials.json .claude/settings.json .cargo/env; ls .claude) > seen"
    fake("claude", "edit", f"{look}; echo x > ~/.claude/settings.json; F=~/.claude/.credentials.json; {save}")
    work(make(project), "claude")
    assert (tmp_path / "folder/seen").read_text() == '{}{"model": "opus"}toolssettings.json\n'
    assert (home / ".claude/.credentials.json").read_text() == '{"new": 1}\n'
    assert (home / ".claude/settings.json").read_text() == owner[".claude/settings.json"]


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


def test_an_edit_made_before_the_dollar_limit_is_measured(project, fake):
    fake("claude", "budget", "echo 1 > src/a.txt")
    make(project, '{ kind = "agent", usd = 0.001 }').run("run", "--yes")
    assert (project.verdicts(), project.status()["spend"]["usd"]) == (["keep"], 0.005)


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


def test_as_a_model_a_failed_agent_gives_no_answer(project, fake):
    fake("codex", "edit")
    site = open_site(make(project))
    model = connect(site, "agent:codex", "target")
    assert model.ask(REQUEST).text.startswith("HYPOTHESIS")
    fake("codex", "error")
    with pytest.raises(Blocked, match="uncertain"):
        model.ask(Request("other", "search", "", "Do it."))
    site.close()
