"""Picks one change over to another version, as `git cherry-pick` does, and names the files in which it conflicts."""

from dataclasses import dataclass

from keepgain.workspace.git import ABSENT, Change, Repo, split
from keepgain.workspace.merge import merged


@dataclass(frozen=True)
class Conflict:
    paths: list[str]


def pick(repo: Repo, old: str, new: str, onto: str) -> str | Conflict:
    """The tree of `onto` with the change from `old` to `new` in it. A file that was renamed meanwhile is followed."""
    if old == onto:
        return repo.tree(new)
    if renames := _renames(repo, old, onto):
        old, new = _renamed(repo, old, renames), _renamed(repo, new, renames)
    changes = repo.changes(old, new)
    if tree := _merged(repo, old, new, onto, changes):
        return tree
    paths = [change.path for change in changes]
    alone = {change.path: repo.edited(old, {change.path: _entry(change)}) for change in changes}
    return Conflict([path for path in paths if not _merged(repo, old, alone[path], onto, changes)] or paths)


def _merged(repo: Repo, old: str, new: str, onto: str, changes: list[Change]) -> str | None:
    """None also if other files would have to go, as when a new file stands where `onto` has a folder."""
    tree = merged(repo, old, new, onto, keep_both=False)
    touched = {change.path for change in repo.changes(onto, tree)} if tree else set()
    return tree if touched <= {change.path for change in changes} else None


def _entry(change: Change) -> tuple[str, str] | None:
    return None if change.new_mode == ABSENT else (change.new_mode, change.new_blob)


def _renames(repo: Repo, old: str, new: str) -> dict[str, str]:
    fields = split(repo.git("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new))
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def _renamed(repo: Repo, commit: str, renames: dict[str, str]) -> str:
    entries = repo.entries(commit)
    moves = {old: new for old, new in renames.items() if old in entries and new not in entries}
    gone: dict[str, tuple[str, str] | None] = dict.fromkeys(map(repo.from_base, moves))
    come = {repo.from_base(new): (entries[old][0], entries[old][2]) for old, new in moves.items()}
    return repo.edited(commit, gone | come)
