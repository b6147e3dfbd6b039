import json
import math
import random
from dataclasses import asdict
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.errors import InputError
from keepgain.referee import sequential
from keepgain.referee.calibration import (
    PAIRED_RULES,
    baseline_seed,
    calibrate,
    detectable_gain,
    expected_measurements,
    more_baseline,
)
from keepgain.referee.confirm import confirm, pairs_needed
from keepgain.referee.records import Ask, Calibration, Round
from keepgain.referee.rules import RULES, decide, rule_in_force

NOISY = [100 * random.Random(i).lognormvariate(0, 0.03) for i in range(20)]


def calibrated(values, seconds=1.0, **options):
    defaults = {"direction": "lower", "min_gain": "5%", "rule": "auto", "cost": "auto", "statistic": "median"}
    return calibrate(values, seconds, **defaults | options)


def judge(calibration, best, candidate, memory=None, removes_code=False):
    """Each side is a number, a list of numbers to use up, or a function of the round."""

    def take(source, index):
        return source(index) if callable(source) else source.pop(0) if isinstance(source, list) else source

    rounds, asks = [], []
    memory = calibration.memory if memory is None else memory
    while isinstance(answer := decide(calibration, memory, rounds, removes_code=removes_code), Ask):
        asks.append(answer)
        sources = {"best": best, "candidate": candidate}
        rounds.append(Round(**{side: (take(sources[side], len(rounds)),) for side in answer.sides}))
        assert len(rounds) <= (200 if calibration.rule in ("bayes", "exact") else 40)
    assert json.loads(json.dumps(answer.memory, allow_nan=False)) == answer.memory
    return answer, [side for ask in asks for side in ask.sides]


def noisy(mean, rng, deviation=0.03):
    return lambda _: mean * rng.lognormvariate(0, deviation)


@pytest.mark.parametrize(
    ("values", "seconds", "cost", "rule"),
    [
        (NOISY, 1, "auto", "bayes"),
        (NOISY[:3], 300, "auto", "thrifty"),
        (NOISY, 300, "cheap", "bayes"),
        (NOISY[:3], 1, "dear", "thrifty"),
        ([7] * 6, 1, "auto", "exact"),
        ([7] * 3, 300, "auto", "exact"),
    ],
)
def test_auto_picks_from_noise_and_cost(values, seconds, cost, rule):
    assert more_baseline(values, seconds, rule="auto", cost=cost) == 0
    assert more_baseline(values[:2], seconds, rule="auto", cost=cost) > 0
    found = calibrated(values, seconds, cost=cost)
    assert (found.rule, Calibration(**json.loads(json.dumps(asdict(found))))) == (rule, found)


def test_exact_is_refused_a_noisy_baseline():
    found = calibrated(NOISY, rule="exact")
    assert found.rule == "bayes"
    assert "repeats differ" in found.warnings[0]


def test_min_gain_follows_the_noise_when_not_given():
    found = calibrated(NOISY, min_gain=None)
    assert not found.stated
    assert found.min_gain == pytest.approx(2 * found.noise, rel=0.1)


@pytest.mark.parametrize("values", [[0] * 6, [-1, 2, 1, -2, 1, 3]])
def test_a_percentage_of_zero_is_refused_with_a_remedy(values):
    with pytest.raises(InputError, match="min_gain = 1"):
        calibrated(values)
    assert not calibrated(values, min_gain=None).relative


def test_a_fall_of_100_percent_is_refused():
    with pytest.raises(InputError, match="less than 100%"):
        calibrated(NOISY, min_gain="100%")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("direction", "best", "candidate", "gain"),
    [
        ("lower", 10, 0, 1),
        ("lower", 10, -5, 1.5),
        ("higher", -10, -5, 0.5),
        ("higher", -10, 5, 1.5),
        ("higher", 4, 8, 1),
    ],
)
def test_zero_and_negative_values(rule, direction, best, candidate, gain):
    found = calibrated([best] * 6, direction=direction, rule=rule)
    ruling, _ = judge(found, best, candidate)
    assert (ruling.verdict, ruling.gain) == ("keep", pytest.approx(gain))
    assert judge(found, candidate, best, ruling.memory)[0].verdict == "discard"
    assert confirm(found, [best] * 4, [candidate] * 4).gain == pytest.approx(gain)


def test_a_plain_min_gain_gives_gains_in_the_unit():
    ruling, _ = judge(calibrated([100] * 6, min_gain=2.0), 100, 97)
    assert (ruling.verdict, ruling.gain) == ("keep", 3)


@pytest.mark.parametrize("rule", PAIRED_RULES)
def test_a_coarse_timer_warns_and_still_finds_a_gain(rule):
    rng = random.Random(1)
    ticks = lambda mean: lambda _: math.floor(mean + rng.random()) / 100  # noqa: E731
    found = calibrated([ticks(10.3)(0) for _ in range(20)], rule=rule)
    assert "coarse" in found.warnings[0]
    assert judge(found, ticks(10.3), ticks(8.3))[0].verdict == "keep"
    assert judge(found, 0.1, 0.1)[0].verdict == "noise"
    assert "coarse" in calibrated([0.1] * 6, timed=True).warnings[0]
    assert not calibrated([0.1] * 6).warnings


def test_no_pattern_of_signs_makes_a_false_keep_likelier_than_alpha():
    """Under no difference all 2^n patterns are equally likely, so this is the exact chance."""
    found = calibrated(NOISY, rule="sequential")
    kept = 0
    for signs in product((1, -1), repeat=10):
        rounds = []
        for sign in signs:
            rounds.append(Round((100.0,), (100 * math.exp(-0.06 * sign),)))
            if not isinstance(answer := decide(found, found.memory, rounds, removes_code=False), Ask):
                kept += answer.verdict == "keep"
                break
    assert 0 < kept / 2**10 <= sequential.ALPHA


def test_sequential_keeps_gains_and_drops_the_rest_cheaply():
    rng, found = random.Random(2), calibrated(NOISY, rule="sequential")
    memory, best, verdicts, cost = found.memory, 100.0, {0: [], 0.05: [], -0.1: []}, 0
    for effect in [0, -0.1, 0, 0.05, 0] * 40:
        ruling, sides = judge(found, noisy(best, rng), noisy(best * (1 - effect), rng), memory)
        verdicts[effect].append(ruling.verdict)
        memory, cost = ruling.memory, cost + len(sides)
        best *= 1 - effect * (ruling.verdict == "keep")
    assert verdicts[0].count("keep") <= 2
    assert verdicts[0].count("noise") > 100
    assert verdicts[0.05].count("keep") >= 34
    assert verdicts[-0.1].count("discard") > 25
    assert cost / 200 == pytest.approx(expected_measurements(found), rel=0.35)
    assert len(json.dumps(memory)) < 5000


@pytest.mark.parametrize("candidate", [80, 50, 10, 1e-6])
@pytest.mark.parametrize(("rule", "count"), [("sequential", 14), ("bayes", 8)])
def test_a_large_gain_is_not_taken_for_a_spike(rule, count, candidate):
    rng = random.Random(5)
    ruling, sides = judge(calibrated(NOISY, rule=rule), noisy(100, rng), noisy(candidate, rng))
    assert (ruling.verdict, len(sides)) == ("keep", count)


@pytest.mark.parametrize("rule", PAIRED_RULES)
def test_on_a_rough_machine_one_bad_pair_does_not_end_a_gain(rule):
    rng = random.Random(6)
    found = calibrated([noisy(100, rng, 0.07)(0) for _ in range(20)], rule=rule)
    assert judge(found, 100, lambda index: 90 if index else 170)[0].verdict == "keep"


@pytest.mark.parametrize("rule", PAIRED_RULES)
def test_a_machine_that_slows_down_does_not_hide_a_gain(rule):
    rng, found = random.Random(3), calibrated(NOISY, rule=rule)
    memory = found.memory
    for _ in range(15):
        memory = judge(found, noisy(100, rng), noisy(100, rng), memory)[0].memory
    assert judge(found, noisy(140, rng), noisy(128, rng), memory)[0].verdict == "keep"


@pytest.mark.parametrize(("rule", "to_keep", "to_drop"), [("sequential", 7, 1), ("bayes", 4, 2)])
def test_what_the_seed_adds_is_not_noise(rule, to_keep, to_drop):
    size = lambda seed: random.Random(seed).uniform(50, 150)  # noqa: E731
    found = calibrated([size(baseline_seed(i, 1, rule=rule, cost="auto")) for i in range(20)], rule=rule)
    assert (found.rule, found.noise, found.warnings) == (rule, 0, [])
    ruling, sides = judge(found, size, lambda seed: 0.95 * size(seed))
    assert (ruling.verdict, len(sides)) == ("keep", 2 * to_keep)
    assert judge(found, size, size)[1] == ["best", "candidate"] * to_drop


@pytest.mark.parametrize(
    ("values", "verdict"),
    [([0.990], "keep"), ([1.010], "discard"), ([1.0], "noise"), ([0.9983, 0.9983], "keep"), ([0.9983, 1.001], "noise")],
)
def test_thrifty_repeats_only_the_borderline(values, verdict):
    found = calibrated([0.999, 1.0, 1.001], 300, min_gain=None)
    ruling, sides = judge(found, None, list(values))
    assert (ruling.verdict, sides) == (verdict, ["candidate"] * len(values))


def test_thrifty_never_keeps_a_score_worse_than_the_bests_own():
    found = calibrated([0.999, 1.0, 1.001], 300, min_gain=None)
    memory = found.memory
    for step in range(200):
        ruling, _ = judge(found, 1.0, 1.001 + step * 2e-5, memory)
        memory = ruling.memory
    assert judge(found, 1.0, 1.0002, memory)[0].verdict != "keep"


@pytest.mark.parametrize(
    ("min_gain", "value", "verdict", "count"),
    [
        ("5%", 95, "keep", 2),
        ("5%", 99, "noise", 1),
        (None, 99.99, "keep", 2),
        (None, 99.99985, "noise", 1),
        (None, 100.00015, "noise", 1),
        ("0.0001%", 99.99985, "keep", 2),
        ("5%", 100, "noise", 1),
        ("5%", 101, "discard", 1),
    ],
)
def test_exact(min_gain, value, verdict, count):
    ruling, sides = judge(calibrated([100] * 6, min_gain=min_gain), None, value)
    assert (ruling.verdict, sides) == (verdict, ["candidate"] * count)


@pytest.mark.parametrize(("cost", "rule", "pairs"), [("cheap", "bayes", 30), ("dear", "thrifty", 4)])
def test_exact_falls_back_for_good_when_repeats_differ(cost, rule, pairs):
    found = calibrated([100] * 6, cost=cost)
    ruling, _ = judge(found, 100, lambda index: (90, 110)[index % 2])
    assert ruling.verdict == "noise"
    assert rule in ruling.reason
    assert (rule_in_force(found, ruling.memory), pairs_needed(found, ruling.memory)) == (rule, pairs)
    assert judge(found, 100, 50, ruling.memory)[0].verdict == "keep"


@pytest.mark.parametrize(("value", "verdict"), [(99.999, "keep"), (100, "discard"), (101, "discard")])
def test_single(value, verdict):
    ruling, sides = judge(calibrated([100], rule="single"), None, value)
    assert (ruling.verdict, sides) == (verdict, ["candidate"])


@pytest.mark.parametrize(("value", "verdict"), [(95.9, "keep"), (98, "noise"), (100, "noise"), (100.1, "discard")])
def test_margin_is_the_range_of_the_baseline_over_its_median(value, verdict):
    found = calibrated([98, 99, 100, 101, 102], rule="margin")
    ruling, sides = judge(found, None, [1, value, value, value, 500])
    assert (ruling.verdict, sides) == (verdict, ["candidate"] * 5)


@pytest.mark.parametrize(("fresh", "verdict", "best"), [(107, "keep", 107), (108, "noise", 100)])
def test_margin_reruns_a_borderline_case_in_abba_order(fresh, verdict, best):
    found = calibrated([98, 99, 100, 101, 102], rule="margin")
    ruling, sides = judge(found, 110, [96] * 5 + [fresh] * 5)
    assert "".join(side[0] for side in sides) == "ccccc" + "bccbbccbbc"
    assert (ruling.verdict, ruling.memory["best"]) == (verdict, [best])
    assert ruling.reason.startswith(f"borderline: fresh best 110 (was 100), fresh cand {fresh} (was 96), gain ")


@pytest.mark.parametrize("rule", RULES)
def test_only_a_change_that_removes_code_is_kept_for_being_no_worse(rule):
    found = calibrated([100] * 6 if rule == "exact" else [100, 100.2, 99.8, 100.1, 99.9], rule=rule)
    ruling, _ = judge(found, 100, 100, removes_code=True)
    assert (ruling.verdict, ruling.simpler) == ("keep", True)
    assert judge(found, 100, 100)[0].verdict != "keep"
    assert judge(found, 100, 104, removes_code=True)[0].verdict == "discard"
    assert not judge(found, 100, 80, removes_code=True)[0].simpler


@pytest.mark.parametrize("rule", ["exact", "bayes", "sequential", "thrifty", "margin"])
def test_simplifications_together_lose_at_most_half_of_min_gain(rule):
    rng, deviation = random.Random(4), 0 if rule == "exact" else 0.002
    found = calibrated([noisy(100, rng, deviation)(0) for _ in range(6)], rule=rule)
    memory, best = found.memory, 100.0
    for _ in range(30):
        ruling, _ = judge(found, noisy(best, rng, deviation), noisy(best * 1.008, rng, deviation), memory, True)
        memory, best = ruling.memory, best * (1.008 if ruling.verdict == "keep" else 1)
    assert 100 < best <= 102.5


def test_a_simplification_is_not_kept_where_noise_hides_its_cost():
    found = calibrated([90, 100, 110], 300)
    ruling, sides = judge(found, 100, 100, removes_code=True)
    assert (ruling.verdict, len(sides)) == ("noise", 1)


NUMBERS = st.one_of(st.integers(-3, 3).map(float), st.floats(1e-9, 1e12), st.floats(-1e12, -1e-9))


@settings(derandomize=True, max_examples=250, deadline=None)
@given(
    st.lists(NUMBERS, min_size=6, max_size=6),
    st.lists(NUMBERS, min_size=1, max_size=7),
    st.sampled_from(["auto", *RULES]),
    st.sampled_from(["5%", 1.0, None]),
    st.sampled_from(["lower", "higher"]),
    st.sampled_from(["median", "mean"]),
    st.booleans(),
)
def test_any_numbers_end_in_a_finite_verdict(baseline, later, rule, min_gain, direction, statistic, removes_code):
    try:
        found = calibrated(baseline, rule=rule, min_gain=min_gain, direction=direction, statistic=statistic)
    except InputError:
        return
    best, candidate = (lambda i: later[-i % len(later)]), (lambda i: later[(i + 1) % len(later)])
    memory = found.memory
    for _ in range(2):
        ruling, _ = judge(found, best, candidate, memory, removes_code)
        memory = ruling.memory
    pairs = range(pairs_needed(found, memory))
    outcome = confirm(found, [best(i) for i in pairs], [candidate(i) for i in pairs])
    assert outcome.low <= outcome.gain <= outcome.high
    json.dumps([asdict(found), asdict(ruling), asdict(outcome), detectable_gain(found)], allow_nan=False)
