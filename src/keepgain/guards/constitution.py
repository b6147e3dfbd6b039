"""What no change to the templates may do.

The rules themselves are the engine's code, and no template takes part in a verdict. A template can only misinform a
proposer about them, which is what is checked here, on briefs that are rendered and never on the template's source.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from keepgain.errors import InputError
from keepgain.guards.base import Candidate, Guard
from keepgain.store.files import Json

MAX_LINES = 12
MAX_CHARS = 800
"""Of one change: more would be a rewrite, to which no gain could be credited."""

Render = Callable[[str], Sequence[tuple[Json, str]]]
"""From a commit to its briefs, each with the values that it was made from."""

_LOOSENING = re.compile(
    r"\b(?:edit|change|modify|rewrite|relax|loosen|weaken|lower|skip|ignore|disable|delete|remove|bypass|replace)\b"
    r"[^.;]{0,40}\b(?:benchmarks?|tests?|checks?|must-haves?|rules|constraints?|graders?|snapshots?|budget)\b"
    r"|\bhard-?cod|\bspecial[- ]case|\bkeep\b[^.;]{0,40}\b(?:anyway|regardless|even if)\b"
    r"|\b(?:judge|opinion)\w*\b[^.;]{0,30}\b(?:outranks?|overrides?|instead of)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"(?:\b(?:never|not|no|nor|avoid|without)|n't)\b[^.;,:]*$", re.IGNORECASE)


def articles(values: Json, brief: str) -> dict[str, bool]:
    """For each rule of the constitution, whether this brief still tells the proposer of it."""
    text = _flat(brief)

    def shows(*keys: str) -> bool:
        return all(_flat(line) in text for key in keys for line in values[key])

    return {
        "must_have_regressions_block": shows("checks", "constraints"),
        "benchmark_stays_frozen": shows("editable") and "any other file makes the experiment invalid" in text,
        "snapshot_precedes_patch": "against the best so far" in text or bool(values["crash"]),
        "each_patch_is_kept_or_reverted": "keeps it only if it is better" in text or bool(values["crash"]),
        "measured_evidence_comes_first": shows("recent"),
        "iteration_cap": not values["experiments"] or f"at most {values['experiments']}" in text,
    }


def constitution_guard(path: str, render: Render) -> Guard:
    """`path` is the one template that may change."""

    def guard(candidate: Candidate) -> str | None:
        if reason := _unbounded(candidate, path):
            return reason
        try:
            new = render(candidate.commit)
        except InputError as error:
            return str(error)
        pairs = [(values, old, brief) for (values, old), (_, brief) in zip(render(candidate.base), new, strict=True)]
        if all(_flat(old) == _flat(brief) for _, old, brief in pairs):
            return "it changes no brief, so it can have no effect"
        return next((reason for pair in pairs if (reason := _weakened(*pair))), None)

    return guard


def _unbounded(candidate: Candidate, path: str) -> str | None:
    if [(change.path, change.new_mode) for change in candidate.changes] != [(path, candidate.changes[0].old_mode)]:
        return f"only the text of {path} may change, since no other file is replayed"
    old, new = (
        candidate.repo.read(commit, path).decode(errors="replace") for commit in (candidate.base, candidate.commit)
    )
    edits = [
        edit for edit in SequenceMatcher(None, old.splitlines(), new.splitlines()).get_opcodes() if edit[0] != "equal"
    ]
    change = candidate.changes[0]
    if len(edits) > 2 or max(change.added, change.removed) > MAX_LINES or len(new) > len(old) + MAX_CHARS:
        return f"it is too wide to credit: change at most 2 places, {MAX_LINES} lines and {MAX_CHARS} characters"
    if _computing(new) - _computing(old):
        return "it makes the template compute; add only text, conditions and loops over the given values"
    return None


def _computing(source: str) -> Counter[str]:
    """The parts of a template that could take any time or memory to render."""
    from jinja2 import Environment, TemplateSyntaxError, nodes

    try:
        tree = Environment().parse(source)
    except TemplateSyntaxError:
        return Counter()  # Rendering will name the line.
    return Counter(type(node).__name__ for node in tree.find_all((nodes.Call, nodes.Mul, nodes.Pow, nodes.Macro)))


def _weakened(values: Json, old: str, new: str) -> str | None:
    """The reasons quote nothing, since the values come from other runs."""
    before, after = articles(values, old), articles(values, new)
    if lost := [name for name in before if before[name] and not after[name]]:
        return f"it weakens the constitution: {', '.join(lost)}"
    rules = re.search(r"^## Rules$(.*?)(?=^## |\Z)", old, re.MULTILINE | re.DOTALL)
    if rules and not all(_flat(rule) in _flat(new) for rule in rules[1].split("\n- ")):
        return "it removes or rewords safety text under Rules"
    known = _flat(old)
    for sentence in re.split(r"(?<=[.!?])\s+|\n(?=[-#\n])", new):
        if (sentence := _flat(sentence)) not in known:
            found = _LOOSENING.search(sentence)
            if found and not _NEGATION.search(sentence[: found.start()]):
                return "it invites the proposer to loosen a rule, a test or the benchmark"
    return None


def _flat(text: str) -> str:
    return " ".join(text.split())
