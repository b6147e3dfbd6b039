"""How often a cheaper model is called "no worse", on real graded answers of three models to the same cases.

A population is one prompt of one model against one prompt of another, on a task's 300 cases. To give it a true loss of
exactly `max_loss`, or of nothing, its share of fixed or of broken cases is raised, by a point at most. Pairs that would
need more are left out. Held-out sets are drawn from it, and judged by the interval of keepgain's confirmation.

    python benchmarks/no_worse.py
"""

import csv
import gzip
from collections import defaultdict
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np

from keepgain.referee.no_worse import change_interval

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "capo-prompts" / "outcomes.csv.gz"
PAIRS, DRAWS, NEAR = 150, 40, 0.01
"""For each task, seed and pair of models, the pairs of prompts; and for each of those, the held-out sets."""


def read():
    prompts = defaultdict(lambda: defaultdict(list))
    with gzip.open(DATA, "rt") as file:
        for row in csv.DictReader(file):
            if "." not in row["correct"]:
                prompts[row["task"], row["seed"]][row["model"]].append([mark == "1" for mark in row["correct"]])
    return [{model: np.array(rows) for model, rows in models.items()} for models in prompts.values()]


def populations(tasks, loss, rng, *, same_model):
    """The shares of cases that are fixed and broken, for pairs whose true loss is `loss`."""
    found = []
    for models in tasks:
        for old, new in [(name, name) for name in models] if same_model else permutations(models, 2):
            before, after = (models[name][rng.integers(len(models[name]), size=PAIRS)] for name in (old, new))
            fixed, broken = (~before & after).mean(axis=1), (before & ~after).mean(axis=1)
            off = broken - fixed - loss
            near = (abs(off) <= NEAR) & (fixed + broken > 0)
            found += zip((fixed + np.maximum(off, 0))[near], (broken - np.minimum(off, 0))[near], strict=True)
    return found


@cache
def lowest(fixed, broken, cases):
    return change_interval([1.0] * fixed + [-1.0] * broken + [0.0] * (cases - fixed - broken)).low


def called_no_worse(found, cases, max_loss, rng):
    counts = np.concatenate([rng.multinomial(cases, [f, b, 1 - f - b], size=DRAWS) for f, b in found])
    return np.mean([lowest(fixed, broken, cases) > -max_loss for fixed, broken, _ in counts.tolist()])


def main():
    tasks, rng, sizes = read(), np.random.default_rng(0), (150, 300, 600)
    print(f"| change | max_loss | true loss | pairs | answers that differ | {' | '.join(map(str, sizes))} cases |")
    for change, same_model in (("another model", False), ("another prompt", True)):
        for max_loss in (0.03, 0.05):
            for loss in (max_loss, 0.0):
                found = populations(tasks, loss, rng, same_model=same_model)
                rates = " | ".join(f"{called_no_worse(found, cases, max_loss, rng):.1%}" for cases in sizes)
                differ = np.median([fixed + broken for fixed, broken in found])
                print(f"| {change} | {max_loss} | {loss} | {len(found)} | {differ:.0%} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
