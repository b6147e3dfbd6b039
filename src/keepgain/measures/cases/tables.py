"""The tables of an outcome: each version's score, its score by label, and the cases that moved."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from keepgain.cases.case import Case
from keepgain.measures.cases.layout import TIE, Layout, scores
from keepgain.measures.cases.metric import metric_of
from keepgain.store.details import LabelScores, MovedCase, OutcomeDetail, Score
from keepgain.store.records import Sample
from keepgain.wording import clip

NO_LABEL = "(no label)"
"""The confusion matrix's column for answers outside the label set."""


def score_tables(layout: Layout, sides: Mapping[Literal["baseline", "best"], Sequence[Sample]]) -> OutcomeDetail:
    """Each version's score, in all and by label. The versions' samples are of the same cases."""
    cases = sorted(scores(sides["baseline"]))
    detail = OutcomeDetail(cases=len(cases), units=len({layout.unit_of[case] for case in cases}), confusion={})
    if layout.scoring:
        detail["scoring"] = layout.scoring
    rows: dict[str, LabelScores] = {}
    for side, samples in sides.items():
        by_case, typical = scores(samples), _typical(samples)
        interval = metric_of(layout).score_interval(samples)
        detail[side] = Score(score=interval.mean, low=interval.low, high=interval.high)
        by_label: dict[str, list[str]] = {}
        for case in cases if layout.labels else ():
            by_label.setdefault(typical[case].detail["expected"], []).append(case)
        for label, members in by_label.items():
            row = rows.setdefault(label, LabelScores(label=label, cases=len(members)))
            row[side] = fmean(by_case[case] for case in members)
            answers = (typical[case].detail["answer"] for case in members)
            counts = Counter(answer if answer in layout.labels else NO_LABEL for answer in answers)
            detail["confusion"].setdefault(side, {})[label] = dict(counts)
    detail["labels"] = [rows[label] for label in sorted(rows)]
    return detail


def _typical(samples: Sequence[Sample]) -> dict[str, Sample]:
    """By case, a sample with its most frequent answer."""
    times = Counter((sample.case, sample.detail.get("answer")) for sample in samples)
    ranked = sorted(samples, key=lambda sample: times[sample.case, sample.detail.get("answer")])
    return {sample.case or "": sample for sample in ranked}


def moved_cases(
    layout: Layout, cases: Mapping[str, Case], old: Sequence[Sample], new: Sequence[Sample]
) -> list[MovedCase]:
    """The cases whose score changed, the most harmed first."""
    before, after = scores(old), scores(new)
    said_before, said_after = _typical(old), _typical(new)
    moved: list[MovedCase] = [
        {
            "id": case,
            "input": clip(cases[case].input, 2_000) if case in cases else "",
            "expected": said_before[case].detail.get("expected", ""),
            "before": said_before[case].detail.get("answer", ""),
            "after": said_after[case].detail.get("answer", ""),
            "baseline": before[case],
            "best": after[case],
            "must_have": layout.cases[case].must_have,
        }
        for case in before
        if case in after and abs(after[case] - before[case]) > TIE
    ]
    return sorted(moved, key=lambda row: (row["best"] - row["baseline"], not row["must_have"], row["id"]))
