"""Limits under noise, and builds that vary. The seeds are fixed, so each count is too."""

import math
import random
from dataclasses import replace

import pytest

from keepgain.measures.command.others import better_way
from keepgain.referee.builds import Builds, deviation_between
from keepgain.referee.calibration import calibrate
from keepgain.referee.confirm import confirm
from keepgain.referee.distributions import f_tail
from keepgain.referee.limits import Evidence, Limit, in_confirmation, in_search, moved
from keepgain.referee.records import Round
from keepgain.referee.rules import decide

FIVE_PERCENT = Limit("m", 1, "fraction", 0.05)


def evidence(draw, factor, pairs, noise=0.1, limit=FIVE_PERCENT):
    def value(level):
        return level * math.exp(draw.gauss(0, noise))

    taken = [(value(100), value(100 * factor)) for _ in range(pairs)]
    return Evidence(limit, 100, moved(100, taken), taken, [value(100) for _ in range(3)])


def calibrated(values):
    return calibrate(values, 1, direction="lower", min_gain=None, rule="auto", cost="auto", statistic="median")


@pytest.mark.parametrize("pairs", [4, 30])
def test_twenty_members_right_on_their_limit_share_one_error_rate(pairs):
    draw = random.Random(pairs)
    suites = [[evidence(draw, 1.05, pairs) for _ in range(20)] for _ in range(100)]
    assert sum(bool(in_confirmation(suite)) for suite in suites) <= 6
    assert sum(any(in_confirmation([one]) for one in suite) for suite in suites) > 15, "as they would not, one by one"


def test_a_real_loss_is_named_among_twenty():
    draw = random.Random(1)
    suite = [evidence(draw, 1, 30) for _ in range(19)] + [loser := evidence(draw, 1.3, 30)]
    assert in_confirmation(suite) is loser


def test_a_doubt_asks_for_pairs_until_the_last_look():
    pairs = [(100, 90), (100, 160), (100, 110)]
    doubtful = Evidence(FIVE_PERCENT, 100, 116, pairs, [95, 100, 105])
    assert in_search([doubtful], 1, 3, cheap=True).doubt
    assert not in_search([doubtful], 1, 30, cheap=True).doubt
    unpaired = in_search([replace(doubtful, new=500, pairs=[])], 1, 0, cheap=False)
    assert unpaired.doubt and not unpaired.breach, "the machine may have drifted"


def test_only_a_glaring_loss_is_looked_into_where_the_rule_keeps_nothing():
    def doubt(new, verdict):
        one = Evidence(FIVE_PERCENT, 100, new, [(100, new)], [90, 100, 110])
        return in_search([one], 20, 1, cheap=True, verdict=verdict).doubt

    assert [doubt(125, "keep"), doubt(125, "noise"), doubt(200, "noise"), doubt(200, "discard")] == [1, 0, 1, 0]


def test_two_pairs_of_a_coarse_number_that_agree_show_nothing():
    assert not in_confirmation([Evidence(FIVE_PERCENT, 10, 11, [(10, 11)] * 2, [10, 11, 10])])
    assert in_confirmation([Evidence(FIVE_PERCENT, 10, 11, [(10, 11)] * 2, [10, 10, 10])])


@pytest.mark.parametrize(
    ("limit", "old", "within", "past"),
    [
        (FIVE_PERCENT, 18, 18.9, 19),
        (Limit("m", -1, "fraction", 0.1), -10, -11, -11.5),
        (Limit("m", 1, "fraction", 0.1), 0, 0, 1),
        (Limit("m", -1, "difference", 5), 3, -2, -3),
        (Limit("m", 1, "absolute", 0), -4, 0, 1),
    ],
)
def test_an_exact_number_may_reach_its_limit(limit, old, within, past):
    found = [in_confirmation([Evidence(limit, old, new, [(old, new)] * 4, [old] * 6)]) for new in (within, past)]
    assert list(map(bool, found)) == [False, True]


def test_pairs_that_share_a_build_count_as_one():
    draw, builds = random.Random(0), [pair // 5 for pair in range(30)]
    calibration = calibrated([draw.gauss(100, 1) for _ in range(20)])
    by_build = by_pair = 0
    for _ in range(200):
        lucks = [[draw.gauss(100, 3) for _ in range(6)] for _ in range(2)]
        old, new = ([luck[build] + draw.gauss(0, 1) for build in builds] for luck in lucks)
        by_build += confirm(calibration, old, new, builds).confirmed
        by_pair += confirm(calibration, old, new).confirmed
    assert by_build <= 10 < 25 < by_pair


def test_builds_are_told_apart_only_beyond_the_noise():
    draw = random.Random(0)

    def noticed(luck):
        lucks = [draw.gauss(0, luck) for _ in range(4)]
        return (
            deviation_between([[(draw.gauss(100, 1), draw.gauss(100 + by, 1)) for _ in range(6)] for by in lucks]) > 0
        )

    assert sum(noticed(0) for _ in range(200)) <= 5 and sum(noticed(5) for _ in range(200)) >= 185
    assert deviation_between([[(1e9, 1e9 + 40)] * 6]) == 0, "a timestamp may cost a few instructions"
    assert f_tail(4.43, 4, 20) == pytest.approx(0.01, abs=1e-4)


def test_dear_builds_are_few():
    assert [Builds("alike", seconds).to_confirm(30) for seconds in (1, 15, 600)] == [6, 4, 3]
    assert (Builds("varying", 1).to_confirm(30), Builds().to_confirm(30)) == (30, 0)


def test_a_run_of_rule_version_1_still_keeps_any_exact_gain():
    released, rounds = replace(calibrated([1e6] * 6), negligible=0.0), [Round(candidate=(1e6 - 1,))] * 2
    assert decide(released, released.memory, rounds, removes_code=False).verdict == "keep"


@pytest.mark.parametrize(
    ("name", "unit", "way"),
    [
        ("insert_ms", "", "lower"),
        ("tokens_per_sec", "", "higher"),
        ("val_loss", "", "lower"),
        ("BenchmarkGet", "ns/op", "lower"),
        ("read", "MB/s", "higher"),
        ("top1_accuracy", "%", "higher"),
        ("accuracy_loss", "", None),
        ("num_steps", "", None),
    ],
)
def test_which_way_is_better_is_guessed_only_where_it_is_plain(name, unit, way):
    assert better_way(name, unit) == way
