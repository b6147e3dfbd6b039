"""Tests whether a number is past its limit, allowing for noise and for how many limits there are.

It knows nothing of the rule that decides keeps. Any estimate may raise a doubt, but a noisy number is shown to be past
a limit only by measurements that were taken in pairs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from keepgain.referee.distributions import signed_rank_cut, t_quantile
from keepgain.referee.scale import typical, walsh_averages

Pair = tuple[float, float]
"""The rival's value and the candidate's."""

ALPHA = 0.025
"""The chance that a confirmation shows any number to be past its limit when none is."""
_SEARCH_ALPHA = 0.05
"""The same for one candidate. A mistake costs less here, and a loss that slips through costs the whole run."""
_LAST_SHARE = 0.7
"""How much of that chance the search saves for its last look."""
_CHEAP_LOOKS, _DEAR_LOOKS = (6, 15, 30), (2, 4, 8)
_CHEAP_TO_BEGIN, _CHEAP_TO_GO_ON, _DEAR_TO_GO_ON = -1.0, 0.25, 0.6
"""Pairs are taken while an excess is over this share of what the last look could show. Cheap ones begin for a number
that is only near its limit, since an estimate without pairs is rough."""
_RANKED_FROM = 20
_BORROWS_UNDER = 10
_MOST_BORROWED = 3
"""With few pairs, the baseline's repeats help to tell the noise, and count as at most this many more."""
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Limit:
    name: str
    sign: int
    """1 if the number must not rise past it, and -1 if it must not fall."""
    kind: Literal["fraction", "difference", "absolute"]
    amount: float
    key: str = ""
    """The study's key that sets it."""

    def bound(self, old: float) -> float:
        """The furthest that the number may go from `old`."""
        if self.kind == "absolute":
            return self.amount
        return old + self.sign * self.amount * (abs(old) if self.kind == "fraction" else 1)

    def is_passed(self, old: float, new: float) -> bool:
        return self.sign * (new - self.bound(old)) > _ROUNDING * abs(new)


@dataclass(frozen=True, slots=True)
class Evidence:
    """What is known of one number, in a candidate and in the rival that its limit refers to."""

    limit: Limit
    old: float
    new: float
    """The two typical values, from whatever was measured."""
    pairs: Sequence[Pair]
    """Independent comparisons. An absolute limit reads only the candidate's half of each."""
    repeats: Sequence[float]
    """The baseline's values, which show how noisy the number is."""


@dataclass(frozen=True, slots=True)
class Finding:
    breach: Evidence | None = None
    """The number that is shown to be furthest past its limit."""
    doubt: bool = False
    """None is, but more pairs might show one to be."""


def looks(cheap: bool) -> tuple[int, ...]:
    """The numbers of pairs after which the search tests its limits, besides those that the rule happened to take."""
    return _CHEAP_LOOKS if cheap else _DEAR_LOOKS


def in_search(evidence: Sequence[Evidence], limits: int, pairs: int, *, cheap: bool, verdict: str = "keep") -> Finding:
    """Look at the evidence from so many `pairs`. The candidate is held to so many `limits`, against all its rivals.

    A `verdict` of noise may hide a gain behind a large loss, so there a doubt is worth the first look, if cheap."""
    planned = looks(cheap)
    last_tail = _SEARCH_ALPHA * _LAST_SHARE / limits
    early_tail = _SEARCH_ALPHA * (1 - _LAST_SHARE) / len(planned) / limits
    if pairs >= planned[-1]:
        return Finding(_furthest(evidence, last_tail))
    if breach := _furthest(evidence, early_tail):
        return Finding(breach)
    if verdict == "keep":
        share = _DEAR_TO_GO_ON if not cheap else _CHEAP_TO_GO_ON if pairs else _CHEAP_TO_BEGIN
        look, tail = planned[-1], last_tail
    elif verdict == "noise" and cheap and pairs < planned[0]:
        share, look, tail = 1.0, planned[0], early_tail
    else:
        return Finding()
    excesses = map(_Excess.of, evidence)
    return Finding(doubt=any(each.typical > share * each.reach(look, tail) + _ROUNDING for each in excesses))


def in_confirmation(evidence: Sequence[Evidence]) -> Evidence | None:
    """The number that is shown to be furthest past its limit, if any is."""
    return _furthest(evidence, ALPHA / max(len(evidence), 1))


def is_shown(evidence: Evidence, tail: float) -> bool:
    """Whether the number is past its limit. One that lies right on it is said to be with a chance of `tail`."""
    if not evidence.pairs or not evidence.limit.is_passed(evidence.old, evidence.new):
        return False
    return _Excess.of(evidence).least(tail) > _ROUNDING


def moved(level: float, pairs: Sequence[Pair]) -> float:
    """`level`, changed as the candidate typically differs from its rival."""
    if len(set(pairs)) == 1 and pairs[0][0] == level:
        return pairs[0][1]
    if level > 0 and all(old > 0 and new > 0 for old, new in pairs):
        return level * math.exp(typical([math.log(new / old) for old, new in pairs]))
    return level + typical([new - old for old, new in pairs])


def _furthest(evidence: Sequence[Evidence], tail: float) -> Evidence | None:
    shown = [each for each in evidence if is_shown(each, tail)]
    return max(shown, key=lambda each: abs(each.new - each.old) / (abs(each.old) or 1), default=None)


@dataclass(frozen=True, slots=True)
class _Excess:
    """How far a number lies past its limit: on the log, where all values are positive."""

    typical: float
    each: list[float]
    """By pair."""
    borrowed_variance: float
    borrowed: int
    """A pair's variance as the baseline's repeats suggest it, and how many pairs that counts for."""

    @classmethod
    def of(cls, evidence: Evidence) -> "_Excess":
        limit, repeats = evidence.limit, evidence.repeats
        bounded = [(limit.bound(old), new) for old, new in ((evidence.old, evidence.new), *evidence.pairs)]
        if all(value > 0 for value in repeats) and all(bound > 0 and new > 0 for bound, new in bounded):
            bounded, repeats = [(math.log(a), math.log(b)) for a, b in bounded], list(map(math.log, repeats))
        overall, *each = (limit.sign * (new - bound) for bound, new in bounded)
        noisy_halves = 1 if limit.kind == "absolute" else 2
        return cls(overall, each, noisy_halves * _variance(repeats), min(max(len(repeats) - 1, 0), _MOST_BORROWED))

    @property
    def variance(self) -> float:
        return _variance(self.each)

    def reach(self, pairs: int, tail: float) -> float:
        """About the smallest excess that so many pairs could show."""
        variances = [self.variance] if len(self.each) > 2 else []
        variances += [self.borrowed_variance] if self.borrowed else []
        return t_quantile(1 - tail, pairs - 1 + self.borrowed) * math.sqrt(min(variances, default=0.0) / pairs)

    def least(self, tail: float) -> float:
        """The lower end of a one-sided interval."""
        n, variance = len(self.each), self.variance
        if n >= _RANKED_FROM and (cut := signed_rank_cut(n, tail)):
            return walsh_averages(self.each)[cut - 1]
        noises = []
        if variance or n > 3:  # two or three pairs of a coarse number agree by chance
            noises.append((variance, n - 1))
        if self.borrowed and n < _BORROWS_UNDER:
            freedom = n - 1 + self.borrowed
            noises.append((((n - 1) * variance + self.borrowed * self.borrowed_variance) / freedom, freedom))
        margins = (t_quantile(1 - tail / len(noises), freedom) * math.sqrt(each / n) for each, freedom in noises)
        return fmean(self.each) - min(margins, default=math.inf)


def _variance(values: Sequence[float]) -> float:
    if len(set(values)) < 2:
        return 0.0
    mean = fmean(values)
    return sum((value - mean) * (value - mean) for value in values) / (len(values) - 1)
