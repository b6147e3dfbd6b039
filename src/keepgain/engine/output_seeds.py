"""Chooses the seeds on which a version's output is compared with the baseline's, and remembers those that told."""

import time
from collections.abc import Iterator

from keepgain.measures.checks import BEFORE_KEEPING, BEFORE_MEASURING, IN_CONFIRMATION
from keepgain.store.files import sha256
from keepgain.store.ledger import Ledger
from keepgain.store.records import Stage
from keepgain.store.state import RunState

_NOTE = "output-seed"
_RECENT = 5
"""A would-be keep is also compared on this many of the seeds that caught earlier candidates."""


def known_seeds(state: RunState, commit: str, *, keeping: bool) -> list[int]:
    """The seeds that have caught a version of this run, and on which `commit` must be compared first."""
    notes = state.noted(_NOTE)
    pressing = [note for note in notes if note["inherited"] or note["commit"] == commit]
    return list(dict.fromkeys(note["seed"] for note in (*pressing, *(notes[-_RECENT:] if keeping else ()))))


def remember(ledger: Ledger, commit: str, seed: int, *, inherited: bool) -> None:
    """Record that a version failed on a seed. `inherited`: the best, which it was made from, fails there too."""
    ledger.note(_NOTE, v=1, commit=commit, seed=seed, inherited=inherited)


class FreshSeeds:
    """Seeds that no other version or stage gets, in an order that a resumed run repeats."""

    def __init__(self, state: RunState, stage: Stage, commit: str, *, keeping: bool) -> None:
        self._name = f"{state.seed} output {stage} {'keep' if keeping else 'quick'} {commit}"
        self._effort = BEFORE_MEASURING
        if keeping:
            self._effort = IN_CONFIRMATION if stage == "confirm" else BEFORE_KEEPING
        self.compared = 0
        """The caller counts the seeds that it could use."""

    def __iter__(self) -> Iterator[int]:
        index, began = 0, time.monotonic()
        while self._effort.wants_more(self.compared, began):
            yield int(sha256(f"{self._name} {index}")[:8], 16) >> 1
            index += 1
