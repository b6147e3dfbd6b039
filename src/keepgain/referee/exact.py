"""`exact`: one measurement, and one more before a keep, for numbers that repeat to the last digit."""

from collections.abc import Sequence
from dataclasses import replace

from keepgain.referee.records import CANDIDATE, Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale, shown
from keepgain.referee.verdicts import Estimate


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    return {"best": [values[0]]}


def repeats(rounds: Sequence[Round]) -> list[float]:
    """The candidate's first two values. If they differ, the number is not exact after all."""
    return [value for each in rounds[:2] for value in each.candidate]


def decide(calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool) -> Ask | RuleDecision:
    values = repeats(rounds)
    if not values:
        return CANDIDATE
    best, value = memory["best"][0], values[0]
    if calibration.negligible:
        calibration = replace(calibration, min_gain=calibration.negligible, stated=True)
    estimate = Estimate.between(calibration, best, value, 0.0)
    # Where there is no threshold, every gain counts, and no loss is allowed.
    worthwhile = estimate.gain > 0 and (not calibration.stated or estimate.gain >= calibration.min_gain * (1 - 1e-9))
    simpler = removes_code and (estimate.no_worse(memory) if calibration.stated else estimate.gain >= 0)
    if (worthwhile or simpler) and len(values) < 2:
        return CANDIDATE
    if worthwhile:
        return estimate.decision("keep", f"{estimate.summary}, twice", {**memory, "best": [value]})
    if simpler:
        return estimate.simplified("in 2 measurements", {**memory, "best": [value]})
    if estimate.gain > 0 or 0 < -estimate.gain < calibration.negligible:
        under = f"which is under min_gain ({shown(calibration, calibration.min_gain)})"
        why = "but an added comment can move a count as much" if calibration.negligible else under
        return estimate.decision("noise", f"{estimate.summary}, {why}", memory)
    return estimate.decision("discard" if estimate.gain else "noise", estimate.summary, memory)
