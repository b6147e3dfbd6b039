"""`thrifty`: settle clear cases in one measurement and repeat only the borderline, for measurements that are dear.

It proves nothing: proof of every keep would cost most of the gain, and the confirmation supplies it for the sum. Nor
does it spend measurements on the best. It tracks the best's level from what it sees anyway: a winner's score less its
likely luck, nudged by the near ties that follow.
"""

import math
from collections.abc import Sequence

from keepgain.referee.records import BEST, CANDIDATE, Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale, noise_floor
from keepgain.referee.verdicts import Estimate
from keepgain.wording import plural

# Thresholds on the candidate's lead over the level, in standard errors.
KEEP_AT_ONCE = 1.95
REPEAT = 1.1
KEEP = 1.25
LUCK = 0.9
"""A winner that leads by z standard errors owes about LUCK / z of one to luck."""
TIE_CENTRE, TIE_REACH = -0.6, 2.8
"""Changes that do little tend to do slight harm. A dropped one within reach of this centre is a near tie."""
TIE_WEIGHT = 0.25
"""How much of a measurement of the best a near tie is worth."""
MAX_WEIGHT = 10.0
"""The level never rests on more measurements than this, so it can follow a machine that drifts."""
KEPT_VALUES = 12


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    return {"best": list(values[-KEPT_VALUES:]), "level": [_mean(values), len(values)], "pooled": [0.0, 0]}


def decide(calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool) -> Ask | RuleDecision:
    candidates = [value for each in rounds for value in each.candidate]
    if not candidates:
        return CANDIDATE
    bests = [*memory["best"], *(value for each in rounds for value in each.best)]
    level, weight = memory["level"]
    scale = Scale.of(calibration, (level, *bests, *candidates))
    best, candidate = list(map(scale.merit, bests)), list(map(scale.merit, candidates))
    without_best, without_candidate = _pool(memory["pooled"], candidate), _pool(memory["pooled"], best)
    squares, freedom = _pool(without_candidate, candidate)
    seen = max(math.sqrt(squares / max(freedom, 1)), calibration.tick / 2)

    n, mean = len(candidates), _mean(candidate)
    estimate = Estimate(
        calibration, scale, _mean(candidates), mean - _mean(best), seen * math.sqrt(1 / len(best) + 1 / n)
    )
    error = max(seen, noise_floor(calibration)) * math.sqrt(1 / weight + 1 / n)
    z = (mean - scale.merit(level)) / error
    evidence = f"in {plural(n, 'measurement')}"

    # Near ties can drag the level down, so a winner must also beat what the best itself scored.
    if estimate.effect > 0 and z > (KEEP_AT_ONCE if n == 1 else KEEP):
        luck = LUCK / z * error * weight / (weight + n)
        kept = {"best": candidates, "level": [scale.value(mean - luck), n], "pooled": without_candidate}
        return estimate.decision("keep", f"{estimate.summary} {evidence}", memory | kept)
    if n == 1 and z >= REPEAT:
        return CANDIDATE
    if removes_code:
        if estimate.no_worse(memory):
            kept = {"best": candidates, "level": [estimate.score, n], "pooled": without_candidate}
            return estimate.simplified(evidence, memory | kept)
        if min(n, len(best)) == 1 and estimate.could_be_no_worse(memory, seen * math.sqrt(1 / max(len(best), 2) + 0.5)):
            return CANDIDATE if n == 1 else BEST
    if abs(z - TIE_CENTRE) < TIE_REACH:
        weight += TIE_WEIGHT
        level = scale.value(scale.merit(level) + TIE_WEIGHT / weight * (z - TIE_CENTRE) * error)
    stays = {"best": bests[-KEPT_VALUES:], "level": [level, min(weight, MAX_WEIGHT)], "pooled": without_best}
    return estimate.dropped(evidence, memory | stays)


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


def _pool(pooled: Sequence[float], merits: Sequence[float]) -> Sequence[float]:
    """Add the repeats of one version to a sum of squares and its degrees of freedom."""
    if len(merits) == 1:
        return pooled
    mean = _mean(merits)
    return [pooled[0] + sum((merit - mean) * (merit - mean) for merit in merits), pooled[1] + len(merits) - 1]
