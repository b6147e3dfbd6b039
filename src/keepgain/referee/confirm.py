"""The confirmation of a command study: the run's best against its baseline, on fresh pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from keepgain.referee.builds import by_build
from keepgain.referee.distributions import signed_rank_cut, t_quantile
from keepgain.referee.looks import DEAR_PLANS, TAIL
from keepgain.referee.records import Calibration, Memory
from keepgain.referee.rules import rule_in_force
from keepgain.referee.scale import Scale, change, typical, walsh_averages

_FEW_PAIRS = 4
_RANKED_PAIRS = 30
_MEAN_PAIRS = 60
_TOO_FEW_TO_RANK = DEAR_PLANS[-1][-1].size


@dataclass(frozen=True)
class Confirmation:
    """The gain and its two-sided 95% interval: fractions of the baseline if the calibration is `relative`."""

    confirmed: bool
    gain: float
    low: float
    high: float
    baseline: float
    best: float
    notes: list[str]


def pairs_needed(calibration: Calibration, memory: Memory | None = None) -> int:
    """How many pairs a confirmation takes that has no planned looks. The referee's last `memory` knows whether `exact`
    has fallen back."""
    if not calibration.cheap or rule_in_force(calibration, memory or {}) == "exact":
        return _FEW_PAIRS
    return cheap_pairs(calibration.statistic)


def cheap_pairs(statistic: str) -> int:
    return _MEAN_PAIRS if statistic == "mean" else _RANKED_PAIRS


def confirm(
    calibration: Calibration,
    baseline_values: Sequence[float],
    best_values: Sequence[float],
    builds: Sequence[int] | None = None,
    tail: float = TAIL,
) -> Confirmation:
    """Estimate the best's gain over the baseline. Values at one index were taken back to back, with one seed.

    `builds` names the builds of each pair. Pairs that share them share their luck, and count as one. `tail` is
    this look's share of the 2.5%."""
    if len(baseline_values) != len(best_values) or len(best_values) < 2:
        raise ValueError("a confirmation needs at least two whole pairs")
    by_mean = calibration.statistic == "mean"
    baseline, best = (_middle(values, by_mean) for values in (baseline_values, best_values))
    # A `confirm_command` may work on another scale than the search did, so fractions are of the fresh baseline.
    size = baseline or calibration.score
    scale = Scale.fitting(calibration.direction, calibration.relative, size, (*baseline_values, *best_values))
    old, new = (list(map(fmean, by_build(values, builds))) for values in (baseline_values, best_values))
    means = _of_means(Scale(scale.sign, False, scale.unit), calibration.relative, old, new, tail)
    if by_mean:
        gain, low, high = means
    else:
        effects = [scale.merit(new) - scale.merit(old) for old, new in zip(baseline_values, best_values, strict=True)]
        effects = list(map(typical, by_build(effects, builds)))
        interval = _signed_ranks(effects, tail) if len(effects) > _TOO_FEW_TO_RANK else _paired_t(effects, tail)
        gain, low, high = map(scale.gain, interval)

    notes = []
    if low > 0 and means[0] < low / 2:
        notes.append(
            f"The mean disagrees: the typical measurement is {change(calibration, gain)}, but the mean is "
            f'{change(calibration, means[0])}. If the rare bad measurement matters, set statistic = "mean".'
        )
    if len(set(baseline_values)) == 1 and len(set(best_values)) == 1:
        notes.append(
            "The number does not move with $KEEPGAIN_SEED, so the result holds on this input only. If the benchmark "
            "has a random seed or a choice of inputs, take it from that variable."
        )
    return Confirmation(low > 0, gain, low, high, baseline, best, notes)


def _middle(values: Sequence[float], by_mean: bool) -> float:
    return fmean(values) if by_mean and len(set(values)) > 1 else median(values)


def _signed_ranks(effects: Sequence[float], tail: float) -> tuple[float, float, float]:
    averages = walsh_averages(effects)
    cut = signed_rank_cut(len(effects), tail)
    return median(averages), averages[cut - 1], averages[-cut]


def _paired_t(effects: Sequence[float], tail: float) -> tuple[float, float, float]:
    n, mean = len(effects), fmean(effects)
    half = t_quantile(1 - tail, n - 1) * math.hypot(*(effect - mean for effect in effects)) / math.sqrt(n * (n - 1))
    return mean, mean - half, mean + half


def _of_means(
    scale: Scale, relative: bool, old: Sequence[float], new: Sequence[float], tail: float
) -> tuple[float, float, float]:
    """A paired t on the difference of the means. As a fraction, its divisor is uncertain too (the delta method)."""
    effects = [scale.merit(b) - scale.merit(a) for a, b in zip(old, new, strict=True)]
    if relative and (mean := fmean(old)):
        effects = [effect * scale.unit / abs(mean) for effect in effects]
        gain = fmean(effects)
        effects = [effect - gain * (a / mean - 1) for effect, a in zip(effects, old, strict=True)]
    return _paired_t(effects, tail)
