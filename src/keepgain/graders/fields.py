"""A JSON answer or a tool call, compared field by field with the expected one."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

from keepgain.cases.case import Case, ToolCall, plain
from keepgain.cases.chat import tool_call
from keepgain.graders.numbers import Tolerance, close
from keepgain.measures.cases.parts import CheckResult
from keepgain.wording import clip

REMARKS = ("reasoning", "reason", "rationale", "explanation", "thought", "thoughts", "thinking", "confidence")
"""Fields that comment on an answer, and claim nothing about the input."""
_NO_CALL = ("none", "null", "no", "no call", "no tool", "n/a", "-", "[]", "{}")


def json_object(text: str) -> dict[str, object]:
    value = json.loads(text)
    if not isinstance(value, dict) or not value:
        raise ValueError("it has no fields")
    return value


def json_values(answer: str, openings: str = "{") -> Iterator[object]:
    """The objects in an answer, which may wrap them in prose or a code fence."""
    end = 0
    for opening in islice((m for m in re.finditer(f"[{re.escape(openings)}]", answer) if m.start() >= end), 20):
        try:
            value, end = json.JSONDecoder().raw_decode(answer, opening.start())
        except (ValueError, RecursionError):
            continue
        yield value


class Fields:
    """Compares objects. A field that the expected object lacks is wrong, unless it is empty or in `unscored`.

    With `unscored` as None, every such field is ignored.
    """

    def __init__(self, tolerance: Tolerance, unscored: Collection[str] | None = ()) -> None:
        self._tolerance, self._unscored = tolerance, unscored

    def grade(self, case: Case, given: object) -> CheckResult:
        if not isinstance(given, dict):
            return CheckResult(0.0, "the answer holds no JSON object")
        fields = list(self.faults(json_object(case.expected), given))
        wrong = list(filter(None, fields))
        return CheckResult(1 - len(wrong) / len(fields), "; ".join(wrong))

    def faults(self, expected: Mapping[str, object], given: object, at: str = "") -> Iterator[str]:
        """For each expected field, what is wrong with it, or nothing. Then each invented field."""
        fields = given if isinstance(given, dict) else {}
        for name, wanted in expected.items():
            value = fields.get(name)
            if isinstance(wanted, dict) and wanted:
                yield from self.faults(wanted, value, f"{at}{name}.")
            elif self._equal(wanted, value):
                yield ""
            else:
                yield f"{at}{name} is {_shown(value) if name in fields else 'missing'}, and should be {_shown(wanted)}"
        if self._unscored is not None:
            for name, value in fields.items():
                if name not in expected and name not in self._unscored and value not in (None, "", [], {}):
                    yield f"{at}{name} is {_shown(value)}, and should not be there"

    def _equal(self, wanted: object, value: object) -> bool:
        if isinstance(wanted, bool) or isinstance(value, bool):
            return wanted is value
        if isinstance(wanted, int | float) and isinstance(value, int | float):
            exact = self._tolerance is None and isinstance(wanted, int) and isinstance(value, int)
            return wanted == value or (
                not exact and max(abs(wanted), abs(value)) < 1e300 and close(value, wanted, self._tolerance)
            )
        if isinstance(wanted, str) and isinstance(value, str):
            return plain(wanted) == plain(value)
        if isinstance(wanted, list) and isinstance(value, list):
            return len(wanted) == len(value) and all(map(self._equal, wanted, value))
        if isinstance(wanted, dict) and isinstance(value, dict):
            return not any(self.faults(wanted, value))
        return wanted == value


def calls_in(text: str) -> list[ToolCall]:
    """The tool calls that a whole text gives as JSON, in any API's form; none if it is anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return []
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        value = value["tool_calls"]
    calls = list(map(tool_call, value if isinstance(value, list) else [value]))
    return [call for call in calls if call] if all(calls) else []


def wanted_calls(expected: str) -> list[ToolCall]:
    """The calls in an expected answer: JSON, `find(city="Oslo")`, or a bare name. Prose or "none" asks for no call.

    A call whose arguments are not given has "" for them. Raises `ValueError` for JSON that is no call.
    """
    if plain(expected) in _NO_CALL:
        return []
    if re.fullmatch(r"\w[\w.-]*\w", expected):
        return [ToolCall(expected, "")]
    if re.match(r"\[?\s*\{", expected):
        calls = calls_in(expected)
        if not calls or not all(isinstance(_arguments(call), dict) for call in calls):
            raise ValueError('it needs a "name", and an object as its "arguments"')
        named_only = re.fullmatch(r'\{\s*"name"\s*:\s*"[^"]*"\s*\}', expected)
        return [ToolCall(calls[0].name, "")] if named_only else calls
    return _python_calls(expected) if re.fullmatch(r"\[?[\w.]+\(.*\)\]?", expected, re.DOTALL) else []


def _python_calls(text: str) -> list[ToolCall]:
    try:
        tree = ast.parse(text, mode="eval").body
        calls = []
        for node in tree.elts if isinstance(tree, ast.List | ast.Tuple) else [tree]:
            if not isinstance(node, ast.Call) or node.args:
                raise ValueError("each argument needs its name")
            arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
            calls.append(ToolCall(ast.unparse(node.func), json.dumps(arguments)))
    except (SyntaxError, TypeError) as error:
        raise ValueError(str(error)) from None
    return calls


def grade_calls(expected: str, answer: str, tolerance: Tolerance) -> CheckResult:
    """Passes if the answer makes the expected calls, in any order, and no others."""
    wanted, made = wanted_calls(expected), calls_in(answer)
    if sorted(call.name for call in wanted) != sorted(call.name for call in made):
        return CheckResult(0.0, f"it calls {_names(made)}, and should call {_names(wanted)}")
    faults = []
    for call in sorted(wanted, key=lambda call: not call.arguments):
        tries = [(_faults(call, other, tolerance), at) for at, other in enumerate(made) if other.name == call.name]
        fewest, at = min(tries, key=lambda found: len(found[0]))
        faults += fewest
        del made[at]
    return CheckResult(float(not faults), "; ".join(faults))


def _faults(wanted: ToolCall, made: ToolCall, tolerance: Tolerance) -> list[str]:
    expected, given = _arguments(wanted), _arguments(made)
    if not isinstance(given, dict):
        return [f"the arguments of {made.name} are no JSON object"]
    found = Fields(tolerance).faults(expected, given, f"{made.name}: ") if isinstance(expected, dict) else ()
    return list(filter(None, found))


def _arguments(call: ToolCall) -> object:
    try:
        return json.loads(call.arguments)
    except (ValueError, RecursionError):
        return None


def _names(calls: list[ToolCall]) -> str:
    return " and ".join(call.name for call in calls) or "no tool"


def _shown(value: object) -> str:
    return clip(json.dumps(value, ensure_ascii=False), 60)
