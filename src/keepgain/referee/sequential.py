"""`sequential`: bet on the sign of each paired difference, for measurements that are cheap.

If best and candidate do not differ, the random order makes each sign a fair coin whatever the noise, so the wealth of
any betting scheme reaches 1/ALPHA with probability at most ALPHA (Ville's inequality). The noise model only sets the
stakes and the moment to give up: getting it wrong costs measurements or gains, and never adds a false keep.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from keepgain.referee.records import PAIR, Ask, Calibration, Memory, Round, Ruling
from keepgain.referee.scale import Scale, noise_floor, spread, typical
from keepgain.referee.verdicts import Estimate, counted

ALPHA = 0.01
MAX_PAIRS = 30
BETS = ((1.0, 0.8), (2.5, 0.2))
"""Multiples of the gain sought, and the share of the stake on each."""
TAILS = 8
"""Degrees of freedom of the Student-t noise model."""
FUTILE = -2.4
"""Give up when the log-likelihood ratio of the gain sought against none falls under this."""
SIMPLER_PAIRS = 5
"""The fewest pairs that can show a simplification to be no worse."""
KEPT_RESIDUALS = 80
KEPT_VALUES = 24


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    merits = [scale.merit(value) for value in values]
    twos = [a - b for a, b in zip(merits[::2], merits[1::2], strict=False)]
    return {"best": list(values[-KEPT_VALUES:]), "residuals": twos[-KEPT_RESIDUALS:]}


def decide(calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool) -> Ask | Ruling:
    pairs = [(each.best[0], each.candidate[0]) for each in rounds if each.best and each.candidate]
    if not pairs:
        return PAIR
    bests, candidates = zip(*pairs, strict=True)
    scale = Scale.of(calibration, (*bests, *candidates, *memory["best"]))
    effects = [scale.merit(candidate) - scale.merit(best) for best, candidate in pairs]
    seen = max(spread(memory["residuals"]), calibration.tick / 2)
    noise = max(seen, noise_floor(calibration))
    sought = scale.effect(calibration.min_gain)
    n = len(pairs)

    proven = _wealth(effects, sought, noise) >= 1 / ALPHA
    if not proven and n < MAX_PAIRS and sum(_evidence(effect, sought, noise) for effect in effects) > FUTILE:
        return PAIR

    residuals = [(a - b) / math.sqrt(2) for a, b in pairwise(effects)]
    scatter = max(seen, spread(residuals))
    estimate = Estimate(calibration, scale, median(candidates), typical(effects), scatter / math.sqrt(n))
    evidence = counted(n, "pair")
    memory = {**memory, "residuals": [*memory["residuals"], *residuals][-KEPT_RESIDUALS:]}
    on_keep = {**memory, "best": list(candidates[-KEPT_VALUES:])}
    if proven:
        return estimate.ruling("keep", f"{estimate.words} {evidence}", on_keep)
    if removes_code:
        if n >= SIMPLER_PAIRS and estimate.no_worse(memory):
            return estimate.simplified(evidence, on_keep)
        if n < MAX_PAIRS and estimate.could_be_no_worse(memory, scatter / math.sqrt(MAX_PAIRS)):
            return PAIR
    return estimate.dropped(evidence, {**memory, "best": [*memory["best"], *bests][-KEPT_VALUES:]})


def _log_density(residual: float, noise: float) -> float:
    z = residual / noise
    return -(TAILS + 1) / 2 * math.log1p(z * z / TAILS)


def _evidence(effect: float, sought: float, noise: float) -> float:
    return _log_density(effect - sought, noise) - _log_density(effect, noise)


def _wealth(effects: Sequence[float], sought: float, noise: float) -> float:
    """Each bet sees a difference's size, and splits its wealth between the two signs as its own model would."""
    total = 0.0
    for multiple, wealth in BETS:
        gain = multiple * sought
        for effect in effects:
            wealth *= 1 + math.tanh((_log_density(effect - gain, noise) - _log_density(effect + gain, noise)) / 2)
        total += wealth
    return total
