"""Putting a version to work: its instructions for a model or a real agent, and its scripts under their tests."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from keepgain.cases.case import Case
from keepgain.guards.orders import gives_orders
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.parts import Attempt, Context, Question, Target, each
from keepgain.measures.cost import Cost, of_call
from keepgain.models import Answer, Request, connect, label_schema
from keepgain.models.agent.run import Agent
from keepgain.presets.skill.audit import Auditor
from keepgain.presets.skill.coverage import coverage
from keepgain.presets.skill.results import WITHOUT, Retake
from keepgain.presets.skill.shorter import length_of
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.presets.skill.traces import (
    MAX_INPUT,
    MAX_TRANSCRIPT,
    files_text,
    first_transcript_of,
    transcript_of,
    without_skill_text,
    written_files,
)
from keepgain.skills import references
from keepgain.skills.plan import CodeTest, Scenario, Trigger, input_of
from keepgain.skills.scan import redact
from keepgain.skills.target import Skill, is_for_people, write_files
from keepgain.store.details import SampleDetail
from keepgain.store.files import canonical, sha256
from keepgain.store.records import WRITTEN_OFF, Draw, Sample
from keepgain.store.state import RunState
from keepgain.study.models import model_table
from keepgain.targets.model import ModelTarget
from keepgain.wording import abridge

ANSWER_CHARS = 1_500
"""The length of a likely answer."""
LOADED, NOT_LOADED = "the skill was loaded", "the skill was not loaded"
"""The two answers to a trigger test."""
_KEPT_CHARS = 2_000
"""Of a transcript in the ledger. A development case's is kept whole, since the proposer reads it."""
_USUAL_FILES = 2
"""How many references a model likely opens for a case."""
_LOAD, _SKIP = "load the skill", "answer without it"
_CHOOSE = """\
You are an assistant with many skills, and you load one only when its description fits the user's request.
Decide whether to load this one. Do not answer the request.

name: {name}
description: {description}"""
_OPEN = """

Before you answer, you may open files of the skill. Name those that you would read for this request, the most \
important first, one path on each line, or say "none". Reply with nothing else."""


def is_first_release(state: RunState) -> bool:
    """Whether the run began under rule version 2 or lower. Its requests stay as they were, so none is paid twice."""
    return bool(state.id) and state.terms.rule_version < 3


class SkillTarget(Target):
    """Runs each item of the plan in its own way. A code test's answer is its faults, and empty if it passes."""

    def __init__(self, context: Context, subject: SkillUnderTest) -> None:
        super().__init__(context)
        self._subject, self._auditor = subject, Auditor(subject, context.state, context.slot)

    @cached_property
    def follower(self) -> "SkillModel | SkillAgent":
        """What follows the instructions."""
        subject = self._subject
        table = model_table(subject.site.study.models, subject.table.model or "")
        if subject.has_tools:
            return SkillAgent(self.context, subject, Agent(subject.site, table.name, "target", timeout=table.timeout))
        return SkillModel(self.context, subject)

    def describe(self) -> str:
        return self.follower.describe()

    def cost(self, case: Case, room: int) -> Cost:
        return Cost() if isinstance(self._subject.items[case.id], CodeTest) else self.follower.cost(case, room)

    def survey(self, shown: Case, room: int) -> Survey:
        return coverage(self._subject, self._subject.at(self.context.state.baseline))

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        asked = [question for question in questions if not isinstance(self._subject.items[question.case.id], CodeTest)]
        followed = {attempt.question.draw: attempt for attempt in self.follower.answer(asked)} if asked else {}
        return [self._recorded(followed[q.draw]) if q.draw in followed else self._test(q) for q in questions]

    def audit(self, draw: Draw) -> Sample:
        skill, plan = self._subject.at(draw.commit), self._subject.plan
        detail = self._auditor.audit(skill)
        detail["digests"] = _digests(skill, self.follower) if plan.cases or plan.triggers else {}
        detail["behaviour"] = _behaviour(skill, self.context.state)
        detail["chars"] = length_of(skill, self._subject.at(self.context.state.baseline))
        return Sample(draw.side, draw.commit, float(not detail["findings"]), detail=detail)

    def _recorded(self, attempt: Attempt) -> Attempt:
        """The attempt, with what the ledger keeps of its transcript."""
        if attempt.text is None:
            return attempt
        transcript = redact(attempt.trace or attempt.text)
        shown = Layout.of(self.context.state).cases[attempt.question.case.id].split == "development"
        kept = transcript if shown else abridge(transcript, _KEPT_CHARS, head=0.5)
        detail = SampleDetail(transcript=kept, orders=any(map(gives_orders, transcript.split("\n"))))
        return replace(attempt, detail=attempt.detail | detail)

    def _test(self, question: Question) -> Attempt:
        draw, test = question.draw, self._subject.items[question.case.id]
        assert isinstance(test, CodeTest)
        faults, detail = self._auditor.test(self._subject.at(draw.commit), test, first=draw.repeat == 0)
        return Attempt(question, "; ".join(faults), detail=detail | {"transcript": ""})


class SkillModel(ModelTarget):
    """A model without tools. It gets short references at once, and is asked which of the long ones it would open."""

    def __init__(self, context: Context, subject: SkillUnderTest) -> None:
        super().__init__(context, connect(context.site, subject.table.model or "", "target"))
        self.subject, self._chooser = subject, _FileChooser(self)
        self._opened: dict[Draw, list[str]] = {}

    @cached_property
    def on_demand(self) -> bool:
        """The baseline decides it for every version, so that all are measured alike."""
        state = self.context.state
        return not is_first_release(state) and references.opens_on_demand(self.subject.at(state.baseline))

    def describe(self) -> str:
        return f"{self.model.describe()}, with the instructions as its system message and no tools"

    def answer_chars(self, case: Case) -> int:
        return ANSWER_CHARS if isinstance(self.subject.items[case.id], Scenario) else 0

    def instructions(self, skill: Skill) -> str:
        if is_first_release(self.context.state):
            return skill.instructions()
        return references.system_message(skill, on_demand=self.on_demand)

    def digest(self, skill: Skill) -> str:
        """A hash of all that it can read of a version."""
        return sha256(
            references.system_message(skill, on_demand=False) if self.on_demand else self.instructions(skill)
        )[:16]

    def cost(self, case: Case, room: int) -> Cost:
        answering = super().cost(case, room)
        if not (self.on_demand and isinstance(item := self.subject.items[case.id], Scenario)):
            return answering
        skill = self.subject.at(self.context.state.baseline)
        paths = references.references(skill)
        chars = references.size(skill, paths)
        system, user, cap = self.instructions(skill), self._task(item), self.model.long_answer_cap
        usual, longest = (
            Request("", "", system, user + "x" * more, max_output_tokens=cap)
            for more in (
                min(_USUAL_FILES * chars // len(paths), chars, references.OPENED_CHARS),
                min(chars, references.OPENED_CHARS) + room,
            )
        )
        reading = replace(of_call(self.model, usual, ANSWER_CHARS), worst=self.model.worst_usd(longest))
        return reading + self._chooser.cost(case, room)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        choices = self._chooser.answer([question for question in questions if self._chooses(question)])
        attempts = {choice.question.draw: choice for choice in choices if choice.text is None}
        self._opened = {choice.question.draw: choice.detail.get("opened", []) for choice in choices}
        answers = super().answer([question for question in questions if question.draw not in attempts])
        attempts |= {attempt.question.draw: attempt for attempt in answers}
        return [attempts[question.draw] for question in questions]

    def _chooses(self, question: Question) -> bool:
        with_skill = question.draw.side != WITHOUT and isinstance(self.subject.items[question.case.id], Scenario)
        return self.on_demand and with_skill and bool(references.references(self.subject.at(question.draw.commit)))

    def _task(self, case: Scenario) -> str:
        return case.prompt + files_text(self.subject.inputs(case), MAX_INPUT)

    def request(self, question: Question) -> Request:
        request = self.plain_request(question)
        if paths := self._opened.get(question.draw):
            files = references.opened(self.subject.at(question.draw.commit), paths)
            return replace(request, user=f"{files}\n\n# The request\n\n{request.user}")
        return request

    def plain_request(self, question: Question) -> Request:
        """The request, with no reference opened."""
        skill, item = self.subject.at(question.draw.commit), self.subject.items[question.case.id]
        key, stage = _key(question, self), question.job.stage
        if isinstance(item, Scenario):
            system = "" if question.draw.side == WITHOUT else self.instructions(skill)
            cap = self.model.long_answer_cap
            return Request(key, stage, system, self._task(item), max_output_tokens=cap, case=item.id)
        system = _CHOOSE.format(name=skill.name, description=skill.document.description if skill.document else "")
        return Request(key, stage, system, input_of(item), label_schema([_LOAD, _SKIP]), case=item.id)

    def attempt(self, question: Question, answer: Answer) -> Attempt:
        detail = SampleDetail(receipt=answer.receipt)
        if isinstance(self.subject.items[question.case.id], Trigger):
            return Attempt(question, LOADED if answer.value["label"] == _LOAD else NOT_LOADED, detail=detail)
        if question.draw in self._opened:
            detail["opened"] = self._opened[question.draw]
        return Attempt(question, abridge(answer.text, MAX_TRANSCRIPT, head=0.5), detail=detail)


class _FileChooser(ModelTarget):
    """Asks the model which references it would open for a case, as an agent decides before it answers."""

    def __init__(self, follower: SkillModel) -> None:
        super().__init__(follower.context, follower.model)
        self._follower = follower

    def request(self, question: Question) -> Request:
        request = self._follower.plain_request(question)
        return replace(request, key=f"{request.key}/open", user=request.user + _OPEN)

    def attempt(self, question: Question, answer: Answer) -> Attempt:
        paths = references.named_in(answer.text, self._follower.subject.at(question.draw.commit))
        return Attempt(question, "", detail={"opened": paths})


class SkillAgent(Target):
    """The agent has a home of its own, so the only copy of the skill that it can find is the one on trial."""

    def __init__(self, context: Context, subject: SkillUnderTest, agent: Agent) -> None:
        super().__init__(context)
        self.subject, self._agent = subject, agent

    def describe(self) -> str:
        return f"{self._agent.describe()}; it gets the skill installed, and none of yours"

    def digest(self, skill: Skill) -> str:
        return _behaviour(skill, self.context.state)

    def cost(self, case: Case, room: int) -> Cost:
        return Cost(self._agent.program.usd, self._agent.program.usd, 1, 1)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        return each(self._run, questions, 4, self.context.site.receipts.stop)

    def _run(self, question: Question) -> Attempt:
        skill, item = self.subject.at(question.draw.commit), self.subject.items[question.case.id]
        key, place, prompt = _key(question, self), f"{self._agent.skills}/{skill.name}", input_of(item)
        with_skill = question.draw.side != WITHOUT
        with self.subject.scratch() as folder:
            if isinstance(item, Scenario):
                write_files(folder, self.subject.inputs(item))
                lead = f"Read {place}/{skill.main} and follow that skill for this task.\n\n" if with_skill else ""
                prompt = lead + item.prompt
            if with_skill:
                skill.write_to(folder / place)
            run = self._agent.run(Request(key, question.job.stage, "", prompt, case=item.id), folder)
            if run.status != "ok":
                return Attempt(question, None, WRITTEN_OFF if run.status == "written_off" else "other", run.reason)
            written = written_files(folder, [path for path in run.changed if not path.startswith(place)])
        blind, loaded = without_skill_text(run, skill)
        attempt = Attempt(question, run.text, key=key, detail={"receipt": run.receipt})
        if isinstance(item, Trigger):
            return replace(attempt, text=LOADED if loaded else NOT_LOADED)
        if is_first_release(self.context.state):
            return replace(attempt, trace=first_transcript_of(blind, written))
        trace, steps = transcript_of(blind, written)
        return replace(attempt, trace=trace, steps=steps)


def _behaviour(skill: Skill, state: RunState) -> str:
    """A hash of all that a model or a script can act on. A README in a folder of the skill is a reference too."""
    readmes = [skill.texts[path] for path in references.documents(skill) if is_for_people(path)]
    if is_first_release(state) or not readmes:
        return skill.behaviour
    return sha256(canonical([skill.behaviour, readmes]))[:16]


def _digests(skill: Skill, follower: SkillModel | SkillAgent) -> dict[str, str]:
    """What each part of the plan depends on. A part whose digest is unchanged need not be paid for again."""
    description = skill.document.description if skill.document else ""
    return {"cases": follower.digest(skill), "triggers": sha256(description)[:16]}


def _key(question: Question, follower: SkillModel | SkillAgent) -> str:
    """A call's key, which names the text that is tested, not the commit. The search and the confirmation share no
    answer, while a resume, a new best or a patch to another part pays for none twice."""
    draw, subject, case = question.draw, follower.subject, sha256(question.case.id)[:16]
    if draw.side == WITHOUT:
        return f"{WITHOUT}/{case}/0"
    part = "triggers" if isinstance(subject.items[question.case.id], Trigger) else "cases"
    searching = draw.side if is_first_release(follower.context.state) else "search"
    purpose = "confirm" if question.job.stage == "confirm" else searching
    repeat = 0 if draw.repeat == Retake.JUDGED_AGAIN else int(draw.repeat)
    return f"{purpose}/{_digests(subject.at(draw.commit), follower)[part]}/{case}/{repeat}"
