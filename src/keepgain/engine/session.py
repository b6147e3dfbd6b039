"""A study, locked by this process, with its open run."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

from keepgain.engine.activity import locked
from keepgain.engine.drift import Drift
from keepgain.engine.executor import Executor
from keepgain.engine.loss import watch_for_loss
from keepgain.engine.patience import Patience, as_outage
from keepgain.engine.study_edits import StudyEdits
from keepgain.errors import Blocked, Outage, OverBudget
from keepgain.measures.base import Bench, WorkerLost
from keepgain.presets import make_measure
from keepgain.proposers.base import Proposer
from keepgain.proposers.kinds import make_proposers
from keepgain.store.files import now
from keepgain.store.ledger import Ledger, Listener
from keepgain.store.orders import TimeLeft
from keepgain.store.receipts import RUNNER_SHA256, Receipts
from keepgain.store.records import ExperimentRole
from keepgain.store.requests import Requests
from keepgain.store.state import RunState
from keepgain.store.terms import Terms
from keepgain.study.load import load_study
from keepgain.study.place import Place
from keepgain.study.schema import Study
from keepgain.workspace import bundle
from keepgain.workspace.scratch import remove
from keepgain.workspace.shell import end_strays
from keepgain.workspace.site import Site

T = TypeVar("T")
MAX_LOSSES = 5
"""One piece of work that loses this many workers is probably what kills them."""


@dataclass(frozen=True)
class Hooks:
    """What a caller may plug into a session."""

    ask: Callable[[str], bool] | None = None
    proposer: Proposer | None = None
    """In place of the study's."""
    grader: Callable[..., Any] | None = None
    target: Callable[..., Any] | None = None
    listeners: list[Listener] = field(default_factory=list)


class Session:
    def __init__(self, site: Site, hooks: Hooks) -> None:
        self.site, self.hooks = site, hooks
        site.target, site.grader, site.ask = hooks.target, hooks.grader, hooks.ask or site.ask
        self.measure = make_measure(site)
        self.stopping = threading.Event()
        self.driving = False
        """It carries the run forward, so that whatever blocks it blocks the run."""
        self.study_edits = StudyEdits(self)
        self._ledger: Ledger | None = None
        self._executor: Executor | None = None
        self._lock = threading.Lock()
        self._began = time.monotonic()

    @property
    def ledger(self) -> Ledger:
        assert self._ledger, "no run is open"
        return self._ledger

    @property
    def state(self) -> RunState:
        return self.ledger.state

    @property
    def requests(self) -> Requests:
        """What the owner has asked of the open run from another terminal."""
        return Requests(self.site.place.private_path, self.state.id)

    @cached_property
    def drift(self) -> Drift:
        return Drift(self)

    @cached_property
    def proposers(self) -> dict[str, Proposer]:
        function = self.hooks.proposer
        return {ExperimentRole.FUNCTION.value: function} if function else make_proposers(self.measure)

    @property
    def executor(self) -> Executor:
        with self._lock:
            if self._executor is None:
                self._executor = Executor(self.measure, self.state, self.stopping)
            return self._executor

    def attach(self, ledger: Ledger) -> None:
        """Make this the open run."""
        state, budget = ledger.state, self.site.study.budget
        self._ledger, ledger.listeners = ledger, self.hooks.listeners
        if not self.site.files:
            self.site.adopt(state.baseline)
        if state.sandbox == 1 and not state.outcome:  # or it would go on measuring something else
            self.site.shell.sandbox.closed = False
        self.site.receipts = Receipts(
            self.site.folder.calls(state.id),
            state.id,
            calls=budget.calls,
            usd=budget.usd,
            uncertain=budget.uncertain,
            identity=state.identity,
            runner_sha256=RUNNER_SHA256,
        )
        self.site.receipts.time_left = self._time_left
        self.site.receipts.before_paying = self.study_edits.follow
        self.reserve()

    def _time_left(self) -> TimeLeft | None:
        """The time to the nearer of `budget.minutes` and `budget.deadline`; None if neither applies.

        The minutes end the search, and a confirmation that has begun may outlast them.
        """
        budget, limits = self.site.study.budget, []
        if budget.minutes and self.state.plan is None:
            limits.append(TimeLeft(budget.minutes * 60 - self.state.seconds(now()), "minutes"))
        if budget.deadline:
            limits.append(TimeLeft((budget.deadline - datetime.now(UTC)).total_seconds(), "deadline"))
        return min(limits, default=None)

    def reserve(self) -> None:
        """Hold back what the confirmation will cost, until it begins."""
        terms = self.state.terms if self.state.plan is None else Terms()
        self.site.receipts.hold_back(terms.confirm_calls, terms.confirm_usd or 0.0)

    def on_bench(self, work: Callable[[Bench], T]) -> T:
        """Do `work` on a free bench, and on another if that one is lost. It goes on from what the ledger holds."""
        for _ in range(MAX_LOSSES):
            with suppress(WorkerLost), self.executor.lease() as bench:
                return work(bench)
        raise Blocked(f"{MAX_LOSSES} workers in a row were lost. See why they die, then run `keepgain resume`.")

    def patience(self, *, paid: bool = False) -> Patience:
        """A new allowance of waiting, for one outage."""
        return Patience(self._began, self.stopping, paid=paid)

    @property
    def seconds(self) -> float:
        """How long this process has had the study."""
        return time.monotonic() - self._began

    def retry_outages(self, work: Callable[[], T]) -> T:
        """Do `work`, and after an outage such as a full disk, do it again. It goes on from what the ledger holds."""
        head, patience = "", self.patience()
        while True:
            try:
                return work()
            except (Outage, OSError) as error:
                if (outage := as_outage(error)) is None:
                    raise
                if self._executor:
                    self._executor.refresh()  # a copy may be half written
                if self.ledger.head != head:
                    head, patience = self.ledger.head, self.patience()
                if not (self.state.has_measured and patience.wait(outage.what)):
                    raise outage from None

    def raise_if_stopping(self) -> None:
        if self.stopping.is_set():
            raise KeyboardInterrupt

    def halt(self) -> None:
        """End the commands in flight, and wait for the paid calls in flight, so that none is left uncertain."""
        self.stopping.set()
        self.site.close()
        if self._ledger:
            self.site.receipts.close()

    def close(self) -> None:
        self.site.close()
        if self._executor:
            self._executor.close()
        self.halt()
        place = self.site.place
        if self._ledger and place.state_path != place.private_path:
            bundle.pack(self.site.repo, place.state_path, self.state.id, self.state.baseline, self.state.branch)
        self.sweep(keep_workdir=self._ledger is None or not self.state.outcome, keep_builds=False)

    def sweep(self, *, keep_workdir: bool, keep_builds: bool = True) -> None:
        """Remove the study's copies, but for the one in which an outside proposer may have unsaved work.

        The builds from which later ones can start stay with that folder, or with `keep_builds`.
        """
        scratch = self.site.scratch
        spared = ["work", "objects", "builds"] if keep_workdir and (scratch / "work").exists() else []
        spared += ["builds"] if keep_builds and (scratch / "builds").exists() else []
        for path in list(scratch.iterdir()) if spared else [scratch]:
            if path.name not in spared:
                remove(path)


@contextmanager
def open_session(place: Place, hooks: Hooks | None = None, study: Study | None = None) -> Iterator[Session]:
    study = study or load_study(place)
    with locked(place):
        session = Session(Site(place, study), hooks or Hooks())
        if (session.site.scratch / "tmp").exists():  # the last process was killed
            end_strays(session.site.scratch)
            session.sweep(keep_workdir=True)
        with watch_for_loss(session):
            try:
                yield session
            except (Blocked, OverBudget) as error:
                if session.driving and not session.state.outcome:
                    with suppress(OSError):  # a full disk may be what blocks it
                        session.ledger.append("blocked", reason=str(error), cause=error.cause)
                raise
            finally:
                session.close()
