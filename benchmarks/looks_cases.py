"""The confirmation on held-out cases under each plan of looks, on real graded answers of pairs of prompts.

A population is two prompts of one model on a task's 300 cases, whose scores differ by exactly the true gain. Held-out
sets are drawn from it, and put before the referee look by look. The data have no labels, so macro-F1 is simulated.

    python benchmarks/looks_cases.py [trials]
"""

import random
import sys
from collections import Counter
from functools import cache

import numpy as np
import skewed_labels
from no_worse import read
from simulation import table

from keepgain.referee import labels
from keepgain.referee.cases import gain_interval
from keepgain.referee.looks import TAIL, Look, is_hopeless, looks_at_units, sizes_text
from keepgain.referee.no_worse import change_interval

CASES, FIRST_LOOK, MAX_LOSS = 300, 100, 3
PLANS = [[Look(300, TAIL)], *(looks_at_units(units, FIRST_LOOK) for units in (300, 750, 1_500))]
GAINS = (-3, 0, 1, 3, 6, 10)


def populations(tasks, points):
    """The shares of cases that are fixed and broken, for every pair of prompts with that gain."""
    found = []
    for answers in (rows.astype(int) for models in tasks for rows in models.values()):
        fixed = (1 - answers) @ answers.T
        chosen = (fixed - fixed.T == points * CASES // 100) & (fixed + fixed.T > 0)
        found.append(np.column_stack([fixed[chosen], fixed.T[chosen]]) / CASES)
    return np.concatenate(found)


@cache
def interval_of(interval, fixed, broken, look):
    return interval([1.0] * fixed + [-1.0] * broken + [0.0] * (look.size - fixed - broken), look.tail)


def follow(looks, interval_at, truth, margin=0.0):
    """Whether the claim of more than `-margin` is confirmed, whether the interval holds the truth, and the cases."""
    for look in looks:
        found = interval_at(look)
        lead, low = found.mean + margin, found.low + margin
        if low > 0 or look is looks[-1] or is_hopeless(looks, look.size, lead, low):
            break
    return low > 0, found.low <= truth <= found.high, look.size


def real_trial(looks, shares, rng, interval=gain_interval, margin=0.0):
    fixed, broken = shares[rng.integers(len(shares))]
    added = np.diff([0, *(look.size for look in looks)])
    counts = rng.multinomial(added, [fixed, broken, 1 - fixed - broken]).cumsum(axis=0).tolist()
    by_look = dict(zip(looks, counts, strict=True))
    return follow(looks, lambda look: interval_of(interval, *by_look[look][:2], look), fixed - broken, margin)


def labelled_trial(looks, rng, *, placebo):
    old = skewed_labels.classifier(rng)
    new = old if placebo else skewed_labels.classifier(rng)
    answers = []

    def interval_at(look):
        for label in rng.choices(skewed_labels.LABELS, skewed_labels.SHARES.values(), k=look.size - len(answers)):
            luck = rng.random()
            again = luck if rng.random() < skewed_labels.SHARED_LUCK else rng.random()
            answers.append((label, skewed_labels.answer(old[label], luck), skewed_labels.answer(new[label], again)))
        pairs = []
        for (label, before, after), count in Counter(answers).items():
            pairs += [labels.Pair([labels.Labelled(label, before)], [labels.Labelled(label, after)])] * count
        return labels.gain_interval("macro_f1", pairs, look.tail)

    return follow(looks, interval_at, skewed_labels.truth("macro_f1", new) - skewed_labels.truth("macro_f1", old))


def row(name, cells):
    confirmed, covered, cases = np.array([np.mean(each, axis=0) for each in cells]).T
    shares = (" / ".join(f"{100 * each:.1f}" for each in column) for column in (confirmed, covered))
    return [name, *shares, " / ".join(f"{each:,.0f}" for each in cases)]


def main(trials):
    tasks, rng = read(), np.random.default_rng(0)
    shares = {points: populations(tasks, points) for points in GAINS}
    columns = ["confirmed, %", "covered, %", "mean cases"]

    def cell(looks, found, **options):
        return [real_trial(looks, found, rng, **options) for _ in range(trials)]

    print(f"{trials:,} trials a cell. Prompts 3 points apart differ on {shares[3].sum(axis=1).mean():.0%} of cases.\n")
    rows = [row(sizes_text(looks), [cell(looks, shares[points]) for points in GAINS]) for looks in PLANS]
    table([f"held-out cases; gains of {' / '.join(map(str, GAINS))} points", *columns], rows)

    noisy = shares[3][shares[3].sum(axis=1) >= 0.15]
    rows = [row(sizes_text(looks), [cell(looks, noisy)]) for looks in (PLANS[0], PLANS[-1])]
    table([f"3 points, where 15% or more differ ({noisy.sum(axis=1).mean():.0%} on average)", *columns], rows)

    no_worse = {"interval": change_interval, "margin": MAX_LOSS / 100}
    rows = [
        row(sizes_text(looks), [cell(looks, shares[points], **no_worse) for points in (-MAX_LOSS, 0)])
        for looks in PLANS[1:]
    ]
    table([f"no worse by {MAX_LOSS} points; true losses of {MAX_LOSS} / 0", *columns], rows)

    rows, draw = [], random.Random(0)
    for looks in PLANS[1:]:
        cells = [[labelled_trial(looks, draw, placebo=each) for _ in range(trials // 4)] for each in (True, False)]
        rows.append(row(sizes_text(looks), cells))
    table([f"macro-F1, {trials // 4:,} trials; equal / random classifiers", *columns], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4_000)
