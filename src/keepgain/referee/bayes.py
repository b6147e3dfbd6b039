"""`bayes`: spend cheap measurements where the expected gain is, and keep what is very probably better.

After each round it works out the expected cost of a verdict now: the gain that a drop would forgo, or the loss that a
keep would let in. It measures on while that exceeds the price of the measurements. The price is set so that
experiments take their `effort` on average: a clear case takes a few measurements, and a doubtful one gets the rest.

It proves no keep. The confirmation carries the claim.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from keepgain.referee import machine
from keepgain.referee.belief import FIRST_TALLY, Belief, believe
from keepgain.referee.machine import Comparison
from keepgain.referee.records import CANDIDATE, PAIR, Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale, shown
from keepgain.referee.verdicts import Estimate, Z
from keepgain.wording import plural

USUAL_EFFECT = 0.02
"""The size of a usual change to a real program's speed."""
USUAL_EFFORT = 25.0
KEEP = 0.72
"""A keep is better with at least this probability."""
SURE = 0.9
"""A keep that is less sure than this is looked at again before the confirmation."""
PRICE = 0.065
"""A verdict may cost this share of the error that a usual trial ends with, and more after a longer trial."""
PATIENCE = 0.7
CLUTTER = 0.22
"""What a keep that is no gain costs, as a share of the run's usual keep. So a run of small gains takes more chances."""
KEEPS_REMEMBERED = 8
LONGEST = 8
"""No trial takes more than this many times the measurements of a usual one."""
NEARLY = 0.75
"""The share of `min_gain` that an estimate must reach. At 1, half of the gains of just that size would be lost."""
PAIRS_TO_DROP, PAIRS_TO_KEEP, PAIRS_TO_SIMPLIFY = 2, 4, 5


@dataclass(frozen=True, slots=True)
class Trial:
    """What the rule is told of one candidate, besides its measurements."""

    usual: float = USUAL_EFFORT
    """About how many measurements a trial can have just now."""
    earlier: tuple[float, float, float] | None = None
    """In a second look, the candidate takes a keep back. This is that keep's gain, with its range."""


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    return machine.first_memory(scale, values) | {"tally": list(FIRST_TALLY), "kept": []}


def decide(
    calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool, trial: Trial | None = None
) -> Ask | RuleDecision:
    trial = trial or Trial()
    pairs = sum(bool(each.best) for each in rounds)
    if pairs < PAIRS_TO_DROP:
        return PAIR
    seen = Comparison(calibration, memory, rounds, in_pairs=trial.earlier is not None)
    estimate = Estimate(calibration, seen.scale, seen.score, seen.effect, seen.error)
    clutter = CLUTTER * median([_usual_effect(calibration), *memory["kept"]])
    effort = _Effort(len(rounds) + pairs, trial.usual, 2 * seen.noise / math.sqrt(trial.usual), clutter)
    evidence = f"in {plural(pairs, 'pair') if pairs == len(rounds) else plural(effort.spent, 'measurement')}"
    if trial.earlier:
        return _look_again(estimate, seen, memory, effort, evidence, trial.earlier)

    least = seen.scale.effect(calibration.min_gain) if calibration.stated else 0.0
    belief = believe(seen.effect, seen.error, _usual_effect(calibration), memory["tally"], NEARLY * least)
    worthwhile = effort.favours(belief) and seen.effect + Z * seen.error >= least * (1 - 1e-9)
    if effort.goes_on(belief, keeping=worthwhile) or (worthwhile and seen.pairs < PAIRS_TO_KEEP and effort.is_left):
        return PAIR if seen.needs_best or (worthwhile and seen.pairs < PAIRS_TO_KEEP) else CANDIDATE

    tally = {"tally": belief.added_to(memory["tally"])}
    if worthwhile:
        tally["kept"] = [*memory["kept"], belief.mean][-KEEPS_REMEMBERED:]
        reason = f"{estimate.summary} {evidence}; {_percent(belief.better)} sure"
        return replace(estimate.decision("keep", reason, seen.memory(belief.mean) | tally), probability=belief.better)
    # The allowance for simplifications follows the noise, unless the owner set it. It must not cost a likely gain.
    if removes_code and (calibration.stated or belief.worse < 0.5):
        if seen.pairs >= PAIRS_TO_SIMPLIFY and estimate.no_worse(memory):
            return replace(estimate.simplified(evidence, seen.memory(belief.mean) | tally), probability=belief.better)
        if effort.is_left and estimate.could_be_no_worse(memory, effort.least_error):
            return PAIR
    if calibration.stated and belief.better >= SURE and estimate.gain < calibration.min_gain:
        reason = f"{estimate.summary} {evidence}, which is under min_gain ({shown(calibration, calibration.min_gain)})"
        dropped = estimate.decision("noise", reason, seen.memory() | tally)
    else:
        odds = f"; {_percent(belief.better)} likely to be a gain" if estimate.effect > 0 else ""
        dropped = estimate.dropped(evidence + odds, seen.memory() | tally)
    return replace(dropped, probability=belief.better)


@dataclass(frozen=True, slots=True)
class _Effort:
    """Weighs a trial's measurements against what a wrong verdict would cost."""

    spent: int
    usual: float
    error: float
    """The standard error that a usual trial ends with."""
    clutter: float
    """The cost of a keep that is no gain."""

    @property
    def is_left(self) -> bool:
        return self.spent < max(LONGEST * self.usual, 4 * PAIRS_TO_SIMPLIFY)

    @property
    def least_error(self) -> float:
        return self.error / math.sqrt(LONGEST)

    def favours(self, belief: Belief) -> bool:
        return belief.better >= KEEP and self._cost_of_keeping(belief) < belief.upside

    def goes_on(self, belief: Belief, *, keeping: bool) -> bool:
        cost = self._cost_of_keeping(belief) if keeping else belief.upside
        return self.is_left and cost > PRICE * self.error * (self.spent / self.usual) ** PATIENCE

    def _cost_of_keeping(self, belief: Belief) -> float:
        return belief.downside + self.clutter * (1 - belief.better)


def _look_again(
    estimate: Estimate,
    seen: Comparison,
    memory: Memory,
    effort: _Effort,
    evidence: str,
    earlier: tuple[float, float, float],
) -> Ask | RuleDecision:
    """Judge a keep on both of its trials. To keep this candidate is to take that one back."""
    first, low, high = map(seen.scale.effect, earlier)
    old, new = 1 / max((high - low) / (2 * Z), seen.error / 100) ** 2, 1 / seen.error**2
    effect, error = (old * first - new * seen.effect) / (old + new), 1 / math.sqrt(old + new)
    belief = believe(effect, error, _usual_effect(estimate.calibration), memory["tally"])
    holds = effort.favours(belief)
    settled = belief.better >= SURE if holds else not effort.goes_on(belief, keeping=False)
    if (seen.pairs < PAIRS_TO_KEEP and effort.is_left) or (not settled and effort.spent < effort.usual):
        return PAIR
    found = f"without it, {estimate.summary} {evidence}; over both looks, {_percent(belief.better)} sure of its gain"
    if holds:
        decision = estimate.decision(
            "discard" if estimate.looks_worse else "noise", f"the keep holds: {found}", seen.memory()
        )
    else:
        decision = estimate.decision("keep", f"the keep does not hold: {found}", seen.memory(seen.effect))
    return replace(decision, probability=belief.worse, held=belief.better)


def _usual_effect(calibration: Calibration) -> float:
    """Where gains are no fractions, the owner's `min_gain` or the noise gives the only scale."""
    if not calibration.relative:
        return calibration.min_gain
    return max(USUAL_EFFECT, calibration.min_gain) if calibration.stated else USUAL_EFFECT


def _percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else f"{math.floor(100 * probability)}%"
