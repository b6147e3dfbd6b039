"""A prompt, or a program, judged on the owner's file of cases."""

import posixpath
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from statistics import fmean

from keepgain.cases.case import Case, CaseSet, some
from keepgain.cases.graders import Grader, built_in, prepared
from keepgain.cases.load import Columns, load_cases
from keepgain.cases.splits import Wishes
from keepgain.cases.tables import column_key
from keepgain.errors import InputError
from keepgain.guards.base import Candidate, Guard
from keepgain.guards.size import default_cap
from keepgain.measures import cost
from keepgain.measures.base import Bench, Survey
from keepgain.measures.cases.answering import stem
from keepgain.measures.cases.bench import CasesBench
from keepgain.measures.cases.grading import function_grader, load_function
from keepgain.measures.cases.paired import PairedMeasure
from keepgain.measures.cases.plan import Terms
from keepgain.models import Model, Request, connect, label_schema
from keepgain.store.files import Json, canonical, sha256
from keepgain.store.state import RunState
from keepgain.study.cases import CaseMeasure
from keepgain.study.place import expand_home
from keepgain.workspace.git import ABSENT, SYMLINK
from keepgain.workspace.shell import show
from keepgain.workspace.site import Site

_RECALLED_FOR = timedelta(days=1)
"""A provider may change a model under the same id, so older answers are not compared with new ones."""
_PROPOSAL_CALLS = 2
_FREE_TEXT_CHARS = 200
"""What a likely answer says besides the expected one, where no schema holds it."""
_LIKELY_GROWTH = 0.15
"""How far towards the size cap the text has grown, on average over a run."""


class CasesMeasure(PairedMeasure):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        assert isinstance(site.study.measure, CaseMeasure)
        self.table = site.study.measure

    @cached_property
    def model(self) -> Model:
        return connect(self.site, self.table.model or "", "target")

    @cached_property
    def grader(self) -> Grader | None:
        """None for a command, which needs a copy to run in."""
        table = self.table
        if self.site.grader:
            return function_grader(self.site.grader)
        if table.grade_function:
            return function_grader(load_function(self.site.base, table.grade_function))
        return None if table.grade_command else built_in(table.grader, self.loaded.labels, table.tolerance)

    @property
    def schema(self) -> Json | None:
        return label_schema(self.loaded.labels) if self.loaded.labels else None

    @property
    def _own_grader(self) -> bool:
        return self.table.own_grader or self.site.grader is not None

    def source(self) -> Path:
        return self.site.base / expand_home(self.table.cases)

    def load(self) -> CaseSet:
        table = self.table
        if table.expected is None and not self._own_grader:
            raise InputError("[measure] needs `expected`, the column with the right answers, or a grader of your own.")
        columns = Columns(
            table.input, table.expected, table.id, table.group, table.source, table.split, table.must_have
        )
        if table.expected and column_key(table.expected) in map(column_key, table.input):
            raise InputError(f"The column {table.expected!r} is both `input` and `expected`. Take it out of `input`.")
        labelled = table.grader == "label" and not self._own_grader
        cases = load_cases(self.source(), columns, labelled=labelled, sheet=table.sheet)
        return cases if self._own_grader else prepared(table.grader, cases)

    def prompt_file(self, commit: str) -> str:
        """The editable file, which a model gets as its system message."""
        named = {posixpath.normpath(pattern.lstrip("/")) for pattern in self.site.study.editable}
        paths = list(self.texts(commit))
        paths = [path for path in paths if path in named] or paths  # "prompt.txt" also matches old/prompt.txt
        if len(paths) != 1:
            raise InputError(
                f"`editable` must match one file, the prompt, and it matches {some(paths) or 'none'}. Name that file."
            )
        return paths[0]

    def prompt(self, commit: str) -> str:
        return self.texts(commit)[self.prompt_file(commit)]

    def survey(self, baseline: str, origin: str) -> Survey:
        if (rule := self.site.study.referee.rule) != "auto":
            raise InputError(
                f'Cases are compared in pairs, and rule = "{rule}" is not for them. Remove it from [referee].'
            )
        if self.table.model and not self.prompt(baseline).strip():
            raise InputError(f"{self.prompt_file(baseline)} is empty. Write a sentence that names the task.")
        self.grader  # noqa: B018  (a grader that cannot be loaded is refused before anything is spent)
        survey = super().survey(baseline, origin)
        if self.table.model:
            survey.warnings.extend(filter(None, [self.model.problem()]))
            survey.setup["max_output_tokens"] = self.model.table.max_output_tokens
            if recall := self._cut_short():
                survey.setup["recall"] = recall
        return survey

    def terms(self, baseline: str) -> Terms:
        table = self.table
        max_chars = table.max_chars or default_cap(self.chars(baseline))
        grader = table.grade_function or (show(table.grade_command) if table.grade_command else table.grader)
        answers = self.model.describe() if table.model else show(table.command or "")
        prompt, schema = self.prompt(baseline) if table.model else "", self.schema
        longest = prompt + "x" * (max_chars - len(prompt))
        growth = int(_LIKELY_GROWTH * (max_chars - self.chars(baseline)))
        cases = self.loaded.cases[:1_000]
        usual_input = "x" * int(fmean(len(case.input.encode("utf-8", "replace")) for case in cases))
        usual = Request("", "", prompt + "x" * growth, usual_input, schema)
        usual_answer = fmean(len(case.expected) for case in cases) + (0 if schema else _FREE_TEXT_CHARS)
        proposing = cost.of_proposal(
            self.site, self.chars(baseline) + growth, max_chars, attempts=_PROPOSAL_CALLS, repairs=bool(table.command)
        )

        def price(case: Case) -> float | None:
            return self.model.worst_usd(Request("", "", longest, case.input, schema)) if table.model else 0.0

        return Terms(
            max_chars,
            metric="score" if self._own_grader or table.grader == "json" else "accuracy",
            repeats=table.repeats,
            concurrency=self.model.provider.concurrency if table.model else table.concurrency,
            calls=1 if table.model else 0,
            usd=None if price(Case("", "")) is None else lambda case: price(case) or 0.0,
            likely_usd=cost.of_call(self.model, usual, usual_answer).likely if table.model else 0.0,
            basis=cost.call_basis(self.model, usual) if table.model else "",
            proposing=proposing,
            ablate=self.site.study.referee.ablate,
            wishes=Wishes(table.development, table.validation, table.heldout),
            rows=[("Measure", f"{answers}, graded by {'your function' if self.site.grader else grader}")],
        )

    def binding(self, state: RunState) -> Json:
        binding = super().binding(state) | {"labelsSha256": sha256("\n".join(self.loaded.labels))}
        if (
            self.table.grade_function
            and (path := self.site.base / self.table.grade_function.rpartition(":")[0]).exists()
        ):
            binding["graderSha256"] = sha256(path.read_bytes())
        return binding | ({"modelSha256": self._model_sha256()} if self.table.model else {})

    def guards(self, state: RunState) -> list[Guard]:
        def only_the_prompt(candidate: Candidate) -> str | None:
            prompt = self.prompt_file(state.baseline)
            if any(change.path != prompt or change.new_mode in (ABSENT, SYMLINK) for change in candidate.changes):
                return f"only the text of {prompt} reaches the model, and it changes something else"
            return None

        return [*([only_the_prompt] if self.table.model else []), *super().guards(state)]

    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        return CasesBench(self, state, slot)

    def _cut_short(self) -> Json | None:
        """The answers of a comparison that a ceiling cut short in the run before, should this run make it again.

        No verdict was ever drawn from them, so they are as good as new ones.
        """
        if not self.site.folder.runs():
            return None
        before = self.site.folder.open().state
        recent = datetime.now(UTC) - datetime.fromisoformat(before.started) < _RECALLED_FOR
        if (
            before.stop not in ("calls", "usd")
            or not recent
            or before.binding.get("modelSha256") != self._model_sha256()
        ):
            return None
        cut = [e for e in before.experiments if e.commit and not e.decision]
        versions = [("race", e.commit) for e in cut] + [("best", before.best)]
        known = [
            (purpose, commit) for purpose, commit in versions if commit and self.site.repo.resolve(f"{commit}^{{tree}}")
        ]
        return {"run": before.id, "stems": sorted({stem(purpose, self.prompt(commit)) for purpose, commit in known})}

    def _model_sha256(self) -> str:
        """The settings that shape an answer. Prices, limits and the address may change in mid-run."""
        return sha256(canonical(self.model.table.model_dump(include={"api", "name", "temperature", "effort", "extra"})))
