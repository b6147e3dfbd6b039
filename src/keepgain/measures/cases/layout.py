"""A run's cases as its ledger fixed them, and the arithmetic on their samples."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, Self

from keepgain.cases.case import Split
from keepgain.referee.cases import means, unit_means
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

    def draws(self, side: str, commit: str, cases: Iterable[str], repeats: Iterable[int] | None = None) -> list[Draw]:
        repeats = list(range(self.repeats) if repeats is None else repeats)
        return [Draw(side, commit, case=case, repeat=repeat) for case in cases for repeat in repeats]

    def deciding_scores(self, samples: Iterable[Sample]) -> dict[str, float]:
        """Each deciding case's score, less the cases that the version quotes: those it gets for free."""
        return scores((sample for sample in samples if not sample.detail.get("quoted")), self.deciding)


def _released_cases(setup: Mapping[str, Any]) -> Json:
    """Version 0.1 listed a kit's cases only as `rows`, and the templates' only as their `benchmark`."""
    if "benchmark" in setup:
        splits = {"development": setup["benchmark"]["replay"], "heldout": setup["benchmark"]["heldout"]}
        cases = {each["id"]: {"split": split, "unit": each["id"]} for split in splits for each in splits[split]}
        return {"cases": cases, "repeats": 2}
    return {"cases": {row["id"]: {"split": row["split"], "unit": row["group"]} for row in setup.get("rows", ())}}


def baseline_score(state: RunState) -> float | None:
    """The starting version's score, on the scale of the search's. None until it has been measured."""
    if state.terms.score is not None:
        return state.terms.score
    layout = Layout.of(state)
    by_unit = unit_means(layout.deciding_scores(state.of_best.get(state.origin, [])), layout.unit_of)
    return fmean(by_unit.values()) if by_unit else None


def scores(samples: Iterable[Sample], cases: Iterable[str] | None = None) -> dict[str, float]:
    """Each case's mean over its repeats."""
    found = means((sample.case or "", sample.value) for sample in samples)
    return found if cases is None else {case: found[case] for case in cases if case in found}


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


def points(gain: float) -> str:
    return f"{gain * 100:+.1f} points"
