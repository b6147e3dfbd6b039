"""The built-in graders, which compare an answer with the expected one, and give feedback for the proposer."""

import re
import string
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from keepgain.cases.case import Case, CaseSet, plain
from keepgain.cases.final import final_answer, undecorated
from keepgain.cases.load import tidy
from keepgain.encoding import decode
from keepgain.graders.fields import REMARKS, Fields, grade_calls, json_object, json_values, wanted_calls
from keepgain.graders.first import Comparison, first_graders, holds
from keepgain.graders.labels import LabelReader, Rivals, choice
from keepgain.graders.numbers import Tolerance, grade_number, lone_number, unusable, with_plain_numbers
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.parts import WHOLE, Attempt, CheckResult, Checks, Context, Grader
from keepgain.study.cases import CaseTable
from keepgain.wording import clip

_CORRECTED = 3
"""The rule version since which runs have today's graders."""
_HEDGE = CheckResult(0.0, "it lists several answers, where one is wanted")
_ANY_CHOICE = LabelReader(string.ascii_uppercase)
_FORMS: dict[str, tuple[str, Callable[[str], object]]] = {
    "regex": ("a regular expression", re.compile),
    "json": ("a JSON object", json_object),
    "tool": ("a tool call", wanted_calls),
}


class BuiltInGrader(Grader):
    def __init__(self, context: Context, table: CaseTable) -> None:
        super().__init__(context)
        labels, state = context.labels, context.state
        in_run = Layout.of(state).cases  # rows that are added to the file meanwhile change no grade
        cases = [case for case in context.cases if case.id in in_run]
        asked_for = _asked_for(context, table) if table.grader == "json" else ()
        self._compare = built_in(table.grader, labels, table.tolerance, table.extract, cases, asked_for)
        if state.id and state.terms.rule_version < _CORRECTED:
            self._compare = first_graders(labels, table.tolerance).get(table.grader, self._compare)

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        return [{WHOLE: self._compare(attempt.question.case, attempt.text or "")} for attempt in attempts]


def _asked_for(context: Context, table: CaseTable) -> set[str]:
    """The names that the baseline's files or the schema give to fields, as `"name"` or `name: str`."""
    site, state = context.site, context.state
    texts = [decode(site.repo.read(state.baseline, path)).text for path in site.files if site.scope.editable(path)]
    if (schema := site.base / (table.answer_schema or "").partition(":")[0]).is_file():
        texts.append(decode(schema.read_bytes()).text)
    return {quoted or typed for text in texts for quoted, typed in re.findall(r'(?m)"(\w+)"|^[ -]+(\w+):', text)}


def built_in(
    name: str,
    labels: Sequence[str] = (),
    tolerance: Tolerance = None,
    extract: bool | str = False,
    cases: Sequence[Case] = (),
    asked_for: Collection[str] = (),
) -> Comparison:
    """The grader of this name. `cases` are those of the run, and `asked_for` the fields that the owner asks for."""
    compare: Comparison = getattr(_Comparisons(labels, tolerance, extract, cases, asked_for), name)
    return compare


def prepared(name: str, cases: CaseSet) -> CaseSet:
    """The cases with their expected answers as the grader takes them. Raises if it cannot use one."""
    if name == "number":
        return with_plain_numbers(cases)
    for case in cases.cases if name in _FORMS else ():
        wanted, parse = _FORMS[name]
        try:
            parse(case.expected)
        except (ValueError, re.error, RecursionError, OverflowError) as error:
            raise unusable(case, f"{wanted} ({error})") from None
    return cases


class _Comparisons:
    """A method for each grader, under its name."""

    def __init__(
        self,
        labels: Sequence[str],
        tolerance: Tolerance,
        extract: bool | str,
        cases: Sequence[Case],
        asked_for: Collection[str],
    ) -> None:
        self._reader, self._tolerance, self._cases, self._asked_for = LabelReader(labels), tolerance, cases, asked_for
        self._extracts, self._pattern = bool(extract), extract if isinstance(extract, str) else ""

    def label(self, case: Case, answer: str) -> CheckResult:
        label = self._reader.final(answer, self._pattern) if self._extracts else self._reader.whole(answer)
        missing = "it does not end in one of the labels" if self._extracts else "the answer is not one of the labels"
        return CheckResult(float(label == case.expected), "" if label else missing, label)

    def exact(self, case: Case, answer: str) -> CheckResult:
        return self._verdict(tidy(self._final(answer)) == case.expected, answer)

    def text(self, case: Case, answer: str) -> CheckResult:
        final = self._final(answer)
        if self._extracts and choice(case.expected):
            return self._choice(case.expected, answer)
        same = _loose(final) == _loose(case.expected) or (self._extracts and _same_math(final, case.expected))
        return self._verdict(same, answer)

    def contains(self, case: Case, answer: str) -> CheckResult:
        final, wanted = self._final(answer), plain(case.expected)
        if choice(case.expected) and self._all_choices:
            return self._choice(case.expected, answer)
        # "know" does not contain the answer "no", nor "invalid" the label "valid".
        start = r"(?<![a-z])" if len(wanted) <= 3 or self._rivals.are_labels else ""
        end = r"(?:(?<=\w{3})s)?(?![a-z])" if len(wanted) <= 3 else ""
        as_word = not wanted.isalpha() or re.search(start + re.escape(wanted) + end, plain(final))
        if not (holds(plain(final), wanted) and as_word):
            return self._verdict(False, answer)
        return _HEDGE if self._rivals.hedges(wanted, final, case.input) else CheckResult(1.0)

    def regex(self, case: Case, answer: str) -> CheckResult:
        pattern, final = case.expected, tidy(self._final(answer))
        if choice(pattern) and not pattern.endswith("."):
            return self._choice(pattern, answer)
        if literal := re.fullmatch(r"\(([\w ]+)\)|([\d.]*\d)", pattern):  # an answer, written with no pattern in mind
            pattern = rf"(?<![\w.]){re.escape(literal[1] or literal[2])}(?!\w|\.\d)"
        if not (found := re.search(pattern, final)):
            return self._verdict(False, answer)
        return _HEDGE if self._rivals.hedges(found[0], final, case.input) else CheckResult(1.0)

    def number(self, case: Case, answer: str) -> CheckResult:
        return grade_number(case, answer, self._tolerance, self._pattern)

    def json(self, case: Case, answer: str) -> CheckResult:
        found = list(json_values(self._final(answer) if self._pattern else answer)) or [None]
        return self._fields.grade(case, found[-1] if self._extracts else found[0])

    def tool(self, case: Case, answer: str) -> CheckResult:
        return grade_calls(case.expected, answer, self._tolerance)

    def _final(self, answer: str) -> str:
        if not self._extracts:
            return answer
        unmarked = "" if self._pattern else answer.strip().rpartition("\n")[2]
        return final_answer(answer, self._pattern) or unmarked

    def _verdict(self, right: bool, answer: str) -> CheckResult:
        if right or not self._extracts:
            return CheckResult(float(right))
        return CheckResult(0.0, f"its final answer was read as {clip(self._final(answer), 80)!r}")

    def _choice(self, expected: str, answer: str) -> CheckResult:
        chosen = _ANY_CHOICE.final(answer, self._pattern)
        return CheckResult(float(chosen == choice(expected)), "" if chosen else "it does not end in one choice")

    @cached_property
    def _all_choices(self) -> bool:
        return all(choice(case.expected) for case in self._cases)

    @cached_property
    def _rivals(self) -> Rivals:
        return Rivals(case.expected for case in self._cases)

    @cached_property
    def _fields(self) -> Fields:
        """A remark, or a field that the owner asks for, is not invented, unless other cases do expect a value there."""
        expected = {name for case in self._cases for name in re.findall(r'"([^"]+)"\s*:', case.expected)}
        return Fields(self._tolerance, {*REMARKS, *self._asked_for} - expected)


def _loose(text: str) -> str:
    return plain(text).strip("\"'`*").rstrip(".!。 ").strip("\"'`*") or plain(text)


def _same_math(one: str, other: str) -> bool:
    """Whether they are the same number, or the same formula apart from how LaTeX spaces it."""
    one, other = undecorated(one), undecorated(other)
    if (value := lone_number(one)) is not None:
        return value == lone_number(other)
    if "\\" not in one + other and not re.search(r"\d", one):
        return _loose(one) == _loose(other)
    bare = {re.sub(r"\\(?:left|right|[!,; ])|(?<=\\)[dt](?=frac)|\s", "", text) for text in (one, other)}
    return len(bare) == 1
