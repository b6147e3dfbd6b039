"""The keep rule of a study of cost: cheaper than the best, and hardly worse than the baseline.

Scores are always compared with the baseline's, so that small losses cannot add up. A best whose score would probably
not be confirmed also gives way to a version that scores higher and keeps most of the saving.
"""

import random
from dataclasses import replace

from keepgain.measures.cases.layout import Layout, as_wrong, of_side, points
from keepgain.measures.cases.race import Race
from keepgain.measures.cases.rule import Effort, Steps
from keepgain.presets.cheaper.evidence import Quality, Saving, answers_of, model_of, quality, saving
from keepgain.store.details import DecisionDetail
from keepgain.store.records import Decision, Experiment, Sample, Verdict
from keepgain.store.state import RunState
from keepgain.wording import plural

_ROUND = 40
_LEAST_SAVING = 0.005
_HOPELESS = 1.5
"""Standard errors under the acceptable score at which the rest of the cases are not asked."""


class CheaperRule(Race):
    merit = "would be kept"

    def __init__(self, state: RunState, experiment: Experiment) -> None:
        super().__init__(state, experiment)
        self._baseline = answers_of(state, state.baseline)

    @staticmethod
    def effort(layout: Layout) -> Effort:
        race = Race.effort(layout)
        usual = race.usual + len(layout.deciding) * layout.repeats / 2
        return Effort(usual, race.worst + layout.ids("development") * layout.repeats)

    def race(self) -> Steps[Decision]:
        parent = answers_of(self.state, self.experiment.parent) or self.layout.deciding_samples(self.before)
        held = quality(self.state, self._baseline, parent)
        shaky = self.experiment.parent != self.state.baseline and held is not None and held.shaky
        decision = Decision("noise", "no case is left to compare it on: each is quoted in it or unanswered")
        rounds = self._batches()
        for number, cases in enumerate(rounds, 1):
            yield from self.ask_candidate(cases)
            own = self._answers()
            score, saved = quality(self.state, self._baseline, own), saving(self.state, parent, own)
            if score is None or saved is None:
                continue
            last = number == len(rounds)
            cheaper = self._is_cheaper(saved, last=last)
            if not cheaper and shaky and self._mends(parent, own, last=last):
                decision = self._verdict("keep", "it makes the best's score safer to confirm", score, saved)
            elif not cheaper:
                return self._verdict("discard" if saved.share.high < 0 else "noise", _falls_short(saved), score, saved)
            elif replace(score, change=score.change + (0 if last else _HOPELESS * score.error)).acceptable:
                decision = self._verdict("keep", _saves(saved), score, saved)
            else:
                decision = self._verdict("discard", f"{_saves(saved)}, but it loses too much", score, saved)
                if model_of(own) != model_of(parent):  # the prompt will be tuned for that model, from its mistakes
                    yield from self.ask_candidate([c for c in self.layout.ids("development") if c not in self.asked])
                break
        return replace(decision, simpler=decision.verdict == "keep" and self.experiment.wins_ties)

    def _batches(self) -> list[list[str]]:
        """The deciding cases in rounds. Every candidate gets the same order, so that those which stop early compare."""
        units = sorted({self.layout.unit_of[case] for case in self.layout.deciding})
        random.Random(f"{self.state.seed}:cheaper").shuffle(units)
        return list(self.rounds(self.layout.deciding, units, _ROUND * self.layout.repeats))

    def _answers(self) -> list[Sample]:
        """The candidate's, with the unusable ones as wrong."""
        own = [each for each in self.experiment.unscored if each.side == "candidate" and each.case in self.asked]
        unusable = as_wrong([each for each in own if each.repeat < self.layout.repeats], self.before)
        return self.layout.deciding_samples([*self.after, *of_side(unusable, "candidate")])

    def _is_cheaper(self, saved: Saving, *, last: bool) -> bool:
        """Or, before the last round, whether it may yet turn out so."""
        least = -_LEAST_SAVING if self.experiment.wins_ties else _LEAST_SAVING
        if not last:
            return saved.share.high >= least
        error = (saved.share.mean - saved.share.low) / 2
        return saved.share.mean >= (least if self.experiment.wins_ties else max(least, error))

    def _mends(self, parent: list[Sample], own: list[Sample], *, last: bool) -> bool:
        """Whether it scores a standard error above the best, or may yet, and keeps half of the best's saving."""
        lead = quality(self.state, parent, own)
        theirs, ours = saving(self.state, self._baseline, parent), saving(self.state, self._baseline, own)
        if lead is None or theirs is None or ours is None or ours.share.mean < theirs.share.mean / 2:
            return False
        return lead.change > lead.error if last else lead.change >= -lead.error

    def _verdict(self, verdict: Verdict, words: str, score: Quality, saved: Saving) -> Decision:
        own, share = self._answers(), saved.share
        seen, total = len({sample.case for sample in own}), len(self.layout.deciding)
        costs = f"{abs(share.mean):.1%} {'less' if share.mean >= 0 else 'more'} than the best"
        where = f"{seen} of {plural(total, f'{self.layout.gate} case')}"
        return Decision(
            verdict,
            f"{words}: it costs {costs}, and scores {points(score.change)} against the baseline after {where}",
            score=saved.after,
            gain=share.mean,
            low=share.low,
            high=share.high,
            detail=DecisionDetail(quality=score.change, model=model_of(own), units=seen, of=total),
        )


def _saves(saved: Saving) -> str:
    """A saving that counts, in words that its interval bears out."""
    if saved.share.mean <= 0:
        return "hardly dearer"
    return "cheaper" if saved.share.low > 0 else "probably cheaper"


def _falls_short(saved: Saving) -> str:
    if saved.share.low > 0:
        return "hardly cheaper"
    return "not cheaper" if saved.share.high <= 0 else "not shown to be cheaper"
