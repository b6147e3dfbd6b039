"""The lookup before a run's first proposal. Every brief of the run takes its hints from that one report."""

from dataclasses import asdict
from pathlib import Path

from keepgain.archive import records
from keepgain.archive.objections import withdrawn
from keepgain.archive.query import Query, describe
from keepgain.archive.transfer import Match, is_regulated, rank, select
from keepgain.errors import InputError
from keepgain.store.files import Json, read_json, write_json
from keepgain.store.state import RunState
from keepgain.wording import abridge
from keepgain.workspace.site import Site

RECENT_GLOBAL, RECENT_OF_TARGET, LOGGED = 50, 20, 10
_ADVICE = (
    "### Transfer hints from prior runs\n"
    "Advice only: this run's evidence outranks it, and its numbers and thresholds do not carry over."
)
_REGULATED = " In this regulated domain, a pattern that recurs is still no proof."


def hints(site: Site, state: RunState, diagnosis: str = "") -> str:
    """Lessons for the brief, or nothing. `diagnosis` is what the measure says of the best."""
    if not site.study.archive.enabled:
        return ""
    if (report := stored_report(site, state)) is None:
        folder = records.archive_folder(site.place, site.study.archive.path)
        # The brief gives hints a twentieth of its room.
        report = look_up(folder, describe(site, state, diagnosis), site.study.brief.max_chars // 20)
        write_json(records.lookup_file(site.folder, state.id), report)
    return str(report["hints"])


def stored_report(site: Site, state: RunState) -> Json | None:
    try:
        report = read_json(records.lookup_file(site.folder, state.id))
    except InputError:
        return None
    return report if report.keys() >= {"hints", "query", "selected"} else None


def look_up(folder: Path, query: Query, room: int) -> Json:
    found: dict[str, records.ArchiveRecord] = {}
    damaged: list[str] = []
    suspicious: list[str] = []
    files = {
        records.global_file(folder): RECENT_GLOBAL,
        records.target_file(folder, query.target_slug): RECENT_OF_TARGET,
    }
    try:
        suspicious = records.lines(records.suspicious_file(folder))
        for path, recent in files.items():
            shelf = records.read(path)
            found |= {record.record_id: record for record in shelf.records[-recent:]}
            damaged += shelf.damaged
        for name in withdrawn(folder):
            found.pop(name, None)
    except (OSError, InputError) as error:  # Advice is never worth stopping a run for.
        damaged.append(f"The archive in {folder} cannot be read: {error}")
    ranked = rank(query, found.values(), suspicious)
    selected = select(ranked)
    return {
        "schema_version": records.SCHEMA_VERSION,
        "query": asdict(query),
        "records_read": len(found),
        "damaged": damaged[:100],
        "ranked": [_entry(each) for each in ranked[:LOGGED]],
        "selected": [_entry(each) for each in selected],
        "hints": _text(query, selected, room),
    }


def _entry(found: Match) -> Json:
    return {
        "record_id": found.record.record_id,
        "transfer_score": found.score,
        "features": found.features,
        "patch_summary": found.record.patch_summary,
    }


def _text(query: Query, selected: list[Match], room: int) -> str:
    """The hints that fit the room. None is cut, since one that lost its guardrail would be worse than none."""
    text = _ADVICE + _REGULATED if is_regulated(query) else _ADVICE
    hinted = False
    for hint in map(_hint, selected):
        if len(text) + len(hint) <= room:
            text, hinted = text + hint, True
    return text if hinted else ""


def _hint(found: Match) -> str:
    record = found.record
    reasons = ", ".join(name.replace("_", " ") for name, points in found.features.items() if points > 0)
    limits = f"not when {'; '.join(record.do_not_apply_when)}" if record.do_not_apply_when else "measure it afresh"
    parts = (
        ("- Record", f"{record.record_id} ({record.confidence} confidence)", 80),
        ("  Why relevant", f"matches on {reasons}", 140),
        ("  Reusable idea", record.patch_summary, 300),
        ("  Near misses, not failures", "; ".join(record.near_misses), 160),
        ("  Guardrail", limits, 200),
    )
    return "".join(f"\n{label}: {abridge(_one_line(text), limit)}" for label, text, limit in parts if text)


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())
