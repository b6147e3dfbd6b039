"""A prompt or a program, judged by what its answers cost."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from keepgain.cases.case import Case
from keepgain.cases.splits import WantedSizes
from keepgain.errors import InputError
from keepgain.guards.base import Candidate, Guard
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import Layout, points
from keepgain.measures.cases.metric import metric_of
from keepgain.measures.cases.parts import Context, Target
from keepgain.models import connect
from keepgain.presets.cheaper import outcome, turns
from keepgain.presets.cheaper.choice import Choices
from keepgain.presets.cheaper.evidence import CostTerms, answers_of, case_costs
from keepgain.presets.cheaper.rule import CheaperRule
from keepgain.presets.cheaper.target import ChosenTarget
from keepgain.presets.prompt import PromptPreset
from keepgain.referee.no_worse import fewest_units, likely_loss, likely_units
from keepgain.store.files import Json, sha256
from keepgain.store.records import Draw, Outcome
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.wording import some
from keepgain.workspace.site import Site

_LARGEST_ADVISED_LOSS = 0.2
"""A version that loses more may be no better than a constant answer."""


class CheaperPreset(PromptPreset):
    rule = CheaperRule

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.choices = Choices(site, self.table)
        site.scope.generated.append(self.choices.path)

    def target(self, context: Context) -> Target:
        def target_with(name: str) -> Target:
            variant = "" if name == self.choices.own else f"with-{sha256(name)[:8]}"
            return self.target_of(replace(context, variant=variant), self.table.model_copy(update={"model": name}))

        return ChosenTarget(context, self.choices, target_with)

    def planned_target(self, context: Context) -> Target:
        present = self.choices.of(context.state.baseline)
        return self.target_of(context, self.table.model_copy(update={"model": present}))

    def wanted_sizes(self) -> WantedSizes:
        return replace(super().wanted_sizes(), no_worse=True)

    def check(self, baseline: str, origin: str) -> None:
        super().check(baseline, origin)
        if self.site.study.official:
            raise InputError('`[official]` scores answers, and objective = "cost" counts dollars. Remove one of them.')
        if self.table.cheaper and not self._in_dollars:
            unpriced = [name for name in (self.choices.own, *self.table.cheaper) if not self.choices.usual_price(name)]
            raise InputError(
                f"Models are compared by price, and none is known for {some(unpriced)}. Give each a [models] table "
                "with `usd_per_mtok = { input = ..., output = ... }`; for a model that you host, what it costs you."
            )

    def describe(self, context: Context, layout: Layout, terms: Terms) -> Survey:
        plan, max_loss = super().describe(context, layout, terms), self.table.max_loss
        unit = "dollars per 1,000 cases" if self._in_dollars else "tokens a case"
        setup = plan.setup | CostTerms(max_loss, self._in_dollars).stored()
        setup |= {"rule": "cheaper", "metric": "cost", "unit": unit, "direction": "lower"}
        setup |= {"points": False, "relative": True}
        others = turns.untried_models(replace(context.state, best=context.state.origin), self.choices)
        counted = "at list prices, without caching" if self._in_dollars else "since the model has no price"
        rows = [
            *(row for row in plan.rows if row[0] != "Keep rule"),
            ("Objective", f"fewer {unit}, {counted}; the score may fall by at most {max_loss * 100:g} points"),
            (
                "Models to try",
                ", ".join(map(self.choices.describe, others)) or "none that is cheaper; list some in `cheaper`",
            ),
            ("Keep rule", f"cheaper than the best, and close to the baseline's score on the {layout.gate} cases"),
        ]
        problems = [connect(self.site, name, "target").problem() for name in self.choices.all]
        warnings = dict.fromkeys([*plan.warnings, *filter(None, problems)])
        return Survey(setup, rows, plan.gaming, list(warnings))

    def power(self, layout: Layout) -> tuple[str, list[str]]:
        held = layout.ids("heldout")
        units, loss = len({layout.unit_of[case] for case in held}), f"{self.table.max_loss * 100:g} points"
        cases = {case.id: case for case in self.loaded.cases}
        step = metric_of(layout).step(cases[case].expected for case in held)
        margin = self.table.max_loss / step
        fewest, likely = fewest_units(margin), likely_units(margin)
        row = (
            f"ruling out a loss of {loss} takes {fewest:,} held-out cases if no answer changes, and {likely:,} four "
            "times in five if 3% change each way"
        )
        if units >= likely:
            return row, []
        if units < fewest:
            warning = (
                f"{units:,} held-out cases cannot rule out a loss of {loss}, even if no answer changes: that takes "
                f"{fewest:,}. Only a cheaper version that also scores higher can be confirmed."
            )
        else:
            warning = f"With {units:,} held-out cases, a cheaper version that loses nothing will often end unconfirmed."
        advice = f"To confirm one four times in five, hold out {likely:,} cases"
        if (enough := likely_loss(units)) and enough * step < _LARGEST_ADVISED_LOSS:
            advice += f", or set `max_loss = {math.ceil(round(enough * step * 100, 6)) / 100:g}`"
        return row, [f"{warning} {advice}."]

    def guards(self, state: RunState) -> list[Guard]:
        def names_a_listed_model(candidate: Candidate) -> str | None:
            changed = any(change.path == self.choices.path for change in candidate.changes)
            if changed and self.choices.named_in(candidate.commit) is None:
                return f"{self.choices.path} must hold `model = ` and one of: {', '.join(self.choices.all)}"
            return None

        def of_the_text(candidate: Candidate) -> str | None:
            text = replace(candidate, changes=[each for each in candidate.changes if each.path != self.choices.path])
            return next(filter(None, (guard(text) for guard in guards)), None)

        guards = super().guards(state)
        return [names_a_listed_model, of_the_text]

    def of_best(self, state: RunState) -> list[Draw]:
        if state.origin != state.baseline and state.baseline not in state.of_best:
            layout = Layout.of(state)
            return layout.draws("best", state.baseline, layout.deciding)
        return super().of_best(state)

    def settled(self, state: RunState) -> Json | None:
        costs = case_costs(state.read(CostTerms), answers_of(state, state.origin))
        return state.setup | {"score": fmean(costs.values())} if costs and state.terms.score is None else None

    def perfect(self, state: RunState) -> tuple[str, str] | None:
        """A perfect score is no reason to stop, but a cost that cannot be counted is."""
        if state.origin in state.of_best and not case_costs(state.read(CostTerms), state.of_best[state.origin]):
            return "ungraded", "no reply says how many tokens it took, so no cost can be counted"
        return None

    def feedback(self, state: RunState) -> str:
        tuning = turns.tuning(state, self.choices)
        seen = replace(state, best=tuning.commit) if tuning and not state.takes_tries else state
        return f"{self.aim(state)}\n\n{super().feedback(seen)}"

    def aim(self, state: RunState) -> str:
        """What this turn's edit should do."""
        loss = f"{state.read(CostTerms).max_loss * 100:g} points"
        if not state.takes_tries and (tuning := turns.tuning(state, self.choices)):
            return (
                f"The cheaper model {self.choices.describe(tuning.model)} now answers, and scores "
                f"{points(tuning.change)} against the baseline. It may lose at most {loss}. Raise its score with a "
                "short edit: tell it what its failures below show that it lacks."
            )
        dearer = " Output tokens cost several times as much as input." if state.read(CostTerms).in_dollars else ""
        aim = (
            f"Cut the tokens that a case takes, and lose at most {loss} of the score. Remove what the model does not "
            f"need, say the rest more briefly, and ask for no longer an answer than is read.{dearer} Keep every rule "
            "that protects users, even if no case tests it."
        )
        if state.takes_tries and len(self.choices.all) > 1:
            names = ", ".join(self.choices.all)
            aim += f' To change the model, write `model = "<name>"` in {self.choices.path}, with one of: {names}.'
        return aim

    def outcome(self, state: RunState, cases: Mapping[str, Case]) -> Outcome:
        return outcome.conclude(state, self.evidence(state), cases, self.choices)

    def review(self, state: RunState, outcome: Outcome) -> Outcome:
        self.grading.review(state, outcome)
        return outcome

    @cached_property
    def _in_dollars(self) -> bool:
        return all(self.choices.usual_price(name) for name in self.choices.all)
