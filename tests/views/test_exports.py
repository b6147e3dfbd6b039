import csv
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from keepgain.errors import InputError
from keepgain.report import words
from keepgain.report.output import export_all, write_output
from keepgain.report.text import block, cell, code, markdown
from keepgain.report.view import View
from keepgain.store.records import Outcome
from keepgain.store.state import RunState
from keepgain.study.place import find_place

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
PIECES = [*'`<>[]()!*_|\\#-=+@"&~ \t\n\ra1', "<b>", "\x1b[2J", "\u202e", "http://x.example", "```", "&lt;"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def test_results_tsv(ran):
    rows = list(csv.reader(ran.run("export", "results.tsv").stdout.splitlines(), delimiter="\t"))
    assert rows[0] == ["experiment", "commit", "metric", "status", "description"]
    assert rows[1] == ["0", ran.git("rev-parse", "HEAD")[:7], "100.000000", "baseline", "unmodified code"]
    assert [row[3] for row in rows[2:]] == ["keep", "discard", "crash", "discard", "discard", "keep"]
    assert (rows[3][4], rows[4][2]) == (f"'{ran.hostile}", "0.000000")
    assert {len(row) for row in rows} == {5}


def test_everything_goes_to_a_folder_and_the_owners_files_stay_clean(ran):
    ledger, journal, _ = sorted(ran.run("export").stdout.split(), key=lambda path: "ledger" not in path)[:3]
    assert ran.git("status", "--porcelain") == ""
    assert (ran.root / ledger).read_bytes() == ran.ledger.read_bytes()
    text = ran.read(journal.replace("results.tsv", "experiments.md"))
    keys = ["metric", "grader", "harness", "submission", "quota", "spend cap", "deadline", "noise margin"]
    assert re.findall(r"^- ([\w ]+):", text, re.MULTILINE)[:11] == [*keys, "calibration", "K", "branch"]
    assert re.findall(r"^## (\w+)", text, re.MULTILINE) == ["Ledger", "Next", "Tried", "Summary"]
    table = MarkdownIt("commonmark").enable("table").render(text)
    cells = re.findall("<td>(.*)</td>", table)
    assert cells[6::8] == ["keep", "revert", "invalid", "invalid", "noise", "keep"]
    assert "<img" not in table
    assert "<a " not in table


def test_a_file_name_picks_the_export(ran):
    ran.run("export", "--output", "out/log.md")
    assert ran.read("out/log.md").startswith("# Score loop: ")


def test_nothing_of_the_owners_or_the_evidence_is_overwritten(ran):
    view = View.open(find_place(ran.root))
    for _ in range(2):
        assert len(export_all(view, ran.root / "again")) == 3
    ran.write({"results.tsv": "commit\tval_bpb\n"})
    with pytest.raises(InputError, match="Move it"):
        export_all(view, ran.root)
    with pytest.raises(InputError, match="skill"):
        export_all(view, ran.root, "skill-run")
    for path in (ran.ledger, ran.root / "keepgain.toml"):
        with pytest.raises(InputError, match="evidence"):
            write_output(view, path, b"")
    assert ran.read("results.tsv") == "commit\tval_bpb\n"


@seeded
@given(texts)
def test_any_text_is_one_harmless_cell(text):
    (row,) = csv.reader([f"a\t{cell(text)}\tb"], delimiter="\t")
    assert len(row) == 3
    assert not re.search(r"^[=+\-@]|[\x00-\x1f]", row[1])


@seeded
@given(texts)
def test_any_text_stays_text_in_markdown(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    table = parser.render(f"| a | b |\n|---|---|\n| {markdown(text)} | end |")
    assert "<td>end</td>" in table
    page = table + parser.render(f"x {code(text + 'x')}\n\n{block(text)}\n\nend")
    assert set(re.findall(r"<(\w+)", page)) <= {"table", "thead", "tbody", "tr", "th", "td", "p", "pre", "code"}
    assert page.endswith("<p>end</p>\n")


@pytest.mark.parametrize(
    ("setup", "outcome", "headline"),
    [
        (
            {"points": True},
            ("confirmed", "", 0.1, 0.0004, 0.2),
            "Confirmed gain: +10 points (95% interval +0.04 to +20",
        ),
        ({"unit": "ms"}, ("confirmed", "", 1234.5, 1000, 1500), "Confirmed gain: +1,234 ms (95% interval +1,000 ms"),
        (
            {"relative": True},
            ("unconfirmed", "", 0.02, -0.01, 0.05),
            "No confirmed gain (measured +2%, 95%",
        ),
        ({}, ("unconfirmed", "abandoned"), "No confirmed gain."),
        ({}, ("unchanged", ""), "No gain"),
    ],
)
def test_headlines(setup, outcome, headline):
    assert words.headline(RunState(setup=setup, outcome=Outcome(*outcome))).startswith(headline)
