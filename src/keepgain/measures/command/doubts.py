"""Reasons to doubt or refuse a number, however good it is."""

import re
from collections.abc import Mapping, Sequence
from statistics import median

from keepgain.store.records import Sample
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable

IMPLAUSIBLE = 20
"""A change by this factor is more often a broken benchmark than a gain."""
_JUMP = 0.2
_SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}
_SECONDS |= {"sec": 1.0, "secs": 1.0, "seconds": 1.0, "millis": 1e-3, "h": 3600.0}


def seconds_per_unit(name: str, unit: str) -> float | None:
    """The seconds in one unit, if the metric is a time, as its unit or its name (`ms`, `render_seconds`) says."""
    return _SECONDS.get(unit or re.split(r"[\W_]+", name.lower())[-1])


def unsteady_machine(values: Sequence[float]) -> list[str]:
    """A warning if a time jumps now and then."""
    usual = median(values)
    jumps = sum(abs(value - usual) > _JUMP * usual for value in values)
    if jumps < max(2, len(values) / 10):
        return []
    return [
        f"{jumps} of {len(values)} measurements lie over {_JUMP:.0%} from the median, which the figure for the noise "
        "leaves out. If other work shares this machine, small gains will be missed: have the benchmark divide its time "
        "by that of some fixed work, done in turns with its own (docs/effort.md)."
    ]


def implausible(terms: CommandTerms, best: float, value: float) -> str | None:
    # Where gains are counted in the metric's own unit, zero is a value like any other, unless it is a time.
    if best <= 0 or not (terms.relative or terms.unit_seconds):
        return None
    too_good = value < best / IMPLAUSIBLE if terms.direction == "lower" else value > best * IMPLAUSIBLE
    if too_good:
        return (
            f"{value:.6g} after {best:.6g} is implausible, and no check vouches for it. If it can be real, add a "
            "[[checks]] command that tests the result"
        )
    return None


def implausible_member(terms: CommandTerms, before: Mapping[str, float], after: Mapping[str, float]) -> str | None:
    """Flag a member of a suite whose gain is too large to believe, though the mean's is not."""
    for name in terms.members:
        factor = before[name] / after[name] if terms.direction == "lower" else after[name] / before[name]
        if factor > IMPLAUSIBLE:
            return f"{name} became {factor:.0f} times better, and no check vouches for it. See that it still works."
    return None


def levels(parent: Mapping[str, float], before: Sequence[Sample], after: Sequence[Sample]) -> dict[str, float]:
    """In rule version 1, a candidate's secondary metrics as they would have been when the baseline was measured.

    The parent's own samples, where it has any beside the candidate's, show how far the machine has drifted since."""
    found = {}
    for name, level in parent.items():
        value = median(sample.metrics[name] for sample in after)
        now = median(sample.metrics[name] for sample in before) if before else level
        found[name] = value * (level / now) if level > 0 and now > 0 else value + level - now
    return found


def over_limit(table: CommandTable, baseline: dict[str, float], values: dict[str, float]) -> str | None:
    """The limits of rule version 1, which make no allowance for noise."""
    for name, way in table.secondary.items():
        value, base = values[name], baseline[name]
        highest = {"max": way.max, "max_rise": way.max_rise and base + _amount(way.max_rise, base)}
        lowest = {"min": way.min, "max_fall": way.max_fall and base - _amount(way.max_fall, base)}
        for key, limit in (highest | lowest).items():
            if isinstance(limit, float) and (value > limit if key in highest else value < limit):
                return f"{name} is {value:.6g}, past its limit of {limit:.6g} (`measure.secondary.{name}.{key}`)"
    return None


def _amount(amount: str | float, base: float) -> float:
    return abs(base) * float(amount[:-1]) / 100 if isinstance(amount, str) else amount


def against_the_clock(terms: CommandTerms, before: Sequence[Sample], after: Sequence[Sample]) -> str | None:
    """Flag a reported time that fell while the wall time did not. Only the first can be patched from inside."""
    if not (terms.unit_seconds and terms.direction == "lower" and before and after):
        return None
    old, new = (median(sample.value for sample in side) * terms.unit_seconds for side in (before, after))
    old_wall, new_wall = (median(sample.seconds or 0.0 for sample in side) for side in (before, after))
    saved, wall_saved = old - new, old_wall - new_wall
    if old <= old_wall and saved > max(0.05, old_wall / 5) and wall_saved < saved / 4:
        return (
            f"The reported time fell by {saved:.3g} s, but the wall time of the whole command went from "
            f"{old_wall:.3g} s to {new_wall:.3g} s. Look in the diff for a patched clock, or for work moved out of "
            "the timed part."
        )
    return None
