"""`margin`: keep a median of N runs that beats the best's by more than the range of the baseline's runs."""

import math
from collections.abc import Sequence
from statistics import median

from keepgain.referee.records import CANDIDATE, Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale
from keepgain.referee.verdicts import Estimate

N = 5
_ABBA = (Ask(("best", "candidate")), Ask(("candidate", "best")))
_MEDIANS_ERROR = 1.2 * math.sqrt(2 / N)
"""The standard error of a difference of two medians of N, in standard deviations of one measurement."""


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    middle, extent = median(values), max(values) - min(values)
    fraction = min(values) > 0 or max(values) < 0
    return {"best": [middle], "margin": extent / abs(middle) if fraction else extent, "fraction": fraction}


def decide(calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool) -> Ask | RuleDecision:
    if len(rounds) < N:
        return CANDIDATE
    best, margin = memory["best"][0], memory["margin"]
    value = median(each.candidate[0] for each in rounds[:N])
    gain = _gain(calibration, memory, best, value)
    error = calibration.noise * _MEDIANS_ERROR
    estimate = Estimate.between(calibration, best, value, error)
    better, reason = gain > margin, f"gain {_shown(memory, gain)} vs margin {_shown(memory, margin)}"
    if margin / 2 < gain <= margin:
        if len(rounds) < 2 * N:
            return _ABBA[(len(rounds) - N) % 2]
        fresh_best = median(each.best[0] for each in rounds[N:])
        fresh = median(each.candidate[0] for each in rounds[N:])
        fresh_gain = _gain(calibration, memory, fresh_best, fresh)
        estimate, better = Estimate.between(calibration, fresh_best, fresh, error), fresh_gain > margin / 2
        reason = (
            f"borderline: fresh best {fresh_best:g} (was {best:g}), fresh cand {fresh:g} (was {value:g}), "
            f"gain {_shown(memory, fresh_gain)} vs m/2 {_shown(memory, margin / 2)}"
        )
    on_keep = {**memory, "best": [estimate.score]}
    if better:
        return estimate.decision("keep", reason, on_keep)
    if removes_code and estimate.no_worse(memory) and (calibration.stated or gain >= 0):
        return estimate.simplified(f"in the median of {N}", on_keep)
    return estimate.decision("discard" if gain < 0 else "noise", reason, memory)


def _gain(calibration: Calibration, memory: Memory, best: float, value: float) -> float:
    """In the margin's own terms: a fraction of the best, unless the baseline's runs touch zero."""
    difference = value - best if calibration.direction == "higher" else best - value
    return difference / abs(best or calibration.score) if memory["fraction"] else difference


def _shown(memory: Memory, amount: float) -> str:
    return f"{amount:.2%}" if memory["fraction"] else f"{amount:g}"
