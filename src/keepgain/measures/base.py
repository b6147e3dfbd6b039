"""What the engine asks of a measure.

The engine owns the loop and the ledger. A measure says which samples it wants next, a bench takes them, and the engine
records them. Everything but `survey`, `begin`, `end` and the bench is a pure function of the run's state: that is what
lets a killed run resume, and lets `keepgain verify` recompute each verdict.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from keepgain.guards.base import Guard
from keepgain.store.files import Json
from keepgain.store.records import Decision, Draw, Experiment, Outcome, Sample, Stage, Unscored
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.study.proposers import ProposerTable
from keepgain.workspace.shell import CommandResult
from keepgain.workspace.site import Site

STOPS_THAT_FAIL = ("ungraded", "zero", "dependencies")
"""A measure's own stops which say that it cannot score the baseline well enough to search."""


class Failure(Exception):
    """A version cannot be scored: it crashed, failed a check, or gave an unusable number."""

    def __init__(
        self,
        verdict: Literal["crash", "invalid"],
        reason: str,
        output: str = "",
        commit: str = "",
        *,
        draw: Draw | None = None,
        final: bool = False,
        summary: str = "",
    ) -> None:
        super().__init__(verdict, reason, output, commit)
        self.verdict, self.reason, self.output, self.commit = verdict, reason, output, commit
        self.summary = summary
        """The reason without any text that the version chose, for a study with hidden files."""
        self.draw = draw
        """The measurement that failed; None for a build or a check."""
        self.final = final
        """It is no accident, so another try would not excuse it."""


def failed_command(
    verdict: Literal["crash", "invalid"], who: str, result: CommandResult, commit: str, draw: Draw | None = None
) -> Failure:
    """The failure of a build, check or measurement that did not exit with 0."""
    reason = f"{who} {result.failure()}"
    return Failure(verdict, reason, result.tail(), commit, draw=draw, summary=reason)


def tries_for(seconds: float, *, paid: bool = False, flaky: bool = False) -> int:
    """How often in a row something must fail before the failure is believed, if one try takes `seconds`."""
    tries = 3 if seconds < 2 and not paid else 2
    return 2 * tries if flaky else tries


class WorkerLost(Exception):
    """A bench's machine is gone. That is missing data: whatever it was measuring is asked for again, elsewhere."""


@dataclass(frozen=True)
class Job:
    """Draws to take together, in order, on one machine."""

    stage: Stage
    name: str
    """Unique in the run, and the same after a resume: the stem of receipt keys."""
    draws: Sequence[Draw]
    probe: bool = False
    """It only asks whether a version works now. It is always run anew, and its samples are not used."""


@dataclass(frozen=True)
class Reference:
    """Whose output a version must reproduce in the `same_output` checks, and on which seed."""

    baseline: str
    seed: int
    confirming: bool = False


class Bench(Protocol):
    """Takes samples, for one experiment at a time. It raises `Failure` against a version, and `Blocked` or
    `OverBudget` against the run."""

    log: str
    """The end of what the last candidate printed."""

    def vet(self, commit: str, *, keeping: bool, against: Reference | None = None) -> None:
        """Run the checks: the quick ones before measuring, and those that wait for a keep when `keeping`. With
        `against`, run the `same_output` checks in place of the others."""

    def take(self, job: Job) -> Sequence[Sample | Unscored]:
        """One result per draw. Given a job again after a `Failure`, it takes only what it still lacks."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Survey:
    """What a measure learns before the owner's yes, without paying for anything."""

    setup: Json
    """Recorded as `RunState.setup`: the stored form of `Terms`, and of the measure's own records."""
    rows: list[tuple[str, str]]
    """The measure's part of the plan."""
    gaming: list[tuple[str, str]] = field(default_factory=list)
    """How the score could be gamed, and what blocks that."""
    warnings: list[str] = field(default_factory=list)
    experiment_seconds: float | None = None
    request: Json | None = None
    """The body of one request to the model under test, as it will be sent."""
    no_claim: str = ""
    """Why the run can search but not confirm, and what would mend that."""
    least_confirm_seconds: float | None = None
    """How long the confirmation takes if it ends at its first look."""

    @property
    def terms(self) -> Terms:
        return Terms.parse(self.setup)


class Measure(ABC):
    timed = False
    """Measurements that share a machine disturb each other."""
    travels = False
    """Its bench works on another machine, from the study, `RunState.setup` and git objects alone."""

    writer = "code"
    """How the `model` proposer edits for this measure: see `proposers.kinds`."""
    default_proposers: Sequence[ProposerTable] = ()
    """For a study that names none."""
    checks_baseline = False
    """Its survey makes sure that the baseline passes the checks."""
    paid_runs = False
    """Each run of its command costs money, so a failure is looked into with as few runs as possible."""
    confirms_only = False
    """Set before the survey of a run that will not search, so that all fresh evidence goes to its confirmation."""

    def __init__(self, site: Site) -> None:
        self.site = site

    def private_files(self) -> list[str]:
        """Files, relative to the study's base, that no proposer or candidate may read: cases and their history."""
        return []

    def own_files(self) -> list[str]:
        """Files beside the owner's that keepgain writes. A change to them does not move the baseline."""
        return []

    @abstractmethod
    def survey(self, baseline: str, origin: str) -> Survey:
        """Look at the baseline. `origin` is where the search will begin. Raises if the study cannot work."""

    def begin(self, state: RunState) -> None:  # noqa: B027
        """Called after the yes, before any paid call, and again at each resume."""

    def guards(self, state: RunState) -> list[Guard]:
        """Guards beyond those that every study has."""
        return []

    @abstractmethod
    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        """A new bench, whose commands get the variables in `slot`."""

    def metered(self, bench: Bench, state: RunState) -> Bench:
        """The bench, with whatever must happen on the run's own machine around each job."""
        return bench

    def settled(self, state: RunState) -> Json | None:
        """A new `RunState.setup`, if the baseline could be measured only after the yes, through `of_best`."""
        return None

    def of_best(self, state: RunState) -> list[Draw]:
        """What must be measured of the best before the next proposal. Asked until it is empty."""
        return []

    def of_replayed(self, state: RunState, commit: str) -> list[Draw]:
        """What must be measured of a version before it replaces the best without an experiment, as after a drop."""
        return []

    def memory_with(self, state: RunState, commit: str) -> Json | None:
        """The referee's memory once that version is the best. None leaves it as it is."""
        return None

    def finished(self, state: RunState) -> tuple[str, str] | None:
        """A stop of the measure's own, with its reason: ("perfect", "the best passes every case")."""
        return None

    def feedback(self, state: RunState) -> str:
        """What a proposer may know of the best, in words."""
        return ""

    def transcripts(self, state: RunState, room: int) -> str:
        """What the best did on the cases that a proposer may see, within `room` characters."""
        return ""

    def guide(self, state: RunState) -> str | None:
        """The template with advice on this kind of subject, if the general strategy does not suit it."""
        return None

    @abstractmethod
    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        """The next round of draws, or the verdict. In a batch, no draws mean that the experiment must wait."""

    def has_leader(self, state: RunState, members: Sequence[Experiment]) -> bool:
        """Whether one of those who are left in a batch would win it, were it cut short now."""
        return False

    def cost_of_keeping(self, state: RunState) -> tuple[int, float]:
        """The calls and dollars that the winner of a batch may still take before it is kept."""
        return 0, 0.0

    @abstractmethod
    def confirmation(self, state: RunState) -> list[list[Draw]]:
        """The rounds that compare the baseline (side `best`) with the run's best (side `candidate`); none if nothing
        was kept."""

    def ends_early(self, state: RunState) -> bool:
        """Whether the confirmation has just reached a planned look that settles it, with rounds still to come."""
        return False

    def is_confirmation_over(self, state: RunState) -> bool:
        return state.plan is not None and (len(state.confirmation) == len(state.plan) or self.ends_early(state))

    def stress_draws(self, state: RunState) -> list[Draw]:
        """Further runs of the best after the confirmation's rounds, which only have to work."""
        return []

    def follow_up(self, state: RunState) -> list[Draw]:
        """The next round after the confirmation's plan, which may depend on its samples. Asked until it is empty,
        also if nothing was kept."""
        return []

    def needs_follow_up(self, state: RunState) -> bool:
        """Whether the verdict depends on that round. Otherwise it is left out if the budget has no room for it."""
        return False

    @abstractmethod
    def conclude(self, state: RunState) -> Outcome:
        """The outcome of a confirmation that is complete."""

    @abstractmethod
    def noise_margin(self, state: RunState) -> float:
        """How far another measurement of the baseline could lie from its score by chance."""

    def binding(self, state: RunState) -> Json:
        """Hashes of inputs beyond the study and the baseline. The run refuses to go on if they change."""
        return {}

    def result(self, state: RunState) -> Json:
        """Fields of the result file beyond the common ones, which they override."""
        return {}

    def end(self, state: RunState) -> None:  # noqa: B027
        """Called once the result is written; again, if a kill came in between."""
