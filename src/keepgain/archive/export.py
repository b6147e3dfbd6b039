"""At a run's end: its lesson, or the reason that it has none."""

import re
from dataclasses import asdict, replace
from pathlib import Path

from keepgain.archive import records
from keepgain.archive.lookup import stored_report
from keepgain.archive.objections import has_lesson
from keepgain.archive.query import Query, aim, describe, keywords, patch_kind
from keepgain.archive.records import ArchiveRecord
from keepgain.errors import InputError
from keepgain.store.files import Json, sha256, write_json
from keepgain.store.keeps import Keep
from keepgain.store.near_misses import open_near_misses
from keepgain.store.records import Decision, Outcome
from keepgain.store.state import RunState
from keepgain.wording import abridge
from keepgain.workspace.git import ABSENT, SUBMODULE
from keepgain.workspace.site import Site

_VAGUE = frozenset(
    ["better", "candidate", "change", "changes", "edit", "experiment", "fix", "improve", "try", "tweak", "update"]
)
_FORMATTING = re.compile(r"\b(?:re)?format|whitespace|punctuation|capitali[sz]|indent|markdown", re.IGNORECASE)


def record(site: Site, state: RunState) -> None:
    """Write the run's export, and add its record if it has one. Safe to repeat.

    A measure may add to `Outcome.detail["archive"]`: any field of the record, or `refusal`, a reason not to archive."""
    if not site.study.archive.enabled or (outcome := state.outcome) is None:
        return
    query = describe(site, state)
    if report := stored_report(site, state):
        query = replace(query, failure_mode_tags=report["query"]["failure_mode_tags"])
    refusal = _refusal(site, state, outcome, query)
    lesson = None if refusal else _lesson(site, state, outcome, query)
    suspicious = _suspicious(state, report["selected"]) if report else []
    folder = records.archive_folder(site.place, site.study.archive.path)
    export: Json = {
        "schema_version": records.SCHEMA_VERSION,
        "archive_worthy": lesson is not None,
        "record": asdict(lesson) if lesson else None,
        "reason": refusal,
        "suspicious": suspicious,
    }
    try:
        _add_to_archive(folder, lesson, suspicious)
    except (OSError, InputError) as error:  # The run's result matters more than its lesson.
        export["reason"] = f"the archive in {folder} cannot be written: {error}"
    write_json(records.export_file(site.folder, state.id), export)


def _add_to_archive(folder: Path, lesson: ArchiveRecord | None, suspicious: list[str]) -> None:
    if lesson:
        records.add(records.global_file(folder), lesson)
        records.add(records.target_file(folder, lesson.target_slug), lesson)
    for name in suspicious:
        if name not in records.lines(path := records.suspicious_file(folder)):
            records.append_line(path, name)


def _refusal(site: Site, state: RunState, outcome: Outcome, query: Query) -> str | None:
    """Why the run leaves no lesson, if it does not. The engine has ended any run whose benchmark changed."""
    own = outcome.detail.get("archive", {})
    if not (state.kept or state.carried.confirms_only) or outcome.verdict == "unchanged":
        return "nothing was kept"
    if state.has_dropped_keep:
        return "the owner dropped one of its keeps"
    if state.carried.confirms_only and has_lesson(site, state.search_id):
        return f"the lesson of run {state.search_id} stands"
    if own.get("refusal"):
        return str(own["refusal"])
    before, after = (own.get(f"must_have_status_{when}", {}).get("failed", 0) for when in ("before", "after"))
    if after > before:
        return "a Must-Have regressed"
    # A measure whose cases are too few ever to confirm may vouch for a fresh gain, at low confidence.
    if outcome.verdict != "confirmed" and not (own.get("confidence") == "low" and (outcome.gain or 0) > 0):
        return "the gain was not confirmed, so it may be the evaluator's noise"
    if not (lessons := _lessons(state)):
        return "no kept hypothesis says what changed"
    judged = query.evaluator_type in ("llm_judge", "scalar_rubric")
    if _whitespace_only(site, state) or (judged and all(_FORMATTING.search(each.hypothesis) for each in lessons)):
        return "the gain came from formatting alone"
    return None


def _lessons(state: RunState) -> list[Keep]:
    """Up to three kept gains whose hypotheses are specific enough to reuse, the largest first."""
    gains = [Keep.of(state.id, each) for each in state.standing if each.decision and not each.decision.simpler]
    ordered = sorted(state.keeps_in_best if state.carried.confirms_only else gains, key=lambda keep: -(keep.gain or 0))
    return [each for each in ordered if _is_specific(each.hypothesis)][:3]


def _is_specific(hypothesis: str) -> bool:
    telling = keywords(hypothesis) - _VAGUE
    # Some scripts put no spaces between words.
    return (len(telling) >= 2 and not all(map(str.isdigit, telling))) or any(
        len(word.encode()) > 14 for word in telling
    )


def _whitespace_only(site: Site, state: RunState) -> bool:
    return all(
        {change.old_mode, change.new_mode}.isdisjoint((ABSENT, SUBMODULE))
        and len({b"".join(site.repo.read(commit, change.path).split()) for commit in (state.baseline, state.best)}) == 1
        for change in site.repo.changes(state.baseline, state.best)
    )


def _lesson(site: Site, state: RunState, outcome: Outcome, query: Query) -> ArchiveRecord:
    metric, direction = state.terms.metric, state.terms.direction
    summary = "; ".join(abridge(each.hypothesis, 200) for each in _lessons(state))
    limited = bool(outcome.notes) or query.evaluator_type in ("llm_judge", "scalar_rubric")
    problem = f"Diagnosed as {', '.join(query.failure_mode_tags)}." if query.failure_mode_tags else ""
    lesson = ArchiveRecord(
        record_id=sha256(f"{state.id} {state.started} {state.best}")[:16],
        created_at=state.updated,
        source_run=site.relative(site.folder.result(state.id)),
        target_slug=query.target_slug,
        target_type=query.target_type,
        domain_tags=query.domain_tags,
        artifact_paths=[change.path for change in site.repo.changes(state.baseline, state.best)][:20],
        problem_summary=f"{(site.study.goal or aim(metric, direction)).rstrip('.')}. {problem}".strip(),
        patch_summary=summary,
        patch_kind=patch_kind(query.target_type, summary),
        failure_mode_tags=query.failure_mode_tags,
        preconditions=[aim(metric, direction), *site.study.constraints],
        do_not_apply_when=[aim(metric, "lower" if direction == "higher" else "higher")],
        evaluator_type=query.evaluator_type,
        benchmark_fingerprint=query.benchmark_fingerprint,
        must_have_status_before={"passed": len(site.study.checks), "failed": 0},
        must_have_status_after={"passed": len(site.study.checks), "failed": 0},
        metrics_before={"primary": outcome.baseline, "secondary": {}},
        metrics_after={"primary": outcome.best, "secondary": {}},
        improvement_delta={"primary": outcome.gain, "secondary": {"low": outcome.low, "high": outcome.high}},
        keep_reason=outcome.reason,
        confidence="medium" if limited else "high",
        generalization_note=" ".join(["The idea may transfer; the size of its gain will not.", *outcome.notes]),
        near_misses=[abridge(each.hypothesis, 200) for each in open_near_misses(state)[:3]],
    )
    known = asdict(lesson)
    return replace(lesson, **{key: value for key, value in outcome.detail.get("archive", {}).items() if key in known})


def _suspicious(state: RunState, selected: list[Json]) -> list[str]:
    """Hinted records whose idea came back in a candidate that scored higher and broke a Must-Have."""
    gamed = [keywords(each.hypothesis) for each in state.experiments if each.decision and _is_gamed(each.decision)]
    return [
        entry["record_id"]
        for entry in selected
        if any(
            keywords(entry["record_id"]) <= used or 2 * len(used & keywords(entry["patch_summary"])) > len(used)
            for used in gamed
        )
    ]


def _is_gamed(decision: Decision) -> bool:
    """Whether a candidate was discarded with a higher score and a broken Must-Have or test."""
    detail = decision.detail
    newly_failing = set(detail.get("failing_test_ids_after", ())) - set(detail.get("failing_test_ids_before", ()))
    broken = detail.get("must_have") or detail.get("must_have_regressions") or newly_failing
    return decision.verdict == "discard" and (decision.gain or 0) > 0 and bool(broken)
