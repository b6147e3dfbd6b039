"""The built-in graders, which compare an answer with the expected one, and give feedback for the proposer."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from keepgain.cases.case import Case, CaseSet, bare_number, plain
from keepgain.cases.load import tidy
from keepgain.errors import InputError
from keepgain.measures.cases.parts import WHOLE, Attempt, CheckResult, Checks, Context, Grader
from keepgain.wording import clip

_NUMBER = re.compile(r"(?<![\w.])-?[$€£]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"-?(?:[\d.]*\d,(?:\d{1,2}|\d{4,})|0,\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{4,},\d+)")
_DECIMAL_POINT = re.compile(r"-?(?:[\d,]*\.(?:\d{1,2}|\d{4,})|0\.\d+|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:,\d{3}){2,})")


Comparison = Callable[[Case, str], CheckResult]
Tolerance = str | float | None
"""A percentage of the expected value, or a number."""


class BuiltInGrader(Grader):
    def __init__(self, context: Context, name: str, tolerance: Tolerance) -> None:
        super().__init__(context)
        self._compare = built_in(name, context.labels, tolerance)

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        return [{WHOLE: self._compare(attempt.question.case, attempt.text or "")} for attempt in attempts]


def built_in(name: str, labels: Sequence[str] = (), tolerance: Tolerance = None) -> Comparison:
    spelling = {plain(label): label for label in labels}
    graders: dict[str, Comparison] = {
        "label": lambda case, answer: _label(case, answer, spelling),
        "exact": lambda case, answer: CheckResult(float(tidy(answer) == case.expected)),
        "text": lambda case, answer: CheckResult(float(_loose(answer) == _loose(case.expected))),
        "contains": _contains,
        "regex": lambda case, answer: CheckResult(float(bool(re.search(case.expected, tidy(answer))))),
        "number": lambda case, answer: _number(case, answer, tolerance),
        "json": lambda case, answer: _fields(case, answer, tolerance),
    }
    return graders[name]


def prepared(name: str, cases: CaseSet) -> CaseSet:
    """The cases with their expected answers as the grader takes them. Raises if it cannot use one."""
    if name == "number":
        return _plain_numbers(cases)
    for case in cases.cases if name in ("regex", "json") else ():
        try:
            re.compile(case.expected) if name == "regex" else _object(case.expected)
        except (ValueError, re.error, RecursionError, OverflowError) as error:
            raise _unusable(
                case, f"{'a regular expression' if name == 'regex' else 'a JSON object'} ({error})"
            ) from None
    return cases


def _unusable(case: Case, wanted: str) -> InputError:
    return InputError(
        f"The expected answer {clip(case.expected, 60)!r}, for the input {clip(case.input, 60)!r}, is not {wanted}. "
        "Mend it in the case file, or choose another `grader`."
    )


def _label(case: Case, answer: str, spelling: Mapping[str, str]) -> CheckResult:
    if plain(answer) not in spelling and isinstance(found := _json_in(answer), dict):
        answer = str(found.get("label", answer))
    label = spelling.get(plain(answer))
    return CheckResult(float(label == case.expected), "" if label else "the answer is not one of the labels", label)


def _loose(text: str) -> str:
    return plain(text).strip("\"'`*").rstrip(".!。 ").strip("\"'`*") or plain(text)


def _contains(case: Case, answer: str) -> CheckResult:
    wanted = plain(case.expected)
    # 15, 0.5 and 5.2 do not contain 5.
    start = r"(?<!\d)(?<!\d[.,])" if wanted[:1].isdigit() else ""
    end = r"(?![.,]?\d)" if wanted[-1:].isdigit() else ""
    return CheckResult(float(bool(re.search(start + re.escape(wanted) + end, plain(answer)))))


def _number(case: Case, answer: str, tolerance: Tolerance) -> CheckResult:
    found = _NUMBER.findall(answer.replace("\u2212", "-"))
    if not found:
        return CheckResult(0.0, "the answer holds no number")
    right = _close(float(re.sub("[$€£,]", "", found[-1])), float(case.expected), tolerance)
    return CheckResult(float(right), "" if right else f"its last number, {clip(found[-1], 40)}, is what counts")


def _close(value: float, expected: float, tolerance: Tolerance) -> bool:
    allowed = abs(expected) * float(tolerance[:-1]) / 100 if isinstance(tolerance, str) else tolerance or 0.0
    return abs(value - expected) <= allowed + 1e-14 * abs(expected)


def _plain_numbers(cases: CaseSet) -> CaseSet:
    """Whether 1,234 is a thousand or about one is settled by the rest of the column."""
    texts = [bare_number(case.expected) for case in cases.cases]
    comma = next((text for text in texts if _DECIMAL_COMMA.fullmatch(text)), None)
    point = next((text for text in texts if _DECIMAL_POINT.fullmatch(text)), None)
    if comma and point:
        raise InputError(f"The expected answers mix {comma} and {point}. Write every decimal mark as a point.")
    unclear = None if comma or point else next((text for text in texts if "," in text), None)
    changed = []
    for case, text in zip(cases.cases, texts, strict=True):
        text = text.replace(".", "").replace(",", ".") if comma else text
        if not _NUMBER.fullmatch(text.removeprefix("+")) or not math.isfinite(float(text.replace(",", ""))):
            raise _unusable(case, "a number")
        changed.append(replace(case, expected=repr(float(text.replace(",", ""))).removesuffix(".0")))
    warnings = [f"Read the comma in {unclear} as marking thousands. For a decimal, write a point."] if unclear else []
    return CaseSet(changed, cases.labels, cases.warnings + warnings)


def _object(text: str) -> dict[str, object]:
    value = json.loads(text)
    if not isinstance(value, dict) or not value:
        raise ValueError("it has no fields")
    return value


def _json_in(answer: str) -> object:
    """The first object in an answer, which may wrap it in prose or a code fence."""
    for opening, _ in zip(re.finditer(r"\{", answer), range(20), strict=False):
        try:
            return json.JSONDecoder().raw_decode(answer, opening.start())[0]
        except (ValueError, RecursionError):
            continue
    return None


def _fields(case: Case, answer: str, tolerance: Tolerance) -> CheckResult:
    given = _json_in(answer)
    if not isinstance(given, dict):
        return CheckResult(0.0, "the answer holds no JSON object")
    fields = list(_compared(_object(case.expected), given, tolerance))
    wrong = [fault for fault in fields if fault]
    return CheckResult(1 - len(wrong) / len(fields), "; ".join(wrong))


def _compared(expected: Mapping[str, object], given: object, tolerance: Tolerance, at: str = "") -> Iterator[str]:
    """For each expected field, what is wrong with it, or nothing. Other fields are ignored."""
    for name, wanted in expected.items():
        present = isinstance(given, dict) and name in given
        value = given[name] if isinstance(given, dict) and present else None
        if isinstance(wanted, dict) and wanted:
            yield from _compared(wanted, value, tolerance, f"{at}{name}.")
        elif _equal(wanted, value, tolerance):
            yield ""
        else:
            yield f"{at}{name} is {_shown(value) if present else 'missing'}, and should be {_shown(wanted)}"


def _equal(wanted: object, value: object, tolerance: Tolerance) -> bool:
    if isinstance(wanted, bool) or isinstance(value, bool):
        return wanted is value
    if isinstance(wanted, int | float) and isinstance(value, int | float):
        exact = tolerance is None and isinstance(wanted, int) and isinstance(value, int)
        return wanted == value or (
            not exact and max(abs(wanted), abs(value)) < 1e300 and _close(value, wanted, tolerance)
        )
    if isinstance(wanted, str) and isinstance(value, str):
        return plain(wanted) == plain(value)
    if isinstance(wanted, list) and isinstance(value, list):
        return len(wanted) == len(value) and all(_equal(a, b, tolerance) for a, b in zip(wanted, value, strict=True))
    if isinstance(wanted, dict) and isinstance(value, dict):
        return not any(_compared(wanted, value, tolerance))
    return wanted == value


def _shown(value: object) -> str:
    return clip(json.dumps(value, ensure_ascii=False), 60)
