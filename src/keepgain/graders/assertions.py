"""The checks of a rubric that need no model. They mean what promptfoo's assertions of the same names do."""

import json
import re
from collections.abc import Callable
from typing import Any

from keepgain.cases.case import Check, plain
from keepgain.cases.load import tidy
from keepgain.graders.fields import calls_in, json_values
from keepgain.measures.cases.parts import CheckResult
from keepgain.wording import clip


def assertion_result(check: Check, answer: str) -> CheckResult:
    """The result of a check that needs no judge."""
    passed, evidence = _TESTS[check.kind](check, tidy(answer))
    return CheckResult(float(passed != check.negated), clip(evidence, 300))


_Found = tuple[bool, str]
"""Whether a test holds, and what was seen."""


def _contains(check: Check, answer: str) -> _Found:
    fold = str.casefold if check.kind.startswith("i") else str
    present = [repr(value) for value in check.values if fold(value) in fold(answer)]
    absent = [repr(value) for value in check.values if repr(value) not in present]
    passed = bool(present) if check.kind.endswith("-any") else not absent
    return passed, f"it holds {', '.join(present)}" if passed else f"it lacks {', '.join(absent)}"


def _equals(check: Check, answer: str) -> _Found:
    wanted = check.values[0]
    return answer == wanted or (wanted.startswith(("{", "[")) and _parsed(answer) == _parsed(wanted) != []), ""


def _regex(check: Check, answer: str) -> _Found:
    match = re.search(check.values[0], answer)
    return bool(match), f"it holds {match[0]!r}" if match else "no match"


def _length(check: Check, answer: str) -> _Found:
    size, unit = (len(answer), "characters") if check.kind == "max-chars" else (len(answer.split()), "words")
    limit = int(check.values[0])
    return size >= limit if check.kind == "min-words" else size <= limit, f"it has {size:,} {unit}"


def _json(check: Check, answer: str) -> _Found:
    values: list[Any] = _parsed(answer) if check.kind == "is-json" else list(json_values(answer, "{["))
    if not values or not check.values:
        return bool(values), "" if values else "it is not JSON"
    from jsonschema.validators import validator_for

    schema = json.loads(check.values[0])
    validator = validator_for(schema)(schema)
    faults = [next((error.message for error in validator.iter_errors(value)), "") for value in values]
    return not all(faults), faults[0] if all(faults) else ""


def _parsed(text: str) -> list[object]:
    """The JSON value, as a list of one; an empty list if the text is not JSON."""
    try:
        return [json.loads(text)]
    except (ValueError, RecursionError):
        return []


def _calls(check: Check, answer: str) -> _Found:
    names = [call.name for call in calls_in(answer)]
    passed = bool(names) if check.values[0] == "*" else plain(check.values[0]) in map(plain, names)
    return passed, f"it calls {', '.join(names) or 'no tool'}"


_TESTS: dict[str, Callable[[Check, str], _Found]] = {
    **{f"{case}contains{count}": _contains for case in ("", "i") for count in ("", "-any", "-all")},
    **dict.fromkeys(("max-words", "min-words", "max-chars"), _length),
    **dict.fromkeys(("is-json", "contains-json"), _json),
    "equals": _equals,
    "starts-with": lambda check, answer: (answer.startswith(check.values[0]), ""),
    "regex": _regex,
    "calls": _calls,
}
