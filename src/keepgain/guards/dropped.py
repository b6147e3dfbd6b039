"""Refuses a candidate that brings back a change which the owner dropped, in this run or an earlier one."""

from collections.abc import Sequence

from keepgain.guards.base import Candidate, Guard
from keepgain.project.languages import language_of_file
from keepgain.store.keeps import Keep
from keepgain.store.objections import Objection
from keepgain.workspace.git import Repo
from keepgain.workspace.picking import pick

_TELLING_LINES, _TELLING_CHARS = 3, 30
"""With fewer lines of code or characters of text than this, other changes may well add the same."""


def dropped_guard(objections: Sequence[Objection], parent: str) -> Guard:
    def guard(candidate: Candidate) -> str | None:
        for objection in objections:
            if objection.keep and _brings_back(candidate, parent, objection.keep):
                return f"it brings back a dropped change. {objection.in_words()}"
        return None

    return guard


def _brings_back(candidate: Candidate, parent: str, keep: Keep) -> bool:
    repo = candidate.repo
    if not repo.resolve(f"{keep.commit}^{{commit}}"):
        return False
    if _holds(repo, candidate.commit, keep):
        return not _holds(repo, parent, keep)
    # The same lines in another place, or spaced in another way.
    lines = _added_lines(repo, keep.parent, keep.commit)
    is_code = any(language_of_file(change.path) for change in repo.changes(keep.parent, keep.commit))
    telling = sum(map(len, lines)) >= _TELLING_CHARS and (len(lines) >= _TELLING_LINES or not is_code)
    return telling and lines <= _added_lines(repo, parent, candidate.commit)


def _holds(repo: Repo, commit: str, keep: Keep) -> bool:
    return pick(repo, keep.parent, keep.commit, commit) == repo.tree(commit)


def _added_lines(repo: Repo, old: str, new: str) -> set[str]:
    """Without their spaces, and without those that only moved."""
    lines = [line for line in repo.diff(old, new).split("\n") if not line.startswith(("+++ ", "--- "))]
    added, removed = ({"".join(line[1:].split()) for line in lines if line.startswith(sign)} for sign in "+-")
    return added - removed - {""}
