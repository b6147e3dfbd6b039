"""A model that reads the development failures and makes one edit to the text.

The edit comes as JSON with the old passage and the new, never as the whole text. So a reply that is cut off cannot
parse, no fence has to be guessed at, and what the model did not mean to touch stays byte for byte.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, islice

from keepgain.cases.case import Case
from keepgain.errors import InputError
from keepgain.measures.cases.development import Development, input_text
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.models import Model, Request, object_schema
from keepgain.proposers.agent.reply import wants_ideas
from keepgain.proposers.base import Proposal, ProposerFailed, Task
from keepgain.proposers.code.blocks import BadEdit
from keepgain.proposers.code.context import CHARS_PER_TOKEN
from keepgain.proposers.examples.block import HEADING
from keepgain.proposers.text.draft import Draft
from keepgain.proposers.text.rivals import Rival, rivals
from keepgain.proposers.writer import ask_fitted, fitted, writer_of
from keepgain.store.files import Json
from keepgain.store.state import RunState
from keepgain.study.proposers import ModelProposer
from keepgain.wording import abridge, some
from keepgain.workspace.merge import carry_over
from keepgain.workspace.site import Site

Texts = Mapping[str, str]

_ATTEMPTS = 2
_OUTPUT_TOKENS = 8_000
_LOCAL_OUTPUT_TOKENS = 400
"""A small model that has not finished by then is repeating itself, at some 20 tokens a second."""
_BUILD_EVERY = 3
_CASES_SHOWN, _RIVAL_CHARS = 6, 600
_STRING: Json = {"type": "string"}


@dataclass(frozen=True)
class _Start:
    """The texts that the model edits: the best's, or those with a rival's change carried over."""

    texts: Texts
    rival: Rival | None = None


class TextEdits:
    repairs = True

    def __init__(self, site: Site, table: ModelProposer, measure: CaseMeasure) -> None:
        self.site, self.table, self._measure = site, table, measure
        self._target = site.study.measure.main_model()

    @cached_property
    def _model(self) -> Model:
        return writer_of(self.site, self.table)

    def describe(self) -> str:
        # The measure reports what is wrong with its own model.
        if self.table.model not in (None, self._target) and (problem := self._model.problem()):
            raise InputError(problem)
        return f"{self._model.describe()} reads the development failures, and makes one edit at a time"

    def propose(self, task: Task) -> Proposal:
        measure = self._measure
        development = measure.development(task.state)
        draft = Draft(measure.texts, task.workdir, task.state.best)
        best = draft.texts
        front = [] if task.repair else rivals(development, task.state)
        combined = self._combined(task, front, best, development)
        if not combined or draft.problem(combined[0]):
            combined = self._edited(task, draft, self._start(task, front, best), development)
        texts, proposal = combined
        draft.write(texts)
        return proposal

    def _combined(
        self, task: Task, front: list[Rival], best: Texts, development: Development
    ) -> tuple[Texts, Proposal] | None:
        """Combine two changes that were each ahead, but by too little to tell. It costs no call."""
        if _turns_since(task.state, "combines") < 1:
            return None
        done = [experiment.data.get("combines") for experiment in task.state.experiments]
        singles = [rival for rival in front if rival.promising and "combines" not in rival.experiment.data]
        for one, other in combinations(singles[:4], 2):
            numbers = sorted((one.experiment.n, other.experiment.n))
            first = None if numbers in done else self._carried(task, one, best)
            both = first and self._carried(task, other, first)
            if both and both != self._carried(task, other, best) and _size(both) <= development.max_chars:
                said = " + ".join(abridge(task.state.experiment(n).hypothesis, 100) for n in numbers)
                hypothesis = f"Combine experiments {numbers[0]} and {numbers[1]}: {said}"
                return both, Proposal(hypothesis, {"combines": numbers})
        return None

    def _start(self, task: Task, front: list[Rival], best: Texts) -> _Start:
        if _turns_since(task.state, "builds_on") >= _BUILD_EVERY - 1:
            done = {experiment.data.get("builds_on") for experiment in task.state.experiments}
            for rival in front:
                if rival.wins and rival.experiment.n not in done and (texts := self._carried(task, rival, best)):
                    return _Start(texts, rival)
        return _Start(best)

    def _carried(self, task: Task, rival: Rival, onto: Texts) -> Texts | None:
        """`onto` with the rival's change, if that fits and is news."""
        before, after = (
            {path: text.replace("\r\n", "\n") for path, text in self._measure.texts.of(commit or "").items()}
            for commit in (rival.experiment.base, rival.experiment.commit)
        )
        if not before.keys() == after.keys() == onto.keys():
            return None
        merged = {path: carry_over(before[path], after[path], text) for path, text in onto.items()}
        texts = {path: text for path, text in merged.items() if text is not None}
        return texts if texts.keys() == onto.keys() and texts != onto else None

    def _edited(self, task: Task, draft: Draft, start: _Start, development: Development) -> tuple[Texts, Proposal]:
        problem = ""
        receipts: list[int] = []
        for attempt in range(_ATTEMPTS):
            build = partial(self._request, task, draft, start, attempt, problem)
            answer = ask_fitted(self._model, self.site.receipts, build)
            receipts.append(answer.receipt)
            if not answer.ok:
                problem = f"it was not a whole answer ({answer.reason}). Be briefer."
                continue
            try:
                texts = _applied(answer.value, draft, start.texts, development.max_chars)
            except BadEdit as error:
                problem = str(error)
                continue
            return texts, _proposal(task, answer.value, start.rival, receipts)
        raise ProposerFailed(f"No usable edit in {_ATTEMPTS} replies: {problem}")

    def _request(self, task: Task, draft: Draft, start: _Start, attempt: int, problem: str) -> Request:
        local = self._model.table.api == "local"
        ideas = wants_ideas(self.site) and not local
        most = int(self.table.context_tokens * CHARS_PER_TOKEN)
        brief, room = fitted(self._model, task.brief, _size(start.texts), most)
        prompt = self.site.render(
            "text_edit.md.j2",
            brief=brief,
            files={path: abridge(text, room // len(start.texts), head=0.5) for path, text in start.texts.items()},
            notes={name: _note(draft, name) for name in start.texts},
            aim=self._measure.aim(task.state),
            rival=start.rival and _shown(start.rival),
            wants_ideas=ideas,
            problem=problem,
        )
        # The target's own cap is sized for its answers, which may be one word.
        is_target = self.table.model in (None, self._target)
        cap: int | None = _LOCAL_OUTPUT_TOKENS if local else _OUTPUT_TOKENS
        if not is_target and "max_output_tokens" in self._model.table.model_fields_set:
            cap = None
        return Request(
            f"propose/{task.n}/{task.repair}/edit-{attempt}",
            "proposal",
            "You improve a prompt by experiments, one edit at a time.",
            prompt,
            _schema(list(start.texts), ideas),
            # Left to itself the embedded model does not sample, and would repeat a rejected edit.
            temperature=0.6 if local else None,
            max_output_tokens=cap,
            loose=True,
        )


def replaced(text: str, old: str, new: str) -> str:
    """`text` with its one `old`, however that is spaced, made `new`. With no `old`, `new` follows the instructions."""
    if not old.strip():
        rules, heading, examples = text.partition(f"\n\n{HEADING}")
        return f"{rules.rstrip()}\n{new.strip()}{heading or chr(10)}{examples}" if new.strip() else text
    spans = [found.span() for found in re.finditer(re.escape(old), text)]
    if not spans:
        spans = [found.span() for found in re.finditer(r"\s+".join(map(re.escape, old.split())), text)]
        new = new.strip()
    if not spans:
        raise BadEdit(
            f'"old" ({abridge(old, 80)!r}) is not in the text. Copy it exactly, or leave it "" to add a passage.'
        )
    if len(spans) > 1:
        raise BadEdit(f'"old" ({abridge(old, 80)!r}) occurs {len(spans)} times. Quote more of the text.')
    return text[: spans[0][0]] + new + text[spans[0][1] :]


def _note(draft: Draft, name: str) -> str:
    """What the model must know of a template."""
    note = ""
    if placeholders := draft.placeholders(name):
        note = f"The app fills in {some(placeholders, 12)}. Keep each as it is, and add none."
    if draft.template(name).escaped("{") != "{":
        note += " A literal brace is written twice: {{ and }}."
    return note.strip()


def _applied(edit: Json, draft: Draft, texts: Texts, max_chars: int) -> Texts:
    path = edit.get("file") or next(iter(texts))
    old, new = (edit[key].replace("\r\n", "\n") for key in ("old", "new"))
    new = draft.template(path).mended(new, texts[path])
    text = replaced(texts[path], old, new) if old.strip() else _with_passage(*draft.split(path, texts[path]), new)
    edited = {**texts, path: text}
    if problem := draft.problem(edited):
        raise BadEdit(problem)
    if edited[path].split() == texts[path].split():
        raise BadEdit("the edit changes nothing.")
    if _size(edited) > max_chars:
        raise BadEdit(f"it makes the text {_size(edited):,} characters long, over the size cap of {max_chars:,}.")
    return edited


def _with_passage(instructions: str, closing: str, new: str) -> str:
    """A text with a passage after its instructions, which end in as many line ends as before."""
    if not instructions.strip():
        return f"{new.strip()}\n{closing}"
    ending = instructions[len(instructions.rstrip("\n")) :]
    return replaced(instructions, "", new).rstrip("\n") + ending + closing


def _proposal(task: Task, edit: Json, rival: Rival | None, receipts: list[int]) -> Proposal:
    earlier = task.state.experiment(task.n).hypothesis if task.repair else ""
    said = next(filter(str.strip, (earlier, edit["hypothesis"], edit["new"], f"Remove: {edit['old']}")))
    data: Json = {"receipts": receipts, "diagnosis": abridge(edit["diagnosis"], 600)}
    if ideas := [abridge(" ".join(idea.split()), 200) for idea in edit.get("ideas", [])[:3] if idea.strip()]:
        data["ideas"] = ideas
    if rival:
        data["builds_on"] = rival.experiment.n
        said = f"{said.rstrip('. ')} (on top of experiment {rival.experiment.n})"
    return Proposal(abridge(" ".join(said.split()), 300, head=0.85), data)


def _schema(paths: list[str], ideas: bool) -> Json:
    file = {"file": {"type": "string", "enum": paths}} if len(paths) > 1 else {}
    more = {"ideas": {"type": "array", "items": _STRING}} if ideas else {}
    return object_schema(diagnosis=_STRING, **file, old=_STRING, new=_STRING, hypothesis=_STRING, **more)


def _shown(rival: Rival) -> dict[str, object]:
    def lines(cases: list[Case]) -> list[str]:
        shown = (
            {
                "input": abridge(input_text(case), _RIVAL_CHARS, head=0.5),
                "expected": abridge(case.expected, _RIVAL_CHARS, head=0.5),
            }
            for case in cases
        )
        return [json.dumps(case, ensure_ascii=False) for case in islice(shown, _CASES_SHOWN)]

    experiment = rival.experiment
    return {
        "n": experiment.n,
        "hypothesis": experiment.hypothesis,
        "wins": lines(rival.wins),
        "broke": lines(rival.broke),
    }


def _turns_since(state: RunState, key: str) -> int:
    """How many proposals have come since the last whose record has this key."""
    proposed = [experiment for experiment in state.experiments if experiment.commit or experiment.decision]
    return next((n for n, experiment in enumerate(reversed(proposed)) if key in experiment.data), len(proposed))


def _size(texts: Texts) -> int:
    return sum(map(len, texts.values()))
