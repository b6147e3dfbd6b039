"""What a guard sees."""

from collections.abc import Callable
from dataclasses import dataclass

from keepgain.workspace.git import Change, Repo


@dataclass(frozen=True)
class Candidate:
    n: int
    repo: Repo
    base: str
    """The commit that was edited."""
    commit: str
    tree: str
    changes: list[Change]
    """Against the base."""


Guard = Callable[[Candidate], str | None]
"""Gives the reason to refuse a candidate, or None. The proposer reads the reason, so it must give nothing away."""
