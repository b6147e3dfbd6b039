"""What a comparison, or the evaluation of one version, found."""

from dataclasses import dataclass, field
from typing import Literal

from keepgain.compare.versions import Version
from keepgain.referee.cases import Interval
from keepgain.store.files import Json
from keepgain.store.state import RunState

Verdict = Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Scored:
    version: Version
    score: Interval
    values: list[float] = field(default_factory=list)
    """A command's measurements, in the order that they were taken."""
    usd_per_case: float | None = None
    """What the target's answer costs, at list prices."""


@dataclass(frozen=True)
class Part:
    """A member of a suite, or a secondary metric."""

    name: str
    unit: str
    values: list[float]
    """Its typical value in each version."""
    gain: Interval | None = None


@dataclass(frozen=True)
class CaseRow:
    id: str
    input: str
    expected: str
    answers: list[str]
    scores: list[float]
    """Of each version."""


@dataclass(frozen=True)
class Result:
    state: RunState
    """Its terms say how to word the numbers."""
    scored: list[Scored]
    count: int
    noun: Literal["pair", "run", "case"]
    gain: Interval | None = None
    """B's over A, and positive when better. None for one version."""
    objection: str = ""
    """What makes B worse whatever its gain: a check that it fails, a limit that it passes, or a must-have."""
    decisive: bool = True
    """Whether there is enough evidence for the interval to mean anything."""
    parts: list[Part] = field(default_factory=list)
    cases: list[CaseRow] = field(default_factory=list)
    """Those whose score differs between the versions; for one version, those that it does not pass."""
    notes: list[str] = field(default_factory=list)
    spend: Json | None = None
    receipts: str | None = None

    @property
    def verdict(self) -> Verdict:
        if self.objection:
            return "worse"
        if self.gain is None or not self.decisive:
            return "unclear"
        return "better" if self.gain.low > 0 else "worse" if self.gain.high < 0 else "unclear"

    def loses_more_than(self, amount: float) -> bool:
        """Whether B is shown to be worse, by more than this on the scale of the gain."""
        return bool(self.objection or (self.verdict == "worse" and self.gain and self.gain.high < -amount))
