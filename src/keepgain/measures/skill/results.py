"""Reading a skill's samples. All of it is a pure function of the ledger."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from keepgain.measures.cases.layout import Layout
from keepgain.referee.must_have import Mark, rate
from keepgain.skills.findings import Finding
from keepgain.store.files import Json
from keepgain.store.layout import StateFolder
from keepgain.store.records import Draw, Sample
from keepgain.store.state import RunState

JUDGED_AGAIN = -1
"""The `repeat` of a draw that has the first transcript judged once more."""
_EVALUATORS: dict[str, Literal["test", "trigger"]] = {"tests": "test", "triggers": "trigger"}


def frozen_plan_file(folder: StateFolder, state: RunState) -> Path:
    """The plan as this run used it. The owner's may have grown since."""
    return folder.path / "plans" / f"{state.id}.json"


def case_score(passed: int, checks: int) -> float:
    """1 for all and 0 for none; each failed check about halves it.

    As a plain share, mending one check in seven would move a case so little that no affordable plan could confirm it.
    """
    return float((2**passed - 1) / (2**checks - 1))


def audit_draw(side: str, commit: str) -> Draw:
    return Draw(side, commit)


def audit_of(samples: Iterable[Sample]) -> Json:
    return next((sample.detail for sample in reversed(list(samples)) if sample.case is None), {})


def findings_of(samples: Iterable[Sample]) -> list[Finding]:
    return [Finding(**finding) for finding in audit_of(samples).get("findings", ())]


def firsts(samples: Iterable[Sample]) -> dict[str, Sample]:
    """By case, its first answer. Later ones only settle doubts, so they would bias a score."""
    answers = [sample for sample in samples if sample.case and sample.repeat != JUDGED_AGAIN]
    return {sample.case or "": sample for sample in sorted(answers, key=lambda sample: -sample.repeat)}


def results(samples: Iterable[Sample], case: str, check: str, repeats: Sequence[int]) -> list[bool]:
    return [s.detail["checks"][check]["result"] for s in samples if s.case == case and s.repeat in repeats]


def unstable(samples: Sequence[Sample]) -> set[str]:
    """Code tests whose repeats disagreed."""
    values: dict[str, set[float]] = {}
    for sample in samples:
        if "exit_code" in sample.detail:
            values.setdefault(sample.case or "", set()).update((0, 1) if sample.detail["unstable"] else [sample.value])
    return {case for case, seen in values.items() if len(seen) > 1}


def pass_rates(samples: Sequence[Sample]) -> Json:
    """Over each case's first answer. A Must-Have rate of None means that there is none."""
    checks = [check for sample in firsts(samples).values() for check in sample.detail["checks"].values()]
    return {
        "must_have_pass_rate": rate(check["result"] for check in checks if check["must_have"]),
        "total_pass_rate": rate(check["result"] for check in checks),
    }


@dataclass(frozen=True)
class Frozen:
    """What the run fixed of its plan."""

    layout: Layout
    skill: Json
    strict: bool
    """Whether `must-have` is the rule."""

    @classmethod
    def of(cls, state: RunState) -> "Frozen":
        return cls(Layout.of(state), state.setup["skill"], state.setup["rule"] == "must-have")

    def part(self, case: str) -> str:
        """`cases`, `triggers` or `tests`."""
        return str(self.layout.cases[case]["part"])

    def trusted(self, case: str) -> bool:
        return bool(self.layout.cases[case]["source"] != "model-labelled")

    def marks(self, before: Sequence[Sample], after: Sequence[Sample], deciding: Iterable[str]) -> list[Mark]:
        """A test that was unstable before is evidence of nothing. One that became unstable has failed."""
        old, new, decides = firsts(before), firsts(after), set(deciding)
        shaky = unstable(after)
        marks = []
        for case in sorted((old.keys() & new.keys()) - unstable(before)):
            for check, was in old[case].detail["checks"].items():
                evaluator = _EVALUATORS.get(self.part(case)) or ("regex" if was["basis"] == "regex" else "judge")
                now = new[case].detail["checks"][check]["result"] and case not in shaky
                weighty = self.layout.cases[case].get("high_impact", False)
                marks.append(
                    Mark(case, check, was["must_have"], was["result"], now, evaluator, case in decides, weighty)
                )
        return marks
