import random

import pytest
from scipy import stats

from keepgain.measures.cases import confirmation as confirming
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.race import Race
from keepgain.referee.cases import FEWEST, gain_interval, likely_gain, score_interval, smallest_gain
from keepgain.store.records import Decision, Experiment, Sample
from keepgain.store.state import RunState


def test_the_intervals_agree_with_scipy():
    differences = [1.0] * 9 + [-1.0] * 2 + [0.25] * 4 + [0.0] * 40
    ours, theirs = gain_interval(differences), stats.ttest_1samp([*differences, 1, -1], 0).confidence_interval()
    assert (ours.mean, ours.low, ours.high) == pytest.approx((8 / 55, theirs.low, theirs.high))
    ours, theirs = score_interval([1.0] * 17 + [0.0] * 3), stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs))


def test_what_a_held_out_set_can_confirm():
    assert (smallest_gain(FEWEST - 1), smallest_gain(FEWEST), smallest_gain(100)) == (None, 1.0, 0.06)
    rng, gain = random.Random(1), likely_gain(100)
    draws = (rng.choices([1.0, -1.0, 0.0], [gain + 0.03, 0.03, 0.94 - gain], k=100) for _ in range(400))
    assert 0.72 < sum(gain_interval(draw).low > 0 for draw in draws) / 400 < 0.88


def run_state(split, number, repeats=1, group=1, must_have=()):
    cases = {str(n): {"split": split, "unit": str(n // group), "must_have": n in must_have} for n in range(number)}
    return RunState(setup={"cases": cases, "repeats": repeats, "concurrency": 16}, baseline="old", best="new")


def answer(draws, score):
    given = ((draw, score(draw.commit, int(draw.case), draw.repeat)) for draw in draws)
    return [
        Sample(d.side, d.commit, float(value), case=d.case, repeat=d.repeat) for d, value in given if value is not None
    ]


def confirm(state, score):
    return confirming.conclude(state, [one for draws in confirming.plan(state) for one in answer(draws, score)], {})


def decide(state, score):
    layout = Layout.of(state)
    state.of_best["old"] = answer(layout.draws("best", "old", layout.searched), score)
    experiment = Experiment(1, "old", "", "", {}, commit="new")
    while not isinstance(step := Race(state, experiment).decide(), Decision):
        experiment.rounds.append(answer(step, score))
    return step, len(experiment.samples)


@pytest.mark.parametrize(("number", "repeats", "group", "units"), [(1, 1, 1, 1), (3, 20, 1, 3), (60, 1, 20, 3)])
def test_repeats_and_groups_add_no_evidence(number, repeats, group, units):
    result = confirm(run_state("heldout", number, repeats, group), lambda commit, *_: commit == "new")
    assert (result.verdict, result.gain, result.detail["units"]) == ("unconfirmed", 1.0, units)
    assert "inconclusive" in result.reason


def test_a_held_out_must_have_blocks_the_confirmation():
    result = confirm(run_state("heldout", 40, must_have={7}), lambda commit, n, _: (commit == "new") != (n == 7))
    assert (result.verdict, result.reason) == ("unconfirmed", "the best breaks 1 must-have case: 7")
    assert result.low > 0 and result.detail["moved"][0]["id"] == "7"


def test_silence_on_hard_cases_confirms_nothing():
    def score(commit, n, _):
        return n >= 10 if commit == "old" else None if n >= 80 else 1

    result = confirm(run_state("heldout", 100), score)
    assert result.low > 0 and result.verdict == "unconfirmed" and "unanswered" in result.reason


def test_partial_credit_counts_though_no_case_passes():
    def score(commit, n, _):
        return 0.3 + n % 5 / 20 + 0.1 * (commit == "new")

    decision, _ = decide(run_state("validation", 60), score)
    assert (decision.verdict, decision.gain) == ("keep", pytest.approx(0.1))
    assert confirm(run_state("heldout", 60), score).verdict == "confirmed"


@pytest.mark.parametrize(
    ("new", "verdict", "most"),
    [
        (lambda n: n % 10 < 7, "noise", 32),
        (lambda n: n % 10 < 3, "discard", 16),
        (lambda n: n % 10 < 9, "keep", 48),
        (lambda n: None if n % 2 else 1, "invalid", 16),
    ],
)
def test_a_clear_race_stops_early(new, verdict, most):
    def score(commit, n, _):
        return n % 10 < 7 if commit == "old" else new(n)

    decision, answers = decide(run_state("validation", 200), score)
    assert decision.verdict == verdict and answers <= most


@pytest.mark.parametrize(("failures", "verdict"), [(2, "keep"), (10, "noise")])
def test_one_fixed_case_is_a_keep_only_among_few_failures(failures, verdict):
    def score(commit, n, _):
        return n >= failures - (commit == "new")

    assert decide(run_state("validation", 16), score)[0].verdict == verdict


@pytest.mark.parametrize(("wrong_repeats", "verdict"), [({0}, "keep"), ({0, 2}, "discard")])
def test_one_unlucky_answer_does_not_break_a_must_have(wrong_repeats, verdict):
    def score(commit, n, repeat):
        return n % 2 if commit == "old" else not (n == 7 and repeat in wrong_repeats)

    assert decide(run_state("validation", 200, must_have={7}), score)[0].verdict == verdict
