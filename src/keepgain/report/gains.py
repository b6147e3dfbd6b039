"""The search as gains on its starting version.

Each experiment is measured in pairs with the best of its day, so its gain is free of the machine's drift, and its
score is not. Chaining the paired gains of the keeps puts every experiment on one scale.
"""

from keepgain.report import words
from keepgain.store.records import Experiment
from keepgain.store.state import RunState


class Gains:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._of_commit = {state.origin: 0.0}
        self.steps = [(0, 0.0)]
        """The best's gain, from each experiment on at which it changed."""
        for kept in state.kept:
            total = self._chained(self.best, words.gain_of(kept) or 0.0)
            self._of_commit[kept.commit or ""] = total
            self.steps.append((max(kept.n, self.steps[-1][0]), total))  # Parallel experiments are kept out of order.

    @property
    def best(self) -> float:
        return self.steps[-1][1]

    def of(self, experiment: Experiment, gain: float) -> float:
        """A gain of an experiment on its parent, as a gain on the starting version."""
        start = self._of_commit.get(experiment.parent)
        if start is None:
            start = next(total for n, total in reversed(self.steps) if n < experiment.n)
        return self._chained(start, gain)

    def _chained(self, first: float, second: float) -> float:
        """Fractions of a positive score compound. Other gains add up."""
        terms = self._state.terms
        if not terms.relative or (terms.score is not None and terms.score <= 0):
            return first + second
        sign = -1 if terms.direction == "lower" else 1
        left = 1 + sign * first
        return first + second * (left if left > 0 else 1)
