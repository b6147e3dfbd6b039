"""The verdict on one candidate of a command study, under whichever rule is in force."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from keepgain.referee import exact, margin, sequential, single, thrifty
from keepgain.referee.records import Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale


class CommandRule(Protocol):
    def first_memory(self, scale: Scale, values: Sequence[float]) -> Memory: ...

    def decide(
        self, calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool
    ) -> Ask | RuleDecision: ...


RULES: dict[str, CommandRule] = {
    "sequential": sequential,
    "thrifty": thrifty,
    "exact": exact,
    "margin": margin,
    "single": single,
}


def rule_in_force(calibration: Calibration, memory: Memory) -> str:
    """The calibration's rule, unless `exact` has fallen back to a noisy one."""
    return str(memory.get("rule", calibration.rule))


def decide(
    calibration: Calibration, memory: Memory, rounds: Sequence[Round], *, removes_code: bool
) -> Ask | RuleDecision:
    """The next measurements to take, or the verdict. `rounds` holds one entry for each earlier `Ask`."""
    rule = rule_in_force(calibration, memory)
    if rule == "exact" and len(set(repeats := exact.repeats(rounds))) > 1:
        return _fall_back(calibration, memory, rounds, removes_code, repeats)
    return RULES[rule].decide(calibration, memory, rounds, removes_code)


def _fall_back(
    calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool, repeats: list[float]
) -> Ask | RuleDecision:
    rule = "sequential" if calibration.cheap else "thrifty"
    scale = Scale.of(calibration, [*memory["best"], *repeats])
    fallen = {**memory, **RULES[rule].first_memory(scale, memory["best"]), "rule": rule}
    if rule == "sequential":  # It takes its noise from memory; thrifty finds the repeats in the rounds.
        fallen["residuals"] = sequential.first_memory(scale, repeats)["residuals"]
    answer = RULES[rule].decide(calibration, fallen, rounds, removes_code)
    if isinstance(answer, Ask):
        return answer
    return replace(answer, reason=f"{answer.reason}; its repeats differed, so the rule is now {rule}")
