"""What trying near misses together adds, on the effects of real climbs, through the product's own referee.

The effects of combined changes are taken to add up, and no two conflict. Real ones do less well.
"""

import argparse
from dataclasses import dataclass
from statistics import fmean, stdev

from real_climbs import EFFECTS, SETTINGS, TUNED_ON, available, is_mature, machine_for, read_climbs
from simulation import Climb, Gauss, in_parallel, table

from keepgain.referee.combination import MOST, Lead, worth_trying


@dataclass
class Tried:
    """One experiment: the true effect of each change in it, and its ruling."""

    effects: list[float]
    ruling: object

    @property
    def lead(self):
        return Lead.of(self.ruling.gain, self.ruling.low, self.ruling.high)


def run(effects, climb):
    """Every experiment of one run, in order."""
    history, waiting = [], []

    def experiment(parts):
        history.append(tried := Tried(parts, climb.experiment(sum(parts))))
        if tried.ruling.verdict == "noise" and tried.lead.promising:
            waiting.append(tried)
            waiting.sort(key=lambda each: -each.lead.gain)

    for n, effect in enumerate(effects, 1):
        experiment([effect])
        while worth_trying([each.lead for each in waiting[:MOST]], 0.0, ending=n == len(effects)):
            members, waiting[:] = waiting[:MOST], waiting[MOST:]
            experiment([part for member in members for part in member.effects])
    climb.look_again()
    return history


def simulate(climbs, rule, noise, effort, runs, seed):
    """For each run of each climb: its name, and what the combinations in it came to."""
    results, cost = [], "dear" if rule == "thrifty" else "cheap"
    for name, effects in climbs.items():
        for index in range(runs):
            machine = machine_for(Gauss, noise, f"{seed} {name} {index}")
            climb = Climb(machine, rule=rule, cost=cost, min_gain=None, effort=effort)
            history = run(effects, climb)
            standing = {id(ruling) for _, ruling in climb.keeps}
            kept = [(n, tried.effects) for n, tried in enumerate(history) if id(tried.ruling) in standing]
            added = [sum(parts) for _, parts in kept if len(parts) > 1]
            displaced = sum(sum(parts) for n, parts in kept if n >= len(effects))
            results.append(
                {
                    "climb": name,
                    "added": 100 * sum(added) / available(effects),
                    "net": 100 * (sum(added) - displaced) / available(effects),
                    "tried": len(history) - len(effects),
                    "kept": len(added),
                    "useless": sum(effect <= 0 for effect in added),
                }
            )
    return results


def points(results, key, names):
    values = [result[key] for result in results if result["climb"] in names]
    return f"{fmean(values):+.1f} ± {stdev(values) / len(values) ** 0.5:.1f}"


def row(climbs, job, results):
    _, rule, noise, *_ = job
    mature = [name for name, effects in climbs.items() if is_mature(effects)]
    others = [name for name in climbs if name not in TUNED_ON]
    tried, kept, useless = (sum(result[key] for result in results) for key in ("tried", "kept", "useless"))
    return [
        f"{noise:.0%}",
        rule,
        *(points(results, "added", names) for names in (climbs, mature, others)),
        points(results, "net", climbs),
        f"{tried / len(results):.1f}",
        f"{kept} of {tried}",
        useless,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effects", default=EFFECTS, help="a TSV file with the columns `climb` and `effect`")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    climbs = read_climbs(given.effects)
    jobs = [
        (climbs, rule, noise, effort, given.runs, given.seed)
        for noise, effort in SETTINGS
        for rule in ("bayes", "sequential", "thrifty")
    ]
    header = ["noise", "rule", "points added", "mature", "not tuned on", "at equal experiments"]
    rows = [row(climbs, job, results) for job, results in zip(jobs, in_parallel(simulate, jobs), strict=True)]
    table([*header, "combinations a run", "kept", "useless"], rows)


if __name__ == "__main__":
    main()
