"""The command measure: between the engine's records and the referee's numbers."""

import random
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from statistics import median

from keepgain.errors import InputError
from keepgain.measures.base import Bench, Measure, Survey
from keepgain.measures.command import doubts
from keepgain.measures.command.baseline import (
    BaselineRuns,
    make_terms,
    measure_baseline,
    median_seconds,
    more_draws,
    seed_for,
)
from keepgain.measures.command.bench import CommandBench
from keepgain.measures.command.paid import PaidBench
from keepgain.measures.command.survey import describe
from keepgain.referee.confirm import confirm, pairs_needed
from keepgain.referee.records import Ask, Calibration, Round
from keepgain.referee.reliability import stress_runs
from keepgain.referee.rules import decide
from keepgain.store.files import Json
from keepgain.store.records import Decision, Draw, Experiment, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import command_text
from keepgain.workspace.site import Site


class CommandMeasure(Measure):
    timed = True
    travels = True
    checks_baseline = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        assert isinstance(site.study.measure, CommandTable)
        self.table = site.study.measure
        self.paid_runs = bool(self.table.usd)

    def survey(self, baseline: str, origin: str) -> Survey:
        study, table = self.site.study, self.table
        if study.referee.rule == "must-have":
            raise InputError('`referee.rule = "must-have"` is for skills. Use "auto" for a command.')
        if table.usd and study.budget.usd is None:
            raise InputError("`measure.usd` makes each measurement a paid step. Give `budget.usd` as their ceiling.")
        runs = measure_baseline(self.site, table, origin)
        return describe(self.site, table, make_terms(self.site, table, runs), runs)

    def of_best(self, state: RunState) -> list[Draw]:
        if state.read(CommandTerms).calibration:
            return []
        return more_draws(self.site, self.table, state.origin, state.of_best.get(state.origin, []), state.seed)

    def settled(self, state: RunState) -> Json | None:
        if state.read(CommandTerms).calibration:
            return None
        runs = BaselineRuns([asdict(sample) for sample in state.of_best[state.origin]])
        return make_terms(self.site, self.table, runs).stored()

    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        return CommandBench(self.site, self.table, state.read(CommandTerms), slot)

    def metered(self, bench: Bench, state: RunState) -> Bench:
        usd = self.table.usd
        return PaidBench(self.site, bench, command_text(self.table.command), usd) if usd else bench

    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        if reason := self._implausible(state, experiment, _side(experiment.samples, "candidate")):
            return Decision("invalid", reason)
        rounds = [Round(_values(taken, "best"), _values(taken, "candidate")) for taken in experiment.rounds]
        simpler = experiment.removes_code and (self.site.study.referee.simplicity or experiment.wins_ties)
        answer = decide(_calibration(state), experiment.memory, rounds, removes_code=simpler)
        if isinstance(answer, Ask):
            assert experiment.commit
            commits = {"best": experiment.parent, "candidate": experiment.commit}
            name = (state.seed, experiment.n, experiment.measurements, experiment.proposer)
            return _draws(answer.sides, commits, name, shuffle=answer.shuffle)
        decision = Decision(**asdict(answer))
        return self._checked_keep(state, experiment, decision) if decision.verdict == "keep" else decision

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        unchanged = self.site.repo.tree(state.best) == self.site.repo.tree(state.baseline)
        if unchanged or not state.read(CommandTerms).calibration:
            return []
        pairs = pairs_needed(_calibration(state), state.memory)
        commits = {"best": state.baseline, "candidate": state.best}
        return [_draws(tuple(commits), commits, (state.seed, "confirm", pair), shuffle=True) for pair in range(pairs)]

    def stress_draws(self, state: RunState) -> list[Draw]:
        seconds = median_seconds(chain(*state.confirmation))
        count = 0 if self.table.usd else stress_runs(len(state.confirmation), seconds)
        return [Draw("candidate", state.best, seed_for(state.seed, "stress", index)) for index in range(count)]

    def conclude(self, state: RunState) -> Outcome:
        if not state.confirmation:
            return Outcome("unchanged", "no change was kept")
        samples = [sample for pair in state.confirmation for sample in pair]
        before, after = _side(samples, "best"), _side(samples, "candidate")
        found = confirm(_calibration(state), _values(before, "best"), _values(after, "candidate"))
        names = sorted(set.intersection(*(set(sample.metrics) for sample in samples)))
        secondary = {name: [median(one.metrics[name] for one in side) for side in (before, after)] for name in names}
        old, new = ({name: pair[side] for name, pair in secondary.items()} for side in (0, 1))
        broken = doubts.over_limit(self.table, old, new)
        flag = doubts.against_the_clock(state.read(CommandTerms), before, after)
        interval = "lies below" if found.high < 0 else "includes"
        if found.confirmed:
            interval = "lies above"
        return Outcome(
            "confirmed" if found.confirmed and not broken else "unconfirmed",
            broken or f"on {len(before)} fresh pairs, the 95% interval {interval} zero",
            gain=found.gain,
            low=found.low,
            high=found.high,
            baseline=found.baseline,
            best=found.best,
            notes=[*found.notes, flag] if flag else found.notes,
            detail={"secondary": secondary},
        )

    def noise_margin(self, state: RunState) -> float:
        terms = state.read(CommandTerms)
        least = (terms.min_gain or 0) * (abs(terms.score or 0) if terms.relative else 1)
        return float(max(max(terms.values) - min(terms.values), least))

    def _implausible(self, state: RunState, experiment: Experiment, own: Sequence[Sample]) -> str | None:
        if not own or self.site.study.checks:
            return None
        best = median(sample.value for sample in _last_samples(state, experiment.parent))
        return doubts.implausible(state.read(CommandTerms), best, median(sample.value for sample in own))

    def _checked_keep(self, state: RunState, experiment: Experiment, keep: Decision) -> Decision:
        before, own = _side(experiment.samples, "best"), _side(experiment.samples, "candidate")
        parent = _kept(state, experiment.parent)
        terms = state.read(CommandTerms)
        parents_levels = parent.decision.detail["levels"] if parent and parent.decision else terms.secondary
        levels = doubts.levels(parents_levels, before, own)
        if reason := doubts.over_limit(self.table, terms.secondary, levels):
            return replace(keep, verdict="discard", reason=reason, simpler=False, memory=None)
        if flag := doubts.against_the_clock(terms, before or _last_samples(state, experiment.parent), own):
            return replace(keep, reason=f"{keep.reason}. {flag}", detail={"levels": levels, "flag": flag})
        return replace(keep, detail={"levels": levels})


def _calibration(state: RunState) -> Calibration:
    stored = state.read(CommandTerms).calibration
    assert stored, "the baseline has not been measured"
    return Calibration(**stored)


def _draws(sides: Sequence[str], commits: dict[str, str], name: object, *, shuffle: bool) -> list[Draw]:
    """One draw for each side, with one seed. The seed, which the command sees, says nothing of the order."""
    draws = [Draw(side, commits[side], seed_for(name)) for side in sides]
    return random.Random(seed_for(name, "order")).sample(draws, len(draws)) if shuffle else draws


def _side(samples: Sequence[Sample], side: str) -> list[Sample]:
    return [sample for sample in samples if sample.side == side]


def _values(samples: Sequence[Sample], side: str) -> tuple[float, ...]:
    return tuple(sample.value for sample in _side(samples, side))


def _kept(state: RunState, commit: str) -> Experiment | None:
    return next((experiment for experiment in reversed(state.kept) if experiment.commit == commit), None)


def _last_samples(state: RunState, commit: str) -> list[Sample]:
    """The samples by which a version became the best."""
    if experiment := _kept(state, commit):
        return _side(experiment.samples, "candidate")
    return [Sample(**sample) for sample in state.read(CommandTerms).samples]
