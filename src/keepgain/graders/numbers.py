"""The number that an answer gives, and the numbers in a column of expected answers."""

import math
import re
from dataclasses import replace

from keepgain.cases.case import Case, CaseSet, bare_number
from keepgain.cases.final import final_answer, final_answers
from keepgain.errors import InputError
from keepgain.measures.cases.parts import CheckResult
from keepgain.wording import clip

Tolerance = str | float | None
"""A percentage of the expected value, or a number."""

PLAIN_NUMBER = re.compile(r"(?<![\w.])-?[$€£]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")
_IN_PROSE = re.compile(
    r"(?:(?<![A-Za-z\d)])(?P<minus>-)[$€£¥]?)?"
    r"(?:(?<![A-Za-z\d^])|(?<=USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD))(?<!\d\.)"  # B12 and m^2 hold no number
    r"(?:(?P<comma>(?<!\d,)(?:\d{1,3}(?:\.\d{3})+|\d+),\d{1,2}(?!\d|[,.]\d))"
    r"|(?P<point>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?|(?<![\w.])\.\d+))"
    r"(?: ?/ ?(?P<over>\d+)(?![\d/]|\.\d))?"
)
_SPELLINGS = [
    (re.compile(r"\u2212|\uff0d|(?<![\w)])\u2013(?=\d)"), "-"),
    (re.compile(r"\{,\}|,\\!|(?<=\d)(?:\\,|[\xa0\u2009\u202f'])(?=\d{3}(?!\d))"), ","),
    (re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}"), r" \1/\2"),
    (re.compile(r"(?<=\d)\uff0e(?=\d)"), "."),
    (re.compile(r"\\\$"), "$"),
]
_DECIMAL_COMMA = re.compile(r"-?(?:[\d.]*\d,(?:\d{1,2}|\d{4,})|0,\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{4,},\d+)")
_DECIMAL_POINT = re.compile(r"-?(?:[\d,]*\.(?:\d{1,2}|\d{4,})|0\.\d+|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:,\d{3}){2,})")


def grade_number(case: Case, answer: str, tolerance: Tolerance, pattern: str = "") -> CheckResult:
    """Compare the number that the answer marks as final, or else its last."""
    marked = next((found for text in final_answers(answer, pattern) if (found := _stated(text))), None)
    numbers = [marked] if marked else [] if pattern else _numbers(answer)
    if not numbers:
        return CheckResult(0.0, "the answer holds no number" + (" in the form that `extract` gives" if pattern else ""))
    if _is_hedge(numbers[-1]):
        return CheckResult(0.0, "it offers more than one number")
    if close(_value(numbers[-1]), float(case.expected), tolerance):
        return CheckResult(1.0)
    return CheckResult(0.0, f"its {'final' if marked else 'last'} number, {clip(numbers[-1][0], 40)}, is what counts")


def close(value: float, expected: float, tolerance: Tolerance) -> bool:
    allowed = abs(expected) * float(tolerance[:-1]) / 100 if isinstance(tolerance, str) else tolerance or 0.0
    return abs(value - expected) <= allowed + 1e-14 * abs(expected)


def lone_number(text: str) -> float | None:
    """The value of a text that is one number and nothing else."""
    found = _numbers(text)
    return _value(found[0]) if found and found[0].string.strip(" $") == found[0][0] else None


def _numbers(text: str) -> list[re.Match[str]]:
    for spelling, usual in _SPELLINGS:
        text = spelling.sub(usual, text)
    return list(_IN_PROSE.finditer(text))


def _stated(final: str) -> re.Match[str] | None:
    """The number in a final answer: the result of a sum, the one that it opens with or stresses, or else its last."""
    result = final.rpartition("=")[2]
    found = _numbers(result)
    leading = (number for number in found if re.search(r"^\W*$|\*\*\W?$", number.string[: number.start()]))
    return next(leading, found[-1] if found else None)


def _is_hedge(number: re.Match[str]) -> bool:
    """Whether it is one of "17 or 18"."""
    before, after = number.string[: number.start()][-12:], number.string[number.end() :]
    return bool(re.search(r"\d,? or $", before) or re.match(r",? or -?\d+(?![\d%/]|\.\d)", after))


def _value(number: re.Match[str]) -> float:
    text = number["comma"].replace(".", "").replace(",", ".") if number["comma"] else number["point"].replace(",", "")
    value = float(text) / (float(number["over"] or 1) or math.nan)
    return -value if number["minus"] else value


def with_plain_numbers(cases: CaseSet) -> CaseSet:
    """The cases with a bare number as each expected answer, which a worked solution gives at its end.

    Whether 1,234 is a thousand or about one is settled by the rest of the column.
    """
    solved = list(map(_solved, cases.cases))
    texts = [bare_number(case.expected) for case in solved]
    comma = next((text for text in texts if _DECIMAL_COMMA.fullmatch(text)), None)
    point = next((text for text in texts if _DECIMAL_POINT.fullmatch(text)), None)
    if comma and point:
        raise InputError(f"The expected answers mix {comma} and {point}. Write every decimal mark as a point.")
    unclear = None if comma or point else next((text for text in texts if "," in text), None)
    changed = []
    for case, text in zip(solved, texts, strict=True):
        text = text.replace(".", "").replace(",", ".") if comma else text
        value = float(text.replace(",", "")) if PLAIN_NUMBER.fullmatch(text.removeprefix("+")) else None
        if value is None and (stated := _stated(case.expected)) and (case.solution or stated["over"]):
            value = _value(stated) if len(_numbers(case.expected)) == 1 else None
        if value is None or not math.isfinite(value):
            raise unusable(case, "a number")
        changed.append(replace(case, expected=repr(value).removesuffix(".0")))
    warnings = [f"Read the comma in {unclear} as marking thousands. For a decimal, write a point."] if unclear else []
    return CaseSet(changed, cases.labels, cases.warnings + warnings)


def _solved(case: Case) -> Case:
    final = None if case.solution or case.expected[:-1].isdigit() else final_answer(case.expected)
    return replace(case, expected=final, solution=case.expected) if final else case


def unusable(case: Case, wanted: str) -> InputError:
    return InputError(
        f"The expected answer {clip(case.expected, 60)!r}, for the input {clip(case.input, 60)!r}, is not {wanted}. "
        "Mend it in the case file, or choose another `grader`."
    )
