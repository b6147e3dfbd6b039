"""The confirmation on held-out cases, and what the owner is told of it."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from keepgain.cases.case import Case
from keepgain.measures.cases import must_have
from keepgain.measures.cases.layout import TIE, Layout, lost_answers, of_side, points, scores
from keepgain.referee.cases import FEWEST, Interval, gain_interval, likely_gain, score_interval, unit_means
from keepgain.store.details import LabelScores, MovedCase, OutcomeDetail, Score
from keepgain.store.records import Draw, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.wording import clip, plural, some

_SIDES = ("best", "candidate")
NO_LABEL = "(no label)"
"""The confusion matrix's column for answers outside the label set."""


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


def conclude(state: RunState, samples: Sequence[Sample], cases: Mapping[str, Case]) -> Outcome:
    """The outcome, from the samples of the baseline (side `best`) and of the best (side `candidate`)."""
    layout = Layout.of(state)
    if state.best == state.baseline:
        return _unchanged(state, layout)
    old, new = of_side(samples, "best"), of_side(samples, "candidate")
    heldout = layout.ids("heldout")
    before, after = scores(old, heldout), scores(new, heldout)
    paired = [case for case in heldout if case in before and case in after]
    if not paired:
        return Outcome("unconfirmed", "no held-out case got an answer from both versions")
    differences = unit_means({case: after[case] - before[case] for case in paired}, layout.unit_of)
    interval = gain_interval(list(differences.values()))
    lost = {case for each in _SIDES for case, _ in lost_answers(state.confirmation_unscored, each)}
    unanswered = scores(old, layout.must_haves).keys() - scores(new, layout.must_haves).keys() - lost
    broken = sorted(unanswered | {case for case, _ in must_have.broken(layout, old, new)})
    detail = _tables(layout, paired, {"baseline": old, "best": new})
    detail |= {
        "on": "heldout",
        "missing": len(heldout) - len(paired),
        "moved": _moved(layout, cases, sorted({*paired, *broken}), old, new),
    }
    withheld = (len(before.keys() - lost) - len(after.keys() - lost)) / len(paired)
    doubt = _doubt(interval, len(differences), broken, withheld)
    return Outcome(
        "unconfirmed" if doubt else "confirmed",
        doubt or f"{points(interval.mean)} on {plural(len(paired), 'held-out case')} that no run had used",
        interval.mean,
        interval.low,
        interval.high,
        detail["baseline"]["score"],
        detail["best"]["score"],
        _notes(detail, interval),
        detail,
    )


def _doubt(interval: Interval, units: int, broken: list[str], withheld: float) -> str | None:
    """Why the gain is not confirmed. `withheld` is the share of cases by which the best answered fewer."""
    if broken:
        return f"the best breaks {plural(len(broken), 'must-have case')}: {some(broken)}"
    if units < FEWEST:
        return f"inconclusive: {plural(units, 'unit')} of evidence cannot confirm any gain; it takes {FEWEST}"
    if interval.high < 0:
        return "the best is worse than the baseline on the held-out cases"
    if interval.low <= 0:
        return "the interval on the held-out cases includes zero"
    if interval.low <= withheld:
        return "the best left more held-out cases unanswered than the baseline, enough to account for the gain"
    return None


def _notes(detail: OutcomeDetail, interval: Interval) -> list[str]:
    notes = []
    if detail["missing"]:
        notes.append(
            f"{plural(detail['missing'], 'held-out case')} lacked an answer from one version, and went unscored."
        )
    if detail["units"] < detail["cases"]:
        notes.append(f"The {detail['cases']} held-out cases are {plural(detail['units'], 'unit')} of evidence.")
    if interval.low <= 0 < interval.mean and (likely := likely_gain(detail["units"])) and interval.mean < likely:
        notes.append(f"This many cases reliably confirm only gains of {likely * 100:.0f} points or more.")
    return notes


def _unchanged(state: RunState, layout: Layout) -> Outcome:
    samples = state.of_best.get(state.baseline, [])
    answered = list(scores(samples, layout.deciding))
    reason = "nothing was kept, so the held-out cases stay fresh"
    if not answered:
        return Outcome("unchanged", reason)
    detail = _tables(layout, answered, {"baseline": samples})
    detail |= {"on": layout.gate, "moved": [], "missing": len(layout.deciding) - len(answered)}
    return Outcome("unchanged", reason, baseline=detail["baseline"]["score"], detail=detail)


def _tables(
    layout: Layout, cases: list[str], sides: Mapping[Literal["baseline", "best"], Sequence[Sample]]
) -> OutcomeDetail:
    """Each version's score on these cases, in all and by label."""
    detail = OutcomeDetail(cases=len(cases), units=len({layout.unit_of[case] for case in cases}), confusion={})
    rows: dict[str, LabelScores] = {}
    for side, samples in sides.items():
        by_case, typical = scores(samples, cases), _typical(samples)
        interval = score_interval(list(unit_means(by_case, layout.unit_of).values()))
        detail[side] = Score(score=interval.mean, low=interval.low, high=interval.high)
        by_label: dict[str, list[str]] = {}
        for case in cases if layout.labels else ():
            by_label.setdefault(typical[case].detail["expected"], []).append(case)
        for label, members in by_label.items():
            row = rows.setdefault(label, LabelScores(label=label, cases=len(members)))
            row[side] = fmean(by_case[case] for case in members)
            answers = (typical[case].detail["answer"] for case in members)
            counts = Counter(answer if answer in layout.labels else NO_LABEL for answer in answers)
            detail["confusion"].setdefault(side, {})[label] = dict(counts)
    detail["labels"] = [rows[label] for label in sorted(rows)]
    return detail


def _typical(samples: Sequence[Sample]) -> dict[str, Sample]:
    """By case, a sample with its most frequent answer."""
    times = Counter((sample.case, sample.detail.get("answer")) for sample in samples)
    ranked = sorted(samples, key=lambda sample: times[sample.case, sample.detail.get("answer")])
    return {sample.case or "": sample for sample in ranked}


def _moved(
    layout: Layout, cases: Mapping[str, Case], ids: list[str], old: Sequence[Sample], new: Sequence[Sample]
) -> list[MovedCase]:
    before, after = scores(old), scores(new)
    said_before, said_after = _typical(old), _typical(new)
    moved: list[MovedCase] = [
        {
            "id": case,
            "input": clip(cases[case].input, 2_000) if case in cases else "",
            "expected": said_before[case].detail.get("expected", ""),
            "before": said_before[case].detail.get("answer", ""),
            "after": said_after[case].detail.get("answer", ""),
            "baseline": before[case],
            "best": after[case],
            "must_have": layout.cases[case].must_have,
        }
        for case in ids
        if case in after and abs(after[case] - before[case]) > TIE
    ]
    return sorted(moved, key=lambda row: (row["best"] - row["baseline"], not row["must_have"], row["id"]))
