"""The verdict on one candidate of a command study, under whichever rule is in force."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from keepgain.referee import bayes, exact, margin, sequential, single, thrifty
from keepgain.referee.records import Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale


class CommandRule(Protocol):
    def first_memory(self, scale: Scale, values: Sequence[float]) -> Memory: ...

    def decide(
        self, calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool
    ) -> Ask | RuleDecision: ...


RULES: dict[str, CommandRule] = {
    "bayes": bayes,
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
    calibration: Calibration,
    memory: Memory,
    rounds: Sequence[Round],
    *,
    removes_code: bool,
    trial: bayes.Trial | None = None,
) -> Ask | RuleDecision:
    """The next measurements to take, or the verdict. `rounds` holds one entry for each earlier `Ask`."""
    rule = rule_in_force(calibration, memory)
    if falls_back := rule == "exact" and len(set(exact.repeats(rounds))) > 1:
        memory = _fallen_back(calibration, memory, exact.repeats(rounds))
        rule = memory["rule"]
    if rule == "bayes":
        answer = bayes.decide(calibration, memory, rounds, removes_code, trial)
    else:
        answer = RULES[rule].decide(calibration, memory, rounds, removes_code)
    if isinstance(answer, Ask) or not falls_back:
        return answer
    return replace(answer, reason=f"{answer.reason}; its repeats differed, so the rule is now {rule}")


def _fallen_back(calibration: Calibration, memory: Memory, repeats: list[float]) -> Memory:
    """The memory of the rule that takes over from `exact`."""
    rule = calibration.if_noisy if calibration.cheap else "thrifty"
    scale = Scale.of(calibration, [*memory["best"], *repeats])
    fallen = {**memory, **RULES[rule].first_memory(scale, memory["best"]), "rule": rule}
    if rule == "sequential":  # It takes its noise from memory; the others find the repeats in the rounds.
        fallen["residuals"] = sequential.first_memory(scale, repeats)["residuals"]
    return fallen
