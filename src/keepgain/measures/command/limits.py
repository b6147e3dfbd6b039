"""Holds a candidate to the study's limits: `max_regression` for the members of a suite, and those of secondary metrics.

A member is held against the best, and against the baseline too, so that small losses cannot add up.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from keepgain.referee.builds import by_build
from keepgain.referee.limits import Evidence, Limit, Pair, in_confirmation, in_search, looks, moved
from keepgain.store.records import Sample
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import clip, number

Rounds = Sequence[Sequence[Sample]]
FOR_MEMBERS = "measure.max_regression"


@dataclass(frozen=True)
class Rival:
    """A version that the candidate must not be much worse than."""

    side: str
    samples: Sequence[Sample]
    """Its earlier ones."""
    levels: Mapping[str, float]
    """Its limited numbers, as they would have been when the baseline was measured."""


@dataclass(frozen=True)
class Ruling:
    levels: dict[str, float]
    """The candidate's."""
    over_parent: dict[str, float]
    """The same, from its comparison with its parent alone."""
    breach: str = ""
    """Which limit it is shown to pass, in words."""
    rival: str = ""
    """The side that it has to meet in another pair before that is known."""


def limits_of(table: CommandTable, terms: CommandTerms) -> list[Limit]:
    """A member that has its own limit on the same change, as a secondary metric, is free of `max_regression`."""
    own = list(_secondary_limits(table))
    sign, allowed = 1 if table.direction == "lower" else -1, _fraction(table.max_regression)
    free = {limit.name for limit in own if limit.sign == sign and limit.kind != "absolute"}
    return [Limit(name, sign, "fraction", allowed, FOR_MEMBERS) for name in terms.members if name not in free] + own


def _secondary_limits(table: CommandTable) -> Iterator[Limit]:
    for name, way in table.secondary.items():
        for key, sign in (("max", 1), ("max_rise", 1), ("min", -1), ("max_fall", -1)):
            amount, path = getattr(way, key), f"measure.secondary.{name}.{key}"
            if isinstance(amount, str):
                yield Limit(name, sign, "fraction", _fraction(amount), path)
            elif amount is not None:
                yield Limit(name, sign, "absolute" if key in ("max", "min") else "difference", amount, path)


def _fraction(percentage: str) -> float:
    return float(percentage.removesuffix("%")) / 100


def judge(
    limits: Sequence[Limit], rivals: Sequence[Rival], rounds: Rounds, ruled: int, verdict: str, *, cheap: bool
) -> Ruling:
    """Test a candidate against each rival in turn: its parent, and then the baseline if that is another version.

    The keep rule asked for the first `ruled` rounds and gave `verdict`. This function asked for the rest."""
    parent, baseline = rivals[0], rivals[-1]
    of_members = [limit for limit in limits if limit.key == FOR_MEMBERS]
    steps = [(rival, limits if rival is baseline else of_members) for rival in rivals]
    tests = sum(len(held) for _, held in steps)
    met = _pairs(rounds, parent.side)
    levels = _paired(parent, met) if met else _unpaired(parent, _own(rounds[:ruled]))
    ruling = Ruling(levels, over_parent=levels)
    for rival, held in steps:
        met = _pairs(rounds, rival.side)
        asked_for_more = len(met) > len(_pairs(rounds[:ruled], rival.side))
        if asked_for_more and len(met) not in looks(cheap):
            return replace(ruling, rival=rival.side)
        if met and rival is not parent:
            ruling = replace(ruling, levels=_paired(rival, met))
        evidence = [_evidence(limit, rival, baseline, rounds, ruling.levels[limit.name]) for limit in held]
        finding = in_search(evidence, max(tests, 1), len(met), cheap=cheap, verdict=verdict)
        if finding.breach:
            return replace(ruling, breach=_sentence(finding.breach, "" if rival is parent else " than the baseline's"))
        if finding.doubt:
            return replace(ruling, rival=rival.side)
    return ruling


def _evidence(limit: Limit, rival: Rival, baseline: Rival, rounds: Rounds, level: float) -> Evidence:
    name, old, own = limit.name, rival.levels[limit.name], _own(rounds)
    repeats, earlier, new = ([one.metrics[name] for one in each] for each in (baseline.samples, rival.samples, own))
    pairs = _values(_pairs(rounds, rival.side), name)
    if limit.kind == "absolute":
        pairs = [(old, value) for value in new]
    elif not pairs and len(repeats) > 1 and all(len(set(each)) == 1 for each in (repeats, earlier, new)):
        pairs = [(earlier[0], new[0])]  # a number that never varies needs no pairing
    return Evidence(limit, old, level, pairs, repeats)


def _paired(rival: Rival, met: Rounds) -> dict[str, float]:
    return {name: moved(level, _values(met, name)) for name, level in rival.levels.items()}


def _unpaired(rival: Rival, own: Sequence[Sample]) -> dict[str, float]:
    levels = {}
    for name, level in rival.levels.items():
        old, new = (median(sample.metrics[name] for sample in side) for side in (rival.samples, own))
        levels[name] = moved(level, [(old, new)])
    return levels


def _own(rounds: Rounds) -> list[Sample]:
    return [sample for samples in rounds for sample in samples if sample.side == "candidate"]


def _pairs(rounds: Rounds, side: str) -> list[Sequence[Sample]]:
    """The rounds in which the candidate met this side."""
    return [samples for samples in rounds if {sample.side for sample in samples} == {side, "candidate"}]


def _values(rounds: Rounds, name: str) -> list[Pair]:
    """One number of each pair: the rival's, then the candidate's."""
    ordered = (samples if samples[1].side == "candidate" else samples[::-1] for samples in rounds)
    return [(old.metrics[name], new.metrics[name]) for old, new in ordered]


def confirmed_evidence(
    limit: Limit, pairs: Sequence[Pair], builds: Sequence[int] | None, repeats: Sequence[float]
) -> Evidence:
    """The evidence in a confirmation's pairs. Those that share their builds count as one."""
    old = median(value for value, _ in pairs)
    groups = [(median(value for value, _ in group), group) for group in by_build(pairs, builds)]
    independent = [(level, moved(level, group)) for level, group in groups]
    new = median(value for _, value in pairs) if limit.kind == "absolute" else moved(old, independent)
    return Evidence(limit, old, new, independent, repeats)


def judge_confirmation(evidence: Sequence[Evidence]) -> tuple[str, list[str]]:
    """The limit that the best is shown to pass, if any; and notes on secondary metrics that only look past theirs."""
    breach = in_confirmation(evidence)
    unsure = [each for each in evidence if each.limit.key != FOR_MEMBERS and each.limit.is_passed(each.old, each.new)]
    notes = [f"Noise could explain it, but {_sentence(each)}." for each in unsure if not breach]
    return _sentence(breach) if breach else "", notes


def _sentence(evidence: Evidence, against: str = "") -> str:
    limit, old, new = evidence.limit, evidence.old, evidence.new
    name = clip(limit.name, 80)
    if limit.key == FOR_MEMBERS:
        loss = f"{name} is {percent(old, new)} worse{against} ({number(old)} to {number(new)})"
        return f"{loss}, past its limit of {100 * limit.amount:g}% (`{limit.key}`)"
    return f"{name} is {new:.6g}, past its limit of {limit.bound(old):.6g} (`{limit.key}`)"


def percent(old: float, new: float) -> str:
    """The size of a change from a number that is not zero."""
    return f"{number(100 * abs(new - old) / abs(old), 3)}%"
