"""Tests whether a candidate fails more often than the best, from runs of the two in turn.

Where the two are equally flaky, a pair in which just one fails is a fair coin. This is Wald's sequential test of that
against the candidate being the one 19 times in 20. It blames an innocent candidate at most 1 time in 100.
"""

from dataclasses import dataclass

_TO_BLAME, _TO_CLEAR = 100.0, 0.2
_CLEAN_RUNS = 50
"""A version that fails one run in ten gets through this many 1 time in 200."""
_MOST_PAIRS = 200
_STRESS_SECONDS = 120.0


def stress_runs(pairs: int, seconds: float) -> int:
    """How many more seeds the best is run on after a confirmation of `pairs`, to show a crash on one seed in ten."""
    return max(0, min(_CLEAN_RUNS - pairs, int(_STRESS_SECONDS / max(seconds, 0.001))))


@dataclass
class Reliability:
    pairs: int = 0
    best_failures: int = 0
    candidate_failures: int = 0
    _odds: float = 1.0
    _clean_runs: int = 0

    def add(self, *, best_failed: bool, candidate_failed: bool) -> None:
        self.pairs += 1
        self.best_failures += best_failed
        self.candidate_failures += candidate_failed
        self._clean_runs = 0 if candidate_failed else self._clean_runs + 1
        if best_failed != candidate_failed:
            self._odds *= 0.95 / 0.5 if candidate_failed else 0.05 / 0.5

    @property
    def candidate_is_worse(self) -> bool:
        return self._odds >= _TO_BLAME

    @property
    def decided(self) -> bool:
        cleared = self._odds <= _TO_CLEAR or self._clean_runs >= _CLEAN_RUNS
        return self.candidate_is_worse or cleared or self.pairs >= _MOST_PAIRS
