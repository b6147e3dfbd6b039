"""The real programs against a scripted server. With RECORD=1, the recordings in tests/fixtures/agents are rewritten."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from real_programs import MODELS, PROGRAMS, set_up, shell_call, write_call
from scripted import Error, Scripted
from studies import RECORDED, make, open_site
from vendor import log_in

from keepgain.errors import Blocked
from keepgain.models import Request, connect, label_schema
from keepgain.models.agent.presets import PRESETS
from keepgain.models.agent.run import Agent

pytestmark = pytest.mark.slow
RECORD = bool(os.environ.get("RECORD"))
CLOSING = "HYPOTHESIS: offset the cost\nIDEA: shrink b"


@pytest.fixture(params=PROGRAMS)
def name(request):
    return request.param


@pytest.fixture
def server(name, home, monkeypatch, loopback_only):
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


def test_in_the_sandbox_it_runs_commands(project, server, name):
    server.script = [shell_call(name, "touch made"), "Done."]
    run, _ = work(make(project, sandbox="required"), name)
    assert run.changed == ["made"], run.transcript()


def test_a_refused_key_blocks_unbilled(project, server, name, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "1")  # it retries even a 401, for minutes
    server.status = 401
    with pytest.raises(Blocked, match=r"unbilled.*scripted failure"):
        work(make(project), name, record="refused")


def propose(project, name, **options):
    table = (
        f'{{ kind = "agent", agent = "{name}", model = "{MODELS[name]}", timeout = "{options.pop("timeout", "3m")}" }}'
    )
    return make(project, table, **options).run("run", "--yes")


def test_it_retries_a_529_after_its_edit(project, server, name):
    edit = write_call(name, "src/c.txt", "-60\n")
    server.script = lambda body: [edit, Error(529) if len(server.requests) == 2 else CLOSING]
    propose(project, name)
    status = project.status()
    assert [(one["hypothesis"], one["verdict"]) for one in status["experiments"]] == [("offset the cost", "keep")]
    assert (len(server.requests), status["spend"]["calls"]) == (3, 1)


def test_its_edit_is_measured_though_the_529s_never_end(project, server, name, monkeypatch):
    """claude gives up, and the others are still retrying at their time limit."""
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "2")
    server.script = [write_call(name, "src/c.txt", "-60\n"), Error(529)]
    propose(project, name, timeout="3m" if name == "claude" else "40s")
    assert project.verdicts() == ["keep"]
    assert len(server.requests) > 2


@pytest.mark.parametrize("name", ["claude", "gemini"])  # the others' resets are a minute or more away
def test_a_usage_limit_is_slept_out(project, server, name):
    resets = []

    def script(body):
        resets.append(int(time.time() + 25))
        return [limit(resets[0]) if time.time() < resets[0] else write_call(name, "src/c.txt", "-60\n"), CLOSING]

    server.script = script
    if name == "claude":
        subscribe()
    text = propose(project, name).text
    assert "Trying again" in text
    assert (project.verdicts(), len(server.requests)) == (["keep"], 3)


def test_a_limit_of_days_blocks_with_its_time(project, server, name):
    reset = int(time.time() + 3 * 86400) // 3600 * 3600 + 1800
    server.script = [limit(reset)]
    if name == "claude":
        subscribe()
    with pytest.raises(Blocked, match=time.strftime("resets on %a %d %b at %H:3", time.localtime(reset))):
        work(make(project), name)


def limit(reset):
    """A subscription's limit, in the words of every vendor at once."""
    headers = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
    message = f"You have exhausted your capacity on this model. Your quota will reset after {reset - time.time():.0f}s."
    fields = {"type": "usage_limit_reached", "code": None, "resets_at": reset, "message": message}
    return Error(429, {f"anthropic-ratelimit-unified-{key}": value for key, value in headers.items()}, fields)


def subscribe():
    del os.environ["ANTHROPIC_API_KEY"]
    log_in("claude", Path.home(), time.time() + 9000)


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_it_edits_a_skill_where_it_is_installed(project, server, name, sandbox):
    skill = f"{PRESETS[name].skills}/tidy/notes.md"
    server.script = [write_call(name, skill, "new\n"), "Done."]
    make(project, sandbox=sandbox)
    run, _ = work(project, name, prepare=lambda agent, folder: (folder / skill).parent.mkdir(parents=True))
    assert run.changed == [skill], run.transcript()


@pytest.mark.parametrize("name", ["claude"])
def test_claude_may_not_edit_its_own_settings(project, server, name):
    server.script = [write_call(name, ".claude/settings.json", "{}"), write_call(name, ".git/config", ""), "Done."]
    run, folder = work(make(project, sandbox="off"), name)
    assert (run.status, list(folder.iterdir())) == ("ok", [])


def test_a_server_error_is_tried_again(project, server, name, monkeypatch):
    """The provider is down for as long as the program's own retries last, or until its time limit."""
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "1")
    calls = project.root / ".keepgain"
    server.script = lambda body: ["Done." if any(calls.rglob("0001.error.json")) else Error(500)]
    run, _ = work(make(project), name, timeout=45)
    assert (run.status, run.receipt) == ("ok", 2)


@pytest.mark.parametrize("name", ["claude"])
def test_claude_stops_at_its_dollar_limit(project, server, name):
    server.script = [write_call(name, "out.txt", "done\n"), CLOSING]
    run, _ = work(make(project), name, record="budget", usd=0.001)
    assert (run.status, run.reason, run.usd) == ("failed", "error_max_budget_usd", 0.005)


def test_it_stands_in_for_a_model(project, server, name):
    server.script = ['<think>Is it {"label": "wish"}?</think>Here it is:\n```json\n{"label": "bug"}\n```']
    site = open_site(make(project))
    request = Request("k", "search", "Sort the ticket.", "It crashes.", schema=label_schema(["bug", "wish"]))
    answer = connect(site, f"agent:{name}/{MODELS[name]}", "target").ask(request)
    site.close()
    assert answer.value == {"label": "bug"}
    (sent,) = server.requests
    assert all(part in json.dumps(sent) for part in ("Sort the ticket.", "It crashes.", "wish"))
    assert name == "codex" or not re.search(r'"name": "(?i:write|bash|read)', json.dumps(sent.get("tools", [])))
