"""What every view of a run starts from."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from keepgain.engine.activity import activity
from keepgain.engine.family import Family, current_run
from keepgain.errors import InputError
from keepgain.report.next_step import Step, next_step
from keepgain.report.text import one_line
from keepgain.store.files import Json
from keepgain.store.ideas import Ideas, read_ideas
from keepgain.store.layout import StateFolder
from keepgain.store.requests import Requests
from keepgain.store.spend import read_spend
from keepgain.store.state import RunState
from keepgain.study.place import Place, find_place

if TYPE_CHECKING:
    from keepgain.study.schema import Study
    from keepgain.workspace.site import Site


@dataclass(frozen=True)
class View:
    """A run as a reader sees it: its state, whether it is running, and what it has spent."""

    place: Place
    state: RunState
    activity: str
    spend: Json

    @classmethod
    def of(cls, place: Place, state: RunState) -> "View":
        now = activity(place, state)
        calls = place.state.calls(state.id)
        return cls(place, state, now, read_spend(calls, running=now == "running"))

    @classmethod
    def open(cls, place: Place, run: str | None = None) -> "View":
        return cls.of(place, current_run(place.state) if run is None else place.state.open(run).state)

    @property
    def folder(self) -> StateFolder:
        return self.place.state

    @cached_property
    def family(self) -> Family:
        return Family.of(self.folder, self.state)

    @property
    def search(self) -> "View":
        """The run that made the experiments: this one, or the one whose keeps it only confirms."""
        return self if self.family.search is self.state else View.of(self.place, self.family.search)

    @cached_property
    def study(self) -> "Study":
        """The study as the run recorded it. Validating it is too slow for `status`."""
        return _recorded_study(self.state)

    @property
    def branch(self) -> str:
        """The run's branch. Empty for a plain folder, where it is in keepgain's own store."""
        return "" if self.place.is_plain else self.state.branch

    @property
    def stopping(self) -> bool:
        """Whether the owner has asked for a stop that the run has not reached yet."""
        return self.state.stop is None and bool(Requests(self.place.private_path, self.state.id).pending("stop"))

    @property
    def decision(self) -> str | None:
        """The owner's last word on the run: `promotion`, `hold` or none."""
        return next(
            (note["kind"] for note in reversed(self.state.notes) if note["kind"] in ("promotion", "hold")), None
        )

    def ideas(self) -> Ideas:
        try:
            return read_ideas(self.folder.ideas)
        except InputError:
            return Ideas()  # The run itself reports an unreadable ideas file; a view still has the rest to show.

    def official(self, n: int) -> float | None:
        """The latest official score of experiment `n`; 0 is the baseline."""
        scores = [note.get("score") for note in self.state.noted("official") if note.get("n") == n]
        return next((score for score in reversed(scores) if score is not None), None)

    @cached_property
    def step(self) -> Step:
        return next_step(self)

    def next_command(self, *, in_report: bool = False) -> str:
        """What the owner would type next, from the present working folder."""
        step = next_step(self, in_report=True) if in_report else self.step
        return f"keepgain {step.command}{study_option(self.place)}"

    def next_text(self) -> str:
        """That command, or what must be mended before any will work."""
        return one_line(self.step.obstacle) or ". ".join(filter(None, [self.next_command(), self.step.why]))


def study_option(place: Place) -> str:
    """The `--study` option, which is empty where the working folder leads to this study by itself."""
    with suppress(InputError):
        if find_place().file == place.file:
            return ""
    return f" --study {shlex.quote(min(os.path.relpath(place.file), str(place.file), key=len))}"


def site_of(place: Place, state: RunState) -> "Site":
    """The site of the study as the run recorded it, whatever has become of its file."""
    from keepgain.workspace.site import Site

    return Site(place, _recorded_study(state))


def _recorded_study(state: RunState) -> "Study":
    from keepgain.study.load import validate

    return validate(state.study, f"The study in the ledger of run {state.id}")
