"""The confirmation on held-out cases, and what the owner is told of it."""

import random
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from keepgain.cases.case import Case
from keepgain.measures.cases import looks, must_have
from keepgain.measures.cases.caveats import add_caveats, beaten_by_constant
from keepgain.measures.cases.layout import Layout, as_wrong, lost_answers, of_cases, of_side, points, scores
from keepgain.measures.cases.metric import metric_of
from keepgain.measures.cases.tables import moved_cases, score_tables
from keepgain.referee.cases import FEWEST, Interval, likely_gain
from keepgain.referee.looks import best_goes_first, is_hopeless
from keepgain.store.details import OutcomeDetail
from keepgain.store.records import Draw, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.wording import plural, some

_SIDES = ("best", "candidate")


def pairs(layout: Layout, repeated: Sequence[str] = ()) -> list[tuple[str, int]]:
    """The cases and repeats that both versions answer.

    Must-haves get enough answers for a majority: the search's too, and the cases that are to be `repeated`.
    """
    if not layout.ids("heldout"):
        return []
    times = dict.fromkeys(layout.ids("heldout"), layout.repeats)
    times |= dict.fromkeys([*layout.must_haves, *repeated], max(layout.repeats, must_have.ANSWERS))
    return [(case, repeat) for case in sorted(times) for repeat in range(times[case])]


def plan(state: RunState, repeated: Sequence[str] = ()) -> list[list[Draw]]:
    """The rounds of the confirmation, in random order. No round spans two looks."""
    layout, rng = Layout.of(state), random.Random(f"{state.seed}:confirmation")
    order = pairs(layout, repeated)
    rng.shuffle(order)
    sides, size = [("best", state.baseline), ("candidate", state.best)], max(64, 16 * layout.concurrency)
    rounds = []
    for of_look in _by_look(state, order):
        draws = []
        for index, (case, repeat) in enumerate(of_look):
            if state.terms.rule_version < 3:
                in_order = rng.sample(sides, 2)
            else:
                in_order = sides[::-1] if best_goes_first(state.seed, index) else sides
            draws += [Draw(side, commit, case=case, repeat=repeat) for side, commit in in_order]
        rounds += [draws[start : start + size] for start in range(0, len(draws), size)]
    return rounds


def _by_look(state: RunState, order: Sequence[tuple[str, int]]) -> list[list[tuple[str, int]]]:
    """The pairs that each look adds: those of a random part of the units. The search's must-haves are in the first."""
    layout, early = Layout.of(state), [look.size for look in looks.of_run(state)[:-1]]
    units = layout.units("heldout")
    random.Random(f"{state.seed}:looks").shuffle(units)
    look_of = {unit: bisect_right(early, place) for place, unit in enumerate(units)}
    return [[pair for pair in order if look_of.get(layout.unit_of[pair[0]], 0) == n] for n in range(len(early) + 1)]


def is_settled(state: RunState, samples: Sequence[Sample], outcome: Outcome) -> bool:
    """Whether the `outcome` of an early look is final: it is confirmed, or more cases would hardly make it so."""
    if outcome.verdict == "confirmed" or _broken(state, samples):
        return True
    if outcome.gain is None or outcome.low is None:
        return False
    claims = [(outcome.gain, outcome.low)]
    if cheaper := outcome.detail.get("cheaper"):
        change, allowed = cheaper["change"], cheaper["max_loss"]
        claims.append((change["score"] + allowed, change["low"] + allowed))
    planned, size = looks.of_run(state), len(looks.units_asked(state))
    return any(is_hopeless(planned, size, lead, low) for lead, low in claims)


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
    found = compare(state, samples, cases, metric_of(layout, looks.present_tail(state)).gain_interval)
    if found is None:
        return not_compared(state)
    interval, detail = found.interval, found.detail
    doubt = found.objection() or _doubt(interval)
    if not doubt and state.terms.rule_version < 3 and interval.low <= _withheld(state, samples) / detail["cases"]:
        doubt = "the best left more held-out cases unanswered than the baseline, enough to account for the gain"
    if not doubt and layout.scoring and beaten_by_constant(layout, found.new):
        doubt = "the best is no better than a constant answer"
    notes = list(found.notes)
    likely = None if looks.is_at_early_look(state) else likely_gain(detail["units"], looks.present_tail(state))
    if interval.low <= 0 < interval.mean and likely and interval.mean < likely:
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
    asked = len(looks.cases_asked(state))
    detail |= {"on": "heldout", "missing": asked - len(paired), "moved": moved}
    if spared := len(layout.ids("heldout")) - asked:
        notes.append(
            f"The confirmation ended early, at a planned look, and its interval allows for that. The other {spared:,} "
            "held-out cases stay fresh."
        )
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


def not_compared(state: RunState) -> Outcome:
    """The outcome of a run that kept something, and has no held-out answers to show for it."""
    if Layout.of(state).ids("heldout"):
        return Outcome("unconfirmed", "no held-out case got an answer from both versions")
    return Outcome(
        "unconfirmed",
        "no fresh case was held out, so the run claims nothing",
        notes=["Add fresh cases, and `keepgain promote` confirms the best on them, with no new search."],
        detail=OutcomeDetail(awaits_cases=True),
    )


def unchanged(state: RunState) -> Outcome:
    layout = Layout.of(state)
    samples = of_cases(state.of_best.get(state.baseline, []), layout.deciding)
    reason = "nothing was kept" + (", so the held-out cases stay fresh" if layout.ids("heldout") else "")
    if not samples:
        return Outcome("unchanged", reason)
    detail = score_tables(layout, {"baseline": samples})
    detail |= {"on": layout.gate, "moved": [], "missing": len(layout.deciding) - detail["cases"]}
    return Outcome("unchanged", reason, baseline=detail["baseline"]["score"], detail=detail)
