"""What the page quotes, and what it keeps from a proposer."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reported import opened

from keepgain.report.diffs import Diff
from keepgain.report.gains import Gains
from keepgain.report.marks import marked
from keepgain.report.page import page
from keepgain.report.view import View
from keepgain.report.words import sentence
from keepgain.store.ledger import read_events
from keepgain.store.records import Decision, Experiment, ExperimentRole, Outcome
from keepgain.store.state import RunState

HIDDEN = {
    "keepgain.toml": """
        editable = ["cost.txt"]
        hidden = ["answers.txt"]
        [measure]
        command = "cat answers.txt; grep -q crash cost.txt && exit 3; echo METRIC cost=$(cat cost.txt)"
        metric = "cost"
        direction = "lower"
        min_gain = "5%"
        [sandbox]
        mode = "off"
        """,
    "cost.txt": "100\n",
    "answers.txt": "swordfish\n",
}


def changed(pieces):
    return [text for is_changed, text in pieces if is_changed]


def inputs_on(html, project):
    """The splits of which the page quotes an input."""
    cases = opened(project)[0].state.setup["cases"]
    quoted = [line.rpartition(",")[0] for line in project.read("cases.csv").splitlines()[1:]]
    found = [text for text in quoted if text.partition("</i>")[2] + "<" in html]
    shown = {entry.get("input") for entry in cases.values()}
    return {"development" if text in shown else "unseen" for text in found}


@settings(max_examples=60, deadline=None)
@given(*[st.text("ab .\n語", max_size=30)] * 2)
def test_marking_loses_no_text_and_leaves_only_shared_text_unmarked(old, new):
    pair = marked(old, new)
    assert ["".join(text for _, text in pieces) for pieces in pair] == [old, new]
    same = ["".join(text for is_changed, text in pieces if not is_changed).replace(" ", "") for pieces in pair]
    assert same[0] == same[1]


def test_only_the_changed_words_of_a_very_long_line_are_marked():
    old = " ".join(f"Sentence {n} says a thing of the day." for n in range(3000))
    new = old.replace("Sentence 5 says a thing", "Sentence 5 says a word").replace("2990 says", "2990 denies")
    assert list(map(changed, marked(old, new))) == [["thing", "says"], ["word", "denies"]]
    assert changed(marked("请简短回答", "请详细回答")[1]) == ["详细"]


def test_a_diff_keeps_its_signs_when_words_are_marked():
    parts = Diff("-a = 1\n-b = 2\n+a = 1\n+b = 3", False, "").marked_parts(words=True)
    assert parts == [
        ("del", [(False, "-a = 1\n-b = "), (True, "2")]),
        ("add", [(False, "+a = 1\n+b = "), (True, "3")]),
    ]


@pytest.mark.parametrize(
    ("terms", "total"),
    [
        ({"relative": True, "direction": "lower", "score": 10}, 0.6),
        ({"relative": True, "direction": "higher", "score": 10}, 0.8),
        ({"relative": True, "direction": "higher", "score": -10}, 0.7),
        ({"points": True}, 0.7),
    ],
)
def test_paired_gains_are_chained(terms, total):
    state = RunState(setup=terms, origin="0", best="2")
    for n, gain in enumerate((0.5, 0.2), 1):
        decision = Decision("keep", "", gain=gain)
        state.experiments.append(Experiment(n, str(n - 1), "", "", {}, commit=str(n), decision=decision))
    state.kept = state.experiments
    assert Gains(state).best == pytest.approx(total)


def test_the_line_falls_back_when_a_keep_is_taken_back_or_dropped():
    state = RunState(id="r", setup={"points": True}, origin="0", best="4", replayed_out={"r.2"})
    for n, parent, gain in ((1, "0", 0.1), (2, "1", 0.2), (3, "2", 0.0), (4, "replayed", 0.4)):
        decision = Decision("keep", "", gain=gain)
        state.experiments.append(Experiment(n, parent, "", "", {}, commit=str(n), decision=decision))
    state.experiment(3).role, state.experiment(3).data = ExperimentRole.ABLATION, {"without": 1}
    assert [round(gain, 9) for _, gain in Gains(state).steps] == [0, 0.1, 0.3, 0.2, 0, 0.4]


def test_the_line_rises_after_the_last_experiment_that_met_the_old_best():
    state = RunState(setup={"points": True}, origin="0", best="1")
    for n, verdict in enumerate(("keep", "noise", "discard"), 1):
        state.experiments.append(
            Experiment(n, "0", "", "", {}, commit=str(n), decision=Decision(verdict, "", gain=0.1))
        )
    assert Gains(state).steps == [(0, 0), (3.25, 0.1)]


def test_until_the_outcome_the_page_quotes_development_cases_only(ran_cases):
    view, repo = opened(ran_cases)
    state = RunState()
    for event, _ in read_events(ran_cases.ledger):
        if event["event"] == "outcome":
            break
        state.apply(event)
    assert state.confirmation
    assert inputs_on(page(View.of(view.place, state), repo), ran_cases) == {"development"}
    assert inputs_on(page(view, repo), ran_cases) == {"development", "unseen"}


def test_a_run_without_fresh_cases_gives_the_searchs_gain_as_no_claim(ran_cases):
    view, repo = opened(ran_cases)
    view.state.confirmation = []
    view.state.outcome = Outcome("unconfirmed", "no fresh case was held out", detail={"awaits_cases": True})
    top = page(view, repo).partition("<nav>")[0]
    assert re.search(r"The search saw \+[\d.]+ points, from 1 keep\. That is no claim\.", top)
    assert "Confirmed" not in top


def test_an_earlier_runs_page_is_sealed_while_a_later_run_is_open(ran_cases):
    view, repo = opened(ran_cases)
    start = ran_cases.ledger.read_bytes().partition(b"\n")[0]
    (ran_cases.state / "ledgers/later.jsonl").write_bytes(start + b"\n")
    html = page(view, repo)
    (ran_cases.state / "ledgers/later.jsonl").unlink()
    assert inputs_on(html, ran_cases) == {"development"}
    assert "a proposer could read this page" in html


def test_without_its_case_file_the_page_quotes_the_ledger_and_says_if_the_file_was_edited(ran_cases):
    cases = ran_cases.read("cases.csv")
    assert 'id="edited"' not in page(*opened(ran_cases))
    ran_cases.write({"cases.csv": cases.replace(",bug", ",billing", 3)})
    assert 'id="edited"' in page(*opened(ran_cases))
    (ran_cases.root / "cases.csv").unlink()
    html = page(*opened(ran_cases))
    ran_cases.write({"cases.csv": cases})
    assert inputs_on(html, ran_cases) == {"development", "unseen"}


@pytest.mark.slow
def test_an_agent_that_drives_the_run_reads_no_hidden_output_on_the_page(project):
    workdir = project.write(HIDDEN).commit().json("start", "--yes")["workdir"]
    for text in ("crash", "50"):
        project.write({f"{workdir}/cost.txt": text}).run("try", "-m", "an idea", status=None)
    assert "swordfish" in next(project.root.glob(".keepgain/default/logs/*/1.log")).read_text()
    for _ in ("open", "finished"):
        html = project.run("report", "-o", "-").stdout
        assert "swordfish" not in html
        assert "1.log" in html
        project.run("finish", status=None)
    view, repo = opened(project)
    assert "swordfish" in page(replace(view, state=replace(view.state, driver="proposer")), repo)


@pytest.mark.slow
def test_a_page_with_cases_that_is_written_into_the_project_draws_a_warning(ran_cases, tmp_path):
    assert "proposer" in ran_cases.run("report", "-o", "report.html").stderr
    assert not ran_cases.run("report", "-o", tmp_path / "elsewhere.html").stderr
    assert not ran_cases.run("report").stderr


@pytest.mark.parametrize("text", ["put_ms got worse", "p99 got worse", "app.py is frozen", "src/app is frozen"])
def test_a_name_keeps_its_case_at_the_start_of_a_sentence(text):
    assert (sentence(text), sentence(f"and {text}")) == (f"{text}.", f"And {text}.")
