import pytest

from keepgain.errors import InputError
from keepgain.proposers.search.points import Axis, next_point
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
