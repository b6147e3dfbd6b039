"""What goes into the referee, and what comes out."""

from dataclasses import dataclass
from typing import Any, Literal

Memory = dict[str, Any]
"""Small, bounded JSON that one experiment leaves for the next."""
Side = Literal["best", "candidate"]
Verdict = Literal["keep", "noise", "discard"]


@dataclass(frozen=True)
class Calibration:
    """What the baseline's measurements settled for the whole run. Every field is JSON."""

    rule: str
    why: str
    """Why this rule, as a clause."""
    direction: str
    relative: bool
    """Gains, `min_gain`, `noise` and `tick` are fractions of the baseline; otherwise they are in the metric's unit."""
    min_gain: float
    stated: bool
    """The owner gave `min_gain`; otherwise it was derived from the noise."""
    noise: float
    """The standard deviation of one measurement."""
    tick: float
    """The step in which the number moves, if it is coarse enough to show; else 0."""
    cheap: bool
    statistic: str
    score: float
    """The typical baseline."""
    warnings: list[str]
    memory: Memory
    negligible: float = 0.0
    """Without a stated `min_gain`, `exact` takes a smaller change than this for none. 0 in rule version 1."""
    if_noisy: str = "sequential"
    """The rule that takes over from `exact` where measuring is cheap, if repeats turn out to differ."""


@dataclass(frozen=True, slots=True)
class Round:
    """The values that one `Ask` produced."""

    best: tuple[float, ...] = ()
    candidate: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Ask:
    """Measurements to take back to back. They share a seed, which no other `Ask` has."""

    sides: tuple[Side, ...]
    shuffle: bool = False
    """Take them in random order."""


@dataclass(frozen=True, slots=True)
class RuleDecision:
    """A verdict. Gains are against the best, and positive when better."""

    verdict: Verdict
    reason: str
    score: float
    gain: float
    low: float | None
    high: float | None
    """A rough 95% range. The search stops when it likes what it sees, so only the confirmation's range is a claim."""
    simpler: bool
    memory: Memory
    probability: float | None = None
    """That the candidate is better, under a rule that works it out."""
    held: float | None = None
    """In a second look: the probability that the keep which this candidate takes back is a gain."""


PAIR = Ask(("best", "candidate"), shuffle=True)
BEST = Ask(("best",))
CANDIDATE = Ask(("candidate",))
