import math

import pytest

from keepgain.errors import InputError
from keepgain.proposers.search.points import FAILED, Axis, next_point
from keepgain.study.load import validate
from keepgain.study.search import Value


def climb(axes, here, merit, turns):
    trials = [(here, merit(here))]
    for turn in range(turns):
        point = next_point(axes, here, trials, {at for at, _ in trials}, turn, str(turn))
        if point is None:
            break
        trials.append((point, merit(point)))
        here = max(here, point, key=merit)
    return [point for point, _ in trials], here


def test_every_point_is_tried_once_and_then_none():
    axes = [Axis(Value(choices=["a", "b"]), False), Axis(Value(min=0.1, max=0.5, step=0.1), False)]
    points, _ = climb(axes, ("a", 0.1), lambda point: point[1], 50)
    assert sorted(points) == [(word, tenths / 10) for word in "ab" for tenths in range(1, 6)]


def test_the_last_point_of_a_large_space_is_found():
    axes = [Axis(Value(min=1, max=40), True), Axis(Value(min=1, max=4000), True)]
    tried = {(a, b) for a in range(1, 41) for b in range(1, 4001)} - {(7, 3001)}
    assert next_point(axes, (1, 1), [], tried, 9, "") == (7, 3001)


def test_each_value_first_moves_alone_and_the_search_then_closes_in():
    axes = [Axis(Value(min=1, max=10_000), True), Axis(Value(choices=[False, True]), False)]
    points, best = climb(axes, (1, False), lambda point: point[1] - abs(point[0] - 300) / (point[0] + 300), 25)
    assert points[1][1] is False
    assert points[2][0] == points[1][0]
    assert best[1] is True
    assert 220 < best[0] < 400


def test_values_stay_in_range_when_the_file_starts_outside():
    axes = [Axis(Value(min=0.999, max=0.9999), False), Axis(Value(choices=["a", "b"]), False)]
    points, _ = climb(axes, (0.5, "z"), lambda point: point[0] + (point[1] == "b"), 12)
    assert len(set(points)) == 13
    assert all(0.999 <= number <= 0.9999 and len(repr(number)) <= 8 for number, _ in points[1:])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"min": 3, "max": 1}, "`min` below `max`"),
        ({"min": 0, "max": 9, "log": True}, "`min` above zero"),
        ({"min": 0, "max": 9, "step": 10}, "`step`"),
        ({"min": 0, "max": 9, "choices": [1, 2]}, "Keep one"),
        ({"choices": [1, 2], "regex": "x"}, "no group"),
        ([1], "two or more"),
        ([1, 1, 2], "listed once"),
        ("1..9", "a range such as"),
    ],
)
def test_a_bad_declaration_names_the_value_and_the_remedy(value, message):
    study = {"editable": "a", "measure": {"command": "x"}, "proposer": {"kind": "search", "values": {"SIZE": value}}}
    with pytest.raises(InputError, match=message) as caught:
        validate(study, "keepgain.toml")
    assert "SIZE" in str(caught.value)


def test_it_finds_values_that_only_help_together_and_learns_which_do_not_matter():
    axes = [Axis(Value(min=1e-5, max=1.0), False), Axis(Value(min=1, max=4096), True)]
    axes += [Axis(Value(choices=["a", "b", "c"]), False), *[Axis(Value(choices=[False, True]), False)] * 3]

    def merit(point):
        rate, size = math.log10(point[0]) + 3, math.log10(point[1]) - 2
        return -(rate**2) - 3 * (rate - size) ** 2 + (point[2] == "b")

    _, best = climb(axes, (0.1, 4096, "a", False, False, False), merit, 35)
    assert merit(best) > 0.9


def test_it_keeps_away_from_what_fails_and_goes_on_where_all_did():
    axes = [Axis(Value(min=0.0, max=1.0), False)] * 2
    points, best = climb(axes, (0.1, 0.1), lambda point: FAILED if point[0] > 0.6 else point[1], 20)
    assert best[1] == 1.0
    assert sum(point[0] > 0.6 for point in points) <= 5
    assert len(set(climb(axes, (0.1, 0.1), lambda point: FAILED, 6)[0])) == 7


def test_a_value_off_the_grid_may_stay_while_another_moves():
    axes = [Axis(Value(min=0.0, max=1.0), False), Axis(Value(choices=[8, 1, 4, 2]), False)]
    points, best = climb(axes * 2, (0.12345, 1, 0.12345, 1), lambda at: at[1] + at[3] - 99 * abs(at[0] - 0.12345), 15)
    assert best[:2] == (0.12345, 8)
    assert {point[1] for point in points} <= {1, 2, 4, 8}


def test_turns_that_overlap_spread_out():
    axes = [Axis(Value(min=0.0, max=1.0), False)]
    trials = [((0.0,), 0.0), ((0.5,), 1.0), ((1.0,), 0.0)]
    for pending in 0.4, 0.6:
        tried = {(pending,), *(at for at, _ in trials)}
        assert all(abs(next_point(axes, (0.5,), trials, tried, 3, seed)[0] - pending) > 0.05 for seed in "abc")
