"""When a must-have has regressed: a whole case that is one, or a check of a case."""

from collections.abc import Sequence
from statistics import median

from keepgain.measures.cases.layout import TIE, Layout
from keepgain.store.records import Sample
from keepgain.wording import clip, plural, some

ANSWERS = 3
"""A must-have has regressed only by the majority of this many answers, or chance would block most keeps."""


def regressed(layout: Layout, before: Sequence[Sample], after: Sequence[Sample]) -> list[tuple[str, str]]:
    """The must-haves whose typical answer got worse, each as its case and check. A whole case has the check ""."""
    old, new = _results(layout, before), _results(layout, after)
    return sorted(key for key in old.keys() & new.keys() if median(new[key]) < median(old[key]) - TIE)


def broken(layout: Layout, before: Sequence[Sample], after: Sequence[Sample]) -> list[tuple[str, str]]:
    """The regressions that chance does not explain.

    A check is asked of many cases. If its results vary under the baseline too, the majority would often turn on one of
    them, so there it takes every answer to break it.
    """
    old, new = _results(layout, before), _results(layout, after)
    varying = {check for (_, check), results in old.items() if check and len(set(results)) > 1}
    found = regressed(layout, before, after)
    return [key for key in found if key[1] not in varying or max(new[key]) < min(old[key])]


def described(found: Sequence[tuple[str, str]], cases: int, layout: Layout) -> str:
    """What broke, in words that a proposer may read. A check may hint at its case, so it is named only for those of
    development."""
    if not any(check for _, check in found):
        return plural(cases, "must-have case")
    named = {repr(clip(check, 80)) for case, check in found if check and layout.cases[case].split == "development"}
    return f"a must-have{f' ({some(sorted(named), 3)})' if named else ''} in {plural(cases, 'case')}"


def _results(layout: Layout, samples: Sequence[Sample]) -> dict[tuple[str, str], list[float]]:
    found: dict[tuple[str, str], list[float]] = {}
    for sample in samples:
        case = sample.case or ""
        if layout.cases[case].must_have:
            found.setdefault((case, ""), []).append(sample.value)
        for name, check in sample.detail.get("checks", {}).items():
            if check["must_have"] and name not in sample.detail.get("held_when_repeated", ()):
                found.setdefault((case, name), []).append(float(check["result"]))
    return found
