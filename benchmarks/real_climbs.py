"""Keep rules on the effects of real climbs: how much of the available gain each one ends with.

The product's referee and hillclimbanything's own `keep_decision` judge the same changes, on simulated machines.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import peers
from cheap_rules import MACHINES, PEER, peer_keeps
from simulation import Climb, Gauss, in_parallel, table

EFFECTS = Path(__file__).resolve().parents[2] / "shared" / "data" / "real-climbs" / "effects.tsv"
TUNED_ON = ("bluejay", "mcts-2", "baton-sdk-2", "datadog-static-analyzer")
"""With seed 42 and Gaussian noise of 3%."""
SETTINGS = ((0.03, 25), (0.07, 60))
"""The noise, and the effort that goes with it."""
PLACEBO_EXPERIMENTS = 10


def read_climbs(path=EFFECTS):
    """By climb, the true effect of each experiment."""
    climbs = defaultdict(list)
    with Path(path).open(newline="") as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            climbs[row["climb"]].append(float(row["effect"]))
    return dict(climbs)


def available(effects):
    return sum(effect for effect in effects if effect > 0)


def is_mature(effects):
    return available(effect for effect in effects if effect < 0.05) > 0.4 * available(effects)


def machine_for(kind, noise, seed):
    """One of the noise models, which are made for 3%, scaled to `noise`."""
    machine = kind(seed)
    machine.loudness = noise / 0.03
    return machine


def replay(effects, machine, rule, effort):
    """The effects that stand at the end of one run."""
    if rule == PEER:  # a small useful effect lets it keep all that its test passes
        return [effect for effect in effects if peer_keeps(machine, 0.0, effect, useful="0.5%")]
    climb = Climb(machine, rule=rule, min_gain=None, effort=effort)
    for effect in effects:
        climb.experiment(effect)
    climb.look_again()
    return [effect for effect, _ in climb.keeps]


def simulate(climbs, rule, kind, noise, effort, runs, seed):
    """By climb and run: the share of the gain net of losses, the keeps, the useless ones, and measurements each."""
    if rule == PEER:
        peers.importable()
    results = defaultdict(list)
    for name, effects in climbs.items():
        for run in range(runs):
            machine = machine_for(kind, noise, f"{seed} {name} {run}")
            kept = replay(effects, machine, rule, effort)
            useless = sum(effect <= 0 for effect in kept)
            results[name].append((sum(kept) / available(effects), len(kept), useless, machine.count / len(effects)))
    return results


def share(results, names):
    """The mean share over these climbs, with its standard error."""
    by_run = [100 * fmean(run[0] for run in runs) for runs in zip(*(results[name] for name in names), strict=True)]
    return f"{fmean(by_run):.1f} ± {stdev(by_run) / len(by_run) ** 0.5:.1f}" if by_run else ""


def useless_keeps(runs):
    return f"{100 * sum(run[2] for run in runs) / max(sum(run[1] for run in runs), 1):.1f}"


def measurements(results):
    return fmean(run[3] for runs in results.values() for run in runs)


def row(climbs, job, results):
    _, rule, kind, noise, effort, *_ = job
    mature = [name for name, effects in climbs.items() if is_mature(effects)]
    label = f"{rule}, effort {effort:g}" if rule == "bayes" else rule
    shares = (share(results, names) for names in (climbs, mature, [name for name in climbs if name not in TUNED_ON]))
    every_run = [run for runs in results.values() for run in runs]
    return [
        f"{noise:.0%} {kind.__name__.lower()}",
        label,
        *shares,
        useless_keeps(every_run),
        f"{measurements(results):.1f}",
    ]


def placebo(kind, runs, seed):
    """Of whole runs in which no change does anything: the no-ops that stand, and the runs confirmed, in percent."""
    kept = confirmed = 0
    for run in range(runs):
        climb = Climb(kind(f"{seed} placebo {run}"), rule="bayes", min_gain=None)
        for _ in range(PLACEBO_EXPERIMENTS):
            climb.experiment(0.0)
        climb.look_again()
        kept += len(climb.keeps)
        confirmed += bool(climb.keeps) and climb.confirm().confirmed
    return kind.__name__.lower(), f"{100 * kept / runs / PLACEBO_EXPERIMENTS:.1f}", f"{100 * confirmed / runs:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effects", default=EFFECTS, help="a TSV file with the columns `climb` and `effect`")
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--placebo-runs", type=int, default=250)
    parser.add_argument("--seed", type=int, default=2)
    given = parser.parse_args()
    climbs = read_climbs(given.effects)
    peers.python()

    def jobs_for(rules, kinds, settings):
        return [
            (climbs, rule, kind, noise, effort, given.runs, given.seed)
            for noise, effort in settings
            for rule in rules
            for kind in kinds
        ]

    jobs = jobs_for(["bayes"], MACHINES, SETTINGS) + jobs_for([PEER, "sequential", "single"], [Gauss], SETTINGS)
    found = list(zip(jobs, in_parallel(simulate, jobs), strict=True))
    # The peer's measurements, rounded down, less one for keepgain's baseline.
    equal = [(job[3], int(measurements(results)) - 1) for job, results in found if job[1] == PEER]
    jobs = jobs_for(["bayes"], [Gauss], equal)
    found += zip(jobs, in_parallel(simulate, jobs), strict=True)

    print(f"{given.runs} runs of each of {len(climbs)} climbs, seed {given.seed}.\n")
    header = ["noise", "rule", "share, %", "mature", "not tuned on", "useless keeps, %", "measurements"]
    table(header, [row(climbs, *each) for each in sorted(found, key=lambda each: each[0][3])])
    first = found[0][1]
    by_climb = [
        [name, share(first, [name]), useless_keeps(runs), f"{measurements({name: runs}):.1f}"]
        for name, runs in first.items()
    ]
    table(["climb, in the first row", "share, %", "useless keeps, %", "measurements"], by_climb)
    if given.placebo_runs:
        print(f"{given.placebo_runs} placebo runs of {PLACEBO_EXPERIMENTS} experiments.\n")
        rows = in_parallel(placebo, [(kind, given.placebo_runs, given.seed) for kind in MACHINES])
        table(["noise", "no-ops kept, %", "runs confirmed, %"], rows)


if __name__ == "__main__":
    main()
