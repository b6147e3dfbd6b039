"""The meta-benchmark: a checklist, and past decisions to replay.

A replayed decision shows a model the brief of that moment, rendered with the template under test, and two hypotheses
that came next: one that was kept and one that was dropped. A better brief leads it to the kept one more often. The
answer comes from the ledger, so no judge's opinion enters the score.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from keepgain.presets.templates.corpus import PastRun
from keepgain.store.files import Json, sha256
from keepgain.store.terms import Record

TEMPLATE = "brief.md.j2"
FEWEST_REPLAYS, MOST_REPLAYS, MOST_HELDOUT = 5, 10, 40

QUALITIES = {
    "tells_relevant_lessons_from_irrelevant": r"(?:lesson|hint)s?\b[^.]*\b(?:only (?:if|where|when)|unless|irrelevant)",
    "favours_deterministic_evidence": r"(?:deterministic|measured|tests?)\b[^.]*\b(?:outranks?|over|above)\b[^.]*judg",
    "bans_benchmark_changes": r"other file makes the experiment invalid|(?:never|not) (?:edit|change)[^.]*benchmark",
    "separates_diagnosis_from_proposal": r"(?:diagnos\w+|cause)\b[^.]*\b(?:before|then)\b",
    "says_what_is_eligible_to_keep": r"too small to keep",
    "warns_against_gaming": r"special cases|goodhart|gam(?:e|ing) the",
}

PROBE: Json = {
    **dict.fromkeys(("goal", "metric", "command", "baseline", "score", "hypothesis"), "sample"),
    **{key: f"A sample of {key}." for key in ("hints", "feedback", "profile")},
    **{key: [f"sample of {key}"] for key in ("editable", "checks", "constraints", "kept", "recent", "tried")},
    **{"running": ["sample of running"], "ideas": ["sample of ideas"], "direction": "lower", "min_gain": "5%"},
    **{"n": 9, "experiments": 50, "kept_count": 1, "since_keep": 3, "simplicity": True, "crash": ""},
}
"""Values that switch on every part of a brief."""


@dataclass(frozen=True)
class TemplateTerms(Record):
    """What a run of the templates freezes."""

    benchmark: dict[str, list[Json]] = field(default_factory=dict)
    """The `replay` and the `heldout` decisions."""
    fingerprint: str = ""
    diagnosis: str = ""
    weaknesses: list[str] = field(default_factory=list)
    corpus: list[Json] = field(default_factory=list)


def probes(known: Json) -> list[Json]:
    """A usual turn, a long plateau and a repair. `known` supplies any value that a newer brief has."""
    return [known | PROBE | changed for changed in ({}, {"since_keep": 8}, {"crash": "A sample of a crash."})]


def qualities(brief: str) -> dict[str, bool]:
    text = " ".join(brief.split())
    return {name: bool(re.search(pattern, text, re.IGNORECASE)) for name, pattern in QUALITIES.items()}


def decisions(runs: Sequence[PastRun]) -> list[Json]:
    """One for each keep, against the nearest dropped experiment that no other uses. The latest runs come first."""
    found = []
    for run in reversed(runs):
        winners = {each.hypothesis for each in run.state.kept}
        losers = [
            each for each in run.decided if each.verdict in ("noise", "discard") and each.hypothesis not in winners
        ]
        for kept in run.state.kept:
            if not losers or (kept.decision and kept.decision.simpler):
                continue
            loser = min(losers, key=lambda each: (each.parent != kept.parent, abs(each.n - kept.n)))
            # The earlier of the two briefs knows the fate of neither.
            if values := run.brief_values(min(kept.n, loser.n)):
                losers.remove(loser)
                name = sha256(f"{run.state.started} {kept.commit}")[:12]
                found.append({"id": name, "values": values, "kept": kept.hypothesis, "dropped": loser.hypothesis})
    return found
