import math
import random

import pytest
from scipy import stats

from keepgain.referee.calibration import calibrate, detectable_gain
from keepgain.referee.confirm import confirm, pairs_needed
from keepgain.referee.distributions import signed_rank_cut, t_quantile


def draws(seed, n, mean=100.0, deviation=0.03):
    rng = random.Random(seed)
    return [mean * rng.lognormvariate(0, deviation) for _ in range(n)]


def calibrated(cost="cheap", statistic="median", min_gain="5%", values=None):
    options = {"direction": "lower", "min_gain": min_gain, "rule": "auto", "cost": cost, "statistic": statistic}
    return calibrate(values or draws(0, 20), 1.0, **options)


@pytest.mark.parametrize("df", [1, 2, 3, 7.5, 29, 59, 10_000])
def test_t_quantiles_agree_with_scipy(df):
    for p in (0.001, 0.4, 0.5, 0.8, 0.975, 0.9999):
        assert t_quantile(p, df) == pytest.approx(stats.t.ppf(p, df), rel=1e-7, abs=1e-12)


def test_signed_rank_cuts_agree_with_the_published_table():
    assert [signed_rank_cut(n) - 1 for n in (6, 10, 20, 30)] == [0, 8, 52, 137]


def test_sample_sizes():
    assert [pairs_needed(each) for each in (calibrated(), calibrated(statistic="mean"), calibrated("dear"))] == [
        30,
        60,
        4,
    ]


def test_a_cheap_confirmation_agrees_with_wilcoxons_test():
    verdicts = []
    for seed in range(40):
        old, new = draws(seed, 30), draws(seed + 100, 30, 98.5)
        p = stats.wilcoxon([math.log(a / b) for a, b in zip(old, new, strict=True)], alternative="greater").pvalue
        verdicts.append(confirm(calibrated(), old, new).confirmed)
        assert verdicts[-1] == (p <= 0.025)
    assert 5 < sum(verdicts) < 35


def test_a_dear_confirmation_is_a_paired_t_interval():
    old, new = draws(1, 4), draws(2, 4, 90)
    found = confirm(calibrated("dear", min_gain=5.0), old, new)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(old, new).confidence_interval()))


def test_the_detectable_gain_is_confirmed_about_four_times_in_five():
    found = calibrated()
    best = 100 * (1 - detectable_gain(found))
    runs = [
        confirm(found, draws(i, 30, 100, found.noise), draws(1000 + i, 30, best, found.noise)) for i in range(1, 301)
    ]
    assert 0.7 < sum(each.confirmed for each in runs) / 300 < 0.88


def test_usually_faster_and_sometimes_twice_as_slow_shows_that_the_mean_is_worse():
    old = draws(1, 60, deviation=0.005)
    new = [value * (2.1 if i % 10 == 0 else 1) for i, value in enumerate(draws(2, 60, 95, 0.005))]
    typical = confirm(calibrated(), old[:30], new[:30])
    assert typical.confirmed
    assert "but the mean is 5." in typical.notes[0]
    assert "worse" in typical.notes[0]
    mean = confirm(calibrated(statistic="mean"), old, new)
    assert not mean.confirmed
    assert mean.gain == pytest.approx(1 - sum(new) / sum(old))


def test_a_number_that_ignores_the_seed_limits_the_claim():
    found = calibrated(values=[100] * 6)
    fixed = confirm(found, [100] * 4, [90] * 4)
    assert fixed.confirmed
    assert "on this input only" in fixed.notes[0]
    assert confirm(found, [100, 200, 300, 400], [90, 180, 270, 360]).notes == []
    assert not confirm(found, [100] * 4, [100] * 4).confirmed
