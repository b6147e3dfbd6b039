"""Case files in the forms in which data sets are published."""

import json
import tomllib

import pytest

from keepgain.cases.case import Turn
from keepgain.cases.guess import guess
from keepgain.cases.load import Columns, load_cases
from keepgain.cli.init.cases import init_cases
from keepgain.errors import InputError

PAIRS = [[f"Well, where is order {n} now", ["late", "lost", "paid"][n % 3]] for n in range(30)]


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def guessed(path, content, *given, **options):
    path.write_text(content)
    found = guess(path, *given, **options)
    return found, load_cases(path, found.columns, labelled=found.grader == "label").cases


def chat(*turns):
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pairs.tsv", lines(PAIRS)),
        ("label-first.txt", lines([label, text] for text, label in PAIRS)),
        ("with-ids.tsv", lines([f"r{n}", text, label] for n, (text, label) in enumerate(PAIRS))),
        (
            "with-marks.tsv",
            lines([f"s{n % 5}", label, "*?"[n % 2] * (n < 9), text] for n, (text, label) in enumerate(PAIRS)),
        ),
        ("quoted.csv", lines(([f'"{text}"', label] for text, label in PAIRS), ",")),
        ("pairs.json", json.dumps(PAIRS)),
        ("pairs.jsonl", jsonl(PAIRS)),
        ("headed.json", json.dumps([["text", "label"], *PAIRS])),
        ("wrapped.json", json.dumps({"data": PAIRS})),
        ("splits.json", json.dumps({"train": PAIRS[:10], "val": PAIRS[10:20], "test": PAIRS[20:]})),
        ("chat.jsonl", jsonl(chat(("system", "Sort."), ("user", text), ("assistant", label)) for text, label in PAIRS)),
        (
            "share.json",
            json.dumps(
                [
                    {"conversations": [{"from": "human", "value": text}, {"from": "gpt", "value": label}]}
                    for text, label in PAIRS
                ]
            ),
        ),
    ],
    ids=lambda value: value[:16],
)
def test_every_case_is_read_and_none_is_taken_for_a_header(tmp_path, name, content):
    found, cases = guessed(tmp_path / name, content)
    assert found.grader == "label" and [[case.input, case.expected] for case in cases] == PAIRS


def test_columns_by_position_with_and_without_a_header(tmp_path):
    path = tmp_path / "cases.tsv"
    for header in ([], [["Frage", "Klasse"]]):
        path.write_text(lines(header + PAIRS))
        assert len(load_cases(path, Columns(["#1"], "2"), labelled=True).cases) == 30
    assert load_cases(path, Columns(["#1"], "klasse"), labelled=True).cases[0].input == PAIRS[0][0]
    assert guess(path, ["2"], "1").columns == Columns(["Klasse"], "Frage")
    with pytest.raises(InputError, match="no column '#3'"):
        load_cases(path, Columns(["#1"], "#3"), labelled=True)


def test_split_names_place_their_cases(tmp_path):
    document = {"oos_test": PAIRS[:2], "train": PAIRS[2:20], "dev": PAIRS[20:]}
    objects = {name: [{"text": text, "label": label} for text, label in rows] for name, rows in document.items()}
    for each in (document, objects):
        _, cases = guessed(tmp_path / "data.json", json.dumps(each))
        assert [case.split for case in cases] == ["heldout"] * 2 + ["train"] * 18 + ["validation"] * 10


def test_a_chat_file_gives_its_prompt_its_tools_and_its_earlier_turns(tmp_path):
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    rows = [chat(("system", "Help."), ("user", "Hi"), ("assistant", "Yes?"), ("user", text)) for text, _ in PAIRS]
    for n, row in enumerate(rows):
        call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": json.dumps({"n": n})}}
        row["messages"].append({"role": "assistant", "tool_calls": [call]})
        row["tools"] = tools
    _, cases = guessed(tmp_path / "chat.jsonl", jsonl(rows))
    assert cases[4].turns == (Turn("user", "Hi"), Turn("assistant", "Yes?"), Turn("user", PAIRS[4][0]))
    assert json.loads(cases[4].expected) == {"name": "find", "arguments": {"n": 4}} and "find" not in cases[4].input
    measure = tomllib.loads(init_cases(tmp_path, cases=tmp_path / "chat.jsonl")[0])["measure"]
    assert (measure["input"], measure["expected"], measure["grader"]) == ("messages", "assistant", "tool")
    assert (tmp_path / "prompt.txt").read_text() == "Help."
    assert json.loads((tmp_path / measure["tools"]).read_text()) == tools


def test_worked_solutions_are_compared_by_their_final_answers(tmp_path):
    rows = [{"question": f"What is {n} + 9?", "answer": f"{n} + 9 = {n + 9}\n#### {n + 9}"} for n in range(30)]
    found, cases = guessed(tmp_path / "sums.jsonl", jsonl(rows))
    assert (found.grader, found.columns.extract) == ("number", True)
    assert (cases[9].expected, cases[9].solution) == ("18", rows[9]["answer"])


def test_promptfoos_assertions_are_checks_and_those_without_a_test_are_named(tmp_path):
    rows = [["city", "__expected", "__description"], ["Oslo", "icontains: norway", "a"], ["Rome", "Italy", "b"]]
    (path := tmp_path / "tests.csv").write_text(lines([*rows, ["Bern", "similar(0.8): Swiss", "c"]], ","))
    found = guess(path)
    loaded = load_cases(path, found.columns, labelled=False)
    assert (found.columns.input, found.columns.expected, found.grader) == (["city"], None, "rubric")
    assert [[check.line for check in case.checks] for case in loaded.cases] == [
        ["icontains: norway"],
        ["equals: Italy"],
        [],
    ]
    assert loaded.warnings == ["Left out checks of kinds that keepgain lacks: 1 `similar`."]


def test_init_needs_no_answers_with_a_rubric_and_picks_macro_f1_for_skewed_labels(tmp_path):
    def measure(content, **flags):
        (tmp_path / "cases.tsv").write_text(content)
        return tomllib.loads(init_cases(tmp_path, cases=tmp_path / "cases.tsv", **flags)[0])["measure"]

    judged = measure(lines([["text"], *([f"Order {n} is late"] for n in range(30))]), rubric=["It is kind."])
    assert (judged["rubric"], judged["judge"]) == (["It is kind."], "target") and "expected" not in judged
    assert "metric" not in measure(lines(PAIRS))
    assert (
        measure(lines([text, label if n < 9 else "late"] for n, (text, label) in enumerate(PAIRS)))["metric"]
        == "macro_f1"
    )
