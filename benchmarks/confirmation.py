"""The confirmation under each rule: false claims, the interval's coverage, and power."""

import argparse
import math
from collections import Counter

from simulation import CHEAP_MACHINES, Climb, Machine, Reroll, in_parallel, table

EXPERIMENTS = 5
GAINS = (0.0, 0.01, 0.025, 0.05)


class SeededEdits(Reroll):
    """The baseline ignores the seed, so it looks exact. Every edit makes the number depend on the seed."""

    def measure(self, merit, version=None):
        return super().measure(merit, version) if version else Machine.measure(self, merit)


class FixedSeed(Reroll):
    """Ignores $KEEPGAIN_SEED: an edit's lucky draw repeats for ever."""

    def reseed(self):
        vars(self).setdefault("drawn", {})


STUDIES = {
    "bayes": ({"rule": "bayes", "min_gain": None}, CHEAP_MACHINES, Reroll),
    "sequential": ({"rule": "sequential"}, CHEAP_MACHINES, Reroll),
    "thrifty (dear)": ({"rule": "thrifty", "cost": "dear"}, CHEAP_MACHINES, Reroll),
    "exact": ({"rule": "exact"}, (Machine, SeededEdits), SeededEdits),
    "margin": ({"rule": "margin"}, CHEAP_MACHINES, Reroll),
    "single": ({"rule": "single"}, CHEAP_MACHINES, Reroll),
    'single, statistic = "mean"': ({"rule": "single", "statistic": "mean"}, CHEAP_MACHINES, Reroll),
}


def placebo(machine, options):
    """The confirmation of a search that had nothing to find, or None if it kept nothing."""
    climb = Climb(machine, **options)
    for _ in range(EXPERIMENTS):
        climb.experiment(0.0)
    return climb.confirm() if climb.best else None


def false_claims(name, runs):
    options, kinds, reroll = STUDIES[name]
    columns = ([kinds[seed % len(kinds)] for seed in range(runs)], [reroll] * runs)
    found = ([placebo(kind(seed), options) for seed, kind in enumerate(column)] for column in columns)
    return [f"{100 * sum(bool(each and each.confirmed) for each in column) / runs:.2f}" for column in found]


def coverage(name, runs):
    options, kinds, _ = STUDIES[name]
    covered, confirmed, tried = Counter(), Counter(), Counter()
    for seed in range(runs):
        kind = kinds[seed % len(kinds)]
        climb = Climb(kind(seed), **options)
        tried[kind] += 1
        if climb.calibration.rule == "exact":
            climb.experiment(0.2)  # A keep comes before any confirmation, and is where `exact` notices noise.
        for gain in GAINS:
            climb.merit, climb.best = -math.log1p(-gain), 1
            found = climb.confirm()
            covered[gain] += found.low - 1e-12 <= gain <= found.high + 1e-12
            confirmed[kind] += gain == 0.05 and found.confirmed
    return [
        " / ".join(f"{100 * covered[gain] / runs:.1f}" for gain in GAINS),
        " / ".join(f"{100 * confirmed[kind] / tried[kind]:.1f}" for kind in kinds),
    ]


def call(function, name, runs):
    return function(name, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4_000)
    runs = parser.parse_args().runs
    results = in_parallel(call, [(function, name, runs) for name in STUDIES for function in (false_claims, coverage)])
    print(f"{runs:,} runs per cell, shared evenly among gauss, spiky and drift (exact: no noise, and seeded edits).\n")
    header = [
        "rule",
        "no-ops confirmed, %",
        "re-rolls confirmed, %",
        "covers 0 / 1 / 2.5 / 5%",
        "+5% confirmed, by noise",
    ]
    table(header, [[name, *a, *b] for name, a, b in zip(STUDIES, results[::2], results[1::2], strict=True)])
    claims = [each for seed in range(runs) if (each := placebo(FixedSeed(seed), {"rule": "auto"})) and each.confirmed]
    limited = sum(any("on this input only" in note for note in each.notes) for each in claims)
    print(
        f"A benchmark that ignores $KEEPGAIN_SEED: {len(claims):,} of {runs:,} runs of re-rolls are confirmed, "
        f'and {limited:,} of those say "on this input only".'
    )


if __name__ == "__main__":
    main()
