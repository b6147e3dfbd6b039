"""A skill that is shorter and no worse: when it counts as shorter, what no check could miss, and the claim."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from keepgain.cases.case import Case, bare_words
from keepgain.measures.cases import confirmation
from keepgain.measures.cases.layout import TIE, Layout, of_cases, of_side, points
from keepgain.measures.cases.metric import metric_of
from keepgain.presets.skill.results import SkillTerms, audit_of, baseline_and_best, is_raced
from keepgain.referee.cases import Interval
from keepgain.referee.no_worse import fewest_units
from keepgain.skills import references
from keepgain.skills.plan import SkillPlan
from keepgain.skills.scan import redact
from keepgain.skills.target import Skill, is_prose
from keepgain.store.details import Score, Shorter
from keepgain.store.records import Outcome, Sample
from keepgain.store.state import RunState
from keepgain.wording import clip, plural

KEPT = "shorter and no worse"
"""How the reason of such a keep begins."""
LEAST = 0.05
"""The share of its text that a version must save."""
AIM = (
    "No case can show a further gain, so make the skill shorter: remove repetition and what a capable model does "
    f"anyway, at least {LEAST:.0%} of the text. Keep every rule that protects users, even if no case tests it."
)
_WORTH_SHORTENING = 2_000
"""Characters. A shorter skill that passes everything is left as it is."""
_REWORDED = 0.6
"""The share of a sentence's words that one line must still hold, for the sentence to count as reworded."""
_ORDER = re.compile(r"(?i)\b(must|never|always|do not|don['\u2019]t|should|shall|only|avoid|required|important)\b")


def length_of(skill: Skill, baseline: Skill) -> int:
    """The characters in the files that the baseline leads a model to, plus what other documents have gained.

    So moving text to another file saves nothing, and neither does deleting a file that no model would have read.
    """
    counted = set(filter(is_prose, _readable(baseline)))
    others = set(references.documents(skill)) - counted
    gained = sum(max(_chars(skill, path) - _chars(baseline, path), 0) for path in others)
    return sum(_chars(skill, path) for path in counted) + gained


def _chars(skill: Skill, path: str) -> int:
    """Each run of white space counts as one."""
    return len(" ".join(skill.texts.get(path, "").split()))


def _readable(skill: Skill) -> list[str]:
    return [skill.main, *references.references(skill)] if skill.main else []


def saving(before: Sequence[Sample], after: Sequence[Sample]) -> float | None:
    """The share of the text that is saved, from two versions' audits. None if it is too little to count."""
    old, new = audit_of(before).get("chars"), audit_of(after).get("chars")
    return 1 - new / old if old and new is not None and new <= (1 - LEAST) * old else None


def anchor(state: RunState, commit: str) -> str:
    """The last best before this one that was not kept merely for being no worse."""
    for kept in reversed(state.kept):
        if kept.commit == commit and kept.decision and kept.decision.simpler and kept.parent in state.of_best:
            commit = kept.parent
    return commit


def was_kept(state: RunState) -> bool:
    """Whether the best holds a change that was kept for being shorter."""
    return any(keep.evidence.startswith(KEPT) for keep in state.keeps_in_best)


def is_shortened(state: RunState) -> bool:
    """Whether the best has lost much of its text, even in a patch that was kept for a gain or a finding."""
    return was_kept(state) or (is_raced(state) and saving(*baseline_and_best(state)) is not None)


def may_go_on(state: RunState) -> bool:
    """Whether a search with nothing left to gain tries to shorten: until the first patch that is not kept."""
    decided = [experiment for experiment in state.experiments if experiment.decision]
    is_long = audit_of(state.of_best.get(state.best, [])).get("chars", 0) >= _WORTH_SHORTENING
    has_cases = any(entry.part == "cases" for entry in Layout.of(state).cases.values())
    return is_long and has_cases and (not decided or decided[-1].verdict == "keep")


def unchecked_cuts(old: Skill, new: Skill, plan: SkillPlan, graded: Collection[str]) -> list[str]:
    """The sentences that a model is no longer led to, and that none of the `graded` checks covers.

    Those that give an order come first. A rule that an outcome check contradicts counts as covered.
    """
    covering = {*graded, *(name for check in plan.checks if check.id in graded for name in check.contradicts)}
    rules = [bare_words(rule) for check in plan.checks if check.id in covering for rule in check.source_rule]
    kept, was_read = {line for path in _readable(new) for line in _lines(new, path)}, _readable(old)
    kept_words = [_words(line) for line in kept]
    cuts = []
    for path in filter(is_prose, dict.fromkeys([*was_read, *old.prose])):
        still = kept if path in was_read else kept.union(_lines(new, path))
        for sentence in _sentences([line for line in _lines(old, path) if line not in still]):
            words = _words(sentence)
            if len(words) > 1 and not _is_covered(sentence, rules) and not _is_reworded(sentence, words, kept_words):
                cuts.append(f'"{clip(sentence.lstrip("-*># "), 120)}"')
    return sorted(dict.fromkeys(cuts), key=lambda cut: not gives_an_order(cut))


def _lines(skill: Skill, path: str) -> list[str]:
    """Masked as a whole, since one line of a private key is not recognised."""
    return [line.strip() for line in redact(skill.texts.get(path, "")).splitlines()]


def _sentences(lines: Sequence[str]) -> list[str]:
    """A heading counts only if it gives an order."""
    lines = [line for line in lines if not line.startswith("#") or gives_an_order(line)]
    lines = [line for line in lines if not line.startswith("-----")]  # a divider, or the frame of a key
    return [sentence for line in lines for sentence in re.split(r"(?<=[^\d\s][.!?])\s+", line)]


def _words(text: str) -> set[str]:
    """In a script without spaces, each character stands for a word."""
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\d]{3,}", text.lower()))


def _is_covered(sentence: str, rules: Sequence[str]) -> bool:
    """Whether the rules quote it, leaving no further order, as in "Sign it, and never name a price"."""
    rest = bare = bare_words(sentence)
    for rule in filter(None, rules):
        if bare in rule:
            return True
        rest = rest.replace(rule, " ")
    return rest != bare and not (_words(rest) & {"and", "but"} and gives_an_order(rest))


def _is_reworded(sentence: str, words: set[str], lines: Sequence[set[str]]) -> bool:
    """An order that has lost its "never" or "must" is not the same order."""
    binding = _words(" ".join(_ORDER.findall(sentence)))
    return any(binding <= line and len(words & line) >= _REWORDED * len(words) for line in lines)


def gives_an_order(sentence: str) -> bool:
    return bool(_ORDER.search(sentence) or re.search(r"\b[A-Z]{2,}( [A-Z]+){2}", sentence))


def described(cuts: Sequence[str]) -> str:
    return f"removes {plural(len(cuts), 'sentence')} that no check covers"


def claim(state: RunState, samples: Sequence[Sample], cases: Mapping[str, Case], outcome: Outcome) -> Outcome:
    """For a best whose gain is unconfirmed: that it is shorter, and loses at most `max_loss`.

    A gain implies this weaker claim, so testing both leaves the chance of a false one at 2.5%. Only cases count: code
    tests and triggers that the cut cannot touch would dilute a loss.
    """
    before, after = baseline_and_best(state)
    if outcome.verdict != "unconfirmed" or not was_kept(state) or saving(before, after) is None:
        return outcome
    layout, max_loss = Layout.of(state), state.read(SkillTerms).max_loss
    scenarios = [case for case, entry in layout.cases.items() if entry.part == "cases"]
    found = confirmation.compare(state, of_cases(samples, scenarios), cases, metric_of(layout).loss_interval)
    if found is None:
        return outcome
    change, detail = found.interval, found.detail
    doubt = found.objection() or _doubt(change, max_loss, detail["units"]) or _loses_triggers(layout, samples)
    detail["missing"] = len(set(scenarios) & set(layout.ids("heldout"))) - detail["cases"]
    detail["shorter"] = Shorter(
        before=audit_of(before)["chars"],
        after=audit_of(after)["chars"],
        max_loss=max_loss,
        change=Score(score=change.mean, low=change.low, high=change.high),
    )
    held = plural(detail["cases"], "held-out case")
    return replace(
        outcome,
        verdict="unconfirmed" if doubt else "confirmed",
        reason=doubt or f"on {held}, a loss of more than {max(-change.low, 0) * 100:.1f} points is ruled out",
        gain=change.mean,
        low=change.low,
        high=change.high,
        baseline=detail["baseline"]["score"],
        best=detail["best"]["score"],
        notes=[note for note in outcome.notes if "reliably confirm" not in note],
        detail=detail,
    )


def _doubt(change: Interval, max_loss: float, units: int) -> str | None:
    allowed = f"{max_loss * 100:g} points"
    if change.high < 0:
        return f"the best is shorter but worse: {points(change.mean)} on the held-out cases"
    if change.low > -max_loss:
        return None
    fewest = fewest_units(max_loss)
    lack = f"; that takes at least {fewest} held-out cases, and there are {units}" if units < fewest else ""
    return f"the best is shorter, but a loss of more than {allowed} cannot be ruled out{lack}"


def _loses_triggers(layout: Layout, samples: Sequence[Sample]) -> str | None:
    triggers = of_cases(samples, [case for case, entry in layout.cases.items() if entry.part == "triggers"])
    changes = metric_of(layout).differences(of_side(triggers, "best"), of_side(triggers, "candidate"))
    return "the best is shorter, but fails more held-out trigger tests" if sum(changes.values()) < -TIE else None
