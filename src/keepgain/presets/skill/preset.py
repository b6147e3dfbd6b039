"""A skill as a preset: the cases, triggers and code tests of its plan, with its own keep rules and conclusion."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from keepgain.cases.case import Case, CaseSet
from keepgain.cases.splits import Splits, WantedSizes
from keepgain.errors import InputError
from keepgain.guards.base import Guard
from keepgain.guards.skill import SkillGuard
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import CaseEntry, Layout, of_side
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.measures.cases.parts import Context
from keepgain.measures.cases.rule import Effort, Rule
from keepgain.presets.skill import conclusion, diagnosis, recheck, repeats, shorter, survey, worth
from keepgain.presets.skill.grader import SkillGrader
from keepgain.presets.skill.racing import RacedSkillRule
from keepgain.presets.skill.results import SkillTerms, audit_draw, frozen_plan_file, is_raced, unstable
from keepgain.presets.skill.rule import SkillRule
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.presets.skill.target import SkillTarget
from keepgain.presets.skill.transcripts import transcripts
from keepgain.skills.plan import CodeTest, Scenario, Trigger, input_of, save_plan
from keepgain.skills.scan import began_with_first_patterns
from keepgain.store.files import Json
from keepgain.store.records import Draw, Experiment, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.workspace.git import GitError
from keepgain.workspace.site import Site

FOCUSED_LINES = 200
"""The most lines that a patch may add and remove, unless a person reviews each keep."""
_PARTS = {Scenario: "cases", Trigger: "triggers", CodeTest: "tests"}
_FEWEST_FOR_VALIDATION = 8
_USUAL_REPEATS = 4
"""Per held-out case, the answers that a confirmation adds where they vary. The search must leave room for them."""


class SkillPreset(CaseMeasure):
    rule = SkillRule
    needs_answers = False
    looks_early = False
    how_to_add_cases = "to the plan, as with `keepgain skill plan --more 24`"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.subject = SkillUnderTest(site)

    def source(self) -> Path:
        return self.subject.plan_file

    def load(self) -> CaseSet:
        """Each kind of item is a stratum, so that every split holds its share of each."""
        plan = self.subject.plan
        if not plan.items:
            raise InputError("The test plan has no case. Add some with `keepgain skill plan`.")
        cases = [
            Case(
                item.id,
                input_of(item),
                _PARTS[type(item)] + str(getattr(item, "should_trigger", "")),
                (("group", item.group),) if item.group else (),
                item.split or "",
                must_have=isinstance(item, CodeTest) and item.must_pass and item.source != "model-labelled",
            )
            for item in plan.items
        ]
        return CaseSet(cases, sorted({case.expected for case in cases}), [])

    def labels(self) -> list[str]:
        return []

    def cases(self, state: RunState) -> Mapping[str, Case]:
        """Without their strata, which are no answers."""
        return {case.id: replace(case, expected="") for case in self.loaded.cases}

    def main_file(self) -> str:
        if not self.subject.on_disk.main:
            raise InputError(
                f"{self.subject.table.skill} has no instructions to add examples to. Choose another proposer."
            )
        return self.subject.in_study(self.subject.on_disk.main)

    def target(self, context: Context) -> SkillTarget:
        return SkillTarget(context, self.subject)

    def grader(self, context: Context) -> SkillGrader:
        return SkillGrader(context, self.subject)

    def private_files(self) -> list[str]:
        files = super().private_files()
        with suppress(InputError):  # a finished run is verified without the skill's folder
            files += self.subject.private_files()
        return files

    def check(self, baseline: str, origin: str) -> None:
        survey.require_sound(self.subject, self.subject.at(baseline))

    def wanted_sizes(self) -> WantedSizes:
        """A quarter each for development and validation, or with few cases, half for development."""
        items = self.subject.plan.items
        units = len({item.group or input_of(item) for item in items})
        placed = Counter(item.split for item in items)
        quarter = round((units - placed.total() + placed[None]) / 4)
        validation = quarter if units >= _FEWEST_FOR_VALIDATION else 0
        development = placed["development"] + 2 * quarter - validation
        return WantedSizes(max(development, 1), placed["validation"] + validation, None)

    def entries(self, splits: Splits) -> dict[str, CaseEntry]:
        found = super().entries(splits)
        for name, entry in found.items():
            item = self.subject.items[name]
            # A trigger always weighs much, and a code test does if it is the owner's.
            high_impact = isinstance(item, Trigger) or item.source != "model-labelled"
            if isinstance(item, Scenario):
                high_impact = item.high_impact
            found[name] = replace(entry, part=_PARTS[type(item)], source=item.source, high_impact=high_impact)
        return (self._excused_earlier() if self.confirms_only else {}) | found

    def _excused_earlier(self) -> dict[str, CaseEntry]:
        """A run that only confirms has no search, so it takes the excused cases over from the one that had."""
        folder = self.site.folder
        search = folder.open(folder.open().state.search_id).state
        return {case: Layout.of(search).cases[case] for case in _excused(search) if case in self.subject.items}

    def guarded_cases(self, layout: Layout) -> list[str]:
        return self._with_must_haves(layout.ids("heldout"))

    def repeated_cases(self, state: RunState, layout: Layout) -> list[str]:
        """Those where a keep's regression was put down to chance, and the held-out cases if one answer is too few."""
        if not state.id:  # the run is only being planned
            return self._with_must_haves(self._excused_earlier() if self.confirms_only else [])
        in_full = not is_raced(state) or repeats.are_worth_paying_for(state)
        return self._with_must_haves([*_excused(state), *(layout.ids("heldout") if in_full else [])])

    def _with_must_haves(self, ids: Collection[str]) -> list[str]:
        if self.site.study.referee.rule == "must-have":
            return []  # under that rule, one answer decides
        plan = self.subject.plan
        return [case.id for case in plan.cases if case.id in ids and any(c.must_have for c in plan.checks_of(case))]

    def new_rule(self, state: RunState, experiment: Experiment) -> Rule:
        if not is_raced(state):
            return SkillRule(state, experiment)
        return RacedSkillRule(state, experiment, partial(self._unchecked_cuts, state))

    def _unchecked_cuts(self, state: RunState, old: str, new: str) -> list[str]:
        samples = [sample for taken in (*state.of_best.values(), *state.confirmation) for sample in taken]
        graded = {check for sample in samples for check in sample.detail.get("checks", ())}
        with suppress(InputError, GitError):  # `verify` needs neither the plan nor the commits
            return shorter.unchecked_cuts(self.subject.at(old), self.subject.at(new), self.subject.plan, graded)
        return []

    def follow_up(self, state: RunState) -> list[Draw]:
        if isinstance(step := recheck.recheck(state), list):
            return step
        is_due = len(state.follow_up) == step.rounds and not diagnosis.invalidity(state, self.site.repo)
        return worth.draws(state) if is_due else []

    def needs_follow_up(self, state: RunState) -> bool:
        return isinstance(recheck.recheck(state), list)

    def follow_up_effort(self, layout: Layout) -> Effort:
        bare = max((worth.scenarios(layout, confirming=confirming) for confirming in (True, False)), key=len)
        again = self.guarded_cases(layout) * recheck.MOST_REPEATS
        again += self._with_must_haves(layout.searched) * recheck.MOST_IF_EXCUSED
        return Effort(len(bare) + _USUAL_REPEATS * len(self.guarded_cases(layout)), bare + again)

    def describe(self, context: Context, layout: Layout, terms: Terms) -> Survey:
        return survey.describe(self.subject, self.target(context), self.grader(context), layout, terms)

    def binding(self, state: RunState) -> Json:
        return {"planSha256": self.subject.fingerprint}

    def begin(self, state: RunState) -> None:
        super().begin(state)
        save_plan(self.subject.plan, frozen_plan_file(self.site.folder, state))

    def guards(self, state: RunState) -> list[Guard]:
        subject, limit = self.subject, None if self.site.study.referee.review else FOCUSED_LINES
        scripts = survey.scripts_run(subject)
        first = began_with_first_patterns(state.terms)
        own = SkillGuard(subject.at, subject.location, subject.plan, subject.table.allow, scripts, limit, first)
        return [own, *super().guards(state)]

    def of_best(self, state: RunState) -> list[Draw]:
        """The audit rides with the cases, so that the job shows as done even if none of them got a grade."""
        layout, taken, audit = Layout.of(state), state.of_best.get(state.best, []), audit_draw("best", state.best)
        if diagnosis.invalidity(state, self.site.repo) or diagnosis.unmendable(state):
            return []
        # Commands that may block every keep are tried alone first, before anything is paid for.
        alone = int(state.best == state.origin and bool(state.read(SkillTerms).commands))
        if len(taken) > alone:
            return []
        return [audit] if len(taken) < alone else [audit, *layout.draws("best", state.best, layout.searched)]

    def finished(self, state: RunState) -> tuple[str, str] | None:
        if evidence := diagnosis.invalidity(state, self.site.repo):
            return diagnosis.INVALID, evidence
        stop = None if self.of_best(state) else diagnosis.stop(state)
        return None if stop and stop[0] == "perfect" and shorter.may_go_on(state) else stop

    def aim(self, state: RunState) -> str:
        stop = diagnosis.stop(state)
        return shorter.AIM if stop and stop[0] == "perfect" and shorter.may_go_on(state) else ""

    def feedback(self, state: RunState) -> str:
        found = diagnosis.diagnosis(state, self.subject.plan, state.best)
        return "\n\n".join(filter(None, [self.aim(state), self.subject.reader(), found]))

    def transcripts(self, state: RunState, room: int) -> str:
        return transcripts(state, self.subject, room)

    def guide(self, state: RunState) -> str | None:
        return None if self.subject.mode == "code" else "skill_guide.md.j2"

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        rounds = [] if diagnosis.invalidity(state, self.site.repo) else super().confirmation(state)
        return [[audit_draw("best", state.baseline), audit_draw("candidate", state.best)], *rounds] if rounds else []

    def evidence(self, state: RunState) -> list[Sample]:
        """The cases alone, less the tests that were flaky to begin with."""
        samples = super().evidence(state)
        flaky = unstable(of_side(samples, "best"))
        samples = [sample for sample in samples if sample.case and sample.case not in flaky]
        return list(map(_without_veto, samples)) if recheck.applies(state) else samples

    def outcome(self, state: RunState, cases: Mapping[str, Case]) -> Outcome:
        return shorter.claim(state, self.evidence(state), cases, super().outcome(state, cases))

    def review(self, state: RunState, outcome: Outcome) -> Outcome:
        cuts = self._unchecked_cuts(state, state.baseline, state.best) if shorter.is_shortened(state) else []
        return conclusion.review(state, outcome, diagnosis.invalidity(state, self.site.repo), cuts)


def _excused(state: RunState) -> list[str]:
    """The cases of this run on which a keep's Must-Have regression did not recur."""
    own = [case for kept in state.kept if kept.decision for case in kept.decision.detail.get("excused", ())]
    carried = [case for keep in state.carried.keeps for case in keep.excused]
    return sorted(Layout.of(state).cases.keys() & {*own, *carried})


def _without_veto(sample: Sample) -> Sample:
    """The sample for the score alone, where `recheck` decides whether a Must-Have is broken."""
    return replace(sample, detail=sample.detail | {"held_when_repeated": list(sample.detail["checks"])})
