"""The refs of a run. They follow the ledger, and can be set again from it at any time."""

from datetime import datetime
from itertools import count

from keepgain.errors import InputError
from keepgain.store.state import RunState
from keepgain.workspace.git import Repo
from keepgain.workspace.scratch import remove

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def new_branch(repo: Repo, pattern: str) -> str:
    today = datetime.now()
    name = pattern.replace("{tag}", f"{_MONTHS[today.month - 1]}{today.day}")
    if not repo.text("check-ref-format", "--normalize", f"refs/heads/{name}", check=False):
        raise InputError(f"`branch` gives {name!r}, which git does not take as a branch name. Choose another.")
    taken = repo.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()
    if parent := next((other for other in taken if name.startswith(f"{other}/")), None):
        raise InputError(f"The branch {parent} exists, so git cannot make {name}. Set `branch` to another name.")
    names = (f"{name}-{use}" if use > 1 else name for use in count(1))
    return next(name for name in names if not any(f"{other}/".startswith(f"{name}/") for other in taken))


def pin(repo: Repo, run: str, n: int, commit: str) -> None:
    """Keep a commit reachable, whatever becomes of it."""
    repo.set_ref(f"refs/keepgain/{run}/{n}-{commit[:7]}", commit)


def advance(repo: Repo, state: RunState) -> None:
    """Point the run's branch at the best, unless the owner has it checked out or has committed to it."""
    ref = f"refs/heads/{state.branch}"
    heads = [repo.common_dir / "HEAD", *repo.common_dir.glob("worktrees/*/HEAD")]
    if not repo.own and any(head.read_text().strip() == f"ref: {ref}" for head in heads):
        return
    remove(repo.common_dir / f"{ref}.lock")
    at, keeps = repo.resolve(ref), (each.commit for each in state.experiments if each.verdict == "keep")
    was_replayed = at and state.replayed_out and repo.resolve(f"refs/keepgain/{state.id}/0-{at[:7]}")
    if at in (None, state.origin, *keeps) or was_replayed:
        repo.set_ref(ref, state.best)
