"""Bringing a change into the owner's folder: its files, and in a git checkout the index and the branch too."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from keepgain.errors import Blocked
from keepgain.workspace.git import ABSENT, EXECUTABLE, SYMLINK, Change, GitError, Repo, blob_id, join, run_git, split
from keepgain.workspace.swap import Swap, stamp

_OUR_LOCK = b"keepgain promote holds this lock. If it was cut short, run it again.\n"


def in_the_way(repo: Repo, changes: Sequence[Change], head: str, best: str) -> list[str]:
    """The owner's uncommitted paths that `changes` would overwrite. A file that has its new bytes already is none."""
    base = repo.top / repo.prefix
    removed = {base / change.path for change in changes if change.new_mode == ABSENT}
    added = {base / change.path for change in changes} - removed
    found = []
    for change in changes:
        file = base / change.path
        if not _holds(repo, repo.top, file, change.path, change.old_blob, change.new_blob):
            found.append(file)
        if change.new_mode == ABSENT:
            continue
        found += [parent for parent in file.parents if stamp(parent) and parent not in removed]
        if file.is_dir() and file.resolve() == file:
            found += [inner for inner in file.rglob("*") if stamp(inner) and inner not in removed | added]
    paths = [os.path.relpath(file, base) for file in found]
    if not repo.own:
        work = _staged(repo, head) & _staged(repo, best)
        paths += [change.path for change in changes if change.path in work]
    return paths


def _staged(repo: Repo, commit: str) -> set[str]:
    """The paths at which the owner's index differs from `commit`."""
    names = run_git("diff-index", "--cached", "-z", "--no-renames", "--name-only", commit, "--", cwd=repo.top)
    return set(map(repo.from_base, split(names)))


def _holds(repo: Repo, root: Path, file: Path, path: str, *blobs: str) -> bool:
    """Whether `file` is one of these blobs, as it is or through the git filters that `path` has under `root`."""
    if stamp(file) is None:
        return any(not blob.strip("0") for blob in blobs)
    if blob_id(file, like=blobs[0]) in blobs:
        return True
    if repo.own or file.is_symlink() or not file.is_file():
        return False
    return _filter(repo, root, "hash-object", f"--path={repo.in_tree(path)}", str(file)).decode().strip() in blobs


def _filter(repo: Repo, root: Path, *arguments: str, index: Path | None = None, data: bytes = b"") -> bytes:
    """Run a git command that may call the owner's filters. It changes nothing of theirs, so it may end when we do."""
    env = {"GIT_DIR": str(repo.git_dir), "GIT_WORK_TREE": str(root)}
    if index:
        env["GIT_INDEX_FILE"] = str(index)
    settings = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.symlinks=true")
    return run_git(*settings, *arguments, cwd=root, data=data, env=env, terminal=True)


def draft_files(repo: Repo, swap: Swap, changes: Sequence[Change], best: str) -> None:
    """Add `changes` to the swap, as git checks them out, and make sure that each is what was measured."""
    base, folder, index = repo.top / repo.prefix, swap.drafts / "files", swap.drafts / "files-index"
    written = [change for change in changes if change.new_mode != ABSENT]
    paths, root = {change.path for change in written}, repo.top
    folder.mkdir()
    if any(Path(change.path).name == ".gitattributes" for change in changes):  # git must go by the new ones
        paths |= {path for path in repo.files(best) if Path(path).name == ".gitattributes"}
        root = folder
    _filter(repo, root, "read-tree", best, index=index)
    names = join(map(repo.in_tree, paths))
    _filter(repo, root, "checkout-index", f"--prefix={folder}/", "-z", "--stdin", index=index, data=names)
    for change in changes:
        if change.new_mode == ABSENT:
            swap.add(base / change.path, None)
    for change in written:
        draft, target = folder / repo.in_tree(change.path), base / change.path
        if not _holds(repo, root, draft, change.path, change.new_blob):
            raise Blocked(f"Nothing was promoted: a git filter turns {change.path} into bytes that were not measured.")
        if change.new_mode != SYMLINK and stamp(target) and not target.is_symlink():
            draft.chmod(_permissions(target, change))
        swap.add(target, draft)


def _permissions(target: Path, change: Change) -> int:
    mode = target.stat().st_mode & 0o777
    if change.new_mode == change.old_mode:
        return mode
    return mode | (mode & 0o444) >> 2 if change.new_mode == EXECUTABLE else mode & 0o666


def remove_emptied(repo: Repo, changes: Sequence[Change]) -> None:
    """Remove the folders that `changes` left empty, as git does."""
    for change in changes:
        if change.new_mode == ABSENT:
            with suppress(OSError):
                for parent in Path(change.path).parents[:-1]:
                    (repo.top / repo.prefix / parent).rmdir()


def advance(repo: Repo, swap: Swap, changes: Sequence[Change], old: str, new: str) -> None:
    """Apply the swap, bring `changes` into the index, and move the branch from `old` to `new`; or do none of it."""
    lines = (f"{change.new_mode} {change.new_blob}\t{repo.in_tree(change.path)}" for change in changes)
    orders = f"update HEAD {new} {old}\nupdate ORIG_HEAD {old}\n"
    with _index_locked(repo):
        _draft_index(repo, swap, "-z", "--replace", "--index-info", data=join(lines))
        with swap.applied():
            if new != old:
                repo.git("update-ref", "-m", "keepgain promote", "--stdin", data=orders.encode(), env=repo.identity)
        # Until the index has the new files' sizes and times, git's plumbing takes them for modified.
        with suppress(GitError, OSError), Swap(swap.drafts / "refresh") as refresh:
            _draft_index(repo, refresh, "-q", "--ignore-submodules", "--refresh")
            refresh.apply()


def _draft_index(repo: Repo, swap: Swap, *arguments: str, data: bytes = b"") -> None:
    index, draft = repo.git_dir / "index", swap.drafts / "index"
    shutil.copy2(index, draft)  # git needs its time, to tell which entries to trust
    run_git("update-index", *arguments, cwd=repo.top, data=data, env={"GIT_INDEX_FILE": str(draft)})
    swap.add(index, draft)


@contextmanager
def _index_locked(repo: Repo) -> Iterator[None]:
    lock = repo.git_dir / "index.lock"
    try:
        handle = lock.open("xb", buffering=0)
    except FileExistsError:
        raise Blocked(
            f"Nothing was promoted, since {lock} exists. Let the other git command end, or if there is none, remove "
            "that file. Then promote again."
        ) from None
    try:
        with handle:
            handle.write(_OUR_LOCK)
            os.fsync(handle.fileno())
        yield
    finally:
        lock.unlink(missing_ok=True)


def unlock_index(repo: Repo) -> None:
    """Remove the lock that a promotion held when the machine went down. Another program's stays."""
    lock = repo.git_dir / "index.lock"
    with suppress(FileNotFoundError):
        if lock.read_bytes() == _OUR_LOCK:
            lock.unlink()
