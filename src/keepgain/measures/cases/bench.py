"""Answers cases and grades them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from keepgain.cases.case import clip, quotes, words
from keepgain.cases.graders import Grade
from keepgain.errors import Blocked
from keepgain.measures.base import Job
from keepgain.measures.cases.answering import Answerer, Asking, Running, Said, each
from keepgain.measures.cases.grading import command_grader
from keepgain.measures.cases.layout import Layout
from keepgain.measures.command_bench import Copies
from keepgain.measures.unscored import unscored_text
from keepgain.referee.cases import FEWEST
from keepgain.store.files import Json
from keepgain.store.records import Draw, Sample, Unscored
from keepgain.store.state import RunState

if TYPE_CHECKING:
    from keepgain.measures.cases.measure import CasesMeasure

_KEPT_CHARS = 1_000
"""Of an answer or its feedback, in the ledger. A model's whole answer is in its receipt."""


class CasesBench:
    log = ""

    def __init__(self, measure: "CasesMeasure", state: RunState, slot: dict[str, str]) -> None:
        self._measure, self._baseline = measure, state.baseline
        site, table = measure.site, measure.table
        self._development = set(Layout.of(state).ids("development"))
        self._copies, self._graders_copy = Copies(site, slot), Copies(site, slot)
        self._answerer: Answerer = (
            Asking(site, measure.model, measure.cases, measure.prompt, measure.schema, state)
            if table.model
            else Running(site, table, measure.cases, self._development, self._copies, slot)
        )

    def vet(self, commit: str, *, keeping: bool) -> None:
        self._copies.check(commit, keeping=keeping)

    def take(self, job: Job) -> list[Sample | Unscored]:
        said = list(zip(job.draws, self._answerer.answer(job), strict=True))
        if job.probe:
            return []
        unscored = [Unscored.of(draw, answer.cause, answer.reason) for draw, answer in said if answer.text is None]
        if job.stage == "best":
            _require_answers(unscored, len(said))
        answered = [(draw, answer) for draw, answer in said if answer.text is not None]
        texts = {
            commit: words("\n".join(self._measure.texts(commit).values())) for commit in {d.commit for d in job.draws}
        }
        samples = [
            self._sample(draw, answer, grade, texts[draw.commit])
            for (draw, answer), grade in zip(answered, self._grades(answered), strict=True)
        ]
        return [*samples, *unscored]

    def close(self) -> None:
        self._copies.close()
        self._graders_copy.close()

    def _grades(self, answered: Sequence[tuple[Draw, Said]]) -> list[Grade]:
        measure = self._measure
        pairs = [(measure.cases[draw.case or ""], answer.text or "") for draw, answer in answered]
        if measure.grader:
            return [measure.grader(*pair) for pair in pairs]
        copy = self._graders_copy.of(self._baseline)
        grader = command_grader(measure.site, measure.table, copy)
        try:
            return each(lambda pair: grader(*pair), pairs, measure.table.concurrency)
        finally:
            copy.restore()

    def _sample(self, draw: Draw, said: Said, grade: Grade, version: str) -> Sample:
        case = self._measure.cases[draw.case or ""]
        detail: Json = {
            "answer": clip(grade.answer or said.text or "", _KEPT_CHARS),
            "expected": clip(case.expected, _KEPT_CHARS),
            **said.detail,
        }
        if grade.feedback:
            detail["feedback"] = clip(grade.feedback, _KEPT_CHARS)
        if case.id in self._development and quotes(version, words(case.input)):
            detail["quoted"] = True
        return Sample(draw.side, draw.commit, grade.score, draw.seed, draw.case, draw.repeat, said.seconds, detail)


def _require_answers(unscored: Sequence[Unscored], asked: int) -> None:
    """Block the run if the best gave too few answers for anything to be compared with it."""
    unusable = [each for each in unscored if not each.blameless]
    answered = asked - len(unscored)
    if len(unusable) > answered:
        raise Blocked(
            f"The best cannot be measured. {unscored_text(unscored, asked)} For one, the reason was: "
            f"{unusable[0].reason.rstrip('.')}. Mend that and run `keepgain resume`, or close the run with "
            "`keepgain finish --abandon`."
        )
    if answered < min(FEWEST, len(unscored)):
        raise Blocked(
            f"{len(unscored)} of the best's {asked} answers were written off, which leaves too few to compare with. "
            "Allow them to be sent again with `keepgain reconcile --resend`, then run `keepgain resume`."
        )
