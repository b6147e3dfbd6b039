"""Which login pays, and what an agent can do to it. test_real_logins.py does the same with the real programs."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from studies import fake_agent, make, open_site
from vendor import log_in

from keepgain.models import Request, connect
from keepgain.models.agent.login import Owner
from keepgain.models.agent.presets import PRESETS
from keepgain.models.agent.run import Agent
from keepgain.workspace.sandbox import why_no_bubblewrap

GOOGLE = {".gemini/settings.json": '{"security": {"auth": {"selectedType": "oauth-personal"}}}'}


@pytest.mark.parametrize(
    ("name", "subscribed", "env", "files", "payer"),
    [
        ("claude", True, {}, {}, "your Claude subscription"),
        ("claude", True, {"ANTHROPIC_API_KEY": ""}, {}, "your Claude subscription"),
        ("claude", False, {"ANTHROPIC_API_KEY": "k"}, {}, "the key in $ANTHROPIC_API_KEY"),
        ("claude", False, {}, {".claude.json": '{"oauthAccount": {"accountUuid": "a"}}'}, "your Claude subscription"),
        ("claude", False, {}, {".claude/settings.json": '{"apiKeyHelper": "k"}'}, "the key in claude's apiKeyHelper"),
        ("claude", True, {"CLAUDE_CODE_USE_BEDROCK": "1"}, {}, "your Amazon Bedrock account"),
        ("codex", True, {"OPENAI_API_KEY": "k"}, {}, "your ChatGPT plan"),
        ("codex", False, {"CODEX_API_KEY": "k"}, {}, "the key in $CODEX_API_KEY"),
        ("codex", False, {}, {}, "a login or key that keepgain cannot find"),
        ("gemini", False, {"GEMINI_API_KEY": "k"}, GOOGLE, "the Google account that gemini is logged in to"),
        ("gemini", False, {"GEMINI_API_KEY": "k"}, {}, "the key in $GEMINI_API_KEY"),
        ("opencode", True, {"OPENAI_API_KEY": "k"}, {}, "the openai subscription that opencode is logged in to"),
        ("opencode", False, {"OPENAI_API_KEY": "k"}, {}, "the key in $OPENAI_API_KEY"),
    ],
)
def test_who_pays(project, home, name, subscribed, env, files, payer):
    project.write({home / path: text for path, text in files.items()})
    if subscribed:
        log_in(name, home, time.time())
    assert PRESETS[name].login(Owner(home, project.root, env), "openai/model").payer == payer


def test_the_plan_says_that_a_key_pays_before_a_subscription(project, home, tmp_path, monkeypatch):
    fake_agent(tmp_path, monkeypatch, "claude", "edit")
    log_in("claude", home, time.time())
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    warning = "NOT your Claude subscription (to use that, unset $ANTHROPIC_API_KEY)"
    assert warning in " ".join(make(project, '{ kind = "agent" }').run("check").text.split())
    assert warning in connect(open_site(project), "agent:claude", "judge").provider.payer()


def test_the_plan_says_why_a_login_in_a_keyring_cannot_be_used(project, home, tmp_path, monkeypatch):
    fake_agent(tmp_path, monkeypatch, "codex", "edit")
    project.write({home / ".codex/config.toml": 'cli_auth_credentials_store = "keyring"'})
    text = make(project, '{ kind = "agent" }').run("check", status=2).text
    assert 'cli_auth_credentials_store = "file"' in " ".join(text.split())


def run_all(project, name, count=1):
    site = open_site(project)

    def run(n):
        (folder := project.root.parent / f"folder{n}").mkdir()
        return Agent(site, name, "target", timeout=60).run(Request(f"k{n}", "search", "", "Do it."), folder)

    with ThreadPoolExecutor(count) as pool:
        runs = list(pool.map(run, range(count)))
    site.close()
    return runs


@pytest.mark.skipif(bool(why_no_bubblewrap()), reason="needs bubblewrap")
def test_claude_shares_the_owners_login_and_nothing_else(project, home, tmp_path, monkeypatch, capsys):
    login = log_in("claude", home, time.time())
    mine = {".claude/skills/s/SKILL.md": "x", ".claude/settings.json": '{"model": "opus", /* mine */ "hooks": {},}'}
    mine[".claude.json"] = '{"userID": "u", "projects": {"/mine": {}}}'
    project.write({home / path: text for path, text in mine.items()})
    script = """store=${CLAUDE_SECURESTORAGE_CONFIG_DIR:?}
        (cd $CLAUDE_CONFIG_DIR; cat settings.json .claude.json; cat $store/settings.json) > seen
        ls ~/.claude/skills $store/skills/* >> seen
        cd $store || exit
        echo x > settings.json; rm -r skills; echo x > CLAUDE.md; echo new > t; mv t .credentials.json"""
    fake_agent(tmp_path, monkeypatch, "claude", "edit", script)
    run_all(make(project), "claude")
    assert (tmp_path / "folder0/seen").read_text() == '{"model": "opus"}{"userID": "u"}'
    assert login.read_text() == "new\n"
    assert {path: (home / path).read_text() for path in mine} == mine
    assert "CLAUDE.md appeared while claude ran" in capsys.readouterr().err


def test_nothing_is_written_over_geminis_login(project, home, tmp_path, monkeypatch):
    project.write({home / ".gemini/oauth_creds.json": '{"refresh_token": "r"}'})
    fake_agent(tmp_path, monkeypatch, "gemini", "edit", "F=~/.gemini/oauth_creds.json; cp $F seen; echo {} > $F")
    run_all(make(project), "gemini")
    assert (home / ".gemini/oauth_creds.json").read_text() == (tmp_path / "folder0/seen").read_text() != "{}\n"


def test_runs_take_turns_until_an_expired_login_is_refreshed(project, home, tmp_path, monkeypatch):
    fresh = json.loads(log_in("opencode", home, time.time() + 9000).read_text().replace("refresh-0", "refresh-1"))
    log_in("opencode", home, time.time() - 1)
    refresh = f"sleep 0.3; touch refreshed; echo '{json.dumps(fresh)}' > $F"
    script = f"F=$XDG_DATA_HOME/opencode/auth.json; if grep -q refresh-0 $F; then {refresh}; fi"
    fake_agent(tmp_path, monkeypatch, "opencode", "edit", script)
    assert sorted(run.changed for run in run_all(make(project), "opencode", 3)) == [[], [], ["refreshed"]]
