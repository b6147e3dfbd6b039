"""Dropped candidates that are still worth something."""

from dataclasses import dataclass
from statistics import fmean

from keepgain.cases.case import Case
from keepgain.measures.cases.development import Development, GradedAnswer
from keepgain.store.records import Experiment
from keepgain.store.state import RunState

_RECENT = 40


@dataclass(frozen=True)
class Rival:
    """A dropped candidate that beats the best on some development cases, or was ahead when its race ended."""

    experiment: Experiment
    wins: list[Case]
    broke: list[Case]
    lead: float

    @property
    def promising(self) -> bool:
        return self.lead > 0 or (self.experiment.verdict == "noise" and len(self.wins) > len(self.broke))


def score_of(answers: list[GradedAnswer]) -> float:
    return fmean(answer.score for answer in answers)


def rivals(development: Development, state: RunState) -> list[Rival]:
    """The most promising first. One whose wins a more promising rival also has is left out, unless it was ahead."""
    best = development.answers(state.best)
    found = []
    for experiment in state.experiments[-_RECENT:]:
        decision = experiment.decision
        # In a study of cost, where a decision has a `quality`, its gain is a saving and says nothing of its answers.
        if decision and decision.verdict in ("noise", "discard") and not {"must_have", "quality"} & {*decision.detail}:
            theirs = development.answers(experiment.commit or "")
            wins = [case for case in sorted(theirs.keys() & best) if score_of(theirs[case]) > score_of(best[case])]
            cases = [development.cases[case] for case in wins]
            found.append(Rival(experiment, cases, development.moved(experiment).broke, decision.gain or 0.0))
    front: list[Rival] = []
    for rival in sorted(found, key=lambda rival: (-rival.lead, len(rival.broke) - len(rival.wins))):
        covered = not rival.wins or any(set(rival.wins) <= set(other.wins) for other in front)
        if rival.lead > 0 or not covered:
            front.append(rival)
    return front
