"""What a case study will cost and what it can show, worked out before any call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean

from keepgain.cases.case import Case, CaseSet, Split, clip
from keepgain.cases.splits import Splits, Wishes
from keepgain.errors import Blocked, InputError
from keepgain.measures import cost
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import MUST_HAVE_ANSWERS, Layout
from keepgain.measures.cases.outcome import confirmation_pairs
from keepgain.measures.cases.race import PROBE, round_size
from keepgain.measures.cost import KEPT_BASIS, KEPT_SHARE, Cost, Measuring, Proposing
from keepgain.referee.cases import FEWEST, likely_gain, smallest_gain
from keepgain.store.files import Json
from keepgain.study.schema import Budget
from keepgain.wording import plural

_NAMES: dict[Split, str] = {"development": "development", "validation": "validation", "heldout": "held-out"}
_COMFORTABLE = 100
_RACE_SHARE = 4
"""A usual race asks this many times fewer cases than the deciding split has."""
_USUAL_SHARE = 4
"""A worst-case price assumes the longest prompt and answer. A usual call is taken to cost this many times less."""


@dataclass(frozen=True)
class Terms:
    """What one answer takes, and the limits that the study sets."""

    max_chars: int
    metric: str = "score"
    repeats: int = 1
    concurrency: int = 1
    calls: int = 1
    """Paid calls per answer, at most."""
    usd: Callable[[Case], float] | None = None
    """The worst-case price of one answer; None if unknown."""
    likely_usd: float | None = 0.0
    """The likely price of one answer."""
    basis: str = ""
    """What that assumes, in words."""
    proposing: Proposing = field(default_factory=Proposing)
    ablate: bool = False
    """Each keep has a second trial, of the best without it, beyond the budget's experiments."""
    wishes: Wishes = field(default_factory=Wishes)
    rows: list[tuple[str, str]] = field(default_factory=list)
    setup: Json = field(default_factory=dict)


def wishes(terms: Terms, budget: Budget, cases: CaseSet) -> Wishes:
    answers, reserve = [], None
    if budget.calls is not None and terms.calls:
        answers.append(budget.calls // (terms.calls * terms.repeats))
    if budget.usd is not None and terms.usd:
        sample = sorted(cases.cases, key=lambda case: case.id)[:100]
        if price := fmean(map(terms.usd, sample)) * terms.repeats:
            answers.append(int(_USUAL_SHARE * budget.usd / price))
            reserve = int(budget.usd / price / 2)
    return replace(terms.wishes, answers=min(answers, default=None), reserve=reserve, experiments=budget.experiments)


def require_enough(splits: Splits, wanted: int | None) -> None:
    held = len(splits.units["heldout"])
    fresh = held + splits.saved
    needed = wanted or FEWEST
    if splits.used and fresh < needed:
        more = f", and {_COMFORTABLE} would confirm a gain of {_points(likely_gain(_COMFORTABLE))}"
        raise Blocked(
            f"Earlier runs have used {splits.used:,} of the {splits.total:,} cases, which leaves {fresh} fresh to hold "
            f"out. Add at least {needed - fresh} more to the case file{'' if wanted else more}. A used case stays "
            "used under any name or order, and a group counts as one case."
        )
    if not held or not splits.units["development"]:
        lacking = "hold out" if not held else "develop on"
        raise InputError(
            f"The cases form {plural(splits.total, 'independent unit')}, which leaves none to {lacking}: too few to "
            f"confirm any gain. Add cases, at least {2 * FEWEST} and better {2 * _COMFORTABLE}. "
            "If there are many rows, check `group`, `source`, `split` and the sizes in [measure]."
        )


def survey(splits: Splits, cases: CaseSet, terms: Terms, budget: Budget) -> Survey:
    layout = Layout(_entries(splits), terms.repeats, terms.concurrency)
    by_id = {case.id: case for units in splits.units.values() for unit in units for case in unit.cases}
    prices = {name: terms.usd(case) for name, case in by_id.items()} if terms.usd else None
    confirm = [case for case, _ in confirmation_pairs(layout)] * 2
    held = len(splits.units["heldout"])
    setup = {
        "rule": "paired",
        "metric": terms.metric,
        "direction": "higher",
        "unit": "",
        "relative": False,
        "points": True,
        "min_gain": None,
        "labels": cases.labels,
        "cases": layout.cases,
        "repeats": terms.repeats,
        "concurrency": terms.concurrency,
        "max_chars": terms.max_chars,
        "confirm_calls": len(confirm) * terms.calls,
        "confirm_usd": None if prices is None else sum(prices[case] for case in confirm),
    }
    cost_rows, cost_warnings = _cost(layout, terms, budget, confirm, prices)
    rows = [
        *terms.rows,
        ("Cases", _sizes(splits, cases)),
        ("Keep rule", f"a standard error ahead on the {layout.gate} cases, in pairs; hopeless candidates stop early"),
        ("Confirmable", _power(held)),
        ("Size cap", f"{terms.max_chars:,} characters"),
        *cost_rows,
    ]
    gaming = [
        ("Fit the cases that it sees", "the gain is confirmed on held-out cases, once"),
        ("Paste cases into the text", "quoting an unseen case is refused; a quoted development case does not count"),
        ("Grow without end", "the size cap"),
    ]
    warnings = [*cases.warnings, *splits.warnings, *_warnings(splits, layout), *cost_warnings]
    return Survey(setup | terms.setup, rows, gaming, warnings)


def _entries(splits: Splits) -> dict[str, Json]:
    entries: dict[str, Json] = {}
    for split, units in splits.units.items():
        for unit in units:
            for case in unit.cases:
                entry = entries[case.id] = {"split": split, "unit": unit.id}
                if case.must_have:
                    entry["must_have"] = True
                if split == "development":
                    entry["input"] = clip(case.input, 120)
    return entries


def _sizes(splits: Splits, cases: CaseSet) -> str:
    parts = []
    for split, units in splits.units.items():
        rows = sum(len(unit.cases) for unit in units)
        if units:
            parts.append(
                f"{rows:,} {_NAMES[split]}" + (f" in {plural(len(units), 'group')}" if rows > len(units) else "")
            )
    if splits.saved:
        parts.append(f"{splits.saved:,} saved for later runs")
    whole = f"{len(cases.cases):,}" + (f" with {len(cases.labels)} labels" if cases.labels else "")
    return f"{whole}: {', '.join(parts)}"


def _points(gain: float | None) -> str:
    return f"{(gain or 1) * 100:.3g} points"


def _power(units: int) -> str:
    smallest, likely = smallest_gain(units), likely_gain(units)
    if smallest is None:
        return f"no gain at all, with {plural(units, 'held-out unit')}"
    usually = f"; {_points(max(likely, smallest))} are confirmed four times in five" if likely else ""
    return f"the smallest gain is {_points(smallest)}, if nothing breaks{usually}"


def _warnings(splits: Splits, layout: Layout) -> list[str]:
    held = len(splits.units["heldout"])
    if held < FEWEST:
        return [
            f"Too few cases: {plural(held, 'held-out unit')} cannot confirm any gain, however large. It takes "
            f"{FEWEST}, and repeats or cases of one group add none. The run would end unconfirmed."
        ]
    if (likely := likely_gain(held) or 1) > 0.2:
        return [f"With {held} held-out units, a real gain under {_points(likely)} will often end unconfirmed."]
    return []


def _cost(
    layout: Layout, terms: Terms, budget: Budget, confirm: list[str], prices: Mapping[str, float] | None
) -> tuple[list[tuple[str, str]], list[str]]:
    """The rows on calls and dollars, and their warnings.

    At worst every candidate runs the whole race, is kept, and is then measured afresh.
    """
    proposing = terms.proposing
    if not (terms.calls or proposing.calls):
        return [], []
    best = layout.searched * terms.repeats
    dearest = sorted(layout.ids("development"), key=lambda case: -(prices or {}).get(case, 0))
    raced = {*layout.deciding, *(set(layout.must_haves) & set(layout.searched))}
    probe = dearest[:PROBE] if layout.gate == "validation" else []
    rechecks = layout.must_haves * 2 * (MUST_HAVE_ANSWERS - 1)
    fixed, each = best + confirm, [*raced, *probe] * terms.repeats + rechecks + best
    each *= 2 if terms.ablate else 1
    calls = total(len(fixed) * terms.calls, len(each) * terms.calls + proposing.calls, budget, budget.calls)
    race = min(max(len(layout.deciding) // _RACE_SHARE, round_size(terms.concurrency)), len(layout.deciding))
    usual = (len(probe) + race) * terms.repeats
    parts = (
        f"{len(best) * terms.calls:,} for the baseline and after each keep, about {usual * terms.calls:,} a candidate, "
        f"{len(confirm) * terms.calls:,} to confirm"
        if terms.calls
        else f"{proposing.calls} for each proposal"
    )

    def priced(likely_answers: float, worst_answers: list[str]) -> Cost:
        worst = None if prices is None else sum(prices[case] for case in worst_answers)
        return Cost(terms.likely_usd and terms.likely_usd * likely_answers, worst)

    after_a_keep = len(best) + (usual if terms.ablate else 0)
    measuring = Measuring(
        once=priced(len(fixed), fixed),
        each=priced(usual + KEPT_SHARE * after_a_keep, each),
        reserve=priced(0, confirm).worst or 0.0,
        basis=terms.basis and f"{terms.basis}; {KEPT_BASIS}",
    )
    rows, warnings = cost.describe(budget, measuring, proposing)
    return [("Calls", f"{'no limit' if calls is None else f'{calls:,.0f} at worst'} ({parts})"), *rows], warnings


def total(once: float, each: float, budget: Budget, ceiling: float | None) -> float | None:
    """For the budget's experiments, and at most the ceiling; None if nothing limits it."""
    planned = once + each * budget.experiments if budget.experiments or not each else None
    return min((limit for limit in (planned, ceiling) if limit is not None), default=None)
