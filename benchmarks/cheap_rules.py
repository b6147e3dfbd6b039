"""Keep rules where measuring is cheap: keepgain's referee beside hillclimbanything's own `keep_decision`."""

import argparse
from collections import Counter

import peers
from simulation import CHEAP_MACHINES, Climb, Steps, in_parallel, proposals, table

from keepgain.referee.records import Ask

EXPERIMENTS = 50
PEER = f"hillclimbanything {peers.VERSIONS['hillclimbanything']}"
MACHINES = (*CHEAP_MACHINES, Steps)


def peer_keeps(machine, merit, effect, useful="5%"):
    """As `hca try` decides: 10 pairs in random order, and 10 more if it asks. Its warm-up and A/A run are left out."""
    from hca import stats

    machine.pause()
    scores = []
    for look, blocks in enumerate((stats.MIN_BLOCKS, stats.EXTENDED_BLOCKS), 1):
        while len(scores) < blocks:
            pair = machine.take(Ask(("best", "candidate"), shuffle=True), (merit, 0), (merit + effect, 1))
            scores.append(stats.log_ratio(pair.best[0], pair.candidate[0], "min"))
        decision = stats.keep_decision(scores, stats.parse_effect(useful, "min"), look=look, looks=2, direction="min")
        if decision["verdict"] != "extend":
            break
    return decision["verdict"] == "keep"


def simulate(rule, kind, runs):
    peers.importable()
    tried, kept, measurements = Counter(), Counter(), 0
    for seed in range(runs):
        machine = kind(seed)
        climb = None if rule == PEER else Climb(machine, rule=rule)
        for effect in proposals(seed, EXPERIMENTS):
            tried[effect] += 1
            kept[effect] += climb.experiment(effect).verdict == "keep" if climb else peer_keeps(machine, 0.0, effect)
        measurements += machine.count
    return *(100 * kept[effect] / tried[effect] for effect in (0.0, 0.05, 0.20)), measurements / runs / EXPERIMENTS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    peers.python()
    rules = ("sequential", PEER, "margin", "single")
    jobs = [(rule, kind, runs) for rule in rules for kind in MACHINES]
    results = {job[:2]: result for job, result in zip(jobs, in_parallel(simulate, jobs), strict=True)}
    print(f"{runs:,} runs of {EXPERIMENTS} experiments. Each cell: gauss / spiky / drift / steps.\n")
    rows = [
        [rule, *(" / ".join(f"{results[rule, kind][column]:.1f}" for kind in MACHINES) for column in range(4))]
        for rule in rules
    ]
    table(["rule", "no-ops kept, %", "+5% kept, %", "+20% kept, %", "measurements per experiment"], rows)
    ratios = (results[PEER, kind][3] / results["sequential", kind][3] for kind in MACHINES)
    print(f"sequential takes {' / '.join(f'{ratio:.2f}' for ratio in ratios)} times fewer measurements than {PEER}.")


if __name__ == "__main__":
    main()
