"""The lines of a rubric. One is a sentence for the judge, or a test in promptfoo's words, as in `icontains: refund`."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache

from keepgain.cases.case import Check
from keepgain.wording import clip

JUDGE = "judge"
_ONE_VALUE = ("equals", "contains", "icontains", "starts-with", "regex", "calls")
_SEVERAL = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_COUNTS = ("max-words", "min-words", "max-chars")
_JSON = ("is-json", "contains-json")
TESTS = (*_ONE_VALUE, *_SEVERAL, *_COUNTS, *_JSON)
_JUDGED = {
    **dict.fromkeys(("llm-rubric", "grade", "model-graded-closedqa", "g-eval"), "{}"),
    **dict.fromkeys(("factuality", "model-graded-factuality"), "Its facts agree with this reference: {}"),
}
_OTHERS = re.compile(
    r"javascript|python|ruby|fn|eval|file|webhook|similar|classifier|moderation|guardrails|levenshtein|latency|cost"
    r"|bleu|gleu|meteor|rouge-n|perplexity(-score)?|answer-relevance|context-[a-z]+|select-best|max-score|word-count"
    r"|finish-reason|(is|contains)-(xml|sql|html|refusal|valid-[a-z-]+)"
)
"""promptfoo's other kinds. They must not reach the judge as if they were sentences."""
_MUST_HAVE = re.compile(r"must[- _]?have\s*:\s*", re.IGNORECASE)
_TEST = re.compile(r"(not-)?([a-z][a-z-]*)(?:\([\d.]+\))?(?:\s*:(.*))?", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w -]*?)\s*\}\}|\{([^\W\d][\w -]*)\}")


class UnknownKind(ValueError):
    """One of promptfoo's assertions for which there is no test here. Its text is the kind."""


@lru_cache(maxsize=4_096)
def parse_check(written: str, bare: str = JUDGE) -> Check:
    """A line as a check, by default of the kind `bare`. Raises `ValueError`, whose text follows the word "has"."""
    line = written.strip()
    if mark := _MUST_HAVE.match(line):
        return replace(parse_check(line[mark.end() :], bare), must_have=True)
    if not line:
        raise ValueError("an empty check. Remove it")
    if test := _TEST.fullmatch(line):
        negated, kind, value = bool(test[1]), test[2], (test[3] or "").strip()
        named = test[3] is not None or "-" in kind  # a lone word such as "cost" is an answer
        if named and kind in TESTS:
            return Check(line, kind, _values(line, kind, value), negated)
        if value and kind in _JUDGED:
            return Check(line, JUDGE, (_JUDGED[kind].format(value),), negated)
        if named and _OTHERS.fullmatch(kind):
            raise UnknownKind(kind)
        if value and bare == JUDGE and (meant := get_close_matches(kind, TESTS, 1, 0.85)):
            raise ValueError(f"the check {clip(line, 60)!r}, of no known kind. Did you mean `{meant[0]}`")
    return Check(line if bare == JUDGE else f"{bare}: {line}", bare, (line,))


def _values(line: str, kind: str, value: str) -> tuple[str, ...]:
    lead = f"the check {clip(line, 60)!r}"
    if kind in _JSON:
        if value and not isinstance(_json(value), dict):
            raise ValueError(f"{lead}, whose schema is no JSON object. Mend or remove the schema")
        if value:
            _require_a_schema(json.loads(value), lead)
        return (value,) if value else ()
    if kind in _COUNTS and not value.isdecimal():
        raise ValueError(f"{lead}, which needs a whole number")
    if kind == "regex":
        try:
            re.compile(value)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"{lead}, which is not a regular expression: {error}") from None
    values = [value]
    if kind in _SEVERAL:
        listed = _json(value)
        values = list(map(_text, listed)) if isinstance(listed, list) else [part.strip() for part in value.split(",")]
    if not any(values):
        raise ValueError(f"{lead}, which lacks a value after its colon")
    return tuple(filter(None, values))


def _require_a_schema(schema: dict[str, object], lead: str) -> None:
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for

    try:
        validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"{lead}, whose schema is not valid: {clip(error.message, 100)}") from None
    if re.search(r'"\$ref": "[^#]', json.dumps(schema)):
        raise ValueError(f"{lead}, whose schema refers to another. Write that one in its place")


def cell_lines(cell: str, *, one: bool) -> list[str]:
    """The lines in a cell: a JSON list, or else one for each line of text. With `one`, the cell is one line."""
    listed = _json(cell) if cell.startswith("[") and not one else None
    if isinstance(listed, list):
        return [assertion_line(each) if isinstance(each, dict) else _text(each) for each in listed]
    lines = [cell] if one else [re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line) for line in cell.split("\n")]
    return [line for line in lines if line.strip()]


def assertion_line(assertion: Mapping[str, object]) -> str:
    """The line for one of promptfoo's `{"type": …, "value": …}`, or for an object with a sentence as its `text`."""
    mark = "must-have: " if assertion.get("must_have") is True else ""
    kind, value = assertion.get("type"), assertion.get("value")
    if kind is None:
        return mark + _text(assertion.get("text") or assertion.get("criterion") or "")
    if kind in ("contains", "icontains", "not-contains", "not-icontains") and _text(value) != _text(value).strip():
        kind, value = f"{kind}-all", [value]  # a list keeps the spaces at its ends
    if isinstance(value, list) and str(kind).removeprefix("not-") in _JUDGED:
        value = " ".join(map(_text, value))
    return f"{mark}{kind}: {'' if value is None else _text(value)}".removesuffix(": " if kind in _JSON else "")


def is_test(cell: str) -> bool:
    """Whether a cell names a kind of check, and so is no plain answer."""
    test = _TEST.fullmatch(_MUST_HAVE.sub("", cell, count=1))
    if not test or (test[3] is None and "-" not in test[2]):
        return False
    return test[2] in TESTS or test[2] in _JUDGED or bool(_OTHERS.fullmatch(test[2]))


def placeholders(check: Check) -> list[tuple[str, bool]]:
    """Each name in braces, and whether the braces are double, so that it can only be a placeholder."""
    return [(m[1] or m[2], bool(m[1])) for value in check.values for m in _PLACEHOLDER.finditer(value)]


def filled(check: Check, value_of: Callable[[str], str | None]) -> Check:
    """The check with its placeholders filled. Braces around anything but a column stay."""

    def fill(match: re.Match[str]) -> str:
        value = value_of(match[1] or match[2])
        return match[0] if value is None else re.escape(value) if check.kind == "regex" else value

    return replace(check, values=tuple(_PLACEHOLDER.sub(fill, value) for value in check.values))


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
