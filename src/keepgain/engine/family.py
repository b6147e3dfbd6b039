"""A search with the runs that confirmed its keeps again: what is left to promote, and what is known of each set.

`status` uses this, so it imports little.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from keepgain.errors import InputError
from keepgain.store.keeps import Keep
from keepgain.store.layout import StateFolder
from keepgain.store.near_misses import ancestry
from keepgain.store.records import Outcome
from keepgain.store.state import RunState
from keepgain.wording import plural, some


@dataclass(frozen=True)
class Family:
    runs: list[RunState]
    """The search first, and then its confirmations, oldest first."""

    @classmethod
    def of(cls, folder: StateFolder, state: RunState | None = None) -> Self:
        """The family of the latest run, or of `state`, as far as that run."""
        state = state or folder.open().state
        if not state.carried.confirms_only or state.search_id not in (runs := folder.runs()):
            return cls([state])  # `verify` reports a search whose ledger is gone
        search = folder.open(state.search_id).state
        between = runs[runs.index(search.id) + 1 : runs.index(state.id)]
        return cls([search, *(folder.open(run).state for run in between), state])

    @property
    def search(self) -> RunState:
        return self.runs[0]

    @property
    def promoted(self) -> set[str]:
        """The keys of the keeps that are in the owner's files."""
        return {keep.key for run in self.runs if run.noted("promotion") for keep in run.keeps_in_best}

    @property
    def failures(self) -> int:
        """How often a confirmation of these keeps has failed."""
        earlier = 0 if has_own_keeps(self.search) else self.search.carried.failures
        return earlier + sum(map(has_failed, self.runs))

    def remaining(self) -> list[Keep]:
        """The keeps that are neither dropped nor promoted, oldest first."""
        gone = self.promoted | self.search.dropped.keys()
        return [keep for keep in self.search.keeps_in_best if keep.key not in gone]

    def branches_with(self, keep: Keep) -> list[str]:
        """The branches that `promote --branch` made from a set with this keep. After `--split`, one of them has it."""
        runs = [run for run in self.runs if keep.key in {held.key for held in run.keeps_in_best}]
        return [name for run in runs for note in run.noted("branch") for name in note["branches"]]

    def find(self, name: str) -> Keep:
        """The keep that the owner names by its number, or if it was carried over from another run, as RUN.N."""
        search, keeps = self.search, self.search.keeps_in_best
        if not re.fullmatch(r"([\w-]+\.)?[0-9]{1,9}", name):
            raise InputError(f"{name!r} is not the number of an experiment. {self._choices()}")
        key = f"{name.rpartition('.')[0] or search.id}.{int(name.rpartition('.')[2])}"
        is_own = "." not in name and 0 < int(name) <= len(search.experiments)
        found = [keep for keep in keeps if keep.key == key]
        if not found and not is_own:
            found = [keep for keep in keeps if str(keep.n) == name]
        if len(found) == 1:
            return found[0]
        why = f"Run {search.id} has no keep {name}"
        if key in search.dropped:
            why = f"Experiment {name} has been dropped already"
        elif is_own:
            why = _why_no_keep(search, int(name))
        raise InputError(f"{why}. {self._choices()}")

    def choose(self, names: Sequence[str]) -> list[Keep]:
        """The keeps to promote: those named, or else all that remain. Raises if that is none."""
        remaining, search = self.remaining(), self.search
        named = [self.find(name) for name in names]
        for name, keep in zip(names, named, strict=True):
            if keep not in remaining:
                fate = "promoted already" if keep.key in self.promoted else "dropped"
                raise InputError(f"Experiment {name} has been {fate}. {self._choices()}")
        if remaining:
            return [keep for keep in remaining if keep in named or not named]
        if self.promoted:
            raise InputError(f"Run {search.id} has been promoted already.")
        if search.dropped:
            raise InputError(f"No keep of run {search.id} is left after your drops, so there is nothing to promote.")
        raise InputError(f"Run {search.id} kept no change, so there is nothing to promote.")

    def runs_of(self, keeps: Iterable[Keep]) -> list[RunState]:
        """The finished runs that were to confirm just these keeps, newest first."""
        keys, found = {keep.key for keep in keeps}, []
        for run in reversed(self.runs):
            held = {keep.key for keep in run.keeps_in_best}
            asked = held | {each.keep.key for each in run.left_out if run.carried.confirms_only}
            if run.outcome and keys in (held, asked):
                found.append(run)
        return found

    def names(self, keeps: Iterable[Keep]) -> list[str]:
        return [keep.name(self.search.id) for keep in keeps]

    def _choices(self) -> str:
        names = self.names(self.remaining())
        return f"The keeps that stand are {some(names, 20)}." if names else "No keep stands."


def current_run(folder: StateFolder) -> RunState:
    """The run that a command means by default: the latest, unless the owner has since promoted an earlier one over it.

    That happens when they confirm a subset, say no to it, and then promote the whole search.
    """
    latest = folder.open().state
    if not latest.carried.confirms_only or not latest.outcome or latest.noted("promotion"):
        return latest
    keys = {keep.key for keep in latest.keeps_in_best}
    for run in reversed(Family.of(folder, latest).runs):
        if run.noted("promotion") and any(keep.key in keys for keep in run.keeps_in_best):
            return run
    return latest


def _why_no_keep(search: RunState, n: int) -> str:
    if holder := next((kept.n for kept in search.standing if n in ancestry(search, kept.n)), None):
        return f"Experiment {n} is in the best only as a part of experiment {holder}"
    if trial := search.taken_back.get(n):
        return f"Experiment {n} is no part of the best: experiment {trial} took it back"
    verdict = search.experiment(n).verdict or "undecided"
    return f"Experiment {n} is no part of the best" + ("" if verdict == "keep" else f": it is `{verdict}`")


def has_own_keeps(state: RunState) -> bool:
    return any(keep.run == state.id for keep in state.keeps_in_best)


def is_confirmed(state: RunState) -> bool:
    return bool(state.outcome and state.outcome.verdict == "confirmed")


def has_failed(state: RunState) -> bool:
    """Whether its confirmation was begun, and did not end in a yes."""
    return bool(state.plan and state.outcome) and not is_confirmed(state)


def under_raised_bar(state: RunState, outcome: Outcome) -> Outcome:
    """The outcome of confirming keeps that have failed a confirmation before.

    Each try is another chance to be lucky. So each failure widens the interval that must clear zero by half.
    """
    failures = 0 if has_own_keeps(state) else state.carried.failures
    if not failures or outcome.verdict != "confirmed" or outcome.gain is None or outcome.low is None:
        return outcome
    width = 1 + failures / 2
    bar = (
        f"after {plural(failures, 'failed confirmation')} of these keeps, the claim must hold even with its "
        f"interval at {width:g} times its width"
    )
    claims = [] if "shorter" in outcome.detail else [(outcome.gain, outcome.low)]
    # These claim that the score falls by less than `max_loss`.
    if no_worse := outcome.detail.get("cheaper") or outcome.detail.get("shorter"):
        change, allowed = no_worse["change"], no_worse["max_loss"]
        claims.append((change["score"] + allowed, change["low"] + allowed))
    if all(estimate - width * (estimate - low) > 0 for estimate, low in claims):
        return replace(outcome, reason=f"{outcome.reason}; {bar}, and it does")
    return replace(outcome, verdict="unconfirmed", reason=f"{bar}, and it does not")
