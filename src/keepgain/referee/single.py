"""`single`: one measurement; keep what is better, and drop what is the same or worse."""

from collections.abc import Sequence

from keepgain.referee.records import CANDIDATE, Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale
from keepgain.referee.verdicts import Estimate


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    return {"best": [values[0]]}


def decide(calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool) -> Ask | RuleDecision:
    if not rounds:
        return CANDIDATE
    best, value = memory["best"][0], rounds[0].candidate[0]
    estimate = Estimate.between(calibration, best, value, None)
    if estimate.effect > 0:
        return estimate.decision("keep", f"{estimate.summary} in 1 measurement", {**memory, "best": [value]})
    if removes_code and value == best:
        return estimate.simplified("in 1 measurement", memory)
    return estimate.decision("discard", f"{estimate.summary} in 1 measurement", memory)
