"""Reading a skill's samples. All of it is a pure function of the ledger."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, Self

from keepgain.measures.cases.layout import CaseEntry, Layout, of_side
from keepgain.referee.must_have import Mark, rate
from keepgain.skills.findings import Finding
from keepgain.store.details import PassRates, SampleDetail
from keepgain.store.layout import StateFolder
from keepgain.store.records import Draw, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Record


class Retake(IntEnum):
    """Why a case is taken again, stored as the draw's `repeat`. The numbers 1 and 2 are a Must-Have's plain repeats."""

    JUDGED_AGAIN = -1
    """The first transcript is judged once more."""
    SECOND_TRY = 3
    """The first answer got no grade."""
    RECURRENCE = 4
    """A gain must show again."""
    LOSS = 5
    """So must the loss of a patch that needs no gain."""


WITHOUT = "without"
"""The side of a draw that is answered with no skill at all. Its commit is the baseline's, and goes unused."""
_EVALUATORS: dict[str, Literal["test", "trigger"]] = {"tests": "test", "triggers": "trigger"}


def frozen_plan_file(folder: StateFolder, state: RunState) -> Path:
    """The plan as this run used it. The owner's may have grown since."""
    return folder.path / "plans" / f"{state.id}.json"


def audit_draw(side: str, commit: str) -> Draw:
    return Draw(side, commit)


def baseline_and_best(state: RunState) -> tuple[list[Sample], list[Sample]]:
    """Their samples: from the confirmation, or else from the search."""
    if samples := [sample for taken in state.confirmation for sample in taken]:
        return of_side(samples, "best"), of_side(samples, "candidate")
    return state.of_best.get(state.baseline, []), state.of_best.get(state.best, [])


def audit_of(samples: Iterable[Sample]) -> SampleDetail:
    return next((sample.detail for sample in reversed(list(samples)) if sample.case is None), SampleDetail())


def findings_of(samples: Iterable[Sample]) -> list[Finding]:
    return [Finding(**finding) for finding in audit_of(samples).get("findings", ())]


def first_answers(samples: Iterable[Sample]) -> dict[str, Sample]:
    """By case, its first answer. Later ones only settle doubts, so they would bias a score."""
    answers = [sample for sample in samples if sample.case and sample.repeat != Retake.JUDGED_AGAIN]
    return {sample.case or "": sample for sample in sorted(answers, key=lambda sample: -sample.repeat)}


def results(samples: Iterable[Sample], case: str, check: str, repeats: Sequence[int]) -> list[bool]:
    graded = [sample.detail["checks"] for sample in samples if sample.case == case and sample.repeat in repeats]
    return [checks[check]["result"] for checks in graded if check in checks]


def unstable(samples: Sequence[Sample]) -> set[str]:
    """Code tests whose repeats disagreed."""
    values: dict[str, set[float]] = {}
    for sample in samples:
        if "exit_code" in sample.detail:
            values.setdefault(sample.case or "", set()).update((0, 1) if sample.detail["unstable"] else [sample.value])
    return {case for case, seen in values.items() if len(seen) > 1}


def pass_rates(samples: Sequence[Sample]) -> PassRates:
    """Over each case's first answer. A Must-Have rate of None means that there is none."""
    checks = [check for sample in first_answers(samples).values() for check in sample.detail["checks"].values()]
    return {
        "must_have_pass_rate": rate(check["result"] for check in checks if check["must_have"]),
        "total_pass_rate": rate(check["result"] for check in checks),
    }


@dataclass(frozen=True)
class SkillTerms(Record):
    """What a run fixes of its skill, stored under `skill`."""

    name: str = ""
    location: str = ""
    mode: str = "instruction"
    evaluator: str = ""
    fingerprint: str = ""
    commands: list[str] = field(default_factory=list)
    """Those of the frontmatter, which the owner saw in the plan."""
    scripts: bool = False
    """Whether a patch may change a script, as something would notice if it broke."""
    contradiction: str | None = None
    limits: list[str] = field(default_factory=list)
    """What its plan cannot show, in sentences."""
    max_loss: float = 0.0
    """What a shorter best may lose."""

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        return super().parse(stored.get("skill", {}))


def is_strict(state: RunState) -> bool:
    """Whether `must-have` is the rule, under which one regression is enough."""
    return state.terms.rule == "must-have"


def is_raced(state: RunState) -> bool:
    """Whether the run races its patches, keeps shorter ones, and ends with answers that have no skill."""
    return state.terms.rule_version >= 3


def is_trusted(entry: CaseEntry) -> bool:
    return entry.source != "model-labelled"


def marks_of(layout: Layout, before: Sequence[Sample], after: Sequence[Sample], deciding: Iterable[str]) -> list[Mark]:
    """Each check of each case that both versions answered, on their first answers.

    A test that was unstable before is evidence of nothing. One that became unstable has failed.
    """
    old, new, decides = first_answers(before), first_answers(after), set(deciding)
    shaky = unstable(after)
    marks = []
    for case in sorted((old.keys() & new.keys()) - unstable(before)):
        for check, was in old[case].detail["checks"].items():
            if check not in new[case].detail["checks"]:
                continue
            evaluator = _EVALUATORS.get(layout.cases[case].part) or ("regex" if was["basis"] == "regex" else "judge")
            now = new[case].detail["checks"][check]["result"] and case not in shaky
            weighty = layout.cases[case].high_impact
            marks.append(Mark(case, check, was["must_have"], was["result"], now, evaluator, case in decides, weighty))
    return marks
