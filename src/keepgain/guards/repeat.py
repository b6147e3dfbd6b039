"""Refuses a version that was measured before: a second try would be a second chance to be lucky."""

from keepgain.guards.base import Candidate, Guard
from keepgain.store.state import RunState


def repeat_guard(state: RunState) -> Guard:
    def guard(candidate: Candidate) -> str | None:
        if not candidate.changes:
            return "it changes nothing"
        first = state.trees.get(candidate.tree, candidate.n)
        if first == candidate.n:
            return None
        return f"it is a repeat of {f'experiment {first}' if first else 'the baseline'}"

    return guard
