"""How close the `search` proposer gets to the optimum, beside random search and plain Optuna, and its cost per turn.

Each method gets the same number of noise-free experiments. The figure is the share of the possible gain that it found.
"""

import math
import random
import statistics
import time

import optuna

from keepgain.proposers.search.points import Axis, next_point
from keepgain.study.search import Value

RUNS = 12
AXES = [
    Axis(Value(min=1, max=4096), True),
    Axis(Value(min=1e-5, max=1.0), False),
    Axis(Value(min=0.0, max=1.0), False),
    Axis(Value(choices=["a", "b", "c", "d"]), False),
    *(Axis(Value(choices=[False, True]), False) for _ in range(4)),
]


def problem(rng: random.Random, coupling: float):
    """A cost with a known optimum of 0, and a start that has about half of its values right, as real defaults do."""
    target = [axis.at(rng.random()) for axis in AXES]
    weights = [rng.expovariate(1) for _ in AXES]

    def cost(point) -> float:
        gaps = [math.log(point[0] / target[0]) / 4, math.log(point[1] / target[1]) / 6, 2 * (point[2] - target[2])]
        apart = gaps + [float(mine != best) for mine, best in zip(point[3:], target[3:], strict=True)]
        return sum(w * gap**2 for w, gap in zip(weights, apart, strict=True)) + coupling * (gaps[0] - gaps[1]) ** 2

    start = [
        best if index and rng.random() < 0.5 else AXES[index].at(rng.random()) for index, best in enumerate(target)
    ]
    return cost, tuple(start)


def keepgain(cost, start, turns: int, seed: int, clock: list[float] | None = None) -> float:
    here, trials, tried = start, [(start, -cost(start))], {start}
    for turn in range(turns):
        began = time.process_time()
        point = next_point(AXES, here, trials, tried, turn, f"{seed} {turn}")
        if clock is not None:
            clock.append(time.process_time() - began)
        trials.append((point, -cost(point)))
        tried.add(point)
        here = min(here, point, key=cost)
    return cost(here)


def plain_optuna(cost, start, turns: int, seed: int) -> float:
    def objective(trial: optuna.Trial) -> float:
        numbers = [trial.suggest_int("0", 1, 4096, log=True), trial.suggest_float("1", 1e-5, 1.0, log=True)]
        choices = [trial.suggest_categorical(str(n), axis.declared.choices) for n, axis in enumerate(AXES[3:], 3)]
        return cost([*numbers, trial.suggest_float("2", 0, 1), *choices])

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({str(index): value for index, value in enumerate(start)})
    study.optimize(objective, turns + 1)
    return study.best_value


def random_search(cost, start, turns: int, seed: int) -> float:
    rng = random.Random(f"random {seed}")
    return min(map(cost, [start, *([axis.at(rng.random()) for axis in AXES] for _ in range(turns))]))


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print("| experiments | keepgain | Optuna's default | random |\n|---|---|---|---|")
    problems = [problem(random.Random(seed), coupling) for coupling in (0, 3) for seed in range(RUNS)]
    for turns in (15, 50):
        shares = [
            statistics.mean(1 - method(*task, turns, seed) / task[0](task[1]) for seed, task in enumerate(problems))
            for method in (keepgain, plain_optuna, random_search)
        ]
        print(f"| {turns} | " + " | ".join(f"{share:.0%}" for share in shares) + " |")
    clock: list[float] = []
    keepgain(*problems[0], 1000, 0, clock)
    second, last = (1000 * statistics.mean(part) for part in (clock[100:200], clock[-100:]))
    print(f"\nCPU per turn: {second:.1f} ms over experiments 101-200, {last:.1f} ms over 901-1,000")


if __name__ == "__main__":
    main()
