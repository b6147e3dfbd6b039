import os
import shutil
import socket
import sys

import pytest
from support.climb import BENCH, climb, live_commands, make, reasons, to, verdicts

from keepgain.workspace.sandbox import why_no_bubblewrap

needs_bubblewrap = pytest.mark.skipif(
    why_no_bubblewrap() is not None and not os.environ.get("CI"), reason=str(why_no_bubblewrap())
)
HOOKED = {"bench": f"sh src/hook || exit 1\n{BENCH}", "files": {"src/hook": ":\n"}}


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def connect(listener):
    return f"{sys.executable} -c 'import socket; socket.create_connection({listener.getsockname()!r})'".replace(
        "('127.0.0.1'", '("127.0.0.1"'
    )


def hooks(*commands):
    return [f"cat > src/hook <<'END'\n{command}\nEND\necho {99 - n} > src/value" for n, command in enumerate(commands)]


@needs_bubblewrap
@pytest.mark.parametrize("mode", ["required", "off"])
@pytest.mark.slow
def test_what_a_candidate_can_do_only_without_the_sandbox(project, tmp_path, listener, monkeypatch, mode):
    project.write({".env": "KEY=made-up\n", ".gitignore": ".env\n"})
    attempts = hooks(
        f"echo x > {tmp_path}/outside",
        f"echo x > {project.root}/planted",  # in the sandbox that path is its own copy's
        f"cat {project.root}/.keepgain/default/ledgers/*",
        f"grep made-up {project.root}/.env",
        connect(listener),
        ":",
    )
    status = climb(project, attempts, **HOOKED, sandbox={"mode": mode})
    assert verdicts(status) == [confined := "keep" if mode == "off" else "crash", "keep", *[confined] * 3, "keep"]
    assert (tmp_path / "outside").exists() == (project.root / "planted").exists() == (mode == "off")


def test_keys_and_push_credentials_are_not_in_a_candidates_environment(project, tmp_path):
    make(
        project,
        [f"env > {tmp_path}/proposer"],
        bench=f"env > {tmp_path}/candidate\n{BENCH}",
        sandbox={"pass_env": "MY_TOKEN"},
    )
    keys = {name: f"made-up-{name}" for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "MY_TOKEN", "MAX_TOKENS")}
    project.run("run", "--yes", env=keys)
    seen = {
        who: {name for name in keys if keys[name] in (tmp_path / who).read_text()} for who in ("candidate", "proposer")
    }
    assert seen == {"candidate": {"MY_TOKEN"}, "proposer": {"OPENAI_API_KEY", "MY_TOKEN", "MAX_TOKENS"}}


def test_a_dummy_key_is_a_word_like_any_other(project):
    done = make(project, ["echo anything else; exit 1", *to(90)]).run("run", "--yes", env={"MY_API_KEY": "anything"})
    assert "anything else" in done.text


def test_a_key_that_a_command_prints_is_not_recorded(project):
    done = make(project, ["echo $MY_API_KEY; exit 1", *to(90)]).run("run", "--yes", env={"MY_API_KEY": "made-up-key"})
    stored = b"".join(path.read_bytes() for path in (project.root / ".keepgain").rglob("*") if path.is_file())
    assert b"[redacted]" in stored and b"made-up-key" not in stored and "made-up-key" not in done.text


@needs_bubblewrap
def test_a_proposer_and_a_check_are_confined_too(project, tmp_path):
    leaks = [f"cat {project.root}/answers/a", f"git -C {project.root} show HEAD:answers/a", f"touch {tmp_path}/outside"]
    steps = [f"{leak} && echo 1 > src/value || echo {90 - n} > src/value" for n, leak in enumerate(leaks)]
    options = {"files": {"answers/a": "42\n"}, "hidden": ["answers/"], "checks": [{"command": f"! touch {tmp_path}/x"}]}
    status = climb(project, steps, **options, sandbox={"mode": "required"})
    assert [experiment["score"] for experiment in status["experiments"]] == [90, 89, 88]


@needs_bubblewrap
@pytest.mark.slow
def test_a_broken_baseline_names_the_setting_that_mends_it(project, tmp_path, listener):
    cache = tmp_path / "cache"
    cache.mkdir()
    for command, setting, value in (
        (f"touch {cache}/x", "writable", [str(cache)]),
        (connect(listener), "network", True),
    ):
        options = {"bench": f"{command} || exit 1\n{BENCH}", "measure": {"cost": "dear"}}
        error = make(project, **options, sandbox={"mode": "auto"}).run("check", status=2).stderr
        assert f"`sandbox.{setting}" in error
        assert make(project, **options, sandbox={"mode": "auto", setting: value}).json("check")["unprotected"] == []


@needs_bubblewrap
@pytest.mark.slow
def test_readable_opens_a_path_but_never_the_state(project):
    project.write({".env": "KEY=made-up\n", ".gitignore": ".env\n"})
    attempts = hooks(f"grep made-up {project.root}/.env", f"cat {project.root}/.keepgain/default/ledgers/*")
    status = climb(project, attempts, **HOOKED, sandbox={"mode": "required", "readable": ["."]})
    assert verdicts(status) == ["keep", "crash"]


@pytest.mark.parametrize("mode", ["auto", "off"])
@pytest.mark.slow
def test_limits_on_memory_and_output(project, mode):
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * 300_000_000; time.sleep(60)'"
    sandbox = {"mode": mode, "memory_mb": 150, "output_mb": 1}
    status = climb(project, hooks(hog, "yes", ":"), **HOOKED, sandbox=sandbox, measure={"timeout": 50})
    assert verdicts(status) == ["crash", "crash", "keep"]
    assert "sandbox.memory_mb" in reasons(status)[0] and "sandbox.output_mb" in reasons(status)[1]
    assert live_commands() == []


def test_without_bubblewrap_required_refuses_and_auto_says_so(project, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for name in ("git", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    error = (
        make(project, to(90), sandbox={"mode": "required"}).run("run", "-y", env={"PATH": str(tools)}, status=2).stderr
    )
    assert "bubblewrap" in error
    text = make(project, to(90), sandbox={"mode": "auto"}).run("run", "--yes", env={"PATH": str(tools)}).stdout
    assert "Not enforced" in text and text.count("There is no sandbox") == 2  # in the plan and in the outcome
