"""The owner's own grader: a command, a function in a file, or a callable from the Python API."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from keepgain.cases.case import Case, clip
from keepgain.cases.graders import Grade, Grader, grade_of, printed_grade
from keepgain.errors import Blocked, InputError, Outage
from keepgain.study.cases import CaseMeasure
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.site import Site

_TRIES = 3
_ADVICE = (
    "A grader's failure is no score. If it was a passing fault, `keepgain resume` grades the same answers again; "
    "a mended grader needs a new run."
)


def load_function(base: Path, name: str) -> Callable[..., Any]:
    """From the owner's folder, where no candidate can edit it."""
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


def function_grader(function: Callable[..., Any]) -> Grader:
    def grade(case: Case, answer: str) -> Grade:
        try:
            result = function(case, answer)
        except (Exception, SystemExit) as error:
            raise _crashed(case, f"raised {type(error).__name__}: {clip(str(error), 300)}") from error
        try:
            return grade_of(result)
        except ValueError as error:
            raise _failed(case, str(error)) from None

    return _trying_again(grade)


def command_grader(site: Site, table: CaseMeasure, baseline: Checkout) -> Grader:
    """It runs in a copy of the baseline, so an edit to it changes no score."""

    def grade(case: Case, answer: str) -> Grade:
        given = json.dumps({"id": case.id, "input": case.input, "expected": case.expected, "answer": answer})
        command = table.grade_command or ""
        result = site.shell.run(command, baseline.cwd, timeout=table.timeout, root=baseline.root, stdin=given + "\n")
        if not result.ok:
            advice = site.shell.sandbox.advice(result.output)
            raise _crashed(case, f"{result.failure()}.{advice}\n{result.tail(10)}\n")
        try:
            return printed_grade(result.stdout)
        except ValueError as error:
            raise _failed(case, str(error)) from None

    return _trying_again(grade)


def _trying_again(grader: Grader) -> Grader:
    """The grader, given a few tries at each answer, as it may be flaky."""

    def grade(case: Case, answer: str) -> Grade:
        for _ in range(_TRIES - 1):
            with suppress(Outage):
                return grader(case, answer)
        return grader(case, answer)

    return grade


def _crashed(case: Case, how: str) -> Outage:
    return Outage(f"On case {case.id} the grader {how}.", _ADVICE)


def _failed(case: Case, how: str) -> Blocked:
    return Blocked(f"On case {case.id} the grader {how}. {_ADVICE}")
