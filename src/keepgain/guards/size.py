"""Caps a text's growth, which costs on every call, and flags one that shrinks so far that it may have lost rules."""

from keepgain.encoding import decode
from keepgain.workspace.git import SUBMODULE, Repo
from keepgain.workspace.scope import Scope

_ROOM = 6_000
_SHRUNK = 0.5


def editable_texts(repo: Repo, scope: Scope, commit: str) -> dict[str, str]:
    paths = [path for path, mode in repo.files(commit).items() if mode != SUBMODULE and scope.editable(path)]
    return {path: decode(data).text for path, data in repo.read_many(commit, sorted(paths))}


def default_cap(baseline_chars: int) -> int:
    return max(2 * baseline_chars, baseline_chars + _ROOM)


def shrinkage(before: int, after: int) -> str | None:
    """Says so if most of the text is gone. A much shorter prompt can be better, but its owner should look."""
    if after < before * _SHRUNK:
        return f"lost {1 - after / before:.0%} of its text ({before:,} characters to {after:,})"
    return None
