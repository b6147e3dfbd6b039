"""The `bayes` rule, on simulated numbers."""

import math
import random
from dataclasses import asdict, replace

import numpy as np
import pytest

from keepgain.referee.bayes import Trial
from keepgain.referee.belief import SIZES, believe
from keepgain.referee.calibration import calibrate
from keepgain.referee.effort import chosen_effort, for_candidate
from keepgain.referee.records import Ask, Calibration, Round
from keepgain.referee.rules import decide, rule_in_force
from keepgain.referee.scale import Scale
from keepgain.referee.verdicts import Estimate


class Run:
    """Effects are on the log, where more is better. `shared` is noise that the halves of a round have in common."""

    def __init__(self, noise=0.03, *, shared=0.0, sign=-1, rule="auto", **options):
        self.random, self.noise, self.shared, self.sign = random.Random(42), noise, shared, sign
        self.merit, self.sides = 0.0, []
        values = [value for _ in range(10) for value in self.take([0.0, 0.0])]
        options = {"min_gain": None, "cost": "cheap", "statistic": "median"} | options
        self.calibration = calibrate(values, 1.0, direction="higher" if sign > 0 else "lower", rule=rule, **options)
        self.memory = self.calibration.memory

    def take(self, merits):
        load = self.random.gauss(0, self.shared)
        return [100 * math.exp(self.sign * merit + load + self.random.gauss(0, self.noise)) for merit in merits]

    def judge(self, effect, trial=None, removes_code=False):
        rounds = []
        while True:
            answer = decide(self.calibration, self.memory, rounds, removes_code=removes_code, trial=trial)
            if not isinstance(answer, Ask):
                break
            values = self.take([self.merit + effect * (side == "candidate") for side in answer.sides])
            rounds.append(Round(**{side: (value,) for side, value in zip(answer.sides, values, strict=True)}))
            self.sides += answer.sides
        self.memory = answer.memory
        self.merit += effect * (answer.verdict == "keep")
        return answer

    def keeps(self, effect, count):
        return sum(self.judge(effect).verdict == "keep" for _ in range(count))


@pytest.mark.parametrize(("effect", "bar"), [(0.012, 0.0), (-0.02, 0.0), (0.04, 0.03)])
def test_the_posterior_agrees_with_numerical_integration(effect, bar):
    error, usual, (gains, no_ops, losses) = 0.01, 0.02, (3.0, 2.0, 5.0)
    step = 2e-6
    grid = np.arange(-0.15, 0.15, step) + step / 2
    sizes = sum(2 * share * np.exp(-((grid / size / usual) ** 2) / 2) / (size * usual) for size, share in SIZES)
    weights = np.where(grid > 0, gains, losses) * sizes * np.exp(-(((grid - effect) / error) ** 2) / 2)
    weights *= step / math.sqrt(math.tau)
    nothing = no_ops * math.exp(-((effect / error) ** 2) / 2)
    total = weights.sum() + nothing
    found = believe(effect, error, usual, (gains, no_ops, losses), bar)
    assert (found.better, found.same) == pytest.approx((weights[grid > 0].sum() / total, nothing / total), rel=1e-3)
    assert found.upside == pytest.approx(weights @ np.maximum(grid - bar, 0) / total, rel=1e-3)
    assert found.downside == pytest.approx((weights @ np.maximum(bar - grid, 0) + nothing * bar) / total, rel=1e-3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_gains_under_the_noise_are_kept_and_such_losses_are_not(sign):
    run = Run(sign=sign)
    verdicts = [[run.judge(effect).verdict for effect in (0.02, -0.02, -0.1)] for _ in range(30)]
    gains, losses, large_losses = (column.count("keep") for column in zip(*verdicts, strict=True))
    assert gains >= 25
    assert losses + large_losses == 0
    assert len(run.sides) / 90 < 25


@pytest.mark.parametrize("effort", [10, pytest.param(40, marks=pytest.mark.slow)])
def test_experiments_take_their_effort_on_average_when_all_are_doubtful(effort):
    run = Run()
    for count in range(60):
        run.judge(0.004 * (-1) ** count, Trial(for_candidate(effort, count * effort, len(run.sides))))
    assert 0.8 * effort < len(run.sides) / 60 <= effort


@pytest.mark.parametrize(("shared", "least", "most"), [(0.0, 0.25, 0.42), (0.1, 0.47, 0.5)])
def test_the_best_is_measured_less_only_on_a_steady_machine(shared, least, most):
    run = Run(shared=shared)
    run.keeps(-0.005, 30)
    assert least < run.sides.count("best") / len(run.sides) <= most


def test_a_sudden_change_of_the_machine_is_no_gain():
    run = Run(0.01)
    run.keeps(-0.05, 30)
    run.merit += 0.1
    assert run.keeps(-0.02, 3) == 0


def test_min_gain_is_honoured():
    assert Run(min_gain="5%").keeps(0.02, 30) <= 1
    assert Run(min_gain="5%").keeps(-math.log(0.95), 30) >= 23
    ruling = Run(0.001, min_gain="5%").judge(0.045)
    assert (ruling.verdict, ruling.reason.endswith("which is under min_gain (5%)")) == ("noise", True)


def test_without_min_gain_a_tiny_gain_is_kept_where_it_can_be_seen():
    ruling = Run(0.0005).judge(0.002)
    assert (ruling.verdict, ruling.reason.endswith("over 99% sure")) == ("keep", True)


def test_the_wobble_of_a_count_of_instructions_is_no_gain_and_costs_little():
    run = Run(2e-7)
    assert (run.calibration.rule, run.keeps(2e-5, 5)) == ("bayes", 0)
    assert len(run.sides) / 5 < 6
    assert run.keeps(0.001, 1) == 1


@pytest.mark.parametrize(("truth", "verdict"), [(0.02, "discard"), (-0.01, "keep")])
def test_a_second_look_takes_back_only_what_does_not_hold(truth, verdict):
    ruling = Run(0.01).judge(-truth, Trial(40, (0.01, -0.004, 0.024)))
    assert (ruling.verdict, ruling.held > 0.9, ruling.simpler) == (verdict, truth > 0, False)


def test_a_second_look_honours_min_gain():
    small, large = (Run(0.01, min_gain="5%").judge(-truth, Trial(40, (0.04, -0.01, 0.09))) for truth in (0.015, 0.06))
    assert (small.verdict, large.verdict) == ("keep", "discard")
    assert small.reason.endswith("sure, but under min_gain (5%)")


def test_a_probable_gain_that_is_taken_back_names_the_bar_that_it_missed():
    run = Run()
    run.memory |= {"needed": 0.9}
    ruling = run.judge(-0.01, Trial(12, (0.012, -0.007, 0.031)))
    assert (ruling.verdict, ruling.held > 0.5) == ("keep", True)
    assert ruling.reason.endswith("sure, where this run asks for 90%")


def test_simpler_code_is_not_bought_with_a_probable_loss():
    run = Run()
    assert sum(run.judge(-0.02, removes_code=True).verdict == "keep" for _ in range(20)) == 0
    assert any(run.judge(0.0, removes_code=True).simpler for _ in range(5))


def test_effort_follows_the_price_of_a_proposal_and_the_time_left():
    assert [round(chosen_effort(0.03, proposal, None, 50)) for proposal in (0, 40, 120, 9000)] == [12, 40, 120, 145]
    assert round(chosen_effort(0.03, 120, 30_000, None)) == round(chosen_effort(0.03, 120, 3000, 50)) == 19
    assert chosen_effort(0.03, 120, 9000, 50) == 60
    assert chosen_effort(0.03, 120, 30, None) == 10
    assert chosen_effort(0.07, 120, 30_000, None) > 50


def test_a_stored_run_still_falls_back_to_sequential():
    stored = asdict(Run(0.0).calibration)
    del stored["if_noisy"]
    found, rounds = Calibration(**stored), [Round((), (90.0,)), Round((), (91.0,)), *[Round((100.0,), (150.0,))] * 9]
    assert rule_in_force(found, decide(found, found.memory, rounds, removes_code=False).memory) == "sequential"


@pytest.mark.parametrize("effect", [-0.03, -0.005, 0.005, 0.023])
def test_a_reason_agrees_with_its_range(effect):
    found = replace(Run().calibration, min_gain=0.2)
    estimate = Estimate(found, Scale.of(found, [100]), 100, effect, 0.004)
    dropped, simplified = estimate.dropped("in 9 pairs", {}), estimate.simplified("in 9 pairs", {})
    assert ("not shown to be better" in dropped.reason) == (dropped.low <= 0 <= dropped.high)
    assert ("no worse" in simplified.reason) == (simplified.high >= 0)


def test_the_noise_warning_shows_how_to_count_instructions_only_for_a_time():
    (timed,), (other,) = (Run(0.1, timed=timed).calibration.warnings for timed in (True, False))
    assert ("valgrind --tool=cachegrind" in timed, "valgrind" in other) == (True, False)
    assert not Run(0.02, timed=True).calibration.warnings


def test_a_bar_that_rose_for_want_of_measurements_does_not_take_a_keep_back():
    rulings = []
    for effort in (None, 25):
        run = Run()
        run.memory |= {"needed": 0.9}
        rulings.append(run.judge(-0.01, Trial(12, (0.012, -0.007, 0.031), effort)).verdict)
    assert rulings[0] == "keep" and rulings[1] != "keep"
