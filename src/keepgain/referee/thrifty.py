"""`thrifty`: settle clear cases in one measurement and repeat only the borderline, for measurements that are dear.

It proves nothing: proof of every keep would cost most of the gain, and the confirmation supplies it for the sum.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from keepgain.referee.records import BEST, CANDIDATE, Ask, Calibration, Memory, Round, Ruling
from keepgain.referee.scale import Scale, noise_floor
from keepgain.referee.verdicts import Estimate, counted

KEEP_AT_ONCE = 1.5
KEEP = 1.1
DROP = 0.8
"""Thresholds on the difference from the best, in standard errors."""
MAX_MEASUREMENTS = 2
KEPT_VALUES = 12


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    return {"best": list(values[-KEPT_VALUES:]), "pooled": [0.0, 0]}


def decide(calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool) -> Ask | Ruling:
    candidates = [value for each in rounds for value in each.candidate]
    if not candidates:
        return CANDIDATE
    bests = [*memory["best"], *(value for each in rounds for value in each.best)]
    scale = Scale.of(calibration, (*bests, *candidates))
    best, candidate = ([scale.merit(value) for value in values] for values in (bests, candidates))
    squares, freedom = _pool(_pool(memory["pooled"], best), candidate)
    seen = max(math.sqrt(squares / max(freedom, 1)), calibration.tick / 2)
    width = math.sqrt(1 / len(best) + 1 / len(candidate))
    estimate = Estimate(calibration, scale, fmean(candidates), fmean(candidate) - fmean(best), seen * width)
    z = estimate.effect / (max(seen, noise_floor(calibration)) * width)

    n = len(candidates)
    evidence = counted(n, "measurement")
    on_keep = {**memory, "best": candidates, "pooled": _pool(memory["pooled"], best)}
    if z > (KEEP_AT_ONCE if n == 1 else KEEP):
        return estimate.ruling("keep", f"{estimate.words} {evidence}", on_keep)
    if z >= DROP and n < MAX_MEASUREMENTS:
        return BEST if len(bests) == 1 else CANDIDATE
    if removes_code:
        if estimate.no_worse(memory):
            return estimate.simplified(evidence, on_keep)
        if n < MAX_MEASUREMENTS and estimate.could_be_no_worse(memory, seen * math.sqrt(1 / max(len(best), 2) + 0.5)):
            return BEST if len(bests) == 1 else CANDIDATE
    on_drop = {**memory, "best": bests[-KEPT_VALUES:], "pooled": _pool(memory["pooled"], candidate)}
    return estimate.dropped(evidence, on_drop)


def _pool(pooled: Sequence[float], merits: Sequence[float]) -> list[float]:
    """Add the repeats of one version to a sum of squares and its degrees of freedom."""
    mean = fmean(merits)
    return [pooled[0] + sum((merit - mean) * (merit - mean) for merit in merits), pooled[1] + len(merits) - 1]
