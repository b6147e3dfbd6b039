"""The test plan: binary checks, the cases that they grade, trigger tests and code tests. The owner may edit it."""

import json
import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from keepgain.errors import InputError
from keepgain.skills.document import lenient_text
from keepgain.store.files import canonical, sha256, write_bytes
from keepgain.study.base import Names, Regex, Table
from keepgain.wording import plural

MAX_BYTES = 20_000_000
MUST_HAVES, SHOULD_HAVES = range(3, 6), range(2, 5)
"""How many of each a case carries."""
TRUST = ("project", "user", "model-labelled")
"""Where a test came from, most trusted first."""
_PROBLEMS = {
    "extra_forbidden": "no such key. Remove it",
    "missing": "this is missing. Add it",
    "string_pattern_mismatch": "this is empty. Fill it in",
    "int_type": "this must be a whole number, without quotes or a point",
    "bool_type": "this must be true or false, without quotes",
    "model_type": "this must be a JSON object",
}
_PATTERN = re.compile(r"^\^|\$$|\\[dswbDSW.]|[.\])][*+]|[\])]\{\d|\(\?|\w\|\w")


def _inside(path: str) -> str:
    parts = PurePosixPath(path.replace("\\", "/"))
    outside = parts.is_absolute() or ".." in parts.parts or not parts.parts
    if outside or not path.isprintable() or len(path.encode()) > 200:
        raise ValueError("must be a relative path that stays inside the skill")
    return parts.as_posix()


Id = Annotated[str, Field(min_length=1), BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Inside = Annotated[str, AfterValidator(_inside)]
Text = Annotated[str, Field(pattern=r"\S")]


class SkillCheck(Table):
    id: Id
    text: Text
    """One observable statement that is true of a good transcript."""
    must_have: bool = False
    source_rule: Names = []
    """The skill's own words for it; several, where checks were merged."""
    forbids: bool = False
    """It says what must not happen, so it is a failure, and not a pass, that needs a quotation."""
    regex: Regex | None = None
    """Decides it without a judge: the transcript must match, or with `forbids` must not."""
    outcome: bool = False
    """It says what a right result of the task is, whatever the skill says. Other checks hold the skill to its rules."""
    contradicts: list[Id] = []
    """Of an outcome check: the checks of rules that a right result breaks."""
    action: bool | None = None
    """It says that something is done with tools, so only a recorded step is evidence. Unset, the judge decides."""


class Item(Table):
    id: Id
    source: Literal["project", "user", "model-labelled"] = "user"
    split: Literal["development", "validation", "heldout"] | None = None
    group: str | None = None
    """Items of one group stay in one split, and count once."""


class WithFiles(Item):
    input_files: list[Inside] = []
    """Files of the skill that it works on."""
    files: dict[Inside, str] = {}
    """Further files, by name, with their text."""

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        names = {*self.input_files, *self.files}
        if both := [str(folder) for name in names for folder in PurePosixPath(name).parents if str(folder) in names]:
            raise ValueError(f"has {both[0]} as both a file and a folder. Rename one")
        return self


class Scenario(WithFiles):
    prompt: Text
    checks: list[Id] = Field(min_length=1)
    expected_output: str = ""
    """Prose that helps the judge."""
    high_impact: bool = False


class Trigger(Item):
    query: Text
    should_trigger: bool


class CodeTest(WithFiles):
    command: Text
    expected_exit_code: int = 0
    stdout_must_match: Names = []
    stderr_must_not_match: Names = []
    must_pass: bool = False

    def faults(self, status: int, stdout: str, stderr: str) -> list[str]:
        faults = [] if status == self.expected_exit_code else [f"exited with {status}, not {self.expected_exit_code}"]
        faults += [f"stdout lacks {text!r}" for text in self.stdout_must_match if not matches(text, stdout)]
        return faults + [f"stderr has {text!r}" for text in self.stderr_must_not_match if matches(text, stderr)]


def matches(wanted: str, output: str) -> bool:
    """As plain text, or as a regular expression where it is unmistakably one: `[error]` and `a.b` are text."""
    if wanted in output:
        return True
    try:
        return bool(_PATTERN.search(wanted) and re.search(wanted, output, re.MULTILINE))
    except re.error:
        return False


AnyItem = Scenario | Trigger | CodeTest
_FIRST_KEYS = {
    *("version", "checks", "cases", "triggers", "tests", "id", "text", "must_have", "source_rule", "forbids", "regex"),
    *("source", "split", "group", "input_files", "files", "prompt", "expected_output", "high_impact", "query"),
    *("should_trigger", "command", "expected_exit_code", "stdout_must_match", "stderr_must_not_match", "must_pass"),
}
"""The keys of the first release. Open runs are bound to a plan's hash, so a later key counts only where it is set."""


def _as_hashed(value: object) -> object:
    if isinstance(value, Table):
        keys = _FIRST_KEYS | value.model_dump(exclude_defaults=True).keys()
        return {key: _as_hashed(item) for key, item in value if key in keys}
    return list(map(_as_hashed, value)) if isinstance(value, list) else value


class SkillPlan(Table):
    version: Literal[1] = 1
    checks: list[SkillCheck] = []
    cases: list[Scenario] = []
    triggers: list[Trigger] = []
    tests: list[CodeTest] = []
    unchecked: Names = []
    """Rules that got no check, since the target had no honest way to keep them, as when it has no tools."""

    @property
    def items(self) -> list[AnyItem]:
        return [*self.cases, *self.triggers, *self.tests]

    @property
    def fingerprint(self) -> str:
        return sha256(canonical(_as_hashed(self)))

    def checks_of(self, case: Scenario) -> list[SkillCheck]:
        """A case's checks as they are graded, so that a wrong rule cannot veto the patch that mends it.

        The check of a rule gives way on a case whose outcome check contradicts it. If that is so on most of its cases,
        it is no Must-Have on the others. The plan alone decides this, so no patch can get rid of a rule's check.
        """
        own = [check for check in self.checks if check.id in case.checks]
        overruled = {name for check in own for name in check.contradicts}
        disputed = {name for check in self.checks for name in check.contradicts}
        doubted = {check.id for check in own if check.id in disputed and self.is_doubted(check)}
        return [
            check.model_copy(update={"must_have": False}) if check.id in doubted else check
            for check in own
            if check.id not in overruled
        ]

    def contradicted(self, check: SkillCheck) -> list[str]:
        """The cases of this check on which an outcome check contradicts it."""
        against = {other.id for other in self.checks if check.id in other.contradicts}
        cases = self.cases if against else []
        return [case.id for case in cases if check.id in case.checks and against.intersection(case.checks)]

    def is_doubted(self, check: SkillCheck) -> bool:
        """Whether outcome checks contradict it on most of its cases, so that its rule is probably wrong."""
        cases = self.contradicted(check)
        return bool(cases) and 2 * len(cases) > sum(check.id in case.checks for case in self.cases)

    def conflicts(self) -> list[str]:
        """For the owner, a sentence on each rule that an outcome check contradicts."""
        lines = []
        for check in (check for check in self.checks if not check.outcome and self.contradicted(check)):
            cases, uses = self.contradicted(check), sum(check.id in case.checks for case in self.cases)
            rest = ", and is no Must-Have elsewhere" if check.must_have and self.is_doubted(check) else ""
            lines.append(
                f"Outcome checks contradict {check.id} on {len(cases)} of its {plural(uses, 'case')}, such as "
                f"{cases[0]}. It is not graded there{rest if len(cases) < uses else ''}, so a patch may change its "
                "rule. If the rule is right, remove those outcome checks from the plan."
            )
        return lines

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        for what, ids in (("checks", [c.id for c in self.checks]), ("cases or tests", [i.id for i in self.items])):
            if twice := [name for name, times in Counter(ids).items() if times > 1]:
                raise ValueError(f"two {what} have the id {twice[0]!r}. Give each its own")
        known = {check.id for check in self.checks}
        for case in self.cases:
            if unknown := sorted(set(case.checks) - known):
                raise ValueError(f"case {case.id} names the check {unknown[0]!r}, which `checks` lacks. Add or drop it")
        of_rules = {check.id for check in self.checks if not check.outcome}
        for check in self.checks:
            if check.contradicts and not check.outcome:
                raise ValueError(f"the check {check.id} has `contradicts`, which needs `outcome`. Set that, or drop it")
            if unknown := sorted(set(check.contradicts) - of_rules):
                raise ValueError(f"{check.id} contradicts {unknown[0]!r}, which is not the check of a rule. Drop it")
        return self

    def contradiction(self) -> str | None:
        """Two frozen tests that no version can both pass. The less trusted is the one at fault."""
        first: dict[str, AnyItem] = {}
        exact = [item for item in self.items if not isinstance(item, Scenario)]
        for item in sorted(exact, key=lambda item: TRUST.index(item.source)):
            other = first.setdefault(input_of(item), item)
            if _expects(other) != _expects(item):
                return (
                    f"{item.id} ({item.source}) expects {_expects(item)}, but {other.id} ({other.source}) expects "
                    f"{_expects(other)} of the same input"
                )
        return None


def _expects(item: AnyItem) -> str:
    if isinstance(item, CodeTest):
        return f"exit status {item.expected_exit_code}"
    return "the skill to load" if isinstance(item, Trigger) and item.should_trigger else "the skill to stay out"


def input_of(item: AnyItem) -> str:
    """What makes two items the same, whatever their ids."""
    if isinstance(item, Trigger):
        return item.query
    request = item.prompt if isinstance(item, Scenario) else item.command
    return "\n".join([request, *item.input_files, *(text for _, text in sorted(item.files.items()))])


def parse_json(data: bytes, where: object) -> object:
    if len(data) > MAX_BYTES:
        raise InputError(f"{where} is over {MAX_BYTES // 10**6} MB. Keep large inputs in files of their own.")
    try:
        return json.loads(lenient_text(data) or "", object_pairs_hook=_no_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"{where}, line {error.lineno}: not valid JSON ({error.msg}). Mend it there.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not usable JSON: {error}. Mend it.") from None


def _no_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"an object has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return dict(pairs)


_Table = TypeVar("_Table", bound=Table)


def validated(kind: type[_Table], value: object, where: object) -> _Table:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f" #{part + 1}" if isinstance(part, int) else f", `{part}`" for part in fault["loc"])
        problem = _PROBLEMS.get(fault["type"])
        if fault["loc"] == ("version",) and isinstance(fault["input"], int):
            problem = "this keepgain reads version 1. Upgrade keepgain"
        raise InputError(f"{where}{place}: {problem or fault['msg'].removeprefix('Value error, ')}.") from None


def load_plan(path: Path) -> SkillPlan:
    if not path.is_file():
        raise InputError(f"There is no test plan at {path}. Write one with `keepgain skill plan`.")
    return validated(SkillPlan, parse_json(path.read_bytes(), path), path)


def save_plan(plan: SkillPlan, path: Path) -> None:
    text = json.dumps({"version": 1} | plan.model_dump(exclude_defaults=True), indent=2, ensure_ascii=False)
    write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))
