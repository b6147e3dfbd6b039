"""The kit's rule: in each split, no answer regresses and at least two cases improve."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from keepgain.measures.cases.layout import Layout, matched, of_side, scores
from keepgain.measures.cases.rule import Effort, Rule, Steps
from keepgain.presets.kit.folder import SPLITS
from keepgain.referee.cases import gain_interval, unit_means
from keepgain.store.files import Json
from keepgain.store.records import Decision, Draw, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Record

ELIGIBLE = "eligible_for_owner_review"
KEPT = "the screen makes it eligible for review"
CASES_TO_IMPROVE = 2
SIDES = {"best": "baseline", "candidate": "candidate"}
"""Each side's name in the kit's files."""


@dataclass(frozen=True)
class KitTerms(Record):
    rows: list[Json] = field(default_factory=list)
    """The cases in the order of their file, which is that of the calls and of the result."""


class Screen(Rule):
    @staticmethod
    def effort(layout: Layout) -> Effort:
        answers = (layout.ids("development") + 2 * layout.ids("heldout")) * layout.repeats
        return Effort(len(answers), answers)

    def steps(self) -> Steps[Decision]:
        state, layout = self.state, self.layout
        self.before = list(state.of_best.get(state.baseline, []))
        for side, split in (("candidate", "development"), ("best", "heldout"), ("candidate", "heldout")):
            commit = state.baseline if side == "best" else self.commits[side]
            yield from self.ask(draws(state, side, commit, split))
        samples = self.before + self.after
        reason = objection(comparison(state, samples)["movements"], len(layout.cases) * layout.repeats)
        decision = Decision("discard", f"the screen holds: {reason}") if reason else Decision("keep", KEPT)
        before, after = (
            unit_means(scores(of_side(matched(samples), side), layout.deciding), layout.unit_of) for side in SIDES
        )
        if not before:
            return decision
        gain = gain_interval([after[unit] - before[unit] for unit in before])
        return replace(decision, score=fmean(after.values()), gain=gain.mean, low=gain.low, high=gain.high)


def draws(state: RunState, side: str, commit: str, split: str) -> list[Draw]:
    cases = [row["id"] for row in state.read(KitTerms).rows if row["split"] == split]
    return Layout.of(state).draws(side, commit, cases)


def answers_of(state: RunState, samples: Sequence[Sample], side: str) -> list[Json]:
    """One side's answers, as a result lists them."""
    return [
        {
            "id": sample.case,
            "split": Layout.of(state).cases[sample.case or ""].split,
            "repetition": sample.repeat,
            "pass": sample.value == 1,
            "expected": sample.detail["expected"],
            "observed": sample.detail["answer"],
            "provider": sample.detail["provider"],
        }
        for sample in of_side(samples, side)
    ]


def comparison(state: RunState, samples: Sequence[Sample]) -> Json:
    layout = Layout.of(state)
    baseline, candidate = (answers_of(state, samples, side) for side in SIDES)
    return compare(baseline, candidate, len(layout.cases) * layout.repeats)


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
