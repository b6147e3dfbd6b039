"""Compares versions on cases: each answers the same ones, and one grader judges both."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from keepgain.cases.case import Case
from keepgain.compare.aside import SIDES, begin, site_with, take
from keepgain.compare.choosing import Choice
from keepgain.compare.options import Options
from keepgain.compare.paying import Quote, paying
from keepgain.compare.result import CaseRow, Result, Scored
from keepgain.compare.versions import Version
from keepgain.compare.vetting import vet
from keepgain.engine.confirm import version_sha256
from keepgain.engine.retries import Retries
from keepgain.engine.session import Session
from keepgain.errors import InputError, KeepgainError
from keepgain.measures.cases import must_have
from keepgain.measures.cases.bench import CaseBench
from keepgain.measures.cases.layout import TIE, Layout, of_cases, of_side, scores
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.measures.cases.metric import metric_of
from keepgain.measures.cases.parts import Attempt, Context, Question, Target
from keepgain.measures.copies import Copies
from keepgain.measures.cost import Cost
from keepgain.measures.unscored import unscored_text
from keepgain.models import connect
from keepgain.models.lookup import check_models
from keepgain.models.roles import Role, measuring_roles
from keepgain.presets import make_measure
from keepgain.presets.uncounted import uncounted_calls
from keepgain.referee.cases import FEWEST
from keepgain.store.details import SampleDetail
from keepgain.store.files import Json, sha256
from keepgain.store.records import Draw, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.study.cases import CaseTable
from keepgain.study.place import Place
from keepgain.targets.prompt import REQUEST_VERSION, RequestTerms
from keepgain.wording import clip, plural, some

_FIRST_ROUND = 16
"""A version that gives no usable answer is found out on this many, before the rest is paid for."""


class SidedTarget(Target):
    """Has each version answered by a target of its own, with its own request and model."""

    def __init__(self, targets: Mapping[str, Target]) -> None:
        super().__init__(next(iter(targets.values())).context)
        self._targets = targets

    def describe(self) -> str:
        return " and ".join(target.describe() for target in self._targets.values())

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        attempts: dict[Draw, Attempt] = {}
        for commit, target in self._targets.items():
            if own := [question for question in questions if question.draw.commit == commit]:
                attempts |= {attempt.question.draw: attempt for attempt in target.answer(own)}
        return [attempts[question.draw] for question in questions]


class CaseComparison:
    def __init__(
        self, session: Session, place: Place, versions: Sequence[Version], options: Options, choice: Choice
    ) -> None:
        assert isinstance(session.measure, CaseMeasure)
        self._session, self._place, self._versions, self._options = session, place, versions, options
        self._site, self._measure, self._notes = session.site, session.measure, list(choice.notes)
        self._layout = Layout(
            choice.entries, self._measure.labels(), self._measure.repeats, scoring=self._measure.scoring
        )
        self._sides = [self._measure_of(version) for version in versions]
        self._cases: Mapping[str, Case] = self._measure.cases(self._preview(versions[0]))

    def result(self) -> Result:
        session, site = self._session, self._site
        cost, warnings = self._survey()
        self._notes += warnings
        for warning in warnings if cost.calls else ():  # before the yes
            self._options.tell(f"Warning: {warning}")
        what = f"Answering {plural(len(self._layout.cases), 'case')}{' twice' if len(self._versions) == 2 else ''}"
        runs_code = site.study.measure.commands() or site.study.measure.version_acts
        quote = Quote(what, cost, self._subject(), [each.commit for each in self._versions] if runs_code else [])
        with paying(session, self._place, self._options, quote) as purchase:
            begin(session, self._versions, self._setup(), purchase.run, purchase.seed)
            bench = self._bench()
            try:
                retries = Retries(session, bench, "confirm", session.state.baseline)
                objection, notes = vet(session, bench, retries, self._versions)
                self._answer(retries)
            finally:
                bench.close()
        result = self._conclude()
        return replace(result, objection=objection or result.objection, notes=[*notes, *result.notes, *self._notes])

    def _measure_of(self, version: Version) -> CaseMeasure:
        """The measure as a run from this version would have it."""
        study = self._site.study
        if version.model:
            study = study.model_copy(update={"measure": study.measure.model_copy(update={"model": version.model})})
        measure = make_measure(site_with(self._site, study, version.commit))
        assert isinstance(measure, CaseMeasure)
        measure.loaded = self._measure.loaded
        return measure

    def _setup(self) -> Json:
        terms = Terms(points=True, metric=self._layout.scoring or "score", rule_version=3)
        return terms.stored() | self._layout.stored() | RequestTerms(REQUEST_VERSION).stored()

    def _preview(self, version: Version) -> RunState:
        return RunState(setup=self._setup(), baseline=version.commit, origin=version.commit)

    def _context(self, measure: CaseMeasure, state: RunState, copies: Copies, model: str | None = None) -> Context:
        slot = next(iter(self._site.study.parallel.slots), {})
        variant = f"with-{sha256(model)[:8]}" if model else ""
        return Context(measure.site, state, measure.texts, self._layout.labels, slot, copies, variant=variant)

    def _questions(self) -> list[tuple[str, int]]:
        """Each case and repeat. A must-have gets enough answers for a majority."""
        layout = self._layout
        as_held_out = replace(
            layout, cases={name: replace(each, split="heldout") for name, each in layout.cases.items()}
        )
        guarded = {*layout.must_haves, *self._measure.guarded_cases(as_held_out)}
        guarded = guarded if len(self._versions) == 2 else set()
        times = {case: max(layout.repeats, must_have.ANSWERS if case in guarded else 1) for case in layout.cases}
        return [(case, repeat) for case in sorted(times) for repeat in range(times[case])]

    def _model_warnings(self) -> list[str]:
        """Refuse a model that cannot be called. Gives the warnings on the others, and on calls that go uncounted."""
        site, table = self._site, self._site.study.measure
        roles = [role for side in self._sides for role in measuring_roles(side.site.study) if role.name == "target"]
        roles += [role for role in measuring_roles(site.study) if role.name == "judge"]
        for role in roles:
            if problem := connect(site, role.model, role.name).problem():
                raise InputError(problem)
        uncounted = uncounted_calls(site, table).warnings if isinstance(table, CaseTable) else []
        return [*check_models(filter(None, map(Role.http, roles))), *uncounted]

    def _survey(self) -> tuple[Cost, list[str]]:
        """The cost of all answers and their grading, and how the calls differ from those of the owner's app."""
        total, warnings, copies = Cost(), self._model_warnings(), Copies(self._site, {})
        grader = self._measure.grader(self._context(self._measure, self._preview(self._versions[0]), copies))
        cases = [self._cases[case] for case, _ in self._questions()]
        for version, side in zip(self._versions, self._sides, strict=True):
            try:
                target = side.target(self._context(side, self._preview(version), copies))
                answers = sum((target.cost(case, 0) for case in cases), Cost())
                if not version.model or target.overrun() > 1:  # another model is meant to differ from the app's
                    warnings += target.survey(cases[0], 0).warnings
            except InputError as error:
                raise InputError(f"In {version.name}: {error}") from None
            total += answers.times(1, target.overrun())
            total += sum(map(grader.cost, cases), Cost()).times(1, grader.overrun())
        return total, list(dict.fromkeys(warnings))

    def _subject(self) -> Json:
        """What the answers depend on. Other files may change: a call is only reused for the very same request."""
        study = self._site.study
        roles = [role for side in self._sides for role in measuring_roles(side.site.study)]
        return {
            "versions": [[version_sha256(self._site, each.commit), each.model] for each in self._versions],
            "models": [[role.table.fingerprint, role.table.max_output_tokens] for role in roles],
            "measure": study.measure.model_dump(mode="json"),
            "cases": sorted(self._layout.cases),
        }

    def _bench(self) -> CaseBench:
        state, copies = self._session.state, Copies(self._site, next(iter(self._site.study.parallel.slots), {}))
        targets = {}
        for version, side in zip(self._versions, self._sides, strict=True):
            side.site.receipts, side.site.folder = self._site.receipts, self._site.folder
            own = replace(state, baseline=version.commit, origin=version.commit)
            targets[version.commit] = side.target(self._context(side, own, copies, version.model))
        context = self._context(self._measure, state, copies)
        return CaseBench(context, self._cases, SidedTarget(targets), self._measure.grader(context), False)

    def _answer(self, retries: Retries) -> None:
        session, questions = self._session, self._questions()
        random.Random(session.state.seed).shuffle(questions)
        done = 0
        while done < len(questions):
            self._options.progress(done, len(questions))
            batch = questions[done : done + (4 * _FIRST_ROUND if done else _FIRST_ROUND)]
            sides = list(zip(SIDES, self._versions, strict=False))
            draws = [Draw(side, each.commit, case=case, repeat=n) for case, n in batch for side, each in sides]
            take(session, retries, draws)
            done += len(batch)
            self._require_answers()

    def _require_answers(self) -> None:
        state = self._session.state
        answered = {sample.side for samples in state.confirmation for sample in samples}
        for side, version in zip(SIDES, self._versions, strict=False):
            unusable = [each for each in state.unscored if each.side == side and each.cause != "written_off"]
            if side not in answered and len(unusable) >= min(FEWEST, len(self._layout.cases)):
                raise KeepgainError(
                    f"{version.name} gave no usable answer. {unscored_text(unusable, len(unusable))} For one, the "
                    f"reason was: {unusable[0].reason.rstrip('.')}."
                )

    def _samples(self) -> list[list[Sample]]:
        """Each version's samples of the cases that count for all. An unusable answer is a wrong one."""
        state = self._session.state
        samples = [sample for taken in state.confirmation for sample in taken]
        unusable = [each for each in state.unscored if not each.blameless and each.cause != "no_verdict"]
        for each in unusable:
            said = SampleDetail(
                answer=f"({each.cause.replace('_', ' ')})", expected=self._cases[each.case or ""].expected
            )
            samples.append(Sample(each.side, each.commit, 0.0, 0, each.case, each.repeat, detail=each.detail | said))
        if unusable:
            self._notes.insert(0, f"{plural(len(unusable), 'unusable answer')} counted as wrong.")
        sides = [of_side(samples, side) for side in SIDES[: len(self._versions)]]
        counted = set.intersection(*(set(scores(side)) for side in sides))
        if quoted := {sample.case for sample in samples if sample.detail.get("quoted")} & counted:
            self._notes.insert(0, f"{plural(len(quoted), 'case')} that a prompt quotes did not count.")
        if not counted - quoted:
            raise KeepgainError("No case is left to score: each lacks an answer, or is quoted in a prompt.")
        return [of_cases(side, counted - quoted) for side in sides]

    def _conclude(self) -> Result:
        layout, sides = self._layout, self._samples()
        metric, cases = metric_of(layout), list(scores(sides[0]))
        scored = [
            Scored(version, metric.score_interval(samples), usd_per_case=_price(samples))
            for version, samples in zip(self._versions, sides, strict=True)
        ]
        result = Result(self._session.state, scored, len(cases), "case", cases=self._rows(sides))
        if len(sides) == 1:
            return result
        units = len({layout.unit_of[case] for case in cases})
        notes = [f"{plural(units, 'independent case')} cannot show a difference; it takes {FEWEST}."]
        broken = sorted({case for case, _ in must_have.broken(layout, *sides)})
        return replace(
            result,
            gain=metric.gain_interval(*sides),
            objection=f"it breaks {plural(len(broken), 'must-have case')}: {some(broken)}" if broken else "",
            decisive=units >= FEWEST,
            notes=notes if units < FEWEST else [],
        )

    def _rows(self, sides: Sequence[Sequence[Sample]]) -> list[CaseRow]:
        """The cases to look at, the most harmed first."""
        means, rows = [scores(side) for side in sides], []
        worst = [{one.case: one for one in sorted(side, key=lambda one: -one.value)} for side in sides]
        for name in sorted(means[0]):
            case, values = self._cases[name], [each[name] for each in means]
            if abs(values[-1] - (values[0] if len(sides) == 2 else 1)) > TIE:
                answers = [each[name].detail.get("answer", "") for each in worst]
                rows.append(CaseRow(name, clip(case.input, 2_000), case.expected, answers, values))
        return sorted(rows, key=lambda row: row.scores[-1] - sum(row.scores[:-1]))


def _price(samples: Sequence[Sample]) -> float | None:
    prices = [sample.detail["usd"] for sample in samples if "usd" in sample.detail]
    return fmean(prices) if prices and any(prices) else None
