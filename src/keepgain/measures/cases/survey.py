"""What a study on cases will cost and what it can show, worked out before any call."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean

from keepgain.cases.case import Case, CaseSet, Split
from keepgain.cases.splits import Splits, WantedSizes
from keepgain.errors import InputError
from keepgain.measures import cost
from keepgain.measures.cases.claims import COMFORTABLE
from keepgain.measures.cases.layout import CaseEntry, Layout
from keepgain.measures.cases.parts import Grader, Target
from keepgain.measures.cases.rule import Effort
from keepgain.measures.cost import KEPT_BASIS, Cost
from keepgain.referee.cases import FEWEST
from keepgain.study.schema import Budget, Study
from keepgain.wording import clip, dollars, plural

Rows = list[tuple[str, str]]

_NAMES: dict[Split, str] = {"development": "development", "validation": "validation", "heldout": "held-out"}
_USUAL_SHARE = 4
"""A worst-case price assumes the longest prompt and answer. A usual call is taken to cost this many times less."""


@dataclass(frozen=True)
class CasePrices:
    target: Target
    grader: Grader
    room: int
    """The characters by which the editable text may grow."""

    def of(self, case: Case) -> Cost:
        """Of one answer and its grading."""
        return self.target.cost(case, self.room) + self.grader.cost(case)


@dataclass(frozen=True)
class Bill:
    """The answers that a run buys, each given as its case."""

    prices: Mapping[str, Cost]
    baseline: list[str]
    experiment: Effort
    confirmation: list[str]
    calibration: Cost = field(default_factory=Cost)
    """Of checking the grader, which goes with the baseline."""
    overrun: float = 1.0
    """As `Target.overrun`."""
    follow_up: Effort = field(default_factory=lambda: Effort(0, []))
    """Of `Measure.follow_up`, which goes with the confirmation."""

    def of(self, answers: Iterable[str]) -> Cost:
        return sum((self.prices[case] for case in answers), Cost())

    def of_confirming(self) -> Cost:
        more = self.follow_up
        return self.of(self.confirmation) + self.of(more.worst).times(more.usual / max(len(more.worst), 1), 1)

    def reserve(self, essential: Iterable[str]) -> Cost:
        """What the confirmation is given: the worst case of these answers, and the likely cost of the rest."""
        first, whole = self.of(essential), self.of_confirming()
        usd = None if first.worst is None else first.worst + (whole.likely or 0.0) - (first.likely or 0.0)
        return Cost(worst=usd, calls=first.calls + whole.likely_calls - first.likely_calls)

    def require_affordable(self, budget: Budget, reserve: Cost, layout: Layout) -> None:
        """Refuse a ceiling that the baseline and the confirmation use up, since no experiment could be measured."""
        baseline, held = self.of(self.baseline), len(layout.ids("heldout"))
        experiment = self.of(self.experiment.worst)
        smaller = f"or use fewer cases with `heldout` (now {held:,}), `validation` and `development` in [measure]"
        fixed = baseline.likely_calls + reserve.calls
        if budget.calls is not None and reserve.calls and budget.calls <= fixed:
            raise InputError(
                f"`budget.calls` is {budget.calls:,}, which leaves none for an experiment: the baseline takes "
                f"{baseline.likely_calls:,.0f} and the confirmation {reserve.calls:,.0f}. Raise it to at least "
                f"{fixed + experiment.likely_calls:,.0f}, {smaller}."
            )
        if budget.usd is not None and reserve.worst and budget.usd <= reserve.worst:
            enough = reserve.worst + ((baseline + experiment).worst or 0.0)
            raise InputError(
                f"`budget.usd` is {dollars(budget.usd)}, which leaves nothing for an experiment: the confirmation can "
                f"cost {dollars(reserve.worst)}. Raise it to {dollars(enough)}, lower the model's `max_output_tokens`, "
                f"{smaller}."
            )

    def describe(self, study: Study, proposal: Cost, reserve: Cost) -> tuple[Rows, list[str]]:
        """The plan's rows on calls and dollars, and their warnings."""
        baseline = self.of(self.baseline) + self.calibration
        confirmation, budget = self.of_confirming(), study.budget
        trials = 2 if study.referee.ablate else 1  # each keep is tried again, as the best without it
        each = self.of(self.experiment.worst).times(self.experiment.usual / len(self.experiment.worst), trials)
        once = baseline + confirmation
        if not (once + each + proposal).calls:
            return [], []
        limits = [] if budget.calls is None else [float(budget.calls)]
        if budget.experiments:
            answering = self.overrun * (once.calls + each.calls * budget.experiments)
            limits.append(answering + proposal.calls * budget.experiments)
        calls = f"{min(limits):,.0f} at worst" if limits else "no limit"
        calls += (
            f" (about {baseline.likely_calls:,.0f} for the baseline, {(each + proposal).likely_calls:,.0f} an "
            f"experiment and {confirmation.likely_calls:,.0f} to confirm)"
        )
        each = replace(each, basis=each.basis and f"{each.basis}; {KEPT_BASIS}")
        if self.overrun > 1 and once.worst:  # only `budget.usd` limits what a program may send
            once = replace(once, worst=math.inf)
        rows, warnings = cost.describe(budget, once, each, proposal, reserve.worst or 0.0)
        needed = reserve.calls + (baseline + each + proposal).likely_calls
        if budget.calls is not None and budget.calls < needed:
            warnings.append(
                f"`budget.calls` is {budget.calls:,}, of which {reserve.calls:,.0f} are held back to confirm. "
                f"The run will probably stop before its first verdict. Raise the cap to at least {needed:,.0f}."
            )
        return [("Calls", calls), *rows], warnings


def within_budget(wanted: WantedSizes, budget: Budget, cases: CaseSet, prices: CasePrices, repeats: int) -> WantedSizes:
    """The sizes, with how many answers the budget affords."""
    sample = [prices.of(case).times(repeats) for case in sorted(cases.cases, key=lambda case: case.id)[:100]]
    answers, reserve = [], None
    calls = fmean(price.likely_calls for price in sample) if sample else 0
    if budget.calls is not None and calls:
        answers.append(int(budget.calls / calls))
    usd = sum(sample, Cost()).worst
    if budget.usd is not None and usd:
        answers.append(int(_USUAL_SHARE * budget.usd * len(sample) / usd))
        reserve = int(budget.usd * len(sample) / usd / 2)
    return replace(wanted, answers=min(answers, default=None), reserve=reserve, experiments=budget.experiments)


def require_enough(splits: Splits, how_to_add: str, *, claims: bool = True) -> None:
    """Refuse cases that are too few to search on, or to hold any out for a run that `claims`."""
    none_held = claims and not splits.units["heldout"]
    if none_held or not splits.units["development"]:
        lacking = "hold out" if none_held else "develop on"
        raise InputError(
            f"The cases form {plural(splits.total, 'independent unit')}, which leaves none to {lacking}: too few to "
            f"confirm any gain. Add cases {how_to_add}: at least {2 * FEWEST}, and better {2 * COMFORTABLE}. "
            "If there are many rows, check `group`, `source`, `split` and the sizes in [measure]."
        )


def entries(splits: Splits) -> dict[str, CaseEntry]:
    found = {}
    for split, units in splits.units.items():
        for unit in units:
            for case in unit.cases:
                shown = clip(case.input, 120) if split == "development" else ""
                found[case.id] = CaseEntry(split, unit.id, case.must_have, shown, guarded=case.guarded)
    return found


def rows(splits: Splits, cases: CaseSet, layout: Layout, confirmable: str) -> Rows:
    parts = []
    for split, name in _NAMES.items():
        if ids := layout.ids(split):
            units = len({layout.unit_of[case] for case in ids})
            parts.append(f"{len(ids):,} {name}" + (f" in {plural(units, 'group')}" if len(ids) > units else ""))
    if splits.saved:
        parts.append(f"{splits.saved:,} saved for later runs")
    whole = f"{len(cases.cases):,}" + (f" with {len(layout.labels)} labels" if layout.labels else "")
    return [
        ("Cases", f"{whole}: {', '.join(parts)}"),
        ("Confirmable", confirmable),
        ("Size cap", f"{layout.max_chars:,} characters"),
    ]
