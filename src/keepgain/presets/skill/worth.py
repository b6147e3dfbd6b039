"""Whether the skill is worth having: the same cases, answered with no skill at all.

These answers are taken when all else is settled, so they can steer neither the search nor the claim. After a
confirmation they are of its cases. Otherwise they are of the search's, and the held-out cases stay fresh.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

from keepgain.measures.base import STOPS_THAT_FAIL
from keepgain.measures.cases.layout import TIE, Layout, of_side
from keepgain.presets.skill.results import WITHOUT, first_answers, is_raced
from keepgain.referee.cases import gain_interval, unit_means
from keepgain.store.details import Worth, WorthComparison
from keepgain.store.records import Draw, Sample
from keepgain.store.state import RunState

HELPS, HARMS, NOTHING, NOT_SHOWN = "helps", "harms", "adds_nothing", "not_shown"
RULES_ONLY = "changes_rules_only"
"""Its rules are followed more often, and there is no outcome check."""
_FEWEST_FOR_NOTHING = 10
_NEGLIGIBLE = 0.05


def scenarios(layout: Layout, *, confirming: bool) -> list[str]:
    """Triggers and code tests mean nothing without the skill."""
    return [
        case
        for case in (layout.ids("heldout") if confirming else layout.searched)
        if layout.cases[case].part == "cases"
    ]


def draws(state: RunState) -> list[Draw]:
    """Only the cases that have an answer with the skill, to compare with."""
    if not is_raced(state) or (state.stop in STOPS_THAT_FAIL and not state.plan):
        return []
    layout, answered = Layout.of(state), {case for answers in _with_skill(state).values() for case in answers}
    cases = [case for case in scenarios(layout, confirming=bool(state.plan)) if case in answered]
    return layout.draws(WITHOUT, state.baseline, cases)


def samples_of(state: RunState) -> list[Sample]:
    return of_side((sample for taken in state.follow_up for sample in taken), WITHOUT)


def _with_skill(state: RunState) -> dict[str, dict[str, Sample]]:
    """By version, its first answers. The search's flatter the best, so they stand in only if the baseline has none."""
    if state.plan:
        samples = [sample for taken in state.confirmation for sample in taken]
        return {
            "baseline": first_answers(of_side(samples, "best")),
            "best": first_answers(of_side(samples, "candidate")),
        }
    return {
        "baseline" if state.origin == state.baseline else "start": first_answers(state.of_best.get(state.origin, []))
    }


def summary(state: RunState, *, confirmed: bool) -> Worth | None:
    """The verdict is on the version that the owner would use. None for a run that has nothing to compare."""
    if not (asked := draws(state)):
        return None
    layout, bare, versions = Layout.of(state), first_answers(samples_of(state)), _with_skill(state)
    compared = [
        found
        for version, answers in versions.items()
        for kind in ("outcome", "rule")
        if (found := _compare(layout, version, kind, answers, bare))
    ]
    version = "best" if confirmed else next(iter(versions))
    own = {each["checks"]: each for each in compared if each["version"] == version}
    return Worth(
        verdict=_verdict(own),
        version=version,
        on="heldout" if state.plan else "search",
        missing=len(asked) - len(bare),
        comparisons=compared,
    )


def _compare(
    layout: Layout, version: str, kind: str, answers: Mapping[str, Sample], bare: Mapping[str, Sample]
) -> WorthComparison | None:
    """A case counts by the share of its checks of this kind that pass."""
    shares: tuple[dict[str, float], dict[str, float]] = {}, {}
    for case in sorted(answers.keys() & bare.keys()):
        sides = answers[case].detail["checks"], bare[case].detail["checks"]
        names = [
            name for name in sides[0].keys() & sides[1] if sides[0][name].get("outcome", False) == (kind != "rule")
        ]
        for share, checks in zip(shares, sides, strict=True) if names else ():
            share[case] = fmean(checks[name]["result"] for name in names)
    if not shares[0]:
        return None
    helped, unaided = (unit_means(share, layout.unit_of) for share in shares)
    changes = [helped[unit] - unaided[unit] for unit in helped]
    interval = gain_interval(changes)
    return WorthComparison(
        version=version,
        checks=kind,
        cases=len(changes),
        better=sum(change > TIE for change in changes),
        worse=sum(change < -TIE for change in changes),
        with_skill=fmean(helped.values()),
        without=fmean(unaided.values()),
        gain=interval.mean,
        low=interval.low,
        high=interval.high,
    )


def _verdict(by_kind: Mapping[str, WorthComparison]) -> str:
    """Outcome checks decide. A model cannot follow rules that it was never shown, so those prove no use."""
    outcome = by_kind.get("outcome")
    if outcome and (outcome["low"] > 0 or outcome["high"] < 0):
        return HELPS if outcome["low"] > 0 else HARMS
    if by_kind and _adds_nothing(list(by_kind.values())):
        return NOTHING
    return RULES_ONLY if not outcome and by_kind and by_kind["rule"]["low"] > 0 else NOT_SHOWN


def _adds_nothing(comparisons: Sequence[WorthComparison]) -> bool:
    """An interval that merely includes zero shows no such thing."""
    return all(
        each["high"] < _NEGLIGIBLE or (not each["better"] and each["cases"] >= _FEWEST_FOR_NOTHING)
        for each in comparisons
    )
