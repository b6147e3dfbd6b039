"""The text of a study on cases, from what `init` has found out."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from keepgain.cases.case import CaseSet
from keepgain.cases.checks import JUDGE, parse_check
from keepgain.cases.guess import Guess
from keepgain.cases.header import position
from keepgain.cases.splits import ENOUGH
from keepgain.cli.init.budget import Workload, with_ceilings
from keepgain.cli.init.served import server_of, short_form
from keepgain.cli.init.text import DEFAULT_MODELS, Common, effort_line, line, model_with_a_key
from keepgain.errors import InputError
from keepgain.guards.size import default_cap
from keepgain.study.models import model_table
from keepgain.wording import some

_EXPERIMENTS, _CALLS_AN_EXPERIMENT, _OUTPUT_TOKENS = 20, 300, 4_096
_ROLES = {
    "id": "names each case",
    "group": "cases of one group stay in one split, and count once",
    "source": "so do cases of one source",
    "split": "your own choice of split",
    "must_have": "no version is kept if one of these gets worse",
}


@dataclass
class CaseStudy:
    folder: Path
    cases: Path
    found: Guess
    loaded: CaseSet
    editable: list[str]
    """Paths in `folder`."""
    prompt_chars: int
    model: str | None = None
    """A short form, such as `openai:<id>`; by default one for which there is a key."""
    model_keys: dict[str, object] = field(default_factory=dict)
    """For [models.target], in place of the defaults. None leaves one out."""
    measure: list[str] = field(default_factory=list)
    """More lines for [measure]."""
    tables: list[str] = field(default_factory=list)
    """More tables, such as a judge's."""
    hidden: list[str] = field(default_factory=list)
    rubric: Sequence[str] = ()
    judge: str | None = None
    metric: str | None = None
    calls_an_answer: int = 1
    takes_examples: bool = True
    """Whether there is one prompt to add worked examples to. They would break a file of code."""
    source: str = ""
    """The app's code, which may hold the address of its model's server."""

    def take_model_of(self, source: str, names: Sequence[str]) -> list[str]:
        """Use the first of the models that the app's source names, unless one is chosen. Gives what to tell."""
        self.source, names = source, list(dict.fromkeys(filter(None, names)))
        if self.model or not names:
            return []
        self.model = short_form(names[0], source)
        if not self.model:
            return [
                f"Your program asks for {names[0]}, whose server is not known. To measure that model, set "
                "OPENAI_BASE_URL to its address, and run this command again with --force."
            ]
        others = f", also in place of {some(names[1:])}" if names[1:] else ""
        return [f"The model is {names[0]}, as in your program{others}; change it under [models.target]."]

    def written(self, common: Common) -> tuple[str, list[str]]:
        """The study's text, and what to tell the owner of the choices in it."""
        chosen = self.model or model_with_a_key()
        name, told = chosen or DEFAULT_MODELS["OPENAI_API_KEY"], []
        if not self.model:
            told.append(
                f"The model is {name}; change it under [models.target]{'' if chosen else ', or set OPENAI_API_KEY'}."
            )
        if "base_url" not in self.model_keys and (address := server_of(name, self.source)):
            self.model_keys = {"api": "chat", "base_url": address} | self.model_keys
            told.append(f"Calls to {name.partition(':')[2]} go to {address}.")
        measure = [*self._columns(), *self._sizes(told), *self._grading(told), *self._metric(told), *self.measure]
        text = "\n".join([*self._head(common.goal), "", "[measure]", *measure, *self._rest(name)])
        cases = self.loaded.cases
        inputs = sum(len(case.input.encode()) for case in cases) // len(cases)
        calls = self.calls_an_answer + self.is_judged()
        # An experiment has the searched cases, a little over half of all, answered twice at worst.
        workload = Workload(calls * len(cases), default_cap(self.prompt_chars) + inputs, calls * _CALLS_AN_EXPERIMENT)
        text, ceilings = with_ceilings(common.over(text), workload)
        return text, told + ceilings

    def _head(self, goal: str) -> list[str]:
        expected = self.found.columns.expected
        if self.found.grader == "rubric":
            goal = goal or "Pass more of the checks"
        named = "answer" if position(expected or "") is not None or expected == "assistant" else expected
        return [
            "# `keepgain check` shows the plan and its cost. `keepgain run` carries it out.",
            line("goal", goal or f"Get the {named} right on more cases"),
            line("editable", list(map(_pattern, self.editable)), "it changes only when you promote"),
            *([line("hidden", list(map(_pattern, self.hidden)), "they hold the cases")] if self.hidden else []),
        ]

    def _columns(self) -> list[str]:
        columns, source = self.found.columns, os.path.relpath(self.cases.absolute(), self.folder.absolute())
        lines = [line("cases", source), *([line("sheet", self.found.sheet)] if self.found.sheet else [])]
        lines.append(line("input", _named(columns.input), "a column's name or position, or a list of them"))
        if columns.expected:
            lines.append(line("expected", _named([columns.expected])))
        for role, comment in _ROLES.items():
            if column := getattr(columns, role):
                lines.append(line(role, _named([column]), comment))
            elif role in ("group", "must_have"):
                lines.append(line(f"# {role}", "<column>", comment))
        return lines

    def _sizes(self, told: list[str]) -> list[str]:
        """Limits for a published file's splits, all of whose cases would be answered otherwise."""
        placed = Counter(case.split for case in self.loaded.cases)
        large = {split: size for split, size in ENOUGH.items() if placed[split] > 2 * size}
        if large:
            told.append("The file's own splits are large, so a run takes a part of each. The sizes are in [measure].")
        return [
            line(split, size, f"of the {placed[split]:,} that the file puts there") for split, size in large.items()
        ]

    def _grading(self, told: list[str]) -> list[str]:
        columns, grader, lines = self.found.columns, self.found.grader, []
        if grader != "rubric":
            lines.append(line("grader", grader, "label, exact, text, contains, regex, number, json or tool"))
        if grader in ("label", "text", "number"):
            key = "extract" if columns.extract else "# extract"
            lines.append(line(key, True, "the model may reason first; only its final answer is graded"))
        if self.rubric:
            lines.append(line("rubric", list(self.rubric)))
        elif grader in ("text", "rubric") and not (columns.extract or columns.rubric):
            lines.append(line("# rubric", ["It is polite."], "for free text, with no `grader`: a judge decides"))
        if columns.rubric:
            lines.append(line("rubric_column", _named(columns.rubric), "each case's own checks"))
        if self.is_judged():
            lines.append(line("judge", self.judge or "target", "the model that decides the rubric's sentences"))
            lines.append(line("# judge_labels", "labelled.csv", "answers that you passed or failed, to check it by"))
            if not self.judge:
                told.append("The model judges its own answers. To have another do it, change `judge` in [measure].")
        elif self.judge:
            raise InputError("--judge has nothing to decide. Give it a sentence, as --rubric 'It is polite.'")
        return lines

    def is_judged(self) -> bool:
        own = (check for case in self.loaded.cases for check in case.checks)
        return any(check.kind == JUDGE for check in (*map(parse_check, self.rubric), *own))

    def _metric(self, told: list[str]) -> list[str]:
        """Macro-F1 for skewed labels, where answering the commonest one would look like a gain in accuracy."""
        lines = [line("# objective", "cost", "look for a cheaper version that is no worse")]
        if self.metric or not self.loaded.labels or self.rubric or self.found.columns.rubric:
            return [line("metric", self.metric), *lines] if self.metric else lines
        times = Counter(case.expected for case in self.loaded.cases).most_common()
        (commonest, most), fewest = times[0], times[-1][1]
        share = most / len(self.loaded.cases)
        if share <= 0.6 and (share < 1.5 / len(times) or most < 3 * fewest):
            return [line("# metric", "macro_f1", "or balanced_accuracy: for skewed labels"), *lines]
        told.append(
            f"{share:.0%} of the cases are {commonest!r}, so the metric is macro-F1, which weighs labels alike."
        )
        return [line("metric", "macro_f1", "the labels are skewed; or accuracy, balanced_accuracy"), *lines]

    def _rest(self, name: str) -> list[str]:
        table, given = model_table({}, name), dict(self.model_keys)
        lines = [line("model", "target"), "", "[models.target]"]
        lines.append(line("api", given.pop("api", table.api), "responses, chat, anthropic or local"))
        lines.append(line("name", table.name))
        if table.api in ("responses", "anthropic"):
            defaults = {
                "effort": effort_line(name),
                "max_output_tokens": line(
                    "max_output_tokens", _OUTPUT_TOKENS, "the cap on one answer, reasoning included"
                ),
                "base_url": line(
                    "# base_url", "http://127.0.0.1:8080/v1", 'with api = "chat": Ollama, vLLM, llama.cpp, OpenRouter'
                ),
                "usd_per_mtok": "# usd_per_mtok = { input = 1.0, output = 4.0 }  # if the model's price is not known",
            }
            lines += [default for key, default in defaults.items() if key not in given]
        extra = given.pop("extra", {})
        lines += [line(key, value) for key, value in given.items() if value is not None]
        lines += [line(f"extra.{key}", value) for key, value in extra.items()] if isinstance(extra, dict) else []
        lines += [f"\n{text.strip()}" for text in self.tables]
        if self.takes_examples:
            lines += ["", "[[proposer]]", line("kind", "examples", "adds worked examples from the development cases")]
        edits = [
            "[[proposer]]",
            line("kind", "model", "reads the failures and makes one focused edit"),
            line("# model", "openai:<id>", "by default the target; a stronger one writes better edits"),
        ]
        if table.api == "local" and self.takes_examples:
            larger = "# A small model writes poor edits. With a larger one:"
            edits = [larger, *(f"# {edit.removeprefix('# ')}" for edit in edits)]
        lines += ["", *edits, "", "[budget]", line("experiments", _EXPERIMENTS)]
        if table.api == "local":
            calls = _EXPERIMENTS * _CALLS_AN_EXPERIMENT * (self.calls_an_answer + self.is_judged())
            lines.append(line("calls", calls, "a hard ceiling, over every role"))
            lines.append(line("uncertain", 5, "for a paid proposer: calls of unknown outcome to write off"))
        return [*lines, ""]


def _pattern(path: str) -> str:
    """Anchored and escaped, so that it matches this one file."""
    return ("" if "/" in path else "/") + re.sub(r"[\\*?\[\]!#]", r"\\\g<0>", path)


def _named(columns: Sequence[str]) -> object:
    """Columns as the study writes them: a position as a number, and one column without a list."""
    names = [int(name[1:]) if re.fullmatch(r"#[1-9]\d*", name) else name for name in columns]
    return names[0] if len(names) == 1 else names
