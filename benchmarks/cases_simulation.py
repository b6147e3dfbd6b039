"""Error rates and cost of case studies, simulated through the product's own race and confirmation.

The baseline is right on 70% of cases, and every answer flips with probability 0.03. An edit "f/b" fixes f points and
breaks b, as rates in the population that the cases are drawn from.

    python benchmarks/cases_simulation.py           # the confirmation and racing
    python benchmarks/cases_simulation.py runs     # whole runs, by the sizes of the splits
"""

import math
import random
import sys
from statistics import fmean

from keepgain.measures.cases import confirmation as confirming
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.race import Race
from keepgain.store.records import Experiment, Sample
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

    def measure_best(self):
        state, layout = self.state, Layout.of(self.state)
        if state.best not in state.of_best:
            state.of_best[state.best] = self.take(layout.draws("best", state.best, layout.searched))

    def races_to_a_keep(self, commit):
        steps = Race(self.state, Experiment(int(commit), self.state.best, "", "", {}, commit=commit)).steps()
        try:
            draws = next(steps)
            while True:
                draws = steps.send(self.take(draws))
        except StopIteration as end:
            return end.value.verdict == "keep"

    def confirmed(self):
        planned = confirming.plan(self.state) if self.state.best != self.state.baseline else []
        samples = [sample for draws in planned for sample in self.take(draws)]
        return confirming.conclude(self.state, samples, {}).verdict == "confirmed"


def confirmation(trials=1_000):
    print(f"Confirmation on 100 held-out cases ({trials:,} trials a row)")
    print("| edit | cases | confirmed | target |\n|---|---|---|---|")
    rows = [
        ((15, 0), 1, 1, "at least 85%"),
        ((5, 5), 1, 1, "at most 5%"),
        ((5, 5), 5, 1, "at most 5%"),
        ((5, 5), 20, 1, "at most 5%"),
        ((5, 5), 1, 3, "at most 5%"),
    ]
    for edit, group, repeats, target in rows:
        rng, confirmed = random.Random(1), 0
        for _ in range(trials):
            world = World(rng, heldout=100, group=group, repeats=repeats)
            world.state.best = world.edit(*edit)
            confirmed += world.confirmed()
        cases = f"in groups of {group}" if group > 1 else f"{repeats} repeats" if repeats > 1 else "independent"
        print(f"| fixes {edit[0]}, breaks {edit[1]} | {cases} | {confirmed / trials:.1%} | {target} |")


def racing(trials=2_500):
    """Full evaluation answers each validation case once, and shares the best's answers just as racing does."""
    rng = random.Random(2)
    rules = {"racing": [], "full, the same threshold": [], "full, keep any rise": []}
    for fixes, breaks in MIX * (trials // len(MIX)):
        world = World(rng, development=80, validation=200)
        world.measure_best()
        commit, world.calls = world.edit(fixes, breaks), 0
        best = [s for s in world.state.of_best["0"] if world.cases[s.case]["split"] == "validation"]
        differences = [world.answer(commit, sample.case) - sample.value for sample in best]
        lead, error = sum(differences), math.sqrt(sum(d * d for d in differences))
        results = [(world.races_to_a_keep(commit), world.calls), (lead > 0 and lead >= error, 200), (lead > 0, 200)]
        for rows, (kept, calls) in zip(rules.values(), results, strict=True):
            rows.append((calls, calls + 200 * kept, (fixes - breaks) * kept))
    print(f"Racing on 200 validation cases ({trials:,} candidates; racing's calls include its development cases)")
    print("| rule | calls a candidate | with the fresh look after keeps | true gain a candidate |\n|---|---|---|---|")
    means = {name: [fmean(column) for column in zip(*rows, strict=True)] for name, rows in rules.items()}
    for name, (calls, total, gain) in means.items():
        print(f"| {name} | {calls:.0f} | {total:.0f} | {gain:.2f} points |")
    for name in list(means)[1:]:
        calls, total, gain = (ours / theirs for ours, theirs in zip(means["racing"], means[name], strict=True))
        print(f"| racing as a share of: {name} | {calls:.0%} | {total:.0%} | {gain:.0%} |")


def run(rng, calls, sizes, mix):
    """A whole run, until the calls that are not set aside for the confirmation are spent."""
    world = World(rng, *sizes)
    state, left = world.state, calls - 2 * sizes[2]
    while world.calls < left:
        world.measure_best()
        commit = world.edit(*rng.choice(mix))
        world.calls += 1  # the proposal
        if world.races_to_a_keep(commit) and world.calls <= left:
            state.best = commit
    return world.accuracy[state.best] - BASELINE, state.best != "0" and world.confirmed()


def runs(trials=200):
    print(f"Whole runs under a ceiling on calls ({trials} a row)")
    print("| calls | edits | development / validation / held-out | true gain | confirmed |\n|---|---|---|---|---|")
    sizes = ((50, 30, 300), (50, 62, 300), (50, 125, 300), (50, 250, 300), (50, 62, 100))
    rows = [(2_000, "the mix", MIX, each) for each in sizes] + [(2_000, "none that helps", [(3, 3)], (50, 62, 300))]
    for calls, name, mix, sizes in rows:
        rng = random.Random(3)
        gains, confirmed = zip(*(run(rng, calls, sizes, mix) for _ in range(trials)), strict=True)
        splits = " / ".join(map(str, sizes))
        print(f"| {calls:,} | {name} | {splits} | {fmean(gains) * 100:.1f} points | {fmean(confirmed):.0%} |")


if __name__ == "__main__":
    for part in (runs,) if "runs" in sys.argv else (confirmation, racing):
        part()
        print()
