"""Simulated machines, and a loop that drives the product's referee against them."""

import math
import os
import random
from concurrent.futures import ProcessPoolExecutor

from keepgain.referee.bayes import SURE, USUAL_EFFORT, Trial
from keepgain.referee.calibration import baseline_seed, calibrate, more_baseline
from keepgain.referee.confirm import confirm, pairs_needed
from keepgain.referee.effort import for_candidate, for_second_look
from keepgain.referee.looks import DEAR_PLANS, TAIL, Look, best_goes_first, is_hopeless
from keepgain.referee.records import Ask, Round
from keepgain.referee.rules import decide


class Machine:
    """Measures a version of known merit. Lower is better; effects and noise are on the log."""

    loudness = 1.0
    """A factor on all of its noise."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def noise(self):
        return 0.0

    def reseed(self):
        """The next measurements get a new $KEEPGAIN_SEED."""

    def pause(self):
        """A proposer takes its turn."""

    def measure(self, merit, version=None):
        self.count += 1
        return 100 * math.exp(self.loudness * self.noise() - merit)

    def take(self, ask, best, candidate):
        """One round. Each side is a merit and a version."""
        self.reseed()
        sides = ask.sides[::-1] if ask.shuffle and self.random.random() < 0.5 else ask.sides
        values = {side: (self.measure(*(best if side == "best" else candidate)),) for side in sides}
        return Round(**values)


class Gauss(Machine):
    def noise(self):
        return self.random.gauss(0, 0.03)


class Spiky(Machine):
    def noise(self):
        return self.random.gauss(0, 0.018) + (self.random.expovariate(4) if self.random.random() < 0.08 else 0)


class Drift(Machine):
    def __init__(self, seed):
        super().__init__(seed)
        self.level = self.random.gauss(0, 0.02 / math.sqrt(1 - 0.95**2))

    def noise(self):
        self.level = 0.95 * self.level + self.random.gauss(0, 0.02)
        return self.level + self.random.gauss(0, 0.021)


class Steps(Gauss):
    """Gauss, and before one experiment in five the machine's load changes."""

    level = 0.0

    def pause(self):
        if self.random.random() < 0.2:
            self.level = self.random.gauss(0, 0.08)

    def noise(self):
        return self.level + super().noise()


class Reroll(Machine):
    """No noise but the seed's, and every edit draws other random numbers from the same seed."""

    def reseed(self):
        self.drawn = {}

    def measure(self, merit, version=None):
        return super().measure(merit + self.drawn.setdefault(version, self.random.gauss(0, 0.03)))


class Climb:
    """One run. `merit` is the truth about its best, which the referee never sees."""

    def __init__(self, machine, *, rule, cost="cheap", min_gain="5%", statistic="median", effort=USUAL_EFFORT):
        self.machine, self.merit, self.best, self.candidate = machine, 0.0, 0, 0
        values = []
        while more_baseline(values, 1.0, rule=rule, cost=cost):
            seeds = [baseline_seed(index, 1.0, rule=rule, cost=cost) for index in (len(values) - 1, len(values))]
            if seeds[0] != seeds[1]:
                machine.reseed()
            values.append(machine.measure(0.0, 0))
        self.calibration = calibrate(
            values, 1.0, direction="lower", min_gain=min_gain, rule=rule, cost=cost, statistic=statistic
        )
        self.memory = self.calibration.memory
        self.effort, self.granted, self.before = effort, 0.0, machine.count
        self.keeps = []
        """The true effect and the ruling of each keep that stands."""

    def experiment(self, effect, *, limit=math.inf, removes_code=False):
        """The ruling on a candidate, or None if the machine's count would pass `limit` first."""
        usual = for_candidate(self.effort, self.granted, self.machine.count - self.before, len(self._doubtful()))
        self.granted += self.effort
        answer = self._trial(effect, Trial(usual), limit, removes_code)
        if answer and answer.verdict == "keep":
            self.keeps.append((effect, answer))
        return answer

    def look_again(self):
        """Give each doubtful keep its second look, the newest first, as a run does before its confirmation."""
        doubtful = self._doubtful()
        while doubtful:
            usual = for_second_look(self.effort, self.granted, self.machine.count - self.before, len(doubtful))
            effect, ruling = keep = doubtful.pop()
            trial = Trial(usual, (ruling.gain, ruling.low, ruling.high), self.effort)
            if self._trial(-effect, trial).verdict == "keep":
                self.keeps.remove(keep)

    def _doubtful(self):
        return [keep for keep in self.keeps if not keep[1].simpler and (keep[1].probability or 1) < SURE]

    def _trial(self, effect, trial, limit=math.inf, removes_code=False):
        self.machine.pause()
        self.candidate += 1
        best, candidate = (self.merit, self.best), (self.merit + effect, self.candidate)
        rounds = []
        while isinstance(
            answer := decide(self.calibration, self.memory, rounds, removes_code=removes_code, trial=trial), Ask
        ):
            if self.machine.count + len(answer.sides) > limit:
                return None
            rounds.append(self.machine.take(answer, best, candidate))
        self.memory = answer.memory
        if answer.verdict == "keep":
            self.merit, self.best = candidate
        return answer

    def confirm(self):
        """The confirmation, where the budget sets it no limit."""
        fixed = [Look(pairs_needed(self.calibration, self.memory), TAIL)]
        looks, seed = fixed if self.calibration.cheap else DEAR_PLANS[-1], self.machine.random.getrandbits(32)
        old, new = [], []
        for look in looks:
            for pair in range(len(old), look.size):
                sides = ("candidate", "best") if best_goes_first(seed, pair) else ("best", "candidate")
                taken = self.machine.take(Ask(sides), (0.0, 0), (self.merit, self.best))
                old += taken.best
                new += taken.candidate
            found = confirm(self.calibration, old, new, tail=look.tail)
            if found.confirmed or look is looks[-1] or is_hopeless(looks, look.size, found.gain, found.low):
                break
        return found


EFFECTS, SHARES = (0.0, -0.10, 0.05, 0.20), (50, 30, 12, 8)
CHEAP_MACHINES = (Gauss, Spiky, Drift)


def proposals(seed, count):
    return random.Random(f"proposals {seed}").choices(EFFECTS, SHARES, k=count)


def in_parallel(function, jobs):
    """`function(*job)` for each job, on every core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    with ProcessPoolExecutor(cores) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()
