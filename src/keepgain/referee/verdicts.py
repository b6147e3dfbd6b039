"""What every rule does with its estimate: the decision, and the simplicity policy."""

import math
from dataclasses import dataclass

from keepgain.referee.records import Calibration, Memory, RuleDecision, Verdict
from keepgain.referee.scale import Scale, change

Z = 1.96


@dataclass(frozen=True, slots=True)
class Estimate:
    """The candidate against the best."""

    calibration: Calibration
    scale: Scale
    score: float
    effect: float
    error: float | None
    """The standard error of `effect`; None if the rule has none."""

    @classmethod
    def between(cls, calibration: Calibration, best: float, value: float, error: float | None) -> "Estimate":
        """From one value for each version."""
        scale = Scale.of(calibration, (best, value))
        return cls(calibration, scale, value, scale.merit(value) - scale.merit(best), error)

    @property
    def gain(self) -> float:
        return self.scale.gain(self.effect)

    @property
    def summary(self) -> str:
        return change(self.calibration, self.gain)

    @property
    def looks_worse(self) -> bool:
        return self.effect + Z * (self.error or 0) < 0

    def decision(self, verdict: Verdict, reason: str, memory: Memory, *, simpler: bool = False) -> RuleDecision:
        low = high = None
        if self.error is not None:
            low, high = (self.scale.gain(self.effect + z * self.error) for z in (-Z, Z))
        return RuleDecision(verdict, reason, self.score, self.gain, low, high, simpler, memory)

    def dropped(self, evidence: str, memory: Memory) -> RuleDecision:
        """`discard` if its range lies below zero, else `noise`. The reason agrees with that range."""
        if self.looks_worse:
            return self.decision("discard", f"{self.summary} {evidence}", memory)
        if self.effect - Z * (self.error or 0) > 0:
            return self.decision("noise", f"{self.summary} {evidence}, but a keep takes more evidence", memory)
        return self.decision("noise", f"not shown to be better: {self.summary} {evidence}", memory)

    def no_worse(self, memory: Memory) -> bool:
        """Whether this loss and those of all earlier simplifications are shown to fit in half of `min_gain`."""
        return self._fits(*self._losses(memory, self.effect, self.error))

    def could_be_no_worse(self, memory: Memory, final_error: float) -> bool:
        """Whether more measurements, which would bring the standard error down to `final_error`, may yet show that."""
        return self._fits(*self._losses(memory, self.effect + 1.5 * (self.error or 0.0), final_error))

    def simplified(self, evidence: str, memory: Memory) -> RuleDecision:
        memory = {**memory, "lost": list(self._losses(memory, self.effect, self.error))}
        price = "at a loss that simpler code is allowed" if self.looks_worse else "and is no worse"
        return self.decision("keep", f"removes code {price}: {self.summary} {evidence}", memory, simpler=True)

    def _fits(self, lost: float, variance: float) -> bool:
        allowed = -self.scale.effect(-self.calibration.min_gain / 2)
        return lost + Z * math.sqrt(variance) <= allowed * (1 + 1e-9)

    @staticmethod
    def _losses(memory: Memory, effect: float, error: float | None) -> tuple[float, float]:
        # A lucky simplification earns no credit for the next to spend.
        lost, variance = memory.get("lost", (0.0, 0.0))
        return lost + max(0.0, -effect), variance + (error or 0.0) * (error or 0.0)
