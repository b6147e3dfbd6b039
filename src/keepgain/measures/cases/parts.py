"""The two parts of a bench for cases: a target, which answers them, and a grader, which checks the answers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from keepgain.cases.case import Case
from keepgain.measures.base import Job, Survey
from keepgain.measures.cases.texts import Texts
from keepgain.measures.copies import Copies
from keepgain.measures.cost import Cost
from keepgain.store.details import SampleDetail
from keepgain.store.records import Draw, Sample
from keepgain.store.state import RunState
from keepgain.workspace.site import Site

_In = TypeVar("_In")
_Out = TypeVar("_Out")


@dataclass(frozen=True)
class Context:
    """What a target or grader is built from. For the plan, `state` holds no more than the baseline."""

    site: Site
    state: RunState
    texts: Texts
    labels: Sequence[str]
    slot: Mapping[str, str]
    """Variables for its commands."""
    copies: Copies
    cases: list[Case] = field(default_factory=list)
    """All that the case file holds, for a grader that compares an answer with those of other cases."""
    variant: str = ""
    """Ends the key of each call, where another model than the study's own answers."""


@dataclass(frozen=True)
class Question:
    """One case, put to one version."""

    case: Case
    draw: Draw
    job: Job


@dataclass(frozen=True)
class Attempt:
    """A target's answer to a question."""

    question: Question
    text: str | None
    """None if no usable answer came."""
    cause: str = ""
    reason: str = ""
    """Why none came, as in `Unscored`."""
    trace: str = ""
    """What the target did on the way to its answer, such as an agent's tool calls."""
    key: str = ""
    """The key of its paid call, from which a grader names its own."""
    seconds: float | None = None
    detail: SampleDetail = field(default_factory=lambda: SampleDetail())
    steps: tuple[str, ...] | None = None
    """The parts of an agent's `trace` that keepgain recorded, which are the only evidence of an action."""


@dataclass(frozen=True)
class CheckResult:
    score: float | None
    """From 0 to 1. None is no verdict, which is never a failure: the answer goes unscored."""
    feedback: str = ""
    answer: str | None = None
    """The answer as it was understood, where that differs from its text."""
    basis: str = "exact"
    """What the verdict rests on, or why there is none."""
    must_have: bool = False
    outcome: bool = False
    """Of a skill's check: it is about the task's result, and not drawn from a rule."""


Checks = Mapping[str, CheckResult]
"""By name, the yes-or-no checks of one answer; under `WHOLE`, its score, where that is not worked out from them."""
WHOLE = ""
NOT_APPLICABLE = "not_applicable"
"""The basis of a check that does not apply to its case. It has no score, and the other checks decide."""


class Target(ABC):
    concurrency = 1

    def __init__(self, context: Context) -> None:
        self.context = context
        self._job, self._answered = "", dict[Draw, Attempt]()
        self._lock = threading.Lock()

    @abstractmethod
    def describe(self) -> str:
        """For the plan."""

    @abstractmethod
    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        """One attempt for each question. Raises `Failure` if a version cannot run."""

    def cost(self, case: Case, room: int) -> Cost:
        """Of one answer, if the editable text may grow by `room` characters."""
        return Cost()

    def overrun(self) -> float:
        """How many times the calls in `cost` one answer may take. Above 1, their size has no bound either."""
        return 1.0

    def survey(self, shown: Case, room: int) -> Survey:
        """Its own part of the plan and of the setup. The plan may quote the case `shown`."""
        return Survey({}, [])

    def once(self, question: Question, run: Callable[[], Attempt]) -> Attempt:
        """Run a question, unless that was done before a failure made the engine ask for its job again."""
        if question.job.probe:
            return run()
        with self._lock:
            if question.job.name != self._job:
                self._job, self._answered = question.job.name, {}
        if question.draw not in self._answered:
            self._answered[question.draw] = run()
        return self._answered[question.draw]

    def audit(self, draw: Draw) -> Sample:
        """What is found out about a version without any case, for a rule that draws no case."""
        raise NotImplementedError


class Grader(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        """The checks of each attempt. Every attempt has an answer."""

    def cost(self, case: Case) -> Cost:
        """Of grading one answer."""
        return Cost()

    def overrun(self) -> float:
        """As a target's."""
        return 1.0

    def calibrate(self, job: Job) -> SampleDetail:
        """What is found out about the grader itself, once in a run. It is stored with the baseline's first sample."""
        return SampleDetail()

    def calibration_cost(self) -> Cost:
        return Cost()


def score_of(checks: Checks) -> float:
    """The score of an answer whose checks all have a verdict."""
    if WHOLE in checks:
        return checks[WHOLE].score or 0.0
    return case_score(sum(bool(check.score) for check in checks.values()), len(checks))


def case_score(passed: float, checks: int) -> float:
    """1 for all and 0 for none; each failed check about halves it.

    As a plain share, mending one check in seven would move a case so little that no affordable plan could confirm it.
    """
    return float((2**passed - 1) / (2**checks - 1))


def each(
    work: Callable[[_In], _Out], items: Sequence[_In], concurrency: int, interrupt: Callable[[], None] = lambda: None
) -> list[_Out]:
    """The results in order. The first error cancels whatever has not begun. On Ctrl-C, `interrupt` ends the rest."""
    if concurrency == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            return list(pool.map(work, items))
        except KeyboardInterrupt:
            interrupt()
            raise
