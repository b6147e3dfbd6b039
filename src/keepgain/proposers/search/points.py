"""Chooses the next untried point of a space, from the points tried so far."""

import random
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from keepgain.proposers.search.axis import Axis
from keepgain.proposers.search.surrogate import Array, Surrogate
from keepgain.study.search import Choice

Point = tuple[Choice, ...]
Trial = tuple[Point, float]
"""A point and its merit, where higher is better."""
FAILED = -1e18
"""The merit of a point that crashed or broke a limit."""

# The model sees only these, so that the thousandth turn costs what the hundredth does.
_BEST_TRIALS, _LATEST_TRIALS, _PENDING = 24, 40, 16
_FEW_VALUES = 3
_NEAR, _ANYWHERE, _LEADERS = 400, 200, 3
"""The model ranks this many points near the leading few, and this many from anywhere."""
_PER_CHANGE = 0.97
"""A point's promise shrinks by this for each value that it changes, so that a keep moves few that do not matter."""
_TAME = 10.0
"""A loss beyond this many times the usual one counts by its logarithm."""
_RANDOM_TRIES = 200


def next_point(
    axes: Sequence[Axis], here: Point, trials: Sequence[Trial], tried: set[Point], turn: int, seed: str
) -> Point | None:
    """The untried point that promises most, or None if there is none. `tried` includes those still being measured.

    Where the values are few, each first moves alone, which costs little and gives commits that explain themselves.
    """
    rng = random.Random(seed)

    def options() -> Iterator[Point]:
        if turn < len(axes) <= _FEW_VALUES:
            yield moved(here, turn, far_from(axes[turn], here[turn], rng))
        yield from _modelled(axes, here, trials or [(here, 0.0)], tried, np.random.default_rng(rng.getrandbits(64)))
        for _ in range(_RANDOM_TRIES):
            yield tuple(axis.at(rng.random()) for axis in axes)
        yield from every_point(axes)

    return next((point for point in options() if point not in tried and point != here), None)


def moved(point: Point, index: int, value: Choice) -> Point:
    return (*point[:index], value, *point[index + 1 :])


def far_from(axis: Axis, value: Choice, rng: random.Random) -> Choice:
    """A first move should be large enough to show through the noise."""
    if axis.declared.choices:
        return rng.choice([choice for choice in axis.declared.choices if choice != value])
    share = rng.uniform(0.55, 0.8)
    return axis.at(share if float(value) < float(axis.at(0.5)) else 1 - share)


def every_point(axes: Sequence[Axis]) -> Iterator[Point]:
    if not axes:
        yield ()
        return
    for rest in every_point(axes[1:]):
        yield from ((level, *rest) for level in axes[0].levels())


def _modelled(
    axes: Sequence[Axis], here: Point, trials: Sequence[Trial], tried: set[Point], rng: np.random.Generator
) -> Iterator[Point]:
    """Some hundreds of points, in the order of their expected improvement."""
    earlier = sorted(trials[:-_LATEST_TRIALS], key=lambda trial: trial[1])[-_BEST_TRIALS:]
    points, merits = zip(*earlier, *trials[-_LATEST_TRIALS:], strict=True)
    known, scores = _coordinates(axes, points), _tamed(np.array(merits, dtype=float))
    model = Surrogate(known, scores, np.array([not axis.ordered for axis in axes]))
    if 0 < len(pending := tried - {point for point, _ in trials}) <= _PENDING:
        model.expect(_coordinates(axes, sorted(pending, key=repr)))

    # The present value joins the grid, so that a point can leave it as it is.
    levels, places = [list(axis.grid) for axis in axes], [np.array(axis.coordinates) for axis in axes]
    for index, (axis, value) in enumerate(zip(axes, here, strict=True)):
        if value not in levels[index] and axis.may_stay(value):
            at = int(np.searchsorted(places[index], axis.coordinate(value)))
            levels[index].insert(at, value)
            places[index] = np.insert(places[index], at, axis.coordinate(value))

    present = _nearest(places, _coordinates(axes, [here]))
    leaders = np.concatenate([present, _nearest(places, known[np.argsort(-scores)[:_LEADERS]])])
    options = _options(leaders, np.array([len(each) for each in levels]), rng)
    promise = model.expected_improvement(np.column_stack([each[options[:, i]] for i, each in enumerate(places)]))
    promise *= _PER_CHANGE ** (options != present).sum(axis=1)
    for option in options[np.argsort(-promise, kind="stable")]:
        yield tuple(each[at] for each, at in zip(levels, option, strict=True))


def _coordinates(axes: Sequence[Axis], points: Sequence[Point]) -> Array:
    rows = [[axis.coordinate(value) for axis, value in zip(axes, point, strict=True)] for point in points]
    return np.array(rows, dtype=float)


def _nearest(places: Sequence[Array], points: Array) -> NDArray[np.int64]:
    """Each point as its nearest level of each value."""
    return np.column_stack([np.abs(points[:, [i]] - each).argmin(axis=1) for i, each in enumerate(places)])


def _options(leaders: NDArray[np.int64], sizes: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Points as levels: the leaders with a few values moved, by a short step or to anywhere, and random ones."""
    count = len(sizes)
    starts = leaders[rng.integers(len(leaders), size=_NEAR)]
    steps = np.ceil(sizes * 10 ** rng.uniform(-2.3, -0.7, starts.shape)) * rng.choice([-1, 1], starts.shape)
    stepped = np.clip(starts + steps.astype(int), 0, sizes - 1)
    changed = np.where(rng.random(starts.shape) < 0.5, stepped, rng.integers(sizes, size=starts.shape))
    moves = rng.random(starts.shape) < rng.uniform(1, 3, (_NEAR, 1)) / count
    return np.concatenate([np.where(moves, changed, starts), rng.integers(sizes, size=(_ANYWHERE, count))])


def _tamed(merits: Array) -> Array:
    """The merits, with failures just under the worst score, and no loss so large that it hides the gains."""
    failed = merits < FAILED / 2
    if failed.all():
        return np.zeros(len(merits))
    scored = merits[~failed]
    losses = scored.max() - merits
    usual = float(np.median(losses[~failed])) or float(losses[~failed].max()) or 1.0
    losses[failed] = losses[~failed].max() + usual
    tamed: Array = -np.log1p(losses / (_TAME * usual))
    return tamed
