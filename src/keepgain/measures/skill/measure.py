"""`SkillsMeasure`: a study on cases, with a skill's own bench, keep rules and conclusion."""

import re
from dataclasses import replace
from pathlib import Path

from keepgain.cases.case import CaseSet
from keepgain.errors import Blocked, InputError
from keepgain.guards.base import Guard
from keepgain.guards.size import shrinkage
from keepgain.guards.skill import SkillGuard
from keepgain.measures.base import Bench, Survey
from keepgain.measures.cases.paired import PairedMeasure
from keepgain.measures.cases.plan import Terms
from keepgain.measures.skill import conclusion, decide, diagnosis, surveying
from keepgain.measures.skill.bench import SkillBench
from keepgain.measures.skill.results import Frozen, audit_draw, frozen_plan_file
from keepgain.measures.skill.subject import Subject
from keepgain.skills.plan import save_plan
from keepgain.store.files import Json
from keepgain.store.records import Decision, Draw, Experiment, Outcome
from keepgain.store.state import RunState
from keepgain.workspace.site import Site

FOCUSED_LINES = 200
"""The most lines that a patch may add and remove, unless a person reviews each keep."""


class SkillsMeasure(PairedMeasure):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.subject = Subject(site)

    def source(self) -> Path:
        return self.subject.plan_file

    def load(self) -> CaseSet:
        return surveying.case_set(self.subject.plan)

    def terms(self, baseline: str) -> Terms:
        return surveying.terms(self.subject, baseline, self.chars(baseline))

    def private_files(self) -> list[str]:
        return super().private_files() + self.subject.private_files()

    def survey(self, baseline: str, origin: str) -> Survey:
        skill = self.subject.at(baseline)
        found = surveying.require_sound(self.subject, skill)
        surveying.require_safe(self.subject, found)
        try:
            survey = super().survey(baseline, origin)
        except (Blocked, InputError) as error:
            if not re.search("to hold out|to develop on", str(error)):
                raise
            lack = str(error).partition(". ")[0]
            raise type(error)(f"{lack}. Add cases to the plan, as with `keepgain skill plan --more 24`.") from None
        return surveying.extended(survey, self.subject, skill, found)

    def binding(self, state: RunState) -> Json:
        return {"planSha256": self.subject.fingerprint}

    def begin(self, state: RunState) -> None:
        super().begin(state)
        save_plan(self.subject.plan, frozen_plan_file(self.site.folder, state))

    def guards(self, state: RunState) -> list[Guard]:
        subject, limit = self.subject, None if self.site.study.referee.review else FOCUSED_LINES
        scripts = surveying.scripts_run(subject)
        own = SkillGuard(subject.at, subject.location, subject.plan, subject.table.allow, scripts, limit)
        return [own, *super().guards(state)]

    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        return SkillBench(self.subject, state, slot)

    def of_best(self, state: RunState) -> list[Draw]:
        """The audit rides with the cases, so that the job shows as done even if none of them got a grade."""
        frozen, taken, audit = Frozen.of(state), state.of_best.get(state.best, []), audit_draw("best", state.best)
        if diagnosis.invalidity(state, self.subject) or diagnosis.unmendable(state):
            return []
        # Commands that may block every keep are tried alone first, before anything is paid for.
        alone = int(state.best == state.origin and bool(frozen.skill["commands"]))
        if len(taken) > alone:
            return []
        return (
            [audit] if len(taken) < alone else [audit, *frozen.layout.draws("best", state.best, frozen.layout.searched)]
        )

    def finished(self, state: RunState) -> tuple[str, str] | None:
        if evidence := diagnosis.invalidity(state, self.subject):
            return diagnosis.INVALID, evidence
        return None if self.of_best(state) else diagnosis.stop(state)

    def feedback(self, state: RunState) -> str:
        return diagnosis.diagnosis(state, self.subject.plan, state.best)

    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        if experiment.hypothesis.lstrip("` ").startswith(diagnosis.INVALID):
            return Decision("invalid", "it reports a wrong test, so it was not measured")
        return decide.referee(state, experiment)

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        rounds = [] if diagnosis.invalidity(state, self.subject) else super().confirmation(state)
        return [[audit_draw("best", state.baseline), audit_draw("candidate", state.best)], *rounds] if rounds else []

    def conclude(self, state: RunState) -> Outcome:
        result = conclusion.conclude(state, self.cases, diagnosis.invalidity(state, self.subject))
        if flag := shrinkage(self.chars(state.baseline), self.chars(state.best)):
            return replace(result, notes=[*result.notes, f"The best {flag}. Check that no rule went with it."])
        return result
