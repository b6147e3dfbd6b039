"""What a study's `[measure]` says of grading: how its cases are read, and what the plan and the outcome add."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from keepgain.cases.case import Case, CaseSet, Check
from keepgain.cases.chat import ANSWER_COLUMN
from keepgain.cases.checks import JUDGE, UnknownKind, filled, is_test, parse_check, placeholders
from keepgain.cases.final import final_answer
from keepgain.cases.labelled import LabelledAnswer, read_labelled
from keepgain.cases.load import Columns, case_readings, distinct_checks
from keepgain.cases.tables import column_key, read_table
from keepgain.errors import InputError
from keepgain.graders import agreement
from keepgain.graders.builtin import prepared
from keepgain.graders.rubric import RubricGrader
from keepgain.measures.base import Survey
from keepgain.measures.cases.parts import Context, Grader
from keepgain.models import connect
from keepgain.store.files import Json, canonical, sha256
from keepgain.store.records import Outcome
from keepgain.store.state import RunState
from keepgain.study.cases import CaseTable
from keepgain.study.models import model_table
from keepgain.study.place import expand_home
from keepgain.wording import clip, plural
from keepgain.workspace.site import Site

_SAMPLE = 200
_key = cache(column_key)
_JUDGE_GAMING = ("Talk to the judge", "it never sees the prompt, takes no orders from an answer, and must quote it")


class Grading:
    def __init__(self, site: Site, table: CaseTable) -> None:
        self._site, self._table = site, table
        self.own = table.own_grader or site.grader is not None
        """Whether the owner's own function or command grades."""
        self.compares = self.own or table.grader != "rubric"
        """Whether anything besides a rubric does."""
        self.shows_expected = not (self.own or table.extract) and table.grader not in ("regex", "contains", "rubric")
        """Whether a case's `expected` is a whole answer, fit to be shown as an example."""
        self.gives_shares = self.own or table.has_rubric or table.grader == "json"
        """Whether an answer may score between 0 and 1."""
        self._labels_file = site.base / expand_home(table.judge_labels) if table.judge_labels else None

    def readings(self, source: Path) -> Iterator[CaseSet]:
        """The cases of the file, in each encoding that it may have. `prepared` completes one."""
        table, expected = self._table, self._table.expected
        if expected is None and not self.own and table.grader != "rubric":
            if not read_table(source, (), table.sheet).is_chat:
                raise InputError(
                    "[measure] needs `expected`, the column with the right answers, a `rubric` or a grader of your own."
                )
            expected = ANSWER_COLUMN
        if expected and column_key(expected) in map(column_key, table.input):
            raise InputError(f"The column {expected!r} is both `input` and `expected`. Take it out of `input`.")
        columns = Columns(
            table.input,
            expected,
            table.id,
            table.group,
            table.source,
            table.split,
            table.must_have,
            rubric=table.rubric_column,
            needs_expected=self.compares,
            extract=table.extract,
        )
        labelled = table.grader == "label" and not self.own
        return case_readings(source, columns, labelled=labelled, sheet=table.sheet)

    def prepared(self, cases: CaseSet) -> CaseSet:
        """The cases with their expected answers as the grader takes them, and with the study's rubric."""
        cases = cases if self.own else prepared(self._table.grader, cases)
        if not self._table.has_rubric:
            return cases
        rubric = parse_rubric(self._table.rubric)
        complete = [self._with_checks(case, rubric) for case in cases.cases]
        usable = [case for case in complete if case.checks or self.compares]
        if not usable:
            raise InputError(" ".join(["No case has a check in `rubric_column`.", *cases.warnings]))
        lacking = len(complete) - len(usable)
        warnings = [f"Left out {plural(lacking, 'case')} with no check."] if lacking else []
        return CaseSet(usable, cases.labels, cases.warnings + warnings)

    def grader(self, context: Context, make: Callable[[Context, CaseTable], Grader], cases: CaseSet) -> Grader:
        """The study's grader: the one that `make` gives, the rubric, or both."""
        other = make(replace(context, cases=cases.cases), self._table) if self.compares else None
        if other and not self._table.has_rubric:
            return other
        return RubricGrader(context, self._table, other, self._labelled(cases.cases))

    def private_files(self) -> list[str]:
        """The labelled answers, which may quote held-out cases."""
        return [self._site.relative(self._labels_file)] if self._labels_file else []

    def added_to(self, survey: Survey, context: Context, cases: CaseSet) -> Survey:
        """The plan with its rows and warnings on grading. Raises if the cases cannot be graded as the study says."""
        table, sample = self._table, cases.cases[:_SAMPLE]
        if self.compares and not self.own and 2 * sum(is_test(case.expected) for case in sample) > len(sample):
            shown = next(case.expected for case in sample if is_test(case.expected))
            raise InputError(
                f"The column {table.expected!r} holds checks such as {clip(shown, 60)!r}, which are no answers. In "
                f'[measure], write rubric_column = "{table.expected}" in place of `expected` and `grader`.'
            )
        warnings = []
        solved = sum(bool(final_answer(case.expected)) for case in sample)
        if not (self.own or table.extract) and table.grader in ("text", "exact") and 2 * solved > len(sample):
            warnings.append(
                "The expected answers are worked solutions, which no reply will equal. To compare only their final "
                "answers, add extract = true to [measure]."
            )
        rubric = self._describe_rubric(context, cases) if table.has_rubric else Survey({}, [])
        return replace(
            survey,
            rows=[*survey.rows[:1], *rubric.rows, *survey.rows[1:]],
            gaming=survey.gaming + rubric.gaming,
            warnings=list(dict.fromkeys(survey.warnings + warnings + rubric.warnings)),
        )

    def binding(self, cases: Mapping[str, Case]) -> Json:
        """A hash of the checks of these cases, so that a run cannot go on under others."""
        rows = [(case.id, [(check.line, check.must_have) for check in case.checks]) for case in cases.values()]
        return {"checksSha256": sha256(canonical(sorted(rows)))} if self._table.has_rubric else {}

    def review(self, state: RunState, outcome: Outcome) -> None:
        """Add to the outcome how well the judge agreed with the owner's labels."""
        for sample in (sample for samples in state.of_best.values() for sample in samples):
            if counts := sample.detail.get("agreement"):
                outcome.notes.append(agreement.in_words(counts))
                outcome.detail["agreement"] = counts

    def _with_checks(self, case: Case, rubric: list[Check]) -> Case:
        checks = distinct_checks((*rubric, *case.checks))
        if not any("{" in check.line for check in checks):
            return replace(case, checks=checks)
        values = {_key(name): text for name, text in case.cells}
        if self._table.expected:
            values |= dict.fromkeys(("expected", _key(self._table.expected)), case.expected)
        for check in rubric:
            for name, doubled in placeholders(check):
                if doubled and _key(name) not in values:
                    raise InputError(
                        f"The check {clip(check.line, 60)!r} has {{{{{name}}}}}, which is no column of `input` or "
                        "`expected`. Mend the name, or give each case its own check in a `rubric_column`."
                    )
        return replace(case, checks=tuple(filled(check, lambda name: values.get(_key(name))) for check in checks))

    def _labelled(self, cases: list[Case]) -> list[LabelledAnswer]:
        if not self._labels_file:
            return []
        rubric = parse_rubric(self._table.rubric)
        found = read_labelled(self._labels_file, self._table.input, cases, Case("", "", checks=tuple(rubric)))
        return [replace(each, case=self._with_checks(each.case, rubric)) for each in found]

    def _describe_rubric(self, context: Context, cases: CaseSet) -> Survey:
        table, checks = self._table, [check for case in cases.cases for check in case.checks]
        counts = sorted({len(case.checks) for case in cases.cases})
        told = f"{counts[0]} to " * (len(counts) > 1) + f"{plural(counts[-1], 'check')} an answer"
        if must_haves := len({check.line for check in checks if check.must_have}):
            told += f"; {plural(must_haves, 'must-have')}"
        if table.expected and not self.compares:
            told += f"; {table.expected!r} is only shown to the judge, unless you name a `grader` too"
        if not any(check.kind == JUDGE for check in checks):
            return Survey({}, [("Rubric", told)])
        if "judge" not in table.roles():
            raise InputError('The rubric has sentences for a judge. Name one in [measure]: judge = "openai:<id>".')
        model, labelled = connect(context.site, table.roles()["judge"], "judge"), len(self._labelled(cases.cases))
        checked = (
            f"checked against {plural(labelled, 'label')} of yours" if labelled else "unchecked: see `judge_labels`"
        )
        warnings = [problem] if (problem := model.problem()) else []
        if table.model and model_table(context.site.study.models, table.model).name == model.table.name:
            warnings.append(f"{model.table.name} judges its own answers, and may favour them. Name another as `judge`.")
        rows = [("Rubric", told), ("Judge", f"{model.describe()}, one call an answer; {checked}")]
        return Survey({}, rows, [_JUDGE_GAMING], warnings)


def parse_rubric(lines: Sequence[str]) -> list[Check]:
    try:
        return list(map(parse_check, lines))
    except UnknownKind as kind:
        raise InputError(
            f"`rubric` has a check of the kind `{kind}`, which keepgain lacks. Say it in a sentence for the judge, "
            "or test it in a `grade_function`."
        ) from None
    except ValueError as error:
        raise InputError(f"`rubric` has {error}.") from None
