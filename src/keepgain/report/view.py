"""What every view of a run starts from."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from keepgain.engine.activity import activity
from keepgain.errors import InputError
from keepgain.store.calls import read_calls
from keepgain.store.files import Json
from keepgain.store.ideas import Ideas, read_ideas
from keepgain.store.layout import StateFolder
from keepgain.store.spend import read_spend
from keepgain.store.state import RunState
from keepgain.study.place import Place, find_place

if TYPE_CHECKING:
    from keepgain.workspace.site import Site


@dataclass(frozen=True)
class View:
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
        return cls.of(place, place.state.open(run).state)

    @property
    def folder(self) -> StateFolder:
        return self.place.state

    @property
    def branch(self) -> str:
        """Empty for a plain folder, whose branch is in keepgain's own store and of no use to the owner."""
        return "" if self.place.is_plain else self.state.branch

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

    def next_command(self, *, in_report: bool = False) -> str:
        """What the owner would type next, from the present working folder."""
        step = self._next_step()
        if in_report and step.startswith("report"):
            step = "status" if self.activity == "running" else "run --from-best" if self.state.kept else "run"
        return f"keepgain {step}{study_option(self.place)}"

    def _next_step(self) -> str:
        if self.activity == "running":
            return "report --watch"
        if self.activity == "waiting":
            return "finish" if self.state.stop else 'try -m "<hypothesis>"'
        if self.activity != "finished":
            return self._way_on()
        if self.state.id != self.folder.runs()[-1]:
            return "status"
        promote = self.place.promote_command(self.state)
        if promote and self.decision != "promotion":
            return promote
        return "run" if self.decision else "report"

    def _way_on(self) -> str:
        state, calls = self.state, self.folder.calls(self.state.id)
        if self.spend.get("missing") and self.spend["uncertain"]:
            return "reconcile"
        if state.blocked_cause == "receipts" and any(call.needs_owner for call in read_calls(calls)):
            return "reconcile"
        asked = {note["n"] for note in state.noted("review")}
        waits = any(n in asked and experiment.approved is None for n, experiment in state.undecided.items())
        return "review" if waits else "resume"


def study_option(place: Place) -> str:
    """Empty where the working folder leads to this study by itself."""
    with suppress(InputError):
        if find_place().file == place.file:
            return ""
    return f" --study {shlex.quote(min(os.path.relpath(place.file), str(place.file), key=len))}"


def site_of(place: Place, state: RunState) -> "Site":
    """With the study as the run recorded it, whatever has become of its file."""
    from keepgain.study.load import validate
    from keepgain.workspace.site import Site

    return Site(place, validate(state.study, f"The study in the ledger of run {state.id}"))
