"""What the next experiment of a study of cost should try: another model, a prompt that suits one, or a shorter one."""

from dataclasses import dataclass

from keepgain.presets.cheaper.choice import Choices
from keepgain.presets.cheaper.evidence import answers_of, quality
from keepgain.store.records import Experiment
from keepgain.store.state import RunState

_PATIENCE, _MOST_TUNES = 3, 8
"""A model's prompt is tuned until so many turns in a row bring no higher score, or for so many in all."""
_TUNES_OF_THE_BEST = 2
_TUNES_IN_A_ROW = 2
"""Then the best is shortened once, so that a hopeless model cannot use up the whole budget."""


@dataclass(frozen=True)
class Tuning:
    """A version whose score is to be raised."""

    commit: str
    model: str
    change: float
    """Its score less the baseline's."""


def untried_models(state: RunState, choices: Choices) -> list[str]:
    """The models to switch the best to, the cheapest first. After a switch, only cheaper ones are left."""
    present = choices.of(state.best)
    names = choices.all if present == choices.own else choices.all[: choices.all.index(present)]
    tried = {experiment.data.get("switch") for experiment in state.experiments}
    return [name for name in names if name != present and name not in tried]


def tuning(state: RunState, choices: Choices) -> Tuning | None:
    """The version to tune in this turn. None if it is the turn to shorten the best."""
    last = [each for each in state.experiments if each.decision or each.commit][-_TUNES_IN_A_ROW:]
    in_vain = sum("tunes" in each.data and each.verdict != "keep" for each in last)
    return None if in_vain == _TUNES_IN_A_ROW else next_to_tune(state, choices)


def next_to_tune(state: RunState, choices: Choices) -> Tuning | None:
    return _cheaper_model(state, choices) or _shaky_best(state, choices)


def _cheaper_model(state: RunState, choices: Choices) -> Tuning | None:
    """Of the models that are cheaper than the best's and lost too much, the one that came closest."""
    last = state.kept[-1].decision if state.kept else None
    best_cost, present = (last.score if last else state.terms.score) or 0.0, choices.of(state.best)
    leaders: dict[str, tuple[float, int, str]] = {}
    for experiment in state.experiments:
        decision = experiment.decision
        if decision and decision.verdict == "discard" and "quality" in decision.detail and experiment.commit:
            model, entry = decision.detail["model"], (decision.detail["quality"], -experiment.n, experiment.commit)
            if model != present and (decision.score or 0.0) < best_cost:
                leaders[model] = max(leaders.get(model, entry), entry)
    for model, (change, order, commit) in sorted(leaders.items(), key=lambda item: item[1], reverse=True):
        turns = _tunes(state, model)
        if len(turns) < _MOST_TUNES and sum(turn.n > -order for turn in turns) < _PATIENCE:
            return Tuning(commit, model, change)
    return None


def _shaky_best(state: RunState, choices: Choices) -> Tuning | None:
    if not state.kept:
        return None
    model = choices.of(state.best)
    found = quality(state, answers_of(state, state.baseline), answers_of(state, state.best))
    since = sum(turn.n > state.kept[-1].n for turn in _tunes(state, model))
    if found and found.shaky and found.error and since < _TUNES_OF_THE_BEST:
        return Tuning(state.best, model, found.change)
    return None


def _tunes(state: RunState, model: str) -> list[Experiment]:
    return [experiment for experiment in state.experiments if experiment.data.get("tunes") == model]
