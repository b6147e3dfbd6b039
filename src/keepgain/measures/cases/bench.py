"""Has cases answered and graded, and makes samples of the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from keepgain.cases.case import Case, bare_words, quotes
from keepgain.errors import Blocked, UnsettledCalls
from keepgain.measures.base import Job, Reference
from keepgain.measures.cases.layout import Layout
from keepgain.measures.cases.parts import (
    NOT_APPLICABLE,
    WHOLE,
    Attempt,
    CheckResult,
    Checks,
    Context,
    Grader,
    Question,
    Target,
    score_of,
)
from keepgain.measures.checks import CheckRunner
from keepgain.measures.unscored import unscored_text
from keepgain.referee.cases import FEWEST
from keepgain.store.details import CheckDetail, SampleDetail
from keepgain.store.records import Draw, Sample, Unscored
from keepgain.wording import abridge, clip

_KEPT_CHARS = 1_000
"""Of an answer or its feedback, in the ledger."""
_SHOWN_CHARS = 8_000
"""The same for a development case, which the proposer reads, and for an answer that no receipt holds."""


@dataclass
class CaseBench:
    context: Context
    cases: Mapping[str, Case]
    target: Target
    grader: Grader
    needs_answers: bool
    """Whether a best that mostly gives no answer blocks the run."""
    log: str = ""

    def __post_init__(self) -> None:
        self._study_checks = CheckRunner(self.context.site, self.context.copies)

    def vet(self, commit: str, *, keeping: bool, against: Reference | None = None) -> None:
        self._study_checks.run(commit, keeping=keeping, against=against)

    def take(self, job: Job) -> list[Sample | Unscored]:
        questions = [Question(self.cases[draw.case], draw, job) for draw in job.draws if draw.case is not None]
        attempts = self.target.answer(questions) if questions else []
        if job.probe:
            return []
        unanswered = [attempt for attempt in attempts if attempt.text is None]
        unscored = [Unscored.of(each.question.draw, each.cause, each.reason, each.detail) for each in unanswered]
        if job.stage == "best" and self.needs_answers:
            _require_answers(unscored, len(attempts))
        results: dict[Draw, Sample | Unscored] = {draw: self.target.audit(draw) for draw in job.draws if not draw.case}
        answered = [attempt for attempt in attempts if attempt.text is not None]
        commits = {attempt.question.draw.commit for attempt in answered}
        versions = {commit: bare_words("\n".join(self.context.texts.of(commit).values())) for commit in commits}
        for attempt, checks in zip(answered, self.grader.grade(answered) if answered else [], strict=True):
            draw = attempt.question.draw
            results[draw] = self._result(attempt, checks, versions[draw.commit])
        if job.stage == "best" and not self.context.state.of_best:
            self._add_calibration(results, job)
        return [*(results[draw] for draw in job.draws if draw in results), *unscored]

    def close(self) -> None:
        self._study_checks.close()
        self.context.copies.close()

    def _add_calibration(self, results: dict[Draw, Sample | Unscored], job: Job) -> None:
        for draw in job.draws:
            if isinstance(first := results.get(draw), Sample):
                results[draw] = replace(first, detail=first.detail | self.grader.calibrate(job))
                return

    def _result(self, attempt: Attempt, checks: Checks, version: str) -> Sample | Unscored:
        case, draw = attempt.question.case, attempt.question.draw
        skipped = {name: check.feedback for name, check in checks.items() if check.basis == NOT_APPLICABLE}
        checks = {name: check for name, check in checks.items() if name not in skipped} or checks
        for check in checks.values():
            if check.score is None:
                return Unscored.of(draw, check.basis, check.feedback)
        shown = Layout.of(self.context.state).cases[case.id].split == "development"
        detail = attempt.detail | _stored_checks(checks)
        if skipped:
            detail["not_applicable"] = skipped
        if WHOLE in checks:
            detail |= _stored_answer(attempt, checks[WHOLE], shown)
        if shown and _is_quoted(case, version):
            detail["quoted"] = True
        return Sample(
            draw.side, draw.commit, score_of(checks), draw.seed, case.id, draw.repeat, attempt.seconds, detail
        )


def _is_quoted(case: Case, version: str) -> bool:
    """An example that a template words holds each column's text, and not the input as a whole."""
    phrases = [words for _, cell in case.cells if " " in (words := bare_words(cell))]
    by_column = (
        len(case.cells) > 1
        and bool(phrases)
        and not case.turns
        and all(f" {words} " in f" {version} " for words in phrases)
    )
    return by_column or quotes(version, bare_words(case.wording))


def _stored_answer(attempt: Attempt, result: CheckResult, shown: bool) -> SampleDetail:
    """The answer and its feedback. If the proposer is `shown` the case: more of both, the raw reply and the trace."""

    def kept(text: str) -> str:
        return abridge(text, _SHOWN_CHARS if shown or "receipt" not in attempt.detail else _KEPT_CHARS, head=0.5)

    reply = attempt.text or ""
    answer = result.answer or reply
    detail = SampleDetail(answer=kept(answer), expected=clip(attempt.question.case.expected, _KEPT_CHARS))
    if result.feedback:
        detail["feedback"] = kept(result.feedback)
    if shown and reply != answer:
        detail["reply"] = kept(reply)
    if shown and attempt.trace:
        detail["trace"] = kept(attempt.trace)
    return detail


def _stored_checks(checks: Checks) -> SampleDetail:
    stored = {
        name: CheckDetail(
            result=bool(check.score), evidence=check.feedback, basis=check.basis, must_have=check.must_have
        )
        for name, check in checks.items()
        if name != WHOLE
    }
    if not stored:
        return SampleDetail()
    for name in (name for name in stored if checks[name].outcome):
        stored[name]["outcome"] = True
    failed = ", ".join(name for name, check in stored.items() if not check["result"])
    return SampleDetail(answer=f"fails {failed}" if failed else "passes", checks=stored)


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
        raise UnsettledCalls(
            f"{len(unscored)} of the best's {asked} answers were written off, which leaves too few to compare with. "
            "Allow them to be sent again with `keepgain reconcile --resend`, then run `keepgain resume`."
        )
