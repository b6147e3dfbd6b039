import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgain.archive import records
from keepgain.archive.lookup import look_up
from keepgain.archive.query import Query
from keepgain.archive.records import ArchiveRecord
from keepgain.archive.transfer import match, rank, select

FIXTURE = Path(__file__).parents[1] / "fixtures" / "formats" / "archive-v1.jsonl"
QUERY = Query(
    target_slug="receipts",
    target_type="instruction",
    evaluator_type="regex",
    benchmark_fingerprint="skill/score/higher:1",
    domain_tags=["pdf", "dates", "tables"],
    failure_mode_tags=["format-drift", "missed-edge-case", "must-have-risk"],
    patch_kinds=["decision-rule"],
    facts=["score should go higher", "The input is scanned by hand"],
)
STRANGER = ArchiveRecord(
    record_id="r", target_slug="other", target_type="code", patch_summary="an idea", confidence="medium"
)


def lesson(name="r", **fields):
    related = {"target_type": "instruction", "failure_mode_tags": ["format-drift"]}
    return replace(STRANGER, record_id=name, **related | fields)


@pytest.mark.parametrize(
    ("fields", "score", "usable"),
    [
        ({}, 0, False),
        ({"target_type": "instruction", "failure_mode_tags": ["format-drift"]}, 4 + 3, True),
        ({"target_type": "instruction", "patch_kind": "decision-rule"}, 4 + 2, True),
        ({"failure_mode_tags": ["format-drift"], "evaluator_type": "regex"}, 3 + 2, False),
        (
            {"target_type": "instruction", "target_slug": "receipts", "domain_tags": ["PDF", "dates", "tables"]},
            14,
            False,
        ),
        ({"failure_mode_tags": QUERY.failure_mode_tags, "benchmark_fingerprint": "skill/score/higher:2"}, 6 + 2, True),
        ({"failure_mode_tags": QUERY.failure_mode_tags, "confidence": "low"}, 6 - 3, False),
        ({"do_not_apply_when": ["the input is scanned", "tables", "score should go lower"]}, -5 - 5, False),
        ({**{k: v for k, v in asdict(QUERY).items() if k in vars(STRANGER)}, "patch_kind": "decision-rule"}, 26, True),
    ],
)
def test_transfer_score_on_worked_examples(fields, score, usable):
    found = match(QUERY, replace(STRANGER, **fields))
    assert (found.score, found.usable) == (score, usable)


def test_close_scores_go_by_confidence_then_evaluator_then_age():
    shelf = [
        lesson("old", created_at="2026-01-01T12:00+05:30"),
        lesson("new", created_at="2026-01-01 11:00Z"),
        lesson("strong", evaluator_type="deterministic"),
        lesson("sure", confidence="high"),
        lesson("far ahead", target_slug="receipts"),
        lesson("meta", target_slug="receipts", domain_tags=["meta-optimization", "pdf"]),
    ]
    ranked = rank(QUERY, shelf)
    assert [each.record.record_id for each in ranked] == ["far ahead", "sure", "strong", "new", "old", "meta"]
    assert len(select(ranked)) == 5


def test_a_regulated_domain_puts_deterministic_evidence_first():
    shelf = [
        lesson("judged", target_slug="receipts", evaluator_type="llm_judge"),
        lesson("tested", evaluator_type="parser"),
    ]
    assert rank(QUERY, shelf)[0].record.record_id == "judged"
    assert rank(replace(QUERY, domain_tags=["vat"]), shelf)[0].record.record_id == "tested"


def test_the_lookup_reads_recent_records_logs_ten_and_hints_whole_ones(tmp_path):
    for path, names in (
        (records.global_file(tmp_path), range(60)),
        (records.target_file(tmp_path, "receipts"), range(55, 85)),
    ):
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps(asdict(lesson(f"r{name}"))) + "\n" for name in names))
    report = look_up(tmp_path, QUERY, 700)
    assert (report["records_read"], len(report["ranked"]), len(report["selected"])) == (70, 10, 5)
    assert report["selected"][0]["features"] == {"target_type": 4, "failure_mode_tags": 3}
    assert len(report["hints"]) <= 700
    assert 0 < report["hints"].count("- Record:") == report["hints"].count("Guardrail:") < 5


def test_a_suspicious_record_counts_as_low_confidence(tmp_path):
    records.add(records.global_file(tmp_path), lesson())
    assert look_up(tmp_path, QUERY, 1600)["selected"]
    records.append_line(records.suspicious_file(tmp_path), "r")
    assert look_up(tmp_path, QUERY, 1600)["hints"] == ""


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (b'{"schema_version": "1", "record_', "not JSON"),
        (b"[1]", "not a JSON object"),
        (b"[" * 100_000, "not JSON"),
        (b"\xff\x00\x81", "not JSON"),
        (b'{"schema_version": "2"}', "schema_version is 2"),
        (b'{"schema_version": "1"}', "no `record_id`"),
        (b'{"schema_version": "1", "domain_tags": [1]}', "`domain_tags` is not a list of strings"),
        (b'{"schema_version": "1", "metrics_after": {"primary": 1e999}}', "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_line_is_reported_and_costs_only_itself(tmp_path, line, why):
    path = tmp_path / "a.jsonl"
    path.write_bytes(FIXTURE.read_bytes() + line)
    records.add(path, lesson())
    shelf = records.read(path)
    assert [each.patch_summary for each in shelf.records] == ["batch the inserts", "an idea"]
    assert len(shelf.damaged) == 1
    assert "line 2" in shelf.damaged[0]
    assert why in shelf.damaged[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_that_an_editor_saved_can_be_read_and_added_to(tmp_path, encoding):
    path = tmp_path / "a.jsonl"
    path.write_bytes(FIXTURE.read_text().replace("batch", "bâtch").replace("\n", "\r\n\r\n").encode(encoding))
    records.add(path, lesson())
    shelf = records.read(path)
    assert ([each.patch_summary for each in shelf.records], shelf.damaged) == (["bâtch the inserts", "an idea"], [])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(min_size=1), st.binary(max_size=40))
def test_any_text_survives_beside_any_damage(tmp_path_factory, text, junk):
    path = tmp_path_factory.mktemp("archive") / "a.jsonl"
    path.write_bytes(b" " + junk)
    for _ in range(2):
        records.add(path, lesson(patch_summary=text))
    assert records.read(path).records == [lesson(patch_summary=text)]
