"""Runs a command study in memory: the product's measure decides everything, and a simulated bench gives the numbers."""

import math
import random
from dataclasses import asdict, replace
from statistics import geometric_mean
from types import SimpleNamespace

from keepgain.measures.command import variation
from keepgain.measures.command.baseline import BaselineRuns, cost_of, more_draws
from keepgain.measures.command.measure import CommandMeasure
from keepgain.measures.command.terms import make_terms
from keepgain.referee.builds import Builds
from keepgain.referee.calibration import is_cheap
from keepgain.store.records import Decision, Draw, Experiment, Sample
from keepgain.store.state import RunState
from keepgain.study.schema import Referee, Study

BASELINE = "baseline"


def study(rule="auto", **measure):
    table = {"command": "bench", "metric": "ms", "direction": "lower"} | measure
    return Study.model_validate({"editable": ["src"], "measure": table, "referee": {"rule": rule}})


class Run:
    """Each version has a true value for each number. Noise and a build's luck are normal on the log.

    `noise` is one standard deviation, or one by name. `luck` is a build's: None for a study without a build, and 0 for
    builds that differ only in a timestamp. A measurement takes `seconds`, and a build `build_seconds`.
    `cheap_rule` stands in for the default where measuring is cheap."""

    def __init__(self, study, seed, noise, *, luck=None, seconds=0.1, build_seconds=0.1, cheap_rule=None):
        self.random, self.table = random.Random(seed), study.measure
        self.members = self.table.metric if self.table.is_suite else [self.table.metric]
        names = [*self.members, *self.table.secondary]
        self.noise = noise if isinstance(noise, dict) else dict.fromkeys(names, noise)
        self.luck, self.seconds = luck, seconds
        self.truth, self.at_hand = {BASELINE: dict.fromkeys(names, 100.0)}, {}
        self.measurements = self.builds = 0
        site = SimpleNamespace(study=study, repo=SimpleNamespace(tree=str))
        self.measure = CommandMeasure(site)
        terms = make_terms(site, self.table, baseline := self._baseline(site, build_seconds))
        if terms.rule == "bayes" and cheap_rule:
            site.study = study.model_copy(update={"referee": Referee(rule=cheap_rule)})
            terms = make_terms(site, self.table, baseline)
        self.standing = terms.builds["standing"]
        self.state = RunState(setup=terms.stored(), seed=seed, baseline=BASELINE, origin=BASELINE, best=BASELINE)
        self.state.memory = terms.memory

    def experiment(self, factors=None):
        """The decision on a candidate that multiplies the best's true values by these `factors`."""
        state, commit = self.state, f"version {len(self.truth)}"
        self.truth[commit] = {
            name: value * (factors or {}).get(name, 1) for name, value in self.truth[state.best].items()
        }
        trial = Experiment(len(self.truth), state.best, "simulated", "", state.memory, commit=commit)
        while not isinstance(answer := self.measure.referee(state, trial), Decision):
            trial.rounds.append([self._take(draw) for draw in answer])
            trial.measurements += len(answer)
        trial.decision = answer
        state.experiments.append(trial)
        state.memory = state.memory if answer.memory is None else answer.memory
        if answer.verdict == "keep":
            state.best = commit
            state.kept.append(trial)
        return answer

    def confirm(self):
        self.at_hand = {}  # its copies are new
        state = self.state
        state.plan, state.confirmation = self.measure.confirmation(state), []
        while not self.measure.is_confirmation_over(state):
            state.confirmation.append(list(map(self._take, state.plan[len(state.confirmation)])))
        return self.measure.conclude(state)

    def _baseline(self, site, build_seconds):
        builds, twins = Builds(), (BASELINE, "twin")
        if self.luck is not None:
            self.truth["twin"], builds = self.truth[BASELINE], Builds("untested", build_seconds, "model.bin")
        if variation.is_worth_testing(builds, self.seconds, cheap=is_cheap(self.seconds, cost_of(self.table))):
            builds = variation.compare_values(
                builds,
                self.seconds,
                lambda which, pair: self._take(Draw("best", twins[which], pair)).value,
                lambda which: self.at_hand.pop(twins[which]),
            )
        samples = []
        while draws := more_draws(site, self.table, BASELINE, samples, 0, builds):
            samples += map(self._take, draws)
        return BaselineRuns(list(map(asdict, samples)), builds=asdict(builds))

    def _take(self, draw):
        name, luck = self.at_hand.get(draw.commit, (None, 0.0))
        if self.luck is not None and (name is None or draw.repeat not in (0, name)):
            name, luck = self.at_hand[draw.commit] = draw.repeat, self.random.gauss(0, self.luck)
            self.builds += 1
        self.measurements += 1
        truth = self.truth[draw.commit]
        numbers = {key: value * math.exp(luck + self.random.gauss(0, self.noise[key])) for key, value in truth.items()}
        value = geometric_mean(numbers[key] for key in self.members)
        others = {key: number for key, number in numbers.items() if key != self.table.metric}
        sample = Sample(draw.side, draw.commit, value, draw.seed, seconds=self.seconds, detail=others)
        return replace(sample, repeat=draw.repeat)
