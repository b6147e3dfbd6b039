"""`bayes`: spend cheap measurements where the expected gain is, and keep what is very probably better.

After each round it works out the expected cost of a verdict now: the gain that a drop would forgo, or the loss that a
keep would let in. It measures on while that exceeds the price of the measurements. The price is set so that
experiments take their `effort` on average: a clear case takes a few measurements, and a doubtful one gets the rest.

It proves no keep. The confirmation carries the claim.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from keepgain.referee import machine
from keepgain.referee.belief import FIRST_TALLY, Belief, believe
from keepgain.referee.machine import Comparison
from keepgain.referee.records import CANDIDATE, PAIR, Ask, Calibration, Memory, Round, RuleDecision, Verdict
from keepgain.referee.scale import Scale, shown
from keepgain.referee.verdicts import Estimate, Z
from keepgain.wording import percent, plural

USUAL_EFFECT = 0.02
"""The size of a usual change to a real program's speed."""
USUAL_EFFORT = 25.0
LEAST_ODDS, MOST_ODDS = 1.25, 30.0
"""A keep is better at odds between these. A run whose keeps are all small takes chances, since that is where its gain
is. One with large keeps has no need to, and under large errors a chance costs too much."""
SMALL_KEEP, SMALL_ERROR, STEEPNESS = 1.85, 1.0, 3.5
"""The odds rise, by this power, once the run's mean keep or a usual trial's error is over so many usual effects."""
SURE = 0.95
"""A keep that is less sure than this is looked at again before the confirmation."""
PRICE, PATIENCE = 0.065, 0.7
"""After a trial of the usual length, a verdict may cost `PRICE` times its error. That grows with the length, by the
power `PATIENCE`."""
CLUTTER = 0.15
"""What a keep that is no gain costs, in usual effects."""
LONGEST = 6
"""No trial takes more than this many times the measurements of a usual one."""
NEARLY = 0.75
"""The share of `min_gain` that an estimate must reach. At 1, half of the gains of just that size would be lost."""
PAIRS_TO_DROP, PAIRS_TO_KEEP, PAIRS_TO_SIMPLIFY = 2, 4, 5
_SHORT, _STRIDE = 12, 3
"""One more round changes little in a trial that is no longer short, so it is weighed only every so many."""
_LARGEST_KEEP = 10.0
"""In the run's mean, a keep counts as at most so many usual effects."""
_LARGE_GAIN = 10.0
"""A drop that leaves room for a gain of so many usual effects says that it was too noisy to tell."""


@dataclass(frozen=True, slots=True)
class Trial:
    """What the rule is told of one candidate, besides its measurements."""

    usual: float = USUAL_EFFORT
    """About how many measurements a trial can have just now."""
    earlier: tuple[float, float, float] | None = None
    """In a second look, the candidate takes a keep back. This is that keep's gain, with its range."""
    effort: float | None = None
    """In a second look, the run's mean number of measurements for an experiment."""


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    return machine.first_memory(scale, values) | {"tally": list(FIRST_TALLY), "kept": [0.0, 0], "needed": SURE}


def decide(
    calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool, trial: Trial | None = None
) -> Ask | RuleDecision:
    if sum(bool(each.best) for each in rounds) < PAIRS_TO_DROP:
        return PAIR
    if len(rounds) > _SHORT and len(rounds) % _STRIDE:
        return PAIR if rounds[-1].best else CANDIDATE
    trial = trial or Trial()
    weighing = _Weighing(calibration, memory, rounds, trial)
    return weighing.second_look(trial.earlier, trial.effort) if trial.earlier else weighing.first_look(removes_code)


class _Weighing:
    """A trial as it stands: its estimate, and what a verdict now would cost beside measuring on."""

    def __init__(self, calibration: Calibration, memory: Memory, rounds: Sequence[Round], trial: Trial) -> None:
        self.calibration, self.memory, self.usual = calibration, memory, trial.usual
        self.seen = seen = Comparison(calibration, memory, rounds, in_pairs=trial.earlier is not None)
        self.estimate = Estimate(calibration, seen.scale, seen.score, seen.effect, seen.error)
        pairs = sum(bool(each.best) for each in rounds)
        self.spent = len(rounds) + pairs
        self.evidence = f"in {plural(pairs, 'pair') if pairs == len(rounds) else plural(self.spent, 'measurement')}"
        self.may_go_on = self.spent < max(LONGEST * self.usual, 4 * PAIRS_TO_SIMPLIFY)
        self.usual_effect = _usual_effect(calibration)
        self.usual_error = 2 * seen.noise / math.sqrt(self.usual)
        """The standard error that a usual trial ends with."""
        self.least = seen.scale.effect(calibration.min_gain) if calibration.stated else 0.0
        """The smallest effect that the owner wants."""

    def first_look(self, removes_code: bool) -> Ask | RuleDecision:
        seen, estimate, stated = self.seen, self.estimate, self.calibration.stated
        belief = self._belief(seen.effect, seen.error)
        total, keeps = self.memory["kept"]
        needed = _needed(total, keeps, self.usual_error / self.usual_effect)
        worthwhile = self._favours(belief, needed, seen.effect + Z * seen.error)
        if self.may_go_on and worthwhile and seen.pairs < PAIRS_TO_KEEP:
            return PAIR
        if self.may_go_on and self._is_worth_measuring(belief, keeping=worthwhile):
            return PAIR if seen.needs_best else CANDIDATE

        learned = {"tally": belief.added_to(self.memory["tally"]), "needed": needed}
        # The allowance for simplifications follows the noise, unless the owner set it. It must not cost a likely gain.
        may_simplify = removes_code and (stated or belief.worse < 0.5)
        if worthwhile:
            learned["kept"] = [total + min(belief.mean / self.usual_effect, _LARGEST_KEEP), keeps + 1]
            reason = f"{estimate.summary} {self.evidence}; {percent(belief.better)} sure"
            decision = estimate.decision("keep", reason, seen.memory(belief.mean) | learned)
        elif may_simplify and seen.pairs >= PAIRS_TO_SIMPLIFY and estimate.no_worse(self.memory):
            decision = estimate.simplified(self.evidence, seen.memory(belief.mean) | learned)
        elif may_simplify and self.may_go_on and self._could_be_no_worse():
            return PAIR
        else:
            decision = self._dropped(belief, needed, seen.memory() | learned)
        return replace(decision, probability=belief.better)

    def second_look(self, earlier: tuple[float, float, float], effort: float | None) -> Ask | RuleDecision:
        """Judge a keep on both of its trials. To keep this candidate is to take that one back."""
        seen, estimate = self.seen, self.estimate
        first, low, high = map(seen.scale.effect, earlier)
        old, new = 1 / max((high - low) / (2 * Z), seen.error / 100) ** 2, 1 / seen.error**2
        effect, error = (old * first - new * seen.effect) / (old + new), 1 / math.sqrt(old + new)
        belief, needed = self._belief(effect, error), min(self.memory["needed"], SURE)
        if effort:
            # The last experiment's bar is higher if it was short of measurements, which says nothing of this keep.
            total, keeps = self.memory["kept"]
            needed = min(needed, _needed(total, keeps, 2 * seen.noise / math.sqrt(effort) / self.usual_effect))
        holds = self._favours(belief, needed, effect + Z * error)
        in_doubt = belief.better < SURE if holds else self._is_worth_measuring(belief, keeping=False)
        if (self.may_go_on and seen.pairs < PAIRS_TO_KEEP) or (in_doubt and self.spent < self.usual):
            return PAIR

        found = f"without it, {estimate.summary} {self.evidence}; over both looks, {percent(belief.better)} sure"
        if holds:
            verdict: Verdict = "discard" if estimate.looks_worse else "noise"
            decision = estimate.decision(verdict, f"the keep holds: {found}", seen.memory())
        else:
            reason = f"the keep does not hold: {found}{self._shortfall(belief, needed)}"
            decision = estimate.decision("keep", reason, seen.memory(seen.effect))
        return replace(decision, probability=belief.worse, held=belief.better)

    def _belief(self, effect: float, error: float) -> Belief:
        return believe(effect, error, self.usual_effect, self.memory["tally"], NEARLY * self.least)

    def _shortfall(self, belief: Belief, needed: float) -> str:
        """Why a change goes though it is probably a gain."""
        if belief.better <= 0.5:
            return ""
        if belief.better < needed:
            looks_equal = percent(belief.better) == percent(needed)
            return (
                ", just under what this run asks for" if looks_equal else f", where this run asks for {percent(needed)}"
            )
        return f", but under min_gain ({shown(self.calibration, self.calibration.min_gain)})" if self.least else ""

    def _dropped(self, belief: Belief, needed: float, memory: Memory) -> RuleDecision:
        calibration, estimate = self.calibration, self.estimate
        if calibration.stated and belief.better >= SURE and estimate.gain < calibration.min_gain:
            under = f"which is under min_gain ({shown(calibration, calibration.min_gain)})"
            return estimate.decision("noise", f"{estimate.summary} {self.evidence}, {under}", memory)
        odds = f" ({percent(belief.better)} likely a gain)" if estimate.effect > 0 else ""
        dropped, found = estimate.dropped(self.evidence + odds, memory), f"{estimate.summary} {self.evidence}"
        low, high = (estimate.effect + z * self.seen.error for z in (-Z, Z))
        if low > 0 and belief.better < needed:
            # The range rests on the measurements alone, while the verdict also weighs how changes usually turn out.
            sure = f"it is only {percent(belief.better)} sure{self._shortfall(belief, needed)}"
            return replace(dropped, reason=f"{found}, but most changes gain little or nothing, so {sure}")
        if low <= 0 and high >= _LARGE_GAIN * self.usual_effect:
            gave_up = "It may be a gain, but at this noise more measuring was not worth its time"
            return replace(dropped, reason=f"too noisy to tell: {found}. {gave_up}")
        return dropped

    def _favours(self, belief: Belief, needed: float, high: float) -> bool:
        """Whether a change is worth having. `high` is the upper end of its effect's range."""
        large_enough = high >= self.least * (1 - 1e-9)
        return large_enough and belief.better >= needed and self._cost_of_keeping(belief) < belief.upside

    def _is_worth_measuring(self, belief: Belief, *, keeping: bool) -> bool:
        cost = self._cost_of_keeping(belief) if keeping else belief.upside
        return cost > PRICE * self.usual_error * math.pow(self.spent / self.usual, PATIENCE)

    def _cost_of_keeping(self, belief: Belief) -> float:
        return belief.downside + CLUTTER * self.usual_effect * (1 - belief.better)

    def _could_be_no_worse(self) -> bool:
        return self.estimate.could_be_no_worse(self.memory, self.usual_error / math.sqrt(LONGEST))


def _needed(total: float, keeps: int, error: float) -> float:
    """How probable a gain must be, after so many `keeps` that gained this `total`. Sizes are in usual effects."""
    size = max((total + 2) / (keeps + 2) / SMALL_KEEP, error / SMALL_ERROR, 1.0)
    odds = min(LEAST_ODDS * math.pow(min(size, 10.0), STEEPNESS), MOST_ODDS)
    return odds / (1 + odds)


def _usual_effect(calibration: Calibration) -> float:
    """Where gains are no fractions, the owner's `min_gain` or the noise gives the only scale."""
    if not calibration.relative:
        return calibration.min_gain
    return max(USUAL_EFFECT, calibration.min_gain) if calibration.stated else USUAL_EFFECT
