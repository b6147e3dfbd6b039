"""How the first release chose points, with Optuna. A run that it began goes on as it would have."""

import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from keepgain.proposers.search.axis import Axis
from keepgain.proposers.search.points import Point, Trial, every_point, far_from, moved
from keepgain.study.search import Choice

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

_BEST_TRIALS, _LATEST_TRIALS = 16, 32
_MODEL_TRIES, _RANDOM_TRIES = 3, 200


def next_point(
    axes: Sequence[Axis], here: Point, trials: Sequence[Trial], tried: set[Point], turn: int, seed: str
) -> Point | None:
    """An untried point, or None. Each value first moves alone; then single moves alternate with joint ones."""
    rng = random.Random(seed)
    alone = turn if turn < len(axes) else turn // 2 if turn % 2 else None
    order = [] if alone is None else [(alone + offset) % len(axes) for offset in range(len(axes))]

    def options() -> Iterator[Point]:
        if turn < len(axes):
            yield moved(here, turn, far_from(axes[turn], here[turn], rng))
        for point in _modelled(axes, here, trials, rng):
            yield from (moved(here, index, point[index]) for index in order)
            yield point
        for _ in range(_RANDOM_TRIES):
            index = rng.randrange(len(axes))
            yield moved(here, index, axes[index].at(rng.random()))
        for _ in range(_RANDOM_TRIES):
            yield tuple(axis.at(rng.random()) for axis in axes)
        yield from every_point(axes)

    return next((point for point in options() if point not in tried and point != here), None)


def _modelled(axes: Sequence[Axis], here: Point, trials: Sequence[Trial], rng: random.Random) -> Iterator[Point]:
    """Points that Optuna's tree-structured Parzen estimator finds promising."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    earlier = sorted(trials[:-_LATEST_TRIALS], key=lambda trial: trial[1])[-_BEST_TRIALS:]
    spaces = {str(index): _distribution(axis) for index, axis in enumerate(axes)}
    sampler = optuna.samplers.TPESampler(n_startup_trials=2, multivariate=True, seed=rng.getrandbits(32))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for point, merit in [*earlier, *trials[-_LATEST_TRIALS:]]:
        params = {key: _encode(axis, value) for key, axis, value in zip(spaces, axes, point, strict=True)}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=spaces, value=merit))
    for _ in range(_MODEL_TRIES):
        params = study.ask(spaces).params
        yield tuple(_decode(axis, params[key], now) for key, axis, now in zip(spaces, axes, here, strict=True))


def _distribution(axis: Axis) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    if choices := axis.declared.choices:
        return CategoricalDistribution(range(len(choices) + 1))
    return FloatDistribution(*axis.ends, log=axis.log)


def _encode(axis: Axis, value: Choice) -> float:
    """The file may hold a value that the study does not list: it becomes one more choice, or the nearer end."""
    if choices := axis.declared.choices:
        return choices.index(value) if value in choices else len(choices)
    return min(axis.ends[1], max(axis.ends[0], float(value)))


def _decode(axis: Axis, param: float, now: Choice) -> Choice:
    if choices := axis.declared.choices:
        return [*choices, now][int(param)]
    return axis.snap(param)
