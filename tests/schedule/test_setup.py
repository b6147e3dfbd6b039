import json
import os
import shutil
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.actions import TOKEN, WORKFLOW

from keepgain.engine.session import open_session
from keepgain.errors import Blocked, InputError
from keepgain.schedule import job, setup, views, workflow
from keepgain.schedule.approval import read_approval
from keepgain.schedule.branch import Branch
from keepgain.schedule.cadence import Cadence, match, parse_cron
from keepgain.store import ledger
from keepgain.store.layout import StateFolder
from keepgain.study.place import find_place

ROOT = Path(__file__).parents[2]
SOURCE = "git+https://example.com/keepgain@1234567"
EVERY_KEY = """
[schedule]
install = "keepgain[local] @ git+https://example.com/keepgain@1234567"
setup = ["npm ci # not: a comment", "echo 'a'\\necho \\"é\\""]
secrets = "HF_TOKEN"
runner = ["self-hosted", "linux"]
python = "3.12"
minutes = 480
public = true
"""
seeded = settings(derandomize=True, deadline=None, database=None)


def set_up(project, install=SOURCE, study="keepgain.toml"):
    with open_session(find_place(project.root / study)) as session:
        setup.set_up(session, install, False, lambda *_: None)


def edit(project, old, new):
    project.write({"keepgain.toml": project.read("keepgain.toml").replace(old, new)})


def test_nothing_is_written_without_a_yes(unscheduled):
    owner = unscheduled.owner
    shown = owner.run("schedule", "--install", SOURCE, stdin="maybe\n", status=2).stdout
    for fact in ("repo.git, which must be private", "cases.csv", "at most 500 paid calls", "OPENAI_API_KEY", SOURCE):
        assert fact in shown
    assert owner.git("status", "--porcelain") == ""


def test_the_workflow_is_parked_and_keeps_each_secret_to_its_steps(unscheduled):
    owner = unscheduled.owner
    before = owner.read("keepgain.toml")
    set_up(owner)
    assert owner.read("keepgain.toml").startswith(before)
    assert find_place(owner.root).state_path == owner.root / "results"
    text = owner.read(WORKFLOW)
    parsed = yaml.safe_load(text)
    assert parsed[True] == {"workflow_dispatch": None}  # YAML reads `on` as true
    steps = parsed["jobs"]["experiment"]["steps"]
    assert all(len(step["uses"].split("@")[1]) == 40 for step in steps if "uses" in step)
    assert [(step["run"], *step["env"]) for step in steps if "env" in step][1:] == [
        ("keepgain prepare", "OPENAI_API_KEY"),
        ("keepgain schedule push", "KEEPGAIN_PUSH_TOKEN"),
        ("exec keepgain execute", "OPENAI_API_KEY"),
        ("keepgain schedule push", "KEEPGAIN_PUSH_TOKEN"),
    ]
    assert not any("promote" in step.get("run", "") for step in steps)

    enabled = workflow.with_cron(text, "17 9 * * 1")
    assert yaml.safe_load(enabled)[True]["schedule"] == [{"cron": "17 9 * * 1"}]
    assert workflow.with_cron(enabled, None) == text
    with pytest.raises(InputError, match="edited by hand"):
        workflow.with_cron(enabled.replace("# keepgain schedule enable", ""), None)


def test_every_key_reaches_the_workflow_as_text(unscheduled):
    owner = unscheduled.owner
    owner.write({"it's: b.toml": owner.read("keepgain.toml") + EVERY_KEY})
    set_up(owner, None, "it's: b.toml")
    (path,) = owner.root.glob(".github/workflows/*.yml")
    parsed = yaml.safe_load(path.read_text())["jobs"]["experiment"]
    assert (parsed["runs-on"], parsed["timeout-minutes"]) == (["self-hosted", "linux"], 495)
    assert parsed["steps"][1]["with"] == {"python-version": "3.12"}
    runs = {step["run"]: step for step in parsed["steps"] if "run" in step}
    assert {"npm ci # not: a comment", "echo 'a'\necho \"é\""} <= runs.keys()
    assert "HF_TOKEN" in runs["""exec keepgain execute --study './it'"'"'s: b.toml'"""]["env"]
    assert read_approval(find_place(owner.root / "it's: b.toml")).terms["public"]


@seeded
@given(st.text() | st.sampled_from(["no", "null", "true", "3.10", "a: b", "aa #b", "on - off", "nan -1"]))
def test_any_text_survives_yaml(text):
    assert yaml.safe_load(f"key: {workflow._yaml(text)}") == {"key": text}


@pytest.mark.slow
def test_the_workflows_pass_actionlint(unscheduled):
    if not shutil.which("actionlint") and not os.environ.get("CI"):
        pytest.skip("actionlint is not on PATH")
    owner = unscheduled.owner
    owner.write({"it's b.toml": owner.read("keepgain.toml") + EVERY_KEY})
    edit(owner, 'mode = "off"', 'mode = "auto"')
    set_up(owner)
    set_up(owner, None, "it's b.toml")
    owner.write({".github/workflows/enabled.yml": workflow.with_cron(owner.read(WORKFLOW), "17 9 * * MON")})
    paths = [*owner.root.glob(".github/workflows/*"), *ROOT.glob(".github/workflows/*")]
    done = subprocess.run(["actionlint", *paths], capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(paths) > 3) == (0, "", True)


@pytest.mark.parametrize(
    ("install", "old", "new", "message"),
    [
        (None, "", "", "not on PyPI"),
        ("keepgain==1.0", "", "", "not this one"),
        ("git+https://me:secret@example.com/k", "", "", "no login"),
        ("./${{ github.token }}", "", "", "GitHub would evaluate"),
        (SOURCE, "calls = 500", "", "without limit"),
        (SOURCE, "calls = 500", "calls = 500\nminutes = 400", "GitHub-hosted"),
        (SOURCE, "[sandbox]", '[sandbox]\npass_env = "KEEPGAIN_PUSH_TOKEN"', "repository secrets"),
        (SOURCE, '[proposer]\nkind = "command"\ncommand = "./propose.sh"', "", r"no \[proposer\]"),
    ],
)
def test_what_cannot_run_unattended_is_refused(unscheduled, install, old, new, message):
    edit(unscheduled.owner, old, new)
    with pytest.raises(InputError, match=message) as refusal:
        set_up(unscheduled.owner.commit(), install)
    assert "secret@" not in str(refusal.value)
    assert unscheduled.owner.git("status", "--porcelain") == ""


def test_a_results_folder_of_the_owner_is_not_taken_over(unscheduled):
    with pytest.raises(InputError, match="holds other things"):
        set_up(unscheduled.owner.write({"results/thesis.csv": "mine"}))


def test_the_frozen_plans_and_reports_of_earlier_runs_move_to_results(unscheduled):
    owner, names = unscheduled.owner, ("plans/1.json", "meta/1/final_report.md")
    set_up(owner.write({f".keepgain/default/{name}": name for name in names}))
    assert tuple(owner.read(f"results/{name}") for name in names) == names


def test_a_fork_or_a_runner_without_the_sandbox_is_refused(unscheduled, monkeypatch):
    owner = unscheduled.owner
    owner.git("remote", "set-url", "origin", "git@github.com:Owner/Repo.git")
    edit(owner, 'mode = "off"', 'mode = "auto"')
    set_up(owner)
    for absent, repository, message in (("it is broken", "owner/repo", "it is broken"), (None, "a/repo", "this is a/")):
        monkeypatch.setattr("keepgain.workspace.sandbox.why_no_bubblewrap", lambda absent=absent: absent)
        monkeypatch.setenv("GITHUB_REPOSITORY", repository)
        with open_session(find_place(owner.root)) as session, pytest.raises(Blocked, match=message):
            job.prepare(session, None)


def test_the_token_goes_only_to_its_server_and_into_no_file(unscheduled, monkeypatch):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url, owner = f"http://127.0.0.1:{http.server_port}", unscheduled.owner
        owner.git("remote", "set-url", "origin", f"{url}/owner/repo.git")
        monkeypatch.setenv("KEEPGAIN_PUSH_TOKEN", TOKEN)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for server in (url, "https://example.invalid"):
            monkeypatch.setenv("GITHUB_SERVER_URL", server)
            with pytest.raises(Blocked, match="refused the fetch"):
                Branch(owner.root).push([owner.root / "results"], "save", exactly_on_head=False)
        http.shutdown()
    assert seen == ["Basic eC1hY2Nlc3MtdG9rZW46cHVzaC10b2tlbi0wMTIzNDU2Nzg5", None]
    assert "extraheader" not in owner.read(".git/config")


@pytest.mark.parametrize(
    "text", ["", "@daily", "* * * * *", "0,3 9 * * *", "0 0 30 2 *", "61 * * * *", "0 9 L * *", "0 9 * * 7"]
)
def test_a_cron_that_github_would_not_keep_is_refused(text):
    with pytest.raises(InputError):
        parse_cron(text)


@seeded
@given(
    st.lists(
        st.sampled_from(["*", "0", "17", "1-5", "5-1", "*/0", "*/15", "mon", "JAN", "1,2", "99", "é"]),
        min_size=5,
        max_size=5,
    )
)
def test_any_cron_is_usable_or_refused(fields):
    try:
        times = Cadence(parse_cron(" ".join(fields)), "2026-01-01T00:00:00Z", "", "").times()
    except InputError:
        return
    assert -(next(times) - next(times)) >= timedelta(minutes=5)


def test_a_late_run_counts_and_a_recent_one_is_awaited():
    def day(n, hour=9, minute=17):
        return datetime(2026, 3, n, hour, minute, tzinfo=UTC)

    cadence = Cadence("17 9 * * *", "2026-03-01T00:00:00Z", "", "")
    dues = match(cadence, [(day(1, 23), "late"), (day(3), "prompt")], day(4, 10, 40), timedelta(minutes=30))
    assert [(due.time, due.run, due.overdue) for due in dues] == [
        (day(1), "late", False),
        (day(2), None, True),
        (day(3), "prompt", False),
        (day(4), None, False),
    ]


def test_status_names_the_missing_runs(unscheduled, monkeypatch):
    owner = unscheduled.owner
    set_up(owner)
    place = find_place(owner.root)
    assert views.status_text(views.status(place)).startswith("Schedule  parked")
    with open_session(place) as session:
        job.prepare(session, None)
    start = next(ledger.read_events(StateFolder(place.state_path).open().path))[0]
    fields = {key: value for key, value in start.items() if key not in ("v", "seq", "prev", "time", "event")}
    for run, time, trigger in (("1", "2026-03-02T09:40", "schedule"), ("2", "2026-03-09T10:00", "workflow_dispatch")):
        monkeypatch.setattr(ledger, "now", lambda time=time: f"{time}:00.000Z")
        earlier = ledger.Ledger(StateFolder(place.state_path).ledger(run))
        earlier.append("start", **fields | {"id": run})
        earlier.note("prepared", trigger=trigger)
    shutil.copy(ROOT / "tests/fixtures/formats/schedule-v1.json", owner.root / "keepgain-schedule.json")
    status = json.loads(owner.run("schedule", "status", "--json").stdout)
    assert [due["run"] for due in status["due"]] == ["1", None, None]
    assert (status["missing"], status["pending"]) == (["2026-03-09T09:17Z", "2026-03-16T09:17Z"], start["id"])
    assert "Missing   2026-03-09T09:17Z" in views.status_text(status)
