"""What the engine asks of a proposer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from keepgain.measures.base import Measure
from keepgain.store.files import Json
from keepgain.store.state import RunState


class ProposerFailed(Exception):
    """No candidate came of this turn. The experiment is a crash, and three in a row retire the proposer."""


class Exhausted(Exception):
    """The proposer has nothing left to try. The turn counts as no experiment."""


@dataclass(frozen=True)
class Task:
    n: int
    """The experiment's number, from 1."""
    workdir: Path
    """A copy of the best to edit, or of the crashed candidate in a repair."""
    brief: str
    brief_file: Path
    crash: str | None
    """The last 50 lines of the crash to repair."""
    repair: int
    """0 for a first proposal, then 1 and 2. With `n`, it names the turn's receipts."""
    state: RunState
    measure: Measure
    builds_on: int | None = None
    """The experiment whose change `workdir` holds as well, since the proposer asked to build on it."""

    def key(self, step: str) -> str:
        """The name of one of the turn's receipts."""
        return f"propose/{self.n}/{self.repair}/{f'on-{self.builds_on}/' if self.builds_on else ''}{step}"

    def root(self, prefix: str) -> Path:
        """The top of the copy, in which the study's base lies at `prefix`."""
        return self.workdir.parents[prefix.count("/")] if prefix else self.workdir


@dataclass(frozen=True)
class Proposal:
    hypothesis: str
    data: Json = field(default_factory=dict)
    """Kept in the ledger as `Experiment.data`."""
    builds_on: int | None = None
    """An experiment whose change goes under the edit. With no edit, the proposer is asked again on top of it."""


class Proposer(Protocol):
    """Edits a copy of the project. It keeps no state: any turn may follow a resume, and turns may overlap."""

    repairs: bool
    """Whether a crashed candidate should come back to it."""

    def describe(self) -> str:
        """One line for the plan. Raises `InputError` if the proposer cannot work."""

    def propose(self, task: Task) -> Proposal: ...
