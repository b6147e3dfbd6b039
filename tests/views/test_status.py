import io
import subprocess
import sys
from pathlib import Path

from keepgain.report.live import progress
from keepgain.report.status import status_of, status_text
from keepgain.report.summary import summary
from keepgain.report.view import View
from keepgain.store.ledger import Ledger, read_events
from keepgain.store.state import RunState
from keepgain.study.place import find_place


def cut_before(project, name):
    """The ledger as a kill would have left it."""
    lines = project.ledger.read_bytes().splitlines(keepends=True)
    end = next(index for index, line in enumerate(lines) if f'"event":"{name}"'.encode() in line)
    project.ledger.write_bytes(b"".join(lines[:end]))


def test_status_holds_the_contract(ran):
    (ran.state / "ideas.md").write_text("## Next ideas\n- try a cache\n")
    status = ran.status()
    assert (status["state"], status["stop"], status["rule"]) == ("finished", "experiments", "exact")
    assert [each["verdict"] for each in status["experiments"]] == [
        "keep",
        "discard",
        "crash",
        "invalid",
        "noise",
        "keep",
    ]
    assert status["experiments"][2]["score"] is None
    assert (status["outcome"]["verdict"], round(status["outcome"]["gain"], 6)) == ("confirmed", 0.6)
    assert status["spend"].items() >= {"calls": 0, "uncertain": 0, "usd": None}.items()
    assert status["best"] == {"n": 6, "commit": ran.git("rev-parse", status["branch"]), "score": 40, "official": None}
    assert (status["left"]["usd"], status["left"]["experiments"], status["left"]["calls"]) == (2, 0, None)
    assert 0 < status["left"]["seconds_to_freeze"] < status["left"]["seconds_to_deadline"]
    assert (status["next_idea"], status["next"]) == ("try a cache", "keepgain promote")


def test_status_loads_nothing_slow(ran):
    script = (
        "import sys, keepgain.cli.views as views; views.status();"
        "print({'pydantic', 'rich', 'numpy', 'jinja2', 'optuna'} & set(sys.modules))"
    )
    text = subprocess.check_output([sys.executable, "-c", script], cwd=ran.root, text=True)
    assert "Confirmed gain: +60%" in text
    assert text.endswith("set()\n")


def test_an_interrupted_run_claims_nothing_and_shows_what_is_left(ran):
    cut_before(ran, "stop")
    ledger = Ledger(ran.ledger)
    ledger.note("official", n=6, commit=ledger.state.best, score=41.5, usd=None, purpose="keep")
    place = find_place(ran.root)
    status, text = status_of(place), status_text(place)
    assert (status["state"], status["stop"], status["outcome"]) == ("interrupted", "interrupted", None)
    assert status["next"].startswith("keepgain resume --study ")
    for part in ("40 ms in the search", "official 41.5", "$2.00", "to the freeze", "to the deadline", "2 kept"):
        assert part in text
    assert "- Improvement: No result yet" in summary(View.open(place))


def test_a_blocked_run_names_the_step_that_frees_it(ran_cases, monkeypatch):
    cut_before(ran_cases, "verdict")
    monkeypatch.chdir(ran_cases.root)
    ledger = Ledger(ran_cases.ledger)
    ledger.append("blocked", reason="Call 1 is uncertain. Run `keepgain reconcile`.")
    assert status_of(find_place()).items() >= {"state": "blocked", "next": "keepgain resume"}.items()
    ledger.note("review", n=1, commit=ledger.state.experiment(1).commit, reason="a gain")
    assert status_of(find_place())["next"] == "keepgain review"
    for part in ("response", "success"):
        min(ran_cases.state.glob(f"calls/*/*{part}*")).unlink()
    assert status_of(find_place())["next"] == "keepgain reconcile"


def test_a_pending_run_without_a_ledger_is_blocked(ran):
    (ran.state / "pending.json").write_text('{"runId": "77"}')
    assert status_of(find_place(ran.root)).items() >= {"run": "77", "state": "blocked"}.items()
    assert "keepgain reconcile" in status_text(find_place(ran.root))


def test_an_agent_can_go_on_from_status_alone_and_old_runs_stay_in_reach(ran):
    first = ran.ledger.stem
    ran.run("start", "--yes")
    status = status_of(find_place(ran.root))
    assert (status["state"], status["outcome"]) == ("waiting", None)
    assert "Lower <b>the</b> cost" in Path(status["brief"]).read_text()
    assert (Path(status["workdir"]) / "cost.txt").read_text() == "100\n"
    assert ran.json("status", "--run", first)["state"] == "finished"


def test_without_a_run_status_says_how_to_begin(project):
    project.write({"keepgain.toml": 'editable = ["a"]'})
    assert "keepgain run" in project.run("status", status=2).stderr


def test_piped_output_is_plain_lines_and_ends_with_the_confirmation(ran):
    assert "\x1b" not in ran.printed
    assert "\r" not in ran.printed
    assert "1  keep        +20%  first gain\n" in ran.printed
    closing = ran.printed.partition("fresh measurements.")[2]
    for part in ("Confirmed gain: +60% (95% interval", "100 ms to 40 ms", "this input only", "no sandbox", "promote"):
        assert part in closing


def test_a_terminal_gets_a_live_view(ran, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    screen, state = Terminal(), RunState()
    with progress(screen) as listener:
        for event, _ in read_events(ran.ledger):
            state.apply(event)
            listener(event, state)
    shown = screen.getvalue()
    for part in ("1/6, 1 kept, best so far 80 ms, about", " left", ran.hostile):
        assert part in shown
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l")


def test_summary_has_both_layouts(ran):
    text = ran.run("summary").stdout
    for part in ("**Status:** complete", "`lower_is_better`", "Kept / discarded / crashed: 2 / 3 / 1", "## Summary 2"):
        assert part in text
    assert "- Top 3 changes: halve it; first gain\n" in text
    assert text.index("1. +50.0%: halve it") < text.index("2. +20.0%: first gain") < text.index("**Reverted**")
    assert text.index("**Noise**") < text.index("- a hair") < text.index("**Invalid**") < text.index("- skip the work")
    assert f"`{ran.git('log', '--oneline', '--all', '--grep', 'halve')}`" in text
