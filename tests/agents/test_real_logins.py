"""The real programs with a subscription login, against a token endpoint whose refresh tokens work once."""

import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from real_programs import set_up, shell_call, write_call
from studies import make
from support.project import Project
from vendor import LOGINS, Vendor, log_in

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", LOGINS)]
MODELS = {"claude": "claude-opus-5-6", "codex": "gpt-5.5", "opencode": "openai/gpt-5.5"}
BY_HAND = {
    "claude": ["-p"],
    "codex": ["exec", "--skip-git-repo-check"],
    "opencode": ["run", "--pure", "--title", "mine"],
}


@pytest.fixture
def vendor(name, home, tmp_path, monkeypatch, loopback_only):
    """The owner's login has expired."""
    vendor = Vendor(tmp_path / "bin" / "tls")
    set_up(name, vendor.url, home, monkeypatch)
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    for variable, value in (vendor.variables() | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}).items():
        monkeypatch.setenv(variable, value)
    if name == "codex":
        config = home / ".codex/config.toml"
        text = config.read_text().replace("apps = false", "apps = false, enable_request_compression = false")
        config.write_text(text + "requires_openai_auth = true\n")
    if name == "opencode":
        (home / ".config/opencode/opencode.json").write_text('{"autoupdate": false}')
    log_in(name, home, time.time() - 60)
    yield vendor
    vendor.shutdown()


def study(folder, name, sandbox="required", timeout="3m"):
    table = f'{{ kind = "agent", agent = "{name}", model = "{MODELS[name]}", timeout = "{timeout}" }}'
    return make(Project(folder), table, sandbox=sandbox)


def by_hand(name, home):
    command = [name, *BY_HAND[name], "--model", MODELS[name]]
    return subprocess.run(command, cwd=home, input="Say hello.", capture_output=True, text=True, timeout=200)


def assert_logged_in(name, home, vendor):
    assert f'"refresh-{vendor.serial}"' in (home / LOGINS[name]).read_text()
    vendor.script = ["Hello."]
    done = by_hand(name, home)
    assert "Hello." in done.stdout, done.stdout + done.stderr


def edit(name):
    return write_call("codex" if name == "opencode" else name, "src/c.txt", "-60\n")


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_four_runs_and_the_owner_leave_a_working_login(vendor, name, home, tmp_path, sandbox):
    vendor.delay = 5
    change = shell_call(name, "echo 1 > src/a.txt") if name == "opencode" and sandbox == "required" else edit(name)
    if name == "opencode" and sandbox == "off":
        change = ("apply_patch", {"patchText": change[1]})
    vendor.script = lambda body: [change, "Done."] if "Lower the cost" in json.dumps(body) else ["Hello."]
    projects = [study(tmp_path / f"project{n}", name, sandbox) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(project.run, "run", "--yes", status=None) for project in projects]
        while not vendor.serial and not all(run.done() for run in runs):
            time.sleep(0.05)
        owner = by_hand(name, home)  # while the first refresh is on its way back
    assert_logged_in(name, home, vendor)
    assert [run.result().returncode for run in runs] == [0] * 4, [run.result().text for run in runs]
    assert [project.verdicts() for project in projects] == [["keep"]] * 4
    # Only claude locks the whole refresh. The owner's own codex or opencode may try the used token, and fail once.
    if name == "claude":
        assert (owner.stdout.strip(), vendor.serial, vendor.refused) == ("Hello.", 1, 0)
    assert vendor.serial == 1


@pytest.mark.parametrize("ending", ["timeout", "kill"])
def test_a_login_refreshed_by_a_run_that_is_cut_short_works(vendor, name, home, tmp_path, ending):
    asked, over = threading.Event(), threading.Event()

    def hang(body):
        asked.set()
        over.wait(200)
        return ["Done."]

    vendor.script = hang
    process = study(tmp_path / "project", name, timeout="25s").spawn("run", "--yes")
    assert asked.wait(100)
    calls = tmp_path / "project/.keepgain"
    while ending == "timeout" and not any(calls.rglob("0001.error.json")):
        assert process.poll() is None or any(calls.rglob("0001.error.json"))
        time.sleep(0.2)
    process.kill()
    process.wait()
    over.set()
    assert vendor.serial == 1
    assert_logged_in(name, home, vendor)


def test_the_rest_of_the_logins_folder_is_out_of_reach(vendor, name, home, tmp_path):
    folder = (home / LOGINS[name]).parent
    mine = {folder / path: "mine-alone" for path in ("history.jsonl", "CLAUDE.md", "AGENTS.md", "hooks/start.sh")}
    project = study(tmp_path / "project", name)
    project.write(mine)
    paths = " ".join(map(os.fspath, mine))
    project.write({"build.sh": f"cat {paths}; echo 1 > src/a.txt; echo x | tee {paths}; rm {paths}"}).commit()
    vendor.script = [shell_call(name, "sh build.sh"), "Done."]
    project.run("run", "--yes")
    assert project.verdicts() == ["keep"]
    assert "mine-alone" not in json.dumps(vendor.requests)
    assert {path: path.read_text() for path in mine} == mine
