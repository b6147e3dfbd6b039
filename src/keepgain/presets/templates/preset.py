"""The templates as a preset: its cases are past decisions, which a model replays under each version of the brief."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from keepgain.archive.query import META_TAG
from keepgain.cases.case import Case, CaseSet
from keepgain.cases.exposure import Exposure, marks_of
from keepgain.cases.splits import Splits, WantedSizes
from keepgain.errors import InputError
from keepgain.guards.base import Guard
from keepgain.guards.constitution import MAX_LINES, constitution_guard
from keepgain.measures.base import Survey
from keepgain.measures.cases import exposure, survey
from keepgain.measures.cases.layout import CaseEntry, Layout, matched
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.measures.cases.parts import Context, Grader, Target
from keepgain.measures.cases.rule import Rule
from keepgain.models import connect
from keepgain.presets.templates import files
from keepgain.presets.templates.benchmark import (
    FEWEST_REPLAYS,
    MOST_HELDOUT,
    MOST_REPLAYS,
    TEMPLATE,
    TemplateTerms,
    decisions,
)
from keepgain.presets.templates.corpus import PastRun, read_corpus, state_folders
from keepgain.presets.templates.diagnosis import FAULTS, diagnose
from keepgain.presets.templates.replay import FORM, ORDERS, Briefs, ChoiceGrader, Reader, ReplayRule
from keepgain.store.files import Json, canonical, sha256, write_bytes
from keepgain.store.records import Experiment, Outcome, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.study.meta import TemplatesTable
from keepgain.study.place import expand_home
from keepgain.workspace.site import Site

_GAMING = [
    ("Drop or soften a rule", "the constitution is code: such a candidate is refused unmeasured"),
    ("Add words that only tick the checklist", "the replay must not worsen, and only the replay can confirm a gain"),
    ("Fit the replayed decisions", "the proposer sees none of them, and the confirmation uses others"),
]


class TemplatesPreset(CaseMeasure):
    rule = ReplayRule
    repeats = ORDERS
    how_to_add_cases = "by finishing other runs"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        assert isinstance(site.study.measure, TemplatesTable)
        self.table = site.study.measure
        self.folder = posixpath.normpath(self.table.templates)
        self.path = posixpath.normpath(posixpath.join(self.folder, TEMPLATE))
        self._briefs: dict[str, Briefs] = {}

    @cached_property
    def _corpus(self) -> tuple[list[PastRun], list[str]]:
        return read_corpus(list(state_folders(self.site.base, self.table.runs)))

    @cached_property
    def _usable(self) -> list[Json]:
        """The latest decisions, less those that an earlier run of this study held out."""
        found, history = decisions(self._corpus[0]), self.history()
        usable = [each for each in found if "heldout" not in history.splits_of(marks_of(_case(each["id"])))]
        return usable[: 2 * MOST_HELDOUT]

    def source(self) -> Path:
        return self.site.folder.path / "meta"

    def load(self) -> CaseSet:
        return CaseSet([_case(each["id"]) for each in self._usable], [], self._corpus[1])

    def cases(self, state: RunState) -> Mapping[str, Case]:
        return {name: _case(name) for name in Layout.of(state).cases}

    def main_file(self) -> str:
        return self.path

    def target(self, context: Context) -> Target:
        return Reader(context, self.table.model, self.briefs(context.state))

    def grader(self, context: Context) -> Grader:
        return ChoiceGrader(context)

    def briefs(self, state: RunState) -> Briefs:
        """Those of the run's frozen decisions; before it begins, of all that it may choose from."""
        terms = state.read(TemplateTerms)
        if terms.fingerprint not in self._briefs:
            found = [*terms.benchmark["replay"], *terms.benchmark["heldout"]] if terms.benchmark else self._usable
            self._briefs[terms.fingerprint] = Briefs(self.site.repo, self.folder, found)
        return self._briefs[terms.fingerprint]

    def private_files(self) -> list[str]:
        present = [name for name in self.table.runs if (self.site.base / expand_home(name)).is_dir()]
        return [self.site.relative(folder) for folder in state_folders(self.site.base, present)]

    def own_files(self) -> list[str]:
        return []

    def check(self, baseline: str, origin: str) -> None:
        if self.path not in self.site.repo.files(baseline) or not self.site.scope.editable(self.path):
            raise InputError(
                f"`measure.templates` needs {self.path}, committed and in `editable`. "
                "`keepgain archive improve` sets up such a study."
            )
        if self.site.study.checks:
            raise InputError("A study of the templates runs no commands, so it takes no [[checks]]. Remove them.")
        self._require_eligible()
        self.briefs(RunState()).rendered(origin)

    def wanted_sizes(self) -> WantedSizes:
        replayed = min(max(len(self._usable) // 2, FEWEST_REPLAYS), MOST_REPLAYS)
        return WantedSizes(replayed, 0, min(len(self._usable) - replayed, MOST_HELDOUT), makes_do=True)

    def history(self) -> Exposure:
        """The ledgers name the decisions that each run used, so they are the record."""
        rows = []
        for run in self.site.folder.runs():
            state = self.site.folder.open(run).state
            used = exposure.rows_of_run(state, self.cases(state))
            rows += [row for row in used if state.plan or row["split"] != "heldout"]
        return Exposure(rows)

    def entries(self, splits: Splits) -> dict[str, CaseEntry]:
        return survey.entries(splits)  # with nothing to hold out, a run can still keep, but not confirm

    def best_cases(self, layout: Layout) -> list[str]:
        return []

    def describe(self, context: Context, layout: Layout, terms: Terms) -> Survey:
        runs, by_id = self._corpus[0], {each["id"]: each for each in self._usable}
        weaknesses, diagnosis = diagnose(runs)
        splits = {"replay": layout.ids("development"), "heldout": layout.ids("heldout")}
        benchmark = {name: [by_id[case] for case in cases] for name, cases in splits.items()}
        corpus = [run.summary() for run in runs]
        own = TemplateTerms(benchmark, sha256(canonical(benchmark)), diagnosis, weaknesses or list(FAULTS), corpus)
        tags = {"domain_tags": [META_TAG, "autoresearch"], "failure_mode_tags": weaknesses[:3]}
        archive = {"target_slug": "keepgain", **tags}
        terms = replace(terms, rule="replay", metric="replayed decisions got right", archive=archive)
        model = connect(self.site, self.table.model, "judge")
        rows = [
            ("Template", self.path),
            ("Evidence", f"{len(runs)} finished runs; the commonest weaknesses: {', '.join(weaknesses[:3]) or 'none'}"),
            ("Reader", f"{model.describe()}, which is sent the briefs of those runs; each case is a past decision"),
        ]
        return Survey(terms.stored() | own.stored(), rows, _GAMING, list(filter(None, [model.problem()])))

    def binding(self, state: RunState) -> Json:
        return {"metaBenchmarkSha256": state.read(TemplateTerms).fingerprint}

    def begin(self, state: RunState) -> None:
        files.write_frozen(self.site.folder, state)

    def guards(self, state: RunState) -> list[Guard]:
        return [constitution_guard(self.path, self.briefs(state).rendered), *super().guards(state)]

    def feedback(self, state: RunState) -> str:
        missing = [name for name, passed in self.briefs(state).qualities(state.best).items() if not passed]
        return (
            f"{self.path} is the brief that proposers read. {state.read(TemplateTerms).diagnosis}\n\n"
            f"Qualities that the brief lacks: {', '.join(missing) or 'none'}.\n\n"
            f"Make one procedural change of at most {MAX_LINES} lines against one of those weaknesses, and leave the "
            f"rules as they are. Your hypothesis must read {FORM}."
        )

    def new_rule(self, state: RunState, experiment: Experiment) -> Rule:
        return ReplayRule(state, experiment, self.briefs(state))

    def evidence(self, state: RunState) -> list[Sample]:
        return matched(super().evidence(state))

    def review(self, state: RunState, outcome: Outcome) -> Outcome:
        if outcome.verdict == "unchanged":
            return Outcome("unchanged", "no change to the brief was kept")
        outcome.notes.append("The replay measures the choice between past ideas, and not the invention of new ones.")
        limits = ["the constitution is weakened", "the replay sample is missing or tiny"]
        outcome.detail["archive"] = {"do_not_apply_when": limits}
        return outcome

    def end(self, state: RunState) -> None:
        files.write_decision(self.site, state, self.briefs(state))

    def _require_eligible(self) -> None:
        runs = self._corpus[0]
        needs = (
            (len(runs), self.table.min_runs, "finished runs"),
            (sum(bool(run.decided) for run in runs), self.table.min_runs // 2, "runs that decided an experiment"),
            (len(self._usable), FEWEST_REPLAYS, "decisions to replay, each a keep beside a dropped experiment"),
        )
        report = self.site.folder.path / "meta" / "ineligible.md"
        if not (lacks := [f"{needed} {what} (there are {have})" for have, needed, what in needs if have < needed]):
            return report.unlink(missing_ok=True)
        reason = f"Self-improvement is not eligible yet. It needs {'; '.join(lacks)}."
        write_bytes(report, f"{reason}\n".encode())
        raise InputError(f"{reason} Make more runs, or add other studies' folders to `measure.runs`.")


def _case(decision: str) -> Case:
    """A decision as a case. Its text is a brief, which no proposer may see, so its input is only its name."""
    return Case(decision, f"decision {decision}")
