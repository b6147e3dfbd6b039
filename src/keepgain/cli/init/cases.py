"""`keepgain init` for a prompt and a file of cases."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from keepgain.cases.case import CaseSet
from keepgain.cases.chat import ANSWER_COLUMN
from keepgain.cases.guess import Guess, guess
from keepgain.cases.header import position
from keepgain.cases.load import load_cases
from keepgain.cli.init.case_study import CaseStudy
from keepgain.cli.init.program import OwnProgram
from keepgain.cli.init.prompt import own_prompt
from keepgain.cli.init.text import Common, line
from keepgain.errors import InputError
from keepgain.graders.builtin import prepared
from keepgain.graders.grading import parse_rubric
from keepgain.prompts.files import reader_of
from keepgain.store.files import write_bytes
from keepgain.wording import plural

_METRICS = ("accuracy", "macro_f1", "balanced_accuracy")
_TASKS = {
    "text": "Reply with the {expected} alone, and nothing else.",
    "number": "Work out the {expected}, and end your reply with that number.",
    "json": "Reply with one JSON object, the {expected}, with these fields: {fields}.",
    "tool": "Call the tool that it needs, if it needs one.",
    "rubric": "Write a helpful reply.",
}
_REASON_FIRST = 'Work it out step by step, then end with a line of the form "Answer: ...".'
_ASKS_TO_REASON = re.compile(
    r"(?i)step[- ]by[- ]step|chain[- ]of[- ]thought|\b(?:think|reason|explain)\b.{0,60}\b(?:then|before|first)\b"
    r"|final answer|\\boxed|<answer>"
)


def init_cases(
    folder: Path,
    *,
    cases: Path,
    prompt: Path | Sequence[Path] | None = None,
    model: str | None = None,
    input_columns: Sequence[str] = (),
    expected: str | None = None,
    rubric: Sequence[str] = (),
    judge: str | None = None,
    metric: str | None = None,
    common: Common | None = None,
    program: OwnProgram | None = None,
) -> tuple[str, list[str]]:
    """The text of a study for `folder`, and what to tell the owner. Drafts the prompt if there is none."""
    common = common or Common()
    if metric and metric not in _METRICS:
        raise InputError(f"For cases, --metric is one of {', '.join(_METRICS)}.")
    parse_rubric(rubric)
    named = [prompt] if isinstance(prompt, Path) else list(prompt or [folder / "prompt.txt"])
    if any(each.resolve() == cases.resolve() for each in named):
        raise InputError(f"--prompt must name a text file inside {folder}, other than the case file. {cases} is not.")
    own = program.prompt(named if prompt else []) if program else own_prompt(folder, named)

    def columns(inputs: Sequence[str]) -> Guess:
        return guess(cases, inputs, expected, has_rubric=bool(rubric))

    found = own.guess(cases, input_columns, columns) if own and not program else columns(input_columns)
    found = _with_room_to_reason(found, own.text if own else found.system)
    loaded = load_cases(cases, found.columns, labelled=found.grader == "label", sheet=found.sheet)
    loaded = prepared(found.grader, loaded)
    told = [_what_was_read(found, loaded), *loaded.warnings]
    text = own.text if own else found.system or _draft(found, loaded, common.goal)
    if program:
        study = CaseStudy(folder, cases, found, loaded, program.files(own), len(text), model)
        study.rubric, study.judge, study.metric = rubric, judge, metric
        told += program.complete(study, own)
        written, choices = study.written(common)
        return written, told + choices
    editable = own.editable if own else [os.path.relpath(named[0].absolute(), folder.absolute())]
    study = CaseStudy(folder, cases, found, loaded, editable, len(text), model)
    study.rubric, study.judge, study.metric = rubric, judge, metric
    if own:
        told += study.take_model_of(own.source, [own.model(found)])
    if own or found.system:  # their app sends this prompt, and no schema of ours
        study.measure.append(own.key if own else line("prompt", editable[0]))
        if _would_ramble(study) and not (own and own.shapes_answer(found)):
            study.measure.append(line("schema", "labels", "holds a small model to the labels"))
            told.append(
                'A small model rambles unless it is held to the labels, so the study has schema = "labels". If your '
                "app will send no schema, remove that line, and set `max_output_tokens` to what an answer needs."
            )
    in_code = own and any(map(reader_of, own.editable))  # whose own tools are sent
    tools = folder / f"{cases.stem}-tools.json" if found.tools and not in_code else None
    if tools:
        study.measure.append(line("tools", tools.name, "as the conversations have them"))
    written, choices = study.written(common)
    if tools and not tools.exists():
        write_bytes(tools, found.tools.encode(errors="replace"))
    return written, [*told, *(own.told if own else [_write_prompt(named[0], text, found)]), *choices]


def _would_ramble(study: CaseStudy) -> bool:
    """Whether the embedded model is to give a label alone. Left free, it takes minutes to write up to its cap."""
    is_local = (study.model or "").startswith("local:")
    return is_local and study.found.grader == "label" and not (study.found.columns.extract or study.found.tools)


def _write_prompt(path: Path, text: str, found: Guess) -> str:
    """Gives what to tell the owner."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
    if found.system:
        return f"Wrote the system message of the conversations to {path.name}."
    return f"Drafted {path.name}. A sentence on what the task is for gives the run a better start."


def _with_room_to_reason(found: Guess, prompt: str) -> Guess:
    """With `extract`, if the prompt asks for reasoning before the answer."""
    if found.grader in ("label", "text", "number") and _ASKS_TO_REASON.search(prompt):
        return replace(found, columns=replace(found.columns, extract=True))
    return found


def _what_was_read(found: Guess, loaded: CaseSet) -> str:
    columns = found.columns
    parts = [f"the input from {_listed(columns.input)}"]
    if columns.rubric:
        parts.append(f"its checks from {_listed(columns.rubric)}")
    if columns.expected and found.grader == "rubric":
        parts.append(f"a reference for the judge from {_listed([columns.expected])}")
    elif columns.expected:
        where = "the end of " if any(case.solution for case in loaded.cases) else ""
        how = f"with {len(loaded.labels)} labels" if loaded.labels else f"compared as {found.grader}"
        parts.append(f"the right answer from {where}{_listed([columns.expected])}, {how}")
    return f"Read {plural(len(loaded.cases), 'case')}: {', and '.join(parts)}."


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f"column {name[1:]}" if re.fullmatch(r"#\d+", name) else repr(name) for name in columns)


def _draft(found: Guess, loaded: CaseSet, goal: str) -> str:
    """A first prompt. It quotes no case, since any of them may be held out."""
    column = found.columns.expected or ANSWER_COLUMN
    unnamed = column == ANSWER_COLUMN or position(column) is not None
    expected = ("label" if loaded.labels else "answer") if unnamed else column.replace("_", " ").strip().lower()
    if found.grader == "label":
        labels = "\n".join(f"- {label}" for label in loaded.labels)
        task = f"Read the user's message and choose its {expected}. Answer with exactly one of these labels:\n{labels}"
        task += f"\n{_REASON_FIRST}" if found.columns.extract else ""
    elif found.columns.extract:
        task = f"Read the user's message. {_REASON_FIRST}"
    else:
        objects = [json.loads(case.expected) for case in loaded.cases[:1_000]] if found.grader == "json" else []
        fields = ", ".join(list(dict.fromkeys(name for value in objects for name in value))[:50])
        task = "Read the user's message. " + _TASKS[found.grader].format(expected=expected, fields=fields)
    return f"{goal}\n\n{task}\n".lstrip()
