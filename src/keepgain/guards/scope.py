"""A candidate may change editable files, and nothing else."""

import posixpath

from keepgain.guards.base import Candidate, Guard
from keepgain.workspace.git import ABSENT, SUBMODULE, SYMLINK, Change
from keepgain.workspace.scope import Scope


def scope_guard(scope: Scope) -> Guard:
    def guard(candidate: Candidate) -> str | None:
        faults = [fault for change in candidate.changes if (fault := _fault(scope, candidate, change))]
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        return "; ".join(faults[:3]) + more if faults else None

    return guard


def _fault(scope: Scope, candidate: Candidate, change: Change) -> str | None:
    if not scope.editable(change.path) and change.path not in scope.generated:
        return f"it {_verb(change)} {change.path}, which is outside `editable`"
    if change.new_mode == SUBMODULE:
        return f"it makes {change.path} a repository of its own"
    if change.new_mode == SYMLINK:
        target = candidate.repo.read(candidate.commit, change.path).decode(errors="replace")
        reached = posixpath.normpath(posixpath.join(posixpath.dirname(change.path), target))
        # Only a plain file will do: a way through a folder or another link could lead anywhere.
        plain = candidate.repo.files(candidate.commit).get(reached, SYMLINK) != SYMLINK
        if not (plain and target == posixpath.normpath(target) and scope.editable(reached)):
            return f"it makes {change.path} a symlink to {target}, which is not a file inside `editable`"
    return None


def _verb(change: Change) -> str:
    if ABSENT in (change.old_mode, change.new_mode):
        return "adds" if change.old_mode == ABSENT else "removes or renames"
    return "changes the mode of" if change.old_blob == change.new_blob else "edits"
