"""A run's cases as its ledger fixed them, and the arithmetic on their samples."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, Self

from keepgain.cases.case import Split
from keepgain.referee.cases import means, unit_means
from keepgain.referee.labels import Labelled, label_score
from keepgain.store.details import SampleDetail
from keepgain.store.files import Json
from keepgain.store.records import Draw, Sample, Unscored
from keepgain.store.state import RunState
from keepgain.store.terms import Record

TIE = 1e-9
"""Scores closer than this are equal."""


@dataclass(frozen=True)
class CaseEntry(Record):
    """What the ledger says of one case."""

    split: Split
    unit: str
    """Cases with the same one are one unit of evidence."""
    must_have: bool = False
    input: str = ""
    """The start of it, for a development case only."""
    part: str = ""
    """In a skill's plan: `cases`, `triggers` or `tests`."""
    source: str = ""
    high_impact: bool = False
    guarded: bool = False
    """One of its rubric's checks is a must-have."""

    def stored(self) -> Json:
        return {key: value for key, value in super().stored().items() if value}


@dataclass(frozen=True)
class Layout(Record):
    """The cases of a run, and how they are asked. It has none in the run of a command."""

    cases: dict[str, CaseEntry] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    repeats: int = 1
    concurrency: int = 1
    max_chars: int = sys.maxsize
    """The cap on the editable text."""
    scoring: str = ""
    """`macro_f1` or `balanced_accuracy`; empty where a version's score is the mean over its units."""

    @classmethod
    def of(cls, state: RunState) -> "Layout":
        return state.read(cls)

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        if "cases" not in stored:
            stored = {**stored, **_released_cases(stored)}
        return super().parse(
            {**stored, "cases": {name: CaseEntry.parse(each) for name, each in stored["cases"].items()}}
        )

    def stored(self) -> Json:
        return super().stored() | {"cases": {name: entry.stored() for name, entry in self.cases.items()}}

    def ids(self, *splits: Split) -> list[str]:
        return sorted(case for case, entry in self.cases.items() if entry.split in splits)

    def units(self, split: Split) -> list[str]:
        return sorted({entry.unit for entry in self.cases.values() if entry.split == split})

    @cached_property
    def unit_of(self) -> dict[str, str]:
        return {case: entry.unit for case, entry in self.cases.items()}

    @cached_property
    def gate(self) -> Split:
        """The split that decides keeps."""
        return "validation" if self.ids("validation") else "development"

    @cached_property
    def deciding(self) -> list[str]:
        return self.ids(self.gate)

    @cached_property
    def searched(self) -> list[str]:
        return self.ids("development", "validation")

    @cached_property
    def must_haves(self) -> list[str]:
        return sorted(case for case, entry in self.cases.items() if entry.must_have)

    def guarded(self, *splits: Split) -> list[str]:
        """The cases that are a must-have, or have a check that is one."""
        return [case for case in self.ids(*splits) if self.cases[case].must_have or self.cases[case].guarded]

    def draws(self, side: str, commit: str, cases: Iterable[str], repeats: Iterable[int] | None = None) -> list[Draw]:
        repeats = list(range(self.repeats) if repeats is None else repeats)
        return [Draw(side, commit, case=case, repeat=repeat) for case in cases for repeat in repeats]

    def deciding_samples(self, samples: Iterable[Sample]) -> list[Sample]:
        """Those of the deciding cases, less the cases that the version quotes: those it gets for free."""
        return [sample for sample in of_cases(samples, self.deciding) if not sample.detail.get("quoted")]

    def deciding_scores(self, samples: Iterable[Sample]) -> dict[str, float]:
        return scores(self.deciding_samples(samples), self.deciding)

    def score(self, samples: Sequence[Sample]) -> float:
        """A version's score, from at least one sample."""
        if self.scoring:
            return label_score(self.scoring, self.labelled(samples).values())
        return fmean(unit_means(scores(samples), self.unit_of).values())

    def labelled(self, samples: Sequence[Sample]) -> dict[str, list[Labelled]]:
        """By unit, its answers as labels. The cases of a unit weigh the same, however often each was answered."""
        answers = Counter(sample.case or "" for sample in samples)
        cases = Counter(self.unit_of[case] for case in answers)
        units: dict[str, list[Labelled]] = {}
        for sample in samples:
            case, expected = sample.case or "", sample.detail["expected"]
            answer, unit = expected if sample.value == 1 else sample.detail["answer"], self.unit_of[case]
            units.setdefault(unit, []).append(Labelled(expected, answer, 1 / answers[case] / cases[unit]))
        return units


def _released_cases(setup: Mapping[str, Any]) -> Json:
    """Version 0.1 listed a kit's cases only as `rows`, and the templates' only as their `benchmark`."""
    if "benchmark" in setup:
        splits = {"development": setup["benchmark"]["replay"], "heldout": setup["benchmark"]["heldout"]}
        cases = {each["id"]: {"split": split, "unit": each["id"]} for split in splits for each in splits[split]}
        return {"cases": cases, "repeats": 2}
    return {"cases": {row["id"]: {"split": row["split"], "unit": row["group"]} for row in setup.get("rows", ())}}


def baseline_score(state: RunState) -> float | None:
    """The starting version's score, on the scale of the search's. None until it has been measured."""
    if state.terms.score is not None or state.terms.relative:
        return state.terms.score
    layout = Layout.of(state)
    samples = layout.deciding_samples(state.of_best.get(state.origin, []))
    return layout.score(samples) if samples else None


def scores(samples: Iterable[Sample], cases: Iterable[str] | None = None) -> dict[str, float]:
    """Each case's mean over its repeats."""
    found = means((sample.case or "", sample.value) for sample in samples)
    return found if cases is None else {case: found[case] for case in cases if case in found}


def of_cases(samples: Iterable[Sample], cases: Iterable[str]) -> list[Sample]:
    wanted = set(cases)
    return [sample for sample in samples if sample.case in wanted]


def of_side(samples: Iterable[Sample], side: str) -> list[Sample]:
    return [sample for sample in samples if sample.side == side]


def matched(samples: Iterable[Sample]) -> list[Sample]:
    """The samples whose case and repeat both versions have answered."""
    samples = list(samples)
    best, candidate = ({(each.case, each.repeat) for each in of_side(samples, side)} for side in ("best", "candidate"))
    both = best & candidate
    return [sample for sample in samples if (sample.case, sample.repeat) in both]


def lost_answers(unscored: Iterable[Unscored], side: str) -> set[tuple[str, int]]:
    """The cases and repeats that this side lacks through no fault of its own."""
    return {(each.case or "", each.repeat) for each in unscored if each.blameless and each.side == side}


def as_wrong(unscored: Iterable[Unscored], scored: Iterable[Sample]) -> list[Sample]:
    """Wrong answers in place of the unusable ones, for the cases that have a `scored` answer from either version."""
    expected = {sample.case: sample.detail.get("expected", "") for sample in scored}
    samples = []
    for each in unscored:
        if not each.blameless and each.case in expected:
            detail = each.detail | SampleDetail(
                answer=f"({each.cause.replace('_', ' ')})", expected=expected[each.case]
            )
            samples.append(Sample(each.side, each.commit, 0.0, case=each.case, repeat=each.repeat, detail=detail))
    return samples


def points(gain: float) -> str:
    return f"{gain * 100:+.1f} points"
