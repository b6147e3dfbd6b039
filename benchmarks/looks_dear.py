"""The confirmation of a dear command under each plan of looks: false claims, coverage, power and pairs taken.

The product's measure plans the pairs, says when to stop and gives the outcome. Gains are in standard deviations of one
pair's difference, under each noise model.

    python benchmarks/looks_dear.py [trials]
"""

import math
import sys
from dataclasses import asdict, replace
from statistics import fmean, pstdev

from simulated_run import BASELINE, Run, study
from simulation import Drift, Gauss, Spiky, Steps, table

from keepgain.referee.looks import DEAR_PLANS, sizes_text
from keepgain.store.records import Sample


class Heating(Gauss):
    """Each measurement is 1% slower than the one before, so whichever version goes second loses."""

    def noise(self):
        return 0.01 * self.count + super().noise()


class Stepping(Steps):
    """The machine's load may change between any two measurements."""

    def noise(self):
        self.pause()
        return super().noise()


MACHINES = {"gauss": Gauss, "spiky": Spiky, "drift": Drift, "steps": Stepping, "heating": Heating}
GAINS = (-1, 0, 0.5, 1, 1.5, 3)


def pair_deviation(kind):
    machine = kind(0)
    return pstdev(math.log(machine.measure(0.0) / machine.measure(0.0)) for _ in range(20_000))


DEVIATIONS = {kind: pair_deviation(kind) for kind in MACHINES.values()}


class Confirming(Run):
    """A run with a given plan of looks, whose confirmation is taken again and again."""

    def __init__(self, looks):
        super().__init__(study(cost="dear"), 0, 0.03)
        setup = self.state.setup | {"looks": list(map(asdict, looks))}
        self.state = replace(self.state, setup=setup, best="best", _records={})

    def trial(self, kind, gain, seed):
        """Whether it confirmed, whether its interval holds the truth, its pairs, and its estimate's error."""
        self.machine, self.merit, self.state.seed = kind(seed), gain * DEVIATIONS[kind], seed
        outcome, truth = self.confirm(), -math.expm1(-self.merit)
        error = (-math.log1p(-outcome.gain) - self.merit) / DEVIATIONS[kind]
        return outcome.verdict == "confirmed", outcome.low <= truth <= outcome.high, len(self.state.confirmation), error

    def _take(self, draw):
        if not hasattr(self, "machine"):  # the baseline's repeats
            return super()._take(draw)
        value = self.machine.measure(0.0 if draw.commit == BASELINE else self.merit)
        return Sample(draw.side, draw.commit, value, draw.seed, seconds=60.0)


def cell(run, kinds, gain, trials):
    results = (run.trial(kinds[seed % len(kinds)], gain, f"{gain} {seed}") for seed in range(trials))
    return [fmean(column) for column in zip(*results, strict=True)]


def line(cells, column, form):
    return " / ".join(format(100 * each[column] if column < 2 else each[column], form) for each in cells)


def main(trials):
    print(f"{trials:,} trials a cell, shared among the noise models. Gains: {' / '.join(map(str, GAINS))}.\n")
    rows = []
    for looks in DEAR_PLANS:
        cells = [cell(Confirming(looks), list(MACHINES.values()), gain, trials) for gain in GAINS]
        rows.append([sizes_text(looks), line(cells, 0, ".1f"), line(cells, 1, ".1f"), line(cells, 2, ".1f")])
    table(["pairs", "confirmed, %", "covered, %", "mean pairs"], rows)
    print(f"The last plan's mean error of the gain, in standard deviations: {line(cells, 3, '+.2f')}\n")
    rows, run = [], Confirming(DEAR_PLANS[-1])
    for name, kind in MACHINES.items():
        cells = [cell(run, [kind], gain, trials) for gain in (0, 1.5)]
        rows.append([name, line(cells, 0, ".1f"), line(cells, 1, ".1f"), line(cells, 2, ".1f")])
    table(["noise, with gains of 0 / 1.5", "confirmed, %", "covered, %", "mean pairs"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000)
