"""A search among prompts without files or calls: the product's own splits, pace and rules, on a world's answers.

It takes the steps of `engine/batches.py` in the same order. `capo_prompts.py command` checks that against real runs.
A world has `propose(best)`, which gives a new version or None; `carry(version, best)`, the same for a runner-up's
change on a new best; `answer(version, case)`; and `proposal_calls`.
"""

from functools import cache

from keepgain.cases.case import Case
from keepgain.cases.exposure import Exposure
from keepgain.cases.splits import WantedSizes, divide
from keepgain.engine.batches import batch_size
from keepgain.measures.cases import survey
from keepgain.measures.cases.halving import Halving, Pace
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.measure import RULE_VERSION
from keepgain.measures.cases.race import Race
from keepgain.measures.cases.tournament import Tournament
from keepgain.store.records import Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Terms

SEARCHED, HELD_OUT = 300, 300


class Spent(Exception):
    """The calls have run out."""


@cache
def planned(calls, experiments, batch):
    """The setup of a study of 300 cases to search on and 300 to hold out, whose search may make so many calls.

    `batch` is None for the default, 1 as under `try`, and 0 for the race. Cases are named by their numbers.
    """
    cases = [
        Case(str(n), f"case {n}", split="train" if n < SEARCHED else "heldout") for n in range(SEARCHED + HELD_OUT)
    ]
    wanted = WantedSizes(answers=calls and calls + 2 * HELD_OUT, experiments=experiments, in_batches=batch != 0)
    layout = Layout(survey.entries(divide(cases, [], Exposure(), wanted)), concurrency=16)
    pace = Pace.of(batch, layout, wanted, HELD_OUT, workers=1)
    return pace.added_to(Terms(rule_version=RULE_VERSION)).stored() | pace.stored(), layout


class Search:
    def __init__(self, world, plan, seed, calls=None, experiments=0):
        setup, self.layout = plan
        self.state = RunState(setup=setup, seed=seed, baseline="0", best="0", _records={Layout: self.layout})
        self.world, self.ceiling, self.experiments, self.calls = world, calls, experiments, 0

    def run(self):
        """Search to the end of the calls or of the proposals. Gives the best version."""
        state = self.state
        try:
            while True:
                self.measure_best()
                while len(state.undecided) < batch_size(state) and self.propose():
                    pass
                if not state.undecided:
                    return state.best
                self.judge()
        except Spent:
            return state.best

    def event(self, name, **fields):
        self.state.apply({"event": name, "time": "", **fields})

    def pay(self, calls):
        if self.ceiling and self.calls + calls > self.ceiling:
            self.calls = self.ceiling
            raise Spent
        self.calls += calls

    def take(self, draws):
        self.pay(len(draws))
        return [Sample(d.side, d.commit, self.world.answer(d.commit, d.case), case=d.case) for d in draws]

    def measure_best(self):
        best = self.state.best
        known = self.state.of_best.setdefault(best, [])
        lacking = sorted(set(self.layout.searched) - {sample.case for sample in known})
        known += self.take(self.layout.draws("best", best, lacking))

    def propose(self):
        state, n = self.state, len(self.state.experiments) + 1
        if 0 < self.experiments < n or (version := self.world.propose(state.best)) is None:
            return False
        self.pay(self.world.proposal_calls)
        self.event("open", n=n, parent=state.best, proposer="world")
        self.submit(n, version)
        return True

    def submit(self, n, version):
        details = {"hypothesis": "", "data": {}, "added": 1, "removed": 0, "removes_code": False}
        self.event("candidate", n=n, parent=self.state.best, commit=version, tree=version, **details)

    def judge(self):
        state, members = self.state, list(self.state.undecided.values())
        if state.terms.batch:
            self.event("batch", members=[each.n for each in members])
        try:
            self.play(members)
        except Spent:
            answered = {each.n: len(each.rounds) for each in members if state.is_in_batch(each)}
            batch = answered and state.batches[min(answered)]
            if batch and Tournament.of(state, batch).leader(batch, answered):
                self.event("cut", members=list(answered))
                places = Tournament.of(state, batch).places
                for n in sorted(answered, key=lambda n: places[n].promising):  # a runner-up waits for the winner
                    self.record(state.experiment(n), Halving(state, state.experiment(n)).decide())
            raise

    def play(self, members):
        """Each member in turn answers all that it can without waiting for a sibling."""
        rule = Halving if self.state.terms.batch else Race
        going = {each.n: rule(self.state, each).steps() for each in members}
        while going:
            for n, steps in list(going.items()):
                experiment = self.state.experiment(n)
                try:
                    draws = next(steps)
                    while draws:
                        experiment.rounds.append(self.take(draws))
                        draws = steps.send(experiment.rounds[-1])
                except StopIteration as end:
                    del going[n]
                    self.record(experiment, end.value)

    def record(self, experiment, decision):
        if decision.detail.get("runner_up") and (version := self.world.carry(experiment.commit, self.state.best)):
            self.submit(experiment.n, version)
        else:
            self.event("verdict", stage="search", n=experiment.n, decision=vars(decision))
