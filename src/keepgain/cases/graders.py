"""Graders: from a case and an answer to a score, with feedback that a proposer can act on."""

import json
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from keepgain.cases.case import Case, CaseSet, clip, plain
from keepgain.cases.load import tidy
from keepgain.errors import InputError

_NUMBER = re.compile(r"(?<![\w.])-?[$€£]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"-?(?:[\d.]*\d,(?:\d{1,2}|\d{4,})|0,\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{4,},\d+)")
_DECIMAL_POINT = re.compile(r"-?(?:[\d,]*\.(?:\d{1,2}|\d{4,})|0\.\d+|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:,\d{3}){2,})")


@dataclass(frozen=True)
class Grade:
    score: float
    feedback: str = ""
    answer: str | None = None
    """The answer as it was understood, where that differs from its text."""


Grader = Callable[[Case, str], Grade]
Tolerance = str | float | None
"""A percentage of the expected value, or a number."""


def built_in(name: str, labels: Sequence[str] = (), tolerance: Tolerance = None) -> Grader:
    spelling = {plain(label): label for label in labels}
    graders: dict[str, Grader] = {
        "label": lambda case, answer: _label(case, answer, spelling),
        "exact": lambda case, answer: Grade(float(tidy(answer) == case.expected)),
        "text": lambda case, answer: Grade(float(_loose(answer) == _loose(case.expected))),
        "contains": _contains,
        "regex": lambda case, answer: Grade(float(bool(re.search(case.expected, tidy(answer))))),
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


def grade_of(result: object) -> Grade:
    """What the owner's grader returned: a score, `(score, feedback)`, or a mapping with those keys."""
    score, feedback = result, ""
    if isinstance(result, Mapping):
        score, feedback = result.get("score"), result.get("feedback") or ""
    elif isinstance(result, tuple | list) and len(result) == 2:
        score, feedback = result[0], result[1] or ""
    if hasattr(score, "item") and getattr(score, "shape", None) == ():  # NumPy's booleans are not numbers
        score = score.item()
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise ValueError(f"gave {clip(repr(result), 100)}, where a score from 0 to 1 was expected")
    return Grade(float(score), str(feedback))


def printed_grade(output: str) -> Grade:
    """From a command: JSON as for `grade_of`, or a score and then feedback."""
    first, *rest = output.split(None, 1) or [""]
    for text, feedback in ((output, ""), (output.strip().rpartition("\n")[2], ""), (first.lower(), "".join(rest))):
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict | list) or text in (output, first.lower()):
            grade = grade_of(value)
            return replace(grade, feedback=grade.feedback or feedback.strip())
    raise ValueError(f"printed {clip(output.strip(), 100)!r}, where a score from 0 to 1 was expected")


def _unusable(case: Case, wanted: str) -> InputError:
    return InputError(
        f"The expected answer {clip(case.expected, 60)!r}, for the input {clip(case.input, 60)!r}, is not {wanted}. "
        "Mend it in the case file, or choose another `grader`."
    )


def _label(case: Case, answer: str, spelling: Mapping[str, str]) -> Grade:
    if plain(answer) not in spelling and isinstance(found := _json_in(answer), dict):
        answer = str(found.get("label", answer))
    label = spelling.get(plain(answer))
    return Grade(float(label == case.expected), "" if label else "the answer is not one of the labels", label)


def _loose(text: str) -> str:
    return plain(text).strip("\"'`*").rstrip(".!。 ").strip("\"'`*") or plain(text)


def _contains(case: Case, answer: str) -> Grade:
    wanted = plain(case.expected)
    # 15, 0.5 and 5.2 do not contain 5.
    start = r"(?<!\d)(?<!\d[.,])" if wanted[:1].isdigit() else ""
    end = r"(?![.,]?\d)" if wanted[-1:].isdigit() else ""
    return Grade(float(bool(re.search(start + re.escape(wanted) + end, plain(answer)))))


def _number(case: Case, answer: str, tolerance: Tolerance) -> Grade:
    found = _NUMBER.findall(answer.replace("\u2212", "-"))
    if not found:
        return Grade(0.0, "the answer holds no number")
    right = _close(float(re.sub("[$€£,]", "", found[-1])), float(case.expected), tolerance)
    return Grade(float(right), "" if right else f"its last number, {clip(found[-1], 40)}, is what counts")


def _close(value: float, expected: float, tolerance: Tolerance) -> bool:
    allowed = abs(expected) * float(tolerance[:-1]) / 100 if isinstance(tolerance, str) else tolerance or 0.0
    return abs(value - expected) <= allowed + 1e-14 * abs(expected)


def bare_number(cell: str) -> str:
    """Without spaces, currency and percent signs, and with an accountant's (3) or 3- as -3."""
    text = re.sub(r"[\s'$€£%]", "", plain(cell)).replace("\u2212", "-")
    negative = re.fullmatch(r"\(([\d.,]+)\)|([\d.,]+)-", text)
    return f"-{negative[1] or negative[2]}" if negative else text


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


def _fields(case: Case, answer: str, tolerance: Tolerance) -> Grade:
    given = _json_in(answer)
    if not isinstance(given, dict):
        return Grade(0.0, "the answer holds no JSON object")
    fields = list(_compared(_object(case.expected), given, tolerance))
    wrong = [fault for fault in fields if fault]
    return Grade(1 - len(wrong) / len(fields), "; ".join(wrong))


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
