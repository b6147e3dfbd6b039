"""The kit as a preset: both instructions answer every case, and the screen is the rule."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from keepgain.cases.case import Case, CaseSet
from keepgain.cases.exposure import Exposure
from keepgain.cases.splits import Splits
from keepgain.errors import Blocked, InputError
from keepgain.guards.base import Guard
from keepgain.measures import cost
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import CaseEntry, Layout, matched
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.measures.cases.parts import WHOLE, Attempt, CheckResult, Checks, Context, Grader, Question, Target
from keepgain.models import Answer, Request
from keepgain.presets.kit.calls import generating, kit_model, labelling, provider_record
from keepgain.presets.kit.folder import Kit, open_kit
from keepgain.presets.kit.history import History
from keepgain.presets.kit.screen import CASES_TO_IMPROVE, KEPT, SIDES, KitTerms, Screen, answers_of, comparison, draws
from keepgain.store.files import Json, read_json, sha256
from keepgain.store.records import Draw, Outcome, Sample
from keepgain.store.spare import may_be_withdrawn
from keepgain.store.spend import inventory, verify_receipts
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.study.kit import CASES, CONFIG, SKILL
from keepgain.targets.model import ModelTarget
from keepgain.workspace import bundle
from keepgain.workspace.site import Site

_CONTEXT_FACTOR = 4


class KitTarget(ModelTarget):
    def __init__(self, context: Context, kit: Kit) -> None:
        super().__init__(context, kit_model(context.site, kit, "target"))
        self._kit, self._cases = kit, {case.id: case for case in kit.cases}
        self._instruction = cache(lambda commit: context.site.repo.read(commit, SKILL).decode(errors="replace"))

    def request(self, question: Question) -> Request:
        draw, case = question.draw, self._cases[question.case.id]
        return labelling(self._kit, SIDES[draw.side], self._instruction(draw.commit), case, draw.repeat)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        _pack(self.context.site, self.context.state)  # the candidate is saved before anything is spent on it
        return super().answer(questions)

    def attempt(self, question: Question, answer: Answer) -> Attempt:
        return Attempt(question, answer.value["label"], detail={"provider": provider_record(answer)})


class LabelGrader(Grader):
    """The kit's `exact-label-v2`: the label is right only if it is the very same text."""

    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        return [{WHOLE: CheckResult(float(each.text == each.question.case.expected))} for each in attempts]


class KitPreset(CaseMeasure):
    """Its file places each case, and its results/state.json is the exposure record, as the kit's format requires."""

    rule = Screen
    writer = "kit"
    confirms = False
    expects_answers = answers_in_json = True

    @cached_property
    def kit(self) -> Kit:
        return open_kit(self.site.place.folder)

    def source(self) -> Path:
        return self.site.place.folder / CASES

    def load(self) -> CaseSet:
        cases = [
            Case(each.id, each.input, each.expected, (("group", each.group),), each.split) for each in self.kit.cases
        ]
        return CaseSet(cases, self.kit.config.labels, [])

    def target(self, context: Context) -> Target:
        return KitTarget(context, self.kit)

    def grader(self, context: Context) -> Grader:
        return LabelGrader(context)

    def private_files(self) -> list[str]:
        return [CASES, "truth"]

    def own_files(self) -> list[str]:
        return []

    def check(self, baseline: str, origin: str) -> None:
        kit, folder = self.kit, self.site.folder
        self.repeats = kit.config.repeats
        if origin != baseline:
            raise InputError("A kit always starts from its approved baseline. Leave out --from-best.")
        history = History.read_or_blank(folder, kit)
        history.require_baseline(kit.binding["baselineSha256"])
        if not (folder.pending.exists() and history.holds(kit)):  # a pending run is taken over with its cases
            history.require_fresh(kit)
        if (size := len(self._generation().user)) > (limit := kit.config.max_input_chars * _CONTEXT_FACTOR):
            raise InputError(
                f"The generator would be shown {size:,} characters, and may see {limit:,}: {_CONTEXT_FACTOR} times "
                f"`maxInputChars`. Raise that in {CONFIG}, or use fewer development cases or repeats."
            )

    def max_chars(self, baseline: str) -> int:
        return self.kit.config.max_input_chars

    def history(self) -> Exposure:
        return Exposure()

    def entries(self, splits: Splits) -> dict[str, CaseEntry]:
        return {case.id: CaseEntry(case.split, case.group) for case in self.kit.cases}

    def best_cases(self, layout: Layout) -> list[str]:
        return layout.ids("development")

    def proposal_cost(self, context: Context, max_chars: int) -> cost.Cost:
        return cost.of_call(kit_model(self.site, self.kit, "proposer"), self._generation(), len(self.kit.baseline))

    def describe(self, context: Context, layout: Layout, terms: Terms) -> Survey:
        config = self.kit.config
        own = KitTerms([{"id": case.id, "split": case.split, "group": case.group} for case in self.kit.cases])
        terms = replace(terms, rule="screen", metric="accuracy", approved_by=config.approved_by)
        rows = [
            ("Measure", f"{config.model} answers each case {config.repeats} times under both instructions"),
            ("Rule", f"in each split, no answer regresses and at least {CASES_TO_IMPROVE} cases improve"),
        ]
        return Survey(terms.stored() | own.stored(), rows)

    def binding(self, state: RunState) -> Json:
        return self.kit.binding

    def begin(self, state: RunState) -> None:
        folder = self.site.folder
        history = History.read_or_blank(folder, self.kit, state.id)
        if folder.pending.exists():
            if read_json(folder.pending).get("stateSha256") != sha256(folder.summary.read_bytes()):
                raise Blocked(f"{folder.summary} has changed since run {state.id} was prepared. Restore it from git.")
        elif not history.holds(self.kit):
            history.write(history.exposure.adding(self.kit.binding["allProvenance"]).fields())
        if not may_be_withdrawn(state):
            History.read(folder).exposure.write_spare(folder.summary)
        _pack(self.site, state)

    def guards(self, state: RunState) -> list[Guard]:
        return []

    def of_best(self, state: RunState) -> list[Draw]:
        return [] if state.of_best else draws(state, "best", state.baseline, "development")

    def finished(self, state: RunState) -> tuple[str, str] | None:
        return None

    def evidence(self, state: RunState) -> list[Sample]:
        """The screen has had the held-out answers taken, whatever the candidate did in development."""
        return matched(state.kept[0].samples) if state.kept else []

    def review(self, state: RunState, outcome: Outcome) -> Outcome:
        if not state.kept:
            decision = state.experiments[0].decision if state.experiments else None
            return Outcome("unchanged", decision.reason if decision else "the run ended before its screen")
        shown = "lies above zero" if outcome.verdict == "confirmed" else "includes zero"
        return replace(outcome, reason=f"{KEPT}, and the interval on the held-out cases {shown}")

    def result(self, state: RunState) -> Json:
        calls = self.site.folder.calls(state.id)
        if faults := verify_receipts(calls):
            raise Blocked(f"There is no comparison, since a receipt in {calls} does not match. {faults[0]} Restore it.")
        experiment = state.experiments[0] if state.experiments else None
        skill = self.site.repo.read(experiment.commit, SKILL).decode() if experiment and experiment.commit else None
        generation = experiment.data.get("generation") if experiment else None
        answers = {name: answers_of(state, _samples(state), side) for side, name in SIDES.items()}
        records = [generation, *(row["provider"] for rows in answers.values() for row in rows)]
        return answers | {
            "candidateSkill": skill,
            "candidateSkillSha256": sha256(skill) if skill else state.binding["baselineSha256"],
            "generation": generation,
            "comparison": comparison(state, _samples(state)),
            "callReceipts": [record for record in inventory(calls) if "successSha256" in record],
            "totalTokensReported": _tokens(record for record in records if record),
            "dollarCost": "unknown; reconcile with account billing",
        }

    def end(self, state: RunState) -> None:
        history = History.read(self.site.folder)
        if history.state.get("latestProposalRunId") != state.id:
            history.write({"cycle": history.state.get("cycle", 0) + 1, "latestProposalRunId": state.id})

    def _generation(self) -> Request:
        """The generator's request, at its longest."""
        config, longest = self.kit.config, max(self.kit.config.labels, key=len)
        observed = [(case, n, longest) for case in self.kit.split("development") for n in range(config.repeats)]
        return generating(self.kit, observed)


def _samples(state: RunState) -> list[Sample]:
    return state.of_best.get(state.baseline, []) + (state.experiments[0].samples if state.experiments else [])


def _pack(site: Site, state: RunState) -> None:
    """A kit's workflow keeps only results/, and that must be enough to resume on another machine."""
    bundle.pack(site.repo, site.folder.path, state.id, state.baseline, state.branch)


def _tokens(records: Iterable[Json]) -> int | str:
    totals: list[Any] = [(record["usage"] or {}).get("total_tokens") for record in records]
    return sum(totals) if all(isinstance(total, int) for total in totals) else "unknown"
