"""The counts behind a trial's decision boundary. They claim no cause and recommend nothing."""

import os
from collections import Counter

from evalctl.journal import SUBTREE
from evalctl.rows import BLOCKED, COUNTS, OUTCOMES, SLOTS
from keepgain.errors import InputError
from keepgain.store.files import Json
from keepgain.trial import host
from keepgain.trial.subject import TrialSubject

MIN_ROWS = 10
MIN_COHORT = 5


def count(subject: TrialSubject, eligible: int | None) -> Json:
    trial, aborted = host.current(subject), host.aborted(subject)
    has_journal = os.path.lexists(subject.home / SUBTREE)
    if not (trial or aborted or has_journal):
        raise InputError(host.missing(subject))
    rows = host.rows(subject) if has_journal else []
    if eligible is not None and eligible < len(rows):
        raise InputError(
            f"The journal has {len(rows)} rows, but --eligible is {eligible}. Count again: if a task was recorded "
            f"twice, or an excluded one at all, end the trial with {subject.command('abort --reason lifecycle')}."
        )
    return {
        "state": trial.state if trial else None,
        "activated": trial.activated if trial else None,
        "eligible": eligible,
        "missing_attempts": None if eligible is None else eligible - len(rows),
        **_cohort(rows),
        "enough_rows": len(rows) >= MIN_ROWS,
        "aborted": {reason: aborted[reason] for reason in ("provisioning", "lifecycle", "other")},
        "modules": {name: _module(rows, name) for name in subject.journal.modules},
    }


def _optional(holders: list[Json], key: str) -> Json:
    """The sum over the rows that gave a value; a true counts as one."""
    known = [holder[key] for holder in holders if key in holder]
    return {"total": sum(known) if known else None, "known": len(known), "unknown": len(holders) - len(known)}


def _cohort(rows: list[Json]) -> Json:
    outcomes = Counter(row["outcome"] for row in rows)
    return {
        "rows": len(rows),
        "outcomes": {outcome: outcomes[outcome] for outcome in OUTCOMES},
        "rework_required": _optional(rows, "rework_required"),
    }


def _module(rows: list[Json], name: str) -> Json:
    used = [row for row in rows if row[name]["used"]]
    unused = [row for row in rows if not row[name]["used"]]
    versions = Counter(row[name]["version"] for row in used)
    unknown = versions.pop(None, 0)
    return {
        "comparable": min(len(used), len(unused)) >= MIN_COHORT,
        "used": _cohort(used),
        "unused": _cohort(unused),
        "versions": dict(versions),
        "unknown_version": unknown,
        "effects": {key: _optional([row[name] for row in used], key) for key in (*COUNTS, BLOCKED)},
    }


def describe(counts: Json) -> str:
    eligible, aborted = counts["eligible"], counts["aborted"]
    lines = [
        ("Trial", f"{counts['state']}, activated {counts['activated']}" if counts["state"] else "none on record"),
        ("Eligible tasks", _eligible(eligible)),
        ("Rows", f"{counts['rows']}" + ("" if counts["enough_rows"] else f": fewer than {MIN_ROWS}, too few to judge")),
        ("Missing attempts", "unknown" if eligible is None else f"{counts['missing_attempts']} (not made, or skipped)"),
        ("Outcomes", _outcomes(counts)),
        ("Aborted trials", ", ".join(f"{reason} {number}" for reason, number in aborted.items())),
    ]
    for name, module in counts["modules"].items():
        lines += [("", ""), *_module_lines(name, module)]
    table = "\n".join(f"{label:<34}{value}".rstrip() for label, value in lines)
    return f"{table}\n\nTasks were not assigned at random, so these counts show no cause. The decision is yours."


def _eligible(eligible: int | None) -> str:
    if eligible is None:
        return "unknown; give the host's count with --eligible"
    if eligible > SLOTS:
        return f"{eligible}; the trial covers the first {SLOTS}, so some rows may be from outside it"
    return f"{eligible} of {SLOTS}"


def _known(counted: Json) -> str:
    if counted["total"] is None:
        return "unknown"
    return f"{counted['total']} ({counted['known']} known, {counted['unknown']} unknown)"


def _outcomes(cohort: Json) -> str:
    outcomes = ", ".join(f"{outcome} {number}" for outcome, number in cohort["outcomes"].items())
    return f"{outcomes}; rework {_known(cohort['rework_required'])}"


def _module_lines(name: str, module: Json) -> list[tuple[str, str]]:
    sizes = f"used {module['used']['rows']}, unused {module['unused']['rows']}"
    if module["comparable"]:
        lines = [(name, sizes), *((f"  {side}", _outcomes(module[side])) for side in ("used", "unused"))]
    else:
        lines = [(name, f"{sizes}: a cohort is under {MIN_COHORT}, so they are not compared")]
    exact = [f"{version} in {number}" for version, number in module["versions"].items()]
    lines.append(("  exact versions", ", ".join([*exact, f"unknown in {module['unknown_version']}"])))
    return lines + [(f"  {key}", _known(counted)) for key, counted in module["effects"].items()]
