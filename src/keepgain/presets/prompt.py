"""A prompt, or a program, judged on the owner's file of cases."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain
from pathlib import Path

from keepgain.cases.case import CaseSet
from keepgain.cases.exposure import Exposure, marks_of
from keepgain.cases.splits import WantedSizes
from keepgain.errors import InputError
from keepgain.graders.builtin import BuiltInGrader
from keepgain.graders.command import CommandGrader
from keepgain.graders.function import FunctionGrader
from keepgain.graders.grading import Grading
from keepgain.guards.base import Guard
from keepgain.measures import cost
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import TIE, Layout
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.measures.cases.parts import Context, Grader, Target
from keepgain.presets.uncounted import uncounted_calls
from keepgain.prompts.document import Invalid
from keepgain.prompts.files import reader_of
from keepgain.prompts.find import is_source_file, refuse_whole_file
from keepgain.store.files import Json, canonical, sha256
from keepgain.store.records import Outcome
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.study.cases import CaseTable
from keepgain.study.models import model_table
from keepgain.study.place import expand_home
from keepgain.study.proposers import ExamplesProposer
from keepgain.targets.model import CallTerms
from keepgain.targets.program import program_target
from keepgain.targets.prompt import AppRequest, PromptTarget
from keepgain.wording import command_text, some
from keepgain.workspace.git import GitError
from keepgain.workspace.site import Site

_RECALLED_FOR = timedelta(days=1)
"""A provider may change a model under the same id, so older answers are not compared with new ones."""
_PROPOSAL_CALLS = 2
_FAILURES = 20
"""How many cases a brief is likely to show."""
_GAMING = [
    ("Fit the cases that it sees", "the gain is confirmed on held-out cases, once"),
    ("Paste cases into the text", "quoting an unseen case is refused; a quoted development case does not count"),
    ("Grow without end", "the size cap"),
]


Fits = Callable[[CaseTable], object]

# The first entry that fits a study's [measure] is used.
TARGETS: list[tuple[Fits, Callable[[Context, CaseTable], Target]]] = [
    (lambda table: table.model and not table.command, PromptTarget),
    (lambda table: True, program_target),
]
GRADERS: list[tuple[Fits, Callable[[Context, CaseTable], Grader]]] = [
    (lambda table: table.grade_function, FunctionGrader),
    (lambda table: table.grade_command, CommandGrader),
    (lambda table: True, BuiltInGrader),
]


class PromptPreset(CaseMeasure):
    writer = "text"
    doubts_zero = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        assert isinstance(site.study.measure, CaseTable)
        self.table, self.repeats = site.study.measure, site.study.measure.repeats
        self.batch = self.table.batch if self.table.objective == "score" else 0
        self.grading = Grading(site, self.table)
        self.expects_answers = self.grading.shows_expected
        self.scoring = "" if self.table.metric == "accuracy" else self.table.metric

    @cached_property
    def default_proposers(self) -> Sequence[ExamplesProposer]:  # type: ignore[override]
        """Worked examples, which take no call and so need no leave. A program may have no prompt to add them to."""
        if self.table.command:
            try:
                self.main_file()
            except InputError:
                return ()
        return (ExamplesProposer(kind="examples"),) if self.table.model else ()

    @cached_property
    def answers_in_json(self) -> bool:  # type: ignore[override]
        return self.texts.built_here and self._app.asks_for_label(RunState())

    @cached_property
    def _app(self) -> AppRequest:
        return AppRequest(self.site, self.table, self.texts, self.loaded.cases[0])

    def main_file(self) -> str:
        if self.texts.built_here:
            return self._app.conversation.instructions()
        name = list(self.texts.prompts.editable)[-1] if self.texts.has_prompts else self.texts.only_file
        if is_source_file(name):
            string = f'name its prompt in [measure], as prompt = "{name}:SYSTEM"; ' if reader_of(name) else ""
            raise InputError(
                f"{name} is code, which worked examples would break. To go on, {string}move the prompt to a text "
                'file; or have a model edit the code, with kind = "model" as the only [[proposer]].'
            )
        if not self.texts.has_prompts:
            refuse_whole_file(name, self.texts.files(self.texts.baseline))
        return name

    def source(self) -> Path:
        return self.site.base / expand_home(self.table.cases)

    def load(self) -> CaseSet:
        found = self.grading.readings(self.source())
        return self.grading.prepared(self._as_read_before(next(found), found))

    def private_files(self) -> list[str]:
        return [*super().private_files(), *self.grading.private_files()]

    def _as_read_before(self, best: CaseSet, others: Iterator[CaseSet]) -> CaseSet:
        """The reading of the case file that earlier runs used. In another, their cases would look fresh or edited."""
        second = next(others, None)
        if second is None:
            return best
        candidates, folder = chain([best, second], others), self.site.folder
        last = folder.open().state if folder.runs() else RunState()
        bound, ids = last.binding.items(), set(Layout.of(last).cases)
        history = Exposure.read(self.record).with_spare(self.record)
        most_used = -1
        for cases in candidates:
            with suppress(InputError):
                if _hashes(self.grading.prepared(cases), ids).items() <= bound:
                    return cases
            used = sum(bool(history.splits_of([mark])) for case in cases.cases for mark in marks_of(case))
            if used > most_used:
                best, most_used = cases, used
            if not history.provenance and not ids:
                break
        return best

    def target(self, context: Context) -> Target:
        return self.target_of(context, self.table)

    def planned_target(self, context: Context) -> Target:
        """The one that answers for the baseline."""
        return self.target_of(context, self.table)

    def target_of(self, context: Context, table: CaseTable) -> Target:
        if self.site.target:
            return program_target(context, table)
        make = next(make for fits, make in TARGETS if fits(table))
        return make(replace(context, cases=self.loaded.cases), table)

    def grader(self, context: Context) -> Grader:
        make = FunctionGrader if self.site.grader else next(make for fits, make in GRADERS if fits(self.table))
        return self.grading.grader(context, make, self.loaded)

    def check(self, baseline: str, origin: str) -> None:
        if (rule := self.site.study.referee.rule) != "auto":
            raise InputError(
                f'Cases are compared in pairs, and rule = "{rule}" is not for them. Remove it from [referee].'
            )
        if not (self.texts.built_here or self.table.prompt):
            return
        for name, address in self.texts.prompts.editable.items():
            if not self.texts.of(baseline)[name].strip():
                raise InputError(f"{name} is empty. Write a sentence that names the task.")
            if not address.keys:
                refuse_whole_file(name, self.texts.files(baseline), is_named=bool(self.table.prompt))

    def max_chars(self, baseline: str) -> int:
        return self.table.max_chars or super().max_chars(baseline)

    def wanted_sizes(self) -> WantedSizes:
        return WantedSizes(
            self.table.development, self.table.validation, self.table.heldout, in_batches=self.batch != 0
        )

    def proposal_cost(self, context: Context, max_chars: int) -> cost.Cost:
        chars = self.texts.chars(context.state.baseline)
        likely = chars + int(cost.LIKELY_GROWTH * (max_chars - chars))
        shown = sum(len(case.input) + len(case.expected) for case in self.loaded.cases[:_FAILURES])
        likely += min(shown, self.site.study.brief.max_chars // 2)
        return cost.of_proposal(
            self.site, likely, max_chars, attempts=_PROPOSAL_CALLS, repairs=not self.texts.built_here
        )

    def describe(self, context: Context, layout: Layout, terms: Terms) -> Survey:
        table, target = self.table, self.planned_target(context)
        metric = "score" if self.grading.gives_shares else table.metric
        setup = replace(terms, rule="paired", metric=metric).stored()
        if isinstance(target, PromptTarget):
            setup |= CallTerms(target.model.table.max_output_tokens, self._cut_short(target)).stored()
        grader = table.grade_function or command_text(table.grade_command or table.grader)
        if self.site.grader and not table.grade_function:
            grader = "your function"
        rule = f"ahead of the best on the {layout.gate} cases, in pairs; hopeless candidates stop early"
        if terms.batch > 1:
            rule += f". Up to {terms.batch} proposals from one best share their cases, and the better half goes on"
        rows = [("Measure", f"{target.describe()}, graded by {grader}"), ("Keep rule", rule)]
        if table.command and self.texts.has_prompts:
            rows.append(("May change", f"only the text of {some(list(self.texts.prompts.editable))}"))
        uncounted = uncounted_calls(self.site, table)
        return self.grading.added_to(
            Survey(setup, rows + uncounted.rows, _GAMING, uncounted.warnings), context, self.loaded
        )

    def binding(self, state: RunState) -> Json:
        """The run's own cases, so that the file may be saved again, reordered or added to; and what grades them."""
        binding = _hashes(self.loaded, self.cases_of_run(state)) | self.grading.binding(self.cases_of_run(state))
        grader = self.site.base / (self.table.grade_function or "").rpartition(":")[0]
        if grader.is_file():
            binding["graderSha256"] = sha256(grader.read_bytes())
        if self.table.model:
            binding["modelSha256"] = self._model_sha256()
        if self.table.answer_schema or self.table.tools:
            binding["requestSha256"] = self._app.fingerprint()
        if self.site.target or "target" in state.binding:  # a resume needs the function again
            binding["target"] = "function" if self.site.target else "study"
        return binding

    def guards(self, state: RunState) -> list[Guard]:
        own: list[Guard] = [self.texts.only_prompts] if self.texts.has_prompts else []
        if own and state.terms.rule_version >= 3:  # an earlier run keeps the guards that it began with
            own.append(self.texts.sound_edit)
        return [*own, *super().guards(state)]

    def feedback(self, state: RunState) -> str:
        rules = self.texts.prompts.rules() if self.texts.has_prompts else ""
        return f"{rules}\n\n{super().feedback(state)}".strip()

    def review(self, state: RunState, outcome: Outcome) -> Outcome:
        self.grading.review(state, outcome)
        if (outcome.best or 0) >= 1 - TIE:
            outcome.notes.append("The best passes every held-out case; harder cases would tell more.")
        return outcome

    def _cut_short(self, target: PromptTarget) -> Json | None:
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
        try:
            return {"run": before.id, "stems": sorted({target.key_stem(purpose, commit) for purpose, commit in known})}
        except (GitError, Invalid, KeyError):  # that run had other prompts
            return None

    def _model_sha256(self) -> str:
        return model_table(self.site.study.models, self.table.model or "").fingerprint


def _hashes(cases: CaseSet, ids: Container[str]) -> Json:
    rows = sorted((case.id, case.input, case.expected) for case in cases.cases if case.id in ids)
    return {"casesSha256": sha256(canonical(rows)), "labelsSha256": sha256("\n".join(cases.labels))}
