"""The kit's rule: in each split, no answer regresses and at least two cases improve."""

from keepgain.measures.kit.folder import SPLITS
from keepgain.store.files import Json

ELIGIBLE = "eligible_for_owner_review"
CASES_TO_IMPROVE = 2


def compare(baseline: list[Json], candidate: list[Json], pairs: int) -> Json:
    """The `comparison` of a result. A missing answer is never scored; it may hide a regression, so the screen holds."""
    passes = {(row["id"], row["repetition"]): row["pass"] for row in candidate}
    movements = [
        {name: row[name] for name in ("id", "split", "repetition")}
        | {"baselinePass": row["pass"], "candidatePass": passes[row["id"], row["repetition"]]}
        for row in baseline
        if (row["id"], row["repetition"]) in passes
    ]
    return {
        "counts": {split: _counts([row for row in movements if row["split"] == split]) for split in SPLITS},
        "movements": movements,
        "screen": "hold" if objection(movements, pairs) else ELIGIBLE,
        "promotion": "requires_owner_review",
    }


def objection(movements: list[Json], pairs: int) -> str | None:
    """Why the screen holds, if it does."""
    if len(movements) < pairs:
        return f"{pairs - len(movements)} of the {pairs} pairs of answers are incomplete"
    for split in SPLITS:
        rows = [row for row in movements if row["split"] == split]
        if broken := sorted({row["id"] for row in rows if row["baselinePass"] > row["candidatePass"]}):
            return f"in the {split} split, {', '.join(broken)} regressed"
        if (fixed := len({row["id"] for row in rows if row["candidatePass"] > row["baselinePass"]})) < CASES_TO_IMPROVE:
            return f"{fixed} of the {split} cases improved, and {CASES_TO_IMPROVE} must"
    return None


def _counts(rows: list[Json]) -> Json:
    return {
        "baselinePass": sum(row["baselinePass"] for row in rows),
        "candidatePass": sum(row["candidatePass"] for row in rows),
        "regressions": sum(row["baselinePass"] > row["candidatePass"] for row in rows),
        "improvements": sum(row["candidatePass"] > row["baselinePass"] for row in rows),
    }
