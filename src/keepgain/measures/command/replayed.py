"""A version that becomes the best without an experiment, as the replay after a drop does, is measured by itself."""

from statistics import median

from keepgain.measures.command.baseline import build_for, seed_for
from keepgain.referee.builds import Builds
from keepgain.referee.records import Calibration
from keepgain.referee.rules import RULES, rule_in_force
from keepgain.referee.scale import Scale
from keepgain.store.files import Json
from keepgain.store.records import Draw
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms

_CHEAP_SAMPLES = 6
_OF_THE_BEST = ("best", "level")
"""The parts of a rule's memory that hold the best's score. What it has learnt of the noise stays."""


def draws(state: RunState, commit: str) -> list[Draw]:
    terms = state.read(CommandTerms)
    if not terms.calibration or commit in state.of_best:
        return []
    rule = rule_in_force(Calibration(**terms.calibration), state.memory)
    count = _CHEAP_SAMPLES if terms.cheap and rule not in ("exact", "single") else 1
    names = [(state.seed, "replayed", commit, index) for index in range(count)]
    rebuilt = Builds(**terms.builds).per_measurement
    return [Draw("best", commit, seed_for(name), repeat=build_for(name) if rebuilt else 0) for name in names]


def memory(state: RunState, commit: str) -> Json | None:
    stored, values = state.read(CommandTerms).calibration, [sample.value for sample in state.of_best.get(commit, [])]
    if not stored or not values:
        return None
    calibration = Calibration(**stored)
    fresh = RULES[rule_in_force(calibration, state.memory)].first_memory(Scale.of(calibration, values), values)
    return state.memory | {key: fresh[key] for key in _OF_THE_BEST if key in fresh}


def levels(state: RunState, commit: str) -> dict[str, float]:
    """The version's secondary metrics and suite members; the baseline's if it has no samples of its own."""
    terms, samples = state.read(CommandTerms), state.of_best.get(commit)
    known = terms.secondary | terms.members
    if not samples or commit == state.origin:
        return known
    return {name: median(sample.metrics.get(name, level) for sample in samples) for name, level in known.items()}
