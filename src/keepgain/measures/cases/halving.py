"""The keep rule for prompts: one candidate's part in the rounds of its batch, then the must-haves."""

import math
from dataclasses import dataclass, replace

from keepgain.cases.splits import WantedSizes
from keepgain.measures.cases import confirmation, must_have
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.race import Race
from keepgain.measures.cases.rule import Effort, Steps
from keepgain.measures.cases.tournament import ROUND, HalvingTerms, Place, Tournament
from keepgain.referee.cases_race import KEEP_AT
from keepgain.store.files import Json
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState
from keepgain.store.terms import Terms

_LARGEST_BATCH = 6
_FEWEST_BATCHES = 4
"""A run has at least so many, since gains build on each other only from one batch to the next."""
_ANSWERS_A_PLACE = 200
_THRIFTY, _PATIENT, _LAVISH = 7, 14, 40
"""Answers that the search can pay for, for each of its cases: at patience 0, at patience 1, and with enough over to
measure each winner afresh."""
_FRESH_SHARE = 0.125
"""The share of its cases that measuring the winners afresh adds to an experiment, in batches of one."""
_RECHECKED = 2
"""For so many doubtful must-haves, the repeats are paid for when the budget ends."""


@dataclass(frozen=True)
class Pace:
    """How a run spends its answers. The plan fixes it, from the budget."""

    batch: int = 0
    first_batch: int = 1
    patience: float = 1.0
    reuses_answers: bool = False

    @classmethod
    def of(cls, batch: int | None, layout: Layout, wanted: WantedSizes, pairs: int, workers: int) -> "Pace":
        """`batch` is as in `CaseMeasure`, and the confirmation takes `pairs` of answers."""
        if batch == 0:
            return cls()
        answers = math.inf if wanted.answers is None else wanted.answers - 2 * pairs / layout.repeats
        experiments = wanted.experiments or math.inf
        affordable = min(_LARGEST_BATCH, answers / _ANSWERS_A_PLACE, experiments / _FEWEST_BATCHES)
        a_case = answers / len(layout.searched)
        patience = (a_case - _THRIFTY) / (_PATIENT - _THRIFTY)
        if wanted.experiments:  # a thrifty experiment answers under 0.4 of the cases, and a patient one 0.7
            patience = max(patience, (a_case / experiments - 0.4) / 0.3)
        size = batch or max(int(affordable), workers)
        return cls(size, batch or workers, round(min(max(patience, 0.0), 1.0), 2), a_case < _LAVISH)

    def added_to(self, terms: Terms) -> Terms:
        return replace(terms, batch=self.batch, first_batch=self.first_batch, reuses_answers=self.reuses_answers)

    def stored(self) -> Json:
        return HalvingTerms(self.patience).stored() if self.batch else {}

    def effort(self, layout: Layout) -> Effort:
        """At worst a candidate answers every case, and a new best again. The usual share is that of small edits,
        which stay in the race longer than wholly new prompts do (`benchmarks/cases_simulation.py runs`)."""
        guarded = layout.guarded("development", "validation")
        rechecks = sorted({*layout.must_haves, *guarded}) * 2 * (must_have.ANSWERS - 1)
        cases = len(layout.searched)
        share = (0.2 + 0.25 * self.patience) * (1 + 0.3 / self.batch)
        usual = max(share * cases, min(ROUND * (1 + self.patience) / layout.repeats, cases))
        usual += 0 if self.reuses_answers else _FRESH_SHARE * cases / math.sqrt(self.batch)
        worst = layout.searched * (1 if self.reuses_answers else 2) * layout.repeats
        return Effort(usual * layout.repeats, worst + rechecks)


def cost_of_must_haves(state: RunState) -> tuple[int, float]:
    """The calls and dollars for a winner to answer its must-haves, at the confirmation's price for an answer."""
    layout, terms = Layout.of(state), state.terms
    guarded, pairs = layout.guarded("development", "validation"), len(confirmation.pairs(layout))
    if not guarded or not pairs:
        return 0, 0.0
    answers = len(guarded) * layout.repeats + min(len(guarded), _RECHECKED) * 2 * (must_have.ANSWERS - 1)
    share = answers / (2 * pairs)
    return math.ceil(share * terms.confirm_calls), share * (terms.confirm_usd or 0.0)


class Halving(Race):
    def __init__(self, state: RunState, experiment: Experiment) -> None:
        super().__init__(state, experiment)
        self._batch = state.batches[experiment.n]

    def recall(self) -> Steps[None]:
        self.before = list(self.state.of_best.get(self.experiment.parent, []))  # taken before the batch began
        yield from ()

    def probe(self) -> list[str]:
        return []  # the first round has it

    def race(self) -> Steps[Decision]:
        n, answered = self.experiment.n, 0
        while True:
            tournament = Tournament.of(self.state, self._batch)
            place, due = tournament.place_of(n)
            if answered < due:
                yield from self.ask_candidate(tournament.rounds[answered])
                answered += 1
                if invalid := self.too_many_unanswered():
                    return invalid
            elif place and not self._awaits_the_winner(place, tournament):
                return self._verdict(place)
            else:
                yield []

    def _awaits_the_winner(self, place: Place, tournament: Tournament) -> bool:
        """A promising runner-up is decided last, so that it can be carried over to whatever is then the best."""
        winners = [self._batch.members[n] for n, each in list(tournament.places.items()) if each.result == "won"]
        return place.promising and bool(tournament.running or any(map(self.state.is_in_batch, winners)))

    def _verdict(self, place: Place) -> Decision:
        now = self.status()
        if place.result == "won":
            return self.decision(replace(now, verdict="keep"))
        is_worse = now.gain < 0 and -now.gain >= KEEP_AT * now.error
        decision = self.decision(replace(now, verdict="discard" if is_worse else "noise"))
        if place.leader is not None:
            decision.detail["outrun_by"] = place.leader
            why = f"experiment {place.leader} " + ("led when the budget ended" if place.cut else "did better")
        elif (decision.low or 0.0) > 0:
            why = "with the development cases counted, it was not expected to stay ahead"
        else:
            return decision
        if place.promising:
            decision.detail["runner_up"] = True
        return replace(decision, reason=f"{decision.reason}; {why}")
