"""Builds that differ from themselves: how often a run with nothing to find is confirmed, and what the care costs."""

import argparse
from statistics import fmean

from simulated_run import Run, study
from simulation import in_parallel, table

EXPERIMENTS = 4
LUCKS = (0.0, 0.003, 0.01, 0.03)
MACHINES = {
    "no noise": {"noise": 0.0},
    "1% noise": {"noise": 0.01},
    "3% noise": {"noise": 0.03},
    "1% noise, 5 min builds": {"noise": 0.01, "build_seconds": 300},
    "1% noise, 1 min measurements": {"noise": 0.01, "seconds": 60},
}
STUDY = study(build="make")


def cell(machine, luck, runs, first_seed, cheap_rule):
    noticed = claimed = forced = found = 0
    builds = []
    for seed in range(first_seed, first_seed + runs):
        run = Run(STUDY, seed, luck=luck, cheap_rule=cheap_rule, **MACHINES[machine])
        noticed += run.standing == "varying"
        for _ in range(EXPERIMENTS):
            run.experiment()
        claimed += run.confirm().verdict == "confirmed"
        # The worst case: the search has kept a change that does nothing.
        run.state.best, run.builds = f"version {len(run.truth) - 1}", 0
        forced += run.confirm().verdict == "confirmed"
        builds.append(run.builds)
        if seed % 4 == 0:
            run.truth[run.state.best] = {"ms": 90.0}
            found += 4 * (run.confirm().verdict == "confirmed")
    shares = (f"{100 * count / runs:.1f}" for count in (noticed, claimed, forced, found))
    return [machine, f"{luck:.1%}" if luck else "a timestamp", *shares, f"{fmean(builds):.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--cheap-rule", choices=["bayes", "sequential"], default="bayes")
    runs, cheap_rule = parser.parse_args().runs, parser.parse_args().cheap_rule
    cells = [(machine, luck) for machine in MACHINES for luck in LUCKS]
    rows = in_parallel(cell, [(*each, runs, index * runs, cheap_rule) for index, each in enumerate(cells)])
    print(f"{runs:,} runs per row, each of {EXPERIMENTS} changes that do nothing. Shares are in percent.\n")
    header = ["machine", "the build varies by", "noticed", "placebo runs confirmed", "confirmed, had one been kept"]
    table([*header, "a 10% gain confirmed", "builds to confirm"], rows)


if __name__ == "__main__":
    main()
