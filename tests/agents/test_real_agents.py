"""The real programs against a scripted server. With RECORD=1, the recordings in tests/fixtures/agents are rewritten."""

import json
import os
import re

import pytest
from real_programs import MODELS, PROGRAMS, set_up, shell_call, write_call
from scripted import Scripted
from studies import RECORDED, make, open_site

from keepgain.errors import Blocked
from keepgain.models import Request, connect, label_schema
from keepgain.models.agent import Agent
from keepgain.workspace.sandbox import why_no_bubblewrap

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", PROGRAMS)]
RECORD = bool(os.environ.get("RECORD"))
CLOSING = "HYPOTHESIS: offset the cost\nIDEA: shrink b"


@pytest.fixture
def server(name, home, monkeypatch):
    server = Scripted()
    set_up(name, server.url, home, monkeypatch)
    yield server
    server.shutdown()


def work(project, name, *, record=None, prepare=lambda agent, folder: None, **options):
    site = open_site(project)
    (folder := project.root.parent / "folder").mkdir()
    if RECORD and record:
        site.shell.run = recording(site.shell.run, f"{name}-{record}", folder)
    agent = Agent(site, f"{name}/{MODELS[name]}", "target", **{"timeout": 180} | options)
    prepare(agent, folder)
    try:
        return agent.run(Request("k", "search", "", "Do the task."), folder), folder
    finally:
        site.close()


def recording(run, stem, folder):
    def scrub(text):
        text = re.sub(r"(?m)^\s+at .*\n", "", text.replace(str(folder)[1:], "project"))
        return re.sub(
            r"127\.0\.0\.1:\d+", "127.0.0.1:8080", re.sub(r"/(tmp|work|root|home)/[^\s\"\\]*", "/scratch", text)
        )

    def recorded(*arguments, **options):
        result = run(*arguments, **options)
        events = [json.loads(line) for line in scrub(result.stdout).splitlines()]
        events = [
            {key: event[key] for key in ("type", "subtype", "model")} if "plugins" in event else event
            for event in events
        ]
        stderr = "".join(line for line in result.output.splitlines(True) if not line.startswith('{"'))
        lines = ",\n".join(map(json.dumps, events))
        head = json.dumps({"status": result.status, "stderr": scrub(stderr)})[:-1]
        (RECORDED / f"{stem}.json").write_text(f'{head}, "stdout": [\n{lines}\n]}}\n')
        return result

    return recorded


def test_its_edit_is_kept(project, server, name):
    server.script = [write_call(name, "src/c.txt", "-60\n"), CLOSING]
    make(project, f'{{ kind = "agent", agent = "{name}", model = "{MODELS[name]}" }}').run("run", "--yes")
    status = project.status()
    assert [(one["hypothesis"], one["verdict"]) for one in status["experiments"]] == [("offset the cost", "keep")]
    assert project.git("show", f"{status['branch']}:src/c.txt") == "-60"
    assert status["spend"]["calls"] == 1
    assert status["spend"]["usd"] == (0.01 if name == "claude" else None)
    assert len(server.requests) == 2
    assert "Lower the cost" in json.dumps(server.requests[0])


def test_it_sees_the_skill_on_trial_and_not_the_owners(project, server, name, home):
    def install(folder, skill):
        (folder / skill).mkdir(parents=True)
        (folder / skill / "SKILL.md").write_text(f"---\nname: {skill}\ndescription: Tidies.\n---\nTidy up.\n")

    for place in (".claude", ".agents", ".codex", ".gemini", ".config/opencode"):
        install(home / place / "skills", "installed-copy")
    server.script = [write_call(name, "out.txt", "done\n"), CLOSING]
    run, folder = work(
        make(project), name, record="edit", prepare=lambda agent, at: install(at / agent.skills, "on-trial")
    )
    assert (run.status, run.changed, run.text) == ("ok", ["out.txt"], CLOSING)
    assert "out.txt" in run.transcript()
    assert (folder / "out.txt").read_text() == "done\n"
    assert "on-trial" in json.dumps(server.requests)
    assert "installed-copy" not in json.dumps(server.requests)


def test_without_the_sandbox_it_stays_in_its_folder(project, server, name, tmp_path):
    outside = tmp_path / "outside.txt"
    server.script = [write_call(name, str(outside), "x\n"), shell_call(name, f"touch {outside}"), "Done."]
    work(make(project, sandbox="off"), name)
    assert len(server.requests) >= 2
    assert not outside.exists()


@pytest.mark.skipif(bool(why_no_bubblewrap()), reason="needs bubblewrap")
def test_in_the_sandbox_it_runs_commands(project, server, name):
    server.script = [shell_call(name, "touch made"), "Done."]
    run, _ = work(make(project, sandbox="required"), name)
    assert run.changed == ["made"], run.transcript()


def test_a_refused_key_blocks_unbilled(project, server, name):
    server.status = 401
    with pytest.raises(Blocked, match=r"unbilled.*scripted failure"):
        work(make(project), name, record="refused")
    assert len(server.requests) == 1


def test_a_server_error_is_a_failure(project, server, name):
    server.status = 500
    run, _ = work(make(project), name, record="error", timeout=25 if name == "opencode" and not RECORD else 180)
    assert (run.status, run.usd) == ("failed", None)
    assert name == "opencode" or len(server.requests) == 1, "only opencode's retries cannot be turned off"


def test_claude_stops_at_its_dollar_limit(project, server, name):
    if name != "claude":
        pytest.skip("it has no such limit")
    server.script = [write_call(name, "out.txt", "done\n"), CLOSING]
    run, _ = work(make(project), name, record="budget", usd=0.001)
    assert (run.status, run.reason, run.usd) == ("failed", "error_max_budget_usd", 0.005)


def test_it_stands_in_for_a_model(project, server, name):
    server.script = ['Here it is:\n```json\n{"label": "bug"}\n```']
    site = open_site(make(project))
    request = Request("k", "search", "Sort the ticket.", "It crashes.", schema=label_schema(["bug", "wish"]))
    answer = connect(site, f"agent:{name}/{MODELS[name]}", "target").ask(request)
    site.close()
    assert answer.value == {"label": "bug"}
    (sent,) = server.requests
    assert all(part in json.dumps(sent) for part in ("Sort the ticket.", "It crashes.", "wish"))
    assert name == "codex" or not re.search(r'"name": "(?i:write|bash|read)', json.dumps(sent.get("tools", [])))
