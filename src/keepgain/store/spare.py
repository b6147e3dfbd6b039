"""Spare records inside the git directory, where `git clean` does not reach.

Two things must outlive a study's untracked files: which cases were used, and what each run cost.
"""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import read_json, write_json
from keepgain.store.state import RunState
from keepgain.wording import plural

FOLDER = "keepgain-spare"
FORMAT = 1


def spare_path(path: Path) -> Path | None:
    """The place that mirrors `path` in the git directory above it. None outside a repository that can be written."""
    for top in path.parents:
        git_dir = top / ".git"
        if git_dir.is_file():  # a worktree or a submodule
            git_dir = top / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()
        if os.access(git_dir / "HEAD", os.F_OK):
            return git_dir / FOLDER / path.relative_to(top) if os.access(git_dir, os.W_OK) else None
    return None


def may_be_withdrawn(state: RunState) -> bool:
    """Whether the run waits for `execute`. It has used nothing, and leaves no trace if its marker cannot be pushed."""
    return bool(state.identity) and not state.noted("executing") and not state.of_best


@dataclass(frozen=True)
class RunBill:
    """What a run had spent when it last recorded an event."""

    run: str
    finished: bool
    calls: int
    usd_at_most: float | None

    @classmethod
    def read(cls, path: Path) -> "RunBill":
        fields = read_json(path)
        if fields.pop("v", None) != FORMAT or fields.keys() != cls.__dataclass_fields__.keys():
            raise InputError(f"{path} is not a run's bill of format {FORMAT}. Upgrade keepgain, or delete the file.")
        return cls(**fields)

    def write(self, path: Path) -> None:
        write_json(path, {"v": FORMAT} | asdict(self))

    def in_words(self) -> str:
        if not self.calls:
            return "no paid call"
        cost = "of unknown cost" if self.usd_at_most is None else f"for up to ${self.usd_at_most:,.4f}"
        return f"{plural(self.calls, 'paid call')} {cost}"
