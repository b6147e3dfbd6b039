"""A baseline that scores about nothing. That is more often a grader that misreads the answers than a bad prompt."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from keepgain.cases.case import Case
from keepgain.measures.cases.layout import Layout
from keepgain.store.state import RunState
from keepgain.store.terms import Record
from keepgain.wording import abridge, plural

STOP = "zero"
_FIRST = 32
"""So many cases are asked before the rest. A baseline that is right on 10% of cases misses them all 1 time in 30."""
_FEWEST = 8
_NEAR_ZERO = 0.02
_CHANCE_HITS = 3
"""Wrong labels prove nothing where guessing would be right less often than this."""


@dataclass(frozen=True)
class ZeroTerms(Record):
    stops_at_zero: bool = False


def first_cases(state: RunState, cases: Sequence[str]) -> list[str]:
    """Those of the baseline's cases that are asked first: development cases, as far as they go."""
    if not _applies(state) or len(cases) < 1.5 * _FIRST:
        return list(cases)
    entries = Layout.of(state).cases
    return sorted(cases, key=lambda case: (entries[case].split != "development", entries[case].unit))[:_FIRST]


def reason_to_stop(state: RunState, cases: Mapping[str, Case]) -> str | None:
    doubt = _applies(state) and describe(state, cases)
    return f"{doubt}. If it is wrong, run the study again as it is, and it will search" if doubt else None


def describe(state: RunState, cases: Mapping[str, Case]) -> str | None:
    """One expected value beside one answer, if the baseline is near zero."""
    samples, layout = state.of_best.get(state.baseline, []), Layout.of(state)
    asked = len({sample.case for sample in samples})
    if asked < _FEWEST or (score := fmean(each.value for each in samples)) > _NEAR_ZERO:
        return None
    gives_labels = 2 * sum(sample.detail.get("answer") in layout.labels for sample in samples) > len(samples)
    if gives_labels and asked / len(layout.labels) < _CHANCE_HITS:
        return None
    shown = min(samples, key=lambda each: (layout.cases[each.case or ""].split != "development", each.value))
    case = cases.get(shown.case or "")
    if not (case and case.expected):
        return None
    expected, answer = _quoted(case.expected), _quoted(shown.detail.get("answer", ""))
    return (
        f"the baseline scores {score:.0%} on {plural(asked, 'case')}, so the grader may be misreading its answers. "
        f"Case {shown.case} expected {expected}, and the answer was {answer}. If that answer is right, mend `grader` "
        "or `expected`"
    )


def _applies(state: RunState) -> bool:
    """Whoever calls `try` reads the answers in the brief."""
    return state.read(ZeroTerms).stops_at_zero and not state.experiments and not state.takes_tries


def _quoted(text: str) -> str:
    return json.dumps(abridge(" ".join(text.split()), 200, head=0.5), ensure_ascii=False)
