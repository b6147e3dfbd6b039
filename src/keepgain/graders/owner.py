"""What the owner's own graders share: how one is loaded, how its verdict is read, and what happens when one fails."""

import json
import numbers
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from keepgain.errors import Blocked, InputError, Outage
from keepgain.measures.cases.parts import WHOLE, Attempt, CheckResult, Checks
from keepgain.wording import clip

_TRIES = 3
_ADVICE = (
    "A grader's failure is no score. If it was a passing fault, `keepgain resume` grades the same answers again; "
    "a mended grader needs a new run."
)


class GraderCrashed(Exception):
    """Its text completes the words "the grader"."""


def owners_checks(grade: Callable[[Attempt], CheckResult], attempt: Attempt) -> Checks:
    """Grade one answer, with a few tries if the grader crashes. `grade` raises `ValueError` for an unusable score."""
    lead, crash = f"On case {attempt.question.case.id} the grader", None
    for _ in range(_TRIES):
        try:
            return {WHOLE: grade(attempt)}
        except GraderCrashed as error:
            crash = error
        except ValueError as error:
            raise Blocked(f"{lead} {error}. {_ADVICE}") from None
    raise Outage(f"{lead} {crash}.", _ADVICE) from crash


def grade_of(result: object) -> CheckResult:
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
    return CheckResult(float(score), str(feedback))


def printed_grade(output: str) -> CheckResult:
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


def load_function(base: Path, name: str) -> Callable[..., Any]:
    """Load `file.py:function` from the owner's folder, where no candidate can edit it."""
    file, _, function = name.rpartition(":")
    path = base / file
    module = sys.modules["keepgain_grader"] = ModuleType("keepgain_grader")
    module.__file__ = str(path)
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"`grade_function` cannot be loaded from {path}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = writes
    found: Callable[..., Any] | None = getattr(module, function, None)
    if found is None or not callable(found):
        raise InputError(f"{path} has no function {function}. Define `def {function}(case, answer)` there.")
    return found
