"""A Gaussian process over the points tried so far, which says what an untried point may gain.

Points are rows of coordinates: from 0 to 1 along an ordered value, and any distinct numbers for unordered choices. The
kernel is Matérn 5/2, with a length scale for each value, so that the model learns which ones matter.
"""

import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_LENGTH = 0.35
"""The likeliest length scale, times the root of the number of values: more values share the variation."""
_LOG_NOISE = -4.0
_FITTING_STEPS = 20


class Surrogate:
    def __init__(self, points: Array, merits: Array, unordered: NDArray[np.bool_]) -> None:
        self._points, self._unordered = points, unordered
        self._merits = (merits - merits.mean()) / (merits.std() or 1.0)
        self._weights, self._signal, self._noise = _fit(self._gaps(points), self._merits)
        self._condition()

    def expect(self, pending: Array) -> None:
        """Take these points to score at the low end of their prediction, so that overlapping turns look elsewhere."""
        mean, deviation = self._predict(pending)
        self._merits = np.concatenate([self._merits, mean - 2 * deviation])
        self._points = np.concatenate([self._points, pending])
        self._condition()

    def expected_improvement(self, points: Array) -> Array:
        """How far each point is expected to lie above the best so far, counting a loss as zero."""
        mean, deviation = self._predict(points)
        best = (self._merits - self._noise * self._solved).max()  # as the model sees it, without its luck
        z = (mean - best) / deviation
        below = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in z.tolist()])
        improvement: Array = deviation * (z * below + np.exp(-z * z / 2) / math.sqrt(math.tau))
        return improvement

    def _condition(self) -> None:
        self._inverse = np.linalg.inv(self._covariance(self._points) + self._noise * np.eye(len(self._points)))
        self._solved = self._inverse @ self._merits

    def _predict(self, points: Array) -> tuple[Array, Array]:
        shared = self._covariance(points)
        variance = self._signal + 1 - ((shared @ self._inverse) * shared).sum(axis=1)
        return shared @ self._solved, np.sqrt(np.maximum(variance, 1e-9))

    def _covariance(self, points: Array) -> Array:
        """With the known points. The 1 stands for the unknown mean."""
        return self._signal * _matern(self._gaps(points) @ self._weights)[0] + 1

    def _gaps(self, points: Array) -> Array:
        """The squared distance from each of `points` to each known point, along each value."""
        gaps: Array = np.square(points[:, None] - self._points)
        gaps[..., self._unordered] = gaps[..., self._unordered] > 0
        return gaps


def _matern(squared_distance: Array) -> tuple[Array, Array]:
    """The kernel, and its derivative by the squared distance, times -2."""
    reach = np.sqrt(5 * squared_distance)
    decay = np.exp(-reach)
    return (1 + reach + reach * reach / 3) * decay, 5 / 3 * (1 + reach) * decay


def _fit(gaps: Array, merits: Array) -> tuple[Array, float, float]:
    """The likeliest weight of each value, variance of the signal and variance of the noise, under log-normal priors.

    It climbs by the gradient's signs alone (Rprop), which needs no step size.
    """
    count = gaps.shape[2]
    prior = np.array([math.log(_LENGTH * math.sqrt(count))] * count + [0.0, _LOG_NOISE])
    widths = np.array([1.0] * count + [1.0, 1.5])
    logs, steps, last = prior.copy(), np.full(count + 2, 0.3), np.zeros(count + 2)

    def unpacked() -> tuple[Array, float, float]:
        return np.exp(-2 * logs[:count]), math.exp(logs[-2]), math.exp(logs[-1]) + 1e-6

    for _ in range(_FITTING_STEPS):
        weights, signal, noise = unpacked()
        kernel, slope = _matern(gaps @ weights)
        inverse = np.linalg.inv(signal * kernel + 1 + noise * np.eye(len(merits)))
        solved = inverse @ merits
        pull = (np.outer(solved, solved) - inverse) / 2
        by_length = signal * weights * ((pull * slope).ravel() @ gaps.reshape(-1, count))
        gradient = np.append(by_length, [signal * (pull * kernel).sum(), noise * np.trace(pull)])
        signs = np.sign(gradient - (logs - prior) / widths**2)
        steps *= np.where(signs * last < 0, 0.5, 1.15)
        logs += steps * signs
        last = signs
    return unpacked()
