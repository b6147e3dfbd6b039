"""The race of one candidate: a few development cases, the deciding split, then the must-haves.

It judges take-backs, and all candidates of the runs that have no batches.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from keepgain.measures.cases import must_have
from keepgain.measures.cases.layout import TIE, Layout, points, scores
from keepgain.measures.cases.metric import metric_of
from keepgain.measures.cases.rule import Effort, Rule, Steps
from keepgain.measures.cost import KEPT_SHARE
from keepgain.referee.cases import unit_means
from keepgain.referee.cases_race import RaceStatus, order, race_status
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState
from keepgain.wording import plural, some

PROBE = 12
"""Development cases that every candidate answers, so that the proposer learns what even a dropped edit moved."""
_ROUND, _LARGEST_ROUND = 12, 32
_UNANSWERED_SHARE = 0.1
_USUAL_SHARE = 4
"""A usual race asks this many times fewer cases than the deciding split has."""


def round_size(concurrency: int) -> int:
    """Whole waves of concurrent calls, but not so many that there is nothing left to stop early."""
    return min(-(-_ROUND // concurrency) * concurrency, _LARGEST_ROUND)


def standing(verdict: str, low: float, high: float) -> str:
    """A verdict in words that its interval bears out."""
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return {"keep": "probably better", "discard": "probably worse"}.get(verdict, "not shown to be better")


class Race(Rule):
    merit = "scores higher"

    def __init__(self, state: RunState, experiment: Experiment) -> None:
        super().__init__(state, experiment)
        self.rng = random.Random(f"{state.seed}:{experiment.n}")
        self.asked: set[str] = set()
        self.unanswered = 0

    @staticmethod
    def effort(layout: Layout) -> Effort:
        """At worst a candidate runs the whole race, is kept, and is then measured afresh."""
        probe = layout.ids("development")[:PROBE] if layout.gate == "validation" else []
        guarded = layout.guarded("development", "validation")
        raced = [*{*layout.deciding, *guarded}, *probe]
        rechecks = sorted({*layout.must_haves, *guarded}) * 2 * (must_have.ANSWERS - 1)
        deciding = len(layout.deciding)
        race = min(max(deciding // _USUAL_SHARE, round_size(layout.concurrency)), deciding)
        usual = len(probe) + race + KEPT_SHARE * len(layout.searched)
        return Effort(usual * layout.repeats, (raced + layout.searched) * layout.repeats + rechecks)

    def steps(self) -> Steps[Decision]:
        yield from self.recall()
        if self.layout.gate == "validation":
            yield from self.ask_candidate(self.probe())
        decision = yield from self.race()
        broken = (yield from self._broken_must_haves()) if decision.verdict == "keep" else []
        if broken:
            return replace(decision, verdict="discard", reason=self._blame(broken), detail={"must_have": broken})
        return decision

    def recall(self) -> Steps[None]:
        yield from self.recall_the_best(self.draws(self.layout.searched, "best"))

    def ask_candidate(self, cases: Sequence[str]) -> Steps[None]:
        draws = self.draws(cases, "candidate")
        samples = yield from self.ask(draws)
        self.asked.update(cases)
        self.unanswered += len(draws) - len(samples) - sum((draw.case, draw.repeat) in self.lost for draw in draws)

    def probe(self) -> list[str]:
        before = scores(self.before, self.layout.ids("development"))
        return order(before, self.rng)[: max(PROBE // self.layout.repeats, 4)]

    def race(self) -> Steps[Decision]:
        before = self.layout.deciding_scores(self.before)
        units = order(unit_means(before, self.layout.unit_of), self.rng)
        now = race_status({}, {})
        for cases in self.rounds(before, units, round_size(self.layout.concurrency)):
            yield from self.ask_candidate(cases)
            if invalid := self.too_many_unanswered():
                return invalid
            now = self.status()
            if now.verdict and not (self.experiment.wins_ties and now.verdict == "noise"):
                break
        decision = self.decision(now)
        if self.experiment.wins_ties and now.verdict == "noise" and now.seen and now.gain > -TIE:
            return replace(decision, verdict="keep", reason=f"no worse without it: {points(now.gain)}", simpler=True)
        return decision

    def too_many_unanswered(self) -> Decision | None:
        asked = len(self.asked) * self.layout.repeats
        if self.unanswered > max(3, _UNANSWERED_SHARE * asked):
            return Decision("invalid", f"{self.unanswered} of {asked} answers were cut off, refused or unusable")
        return None

    def status(self) -> RaceStatus:
        """The comparison on the deciding cases, as far as they have been asked."""
        layout = self.layout
        old = layout.deciding_samples(self.before)
        differences = metric_of(layout).differences(old, layout.deciding_samples(self.after))
        void = {layout.unit_of[case] for case in self.asked} - differences.keys()
        best = unit_means(scores(old), layout.unit_of)
        return race_status({unit: score for unit, score in best.items() if unit not in void}, differences)

    def _more_unanswered(self) -> float:
        """The share of answers by which the candidate gave more unusable ones than the best. Each could be a loss."""
        own = self.unanswered / (len(self.asked) * self.layout.repeats)
        return own - (1 - len(self.before) / (len(self.layout.searched) * self.layout.repeats))

    def rounds(self, cases: Iterable[str], units: Sequence[str], size: int) -> Iterator[list[str]]:
        """The cases in the order of their units, in rounds of about `size` answers."""
        members: dict[str, list[str]] = {}
        for case in cases:
            members.setdefault(self.layout.unit_of[case], []).append(case)
        batch: list[str] = []
        for unit in units:
            if batch and (len(batch) + len(members[unit])) * self.layout.repeats > size:
                yield batch
                batch = []
            batch += members[unit]
        if batch:
            yield batch

    def decision(self, now: RaceStatus) -> Decision:
        if not now.seen:
            return Decision("noise", "no case is left to compare it on: each is quoted in it or unanswered")
        noun = "case" if len(set(self.layout.unit_of.values())) == len(self.layout.cases) else "group"
        where = f"{now.seen} of {plural(now.total, f'{self.layout.gate} {noun}')}"
        verdict, best = now.verdict or "noise", self.layout.score(self.layout.deciding_samples(self.before))
        low, high = max(now.gain - 1.96 * now.error, -1.0), min(now.gain + 1.96 * now.error, 1.0)
        reason = f"{standing(verdict, low, high)}: {points(now.gain)} after {where}"
        if verdict == "keep" and self.state.terms.rule_version >= 3 and now.gain <= self._more_unanswered():
            verdict = "noise"
            reason = f"{points(now.gain)} on the cases that it answered, but it left {self.unanswered} unanswered"
        return Decision(
            verdict,
            reason,
            score=min(max(best + now.gain, 0.0), 1.0),
            gain=now.gain,
            low=low,
            high=high,
            detail={"units": now.seen, "of": now.total},
        )

    def _broken_must_haves(self) -> Steps[list[str]]:
        guarded = self.layout.guarded("development", "validation")
        yield from self.ask_candidate([case for case in guarded if case not in self.asked])
        again = range(self.layout.repeats, self.layout.repeats + must_have.ANSWERS - 1)
        doubtful = self._doubtful(guarded, must_have.regressed(self.layout, self.before, self.after))
        yield from self.ask(self.draws(doubtful, "best", "candidate", repeats=again))
        return self._doubtful(guarded, must_have.broken(self.layout, self.before, self.after))

    def _doubtful(self, guarded: Sequence[str], worse: Sequence[tuple[str, str]]) -> list[str]:
        """The cases that are `worse`, or that only the best answered, unless every try of the candidate was lost."""
        tries = self.layout.repeats + must_have.ANSWERS - 1
        lost = {case for case, count in Counter(case for case, _ in self.lost).items() if count >= tries}
        unanswered = scores(self.before, guarded).keys() - scores(self.after, guarded).keys() - lost
        return sorted(unanswered | {case for case, _ in worse})

    def _blame(self, broken: list[str]) -> str:
        """The proposer reads this, so only development cases are named."""
        entries = {case: self.layout.cases[case] for case in broken}
        shown = [f"{case} ({entry.input!r})" for case, entry in entries.items() if entry.input]
        what = must_have.described(must_have.broken(self.layout, self.before, self.after), len(broken), self.layout)
        return f"it {self.merit}, but breaks {what}" + (f": {some(shown, 3)}" if shown else "")
