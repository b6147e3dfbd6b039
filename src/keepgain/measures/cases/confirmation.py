"""The confirmation on held-out cases, and what the owner is told of it."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from keepgain.cases.case import Case
from keepgain.measures.cases import must_have
from keepgain.measures.cases.caveats import add_caveats, beaten_by_constant
from keepgain.measures.cases.layout import Layout, as_wrong, lost_answers, of_cases, of_side, points, scores
from keepgain.measures.cases.metric import metric_of
from keepgain.measures.cases.tables import moved_cases, score_tables
from keepgain.referee.cases import FEWEST, Interval, likely_gain
from keepgain.store.details import OutcomeDetail
from keepgain.store.records import Draw, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.wording import plural, some

_SIDES = ("best", "candidate")
NOT_COMPARED = "no held-out case got an answer from both versions"


def pairs(layout: Layout, repeated: Sequence[str] = ()) -> list[tuple[str, int]]:
    """The cases and repeats that both versions answer.

    Must-haves get enough answers for a majority: the search's too, and the cases that are to be `repeated`.
    """
    times = dict.fromkeys(layout.ids("heldout"), layout.repeats)
    times |= dict.fromkeys([*layout.must_haves, *repeated], max(layout.repeats, must_have.ANSWERS))
    return [(case, repeat) for case in sorted(times) for repeat in range(times[case])]


def plan(state: RunState, repeated: Sequence[str] = ()) -> list[list[Draw]]:
    """The rounds of the confirmation, in random order."""
    layout, rng = Layout.of(state), random.Random(f"{state.seed}:confirmation")
    order = pairs(layout, repeated)
    rng.shuffle(order)
    draws = []
    for case, repeat in order:
        sides = [("best", state.baseline), ("candidate", state.best)]
        draws += [Draw(side, commit, case=case, repeat=repeat) for side, commit in rng.sample(sides, 2)]
    size = max(64, 16 * layout.concurrency)
    return [draws[start : start + size] for start in range(0, len(draws), size)]


@dataclass(frozen=True)
class Comparison:
    """The baseline and the best on the held-out cases that count for both."""

    old: list[Sample]
    new: list[Sample]
    interval: Interval
    detail: OutcomeDetail
    broken: list[str]
    """The must-have cases that the best breaks."""
    notes: list[str]

    def objection(self) -> str | None:
        """Why nothing can be claimed, whatever the interval."""
        if self.broken:
            return f"the best breaks {plural(len(self.broken), 'must-have case')}: {some(self.broken)}"
        if (units := self.detail["units"]) < FEWEST:
            return f"inconclusive: {plural(units, 'unit')} of evidence cannot confirm any gain; it takes {FEWEST}"
        return None


def conclude(state: RunState, samples: Sequence[Sample], cases: Mapping[str, Case]) -> Outcome:
    """The outcome, from the samples of the baseline (side `best`) and of the best (side `candidate`)."""
    layout = Layout.of(state)
    if state.best == state.baseline:
        return unchanged(state)
    found = compare(state, samples, cases, metric_of(layout).gain_interval)
    if found is None:
        return Outcome("unconfirmed", NOT_COMPARED)
    interval, detail = found.interval, found.detail
    doubt = found.objection() or _doubt(interval)
    if not doubt and state.terms.rule_version < 3 and interval.low <= _withheld(state, samples) / detail["cases"]:
        doubt = "the best left more held-out cases unanswered than the baseline, enough to account for the gain"
    if not doubt and layout.scoring and beaten_by_constant(layout, found.new):
        doubt = "the best is no better than a constant answer"
    notes = list(found.notes)
    if interval.low <= 0 < interval.mean and (likely := likely_gain(detail["units"])) and interval.mean < likely:
        notes.append(f"This many cases reliably confirm only gains of {likely * 100:.0f} points or more.")
    return Outcome(
        "unconfirmed" if doubt else "confirmed",
        doubt or f"{points(interval.mean)} on {plural(detail['cases'], 'held-out case')} that no run had used",
        interval.mean,
        interval.low,
        interval.high,
        detail["baseline"]["score"],
        detail["best"]["score"],
        notes,
        detail,
    )


def compare(
    state: RunState,
    samples: Sequence[Sample],
    cases: Mapping[str, Case],
    interval_of: Callable[[Sequence[Sample], Sequence[Sample]], Interval],
) -> Comparison | None:
    """None if no held-out case got an answer from both versions.

    Leaving out an unusable answer can flatter the best, and so can counting it as wrong. Both are worked out, and the
    one that claims less stands.
    """
    layout = Layout.of(state)
    old, new = _paired(layout, samples)
    if not old:
        return None
    interval, notes = interval_of(old, new), []
    unusable = as_wrong(state.confirmation_unscored, samples) if state.terms.rule_version >= 3 else []
    if unusable:
        every = _paired(layout, [*samples, *unusable])
        if (cautious := interval_of(*every)).low < interval.low:
            (old, new), interval = every, cautious
            counts = [len(of_side(unusable, side)) for side in _SIDES]
            notes.append(
                f"Unusable answers count as wrong: the baseline gave {counts[0]}, and the best {counts[1]}. Leaving "
                "them out would flatter the best."
            )
    paired = sorted({sample.case or "" for sample in old})
    broken = _broken(state, samples)
    detail = score_tables(layout, {"baseline": old, "best": new})
    guarded = of_cases(samples, set(broken) - set(paired))
    moved = moved_cases(layout, cases, [*old, *of_side(guarded, "best")], [*new, *of_side(guarded, "candidate")])
    detail |= {"on": "heldout", "missing": len(layout.ids("heldout")) - len(paired), "moved": moved}
    if missing := detail["missing"]:
        notes.append(f"{plural(missing, 'held-out case')} lacked an answer from one version, and went unscored.")
    if detail["units"] < detail["cases"]:
        notes.append(f"The {detail['cases']} held-out cases are {plural(detail['units'], 'unit')} of evidence.")
    caveats = add_caveats(layout, new, detail) if state.terms.rule_version >= 3 else []
    return Comparison(old, new, interval, detail, broken, caveats + notes)


def _paired(layout: Layout, samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Each version's samples of the held-out cases that both have."""
    old, new = (of_cases(of_side(samples, side), layout.ids("heldout")) for side in _SIDES)
    both = scores(old).keys() & scores(new).keys()
    return of_cases(old, both), of_cases(new, both)


def _lost(state: RunState) -> set[str]:
    return {case for side in _SIDES for case, _ in lost_answers(state.confirmation_unscored, side)}


def _broken(state: RunState, samples: Sequence[Sample]) -> list[str]:
    layout = Layout.of(state)
    old, new = of_side(samples, "best"), of_side(samples, "candidate")
    unanswered = scores(old, layout.must_haves).keys() - scores(new, layout.must_haves).keys() - _lost(state)
    return sorted(unanswered | {case for case, _ in must_have.broken(layout, old, new)})


def _withheld(state: RunState, samples: Sequence[Sample]) -> int:
    """How many fewer held-out cases the best answered than the baseline, by its own fault."""
    heldout = Layout.of(state).ids("heldout")
    before, after = (scores(of_side(samples, side), heldout).keys() - _lost(state) for side in _SIDES)
    return len(before) - len(after)


def _doubt(interval: Interval) -> str | None:
    if interval.high < 0:
        return "the best is worse than the baseline on the held-out cases"
    if interval.low <= 0:
        return "the interval on the held-out cases includes zero"
    return None


def unchanged(state: RunState) -> Outcome:
    layout = Layout.of(state)
    samples = of_cases(state.of_best.get(state.baseline, []), layout.deciding)
    reason = "nothing was kept, so the held-out cases stay fresh"
    if not samples:
        return Outcome("unchanged", reason)
    detail = score_tables(layout, {"baseline": samples})
    detail |= {"on": layout.gate, "moved": [], "missing": len(layout.deciding) - detail["cases"]}
    return Outcome("unchanged", reason, baseline=detail["baseline"]["score"], detail=detail)
