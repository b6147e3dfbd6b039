"""The confirmation of a study of cost. Both of its claims must hold, so each may have the whole 2.5%."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from keepgain.cases.case import Case
from keepgain.measures.cases import confirmation, looks
from keepgain.measures.cases.layout import Layout, as_wrong, baseline_score, of_cases, of_side, points
from keepgain.measures.cases.metric import metric_of
from keepgain.presets.cheaper.choice import Choices
from keepgain.presets.cheaper.evidence import CostTerms, model_of, saving
from keepgain.referee.cases import Interval
from keepgain.store.details import Cheaper, Score
from keepgain.store.records import Outcome, Sample
from keepgain.store.state import RunState
from keepgain.wording import plural


def conclude(state: RunState, samples: Sequence[Sample], cases: Mapping[str, Case], choices: Choices) -> Outcome:
    """The gain is the share of the cost that is saved, and `baseline` and `best` are the two costs."""
    if state.best == state.baseline:
        return replace(confirmation.unchanged(state), baseline=baseline_score(state))
    layout, max_loss = Layout.of(state), state.read(CostTerms).max_loss
    tail = looks.present_tail(state)
    found = confirmation.compare(state, samples, cases, metric_of(layout, tail).loss_interval)
    paid = of_cases([*samples, *as_wrong(state.confirmation_unscored, samples)], layout.ids("heldout"))
    old, new = of_side(paid, "best"), of_side(paid, "candidate")
    saved = saving(state, old, new, tail)
    if found is None or saved is None:
        return confirmation.not_compared(state)
    change, detail, notes = found.interval, found.detail, list(found.notes)
    models = [model_of(old), model_of(new)]
    detail["cheaper"] = Cheaper(
        max_loss=max_loss, change=Score(score=change.mean, low=change.low, high=change.high), models=models
    )
    if models[0] != models[1]:
        model = choices.describe(models[1])
        detail["caveat"] = ", and ".join(filter(None, [detail.get("caveat"), f"your program must switch to {model}"]))
        notes.insert(
            0,
            f"The best was measured with {model}, in place of {choices.describe(models[0])}. `keepgain promote` "
            f"records that in {choices.path}, and cannot change the model that your program calls.",
        )
    doubt = found.objection() or _doubt(change, saved.share, max_loss)
    held = plural(detail["cases"], "held-out case")
    evidence = (
        f"the score moved by {points(change.mean)} (95% interval {change.low * 100:+.1f} to {points(change.high)})"
    )
    verdict = doubt or f"it is cheaper, and loses at most {max_loss * 100:g} points"
    return Outcome(
        "unconfirmed" if doubt else "confirmed",
        f"{verdict}: on {held}, {evidence}",
        saved.share.mean,
        saved.share.low,
        saved.share.high,
        saved.before,
        saved.after,
        notes,
        detail,
    )


def _doubt(change: Interval, saved: Interval, max_loss: float) -> str | None:
    if change.high < -max_loss:
        return f"the best loses more than {max_loss * 100:g} points"
    if change.low <= -max_loss:
        return f"a loss of more than {max_loss * 100:g} points cannot be ruled out"
    if saved.low <= 0:
        return "the best is not shown to be cheaper"
    return None
