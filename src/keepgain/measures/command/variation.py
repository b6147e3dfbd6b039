"""Finds out, before the run, whether the baseline's build differs from itself."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from keepgain.measures.command.rebuilds import products
from keepgain.measures.copies import Copies
from keepgain.referee.builds import Builds, deviation_between, size_of_test
from keepgain.wording import plural, rough_duration

_SLOW_BUILD = 4
"""Dear measurements are spent on the test only if a build takes this many times as long as one."""


def compare_bytes(own: Copies, twin: Copies, commit: str) -> Builds:
    """Build the version a second time, in `twin`. Builds that differ are `untested` as yet."""
    first = products(own.of(commit, clean=True))
    time.sleep(1 - time.time() % 1)  # a build may take its seed from the clock's second
    started = time.perf_counter()
    copy = twin.rebuild(commit)
    seconds, second = round(time.perf_counter() - started, 3), products(copy)
    differing = sorted(path for path in first | second if first.get(path) != second.get(path))
    if first and not differing:  # a build that leaves nothing in its copy could have left anything elsewhere
        return Builds("identical", seconds)
    return Builds("untested", seconds, next(iter(differing), ""))


def is_worth_testing(builds: Builds, seconds: float, *, cheap: bool) -> bool:
    """Whether to measure the difference between builds. If not, a build adds little to a measurement's price."""
    return builds.standing == "untested" and (cheap or builds.seconds > _SLOW_BUILD * seconds)


def compare_values(
    builds: Builds, seconds: float, measure: Callable[[int, int], float], rebuild: Callable[[int], object]
) -> Builds:
    """Measure two builds in pairs, and again with newer ones, to see whether their difference matters.

    `measure(which, pair)` runs build 0 or 1 on that pair's seed, which takes `seconds`. `rebuild(which)` renews it."""
    count, pairs = size_of_test(builds.seconds, seconds)
    comparisons: list[list[tuple[float, float]]] = []
    for index in range(count):
        if index:
            rebuild(index % 2)
        comparisons.append([])
        for pair in range(index * pairs, (index + 1) * pairs):
            values = {which: measure(which, pair) for which in random.sample((0, 1), 2)}
            comparisons[-1].append((values[0], values[1]))
            if pair == 2 and all(one == other for one, other in comparisons[0]):
                return replace(builds, standing="alike")
    deviation = deviation_between(comparisons)
    return replace(builds, standing="varying" if deviation else "alike", deviation=deviation)


def in_the_light_of(builds: Builds, values: Sequence[float]) -> Builds:
    """Untested builds are alike after all if the baseline's `values`, each from its own build, agree."""
    agree = len(values) > 1 and len(set(values)) == 1
    return replace(builds, standing="alike") if builds.standing == "untested" and agree else builds


def describe(builds: Builds, pairs: int | None, *, in_looks: bool = False) -> str:
    """The plan's line on builds, for a confirmation of so many `pairs` if that is known."""
    bytes_differ = f"two builds differ in {builds.file}" if builds.file else "the build leaves no file to compare"
    each = f"so each measurement gets a new build ({rough_duration(builds.seconds)})"
    if builds.standing == "varying":
        return f"they vary, and move the metric by about {100 * builds.deviation:.2g}%, {each}"
    if builds.standing == "untested":
        return f"{bytes_differ}; whether that matters is too dear to measure, {each}"
    if builds.standing == "alike":
        count = "for each pair a build" if in_looks else plural(builds.to_confirm(pairs or 0), "build")
        return f"{bytes_differ}, but measure alike; to be sure, the confirmation makes {count} of each version"
    return "two builds left the same bytes"
