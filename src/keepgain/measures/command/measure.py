"""The command measure: between the engine's records and the referee's numbers."""

import random
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from statistics import median
from typing import cast

from keepgain.errors import InputError
from keepgain.measures.base import Bench, Measure, Survey
from keepgain.measures.command import doubts, gaming, limits, others, replayed
from keepgain.measures.command.baseline import (
    BaselineRuns,
    build_for,
    measure_baseline,
    median_seconds,
    more_draws,
    seed_for,
)
from keepgain.measures.command.bench import CommandBench
from keepgain.measures.command.conclusion import Conclusion
from keepgain.measures.command.paid import PaidBench
from keepgain.measures.command.survey import describe
from keepgain.measures.command.terms import make_terms
from keepgain.referee.bayes import Trial
from keepgain.referee.builds import Builds
from keepgain.referee.confirm import pairs_needed
from keepgain.referee.looks import best_goes_first, is_early_look, read_looks
from keepgain.referee.records import Ask, Calibration, Round, RuleDecision
from keepgain.referee.reliability import stress_runs
from keepgain.referee.rules import decide
from keepgain.referee.scale import change
from keepgain.store.details import DecisionDetail
from keepgain.store.files import Json
from keepgain.store.records import Decision, Draw, Experiment, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.study.command import ALL, CommandTable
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
        self._undecided_at: dict[str, int] = {}
        """By trial: with fewer rounds than this the rule has no verdict, so it need not be asked again."""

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
        taken = state.of_best.get(state.origin, [])
        return more_draws(self.site, self.table, state.origin, taken, state.seed, _builds(state))

    def settled(self, state: RunState) -> Json | None:
        if state.read(CommandTerms).calibration:
            return None
        samples, builds = state.of_best[state.origin], state.read(CommandTerms).builds
        runs = BaselineRuns(list(map(asdict, samples)), samples[0].units or {}, builds=builds)
        return make_terms(self.site, self.table, runs).stored()

    def of_replayed(self, state: RunState, commit: str) -> list[Draw]:
        return replayed.draws(state, commit)

    def memory_with(self, state: RunState, commit: str) -> Json | None:
        return replayed.memory(state, commit)

    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        terms = state.read(CommandTerms)
        if not terms.calibration and (taken := state.of_best.get(state.origin)):
            terms = replace(terms, units=taken[0].units or {})
        return CommandBench(self.site, self.table, terms, slot)

    def metered(self, bench: Bench, state: RunState) -> Bench:
        usd = self.table.usd
        return PaidBench(self.site, bench, command_text(self.table.command), usd) if usd else bench

    def feedback(self, state: RunState) -> str:
        terms = state.read(CommandTerms)
        if not terms.calibration or terms.rule_version < 2:
            return ""
        levels = _rival(state, state.best, "best").levels
        if self.site.study.hidden and state.origin != state.baseline:  # an earlier run's candidate printed these
            terms = replace(terms, units={}, members={} if self.table.metric == ALL else terms.members)
        texts = (others.feedback(self.table, terms, levels), gaming.feedback(self.site, self.table, terms))
        return "\n".join(filter(None, texts))

    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        """The rule decides whether the candidate is better. Then the limits are tested, on more pairs if need be."""
        if reason := self._implausible(state, experiment, _side(experiment.samples, "candidate")):
            return Decision("invalid", reason)
        terms = state.read(CommandTerms)
        held = limits.limits_of(self.table, terms) if terms.rule_version > 1 else []
        answer, ruled = self._rule(state, experiment, first_round=0 if held else len(experiment.rounds))
        if isinstance(answer, Ask):
            return _next_draws(state, experiment, answer.sides, shuffle=answer.shuffle)
        decision = _decision(answer)
        if terms.rule_version < 2:
            return self._flagged(state, experiment, self._within_medians(state, experiment, decision))
        rivals = [_rival(state, experiment.parent, "best")]
        if experiment.parent != state.origin:
            rivals.append(_rival(state, state.origin, "baseline"))
        cheap = terms.cheap and not self.table.usd
        ruling = limits.judge(held, rivals, experiment.rounds, ruled, answer.verdict, cheap=cheap)
        if ruling.breach:
            memory = None if decision.verdict == "keep" else decision.memory
            reason = f"{ruling.breach}; the metric was {change(_calibration(state), answer.gain)}"
            decision = replace(decision, verdict="discard", reason=reason, simpler=False, memory=memory)
            return replace(decision, detail=decision.detail | {"limit": ruling.breach})
        if ruling.rival:
            return _next_draws(state, experiment, (ruling.rival, "candidate"), shuffle=True)
        gain = answer.gain if terms.relative else None
        if extremes := others.extremes(terms, rivals[0].levels, ruling.over_parent, gain):
            decision = replace(decision, reason=f"{decision.reason} ({extremes})")
        if decision.verdict == "keep":
            decision = replace(decision, detail=decision.detail | {"levels": ruling.levels})
        return self._flagged(state, experiment, decision)

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        unchanged = self.site.repo.tree(state.best) == self.site.repo.tree(state.baseline)
        if unchanged or not state.read(CommandTerms).calibration:
            return []
        looks, builds = read_looks(state.terms.looks), _builds(state)
        pairs = looks[-1].size if looks else pairs_needed(_calibration(state), state.memory)
        commits = {"best": state.baseline, "candidate": state.best}
        count = builds.to_confirm(pairs, in_looks=bool(looks))
        settled = {state.origin} if builds.standing == "identical" else set()
        rounds = []
        for pair in range(pairs):
            build = 1 + pair * count // pairs if count else 0
            draws = _draws(tuple(commits), commits, (state.seed, "confirm", pair), shuffle=True)
            if state.terms.rule_version > 1:
                draws.sort(key=lambda draw: draw.side, reverse=best_goes_first(state.seed, pair))
            rounds.append([draw if draw.commit in settled else replace(draw, repeat=build) for draw in draws])
        return rounds

    def ends_early(self, state: RunState) -> bool:
        at_look = is_early_look(read_looks(state.terms.looks), len(state.confirmation))
        return at_look and self._conclusion(state).is_settled()

    def stress_draws(self, state: RunState) -> list[Draw]:
        seconds = median_seconds(chain(*state.confirmation))
        count = 0 if self.table.usd else stress_runs(len(state.confirmation), seconds)
        return [Draw("candidate", state.best, seed_for(state.seed, "stress", index)) for index in range(count)]

    def conclude(self, state: RunState) -> Outcome:
        if not state.confirmation:
            return Outcome("unchanged", "no change was kept")
        return self._conclusion(state).outcome()

    def _conclusion(self, state: RunState) -> Conclusion:
        samples = [sample for pair in state.confirmation for sample in pair]
        before, after = _side(samples, "best"), _side(samples, "candidate")
        return Conclusion(self.table, state.read(CommandTerms), _calibration(state), before, after)

    def noise_margin(self, state: RunState) -> float:
        terms = state.read(CommandTerms)
        least = (terms.min_gain or 0) * (abs(terms.score or 0) if terms.relative else 1)
        return float(max(max(terms.values) - min(terms.values), least))

    def _implausible(self, state: RunState, experiment: Experiment, own: Sequence[Sample]) -> str | None:
        if not own or self.site.study.checks:
            return None
        best = median(sample.value for sample in _last_samples(state, experiment.parent))
        return doubts.implausible(state.read(CommandTerms), best, median(sample.value for sample in own))

    def _rule(self, state: RunState, experiment: Experiment, first_round: int) -> tuple[Ask | RuleDecision, int]:
        """The rule's answer, and on how many rounds it rests: its first verdict from `first_round` on."""
        rounds = [Round(_values(taken, "best"), _values(taken, "candidate")) for taken in experiment.rounds]
        simpler = experiment.removes_code and (self.site.study.referee.simplicity or experiment.wins_ties)
        calibration, trial = _calibration(state), _trial(state, experiment)
        name = (experiment.n, experiment.commit, experiment.rounds[0][0]) if rounds else ()
        count = max(first_round, min(self._undecided_at.get(str(name), 0), len(rounds)))
        while True:
            answer = decide(calibration, experiment.memory, rounds[:count], removes_code=simpler, trial=trial)
            if count == len(rounds) or not isinstance(answer, Ask):
                self._undecided_at[str(name)] = count
                return answer, count
            count += 1

    def _within_medians(self, state: RunState, experiment: Experiment, decision: Decision) -> Decision:
        """Apply the limits of rule version 1."""
        if decision.verdict != "keep":
            return decision
        before, own = _side(experiment.samples, "best"), _side(experiment.samples, "candidate")
        levels = doubts.levels(_rival(state, experiment.parent, "best").levels, before, own)
        if reason := doubts.over_limit(self.table, state.read(CommandTerms).secondary, levels):
            return replace(decision, verdict="discard", reason=reason, simpler=False, memory=None)
        return replace(decision, detail={"levels": levels})

    def _flagged(self, state: RunState, experiment: Experiment, decision: Decision) -> Decision:
        """The decision, with a flag if it is a keep that deserves a second look."""
        if decision.verdict != "keep":
            return decision
        terms, parent = state.read(CommandTerms), _rival(state, experiment.parent, "best")
        before, own = _side(experiment.samples, "best"), _side(experiment.samples, "candidate")
        flag = doubts.against_the_clock(terms, before or parent.samples, own)
        if not flag and not self.site.study.checks:
            flag = doubts.implausible_member(terms, parent.levels, decision.detail["levels"])
        if not flag:
            return decision
        return replace(decision, reason=f"{decision.reason}. {flag}", detail=decision.detail | {"flag": flag})


def _trial(state: RunState, experiment: Experiment) -> Trial:
    usual = experiment.allowance.usual if experiment.allowance else Trial().usual
    if not experiment.looks_again:
        return Trial(usual)
    keep = state.experiment(experiment.data["without"]).decision
    assert keep
    effort = experiment.allowance.effort if experiment.allowance else None
    return Trial(usual, (keep.gain or 0.0, keep.low or 0.0, keep.high or 0.0), effort)


def _decision(answer: RuleDecision) -> Decision:
    fields = asdict(answer)
    detail = {name: value for name in ("probability", "held") if (value := fields.pop(name)) is not None}
    return Decision(**fields, detail=cast(DecisionDetail, detail))


def _builds(state: RunState) -> Builds:
    return Builds(**state.read(CommandTerms).builds)


def _rival(state: RunState, commit: str, side: str) -> limits.Rival:
    kept = _kept(state, commit)
    levels = kept.decision.detail["levels"] if kept and kept.decision else replayed.levels(state, commit)
    return limits.Rival(side, _last_samples(state, commit), levels)


def _next_draws(state: RunState, experiment: Experiment, sides: Sequence[str], *, shuffle: bool) -> list[Draw]:
    assert experiment.commit
    commits = {"best": experiment.parent, "baseline": state.origin, "candidate": experiment.commit}
    name = (state.seed, experiment.n, experiment.measurements, experiment.proposer)
    draws = _draws(sides, commits, name, shuffle=shuffle)
    if not _builds(state).per_measurement:
        return draws
    unmeasured = "" if experiment.rounds else "candidate"  # the build that its checks ran on is still fresh
    return [draw if draw.side == unmeasured else replace(draw, repeat=build_for(name)) for draw in draws]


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
    if commit != state.origin and commit in state.of_best:  # a replay after a drop
        return state.of_best[commit]
    return [Sample(**sample) for sample in state.read(CommandTerms).samples]
