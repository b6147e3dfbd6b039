"""One experiment on cases: a few development cases, the race on the deciding split, then the must-haves.

The steps are written as a generator that asks for draws and is sent their samples. Replaying the recorded rounds
through it gives the next round or the verdict, so a resumed run asks for exactly the draws that it has receipts for.
"""

import random
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from keepgain.cases.case import some
from keepgain.measures.cases.layout import MUST_HAVE_ANSWERS, TIE, Layout, lost_answers, of_side, points, scores
from keepgain.referee.cases import unit_means
from keepgain.referee.cases_race import Standing, order, standing
from keepgain.store.records import Decision, Draw, Experiment, Sample
from keepgain.store.state import RunState
from keepgain.wording import plural

PROBE = 12
"""Development cases that every candidate answers, so that the proposer learns what even a dropped edit moved."""
_ROUND, _LARGEST_ROUND = 12, 32
_UNANSWERED_SHARE = 0.1

Steps = Generator[list[Draw], list[Sample], Decision]


def steps(state: RunState, experiment: Experiment) -> Steps:
    return _Race(state, experiment).steps()


def referee(state: RunState, experiment: Experiment) -> list[Draw] | Decision:
    race = steps(state, experiment)
    try:
        draws = next(race)
        for samples in experiment.rounds:
            draws = race.send(samples)
    except StopIteration as end:
        decision: Decision = end.value
        return decision
    return draws


def parent_answers(state: RunState, experiment: Experiment) -> list[Sample]:
    """The parent's answers to every search case. They were taken after it won, so they are not the lucky ones."""
    own = of_side(experiment.rounds[0], "best") if experiment.rounds else []
    return own or state.of_best.get(experiment.parent, [])


def round_size(concurrency: int) -> int:
    """Whole waves of concurrent calls, but not so many that there is nothing left to stop early."""
    return min(-(-_ROUND // concurrency) * concurrency, _LARGEST_ROUND)


class _Race:
    def __init__(self, state: RunState, experiment: Experiment) -> None:
        self.layout = Layout.of(state)
        self.parent, self.commit = experiment.parent, experiment.commit or ""
        self.rng = random.Random(f"{state.seed}:{experiment.n}")
        self.before = list(parent_answers(state, experiment))
        self.measure_parent = not self.before or bool(experiment.rounds and of_side(experiment.rounds[0], "best"))
        self.takes_back = experiment.proposer == "ablation"
        """It undoes a kept change, and wins by being no worse."""
        self.after: list[Sample] = []
        self.asked: set[str] = set()
        self.unanswered = 0
        self.lost = lost_answers(experiment.unscored, "candidate")

    def steps(self) -> Steps:
        layout = self.layout
        if self.measure_parent:
            self.before = list((yield layout.draws("best", self.parent, layout.searched)))
        if layout.gate == "validation" and (probe := self._probe()):
            yield from self._ask(probe)
        decision = yield from self._race()
        if decision.verdict == "keep" and (broken := (yield from self._broken_must_haves())):
            return replace(decision, verdict="discard", reason=self._blame(broken), detail={"must_have": broken})
        return decision

    def _ask(self, cases: Sequence[str]) -> Generator[list[Draw], list[Sample], None]:
        draws = self.layout.draws("candidate", self.commit, cases)
        samples = yield draws
        self.asked.update(cases)
        self.after += samples
        self.unanswered += len(draws) - len(samples) - sum((draw.case, draw.repeat) in self.lost for draw in draws)

    def _probe(self) -> list[str]:
        before = scores(self.before, self.layout.ids("development"))
        return order(before, self.rng)[: max(PROBE // self.layout.repeats, 4)]

    def _race(self) -> Steps:
        before = self._fair(self.before)
        best = unit_means(before, self.layout.unit_of)
        now = standing({}, {})
        for cases in self._rounds(before, order(best, self.rng)):
            yield from self._ask(cases)
            asked = len(self.asked) * self.layout.repeats
            if self.unanswered > max(3, _UNANSWERED_SHARE * asked):
                return Decision("invalid", f"{self.unanswered} of {asked} answers were cut off, refused or unusable")
            after = self._fair(self.after)
            changes = {case: after[case] - before[case] for case in after if case in before}
            differences = unit_means(changes, self.layout.unit_of)
            void = {self.layout.unit_of[case] for case in self.asked} - differences.keys()
            now = standing({unit: score for unit, score in best.items() if unit not in void}, differences)
            if now.verdict and not (self.takes_back and now.verdict == "noise"):
                break
        decision = self._decision(now, fmean(best.values()) if best else None)
        if self.takes_back and now.verdict == "noise" and now.seen and now.gain > -TIE:
            return replace(decision, verdict="keep", reason=f"no worse without it: {points(now.gain)}", simpler=True)
        return decision

    def _fair(self, samples: Sequence[Sample]) -> dict[str, float]:
        """Scores on the deciding split, less the cases that the version quotes: those it gets for free."""
        return scores((s for s in samples if not s.detail.get("quoted")), self.layout.deciding)

    def _rounds(self, cases: Mapping[str, float], units: Sequence[str]) -> Iterator[list[str]]:
        members: dict[str, list[str]] = {}
        for case in cases:
            members.setdefault(self.layout.unit_of[case], []).append(case)
        size = round_size(self.layout.concurrency)
        batch: list[str] = []
        for unit in units:
            if batch and (len(batch) + len(members[unit])) * self.layout.repeats > size:
                yield batch
                batch = []
            batch += members[unit]
        if batch:
            yield batch

    def _decision(self, now: Standing, best: float | None) -> Decision:
        if best is None or not now.seen:
            return Decision("noise", "no case is left to compare it on: each is quoted in it or unanswered")
        noun = "case" if len(set(self.layout.unit_of.values())) == len(self.layout.cases) else "group"
        where = f"{now.seen} of {plural(now.total, f'{self.layout.gate} {noun}')}"
        verdict = now.verdict or "noise"
        word = {"keep": "better", "noise": "not shown to be better", "discard": "worse"}[verdict]
        return Decision(
            verdict,
            f"{word}: {points(now.gain)} after {where}",
            score=min(max(best + now.gain, 0.0), 1.0),
            gain=now.gain,
            low=max(now.gain - 1.96 * now.error, -1.0),
            high=min(now.gain + 1.96 * now.error, 1.0),
            detail={"units": now.seen, "of": now.total},
        )

    def _broken_must_haves(self) -> Generator[list[Draw], list[Sample], list[str]]:
        layout = self.layout
        checked = {sample.case for sample in self.before if sample.detail.get("must_have")}
        guarded = [case for case in layout.searched if case in checked or layout.cases[case].get("must_have")]
        if unasked := [case for case in guarded if case not in self.asked]:
            yield from self._ask(unasked)
        doubtful = sorted({*layout.regressed(self.before, self.after), *self._unanswered(guarded)})
        if doubtful:
            again = range(layout.repeats, layout.repeats + MUST_HAVE_ANSWERS - 1)
            samples = yield [
                *layout.draws("best", self.parent, doubtful, again),
                *layout.draws("candidate", self.commit, doubtful, again),
            ]
            self.before += of_side(samples, "best")
            self.after += of_side(samples, "candidate")
        return sorted({*layout.regressed(self.before, self.after), *self._unanswered(guarded)})

    def _unanswered(self, cases: Sequence[str]) -> set[str]:
        """A must-have that the best answers and the candidate does not is not shown to hold."""
        return scores(self.before, cases).keys() - scores(self.after, cases).keys() - self._never_asked()

    def _never_asked(self) -> set[str]:
        """The cases of which every answer was lost, the repeats of a doubtful must-have included."""
        tries = self.layout.repeats + MUST_HAVE_ANSWERS - 1
        return {case for case, count in Counter(case for case, _ in self.lost).items() if count >= tries}

    def _blame(self, broken: list[str]) -> str:
        """The proposer reads this, so only development cases are named."""
        entries = {case: self.layout.cases[case] for case in broken}
        shown = [f"{case} ({entry['input']!r})" for case, entry in entries.items() if "input" in entry]
        return f"it scores higher, but breaks {plural(len(broken), 'must-have case')}" + (
            f": {some(shown, 3)}" if shown else ""
        )
