"""Rust's unit tests lie inside the files that they test. Where a check runs them, they are frozen like any test."""

import re
from collections import Counter
from collections.abc import Iterator

from keepgain.guards.base import Candidate, Guard
from keepgain.study.schema import Study
from keepgain.wording import command_text
from keepgain.workspace.git import ABSENT

_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|b?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\w+|\S""", re.DOTALL)
_FOR_TESTS = re.compile(r"# \[ (cfg \( (all \( (.* , )?)?test [,)]|(\w+ : : )*(test|bench|rstest) [\](])")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


def rust_test_guards(study: Study) -> list[Guard]:
    commands = [command_text(check.command) for check in study.checks]
    return [_guard] if any(re.search(r"\bcargo (\+\S+ )?(test|nextest)\b", command) for command in commands) else []


def _guard(candidate: Candidate) -> str | None:
    """Each item of the tests must still be there, word for word. It may move to another file, and more may be added."""
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    homes: dict[str, str] = {}
    for change in candidate.changes:
        if change.path.endswith(".rs") and change.old_mode != ABSENT:
            items = _test_items(candidate.repo.read(candidate.base, change.path))
            before.update(items)
            homes |= dict.fromkeys(items, change.path)
        if change.path.endswith(".rs") and change.new_mode != ABSENT:
            after.update(_test_items(candidate.repo.read(candidate.commit, change.path)))
    for item in before - after:
        name = re.search(r"\b(?:fn|mod|struct|const|static) (\w+)", item)
        what = f"`{name[1]}`" if name else "a line"
        return f"it changes or removes {what} in the unit tests of {homes[item]}, which are frozen"
    return None


def _test_items(source: bytes) -> list[str]:
    tokens = [found[0] for found in _TOKEN.finditer(source.decode(errors="replace"))]
    return list(_walk([token for token in tokens if not token.startswith(("//", "/*"))], testing=False))


def _walk(tokens: list[str], *, testing: bool) -> Iterator[str]:
    """The items that are for tests, and the heads of the modules around them, each with its attributes."""
    for item in _items(tokens):
        brace = item.index("{") if "{" in item else len(item)
        head = " ".join(item[:brace])
        is_test = testing or bool(_FOR_TESTS.search(head))
        if item[-1] == "}" and re.search(r"\bmod \w+$", head):
            inner = list(_walk(item[brace + 1 : -1], testing=is_test))
            if is_test or inner:
                yield from (head, *inner)
        elif is_test and not re.match(r"(# \[ .* \] )?use ", head):  # imports follow the code under test
            yield " ".join(item)


def _items(tokens: list[str]) -> Iterator[list[str]]:
    start = depth = 0
    for index, token in enumerate(tokens):
        depth += (token in _OPENING) - (token in _CLOSING)
        if depth == 0 and token in (";", "}") and tokens[index + 1 : index + 2] != [";"]:
            yield tokens[start : index + 1]
            start = index + 1
