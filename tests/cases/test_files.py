"""Every ordinary way of saving the cases gives the cases of the clean file."""

import csv
import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from keepgain.cases import load, tables
from keepgain.cases.guess import guess
from keepgain.cases.load import Columns, load_cases
from keepgain.encoding import readings
from keepgain.errors import InputError

HEADER = ["text", "label"]
ROWS = [
    ["Müller's café bill is wrong, again", "billing"],
    ['It says "error"; then closes', "bug"],
    ["First line\nsecond line", "bug"],
    ["Charged twice", "billing"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = Columns(["text"], "label")


def delimited(rows=(HEADER, *ROWS), **options):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | options).writerows(rows)
    return out.getvalue()


def workbook(sheets, merge=None):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(out)
    return out.getvalue()


@pytest.fixture
def save(tmp_path):
    def save(content, name="cases.csv"):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def read(path, columns=COLUMNS, **options):
    return load_cases(path, columns, **{"labelled": True} | options)


def pairs(path, **options):
    return [[case.input, case.expected] for case in read(path, **options).cases]


CLEAN = delimited()
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FORMS = {
    "clean.csv": CLEAN,
    "semicolons.csv": delimited(delimiter=";"),
    "pipes.csv": delimited(delimiter="|"),
    "tabs.tsv": delimited(delimiter="\t"),
    "declared.csv": "sep=;\n" + delimited(delimiter=";"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": delimited(delimiter="\t").encode("utf-16"),
    "utf16-no-mark.csv": CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.encode("cp1252"),
    "mac.csv": CLEAN.encode("mac_roman"),
    "decomposed.csv": CLEAN.replace("ü", "u\u0308"),
    "title.csv": "Ticket export\n,\n\n" + CLEAN,
    "empty-rows.csv": delimited([HEADER, [], ROWS[0], ["", ""], *ROWS[1:], [" "]]),
    "header-case.csv": CLEAN.replace("text,label", " TEXT , Label"),
    "label-case.csv": CLEAN.replace("twice,billing", "twice, Billing."),
    "index.csv": delimited([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "closing-separator.csv": delimited([[*row, ""] for row in (HEADER, *ROWS)]),
    "joined.csv": delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "nul.csv": CLEAN.replace("twice", "twice\0"),
    "lines.jsonl": LINES,
    "lines-by-another-name.json": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "fenced.jsonl": f"```jsonl\n// the cases\n{LINES}```\n",
    "array.json": json.dumps(RECORDS, indent=2),
    "closing-comma.json": json.dumps(RECORDS, indent=2).replace("}\n]", "},\n]"),
    "wrapped.json": json.dumps({"version": 2, "cases": RECORDS}),
    "by-id.json": json.dumps({f"t{n}": record for n, record in enumerate(RECORDS)}),
    "columns.json": json.dumps({key: {str(n): r[key] for n, r in enumerate(RECORDS)} for key in HEADER}),
    "lists.json": json.dumps({key: [record[key] for record in RECORDS] for key in HEADER}),
    "split.json": json.dumps({"columns": HEADER, "index": [0, 1, 2, 3], "data": ROWS}),
    "key-case.jsonl": LINES.replace('"label"', '"Label"', 1),
    "book.xlsx": workbook({"Cases": [HEADER, *ROWS]}),
    "notes-first.xlsx": workbook({"Notes": [["Read me"]], "Cases": [["Tickets"], [], HEADER, *ROWS]}),
    "merged.xlsx": workbook({"Cases": [HEADER, *ROWS]}, merge="B3:B4"),
    "book-by-another-name.csv": workbook({"Cases": [HEADER, *ROWS]}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_like_the_clean_file(save, name):
    path = save(FORMS[name], name)
    assert pairs(path) == ROWS
    found = guess(path)
    assert pairs(path, columns=found.columns, sheet=found.sheet) == ROWS
    assert [case.id for case in read(path).cases] == [case.id for case in read(save(CLEAN, "other.csv")).cases]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("text,label\n", "no usable case"),
        ("body,label\na,b\n", "no column 'text'.*'body', 'label'"),
        ("text,label,Label\na,b,c\n", "two columns called"),
        ("text,label\nfine,a\nhello, world,b\n", "line 3, has 3 cells"),
        ('text,label\nfine,a\n"open,b\nnext,c\n', "line 3, has a quotation mark"),
        ("text,label\na,x\nb,x\n", "1 label"),
        ('{"text": "a", "label": "x"}\n{"text": b}\n', "line 2, column 10, is not JSON"),
        ('{"text": "a", "label": "x"}\n"b"\n', "line 2, is not an object"),
        ('{"text": ' + "[" * 100_000, "nested too deeply"),
        (bytes(range(256)) * 8, "not text or a workbook"),
        (b"PK\x03\x04 torn", "cannot be read as a workbook"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (f"text,label\nok,a\n{'x' * 100_001},b\n", "line 3, has 100,001 characters"),
        (workbook({"Old": [HEADER, *ROWS], "New": [HEADER, *ROWS]}), "several sheets.*sheet ="),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(save, content, cause):
    with pytest.raises(InputError, match=cause):
        read(save(content))


def test_files_past_the_limits_are_refused(save, monkeypatch):
    with (path := save("")).open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit is 128 MiB"):
        read(path)
    book = openpyxl.load_workbook(save(FORMS["book.xlsx"], "far.xlsx"))
    book.active["XFD1000000"] = "stray"
    book.save(path)
    with pytest.raises(InputError, match="column XFD and row 1,000,000"):
        read(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2_000)
    monkeypatch.setattr("keepgain.cases.workbook._MAX_UNPACKED", 1_000)
    with pytest.raises(InputError, match="unpacks to over"):
        read(path)
    monkeypatch.setattr(tables, "MAX_ROWS", 3)
    for content in (CLEAN, LINES):
        with pytest.raises(InputError, match="more than 3 rows"):
            read(save(content))


def test_duplicates_conflicts_and_gaps_are_reported(save):
    rows = [HEADER, *ROWS, ["charged  TWICE", "billing"], ["Help", "bug"], ["help", "billing"], ["Lost", "#N/A"]]
    loaded = read(save(delimited(rows)))
    assert len(loaded.cases) == 4
    assert loaded.warnings == [
        "Left out 1 row without an input or an expected answer: line 10.",
        "Found 1 duplicate; each input counts once: line 7 repeats 6.",
        "Left out 1 input with conflicting labels: line 8 'bug' against line 9 'billing'.",
    ]


def test_the_other_columns(save):
    rows = [
        ["Case ID", "subject", "body", "label", "who", "set", "Must-Have"],
        ["a", "Hi", "It broke", 1.0, "Ann", "Held-Out", True],
        [7, "", "Pay", 2, "", "train", None],
    ]
    columns = Columns(["subject", "body"], "label", "case_id", "who", None, "set", "must_have")
    first, second = read(save(workbook({"A": rows, "B": rows})), columns, sheet="b").cases
    assert first == load.Case("a", "subject: Hi\nbody: It broke", "1", (("group", "ann"),), "heldout", True)
    assert second == load.Case("7", "body: Pay", "2", (), "train", False)
    for place, value, cause in (
        (0, "a", "id 'a' to different cases"),
        (5, "later", "split 'later'"),
        (6, "hm", "yes or no"),
    ):
        bad = [*rows[:2], [*rows[2][:place], value, *rows[2][place + 1 :]]]
        with pytest.raises(InputError, match=cause):
            read(save(delimited(bad)), columns)


def test_unquoted_tabs_keep_their_quotation_marks(save):
    assert pairs(save('text\tlabel\n"Hello" she said\ta\n"unclosed\tb\n')) == [
        ['"Hello" she said', "a"],
        ['"unclosed', "b"],
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Моя карта не пришла, что мне делать? Деньги списаны дважды.", "cp1251"),
        ("カードがまだ届いていません。二重に請求されました。", "cp932"),
        ("Płatność została pobrana dwa razy, proszę o zwrot pieniędzy", "cp1250"),
        ("It\u2019s £5 \u2013 déjà payé", "cp1252"),
    ],
)
def test_a_regional_encoding_is_guessed_and_named(save, text, encoding):
    loaded = read(save(delimited([HEADER, [text, "a"], ["plain", "b"]]).encode(encoding)))
    assert loaded.cases[0].input == text
    assert f"read as {encoding}" in loaded.warnings[0]


def test_rows_pasted_from_another_encoding_are_warned_of(save):
    data = CLEAN.encode() + "un thé,billing\n".encode("cp1252")
    assert "is not UTF-8, and was read as" in read(save(data)).warnings[0]
    assert CLEAN + "un thé,billing\n" in [each.text for each in readings(data)]


PROPERTY = settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))


@PROPERTY
@given(st.lists(st.text(alphabet='ab ,;\t|"\n\\é漢{[', max_size=12), min_size=2, max_size=6), st.sampled_from(",;\t|"))
def test_any_cell_survives_any_separator(save, texts, separator):
    rows = [[f"{text}{n}", "ab"[n % 2]] for n, text in enumerate(texts)]
    assert pairs(save(delimited([HEADER, *rows], delimiter=separator))) == [[text.strip(), y] for text, y in rows]


@PROPERTY
@given(st.sampled_from(sorted(FORMS)), st.integers(0, 400), st.binary(max_size=4), st.integers(0, 30))
def test_a_damaged_file_is_read_or_refused(save, name, at, inserted, removed):
    data = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    at %= len(data)
    path = save(data[:at] + inserted + data[at + removed :], name)
    for reading in (guess, read):
        try:
            assert reading(path)
        except InputError as error:
            assert name in str(error)


@pytest.mark.parametrize("more", [[""] * 100_000, [*[""] * 100_000, "notes"], [f"c{n}" for n in range(5_000)]])
def test_a_wide_header_does_not_widen_the_rows(save, more):
    path = save(delimited([HEADER + more, *ROWS]))
    assert pairs(path) == ROWS
    assert guess(path).columns == Columns(["text"], "label")
    assert max(len(cells) for _, cells in tables.read_table(path).rows) <= 200


def test_named_columns_are_found_anywhere_in_a_wide_table_up_to_the_limit(save):
    def wide(columns):
        return save(delimited([[*map(str, range(columns - 2)), *row] for row in [HEADER, *ROWS]]))

    assert pairs(wide(16_384)) == ROWS
    with pytest.raises(InputError, match="line 1, has 16,385 columns, and the limit is 16,384"):
        read(wide(16_385))
