"""Macro-F1 and balanced accuracy on skewed labels: how often the intervals cover the truth, and confirm a placebo.

Each trial draws two classifiers with known confusion matrices, and a held-out set for keepgain's confirmation.

    python benchmarks/skewed_labels.py [trials] [seed]
"""

import random
import sys
from statistics import fmean

from keepgain.measures.cases import confirmation
from keepgain.measures.cases.layout import CaseEntry, Layout
from keepgain.referee.labels import Labelled, label_score
from keepgain.store.records import Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Terms

SHARES = {"neutral": 0.7, "positive": 0.2, "negative": 0.1}
LABELS = list(SHARES)
SHARED_LUCK = 0.7
"""How often the two versions meet a case with the same luck, as two prompts for one model do."""


def classifier(rng):
    """By expected label, the chance of each answer. Its mistakes lean towards the common label."""
    matrix = {}
    for label in LABELS:
        recall = rng.uniform(0.6, 0.98) if label == "neutral" else rng.uniform(0.05, 0.95)
        wrong = {other: SHARES[other] * rng.random() for other in LABELS if other != label}
        matrix[label] = {label: recall} | {k: (1 - recall) * v / sum(wrong.values()) for k, v in wrong.items()}
    return matrix


def nearly_constant(rng):
    """The hardest baseline to tell from a constant answer: it is only a little better."""
    rate = rng.uniform(0.0, 0.1)
    return {label: {"neutral": 1.0} if label == "neutral" else {label: rate, "neutral": 1 - rate} for label in LABELS}


def truth(metric, matrix):
    return label_score(metric, [[Labelled(e, a, SHARES[e] * p) for e in LABELS for a, p in matrix[e].items()]])


def answer(row, luck):
    for label, chance in row.items():
        if (luck := luck - chance) < 0:
            return label
    return label


def confirm(metric, old, new, cases, rng):
    samples = []
    for case in map(str, range(cases)):
        (label,), luck = rng.choices(LABELS, SHARES.values()), rng.random()
        for side, matrix in (("best", old), ("candidate", new)):
            said = answer(matrix[label], luck)
            samples.append(Sample(side, side, said == label, case=case, detail={"answer": said, "expected": label}))
            luck = luck if rng.random() < SHARED_LUCK else rng.random()
    layout = Layout(
        {str(case): CaseEntry("heldout", str(case)) for case in range(cases)}, sorted(LABELS), scoring=metric
    )
    setup = layout.stored() | Terms(rule_version=3).stored()
    return confirmation.conclude(RunState(setup=setup, baseline="best", best="candidate"), samples, {})


def main(trials, seed):
    rng, constant = random.Random(seed), {label: {"neutral": 1.0} for label in LABELS}
    print("| metric | held-out | gain covered | score covered | placebo confirmed | constant confirmed |")
    for metric in ("macro_f1", "balanced_accuracy"):
        for cases in (30, 64, 120, 300):
            rows = []
            for trial in range(trials):
                old, new = classifier(rng), classifier(rng)
                found, gain = confirm(metric, old, new, cases, rng), truth(metric, new) - truth(metric, old)
                best = found.detail["best"]
                baseline = nearly_constant(rng) if trial % 2 else old
                better = truth(metric, baseline) > truth(metric, constant)
                rows.append(
                    (
                        found.low <= gain <= found.high,
                        best["low"] <= truth(metric, new) <= best["high"],
                        confirm(metric, old, old, cases, rng).verdict == "confirmed",
                        better and confirm(metric, baseline, constant, cases, rng).verdict == "confirmed",
                    )
                )
            shares = " | ".join(f"{fmean(column):.1%}" for column in zip(*rows, strict=True))
            print(f"| {metric} | {cases} | {shares} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600, int(sys.argv[2]) if sys.argv[2:] else 2)
