"""The `promote` command to suggest after a run, if there is one that would not be refused.

`status` uses this, so it imports little, reads no study and runs none of the owner's commands.
"""

import os
from collections.abc import Sequence

from keepgain.engine.family import Family, has_failed, is_confirmed
from keepgain.errors import KeepgainError
from keepgain.store.keeps import Keep
from keepgain.store.state import RunState
from keepgain.study.place import Place
from keepgain.workspace.git import Repo, blob_id, run_git, split
from keepgain.workspace.picking import Conflict, pick


def next_promotion(place: Place, state: RunState) -> str | None:
    """The words after `keepgain`, for the latest run, which is finished."""
    if state.noted("promotion") or state.noted("branch"):
        return None
    try:
        family = Family.of(place.state, state)
        keeps = family.choose(state.carried.only)
        runs = family.runs_of(keeps)
        if not any(map(is_confirmed, runs)) and (any(map(has_failed, runs)) or "cases" in state.setup):
            return None  # Only the case file could tell whether enough cases are still fresh.
        command = "promote" + (f" --only {','.join(state.carried.only)}" if state.carried.only else "")
        if place.is_plain:
            return command if _plain_folder_is_as_it_was(place, state) else None
        return _in_checkout(place, state, keeps, command)
    except KeepgainError:
        return None


def _plain_folder_is_as_it_was(place: Place, state: RunState) -> bool:
    repo = Repo(place.private_path / "store.git", place.folder, own=True)
    return all(
        blob_id(place.folder / change.path, like=change.old_blob) in (change.old_blob, change.new_blob)
        for change in repo.changes(state.baseline, state.best)
        if (place.folder / change.path).exists()
    )


def _in_checkout(place: Place, state: RunState, keeps: Sequence[Keep], command: str) -> str | None:
    found = run_git("rev-parse", "--absolute-git-dir", "--show-toplevel", "HEAD", cwd=place.folder)
    git_dir, top, head = os.fsdecode(found).splitlines()
    repo = Repo(place.folder / git_dir, place.folder / top)
    paths = {change.path for change in repo.changes(state.baseline, state.best)}
    if head != state.baseline and paths & {change.path for change in repo.changes(state.baseline, head)}:
        in_place = not paths & {change.path for change in repo.changes(head, state.best)}
        conflicts = (isinstance(pick(repo, keep.parent, keep.commit, head), Conflict) for keep in keeps)
        if not in_place and ("cases" in state.setup or all(conflicts)):
            return None
    dirty = split(run_git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", cwd=repo.top))
    if (repo.git_dir / "MERGE_HEAD").exists() or paths & {entry[3:] for entry in dirty}:
        return f"{command} --branch keepgain-{state.id}"  # the checkout has work in the way
    return command
