"""The command measure: between the engine's records and the referee's numbers."""

import random
from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import median

from keepgain.errors import InputError
from keepgain.measures.base import Bench, Measure, Survey
from keepgain.measures.command import doubts
from keepgain.measures.command.baseline import make_setup, measure_baseline, metric_name, more_draws, seed_for
from keepgain.measures.command.bench import CommandBench
from keepgain.measures.command.paid import PaidBench
from keepgain.measures.command.survey import describe
from keepgain.referee.calibration import Calibration
from keepgain.referee.confirm import confirm, pairs_needed
from keepgain.referee.reliability import stress_runs
from keepgain.referee.rules import Ask, Round, decide
from keepgain.store.files import Json
from keepgain.store.records import Decision, Draw, Experiment, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.study.command import CommandTable
from keepgain.wording import command_text, plural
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
        found = measure_baseline(self.site, table, origin)
        if samples := [Sample(**sample) for sample in found["samples"]]:
            survey = describe(self.site, table, make_setup(self.site, table, samples, found), found)
            if failures := found.get("failures"):
                survey.warnings.append(
                    f"The baseline is flaky: it failed {plural(failures, 'time')}, and worked when tried again. "
                    "The run repeats what fails, and blames a change only if it fails more often."
                )
            return survey
        setup = {"rule": study.referee.rule, "metric": metric_name(table), "direction": table.direction, "unit": ""}
        return describe(self.site, table, setup | {"relative": not isinstance(table.min_gain, float)}, found)

    def of_best(self, state: RunState) -> list[Draw]:
        if "calibration" in state.setup:
            return []
        return more_draws(self.site, self.table, state.origin, state.of_best.get(state.origin, []), state.seed)

    def settled(self, state: RunState) -> Json | None:
        if "calibration" in state.setup:
            return None
        return make_setup(self.site, self.table, state.of_best[state.origin], {})

    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        return CommandBench(self.site, self.table, state.setup, slot)

    def metered(self, bench: Bench, state: RunState) -> Bench:
        return (
            PaidBench(self.site, bench, command_text(self.table.command), self.table.usd) if self.table.usd else bench
        )

    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        setup, study = state.setup, self.site.study
        if reason := self._implausible(state, experiment, _side(experiment.samples, "candidate")):
            return Decision("invalid", reason)
        rounds = [Round(_values(taken, "best"), _values(taken, "candidate")) for taken in experiment.rounds]
        simpler = experiment.removes_code and (study.referee.simplicity or experiment.wins_ties)
        answer = decide(Calibration(**setup["calibration"]), experiment.memory, rounds, removes_code=simpler)
        if isinstance(answer, Ask):
            assert experiment.commit
            commits = {"best": experiment.parent, "candidate": experiment.commit}
            name = (state.seed, experiment.n, experiment.measurements, experiment.proposer)
            return _draws(answer.sides, commits, name, shuffle=answer.shuffle)
        decision = Decision(**asdict(answer))
        return self._scrutinised(state, experiment, decision) if decision.verdict == "keep" else decision

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        if self.site.repo.tree(state.best) == self.site.repo.tree(state.baseline) or "calibration" not in state.setup:
            return []
        pairs = pairs_needed(Calibration(**state.setup["calibration"]), state.memory)
        commits = {"best": state.baseline, "candidate": state.best}
        return [_draws(tuple(commits), commits, (state.seed, "confirm", pair), shuffle=True) for pair in range(pairs)]

    def stress_draws(self, state: RunState) -> list[Draw]:
        count = 0 if self.table.usd else stress_runs(len(state.confirmation), _confirm_seconds(state))
        return [Draw("candidate", state.best, seed_for(state.seed, "stress", index)) for index in range(count)]

    def conclude(self, state: RunState) -> Outcome:
        if not state.confirmation:
            return Outcome("unchanged", "no change was kept")
        samples = [sample for pair in state.confirmation for sample in pair]
        before, after = _side(samples, "best"), _side(samples, "candidate")
        calibration = Calibration(**state.setup["calibration"])
        found = confirm(calibration, _values(before, "best"), _values(after, "candidate"))
        names = sorted(set.intersection(*(set(sample.metrics) for sample in samples)))
        secondary = {name: [median(one.metrics[name] for one in side) for side in (before, after)] for name in names}
        old, new = ({name: pair[side] for name, pair in secondary.items()} for side in (0, 1))
        broken = doubts.over_limit(self.table, old, new)
        flag = doubts.against_the_clock(state.setup, before, after)
        interval = "lies above" if found.confirmed else "lies below" if found.high < 0 else "includes"
        return Outcome(
            "confirmed" if found.confirmed and not broken else "unconfirmed",
            broken or f"on {len(before)} fresh pairs, the 95% interval {interval} zero",
            *(found.gain, found.low, found.high, found.baseline, found.best),
            notes=[*found.notes, *([flag] if flag else [])],
            detail={"secondary": secondary},
        )

    def noise_margin(self, state: RunState) -> float:
        values, terms = state.setup["values"], state.terms
        least = (terms.min_gain or 0) * (abs(terms.score or 0) if terms.relative else 1)
        return float(max(max(values) - min(values), least))

    def _implausible(self, state: RunState, experiment: Experiment, own: Sequence[Sample]) -> str | None:
        if not own or self.site.study.checks:
            return None
        best = median(sample.value for sample in _last_samples(state, experiment.parent))
        return doubts.implausible(state.setup, best, median(sample.value for sample in own))

    def _scrutinised(self, state: RunState, experiment: Experiment, keep: Decision) -> Decision:
        before, own = _side(experiment.samples, "best"), _side(experiment.samples, "candidate")
        parent = _kept(state, experiment.parent)
        base = state.setup["secondary"]
        levels = doubts.levels(parent.decision.detail["levels"] if parent and parent.decision else base, before, own)
        if reason := doubts.over_limit(self.table, base, levels):
            return replace(keep, verdict="discard", reason=reason, simpler=False, memory=None)
        if flag := doubts.against_the_clock(state.setup, before or _last_samples(state, experiment.parent), own):
            return replace(keep, reason=f"{keep.reason}. {flag}", detail={"levels": levels, "flag": flag})
        return replace(keep, detail={"levels": levels})


def _confirm_seconds(state: RunState) -> float:
    return median(sample.seconds or 0.0 for pair in state.confirmation for sample in pair)


def _draws(sides: Sequence[str], commits: dict[str, str], name: object, *, shuffle: bool) -> list[Draw]:
    """The seed, which the command sees, says nothing of the order."""
    draws = [Draw(side, commits[side], seed_for(name)) for side in sides]
    return random.Random(seed_for(name, "order")).sample(draws, len(draws)) if shuffle else draws


def _side(samples: Sequence[Sample], side: str) -> list[Sample]:
    return [sample for sample in samples if sample.side == side]


def _values(samples: Sequence[Sample], side: str) -> tuple[float, ...]:
    return tuple(sample.value for sample in _side(samples, side))


def _kept(state: RunState, commit: str) -> Experiment | None:
    return next((experiment for experiment in reversed(state.kept) if experiment.commit == commit), None)


def _last_samples(state: RunState, commit: str) -> list[Sample]:
    """Of a version that has been the best."""
    if experiment := _kept(state, commit):
        return _side(experiment.samples, "candidate")
    return [Sample(**sample) for sample in state.setup["samples"]]
