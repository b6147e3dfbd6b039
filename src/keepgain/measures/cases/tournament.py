"""The rounds of one batch: its candidates answer the same cases, and after each round the weaker ones leave.

Development and validation cases both count, but a proposer has seen the former, so no candidate wins unless it is ahead
on the validation cases by themselves. All of it follows from the ledger, and a round that is judged stays judged.
"""

import math
import random
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal
from weakref import WeakKeyDictionary

from keepgain.measures.cases.layout import TIE, Layout, scores
from keepgain.measures.cases.metric import metric_of
from keepgain.referee.cases import unit_means
from keepgain.referee.cases_race import FEW_FAILURES, order, race_status
from keepgain.referee.halving import Bounds, Forecast, Strata, survivors
from keepgain.store.records import Batch, Experiment, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Record

ROUND = 12
"""The answers of a first round. Later ones grow, to a quarter of those before them."""
_PROBE = 6
"""Development answers that come first, so that the proposer learns what even a dropped edit moved."""
_SURE, _LEADING, _PROMISING = 2.3, 0.3, 0.5
"""A forecast's `margin` that wins early, that wins when the budget ends, and that earns a runner-up another batch."""
_FEWEST_TO_WIN = 24


@dataclass(frozen=True)
class HalvingTerms(Record):
    patience: float = 1.0
    """As in `Bounds.of`."""


@dataclass(frozen=True)
class Place:
    """How a candidate's part in the rounds ended."""

    result: Literal["won", "outrun", "lost"]
    rounds: int
    """How many of them it answered."""
    leader: int | None = None
    """The sibling that outran it."""
    promising: bool = False
    """It was outrun, but would probably have been kept by itself."""
    cut: bool = False
    """The budget ended before the rounds did."""


class Tournament:
    """Ask `of` for one. It goes on from the last round that it judged, which gives the same as starting again."""

    _known: ClassVar["WeakKeyDictionary[Batch, Tournament]"] = WeakKeyDictionary()
    _lock = threading.Lock()

    def __init__(self, state: RunState, batch: Batch) -> None:
        layout = self._layout = Layout.of(state)
        patience, first = state.read(HalvingTerms).patience, min(batch.members)
        self._best = _unquoted(state.of_best.get(batch.members[first].parent, []))
        by_case = scores(self._best, layout.searched)
        self._all = Strata(unit_means(by_case, layout.unit_of))
        self._best_deciding = layout.deciding_samples(self._best)
        self._deciding = Strata(unit_means(scores(self._best_deciding), layout.unit_of))
        self._bounds = Bounds.of(patience)
        self._next_halving = self._bounds.first_halving
        self._forecasts: dict[int, Forecast] = {}
        self._judged = 0
        self.rounds = self._shared_rounds(list(by_case), random.Random(f"{state.seed}:batch:{first}"), patience)
        """The cases of each round."""
        self.running = sorted(batch.members)
        self.places: dict[int, Place] = {}

    @classmethod
    def of(cls, state: RunState, batch: Batch) -> "Tournament":
        """The batch, judged as far as its samples allow."""
        with cls._lock:
            if batch not in cls._known:
                cls._known[batch] = cls(state, batch)
            tournament = cls._known[batch]
            tournament._advance(state, batch)
            return tournament

    def place_of(self, n: int) -> tuple[Place | None, int]:
        """A candidate's place if it has one yet, and how many rounds it should have answered by now."""
        with self._lock:
            place = self.places.get(n)
            return place, place.rounds if place else self._judged + 1

    def leader(self, batch: Batch, answered: Mapping[int, int]) -> int | None:
        """Who would win if the budget ended now, of the candidates that have `answered` so many rounds each."""
        judged = [n for n in self.running if n in answered and n in self._forecasts]
        leading = [n for n in judged if self._forecasts[n].margin > _LEADING]
        return next((n for n in leading if self._is_ahead(batch.members[n], answered[n], _LEADING)), None)

    def _shared_rounds(self, cases: list[str], rng: random.Random, patience: float) -> list[list[str]]:
        layout, members = self._layout, dict[str, list[str]]()
        for case in cases:
            members.setdefault(layout.unit_of[case], []).append(case)
        units = order(self._all.best, rng, self._all.pace)
        shown = [unit for unit in units if layout.cases[members[unit][0]].split == "development"]
        probe = shown[: max(round(_PROBE * (1 + patience)) // layout.repeats, 2)]
        beside_it = [unit for unit in units if unit in self._deciding.best][: len(probe)]
        # A patient run fills a wave of concurrent calls, where a thrifty one stops to look sooner.
        least = ROUND + patience * (min(max(layout.concurrency, 2 * ROUND), 32) - ROUND)
        rounds: list[list[str]] = []
        asked = 0
        for unit in dict.fromkeys([*probe, *beside_it, *units]):
            before = asked - len(rounds[-1]) if rounds else 0
            if not rounds or len(rounds[-1]) >= max(least / layout.repeats, before / 4):
                rounds.append([])
            rounds[-1] += members[unit]
            asked += len(members[unit])
        return rounds

    def _advance(self, state: RunState, batch: Batch) -> None:
        """Judge each round that all have answered. One that lacks a round and has left the batch is not waited for."""
        while self.running and self._judged < len(self.rounds):
            lacking = [n for n in self.running if batch.cut.get(n, len(batch.members[n].rounds)) <= self._judged]
            if any(n in batch.cut for n in lacking):
                self._crown_the_leader(batch)
            elif any(state.is_in_batch(batch.members[n]) for n in lacking):
                return
            else:
                self._judge_round({n: batch.members[n] for n in self.running if n not in lacking})
        for n in self.running:  # the best has answered no case that could be compared
            self.places[n] = Place("lost", 0)
        self.running = []

    def _judge_round(self, members: Mapping[int, Experiment]) -> None:
        rounds = self._judged + 1
        is_last, room = rounds == len(self.rounds), len(members)
        if sum(map(len, self.rounds[:rounds])) * self._layout.repeats >= self._next_halving:
            room, self._next_halving = math.ceil(room / 2), 2 * self._next_halving
        forecasts = {}
        for n, member in members.items():
            differences, void = self._differences(member, rounds)
            if not self._all.fixes_nothing(differences, void, self._bounds.idle):
                forecasts[n] = self._all.forecast(differences, void)
        if is_last:
            forecasts = {n: each for n, each in forecasts.items() if self._wins_in_the_end(members[n], each)}
        going_on, outrun = survivors(forecasts, self._bounds, 1 if is_last else room)
        for n in members.keys() - {*going_on, *outrun}:
            self.places[n] = Place("lost", rounds)
        for n in outrun:
            self.places[n] = Place("outrun", rounds, going_on[0], promising=forecasts[n].margin > _PROMISING)
        if len(going_on) == 1 and (is_last or self._is_ahead(members[going_on[0]], rounds, _SURE)):
            self.places[going_on.pop()] = Place("won", rounds)
        self._judged, self._forecasts, self.running = rounds, forecasts, going_on

    def _crown_the_leader(self, batch: Batch) -> None:
        leader = self.leader(batch, batch.cut)
        for n in batch.cut.keys() & set(self.running):
            self.places[n] = Place("won" if n == leader else "outrun", batch.cut[n], leader, cut=True)
        self.running = []

    def _is_ahead(self, member: Experiment, rounds: int, margin: float) -> bool:
        """Whether the deciding cases by themselves forecast a keep, by so many standard deviations."""
        differences, void = self._differences(member, rounds, deciding=True)
        best = {unit: score for unit, score in self._deciding.best.items() if unit not in void}
        if len(differences) < min(_FEWEST_TO_WIN, len(best)):
            return False
        return self._deciding.forecast(differences, void).margin > margin and race_status(best, differences).gain > TIE

    def _wins_in_the_end(self, member: Experiment, forecast: Forecast) -> bool:
        """A lead of one unit wins only where there is little else left to fix."""
        if forecast.margin <= 0:
            return False
        on_deciding = self._differences(member, len(self.rounds), deciding=True)[0].values()
        little_to_fix = sum(score < 1 for score in self._deciding.best.values()) <= FEW_FAILURES
        return sum(on_deciding) > TIE and (little_to_fix or forecast.lead > max(on_deciding) + TIE)

    def _differences(
        self, member: Experiment, rounds: int, *, deciding: bool = False
    ) -> tuple[dict[str, float], frozenset[str]]:
        """By unit of the first rounds, the change; and the units that it quotes or left unanswered."""
        answers = _unquoted([sample for samples in member.rounds[:rounds] for sample in samples])
        differences = metric_of(self._layout).differences(self._best_deciding if deciding else self._best, answers)
        asked = {self._layout.unit_of[case] for cases in self.rounds[:rounds] for case in cases}
        return differences, frozenset(asked - differences.keys())


def _unquoted(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if not sample.detail.get("quoted")]
