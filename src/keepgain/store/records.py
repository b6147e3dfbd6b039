"""What the ledger records."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, cast

from keepgain.store.details import DecisionDetail, OutcomeDetail, SampleDetail
from keepgain.store.files import Json

Verdict = Literal["keep", "noise", "discard", "invalid", "crash"]
Stage = Literal["best", "search", "ablation", "confirm"]


@dataclass(frozen=True, slots=True)
class Draw:
    """One measurement to take."""

    side: str
    """`best` or `candidate`. In a confirmation they stand for the baseline and the run's best. In the search, a
    candidate may also meet the `baseline`, to settle a limit."""
    commit: str
    seed: int = 0
    case: str | None = None
    repeat: int = 0
    """Which answer to the case. For a command it names a build, made anew; 0 is the build at hand."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One measurement taken. A failed measurement is never a sample."""

    side: str
    commit: str
    value: float
    seed: int = 0
    case: str | None = None
    repeat: int = 0
    seconds: float | None = None
    detail: SampleDetail = field(default_factory=lambda: SampleDetail())
    build: str = ""
    """A hash of what the build left, if it was made anew."""
    units: dict[str, str] | None = None
    """The units of a command's numbers, in samples that are taken before the run has settled them."""
    progress: Json | None = None
    """The curves and other numbers that a training run printed: see `measures.command.curves.Progress`."""

    @property
    def metrics(self) -> dict[str, float]:
        """The other numbers that a command gave, which are stored as its sample's `detail`."""
        return cast(dict[str, float], self.detail)


WRITTEN_OFF = "written_off"


@dataclass(frozen=True, slots=True)
class Unscored:
    """A draw that gave no sample."""

    side: str
    commit: str
    case: str | None
    repeat: int
    cause: str
    """`written_off`, `failed` (the best fails on the case), `no_verdict`, or why a model's answer was unusable."""
    reason: str
    detail: SampleDetail = field(default_factory=lambda: SampleDetail())
    """What it cost, where that is known."""

    @classmethod
    def of(cls, draw: Draw, cause: str, reason: str, detail: SampleDetail | None = None) -> "Unscored":
        return cls(draw.side, draw.commit, draw.case, draw.repeat, cause, reason[:200], detail or {})

    @property
    def blameless(self) -> bool:
        """Whether it says nothing about the version that was asked."""
        return self.cause in (WRITTEN_OFF, "failed")


@dataclass(frozen=True)
class Flake:
    """A measurement or check that failed, and then passed when it was repeated."""

    commit: str
    n: int | None
    stage: Stage
    step: Literal["measure", "check", "keep-check"]
    failures: int
    reason: str
    draw: Draw | None = None
    """The measurement that was lost and taken again."""


@dataclass(frozen=True)
class Decision:
    """The verdict on one experiment. Gains are against its parent, and positive when better."""

    verdict: Verdict
    reason: str
    score: float | None = None
    """The candidate's value as the search saw it."""
    gain: float | None = None
    low: float | None = None
    high: float | None = None
    simpler: bool = False
    """Kept for removing code at no shown loss."""
    memory: Json | None = None
    """What the referee carries to the next experiment; None leaves it as it was."""
    detail: DecisionDetail = field(default_factory=lambda: DecisionDetail())


@dataclass(frozen=True)
class Crash:
    reason: str
    output: str
    """Its last 50 lines."""


@dataclass(frozen=True)
class Review:
    """What the study's reviewer made of a would-be keep."""

    blocks: bool
    reason: str
    receipts: list[int]


@dataclass(frozen=True)
class Allowance:
    """The measurements that the `bayes` rule was granted for one trial."""

    effort: float
    """The mean for an experiment, at that time."""
    usual: float
    """The size of a usual trial, given what earlier ones saved or overspent. Of a second look, its limit."""


class ExperimentRole(StrEnum):
    """Where an experiment comes from. All but the first also serve as its `proposer`."""

    PROPOSER = "proposer"
    """One of the study's proposers."""
    FUNCTION = "python"
    """A function that was passed to the Python API."""
    OUTSIDE = "outside"
    """Whoever called `try`."""
    ABLATION = "ablation"
    """The engine, which takes a kept change back."""
    COMBINATION = "combination"
    """The engine, which tries near misses together."""


@dataclass
class Experiment:
    n: int
    parent: str
    """The commit that it must beat."""
    proposer: str
    """The name to show, and by which the study's proposers take turns."""
    opened: str
    memory: Json
    """The referee's memory when the candidate was put on its parent."""
    hypothesis: str = ""
    commit: str | None = None
    tree: str | None = None
    added: int = 0
    removed: int = 0
    """Lines added and removed."""
    removes_code: bool = False
    data: Json = field(default_factory=dict)
    """The proposer's own record of the proposal."""
    repairs: int = 0
    crash: Crash | None = None
    """A crash that waits for its repair."""
    rounds: list[list[Sample]] = field(default_factory=list)
    """The samples of the present commit, as they were asked for."""
    unscored: list[Unscored] = field(default_factory=list)
    """The draws of `rounds` that gave no sample."""
    measurements: int = 0
    """All samples, including those of commits that a repair or a newer best replaced."""
    approved: bool | None = None
    """A person's answer, where keeps are reviewed."""
    review: Review | None = None
    """The answer of `referee.reviewer`, on the present commit."""
    decision: Decision | None = None
    decided: str | None = None
    base: str = ""
    """The commit that was edited to make it; by default its parent."""
    role: ExperimentRole = ExperimentRole.PROPOSER
    submitted: str | None = None
    """When its first candidate was recorded."""
    allowance: Allowance | None = None

    def __post_init__(self) -> None:
        self.base = self.base or self.parent

    @property
    def wins_ties(self) -> bool:
        """Whether it is kept for being no worse, as one that takes a change back is."""
        return self.role is ExperimentRole.ABLATION

    @property
    def takes_back(self) -> int | None:
        """The keep without which it tries the best, if it is such a trial."""
        return self.data.get("without") if self.role is ExperimentRole.ABLATION else None

    @property
    def looks_again(self) -> bool:
        """Whether it is the second look at a doubtful keep, which it takes back unless that holds."""
        return self.role is ExperimentRole.ABLATION and bool(self.data.get("second_look"))

    @property
    def sureness(self) -> float:
        """Of a keep for its gain, the probability that it is one. 1 of all others, and where the rule gives none."""
        end = self.decision
        return end.detail.get("probability", 1.0) if end and end.verdict == "keep" and not end.simpler else 1.0

    @property
    def turned_down(self) -> bool:
        """Whether the owner or the reviewer refused it, so that it is discarded though its samples would keep it."""
        return self.approved is False or bool(self.review and self.review.blocks)

    @property
    def verdict(self) -> Verdict | None:
        return self.decision.verdict if self.decision else None

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.rounds for sample in samples]


@dataclass(eq=False)
class Batch:
    """Candidates on one best that are measured together."""

    members: dict[int, Experiment]
    """One that has had another candidate since is held as it was before."""
    cut: dict[int, int] = field(default_factory=dict)
    """If the budget ended first: how many rounds each member that was left had answered."""


@dataclass(frozen=True)
class Outcome:
    """The end of a run. `gain` and its 95% interval come from the confirmation alone."""

    verdict: Literal["confirmed", "unconfirmed", "unchanged"]
    reason: str
    gain: float | None = None
    low: float | None = None
    high: float | None = None
    baseline: float | None = None
    best: float | None = None
    """Typical values of the two versions in the confirmation."""
    notes: list[str] = field(default_factory=list)
    """Limits of the claim, one sentence each."""
    detail: OutcomeDetail = field(default_factory=lambda: OutcomeDetail())

    @property
    def failed(self) -> bool:
        """Whether nothing could be measured, so that the run does not even show that there was no gain."""
        return bool(self.detail.get("failed"))
