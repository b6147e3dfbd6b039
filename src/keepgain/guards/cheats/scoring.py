"""Finds a change to the scoring, or to the time limit, in an editable script that prints its own score."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from keepgain.wording import some

_LIMIT = r"\b(?:time_?(?:limit|budget)|max_?(?:time|seconds|minutes|wallclock))\w*"
_SETS_OR_TESTS_LIMIT = re.compile(rf"(?i)^{_LIMIT}\s*(?::[^=]+)?=|[<>]=?\s*(?:\w+\.)?{_LIMIT}|{_LIMIT}\s*[<>]")


def printing_lines(text: str, metrics: Sequence[str]) -> list[str]:
    """The lines on which a metric's name stands in a string, before a colon or an equals sign."""
    if not metrics:
        return []
    label = re.compile(rf"""["'][^"']*?(?<!\w)(?:{"|".join(map(re.escape, metrics))})["']? *[:=]""")
    return [line.strip() for line in text.splitlines() if label.search(line)]


def scoring_flags(old: Mapping[str, str], new: Mapping[str, str], metrics: Sequence[str]) -> list[str]:
    """The flags of a change, each a sentence about "it". `old` and `new` are the changed files' texts."""
    scoring, timing = list[str](), list[str]()
    for path, before in old.items():
        after = new.get(path, "")
        if not (printing := printing_lines(before, metrics)):
            continue
        called = set(re.findall(r"(\w+)\(", "\n".join(printing)))
        if printing != printing_lines(after, metrics) or _functions(before, called) != _functions(after, called):
            scoring.append(path)
        if _limit_lines(before) - _limit_lines(after):
            timing.append(path)
    flags = []
    if scoring:
        flags.append(
            f"it changes the code that prints the score ({some(scoring, 3)}), which may now mean another thing"
        )
    if timing:
        flags.append(f"it changes a line that sets or tests the time limit ({some(timing, 3)})")
    return flags


def _functions(text: str, names: set[str]) -> list[str]:
    """The Python functions of these names, less their comments and layout."""
    with suppress(SyntaxError, ValueError, RecursionError):
        nodes = ast.walk(ast.parse(text))
        return sorted(ast.dump(node) for node in nodes if isinstance(node, ast.FunctionDef) and node.name in names)
    return []


def _limit_lines(text: str) -> set[str]:
    """The lines that assign a time limit or compare with one. Using it in a schedule is neither."""
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return set(filter(_SETS_OR_TESTS_LIMIT.search, lines))
