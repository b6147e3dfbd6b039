"""What the views say of the real runs in examples/."""

from dataclasses import replace
from pathlib import Path

import pytest

from keepgain.referee.bayes import Trial
from keepgain.referee.records import Calibration, Round
from keepgain.referee.rules import decide
from keepgain.report import words
from keepgain.report.live import experiment_line
from keepgain.store.ledger import Ledger
from keepgain.store.records import Sample

EXAMPLES = Path(__file__).parents[2] / "examples"


def reason_now(ledger, n):
    """The rule's reason for a recorded experiment, on which it must reach the recorded verdict."""
    state = Ledger(EXAMPLES / ledger).state
    experiment = state.experiment(n)
    rounds = [Round(**{sample.side: (sample.value,) for sample in taken}) for taken in experiment.rounds]
    calibration, trial = Calibration(**state.setup["calibration"]), Trial(experiment.allowance.usual)
    ruling = decide(calibration, experiment.memory, rounds, removes_code=experiment.removes_code, trial=trial)
    assert (ruling.verdict, ruling.low) == (experiment.verdict, pytest.approx(experiment.decision.low))
    return ruling.reason


def test_a_drop_whose_range_lies_above_zero_names_the_bar_that_it_missed():
    assert reason_now("msgpack5/ledger-search-1.jsonl", 6) == (
        "16.9% better in 40 measurements, but most changes gain little or nothing, "
        "so it is only 95% sure, where this run asks for 96%"
    )


def test_a_drop_that_leaves_room_for_a_large_gain_is_called_too_noisy_to_tell():
    assert reason_now("msgpack5/ledger-search-2.jsonl", 7).startswith("too noisy to tell: 5.1% worse in 2 pairs. ")
    assert reason_now("msgpack5/ledger-search-2.jsonl", 5).startswith("not shown to be better: 9.2% worse")


def test_noise_whose_range_lies_above_zero_comes_with_its_reason():
    state = Ledger(EXAMPLES / "msgpack5/ledger-search-1.jsonl").state
    ahead, doubtful = (experiment_line(state, state.experiment(n)) for n in (6, 8))
    assert "noise" in ahead and "a keep takes more evidence" in ahead
    assert doubtful.endswith(state.experiment(8).hypothesis[:100])


def test_a_range_that_says_nothing_is_not_shown():
    state = Ledger(EXAMPLES / "msgpack5/ledger-search-2.jsonl").state
    wild = state.experiment(7).decision
    assert words.range_text(state, wild) == "too noisy for a range"
    assert words.range_text(state, replace(wild, high=-1.5)) == "-343% to -150%"
    assert words.range_text(state, state.experiment(4).decision) == "-53.7% to +16.8%"


def test_the_cost_counts_the_baseline_once_and_says_what_it_leaves_out():
    state = Ledger(EXAMPLES / "training/ledger.jsonl").state
    expected = ", 25 measurements (not counting profiles, retries or crash tests), "  # 3, then 14, and 8 to confirm
    assert expected in words.cost_text(state, {"calls": 0})
    state.of_best[state.origin] = [Sample(**sample) for sample in state.setup["samples"]]  # as for a paid command
    assert expected in words.cost_text(state, {"calls": 0})
