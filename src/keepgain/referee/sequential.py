"""`sequential`: bet on the sign of each paired difference, for measurements that are cheap.

If best and candidate do not differ, the random order makes each sign a fair coin whatever the noise, so the wealth of
any betting scheme reaches 1/ALPHA with probability at most ALPHA (Ville's inequality). The noise model only sets the
stakes and the moment to give up: getting it wrong costs measurements or gains, and never adds a false keep.
"""

import math
from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, median_low

from keepgain.referee.records import PAIR, Ask, Calibration, Memory, Round, RuleDecision
from keepgain.referee.scale import Scale, noise_floor, spread, typical
from keepgain.referee.verdicts import Estimate
from keepgain.wording import plural

ALPHA = 0.01
MAX_PAIRS = 30
FIRST_STAKE = 0.7
"""A lone difference may be a spike, so the first bet is never all in."""
FUTILE = -2.6
"""Give up when the log-likelihood ratio of the gain sought against none falls under this."""
SPIKE_WIDTH = 3.0
"""The scale of an outlier, in standard deviations of the ordinary noise."""
SPIKY = 0.04
"""One pair never ends a trial where more than this share of pairs hold a spike, or noise exceeds the gain sought."""
DOUBT = 5
"""The best's level is half trusted once it has been tested on this many values."""
STEADY = 2.5
"""The machine counts as steady while the best stays within this many standard errors of its level."""
LOSS_HANDICAP = 2.5
"""The log-likelihood that "it is a loss" gives up for choosing its own size, so that one spike does not end a trial."""
SIMPLER_PAIRS = 5
"""The fewest pairs that can show a simplification to be no worse."""
KEPT_RESIDUALS = 100
KEPT_LUCKS = 60
KEPT_VALUES = 24


@dataclass(frozen=True, slots=True)
class _Noise:
    """Of a paired difference: normal, but for a share of spikes with Cauchy tails."""

    deviation: float
    spikes: float

    def log_ratio(self, a: float, b: float) -> float:
        """How much likelier the residual `a` is than `b`."""
        return math.log(self._density(a)) - math.log(self._density(b))

    def _density(self, residual: float) -> float:
        z = min(abs(residual) / self.deviation, 1e100)
        spike = 1 / (math.pi * SPIKE_WIDTH * (1 + (z / SPIKE_WIDTH) ** 2))
        return (1 - self.spikes) * math.exp(-z * z / 2) / math.sqrt(math.tau) + self.spikes * spike


def first_memory(scale: Scale, values: Sequence[float]) -> Memory:
    merits = [scale.merit(value) for value in values]
    twos = [a - b for a, b in zip(merits[::2], merits[1::2], strict=False)]
    return {"best": list(values[-KEPT_VALUES:]), "residuals": twos[-KEPT_RESIDUALS:], "lucks": []}


def decide(calibration: Calibration, memory: Memory, rounds: Sequence[Round], removes_code: bool) -> Ask | RuleDecision:
    pairs = [(each.best[0], each.candidate[0]) for each in rounds if each.best and each.candidate]
    if not pairs:
        return PAIR
    bests, candidates = zip(*pairs, strict=True)
    scale = Scale.of(calibration, (*bests, *candidates, *memory["best"]))
    effects = [scale.merit(candidate) - scale.merit(best) for best, candidate in pairs]
    seen = max(spread(memory["residuals"]), calibration.tick / 2)
    noise = _noise(memory["residuals"], max(seen, noise_floor(calibration)))
    sought = scale.effect(calibration.min_gain)
    level = scale.merit(median(memory["best"]))
    lucks = [scale.merit(best) - level for best in bests]
    n = len(pairs)

    proven = _wealth(effects, sought, noise) >= 1 / ALPHA
    rough = noise.spikes > SPIKY or noise.deviation > 1.1 * sought
    hopeful = (n == 1 and rough) or _hope(effects, lucks, memory["lucks"], sought, noise) > FUTILE
    if not proven and hopeful and n < MAX_PAIRS:
        return PAIR

    residuals = [(a - b) / math.sqrt(2) for a, b in pairwise(effects)]
    scatter = max(seen, spread(residuals))
    estimate = Estimate(calibration, scale, median(candidates), typical(effects), scatter / math.sqrt(n))
    evidence = f"in {plural(n, 'pair')}"
    memory = memory | {
        "residuals": [*memory["residuals"], *residuals][-KEPT_RESIDUALS:],
        "lucks": [*memory["lucks"], *lucks][-KEPT_LUCKS:],
    }
    on_keep = {**memory, "best": list(candidates[-KEPT_VALUES:])}
    if proven:
        return estimate.decision("keep", f"{estimate.summary} {evidence}", on_keep)
    if removes_code:
        if n >= SIMPLER_PAIRS and estimate.no_worse(memory):
            return estimate.simplified(evidence, on_keep)
        if n < MAX_PAIRS and estimate.could_be_no_worse(memory, scatter / math.sqrt(MAX_PAIRS)):
            return PAIR
    return estimate.dropped(evidence, {**memory, "best": [*memory["best"], *bests][-KEPT_VALUES:]})


def _noise(residuals: Sequence[float], deviation: float) -> _Noise:
    spikes = sum(abs(residual) > 3 * deviation for residual in residuals)
    # One spike shows in two successive residuals.
    return _Noise(deviation, (spikes + 1) / 2 / (len(residuals) + 10))


def _wealth(effects: Sequence[float], sought: float, noise: _Noise) -> float:
    """Each bet sees the sizes so far, never its own sign, and stakes what the noise model favours.

    It is a bet on the gain sought, or on the typical size if that is larger: to a bet on 5%, a gain of 50% looks like
    a spike."""
    wealth = 1.0
    sizes: list[float] = []
    for effect in effects:
        insort(sizes, size := abs(effect))
        gain = max(sought, median_low(sizes))
        stake = math.tanh(noise.log_ratio(size - gain, size + gain) / 2)
        wealth *= 1 + math.copysign(min(stake, FIRST_STAKE) if len(sizes) == 1 else stake, effect)
    return wealth


def _hope(
    effects: Sequence[float], lucks: Sequence[float], earlier: Sequence[float], sought: float, noise: _Noise
) -> float:
    """The log-likelihood ratio of the gain sought against no gain or a loss.

    Half of a pair's noise is the best's, and on a steady machine the best's level shows how lucky it was this time.
    Taking that luck out shortens the trial of a candidate that does nothing. The further the best's `earlier` values
    strayed from their level, the less is taken out; and nothing is, if the machine seems to have changed."""
    own = noise.deviation / math.sqrt(2)
    wander = max(spread(earlier), own)
    trust = (own / wander) ** 2 * len(earlier) / (len(earlier) + DOUBT)
    if abs(median(lucks)) > STEADY * wander / math.sqrt(min(len(lucks), 4)):
        trust = 0.0
    seen = [effect + trust * luck for effect, luck in zip(effects, lucks, strict=True)]
    calmer = _Noise(noise.deviation * math.sqrt(1 - trust / 2), noise.spikes)
    against_none = sum(calmer.log_ratio(effect - sought, effect) for effect in seen)
    loss = min(median(seen), 0.0)
    against_loss = sum(calmer.log_ratio(effect - sought, effect - loss) for effect in seen)
    return min(against_none, against_loss + LOSS_HANDICAP)
