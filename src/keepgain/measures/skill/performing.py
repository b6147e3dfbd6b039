"""Putting a version's instructions to work: as a model's system message, or installed for a real agent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from keepgain.measures.cases.answering import each
from keepgain.measures.skill.subject import Subject
from keepgain.models import Model, Request, connect, label_schema
from keepgain.models.agent import Agent, AgentRun
from keepgain.skills.document import lenient_text
from keepgain.skills.judge import roomy
from keepgain.skills.plan import Scenario, Trigger
from keepgain.skills.target import Skill, write_files
from keepgain.store.files import sha256
from keepgain.store.records import WRITTEN_OFF
from keepgain.study.models import model_table
from keepgain.study.templating import clip, fence

MAX_TRANSCRIPT = 40_000
_MAX_INPUT, _MAX_RESULT = 20_000, 4_000
_LOAD, _SKIP = "load the skill", "answer without it"
_CHOOSE = """\
You are an assistant with many skills, and you load one only when its description fits the user's request.
Decide whether to load this one. Do not answer the request.

name: {name}
description: {description}"""


@dataclass(frozen=True)
class Task:
    key: str
    stage: str
    skill: Skill
    item: Scenario | Trigger


@dataclass(frozen=True)
class Performance:
    transcript: str | None
    """None if no usable answer came."""
    reason: str
    receipt: int
    loaded: bool = False
    cause: str = ""
    """Why no answer came: see `Unscored.cause`."""


def performer(subject: Subject) -> "ByModel | ByAgent":
    site, name = subject.site, subject.table.model or ""
    table = model_table(site.study.models, name)
    if table.api == "agent" and (subject.on_disk.main or "").lower() == "skill.md":
        return ByAgent(subject, Agent(site, table.name, "target", timeout=table.timeout))
    return ByModel(subject, connect(site, name, "target"))


class ByModel:
    def __init__(self, subject: Subject, model: Model) -> None:
        self._subject, self.model = subject, model

    def describe(self) -> str:
        return f"{self.model.describe()}, with the instructions as its system message and no tools"

    def digests(self, skill: Skill) -> dict[str, str]:
        """What each part of the plan depends on. A part whose digest is unchanged need not be paid for again."""
        description = skill.document.description if skill.document else ""
        return {"cases": sha256(skill.instructions())[:16], "triggers": sha256(description)[:16]}

    def worst_usd(self, task: Task) -> float | None:
        return self.model.worst_usd(self._request(task))

    def perform(self, tasks: Sequence[Task]) -> list[Performance]:
        return [
            Performance(
                clip(answer.text, MAX_TRANSCRIPT, head=0.5) if answer.ok else None,
                answer.reason,
                answer.receipt,
                answer.value.get("label") == _LOAD,
                answer.cause or answer.status,
            )
            for answer in self.model.ask_all([self._request(task) for task in tasks])
        ]

    def _request(self, task: Task) -> Request:
        item, document = task.item, task.skill.document
        if isinstance(item, Trigger):
            system = _CHOOSE.format(name=task.skill.name, description=document.description if document else "")
            return Request(task.key, task.stage, system, item.query, label_schema([_LOAD, _SKIP]), case=item.id)
        user = item.prompt + _shown(self._subject.inputs(item), _MAX_INPUT)
        cap = roomy(self.model)
        return Request(task.key, task.stage, task.skill.instructions(), user, max_output_tokens=cap, case=item.id)


class ByAgent:
    """The agent has a home of its own, so the only copy of the skill that it can find is the one on trial."""

    def __init__(self, subject: Subject, agent: Agent) -> None:
        self._subject, self._agent = subject, agent

    def describe(self) -> str:
        return f"{self._agent.describe()}; it gets the skill installed, and none of yours"

    def digests(self, skill: Skill) -> dict[str, str]:
        description = skill.document.description if skill.document else ""
        return {"cases": skill.behaviour, "triggers": sha256(description)[:16]}

    def worst_usd(self, _: Task) -> float | None:
        return self._agent.program.usd

    def perform(self, tasks: Sequence[Task]) -> list[Performance]:
        return each(self._perform, tasks, 4, self._subject.site.receipts.stop)

    def _perform(self, task: Task) -> Performance:
        item, place = task.item, f"{self._agent.skills}/{task.skill.name}"
        with self._subject.scratch() as folder:
            if isinstance(item, Scenario):
                write_files(folder, self._subject.inputs(item))
                prompt = f"Read {place}/{task.skill.main} and follow that skill for this task.\n\n{item.prompt}"
            else:
                prompt = item.query
            task.skill.write_to(folder / place)
            run = self._agent.run(Request(task.key, task.stage, "", prompt, case=item.id), folder)
            if run.status != "ok":
                return Performance(
                    None, run.reason, run.receipt, cause=WRITTEN_OFF if run.status == "written_off" else "other"
                )
            written = _written(folder, [path for path in run.changed if not path.startswith(place)])
        blind, loaded = _without_skill(run, task.skill)
        transcript = blind.transcript() + _shown(written, _MAX_RESULT, "The agent wrote ")
        return Performance(clip(transcript, MAX_TRANSCRIPT, head=0.5), "", run.receipt, loaded)


def _without_skill(run: AgentRun, skill: Skill) -> tuple[AgentRun, bool]:
    """The run less the skill's own text, which would show the judge the version, and lend it words to quote."""
    steps, loaded = [], False
    rules = {line.strip() for path in skill.prose for line in skill.texts[path].splitlines() if len(line.strip()) > 12}
    rules |= {rule.encode("unicode_escape").decode() for rule in rules}
    for step in run.steps:
        if "result" in step:
            text = str(step["result"])
            quotes_skill = sum(rule in text for rule in rules) >= max(1, min(3, len(rules)))
            step = {"result": "(the skill's text)" if quotes_skill else clip(text, _MAX_RESULT, head=0.5)}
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
        f"\n\n{lead}{name}:\n{'(not text)' if text is None else fence(clip(text, limit))}"
        for name, text in texts.items()
    )
