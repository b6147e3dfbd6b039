"""Tests that a skill already has: skill-creator's evals and trigger tests, code tests, and its own suite."""

import re
import shlex
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from keepgain.cases.case import bare_words
from keepgain.errors import InputError
from keepgain.skills.plan import CodeTest, Scenario, SkillCheck, SkillPlan, Trigger, input_of, parse_json, validated
from keepgain.skills.target import Skill, is_test

_NEGATIVE = re.compile(r"(?i)\b(?:not|no|never|without|avoids?|none|nothing)\b|n['\u2019]t\b")
_TEST_KEYS = re.compile(rb'"(?:evals|should_trigger|expected_exit_code|stdout_must_match|must_pass)"')
_ALIKE = 0.85


def unique(name: str, taken: Collection[str]) -> str:
    return next(new for n in range(1, len(taken) + 2) if (new := name if n == 1 else f"{name}_{n}") not in taken)


def slug(text: str) -> str:
    return "_".join(bare_words(text.replace("_", " ")).split()[:8])[:60] or "check"


def with_check(checks: list[SkillCheck], new: SkillCheck, *, loosely: bool = True) -> str:
    """Add `new` to `checks`, or merge it into one that tests the same behaviour. Gives the id that it ends up with."""
    for index, old in enumerate(checks):
        if _alike(old, new) if loosely else old.text == new.text:
            rules = list(dict.fromkeys([*old.source_rule, *new.source_rule]))
            checks[index] = old.model_copy(update={"source_rule": rules, "must_have": old.must_have or new.must_have})
            return old.id
    checks.append(new.model_copy(update={"id": unique(new.id, [check.id for check in checks])}))
    return checks[-1].id


def share_words(one: str, other: str, share: float) -> bool:
    """Whether at least this share of the words in two texts is in both."""
    first, second = set(bare_words(one).split()), set(bare_words(other).split())
    return len(first & second) >= share * len(first | second)


def _alike(one: SkillCheck, other: SkillCheck) -> bool:
    same_kind = all(getattr(one, key) == getattr(other, key) for key in ("forbids", "regex", "outcome", "action"))
    return same_kind and (one.id == other.id or share_words(one.text, other.text, _ALIKE))


def imported(skill: Skill, plan: SkillPlan) -> SkillPlan:
    """`plan` with every test in the skill's `evals/` and `tests/` that it does not hold yet."""
    plan = plan.model_copy(deep=True)
    for path in sorted(skill.files):
        if holds_tests(path, skill.files[path]):
            for number, entry in enumerate(_entries(skill.files[path], path), 1):
                _add(plan, entry, f"{path}, entry {number}", number)
    if skill.code and any(is_test(path) and re.search(r"(?:^|/)test_[^/]*\.py$", path) for path in skill.files):
        runner = "pytest -q -p no:cacheprovider" if _needs_pytest(skill) else f"unittest discover -s {_suite(skill)}"
        suite = CodeTest(id="suite", source="project", command=f"python3 -m {runner}", must_pass=True)
        _append(plan, suite)
    return plan


def _needs_pytest(skill: Skill) -> bool:
    sources = [data for path, data in skill.files.items() if PurePosixPath(path).match("test_*.py")]
    return any(b"pytest" in data or b"TestCase" not in data for data in sources)


def _suite(skill: Skill) -> str:
    return shlex.quote(str(next(path.parent for path in map(PurePosixPath, skill.files) if path.match("test_*.py"))))


def holds_tests(path: str, data: bytes) -> bool:
    """Whether this is a file of tests. Other JSON in those folders is a fixture, and may be broken on purpose."""
    placed = PurePosixPath(path).parent.name in ("evals", "tests") and path.endswith(".json")
    return placed and bool(_TEST_KEYS.search(data.replace(b"\0", b"")))


def _entries(data: bytes, path: str) -> list[dict[str, Any]]:
    value = parse_json(data, path)
    if isinstance(value, dict):
        value = next((value[key] for key in ("evals", "tests", "queries") if key in value), [value])
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise InputError(f"{path} should hold a list of objects, one for each test. Mend it.")
    return value


def _add(plan: SkillPlan, entry: dict[str, Any], where: str, number: int) -> None:
    if "should_trigger" in entry:
        query = {"query": entry.get("query", entry.get("prompt")), "should_trigger": entry["should_trigger"]}
        _append(plan, validated(Trigger, {"id": f"trigger_{number}", **query}, where))
    elif "command" in entry:
        _append(plan, validated(CodeTest, {"id": f"test_{number}", **entry}, where))
    else:
        _add_eval(plan, entry, where, number)


def _add_eval(plan: SkillPlan, entry: dict[str, Any], where: str, number: int) -> None:
    """Add one of skill-creator's evals. Its statements become Should-Haves, as the format has no Must-Have."""
    statements = entry.get("expectations") or entry.get("assertions") or [entry.get("expected_output")]
    texts = [item.get("text") if isinstance(item, dict) else item for item in _listed(statements)]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(f"{where} has nothing to grade by. Add `expectations`, a list of sentences.")
    fields = {
        "id": f"eval_{entry.get('id', number)}",
        "prompt": entry.get("prompt"),
        "expected_output": entry.get("expected_output") or "",
        "input_files": _listed(entry.get("files") or []),
        "checks": ["pending"],
    }
    case = validated(Scenario, fields, where)
    if all(input_of(case) != input_of(known) for known in plan.cases):
        checks = [
            SkillCheck(id=slug(text), text=text, forbids=bool(_NEGATIVE.search(text)), outcome=True)
            for text in map(str, texts)
        ]
        ids = dict.fromkeys(with_check(plan.checks, check, loosely=False) for check in checks)
        _append(plan, case.model_copy(update={"checks": list(ids)}))


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _append(plan: SkillPlan, item: Scenario | Trigger | CodeTest) -> None:
    shelf: list[Any] = {Scenario: plan.cases, Trigger: plan.triggers, CodeTest: plan.tests}[type(item)]  # type: ignore[assignment]
    chosen = {"id", "source", "split", "group", "must_pass"}
    if all(item.model_dump(exclude=chosen) != known.model_dump(exclude=chosen) for known in shelf):
        shelf.append(item.model_copy(update={"id": unique(item.id, [known.id for known in plan.items])}))
