"""What every keep rule for cases shares.

A rule is written as a generator that asks for draws and is sent their samples. Replaying the recorded rounds through it
gives the next round or the verdict, so a resumed run asks for exactly the draws that it has receipts for.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import TypeVar

from keepgain.measures.cases.layout import Layout, lost_answers, of_side
from keepgain.store.records import Decision, Draw, Experiment, Sample
from keepgain.store.state import RunState

_Result = TypeVar("_Result")
Steps = Generator[list[Draw], list[Sample], _Result]


def replay(steps: Steps[_Result], rounds: Iterable[list[Sample]]) -> list[Draw] | _Result:
    """What the steps ask for after these rounds, or their result."""
    try:
        draws = next(steps)
        for samples in rounds:
            draws = steps.send(samples)
    except StopIteration as end:
        result: _Result = end.value
        return result
    return draws


@dataclass(frozen=True)
class Effort:
    """The answers that one experiment takes, for the plan."""

    usual: float
    worst: list[str]
    """The case of each answer."""


class Rule(ABC):
    """The comparison of one candidate with the best."""

    def __init__(self, state: RunState, experiment: Experiment) -> None:
        self.state, self.experiment, self.layout = state, experiment, Layout.of(state)
        self.commits = {"best": experiment.parent, "candidate": experiment.commit or ""}
        self.before: list[Sample] = []
        self.after: list[Sample] = []
        """The samples of the best and of the candidate."""
        self.lost = lost_answers(experiment.unscored, "candidate")

    @staticmethod
    @abstractmethod
    def effort(layout: Layout) -> Effort: ...

    @abstractmethod
    def steps(self) -> Steps[Decision]: ...

    def decide(self) -> list[Draw] | Decision:
        """The next round of draws, or the verdict."""
        return replay(self.steps(), self.experiment.rounds)

    def draws(self, cases: Iterable[str], *sides: str, repeats: Iterable[int] | None = None) -> list[Draw]:
        cases, repeats = list(cases), None if repeats is None else list(repeats)
        return [draw for side in sides for draw in self.layout.draws(side, self.commits[side], cases, repeats)]

    def ask(self, draws: list[Draw]) -> Steps[list[Sample]]:
        """Have the draws taken as one round, unless there are none."""
        samples = (yield draws) if draws else []
        self.before += of_side(samples, "best")
        self.after += of_side(samples, "candidate")
        return samples

    def recall_the_best(self, draws: list[Draw]) -> Steps[None]:
        """Start from the answers that the best gave after it won, which are not lucky ones; or else take `draws`."""
        rounds = self.experiment.rounds
        asked_here = bool(rounds and of_side(rounds[0], "best"))
        known = self.state.of_best.get(self.experiment.parent)
        if known and not asked_here:
            self.before = list(known)
        else:
            yield from self.ask(draws)
