import numpy
import pytest

from keepgain.cases.case import Case, CaseSet
from keepgain.errors import InputError
from keepgain.graders.builtin import built_in, prepared
from keepgain.graders.owner import grade_of, printed_grade
from keepgain.guards.leak import leaks
from keepgain.measures.cases.parts import CheckResult


@pytest.mark.parametrize(
    ("name", "tolerance", "expected", "answer", "score"),
    [
        ("label", None, "bug", "Bug\n", 1),
        ("label", None, "bug", '{"label": "bug"}', 1),
        ("label", None, "bug", "a bug, or billing", 0),
        ("exact", None, "Paris", "Paris\n", 1),
        ("exact", None, "Paris", "paris", 0),
        ("text", None, "New  York", '"new york."', 1),
        ("text", None, "C++", "C", 0),
        ("contains", None, "refund", "We will REFUND you", 1),
        ("contains", None, "5", "15, 0.5 or 5.2", 0),
        ("contains", None, "5", "It is 5.", 1),
        ("regex", None, r"^\d{3}-\d+$", "555-12", 1),
        ("regex", None, r"^\d{3}-\d+$", "55-12", 0),
        ("number", None, "1234.5", "First 3, so $1,234.50.", 1),
        ("number", None, "-3", "\u22123", 1),
        ("number", None, "3", "pages 2-3", 1),
        ("number", None, "3", "none", 0),
        ("number", None, "3", "1e999", 0),
        ("number", 0.1, "1", "1.1", 1),
        ("number", 0.1, "1", "1.11", 0),
        ("number", "1%", "200", "198", 1),
        ("number", "1%", "200", "197", 0),
        (
            "json",
            None,
            '{"a": "X", "b": {"c": 1, "d": [2]}}',
            '```json\n{"a": "x", "b": {"c": 1.0, "d": [2]}, "e": 0}```',
            0.75,
        ),
        ("json", None, '{"a": 1, "b": true}', '{"a": 1, "b": 1}', 0.5),
        ("json", "5%", '{"a": 100}', '{"a": 104}', 1),
        ("json", None, '{"a": 1}', "{oops", 0),
    ],
)
def test_built_in(name, tolerance, expected, answer, score):
    assert built_in(name, ["billing", "bug"], tolerance)(Case("", "", expected), answer).score == score


def test_fields_are_named_in_the_feedback():
    grade = built_in("json")(Case("", "", '{"a": 1, "b": {"c": "x"}}'), '{"a": 2}')
    assert grade.feedback == 'a is 2, and should be 1; b.c is missing, and should be "x"'


def column(*values):
    return CaseSet([Case(value, "q", value) for value in values], [], [])


def test_a_column_of_numbers_settles_its_own_decimal_mark():
    def read(*values):
        return [case.expected for case in prepared("number", column(*values)).cases]

    assert read("1,234", "0.5", "(3)", "€ 7", "2e3") == ["1234", "0.5", "-3", "7", "2000"]
    assert read("1,234", "0,5", "1.000") == ["1.234", "0.5", "1000"]
    assert "marking thousands" in prepared("number", column("1,234", "5")).warnings[0]


@pytest.mark.parametrize(
    ("name", "values"), [("number", ["1,5", "2.5"]), ("number", ["nan"]), ("regex", ["("]), ("json", ["[1]"])]
)
def test_an_unusable_expected_answer_is_refused(name, values):
    with pytest.raises(InputError, match="expected answer"):
        prepared(name, column(*values))


def test_what_an_own_grader_may_give():
    assert grade_of(numpy.True_) == grade_of(1) == CheckResult(1.0)
    assert grade_of((0.5, "half")) == grade_of({"score": 0.5, "feedback": "half"}) == CheckResult(0.5, "half")
    for output in ("0.5 half\n", "0.5\nhalf", 'loading\n{"score": 0.5, "feedback": "half"}\n'):
        assert printed_grade(output) == CheckResult(0.5, "half")
    for output in ("", "7", "NaN", "-0.1", "fine", '{"feedback": "x"}'):
        with pytest.raises(ValueError, match="from 0 to 1"):
            printed_grade(output)


LONG = "I ordered a blue kettle on Monday\nand what came on Friday was a red toaster without a plug"
UNSEEN = [
    Case("", "How do I top up my card?", "top_up"),
    Case("", LONG, "delivery"),
    Case("", "pin blocked", "security"),
]


@pytest.mark.parametrize(
    ("text", "known", "leak"),
    [
        ("Example: HOW do i top-up my card -> top_up", [], True),
        ('{"q": "blue kettle on Monday\\nand what came on Friday was a red"}', [], True),
        ("pin blocked => security", [], True),
        ("If the pin blocked message shows, think about what the customer needs.", [], False),
        ("Questions on how to top up are top_up.", [], False),
        ("How do I top up my card abroad? top_up", ["How do I top up my card abroad?"], False),
    ],
)
def test_leaks(text, known, leak):
    assert leaks(text, UNSEEN, known) == leak
