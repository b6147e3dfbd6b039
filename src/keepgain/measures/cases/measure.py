"""The one measure of cases. A preset is a subclass that names its cases, target, grader, rule, guards and exports."""

import math
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import final

from keepgain.cases.case import Case, CaseSet
from keepgain.cases.exposure import RECORD, Exposure
from keepgain.cases.splits import Splits, WantedSizes, divide, for_a_confirmation
from keepgain.errors import Blocked, InputError
from keepgain.guards.base import Guard
from keepgain.guards.leak import leak_guard
from keepgain.guards.size import default_cap, shrinkage
from keepgain.measures import cost
from keepgain.measures.base import Bench, Measure, Survey
from keepgain.measures.cases import claims, confirmation, exposure, halving, looks, near_zero, survey
from keepgain.measures.cases.bench import CaseBench
from keepgain.measures.cases.development import Development
from keepgain.measures.cases.layout import TIE, CaseEntry, Layout, scores
from keepgain.measures.cases.metric import metric_of
from keepgain.measures.cases.parts import Context, Grader, Target
from keepgain.measures.cases.race import Race
from keepgain.measures.cases.reserve import hold_for_confirmation
from keepgain.measures.cases.rule import Effort, Rule
from keepgain.measures.cases.texts import Texts
from keepgain.measures.cases.tournament import Tournament
from keepgain.measures.copies import Copies
from keepgain.measures.unscored import unscored_text
from keepgain.referee.looks import Look
from keepgain.store.records import WRITTEN_OFF, Decision, Draw, Experiment, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.wording import some
from keepgain.workspace.git import GitError
from keepgain.workspace.site import Site

RULE_VERSION = 3
"""Since version 2, every rule drops an idle change in an ablation, and the confirmation repeats must-have checks. Since
version 3, a gain must also hold with unusable answers counted as wrong."""
_FEW = 0.05
"""The share of its cases that a version may leave unanswered, and still be called perfect."""


class CaseMeasure(Measure):
    rule: type[Rule] = Race
    batch: int | None = 0
    """The size of its batches; None for what the budget affords. With 0 it has none, and `rule` judges everything."""
    repeats = 1
    confirms = True
    """False where the rule itself takes the held-out answers."""
    looks_early = True
    """False where one held-out case can veto the best, so that the confirmation must ask them all."""
    needs_answers = True
    expects_answers = False
    """Whether a case's `expected` is an answer as the target should give it, and so can be shown as an example."""
    answers_in_json = False
    """Whether the target gives a label as a JSON object."""
    doubts_zero = False
    """Whether a baseline near zero is pointed out. Where answers are paid for, it also stops the run."""
    scoring = ""
    """As in `Layout`."""
    how_to_add_cases = "to the case file"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.texts = Texts(site)

    # What a preset supplies.

    @abstractmethod
    def source(self) -> Path:
        """The file of the cases. The exposure record lies beside it."""

    @abstractmethod
    def load(self) -> CaseSet:
        """All the cases that a new run may choose from."""

    @abstractmethod
    def target(self, context: Context) -> Target: ...

    @abstractmethod
    def grader(self, context: Context) -> Grader: ...

    @abstractmethod
    def describe(self, context: Context, layout: Layout, terms: Terms) -> Survey:
        """The preset's part of the plan and of the setup, which holds `terms` as the preset completes them."""

    # What a preset may change.

    def check(self, baseline: str, origin: str) -> None:
        """Refuse a study that cannot work."""

    def labels(self) -> list[str]:
        return self.loaded.labels

    def main_file(self) -> str:
        """The editable file that holds the instructions."""
        return self.texts.only_file

    def max_chars(self, baseline: str) -> int:
        return default_cap(self.texts.chars(baseline))

    def wanted_sizes(self) -> WantedSizes:
        return WantedSizes()

    def history(self) -> Exposure:
        """The cases that earlier runs have used."""
        return exposure.history(self.record, self.site.folder)

    def entries(self, splits: Splits) -> dict[str, CaseEntry]:
        """The run's cases as the ledger holds them. Raises if they are too few."""
        if (lack := self._lack_of_fresh_cases(splits)) and self.confirms_only:
            raise Blocked(lack)
        survey.require_enough(splits, self.how_to_add_cases, claims=not lack)
        return survey.entries(splits)

    def cases(self, state: RunState) -> Mapping[str, Case]:
        return self._by_id

    def best_cases(self, layout: Layout) -> list[str]:
        """The cases that each best answers before the next proposal."""
        return layout.searched

    def guarded_cases(self, layout: Layout) -> list[str]:
        """The held-out cases that have must-have checks, which a majority of several answers decides."""
        return [case for case in layout.ids("heldout") if layout.cases[case].guarded]

    def repeated_cases(self, state: RunState, layout: Layout) -> list[str]:
        """The cases that the confirmation's plan repeats."""
        return self.guarded_cases(layout)

    def follow_up_effort(self, layout: Layout) -> Effort:
        return Effort(0, [])

    def proposal_cost(self, context: Context, max_chars: int) -> cost.Cost:
        return cost.of_code_proposal(self.site)

    def power(self, layout: Layout) -> tuple[str, list[str]]:
        return claims.power(layout, self._looks(layout))

    def aim(self, state: RunState) -> str:
        """What this turn's edit should do, if that is not simply to raise the score."""
        return ""

    def new_rule(self, state: RunState, experiment: Experiment) -> Rule:
        if experiment.n in state.batches and not experiment.wins_ties:
            return halving.Halving(state, experiment)
        return self.rule(state, experiment)

    def evidence(self, state: RunState) -> list[Sample]:
        """The samples on which the outcome rests."""
        return [sample for samples in state.confirmation for sample in samples]

    def outcome(self, state: RunState, cases: Mapping[str, Case]) -> Outcome:
        return confirmation.conclude(state, self.evidence(state), cases)

    def review(self, state: RunState, outcome: Outcome) -> Outcome:
        """The outcome, with what the preset has to add or object."""
        return outcome

    def private_files(self) -> list[str]:
        sources = dict.fromkeys(self.site.relative(path) for path in (self.source(), self.source().resolve()))
        return [*sources, *self.own_files()]

    def own_files(self) -> list[str]:
        return [self.site.relative(self.record)]

    def begin(self, state: RunState) -> None:
        exposure.seal(self.record, state, self.cases_of_run(state))
        hold_for_confirmation(self.site, state)

    def end(self, state: RunState) -> None:
        spared: list[Case] = []
        if self.ends_early(state):
            with suppress(InputError):  # without the case file, they count as used
                cases, unasked = self.cases(state), set(Layout.of(state).ids("heldout")) - set(looks.cases_asked(state))
                spared = [cases[case] for case in unasked if case in cases]
        exposure.close(self.record, state, spared)

    def guards(self, state: RunState) -> list[Guard]:
        layout, cases = Layout.of(state), self.cases(state)
        unseen = [cases[case] for case in layout.ids("validation", "heldout")]
        seen = [cases[case] for case in layout.ids("development")]
        return [self.texts.size_cap(layout.max_chars), leak_guard(unseen, seen)]

    def of_best(self, state: RunState) -> list[Draw]:
        # Each case is asked once: an answer that was written off must not be asked for again.
        layout = Layout.of(state)
        cases = self.best_cases(layout)
        first = near_zero.first_cases(state, cases)
        if state.best not in state.of_best:
            return layout.draws("best", state.best, first)
        may_lack_cases = len(first) < len(cases) or state.terms.reuses_answers
        if not may_lack_cases or near_zero.reason_to_stop(state, self.cases(state)):
            return []
        asked = {each.case for each in state.of_best[state.best]}
        asked |= {each.case for each in state.unscored if each.commit == state.best}
        return layout.draws("best", state.best, [case for case in cases if case not in asked])

    def finished(self, state: RunState) -> tuple[str, str] | None:
        if reason := near_zero.reason_to_stop(state, self.cases(state)):
            return near_zero.STOP, reason
        return None if self.of_best(state) else self.perfect(state)

    def perfect(self, state: RunState) -> tuple[str, str] | None:
        """The stop for a best that passes every deciding case."""
        layout = Layout.of(state)
        found = scores(state.of_best.get(state.best, []), layout.deciding)
        if not found or min(found.values()) < 1 - TIE:
            return None
        who = "baseline" if state.best == state.baseline else "best"
        unusable = [each for each in state.unscored if each.commit == state.best and each.cause != WRITTEN_OFF]
        if len({each.case for each in unusable} & set(layout.deciding)) > _FEW * len(layout.deciding):
            said = unscored_text(unusable, len(layout.searched) * layout.repeats).rstrip(".")
            return "ungraded", f"the {who} passes the {len(found)} {layout.gate} cases that it answered, but {said}"
        return "perfect", f"the {who} passes all {len(found)} {layout.gate} cases, so they can show no further gain"

    def feedback(self, state: RunState) -> str:
        return self.development(state).in_words()

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        if state.best == state.baseline or not self.confirms:
            return []
        if state.terms.rule_version < 2:  # it has held back no calls for repeats, so one answer decides a check
            return confirmation.plan(state)
        return confirmation.plan(state, self.repeated_cases(state, Layout.of(state)))

    def ends_early(self, state: RunState) -> bool:
        at_look = looks.is_at_early_look(state)
        return at_look and confirmation.is_settled(state, self.evidence(state), self.outcome(state, {}))

    # What exists once, for every preset.

    @cached_property
    def loaded(self) -> CaseSet:
        return self.load()

    @property
    def record(self) -> Path:
        return self.source().resolve().parent / RECORD  # studies that link to one file share its record

    @final
    def development(self, state: RunState) -> Development:
        return Development(state, self.cases(state))

    @final
    def survey(self, baseline: str, origin: str) -> Survey:
        self.check(baseline, origin)
        cases, max_chars, study = self.loaded, self.max_chars(baseline), self.site.study
        if (size := self.texts.chars(origin)) > max_chars:
            raise InputError(f"The editable text has {size:,} characters, over `max_chars`. Raise that, or remove it.")
        if self.record.parent.exists() and not os.access(self.record.parent, os.W_OK):
            raise InputError(f"{self.record.parent} is read-only, and must take {RECORD}. Copy the cases elsewhere.")
        context = self._context(RunState(baseline=baseline, origin=origin), {})
        target = self.target(context)
        prices = survey.CasePrices(target, self.grader(context), max_chars - self.texts.chars(baseline))
        wanted = survey.within_budget(self._wanted(), study.budget, cases, prices, self.repeats)
        seen = "\n".join(text for commit in (baseline, origin) for text in self.texts.of(commit).values())
        splits = divide(cases.cases, cases.labels, self.history(), wanted, seen)
        layout = Layout(self.entries(splits), self.labels(), self.repeats, target.concurrency, max_chars, self.scoring)
        if study.official and not self.best_cases(layout):
            raise InputError(
                "This study gives its baseline no score to calibrate `[official]` with. Remove that table."
            )
        pairs = confirmation.pairs(layout, self.repeated_cases(context.state, layout)) if self.confirms else []
        pace = halving.Pace.of(self.batch, layout, wanted, len(pairs), study.parallel.workers)
        bill = survey.Bill(
            {name: prices.of(self._by_id[name]) for name in layout.cases},
            baseline=self.best_cases(layout) * layout.repeats,
            experiment=pace.effort(layout) if pace.batch else self.rule.effort(layout),
            confirmation=[case for case, _ in pairs] * 2,
            calibration=prices.grader.calibration_cost(),
            overrun=max(target.overrun(), prices.grader.overrun()),
            follow_up=self.follow_up_effort(layout),
        )
        reserve = bill.reserve([case for case, _ in confirmation.pairs(layout)] * 2 if self.confirms else [])
        terms = Terms(
            rule_version=RULE_VERSION, points=True, confirm_calls=math.ceil(reserve.calls), confirm_usd=reserve.worst
        )
        planned, no_claim = self._looks(layout), self._lack_of_fresh_cases(splits) if self.confirms else ""
        terms = pace.added_to(replace(terms, looks=list(map(asdict, planned))))
        of_target = target.survey(self._by_id[(layout.ids("development") or list(layout.cases))[0]], prices.room)
        bill.require_affordable(study.budget, reserve, layout)
        own = self.describe(context, layout, terms)
        paid = bool(bill.of(bill.baseline).calls)
        zero = near_zero.ZeroTerms(paid and origin == baseline and self._stops_at_zero(layout))
        cost_rows, cost_warnings = bill.describe(study, self.proposal_cost(context, max_chars), reserve)
        confirmable, too_few = self.power(layout)
        if no_claim:
            confirmable, too_few = "nothing", [f"This run can search, but claim nothing. {no_claim}"]
        confirmable += claims.room_to_grow(splits)
        rows = [*own.rows, *of_target.rows, *survey.rows(splits, cases, layout, confirmable)]
        rows += [*(claims.rows(splits, planned) if self.confirms else []), *cost_rows]
        warnings = [*own.warnings, *of_target.warnings, *cases.warnings, *splits.warnings, *too_few, *cost_warnings]
        return Survey(
            layout.stored() | zero.stored() | pace.stored() | of_target.setup | own.setup,
            rows,
            own.gaming,
            warnings,
            request=of_target.request,
            no_claim=no_claim,
        )

    @final
    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        context = self._context(state, slot)
        return CaseBench(context, self.cases(state), self.target(context), self.grader(context), self.needs_answers)

    @final
    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        step = self.new_rule(state, experiment).decide()
        if isinstance(step, Decision) and (flag := self._shrinkage(experiment.parent, experiment.commit or "")):
            return replace(step, reason=f"{step.reason}; flagged: it {flag}")
        return step

    @final
    def has_leader(self, state: RunState, members: Sequence[Experiment]) -> bool:
        if not members or members[0].wins_ties:
            return False
        batch, answered = state.batches[members[0].n], {each.n: len(each.rounds) for each in members}
        return not batch.cut and Tournament.of(state, batch).leader(batch, answered) is not None

    @final
    def cost_of_keeping(self, state: RunState) -> tuple[int, float]:
        calls, usd = halving.cost_of_must_haves(state)
        review = cost.of_review(self.site)  # a prompt's diff takes one of its calls
        return (calls + 1, usd + (review.worst or 0.0) / review.calls) if review.calls else (calls, usd)

    @final
    def conclude(self, state: RunState) -> Outcome:
        cases: Mapping[str, Case] = {}
        with suppress(InputError):  # `verify` needs no case file, which supplies only the text of the cases that moved
            cases = self.cases(state)
        outcome = self.review(state, self.outcome(state, cases))
        unexplained = self.doubts_zero and outcome.verdict == "unchanged" and state.stop != near_zero.STOP
        if unexplained and (doubt := near_zero.describe(state, cases)):
            outcome.notes.append(f"Mind that {doubt}.")
        if flag := self._shrinkage(state.baseline, state.best):
            outcome.notes.append(f"The best {flag}. Check that no rule which the cases miss went with it.")
        return outcome

    @final
    def noise_margin(self, state: RunState) -> float:
        layout = Layout.of(state)
        interval = metric_of(layout).score_interval(layout.deciding_samples(state.of_best[state.origin]))
        return interval.high - interval.low

    def cases_of_run(self, state: RunState) -> dict[str, Case]:
        cases, ids = self.cases(state), sorted(Layout.of(state).cases)
        if gone := [case for case in ids if case not in cases]:
            raise InputError(
                f"{self.source()} has changed since the run began: the cases {some(gone)} were edited or removed. "
                "Put them back to go on."
            )
        return {case: cases[case] for case in ids}

    @cached_property
    def _by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.loaded.cases}

    def _looks(self, layout: Layout) -> list[Look]:
        return looks.planned(layout, self._by_id, early=self.looks_early) if self.confirms else []

    def _lack_of_fresh_cases(self, splits: Splits) -> str:
        return claims.lack_of_fresh_cases(splits, self._wanted(), self.how_to_add_cases)

    def _wanted(self) -> WantedSizes:
        return for_a_confirmation(self.wanted_sizes()) if self.confirms_only else self.wanted_sizes()

    def _stops_at_zero(self, layout: Layout) -> bool:
        """A study that is run again as it was when it stopped at zero has its owner's word that the score is real."""
        if not (self.doubts_zero and all(self._by_id[case].expected for case in layout.cases)):
            return False
        folder, measure = self.site.folder, self.site.study.measure.model_dump(mode="json")
        last = folder.open().state if folder.runs() else None
        if last is None or last.study["measure"] != measure:
            return True
        return last.stop != near_zero.STOP and last.read(near_zero.ZeroTerms).stops_at_zero

    def _context(self, state: RunState, slot: dict[str, str]) -> Context:
        return Context(self.site, state, self.texts, self.labels(), slot, Copies(self.site, slot))

    def _shrinkage(self, old: str, new: str) -> str | None:
        try:
            return shrinkage(self.texts.chars(old), self.texts.chars(new))
        except GitError:  # a clone may lack the commits
            return None
