"""Putting a version to work: its instructions for a model or a real agent, and its scripts under their tests."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from keepgain.cases.case import Case
from keepgain.guards.orders import gives_orders
from keepgain.measures.cases.parts import Attempt, Context, Question, Target, each
from keepgain.measures.cost import Cost
from keepgain.models import Answer, Request, connect, label_schema
from keepgain.models.agent.run import Agent, AgentRun
from keepgain.presets.skill.audit import Auditor
from keepgain.presets.skill.results import Retake
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.skills.document import lenient_text
from keepgain.skills.plan import CodeTest, Scenario, Trigger, input_of
from keepgain.skills.scan import redact
from keepgain.skills.target import Skill, write_files
from keepgain.store.details import SampleDetail
from keepgain.store.files import sha256
from keepgain.store.records import WRITTEN_OFF, Draw, Sample
from keepgain.study.models import model_table
from keepgain.targets.model import ModelTarget
from keepgain.wording import abridge, fence

ANSWER_CHARS = 1_500
"""The length of a likely answer."""
LOADED, NOT_LOADED = "the skill was loaded", "the skill was not loaded"
"""The two answers to a trigger test."""
MAX_TRANSCRIPT = 40_000
_MAX_INPUT, _MAX_RESULT = 20_000, 4_000
_LOAD, _SKIP = "load the skill", "answer without it"
_CHOOSE = """\
You are an assistant with many skills, and you load one only when its description fits the user's request.
Decide whether to load this one. Do not answer the request.

name: {name}
description: {description}"""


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
        if table.api == "agent" and (subject.on_disk.main or "").lower() == "skill.md":
            return SkillAgent(self.context, subject, Agent(subject.site, table.name, "target", timeout=table.timeout))
        return SkillModel(self.context, subject)

    def describe(self) -> str:
        return self.follower.describe()

    def cost(self, case: Case, room: int) -> Cost:
        return Cost() if isinstance(self._subject.items[case.id], CodeTest) else self.follower.cost(case, room)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        asked = [question for question in questions if not isinstance(self._subject.items[question.case.id], CodeTest)]
        followed = {attempt.question.draw: attempt for attempt in self.follower.answer(asked)} if asked else {}
        return [followed.get(question.draw) or self._test(question) for question in questions]

    def audit(self, draw: Draw) -> Sample:
        skill, plan = self._subject.at(draw.commit), self._subject.plan
        detail = self._auditor.audit(skill)
        detail["digests"] = _digests(skill, self.follower) if plan.cases or plan.triggers else {}
        detail["behaviour"] = skill.behaviour
        return Sample(draw.side, draw.commit, float(not detail["findings"]), detail=detail)

    def _test(self, question: Question) -> Attempt:
        draw, test = question.draw, self._subject.items[question.case.id]
        assert isinstance(test, CodeTest)
        faults, detail = self._auditor.test(self._subject.at(draw.commit), test, first=draw.repeat == 0)
        return Attempt(question, "; ".join(faults), detail=detail | {"transcript": ""})


class SkillModel(ModelTarget):
    def __init__(self, context: Context, subject: SkillUnderTest) -> None:
        super().__init__(context, connect(context.site, subject.table.model or "", "target"))
        self.subject = subject

    def describe(self) -> str:
        return f"{self.model.describe()}, with the instructions as its system message and no tools"

    def answer_chars(self, case: Case) -> int:
        return ANSWER_CHARS if isinstance(self.subject.items[case.id], Scenario) else 0

    def request(self, question: Question) -> Request:
        skill, item = self.subject.at(question.draw.commit), self.subject.items[question.case.id]
        key, stage = _key(question, self), question.job.stage
        if isinstance(item, Scenario):
            user = item.prompt + _shown(self.subject.inputs(item), _MAX_INPUT)
            cap = self.model.long_answer_cap
            return Request(key, stage, skill.instructions(), user, max_output_tokens=cap, case=item.id)
        system = _CHOOSE.format(name=skill.name, description=skill.document.description if skill.document else "")
        return Request(key, stage, system, input_of(item), label_schema([_LOAD, _SKIP]), case=item.id)

    def attempt(self, question: Question, answer: Answer) -> Attempt:
        if isinstance(self.subject.items[question.case.id], Trigger):
            return _attempt(question, LOADED if answer.value["label"] == _LOAD else NOT_LOADED, "", answer.receipt)
        return _attempt(question, abridge(answer.text, MAX_TRANSCRIPT, head=0.5), "", answer.receipt)


class SkillAgent(Target):
    """The agent has a home of its own, so the only copy of the skill that it can find is the one on trial."""

    def __init__(self, context: Context, subject: SkillUnderTest, agent: Agent) -> None:
        super().__init__(context)
        self.subject, self._agent = subject, agent

    def describe(self) -> str:
        return f"{self._agent.describe()}; it gets the skill installed, and none of yours"

    def cost(self, case: Case, room: int) -> Cost:
        return Cost(self._agent.program.usd, self._agent.program.usd, 1, 1)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        return each(self._run, questions, 4, self.context.site.receipts.stop)

    def _run(self, question: Question) -> Attempt:
        skill, item = self.subject.at(question.draw.commit), self.subject.items[question.case.id]
        key, place, prompt = _key(question, self), f"{self._agent.skills}/{skill.name}", input_of(item)
        with self.subject.scratch() as folder:
            if isinstance(item, Scenario):
                write_files(folder, self.subject.inputs(item))
                prompt = f"Read {place}/{skill.main} and follow that skill for this task.\n\n{item.prompt}"
            skill.write_to(folder / place)
            run = self._agent.run(Request(key, question.job.stage, "", prompt, case=item.id), folder)
            if run.status != "ok":
                return Attempt(question, None, WRITTEN_OFF if run.status == "written_off" else "other", run.reason)
            written = _written(folder, [path for path in run.changed if not path.startswith(place)])
        blind, loaded = _without_skill(run, skill)
        if isinstance(item, Trigger):
            return _attempt(question, LOADED if loaded else NOT_LOADED, "", run.receipt)
        trace = abridge(blind.transcript() + _shown(written, _MAX_RESULT, "The agent wrote "), MAX_TRANSCRIPT, head=0.5)
        return replace(_attempt(question, run.text, trace, run.receipt), key=key)


def _digests(skill: Skill, follower: SkillModel | SkillAgent) -> dict[str, str]:
    """What each part of the plan depends on. A part whose digest is unchanged need not be paid for again."""
    cases = skill.behaviour if isinstance(follower, SkillAgent) else sha256(skill.instructions())[:16]
    return {"cases": cases, "triggers": sha256(skill.document.description if skill.document else "")[:16]}


def _key(question: Question, follower: SkillModel | SkillAgent) -> str:
    """A call's key, which names the text that is tested, not the commit. The search, the fresh look at a winner and the
    confirmation share no answer, while a resume, or a patch to another part, pays for none twice."""
    draw, subject = question.draw, follower.subject
    part = "triggers" if isinstance(subject.items[question.case.id], Trigger) else "cases"
    purpose = "confirm" if question.job.stage == "confirm" else draw.side
    repeat = 0 if draw.repeat == Retake.JUDGED_AGAIN else int(draw.repeat)
    return f"{purpose}/{_digests(subject.at(draw.commit), follower)[part]}/{sha256(question.case.id)[:16]}/{repeat}"


def _attempt(question: Question, text: str, trace: str, receipt: int) -> Attempt:
    transcript = trace or text
    detail = SampleDetail(transcript=redact(abridge(transcript, 2_000, head=0.5)), receipt=receipt)
    detail["orders"] = any(map(gives_orders, transcript.split("\n")))
    return Attempt(question, text, trace=trace, detail=detail)


def _without_skill(run: AgentRun, skill: Skill) -> tuple[AgentRun, bool]:
    """The run less the skill's own text, which would show the judge the version, and lend it words to quote."""
    steps, loaded = [], False
    rules = {line.strip() for path in skill.prose for line in skill.texts[path].splitlines() if len(line.strip()) > 12}
    rules |= {rule.encode("unicode_escape").decode() for rule in rules}
    for step in run.steps:
        if "result" in step:
            text = str(step["result"])
            quotes_skill = sum(rule in text for rule in rules) >= max(1, min(3, len(rules)))
            step = {"result": "(the skill's text)" if quotes_skill else abridge(text, _MAX_RESULT, head=0.5)}
        elif "tool" in step:
            by_tool = "skill" in str(step["tool"]).lower() and skill.name in str(step["input"])
            loaded |= by_tool or bool(re.search(rf"(?i){re.escape(skill.name)}/skill\.md", str(step["input"])))
        steps.append(step)
    return replace(run, steps=steps), loaded


def _written(folder: Path, paths: Sequence[str]) -> dict[str, bytes]:
    """Ordinary files only: a link could lead to the owner's."""
    files = {path: folder / path for path in paths[:10]}
    inside = {path: file for path, file in files.items() if file.resolve() == folder.resolve() / path}
    return {path: _start(file) for path, file in inside.items() if file.is_file()}


def _start(file: Path) -> bytes:
    with file.open("rb") as handle:
        return handle.read(4 * _MAX_RESULT)


def _shown(files: dict[str, bytes], limit: int, lead: str = "File ") -> str:
    texts = {name: lenient_text(data) for name, data in files.items()}
    return "".join(
        f"\n\n{lead}{name}:\n{'(not text)' if text is None else fence(abridge(text, limit))}"
        for name, text in texts.items()
    )
