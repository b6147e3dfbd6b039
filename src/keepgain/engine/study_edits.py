"""Follows the study file while a run goes on. Edits to `[budget]` apply at once, and all others are named."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.errors import InputError
from keepgain.study.load import load_study
from keepgain.study.schema import Budget, Study
from keepgain.wording import clip, some

if TYPE_CHECKING:
    from keepgain.engine.session import Session

SETTLE_SECONDS = 1.0
"""An edit counts once the file has stood still for this long. Half of `experiments = 100` is valid too."""

_Stamp = tuple[int, ...]


class StudyEdits:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._place = session.site.place
        self._seen: _Stamp | None = None
        self._written = set(session.site.study.budget.model_fields_set)
        """The keys of `[budget]` that the file has set so far."""

    def follow(self) -> None:
        """Act on the file if it was saved since the last look. That costs one `stat` otherwise."""
        session, file = self._session, self._place.file
        # A job's terms were approved beforehand, by their hash.
        if not session.driving or session.state.identity or self._place.approves_runs or _stamp(file) == self._seen:
            return
        with session.ledger.lock:
            if (stamp := _stamp(file)) == self._seen:
                return
            budget, problem = self._read()
            if budget != session.site.study.budget or problem:
                time.sleep(_unsettled_seconds(file))
            if _stamp(file) == stamp:
                self._apply(budget)
                self._tell(problem)
                self._seen = stamp

    def _read(self) -> tuple[Budget, str]:
        """The budget to go on with, and what to say of the edits that do not apply."""
        running, name = self._session.site.study, self._place.file.name
        try:
            saved = load_study(self._place)
        except (InputError, OSError) as error:
            fault = clip(" ".join(str(error).replace(str(self._place.file), name).split()), 300)
            return running.budget, f"The run keeps its settings, since the study cannot be read: {fault}"
        # A file that was cut short must not lift a ceiling, so a key that has gone keeps its value.
        gone = self._written - saved.budget.model_fields_set
        budget = saved.budget.model_copy(update={key: getattr(running.budget, key) for key in gone})
        self._written |= saved.budget.model_fields_set
        removed = [f"`budget.{key}`" for key in sorted(gone) if getattr(saved.budget, key) != getattr(budget, key)]
        problems = []
        if edited := _edited_keys(running, saved):
            problems.append(f"Not applied from {name}: {some(edited)}. A running search takes only edits to [budget].")
        if removed:
            problems.append(f"Not applied from {name}: the removal of {some(removed)}. Write the value that you want.")
        return budget, " ".join(problems)

    def _apply(self, budget: Budget) -> None:
        site = self._session.site
        before, after = site.study.budget.model_dump(mode="json"), budget.model_dump(mode="json")
        if before == after:
            return
        self._session.ledger.append("budget", budget=after)
        site.study = site.study.model_copy(update={"budget": budget})
        site.receipts.set_ceilings(calls=budget.calls, usd=budget.usd, uncertain=budget.uncertain)
        changes = [f"{key} {_shown(before[key])} to {_shown(after[key])}" for key in after if before[key] != after[key]]
        print(f"The budget has changed: {', '.join(changes)}.", file=sys.stderr)

    def _tell(self, problem: str) -> None:
        """Record what is not applied, for `status` to show, and that nothing is once it has been put back."""
        if problem != self._session.state.unapplied_edits:
            self._session.ledger.note("study-edit", problem=problem)
            if problem:
                print(f"Warning: {problem}", file=sys.stderr)


def _stamp(file: Path) -> _Stamp:
    """What changes whenever the file is saved. It is empty while the file is missing."""
    try:
        found = os.stat(file)  # noqa: PTH116 - before every paid call
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_ctime_ns


def _unsettled_seconds(file: Path) -> float:
    stamp = _stamp(file)
    age = time.time() - stamp[-1] / 1e9 if stamp else 0.0
    return min(max(SETTLE_SECONDS - age, 0.0), SETTLE_SECONDS)


def _edited_keys(running: Study, saved: Study) -> list[str]:
    """The keys outside `[budget]` that differ."""
    before, after = (study.model_dump(mode="json", exclude={"budget"}) for study in (running, saved))
    keys = []
    for name, old in before.items():
        new = after[name]
        if isinstance(old, dict) and isinstance(new, dict):
            keys += [f"`{name}.{key}`" for key in old | new if old.get(key) != new.get(key)]
        elif old != new:
            keys.append(f"`{name}`")
    return keys


def _shown(value: object) -> str:
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value).lower()
