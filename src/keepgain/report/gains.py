"""The search as gains on its starting version.

Each experiment is measured in pairs with the best of its day, so its gain is free of the machine's drift, and its
score is not. Chaining the paired gains of the keeps puts every experiment on one scale.
"""

from collections.abc import Iterable

from keepgain.report import words
from keepgain.store.records import Experiment
from keepgain.store.state import RunState


def fates(state: RunState) -> dict[int, str]:
    """By experiment, what became of each keep that no longer stands."""
    standing, dropped = {kept.n for kept in state.standing}, state.dropped
    undone = state.taken_back
    gone = [each.n for each in state.experiments if each.verdict == "keep" and not each.takes_back]
    return {
        n: "dropped" if f"{state.id}.{n}" in dropped else "taken back" if n in undone else "left out"
        for n in gone
        if n not in standing
    }


class Gains:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._of_commit = {state.origin: 0.0}
        self._inside: dict[int, float] = {}
        """The gain of each change that the best holds."""
        self.steps = [(0.0, 0.0)]
        """The best's gain, from each experiment on at which it changed."""
        decided = [experiment for experiment in state.experiments if experiment.decision]
        # Experiments that ran side by side were all measured against one best, so the line rises after the last.
        last_against = {experiment.parent: experiment.n for experiment in decided}
        for experiment in sorted(decided, key=_order_of_verdicts):
            self._follow_drop(experiment.parent, experiment.n - 0.5)
            if experiment.verdict == "keep":
                if without := experiment.takes_back:
                    self._inside.pop(without, None)
                else:
                    self._inside[experiment.n] = words.gain_of(experiment) or 0.0
                last = last_against[experiment.parent]
                self._step(experiment.commit or "", last if last == experiment.n else last + 0.25)
        self._follow_drop(state.best, len(state.experiments) + 0.15)

    @property
    def best(self) -> float:
        return self.steps[-1][1]

    def of(self, experiment: Experiment, gain: float) -> float:
        """A gain of an experiment on its parent, as a gain on the starting version."""
        return self._chained([self._of_commit[experiment.parent], gain])

    def _follow_drop(self, best: str, at: float) -> None:
        """A best that no experiment made is a replay of the keeps that the owner did not drop."""
        if best not in self._of_commit:
            gone = self._state.replayed_out
            self._inside = {n: gain for n, gain in self._inside.items() if f"{self._state.id}.{n}" not in gone}
            self._step(best, at)

    def _step(self, best: str, at: float) -> None:
        total = self._of_commit[best] = self._chained(self._inside.values())
        self.steps.append((max(at, self.steps[-1][0]), total))  # Parallel experiments are kept out of order.

    def _chained(self, gains: Iterable[float]) -> float:
        """Fractions of a positive score compound. Other gains add up."""
        terms, total = self._state.terms, 0.0
        compounds = terms.relative and (terms.score is None or terms.score > 0)
        for gain in gains:
            share = 1 - total if terms.direction == "lower" else 1 + total
            total += gain * (share if compounds and share > 0 else 1)
        return total


def _order_of_verdicts(experiment: Experiment) -> tuple[str, int]:
    return experiment.decided or "", experiment.n
