"""Limits on members and secondary metrics: how often they stop a harmless gain, and how often a real loss."""

import argparse
from statistics import fmean

from simulated_run import Run, study
from simulation import in_parallel, table

MEMBERS = [f"m{index}" for index in range(20)]
SUITE = study(metric=MEMBERS)
SECONDARY = study(secondary={"size": {"max_rise": "10%"}})
GAIN = dict.fromkeys(MEMBERS[-4:], 0.5)
"""Four members halve, and the others are untouched: 13% in all."""
LOSSES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0)
MACHINES = {
    "10% noise": {"noise": 0.1},
    "2% noise": {"noise": 0.02},
    "10% noise, dear": {"noise": 0.1, "seconds": 60},
    "2% noise, dear": {"noise": 0.02, "seconds": 60},
}


def trial(run, changes):
    """What became of a run's candidates, and of its best."""
    before = run.measurements
    verdicts = [run.experiment(factors).verdict for factors in changes]
    measurements = (run.measurements - before) / len(changes)
    outcome = run.confirm()
    stopped = outcome.verdict == "unconfirmed" and outcome.low > 0  # by a limit
    named = any(note.startswith("Got worse") for note in outcome.notes)
    return verdicts.count("discard") / len(changes), verdicts.count("keep") / len(changes), stopped, named, measurements


def row(title, machine, runs, first_seed, which, options, changes, cheap_rule):
    found = [
        trial(Run(which, seed, cheap_rule=cheap_rule, **options), changes)
        for seed in range(first_seed, first_seed + runs)
    ]
    *shares, measurements = map(fmean, zip(*found, strict=True))
    return [machine, title, runs, *(f"{100 * share:.1f}" for share in shares), f"{measurements:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--cheap-rule", choices=["bayes", "sequential"], default="bayes")
    runs, cheap_rule = parser.parse_args().runs, parser.parse_args().cheap_rule
    jobs = []
    for machine, options in MACHINES.items():
        for loss in LOSSES:
            # The other members gain a little more, so that the mean gains the same.
            factors = dict.fromkeys(GAIN, 0.5 / (1 + loss) ** 0.25) | {MEMBERS[0]: 1 + loss}
            title = f"one member loses {loss:.0%}" if loss else "no member loses"
            jobs.append((title, machine, runs // 4 if loss else runs, SUITE, options, [factors]))
    quiet, noisy = MACHINES["2% noise"], MACHINES["10% noise"]
    jobs += [
        ("nothing changes", "10% noise", runs, SUITE, noisy, [{}]),
        ("one member halves, and one doubles", "10% noise", runs // 4, SUITE, noisy, [{"m0": 2, "m1": 0.5}]),
        ("five gains in a row, no member loses", "10% noise", runs // 4, SUITE, noisy, [GAIN] * 5),
        ("five gains, each costs one member 4%", "2% noise", runs // 4, SUITE, quiet, [GAIN | {"m0": 1.04}] * 5),
    ]
    for rise in (0.0, 0.3, 0.5):
        title, options = (
            f"a 50% gain; a secondary, limited to 10%, rises {rise:.0%}",
            {"noise": {"ms": 0.03, "size": 0.2}},
        )
        jobs.append((title, "20% noise in it", runs, SECONDARY, options, [{"ms": 0.5, "size": 1 + rise}]))
    rows = in_parallel(row, [(*job[:3], index * runs, *job[3:], cheap_rule) for index, job in enumerate(jobs)])
    print("A suite of 20, in which a candidate gains 13%. `max_regression` is 5%. Shares are in percent.\n")
    header = ["machine", "truth", "runs", "discarded", "kept", "stopped in the confirmation", "a loss named there"]
    table([*header, "measurements a candidate"], rows)


if __name__ == "__main__":
    main()
