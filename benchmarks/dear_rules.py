"""Keep rules where measuring is dear: true gain from 118 measurements of search, and its confirmation.

True effects are drawn from the public results of karpathy/autoresearch: each row against the best before it."""

import argparse
import csv
import random
from pathlib import Path

from simulation import Climb, Machine, in_parallel, table

RESULTS = Path(__file__).resolve().parents[2] / "shared" / "data" / "karpathy-mar8-results.tsv"
NOISES = (0.0003, 0.001, 0.003)
SEARCH = 118
# The rule was tuned on the real effects, so it is also tried on two mixes that it was not tuned on.
OTHER_EFFECTS = {
    "half no-ops": [0.0] * 50 + [-0.003] * 30 + [0.0015] * 12 + [0.006] * 8,
    "nearly all slightly worse": [-0.002] * 95 + [0.004] * 5,
}


class Training(Machine):
    """A loss near 1, with effects that add up."""

    def __init__(self, seed, deviation):
        super().__init__(seed)
        self.deviation = deviation

    def measure(self, merit, version=None):
        self.count += 1
        return 0.9979 - merit + self.random.gauss(0, self.deviation)


def real_effects():
    with RESULTS.open(newline="") as handle:
        baseline, *rows = csv.DictReader(handle, delimiter="\t")
    best, effects = float(baseline["val_bpb"]), []
    for row in rows:
        if row["status"] != "crash":
            effects.append(best - float(row["val_bpb"]))
            best = float(row["val_bpb"]) if row["status"] == "keep" else best
    return effects


def simulate(rule, deviation, effects, runs):
    gain = useless = confirmed = 0
    for seed in range(runs):
        machine, proposer = Training(seed, deviation), random.Random(f"proposals {seed}")
        climb = Climb(machine, rule=rule, cost="dear", min_gain=None)
        while machine.count < SEARCH:
            effect = proposer.choice(effects)
            ruling = climb.experiment(effect, limit=SEARCH)
            useless += ruling is not None and ruling.verdict == "keep" and effect <= 0
        gain += climb.merit
        confirmed += bool(climb.best) and climb.confirm().confirmed
    return gain / runs, useless / runs, confirmed / runs


def compare(effects, noises, runs):
    jobs = [(rule, deviation, effects, runs) for deviation in noises for rule in ("thrifty", "single")]
    results = in_parallel(simulate, jobs)
    return [
        [
            deviation,
            f"{ours[0]:.4f} / {single[0]:.4f} ({ours[0] / single[0]:.1%})",
            f"{ours[1]:.2f} / {single[1]:.2f} ({ours[1] / single[1]:.1%})",
            f"{ours[2]:.0%} / {single[2]:.0%}",
        ]
        for deviation, ours, single in zip(noises, results[::2], results[1::2], strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    runs = parser.parse_args().runs
    print("Each cell: thrifty / single (thrifty's share).\n")
    rows = []
    if RESULTS.exists():
        rows += [[f"real, {runs:,} runs", *row] for row in compare(real_effects(), NOISES, runs)]
    else:
        print(f"{RESULTS} is absent, so the real effects are skipped.\n")
    for name, effects in OTHER_EFFECTS.items():
        rows += [[f"{name}, {runs // 10:,} runs", *row] for row in compare(effects, NOISES[1:2], runs // 10)]
    table(["effects", "noise sd", "true gain", "useless keeps", "runs confirmed"], rows)


if __name__ == "__main__":
    main()
