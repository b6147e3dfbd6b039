"""Error rates and cost of case studies, simulated through the product's own rules and confirmation.

The baseline is right on 70% of cases, and every answer flips with probability 0.03. An edit "f/b" fixes f points and
breaks b, as rates in the population that the cases are drawn from.

    python benchmarks/cases_simulation.py                  # the confirmation
    python benchmarks/cases_simulation.py runs [TRIALS]    # whole runs, by keep rule
"""

import math
import random
import sys
from statistics import fmean, stdev

from simulated_search import HELD_OUT, SEARCHED, Search, planned

from keepgain.measures.cases import confirmation as confirming
from keepgain.store.records import Sample
from keepgain.store.state import RunState

BASELINE, FLIP = 0.7, 0.03
MIX = [(3, 3)] * 25 + [(2, 12)] * 15 + [(7, 2)] * 6 + [(16, 1)] * 4


class World:
    """Versions with a true result on each case. With `group`, so many cases in a row share theirs."""

    def __init__(self, rng, development=0, validation=0, heldout=0, group=1, repeats=1):
        splits = ["development"] * development + ["validation"] * validation + ["heldout"] * heldout
        self.rng, self.calls = rng, 0
        self.cases = {str(n): {"split": split, "unit": str(n // group)} for n, split in enumerate(splits)}
        units = dict.fromkeys(entry["unit"] for entry in self.cases.values())
        self.truth = {"0": {unit: rng.random() < BASELINE for unit in units}}
        self.accuracy = {"0": BASELINE}
        setup = {"cases": self.cases, "repeats": repeats, "concurrency": 16}
        self.state = RunState(setup=setup, seed=rng.getrandbits(40), baseline="0", best="0")

    def edit(self, fixes, breaks):
        fix, spoil = fixes / 100 / (1 - BASELINE), breaks / 100 / BASELINE
        parent, commit = self.state.best, str(len(self.truth))
        chance = self.rng.random
        self.truth[commit] = {
            u: chance() >= spoil if right else chance() < fix for u, right in self.truth[parent].items()
        }
        self.accuracy[commit] = self.accuracy[parent] * (1 - spoil) + (1 - self.accuracy[parent]) * fix
        return commit

    def take(self, draws):
        self.calls += len(draws)
        return [Sample(d.side, d.commit, self.answer(d.commit, d.case), case=d.case, repeat=d.repeat) for d in draws]

    def answer(self, commit, case):
        return float(self.truth[commit][self.cases[case]["unit"]] != (self.rng.random() < FLIP))

    def confirmed(self):
        planned = confirming.plan(self.state) if self.state.best != self.state.baseline else []
        samples = [sample for draws in planned for sample in self.take(draws)]
        return confirming.conclude(self.state, samples, {}).verdict == "confirmed"


def confirmation(trials=1_000):
    print(f"Confirmation on 100 held-out cases ({trials:,} trials a row)")
    print("| edit | cases | confirmed |\n|---|---|---|")
    rows = [((15, 0), 1, 1), ((5, 5), 1, 1), ((5, 5), 5, 1), ((5, 5), 20, 1), ((5, 5), 1, 3)]
    for edit, group, repeats in rows:
        rng, confirmed = random.Random(1), 0
        for _ in range(trials):
            world = World(rng, heldout=100, group=group, repeats=repeats)
            world.state.best = world.edit(*edit)
            confirmed += world.confirmed()
        cases = f"in groups of {group}" if group > 1 else f"{repeats} repeats" if repeats > 1 else "independent"
        print(f"| fixes {edit[0]}, breaks {edit[1]} | {cases} | {confirmed / trials:.1%} |")


class Edits(World):
    """A world for `Search`, in which each proposal is an edit of the best, drawn from a mix."""

    proposal_calls = 1

    def __init__(self, rng, mix):
        super().__init__(rng, heldout=SEARCHED + HELD_OUT)
        self.mix, self.effects = mix, {}

    def propose(self, best):
        return self.apply(self.rng.choice(self.mix), best)

    def carry(self, version, best):
        return self.apply(self.effects[version], best)

    def apply(self, effect, best):
        self.state.best = best
        self.effects[commit := self.edit(*effect)] = effect
        return commit


def run(rng, mix, calls, experiments, batch):
    """A whole run. Gives its true gain, whether it was confirmed, and the calls of its search."""
    world = Edits(rng, mix)
    search = Search(world, planned(calls, experiments, batch), rng.getrandbits(40), calls, experiments)
    best, world.state = search.run(), search.state
    return world.accuracy[best] - BASELINE, best != "0" and world.confirmed(), search.calls


def runs(trials=200):
    print(f"Whole runs with {HELD_OUT} held-out cases ({trials} a row)")
    print(f"| edits | limit | rule | true gain, points | confirmed | search calls |\n{'|---' * 6}|")
    rules = {"batches": None, "one at a time": 1, "race": 0}
    rows = [("the mix", MIX, 1_400, 0, rule) for rule in rules]
    rows += [("the mix", MIX, *limit, rule) for limit in ((4_000, 0), (None, 24)) for rule in ("batches", "race")]
    rows += [("none that helps", [(3, 3)], 1_400, 0, rule) for rule in ("batches", "one at a time")]
    for name, mix, calls, experiments, rule in rows:
        rng = random.Random(3)
        gains, confirmed, made = zip(
            *(run(rng, mix, calls, experiments, rules[rule]) for _ in range(trials)), strict=True
        )
        limit = f"{calls:,} search calls" if calls else f"{experiments} experiments"
        gain = f"{fmean(gains) * 100:.1f} ± {stdev(gains) * 100 / math.sqrt(trials):.1f}"
        print(f"| {name} | {limit} | {rule} | {gain} | {fmean(confirmed):.1%} | {fmean(made):,.0f} |", flush=True)


if __name__ == "__main__":
    if "runs" in sys.argv:
        runs(*map(int, sys.argv[2:]))
    else:
        confirmation()
