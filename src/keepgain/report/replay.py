"""Puts a ledger's raw samples before the referee again, event by event."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from keepgain.engine.family import under_raised_bar
from keepgain.errors import KeepgainError
from keepgain.measures.base import Measure
from keepgain.store.files import Json
from keepgain.store.records import Decision, Draw
from keepgain.store.state import RunState

_OF_A_DRAW = ("side", "commit", "seed", "case", "repeat")
_OF_A_VERDICT = ("verdict", "score", "gain", "low", "high", "simpler", "memory")
_OF_AN_OUTCOME = ("verdict", "gain", "low", "high", "baseline", "best")


class Mismatch(KeepgainError):
    """A run's files do not agree with each other."""


class Recomputation:
    """Recomputes each verdict of a ledger, and counts what it could recompute."""

    def __init__(self, measure: Measure) -> None:
        self._measure, self._state = measure, RunState()
        self.recomputed = 0
        self.unscored = 0
        """Crashed and invalid experiments, which have no samples to recompute from, and can claim nothing."""
        self.concluded = False

    def run(self, events: Iterable[Json]) -> None:
        checks = {"samples": self._samples, "verdict": self._verdict, "confirm": self._plan, "outcome": self._outcome}
        for event in events:
            try:
                fault = checks[event["event"]](event) if event["event"] in checks else None
            except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
                fault = f"the referee cannot read what is recorded ({type(error).__name__}: {error})"
            if fault:
                raise Mismatch(f"Line {event['seq']} of the ledger does not match: {fault}.")
            self._state.apply(event)

    def _samples(self, event: Json) -> str | None:
        """Check the samples against the draws. Any that were dropped, added or taken late would bias the verdict."""
        state = self._state
        if event.get("follow_up"):
            due = self._measure.follow_up(state) if self._measure.is_confirmation_over(state) else []
            fits = bool(due) and _answers(event["samples"], due)
            return None if fits else "these samples after the confirmation are not the ones that were due"
        if event["stage"] == "confirm":
            if self._measure.ends_early(state):
                return "the confirmation was measured on after a look had settled it"
            planned = (state.plan or [])[len(state.confirmation) :]
            fits = bool(planned) and _answers(event["samples"], map(state.reseeded, planned[0]))
            return None if fits else "these samples of the confirmation are not the ones that its plan fixed"
        if event["stage"] == "best":
            return None
        asked = self._measure.referee(state, self._state.subject(event))
        if isinstance(asked, Decision):
            return f"experiment {event['n']} was measured again after its samples had given `{asked.verdict}`"
        fits = _answers(event["samples"], map(state.reseeded, asked))
        return None if fits else f"these samples of experiment {event['n']} are not the ones that the referee asked for"

    def _verdict(self, event: Json) -> str | None:
        recorded, experiment = event["decision"], self._state.subject(event)
        if recorded["verdict"] in ("crash", "invalid") and recorded["gain"] is None and recorded["memory"] is None:
            self.unscored += 1
            return None
        self.recomputed += 1
        answer = self._measure.referee(self._state, experiment)
        if not isinstance(answer, Decision):
            return f"experiment {event['n']} is recorded as `{recorded['verdict']}`, but its samples decide nothing yet"
        expected = asdict(answer)
        if answer.verdict == "keep" and experiment.turned_down:
            expected |= {"verdict": "discard", "simpler": False, "memory": None}
        return _difference(f"experiment {event['n']}", recorded, expected, _OF_A_VERDICT)

    def _plan(self, event: Json) -> str | None:
        if self._state.plan is not None:
            return "the confirmation is planned a second time"
        versions = {"best": self._state.baseline, "candidate": self._state.best}
        fits = all(draw["commit"] == versions[draw["side"]] for draws in event["plan"] for draw in draws)
        return None if fits else "the confirmation does not compare the run's best with its baseline"

    def _outcome(self, event: Json) -> str | None:
        recorded, state = event["outcome"], self._state
        self.concluded = recorded["verdict"] == "confirmed" or recorded["gain"] is not None
        if not self.concluded:
            return None
        if not self._measure.is_confirmation_over(state) or self._measure.needs_follow_up(state):
            return "the outcome has a gain, but the confirmation is not complete"
        expected = under_raised_bar(state, self._measure.conclude(state))
        return _difference("the outcome", recorded, asdict(expected), _OF_AN_OUTCOME)


def _answers(samples: Sequence[Json], draws: Iterable[Draw]) -> bool:
    """Whether every sample answers a draw. A draw may lack its sample, where a paid call was written off."""
    taken = Counter(tuple(sample[key] for key in _OF_A_DRAW) for sample in samples)
    return taken <= Counter(tuple(getattr(draw, key) for key in _OF_A_DRAW) for draw in draws)


def _difference(what: str, recorded: Json, expected: Json, keys: Sequence[str]) -> str | None:
    for key in keys:
        if not _agree(recorded[key], expected[key]):
            found, wanted = str(recorded[key])[:200], str(expected[key])[:200]
            return f"the {key} of {what} is recorded as {found}, but its samples give {wanted}"
    return None


def _agree(one: object, other: object) -> bool:
    """Whether two values are equal, but for the last digits, in which another machine's logarithm may differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_agree(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_agree, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-13 * bool(one and other))
    return one == other
