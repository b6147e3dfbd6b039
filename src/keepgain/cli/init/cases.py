"""`keepgain init` for a prompt and a file of cases."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from keepgain.cases.case import CaseSet
from keepgain.cases.guess import Guess, guess
from keepgain.cases.load import load_cases
from keepgain.cli.init.budget import Workload, with_ceilings
from keepgain.cli.init.text import DEFAULT_MODELS, Common, effort_line, line, model_with_a_key
from keepgain.errors import InputError
from keepgain.graders.builtin import prepared
from keepgain.guards.size import default_cap
from keepgain.study.models import model_table
from keepgain.wording import plural

_EXPERIMENTS, _CALLS_AN_EXPERIMENT, _OUTPUT_TOKENS = 20, 300, 4_096
_TASKS = {
    "text": "Reply with the {expected} alone, and nothing else.",
    "number": "Work out the {expected}, and end your reply with that number.",
    "json": "Reply with one JSON object, the {expected}, with these fields: {fields}.",
}
_ROLES = {
    "id": "names each case",
    "group": "cases of one group stay in one split, and count once",
    "source": "so do cases of one source",
    "split": "your own choice of split",
    "must_have": "no version is kept if one of these gets worse",
}


def init_cases(
    folder: Path,
    *,
    cases: Path,
    prompt: Path | None = None,
    model: str | None = None,
    input_columns: Sequence[str] = (),
    expected: str | None = None,
    common: Common | None = None,
) -> tuple[str, list[str]]:
    """The text of a study for `folder`, and what to tell the owner. Drafts the prompt if there is none."""
    common = common or Common()
    goal = common.goal
    prompt = prompt or folder / "prompt.txt"
    editable = os.path.relpath(prompt.absolute(), folder.absolute())
    if editable.startswith("../") or prompt.is_dir() or prompt.resolve() == cases.resolve():
        raise InputError(f"--prompt must name a text file inside {folder}, other than the case file. {prompt} is not.")
    found = guess(cases, input_columns, expected)
    loaded = load_cases(cases, found.columns, labelled=found.grader == "label", sheet=found.sheet)
    loaded = prepared(found.grader, loaded)
    chosen = model or model_with_a_key()
    name = chosen or DEFAULT_MODELS["OPENAI_API_KEY"]
    source = os.path.relpath(cases.absolute(), folder.absolute())
    study = "\n".join([*_head(goal, editable, found), *_measure(source, found), *_rest(name)])
    told = [
        f"Read {plural(len(loaded.cases), 'case')}: the input from {', '.join(map(repr, found.columns.input))}, and "
        f"the right answer from {found.columns.expected!r}"
        + (f", with {len(loaded.labels)} labels." if loaded.labels else f", compared as {found.grader}."),
        *loaded.warnings,
    ]
    if not prompt.exists() or not prompt.read_bytes().strip():
        prompt.parent.mkdir(parents=True, exist_ok=True)
        prompt.write_text(_draft(found, loaded, goal), encoding="utf-8")
        told.append(f"Drafted {editable}. A sentence on what the task is for gives the run a better start.")
    if not model:
        told.append(
            f"The model is {name}; change it under [models.target]{'' if chosen else ', or set OPENAI_API_KEY'}."
        )
    inputs = sum(len(case.input.encode()) for case in loaded.cases) // len(loaded.cases)
    # An experiment has the searched cases, a little over half of all, answered twice at worst.
    workload = Workload(len(loaded.cases), default_cap(prompt.stat().st_size) + inputs, _CALLS_AN_EXPERIMENT)
    study, ceilings = with_ceilings(common.over(study), workload)
    return study, told + ceilings


def _draft(found: Guess, loaded: CaseSet, goal: str) -> str:
    """A first prompt. It quotes no case, since any of them may be held out."""
    expected = (found.columns.expected or "answer").replace("_", " ").lower()
    if found.grader == "label":
        labels = "\n".join(f"- {label}" for label in loaded.labels)
        task = f"Read the user's message and choose its {expected}. Answer with exactly one of these labels:\n{labels}"
    else:
        objects = [json.loads(case.expected) for case in loaded.cases[:1_000]] if found.grader == "json" else []
        fields = ", ".join(list(dict.fromkeys(name for value in objects for name in value))[:50])
        task = "Read the user's message. " + _TASKS[found.grader].format(expected=expected, fields=fields)
    return f"{goal}\n\n{task}\n".lstrip()


def _head(goal: str, editable: str, found: Guess) -> list[str]:
    # Anchored and escaped, so that the pattern matches this one file.
    pattern = ("" if "/" in editable else "/") + re.sub(r"[\\*?\[\]!#]", r"\\\g<0>", editable)
    return [
        "# `keepgain check` shows the plan and its cost. `keepgain run` carries it out.",
        line("goal", goal or f"Get the {found.columns.expected} right on more cases"),
        line("editable", [pattern], "the system message; it changes only when you promote"),
    ]


def _measure(source: str, found: Guess) -> list[str]:
    columns = found.columns
    lines = ["", "[measure]", line("cases", source), *([line("sheet", found.sheet)] if found.sheet else [])]
    lines += [
        line("input", columns.input[0] if len(columns.input) == 1 else columns.input, "a column, or a list of them"),
        line("expected", columns.expected),
    ]
    for role, comment in _ROLES.items():
        if column := getattr(columns, role):
            lines.append(line(role, column, comment))
        elif role in ("group", "must_have"):
            lines.append(line(f"# {role}", "<column>", comment))
    return [*lines, line("grader", found.grader, "label, exact, text, contains, regex, number or json")]


def _rest(name: str) -> list[str]:
    table = model_table({}, name)
    lines = [line("model", "target"), "", "[models.target]"]
    lines += [line("api", table.api, "responses, chat, anthropic or local"), line("name", table.name)]
    if table.api in ("responses", "anthropic"):
        lines += [
            effort_line(name),
            line("max_output_tokens", _OUTPUT_TOKENS, "the cap on one answer, reasoning included"),
            line("# base_url", "http://127.0.0.1:8080/v1", 'with api = "chat": Ollama, vLLM, llama.cpp, OpenRouter'),
            "# usd_per_mtok = { input = 1.0, output = 4.0 }  # if the model's price is not known",
        ]
    lines += ["", "[[proposer]]", line("kind", "examples", "adds worked examples from the development cases")]
    edits = [
        "[[proposer]]",
        line("kind", "model", "reads the failures and makes one focused edit"),
        line("# model", "openai:<id>", "by default the target; a stronger one writes better edits"),
    ]
    if table.api == "local":
        edits = ["# A small model writes poor edits. With a larger one:", *(f"# {e.removeprefix('# ')}" for e in edits)]
    lines += ["", *edits, "", "[budget]", line("experiments", _EXPERIMENTS)]
    if table.api == "local":
        lines.append(line("calls", _EXPERIMENTS * _CALLS_AN_EXPERIMENT, "a hard ceiling, over every role"))
        lines.append(line("uncertain", 5, "for a paid proposer: calls of unknown outcome to write off"))
    return [*lines, ""]
