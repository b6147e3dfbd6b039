"""How close the `search` proposer gets to the best configuration of real systems, beside Optuna and random search.

The tables are MOOT's (https://github.com/timm/moot): every combination of a system's settings, measured. Each method
starts from the same random row and gets the same number of experiments. Regret is how far its choice falls short of the
best row, where 1 is the median row.
"""

import argparse
import csv
import math
import random
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median, variance

import optuna

from keepgain.proposers.search.points import Axis, next_point
from keepgain.study.search import Value

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "moot-configs"
TUNED_ON = ["LLVM", "SS-C", "SS-I", "SS-K"]
OTHERS = ["deeparch", "PostgreSQL", "SS-E", "SS-J"]


class Table:
    """A system's settings, and its first objective for each combination of them. Repeated rows are averaged."""

    def __init__(self, path):
        with path.open(newline="") as file:
            header, *rows = csv.reader(file)
        rows = [[float(cell) for cell in row] for row in rows]
        objective = next(index for index, name in enumerate(header) if name.strip()[-1] in "+-")
        self.sign = 1 if header[objective].strip().endswith("+") else -1
        self.levels = [sorted({row[index] for row in rows}) for index in range(objective)]
        varied = [index for index, levels in enumerate(self.levels) if len(levels) > 1]
        self.levels = [self.levels[index] for index in varied]
        repeats = defaultdict(list)
        for row in rows:
            repeats[tuple(row[index] for index in varied)].append(row[objective])
        self.scores = {point: fmean(scores) for point, scores in repeats.items()}
        self.best = max(self.scores.values(), key=lambda score: self.sign * score)
        self.middle = median(self.scores.values())

    def regret(self, point):
        return (self.best - self.scores[point]) / (self.best - self.middle)

    def merit(self, point):
        return self.sign * math.log(self.scores[point])


def keepgain(levels, measure, start, turns, seed):
    axes = [Axis(Value(choices=choices), False) for choices in levels]
    return climb(axes, measure, start, turns, seed)


def climb(axes, measure, start, turns, seed):
    merits = {start: measure(start)}
    for turn in range(turns):
        here = max(merits, key=merits.get)
        point = next_point(axes, here, list(merits.items()), set(merits), turn, f"{seed} {turn}")
        merits[point] = measure(point)
    return max(merits, key=merits.get)


def plain_optuna(levels, measure, start, turns, seed):
    """Its default sampler. Like keepgain, it is told the order of each setting's levels."""

    def point_of(params):
        return tuple(choices[params[str(index)]] for index, choices in enumerate(levels))

    def objective(trial):
        for index, choices in enumerate(levels):
            if len(choices) == 2:
                trial.suggest_categorical(str(index), [0, 1])
            else:
                trial.suggest_int(str(index), 0, len(choices) - 1)
        return measure(point_of(trial.params))

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({str(index): levels[index].index(value) for index, value in enumerate(start)})
    study.optimize(objective, turns + 1)
    return point_of(study.best_params)


def random_search(levels, measure, start, turns, seed):
    rng = random.Random(f"random {seed}")
    return max([start, *(tuple(map(rng.choice, levels)) for _ in range(turns))], key=measure)


METHODS = {"keepgain": keepgain, "Optuna's default": plain_optuna, "random": random_search}


def regret(table, method, seed, options):
    rng = random.Random(f"start {seed}")
    start = rng.choice(sorted(table.scores))

    def measure(point):
        return table.merit(point) + rng.gauss(0, options.noise)

    return table.regret(method(table.levels, measure, start, options.experiments, seed))


def summary(samples):
    """The mean over tables, and its standard error."""
    error = math.sqrt(sum(variance(each) / len(each) for each in samples)) / len(samples)
    return f"{fmean(map(fmean, samples)):.3f} ± {error:.3f}"


def time_per_turn():
    """On eight ranges, since no table has enough rows."""
    axes, clock = [Axis(Value(min=0.0, max=1.0), False) for _ in range(8)], []

    def measure(point):
        clock.append(time.process_time())
        return -sum((value - 0.3) ** 2 for value in point)

    climb(axes, measure, (0.9,) * 8, 1000, 0)
    second, last = (10 * (clock[end] - clock[end - 100]) for end in (200, 1000))
    print(f"\nCPU per turn: {second:.1f} ms over experiments 101-200, {last:.1f} ms over 901-1,000")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of MOOT's tables")
    parser.add_argument("--runs", type=int, default=40, help="for each table")
    parser.add_argument("--experiments", type=int, default=30)
    parser.add_argument("--noise", type=float, default=0.0, help="of a measurement, on the log: 0.03 is 3%%")
    options = parser.parse_args()
    if not options.data.is_dir():
        print(f"Skipped: there is no {options.data}. Give the folder of MOOT's tables as --data.")
        return
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"| table | {' | '.join(METHODS)} |\n|---|---|---|---|")
    regrets = {}
    for name in TUNED_ON + OTHERS:
        table = Table(options.data / f"{name}.csv")
        regrets[name] = [
            [regret(table, method, seed, options) for seed in range(options.runs)] for method in METHODS.values()
        ]
        print(f"| {name} | " + " | ".join(f"{fmean(each):.3f}" for each in regrets[name]) + " |", flush=True)
    for label, names in {"tuned on": TUNED_ON, "the others": OTHERS, "all": TUNED_ON + OTHERS}.items():
        columns = zip(*(regrets[name] for name in names), strict=True)
        print(f"| {label} | " + " | ".join(map(summary, columns)) + " |")
    if not options.noise:
        time_per_turn()


if __name__ == "__main__":
    main()
