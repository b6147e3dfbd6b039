"""A run, described in the archive's words. All of it is text matching."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from keepgain.archive.records import slug
from keepgain.store.files import canonical, sha256
from keepgain.store.state import RunState
from keepgain.workspace.site import Site

META_TAG = "meta-optimization"
_FAILURE_MODES = {
    "slow": r"slow\w*|faster|speed\w*|latency|throughput|wall time|seconds|ms",
    "memory": r"memory|ram|vram|rss|leak\w*",
    "too-large": r"smaller|shrink\w*|bytes|bundle size|binary size|lines of code",
    "low-coverage": r"coverage|uncovered",
    "label-confusion": r"confus\w+|misclassif\w+|mislabel\w+|classif\w+|labels?",
    "format-drift": r"format\w*|malformed|unparse?able|invalid json|schema",
    "missed-edge-case": r"edge cases?|corner cases?|empty|boundary|unicode",
    "must-have-risk": r"must[- _]haves?",
    "wrong-command": r"flags?|--help|unknown (?:command|option)",
    "missing-verification": r"verif\w+|validat\w+",
    "leaked-secret": r"secrets?|credentials?|api keys?|pii|personal data",
    "failing-test": r"exit (?:code|status)|traceback|tests? fail\w*|failing tests?",
}
_SUITS = {
    "label-confusion": ("decision-rule", "example-addition"),
    "format-drift": ("prompt-constraint", "example-addition", "regex-fix"),
    "missed-edge-case": ("decision-rule", "example-addition", "validator-fix", "regex-fix"),
    "must-have-risk": ("prompt-constraint", "decision-rule"),
    "missing-verification": ("prompt-constraint", "validator-fix"),
    "failing-test": ("validator-fix", "regex-fix"),
    "low-coverage": ("test-harness-fix",),
}
_PATCH_KINDS = {
    "instruction": {
        "example-addition": r"examples?|few-shot",
        "decision-rule": r"rules?|when|if|distinguish\w*|prefer\w*|decid\w+",
        "prompt-constraint": r"must|never|always|only|requir\w+|constrain\w*|forbid\w*|verif\w+",
    },
    "code": {
        "regex-fix": r"regex\w*|regular expressions?",
        "validator-fix": r"validat\w+|reject\w*",
        "test-harness-fix": r"tests?|harness|fixtures?",
    },
}
_EVALUATORS = {"judge": "llm_judge", "regex": "regex", "json": "parser", "number": "parser"}
_FILLER = frozenset(["a", "an", "and", "are", "be", "for", "in", "is", "it", "of", "on", "or", "the", "to", "when"])


@dataclass(frozen=True)
class Query:
    target_slug: str
    target_type: str
    evaluator_type: str
    benchmark_fingerprint: str = ""
    """`<kind of measure>/<metric>/<direction>:<hash>`. What stands before the colon is the problem's shape."""
    domain_tags: list[str] = field(default_factory=list)
    failure_mode_tags: list[str] = field(default_factory=list)
    patch_kinds: list[str] = field(default_factory=list)
    """Those that suit the diagnosis."""
    facts: list[str] = field(default_factory=list)
    """Sentences that hold for the run, which `do_not_apply_when` is matched against."""


def describe(site: Site, state: RunState, diagnosis: str = "") -> Query:
    """Describe the run. `Terms.archive` overrides the guesses. The diagnosis yields tags, and is never stored."""
    study, table, own = site.study, site.study.measure, state.terms.archive
    metric, direction = slug(state.terms.metric), state.terms.direction
    modes = _matching(_FAILURE_MODES, "\n".join([study.goal, metric.replace("-", " "), table.grading(), diagnosis]))
    languages = []
    if table.target_type == "code":
        modes = modes or [f"{'high' if direction == 'lower' else 'low'}-{metric}"]
        languages = _languages(site, state)
    name = Path(site.base, table.subject() or ".").resolve().stem
    if not table.subject() and site.place.name != "default":
        name += f"-{site.place.name}"
    frozen = [state.study.get("measure"), state.study.get("checks"), state.binding]
    return Query(
        target_slug=own.get("target_slug") or slug(name),
        target_type=own.get("target_type", table.target_type),
        evaluator_type=own.get("evaluator_type", _EVALUATORS.get(table.grading(), "deterministic")),
        benchmark_fingerprint=f"{table.kind}/{metric}/{direction}:{sha256(canonical(frozen))}",
        domain_tags=sorted({*map(slug, study.archive.tags), *own.get("domain_tags", languages)}),
        failure_mode_tags=sorted({*modes, *own.get("failure_mode_tags", ())}),
        patch_kinds=sorted({suited for mode in modes for suited in _SUITS.get(mode, ())}),
        facts=[fact for fact in (aim(metric, direction), study.goal, *study.constraints) if fact],
    )


def aim(metric: str, direction: str) -> str:
    return f"{slug(metric)} should go {direction}"


def patch_kind(target_type: str, summary: str) -> str:
    return next(iter(_matching(_PATCH_KINDS.get(target_type, {}), summary)), "other")


def keywords(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold())) - _FILLER


def _matching(patterns: Mapping[str, str], text: str) -> list[str]:
    return [name for name, pattern in patterns.items() if re.search(rf"(?<!\w)(?:{pattern})(?!\w)", text, re.I)]


def _languages(site: Site, state: RunState) -> list[str]:
    """The commonest ending among a code study's editable files."""
    files = site.files or site.repo.files(state.baseline)
    endings = Counter(PurePosixPath(path).suffix for path in files if site.scope.editable(path))
    return [slug(ending) for ending, _ in endings.most_common(1) if ending]
