"""A run's cases as its ledger fixed them, and the arithmetic on their samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from keepgain.cases.case import Split
from keepgain.referee.cases import means
from keepgain.store.files import Json
from keepgain.store.records import Draw, Sample, Unscored
from keepgain.store.state import RunState

TIE = 1e-9
"""Scores closer than this are equal."""
MUST_HAVE_ANSWERS = 3
"""A must-have case has regressed only by the majority of this many answers, or chance would block most keeps."""


@dataclass(frozen=True)
class Layout:
    cases: dict[str, Json]
    repeats: int
    concurrency: int

    @classmethod
    def of(cls, state: RunState) -> "Layout":
        return cls(state.setup["cases"], state.setup["repeats"], state.setup["concurrency"])

    def ids(self, *splits: Split) -> list[str]:
        return sorted(case for case, entry in self.cases.items() if entry["split"] in splits)

    @cached_property
    def unit_of(self) -> dict[str, str]:
        return {case: entry["unit"] for case, entry in self.cases.items()}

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
        return sorted(case for case, entry in self.cases.items() if entry.get("must_have"))

    def draws(self, side: str, commit: str, cases: Iterable[str], repeats: Iterable[int] | None = None) -> list[Draw]:
        repeats = list(range(self.repeats) if repeats is None else repeats)
        return [Draw(side, commit, case=case, repeat=repeat) for case in cases for repeat in repeats]

    def regressed(self, before: Sequence[Sample], after: Sequence[Sample]) -> list[str]:
        """The cases that are must-haves, or have must-have checks, and whose typical answer got worse."""
        old, new = self._must_have_scores(before), self._must_have_scores(after)
        return sorted({key[0] for key in old.keys() & new.keys() if median(new[key]) < median(old[key]) - TIE})

    def _must_have_scores(self, samples: Sequence[Sample]) -> dict[tuple[str, str], list[float]]:
        found: dict[tuple[str, str], list[float]] = {}
        for sample in samples:
            case = sample.case or ""
            whole = {"": sample.value} if self.cases[case].get("must_have") else {}
            for check, score in sample.detail.get("must_have", whole).items():
                found.setdefault((case, check), []).append(float(score))
        return found


def scores(samples: Iterable[Sample], cases: Iterable[str] | None = None) -> dict[str, float]:
    """Each case's mean over its repeats."""
    found = means((sample.case or "", sample.value) for sample in samples)
    return found if cases is None else {case: found[case] for case in cases if case in found}


def of_side(samples: Iterable[Sample], side: str) -> list[Sample]:
    return [sample for sample in samples if sample.side == side]


def lost_answers(unscored: Iterable[Unscored], side: str) -> set[tuple[str, int]]:
    """The cases and repeats that this side lacks through no fault of its own."""
    return {(each.case or "", each.repeat) for each in unscored if each.blameless and each.side == side}


def points(gain: float) -> str:
    return f"{gain * 100:+.1f} points"
