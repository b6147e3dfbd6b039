"""How well an earlier lesson may carry over: a heuristic for ordering hints, and no measure of meaning."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from keepgain.archive.query import META_TAG, Query, keywords
from keepgain.archive.records import CONFIDENCES, ArchiveRecord, slug

THRESHOLD = 6
MOST_SELECTED = 5
REGULATED = frozenset(["accounting", "booking", "bookkeeping", "kpir", "ocr", "tax", "vat"])
_STRENGTH = {"deterministic": 3, "parser": 2, "regex": 2, "llm_judge": 1}


@dataclass(frozen=True)
class Match:
    record: ArchiveRecord
    features: dict[str, int]
    """The points that each feature gave."""

    @property
    def score(self) -> int:
        return sum(self.features.values())

    @property
    def usable(self) -> bool:
        """Whether it may be a hint. A shared domain alone is not enough."""
        return self.score >= THRESHOLD and not self.features.keys().isdisjoint(("failure_mode_tags", "patch_kind"))


def match(query: Query, record: ArchiveRecord) -> Match:
    shape = query.benchmark_fingerprint.partition(":")[0]
    features = {
        "target_type": 4 * (record.target_type == query.target_type),
        "target_slug": 4 * (record.target_slug == query.target_slug),
        "domain_tags": min(6, 3 * _shared(record.domain_tags, query.domain_tags)),
        "failure_mode_tags": min(6, 3 * _shared(record.failure_mode_tags, query.failure_mode_tags)),
        "patch_kind": 2 * (record.patch_kind in query.patch_kinds),
        "evaluator_type": 2 * (record.evaluator_type == query.evaluator_type),
        "problem_shape": 2 * (bool(shape) and record.benchmark_fingerprint.partition(":")[0] == shape),
        "do_not_apply_when": -5 * sum(_holds(condition, query) for condition in record.do_not_apply_when),
        "low_confidence": -3 * (record.confidence == "low"),
    }
    return Match(record, {name: points for name, points in features.items() if points})


def rank(query: Query, records: Iterable[ArchiveRecord], suspicious: Collection[str] = ()) -> list[Match]:
    """Order the records, the best first. Confidence and a strong evaluator bridge one point; the newer wins a tie."""
    regulated = is_regulated(query)

    def order(found: Match) -> tuple[bool, bool, float, datetime]:
        record = found.record
        strength = _STRENGTH.get(record.evaluator_type, 0)
        return (
            META_TAG in query.domain_tags or META_TAG not in record.domain_tags,
            not regulated or strength > 1,
            found.score + 0.5 * CONFIDENCES.index(record.confidence) + 0.15 * strength,
            record.created,
        )

    trusted = (replace(each, confidence="low") if each.record_id in suspicious else each for each in records)
    return sorted((match(query, record) for record in trusted), key=order, reverse=True)


def select(ranked: Iterable[Match]) -> list[Match]:
    return [found for found in ranked if found.usable][:MOST_SELECTED]


def is_regulated(query: Query) -> bool:
    return not REGULATED.isdisjoint(keywords(" ".join([*query.domain_tags, query.target_slug, *query.facts])))


def _shared(theirs: list[str], ours: list[str]) -> int:
    return len(set(map(slug, theirs)) & set(map(slug, ours)))


def _holds(condition: str, query: Query) -> bool:
    """Whether every word of the condition occurs in one fact about the run, or in its tags."""
    wanted = keywords(condition)
    tags = " ".join([*query.domain_tags, *query.failure_mode_tags])
    return bool(wanted) and any(wanted <= keywords(fact) for fact in (*query.facts, tags))
