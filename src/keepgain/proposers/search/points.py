"""Chooses the next untried point of a space, from the points tried so far."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from keepgain.study.search import Choice, Value

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

Point = tuple[Choice, ...]
Trial = tuple[Point, float]
"""A point and its merit, where higher is better."""

# The model sees only these, so that the thousandth turn costs what the hundredth does.
_BEST_TRIALS, _LATEST_TRIALS = 16, 32
_MODEL_TRIES, _RANDOM_TRIES = 3, 200


@dataclass(frozen=True)
class Axis:
    """The values that one name may take."""

    declared: Value
    whole: bool

    @property
    def ends(self) -> tuple[float, float]:
        return self.declared.min or 0, self.declared.max or 0

    @property
    def log(self) -> bool:
        low, high = self.ends
        wide = self.declared.step is None and 0 < 100 * low <= high
        return wide if self.declared.log is None else self.declared.log

    def snap(self, value: float) -> int | float:
        """The nearest allowed number. Fractions get about three digits, which a person can read."""
        (low, high), step = self.ends, self.declared.step
        if step:
            value = low + step * min(round((value - low) / step), math.floor((high - low) / step + 1e-9))
        elif not self.whole:
            value = round(value, 2 - math.floor(math.log10(min(value, high - low) if self.log else high - low)))
        value = min(high, max(low, value))
        return round(value) if self.whole else float(f"{value:.12g}") + 0.0

    def at(self, share: float) -> Choice:
        """The value that lies `share` of the way along."""
        if choices := self.declared.choices:
            return choices[min(int(share * len(choices)), len(choices) - 1)]
        low, high = self.ends
        return self.snap(low * (high / low) ** share if self.log else low + (high - low) * share)

    def levels(self) -> Iterator[Choice]:
        (low, high), step = self.ends, self.declared.step or self.whole
        if self.declared.choices:
            yield from self.declared.choices
        elif step:
            yield from (self.snap(low + step * index) for index in range(int((high - low) / step + 1e-9) + 1))
        else:
            yield from dict.fromkeys(self.at(index / 20_000) for index in range(20_001))


def next_point(
    axes: Sequence[Axis], here: Point, trials: Sequence[Trial], tried: set[Point], turn: int, seed: str
) -> Point | None:
    """An untried point, or None if there is none.

    Each value first moves alone, which finds the large, plain effects and gives commits that explain themselves. After
    that, single moves alternate with moves of all values together, which find the effects that need each other.
    """
    rng = random.Random(seed)
    alone = turn if turn < len(axes) else turn // 2 if turn % 2 else None
    order = [] if alone is None else [(alone + offset) % len(axes) for offset in range(len(axes))]

    def options() -> Iterator[Point]:
        if turn < len(axes):
            yield _moved(here, turn, _far_from(axes[turn], here[turn], rng))
        for point in _modelled(axes, here, trials, rng):
            yield from (_moved(here, index, point[index]) for index in order)
            yield point
        for _ in range(_RANDOM_TRIES):
            index = rng.randrange(len(axes))
            yield _moved(here, index, axes[index].at(rng.random()))
        for _ in range(_RANDOM_TRIES):
            yield tuple(axis.at(rng.random()) for axis in axes)
        yield from _every_point(axes)

    return next((point for point in options() if point not in tried and point != here), None)


def _moved(point: Point, index: int, value: Choice) -> Point:
    return (*point[:index], value, *point[index + 1 :])


def _far_from(axis: Axis, value: Choice, rng: random.Random) -> Choice:
    """A first move should be large enough to show through the noise."""
    if axis.declared.choices:
        return rng.choice([choice for choice in axis.declared.choices if choice != value])
    share = rng.uniform(0.55, 0.8)
    return axis.at(share if float(value) < float(axis.at(0.5)) else 1 - share)


def _every_point(axes: Sequence[Axis]) -> Iterator[Point]:
    if not axes:
        yield ()
        return
    for rest in _every_point(axes[1:]):
        yield from ((level, *rest) for level in axes[0].levels())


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
