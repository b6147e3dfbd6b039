"""What the built-in graders read in a reply."""

import json

import pytest

from keepgain.cases.case import Case, CaseSet
from keepgain.errors import InputError
from keepgain.graders.builtin import built_in, prepared

TEAMS = ["billing", "bug", "account"]


def score(name, expected, answer, column=(), labels=(), question="", **options):
    cases = [Case("", "", value) for value in column]
    return built_in(name, labels, cases=cases, **options)(Case("", question, expected), answer).score


@pytest.mark.parametrize(
    "answer",
    [
        *(
            "It is 18%",
            "(18)",
            "**18**",
            "_18_",
            r"\boxed{18}",
            "答案是18。",
            "答えは18です",
            "So...18",
            "USD18",
            "\uff11\uff18",
        ),
        *("18.00", "18kg", "18 m^2", "Rs.18", r"$\frac{36}{2}$", "36/2", "#### 18", "<answer>18</answer> in 3 steps"),
        "9 * 2 = 18\n#### 18\nChecked in 2 ways.",
        "The answer is 18, not 20.",
        "Answer: 9 * 2 = 18 for 9 eggs",
        "**Final answer:** She makes **$18** from 9 eggs.",
        "### Final Answer\n18\n\nThat took 3 steps.",
        "Answer: She has 16 eggs and eats 3 of them at first.\nShe sells 9, for 18.",
        "Answer:\n1. Take 16.\n2. Add two, which gives 18",
        "#### Step 2\nWe get 18",
        '{"answer": 18, "confidence": 0.9}',
    ],
)
def test_a_right_number_is_found(answer):
    assert score("number", "18", answer) == 1


@pytest.mark.parametrize(
    "answer",
    [
        "718",
        "-18",
        "0.18",
        ".18",
        "3,18",
        "B18",
        "1/18",
        "17 or 18",
        "Answer: 18 or 19",
        r"18, so \boxed{20}",
        "\u201318",
    ],
)
def test_a_wrong_number_is_not(answer):
    assert score("number", "18", answer) == 0


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ("1234.5", "1.234,50 €"),
        ("1000", r"1{,}000"),
        ("1000", "1\u202f000"),
        ("-5", "-$5"),
        ("3", "1,2,3"),
        ("0.5", ".5"),
    ],
)
def test_numbers_as_others_write_them(expected, answer):
    assert score("number", expected, answer) == 1


def test_a_worked_solution_gives_its_number():
    solutions = ["9 * 2 = <<9*2=18>>18\n#### 1,800", r"So it is $\boxed{\frac{1}{4}}$.", "3 each.\nAnswer: 7 apples"]
    cases = prepared("number", CaseSet([Case("", "q", text) for text in solutions], [], [])).cases
    assert [(case.expected, case.solution) for case in cases] == list(
        zip(["1800", "0.25", "7"], solutions, strict=True)
    )


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("Billing.", "billing"),
        ("**billing**", "billing"),
        ('{"category": "billing", "reason": "bug"}', "billing"),
        ('{"name": "bug", "arguments": {}}', "bug"),
        ('{"name": "route", "arguments": {"team": "bug"}}', "bug"),
        ('{"first": "billing", "second": "bug"}', None),
        ("It is billing", None),
    ],
)
def test_a_label_is_read_as_an_app_would(answer, label):
    assert built_in("label", TEAMS)(Case("", "", "billing"), answer).answer == label


@pytest.mark.parametrize(
    ("labels", "answer", "label"),
    [
        (TEAMS, "It could be a bug, but money moved.\nAnswer: billing", "billing"),
        (TEAMS, "A bug? No.\n**Category:** Billing.", "billing"),
        (TEAMS, "It mentions an account.\n\nbilling", "billing"),
        (TEAMS, "Billing. The account was charged.", "billing"),
        (TEAMS, "Money moved. So this is billing, not a bug.", "billing"),
        (TEAMS, "Answer: billing or bug", None),
        (TEAMS, "billing, bug, account", None),
        (TEAMS, "billing\nbug\naccount", None),
        (["(A)", "(B)"], "(A) is too early. So the answer is (B).", "(B)"),
        (["(A)", "(B)"], "Answer: B", "(B)"),
        (["A", "B"], "The correct answer is B) a dog", "B"),
        (["A", "B"], "A dog is an animal.", None),
        (["A", "B"], "The answer is (A) or (B).", None),
        (["valid", "invalid"], "So the argument is invalid.", "invalid"),
    ],
)
def test_a_label_after_reasoning(labels, answer, label):
    assert built_in("label", labels, extract=True)(Case("", "", labels[0]), answer).answer == label


def test_final_answers_in_text():
    assert score("text", "St. Louis", "Not Paris.\nThe answer is St. Louis.", extract=True) == 1
    assert score("text", r"\frac{\pi}{2}", r"Thus $\boxed{\dfrac{\pi} {2}}$", extract=True) == 1
    assert score("text", "Paris", "Paris is wrong.\nAnswer: Lyon", extract=True) == 0
    assert score("text", "Paris", "RESULT<Lyon> RESULT<Paris> bye", extract=r"RESULT<(\w+)>") == 1
    assert score("text", "Paris", "Paris", extract=r"RESULT<(\w+)>") == 0


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("billing, bug, account", 0),
        ("1. bug\n2. billing", 0),
        ("Maybe billing or maybe bug", 0),
        ("It may be billing. It may be a bug. It may be the account.", 0),
        ("This is billing, not a bug.", 1),
        ("Billing will look at your account today.", 1),
        ("Is it billing, bug or account?\nAnswer: billing", 1),
    ],
)
@pytest.mark.parametrize("name", ["contains", "regex"])
def test_a_list_of_labels_contains_none(name, answer, passes):
    assert score(name, "billing" if name == "contains" else "[Bb]illing", answer, TEAMS * 5) == passes


def test_contains_takes_whole_answers():
    cities = ["Paris", "France", "Lyon", "Rome", "Oslo", "Bern", "Riga"]
    assert score("contains", "Paris", "Paris, France", cities) == 1
    assert score("contains", "Paris", ", ".join(cities), cities) == 0
    assert score("contains", "7", "3 + 4 = 7", list("347") * 5) == 1
    assert score("contains", "no", "I know", ["yes", "no"] * 5) == 0
    assert score("contains", "valid", "invalid", ["valid", "invalid"] * 5) == 0
    assert score("contains", "refund", "It was refunded", ["refund", "ship"] * 5) == 1


@pytest.mark.parametrize(
    ("expected", "answer", "passes"),
    [
        ("(B)", "Because it is (A)", 0),
        ("(B)", "(A) (B) (C)", 0),
        ("(B)", "So the answer is (B).", 1),
        ("(B)", "B", 1),
        ("(yes)", "eyes", 0),
        ("3.5", "305", 0),
        ("(cat|dog)s?", "two dogs", 1),
    ],
)
def test_an_answer_that_only_looks_like_a_pattern(expected, answer, passes):
    assert score("regex", expected, answer) == passes


def test_invented_fields_count_as_wrong():
    expected, column = '{"name": "Ann"}', ['{"name": "Ann"}', '{"name": "Bo", "reason": "late"}']
    assert score("json", expected, '{"name": "Ann", "age": 31}') == 0.5
    assert score("json", '{"a": [{"b": 1}]}', '{"a": [{"b": 1, "c": 2}]}') == 0
    assert score("json", expected, '{"reasoning": "It says so", "name": "Ann", "age": null}', column) == 1
    assert score("json", expected, '{"name": "Ann", "reason": "sick"}', column) == 0.5
    assert score("json", expected, '{"name": "Ann", "summary": "Hi"}', asked_for=["summary"]) == 1


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("expected", "answer", "feedback"),
    [
        (json.dumps(call("find", city="Oslo")), call("find", city="oslo"), ""),
        ('[{"function": {"name": "find", "arguments": "{\\"n\\": 1}"}}]', call("find", n=1), ""),
        ("[find(n=1), find(n=2)]", [call("find", n=2), call("find", n=1)], ""),
        ("find", call("find", city="Oslo"), ""),
        ("none", "Hello!", ""),
        ("find(n=1)", call("find", n=2, m=3), "find: n is 2, and should be 1; find: m is 3, and should not be there"),
        ("find", call("book"), "it calls book, and should call find"),
        ("find", "I will call find", "it calls no tool, and should call find"),
        ("Glad to help.", call("find"), "it calls find, and should call no tool"),
    ],
)
def test_a_tool_call_is_graded_on_its_name_and_arguments(expected, answer, feedback):
    result = built_in("tool")(Case("", "", expected), answer if isinstance(answer, str) else json.dumps(answer))
    assert (result.score, result.feedback) == (not feedback, feedback)


@pytest.mark.parametrize("expected", ['{"city": "Oslo"}', "find('Oslo')"])
def test_an_expected_call_that_cannot_be_read_is_refused(expected):
    with pytest.raises(InputError, match="is not a tool call"):
        prepared("tool", CaseSet([Case("", "q", expected)], [], []))
