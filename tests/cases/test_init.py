import tomllib

import openpyxl
import pytest
from support.tickets import LABELS, as_csv, ticket, tickets

from keepgain.cases.guess import guess
from keepgain.cli.init.cases import init_cases
from keepgain.report.cases import render
from keepgain.store.records import Outcome
from keepgain.study.cases import CaseTable
from keepgain.study.schema import Study
from keepgain.workspace.scope import Scope


def table(**columns):
    return as_csv([{name: make(n) for name, make in columns.items()} for n in range(60)])


def text(n):
    return ticket(n)["text"]


def label(n):
    return LABELS[n % 3]


@pytest.mark.parametrize(
    ("content", "inputs", "expected", "grader"),
    [
        (table(Kategorie=label, Nachricht=text), ["Nachricht"], "Kategorie", "label"),
        (table(subject=str, body=text, predicted_label=label, team=label), ["subject", "body"], "team", "label"),
        (table(ticket_text=text, intent=label, priority=lambda n: n % 2), ["ticket_text"], "intent", "label"),
        (table(review=text, stars=lambda n: n % 5), ["review"], "stars", "label"),
        (table(question=text, answer=lambda n: n * 1.5), ["question"], "answer", "number"),
        (table(question=text, answer=lambda n: f"city {n}"), ["question"], "answer", "text"),
        (table(email=text, output=lambda n: f'{{"n": {n}}}'), ["email"], "output", "json"),
        (b"Details,Values\n" + table(text=text, label=label), ["text"], "label", "label"),
    ],
)
def test_columns_are_guessed(project, content, inputs, expected, grader):
    found = guess(project.write({"cases.csv": content}).root / "cases.csv")
    assert (found.columns.input, found.columns.expected, found.grader) == (inputs, expected, grader)


def test_the_study_is_valid_whatever_the_names_and_the_prompt_is_left_alone(project):
    columns = {"ID": str, 'say "hi"\n': text, "label": label, "Customer": lambda n: n // 2, "must have": lambda n: "no"}
    root = project.write({"my cases.csv": table(**columns), "p[1].txt": "Mine.\n"}).root
    written, _ = init_cases(root, cases=root / "my cases.csv", prompt=root / "p[1].txt", model="local:some/model")
    study = Study.model_validate(tomllib.loads(written))
    measure = study.measure
    assert (measure.input, measure.id, measure.group, measure.must_have) == (
        ['say "hi"'],
        "ID",
        "Customer",
        "must have",
    )
    assert Scope(study.editable, [], []).editable("p[1].txt") and project.read("p[1].txt") == "Mine.\n"
    assert study.budget.uncertain > 0 and [proposer.kind for proposer in study.proposer] == ["examples"]


def test_a_model_without_a_price_gets_no_dollar_cap(project):
    root = project.write({"cases.csv": as_csv(tickets(30))}).root
    caps = [
        tomllib.loads(init_cases(root, cases=root / "cases.csv", model=model)[0])["budget"].get("usd")
        for model in (None, "anthropic:claude-haiku-5-5", "openai:unheard-of")
    ]
    assert caps == [20, 20, None] and "Ticket" not in project.read("prompt.txt")


def test_a_file_without_a_header_is_read_by_position(project):
    root = project.write({"cases.csv": as_csv(tickets(30)).split(b"\n", 1)[1]}).root
    written, told = init_cases(root, cases=root / "cases.csv")
    measure = Study.model_validate(tomllib.loads(written)).measure
    assert (measure.input, measure.expected) == (["#1"], "#2") and "30 cases" in told[0]
    assert "Ticket" not in project.read("prompt.txt")


def test_the_summary_keeps_text_as_text():
    score = {"score": 0.5, "low": 0.1, "high": 0.9}
    moved = {"id": "a", "input": "x\n\x1b[2Jy", "expected": "b", "before": "b", "after": "\x07c", "must_have": True}
    detail = {"on": "heldout", "cases": 4, "units": 2, "baseline": score, "best": score, "labels": [], "confusion": {}}
    shown = render(Outcome("unconfirmed", "", detail=detail | {"moved": [moved | {"baseline": 1, "best": 0}] * 3}), 1)
    assert shown.splitlines()[-3:] == [
        "Cases that moved: 0 better, 3 worse",
        '  broke  must-have a  b -> c (expected b)  "x y"',
        "  and 2 more, which `keepgain report` shows",
    ]
    assert render(Outcome("confirmed", "")) == ""


def test_check_follows_the_sheet_the_columns_and_a_dollar_cap(job):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("New")):
        sheet.append(["text", "label", "record", "use"])
    for n in range(400):
        sheet.append([text(n), label(n), n // 2, "test" if n < 60 else "train"])
    book.save(job.project.root / "cases.xlsx")
    measure, more = (
        'sheet = "new"\nsource = "record"\nsplit = "use"',
        '[budget]\nusd = 2\n[proposer]\nkind = "examples"',
    )
    job.study(None, measure, more, file="cases.xlsx", model="usd_per_mtok = { input = 1.0, output = 4.0 }")
    plan = job.project.run("check").text
    assert "60 held-out in 30 groups" in plan and "smaller to fit the budget" in plan and "$2.00 at worst" in plan
    assert not job.server.calls


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "m", "tolerance": 1}, "`tolerance`"),
        ({"model": "m", "grader": "text", "grade_command": "c"}, "Keep one"),
    ],
)
def test_keys_that_do_not_fit_together(keys, cause):
    with pytest.raises(ValueError, match=cause):
        CaseTable.model_validate({"cases": "c.csv", "input": "text"} | keys)
