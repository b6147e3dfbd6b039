"""The built-in graders as runs up to rule version 2 had them. Such a run keeps them, so that its scores compare."""

import re
from collections.abc import Callable, Mapping, Sequence

from keepgain.cases.case import Case, plain
from keepgain.cases.load import tidy
from keepgain.graders.fields import Fields, json_values
from keepgain.graders.numbers import PLAIN_NUMBER, Tolerance, close
from keepgain.measures.cases.parts import CheckResult
from keepgain.wording import clip

Comparison = Callable[[Case, str], CheckResult]


def first_graders(labels: Sequence[str], tolerance: Tolerance) -> dict[str, Comparison]:
    """By name, those that have changed since."""
    spelling = {plain(label): label for label in labels}
    return {
        "label": lambda case, answer: _label(case, answer, spelling),
        "contains": lambda case, answer: CheckResult(float(holds(plain(answer), plain(case.expected)))),
        "regex": lambda case, answer: CheckResult(float(bool(re.search(case.expected, tidy(answer))))),
        "number": lambda case, answer: _number(case, answer, tolerance),
        "json": lambda case, answer: Fields(tolerance, None).grade(case, next(json_values(answer), None)),
    }


def holds(text: str, wanted: str) -> bool:
    """Whether `wanted` is in the text. 15, 0.5 and 5.2 do not hold 5."""
    start = r"(?<!\d)(?<!\d[.,])" if wanted[:1].isdigit() else ""
    end = r"(?![.,]?\d)" if wanted[-1:].isdigit() else ""
    return bool(re.search(start + re.escape(wanted) + end, text))


def _label(case: Case, answer: str, spelling: Mapping[str, str]) -> CheckResult:
    if plain(answer) not in spelling and isinstance(found := next(json_values(answer), None), dict):
        answer = str(found.get("label", answer))
    label = spelling.get(plain(answer))
    return CheckResult(float(label == case.expected), "" if label else "the answer is not one of the labels", label)


def _number(case: Case, answer: str, tolerance: Tolerance) -> CheckResult:
    found = PLAIN_NUMBER.findall(answer.replace("\u2212", "-"))
    if not found:
        return CheckResult(0.0, "the answer holds no number")
    right = close(float(re.sub("[$€£,]", "", found[-1])), float(case.expected), tolerance)
    return CheckResult(float(right), "" if right else f"its last number, {clip(found[-1], 40)}, is what counts")
