"""Finds a run that got its score by taking more time, as a training run does that overruns its fixed time."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from keepgain.store.records import Sample

FACTOR = 1.2
_SHORTEST = 0.3
"""A command of fewer seconds has no time to keep to, and its wall time is mostly noise."""
_DURATION = re.compile(r"(?i)train\w*(?:time|seconds|secs?|_s)$|^(?:elapsed|seconds|duration|time)(?:_s|_seconds)?$")


def overrun(baseline: Sequence[Sample], rival: Sequence[Sample], own: Sequence[Sample]) -> str | None:
    """Compare the wall time, and any duration that the command prints, with the baseline's.

    `rival` are samples of an earlier version that were taken beside `own`. If they were as slow, so was the machine.
    """
    if not baseline or not own:
        return None
    clocks: dict[str, Callable[[Sample], float]] = {"the wall time": lambda sample: sample.seconds or 0.0}
    clocks |= {name: partial(_printed, name) for name in _numbers(baseline[0]) if _DURATION.search(name)}
    for name, clock in reversed(clocks.items()):
        usual, taken = median(map(clock, baseline)), median(map(clock, own))
        clearly = min(map(clock, own)) > max(map(clock, baseline)) or taken > FACTOR * max(map(clock, baseline))
        its_own_doing = not rival or taken > 1.05 * median(map(clock, rival))
        if usual >= _SHORTEST and taken >= FACTOR * usual and clearly and its_own_doing:
            return (
                f"it overruns the baseline's time by {taken / usual:.1f} times ({name} went from {usual:.3g} to "
                f"{taken:.3g} s), so the score may owe to the extra time"
            )
    return None


def _numbers(sample: Sample) -> dict[str, float]:
    return {**(sample.progress or {}).get("numbers", {}), **sample.metrics}


def _printed(name: str, sample: Sample) -> float:
    return _numbers(sample).get(name, 0.0)
