"""The part of a large suite of benchmarks that a goal is about."""

import re
from collections.abc import Sequence

_LARGE = 10
"""A suite with more benchmarks than this takes long, and dilutes a gain in a few of them."""
_EMPTY_WORDS = """make faster fast speed quicker quick improve reduce optimise optimize lower less time times code with
    without that this when from more than the and for its our run runs performance benchmark benchmarks large small
    while keep keeping same output bench test tests"""


def focus(goal: str, names: Sequence[str]) -> list[str]:
    """The stems of the goal's words that some of these benchmarks are named after. Empty: take them all."""
    counts = {stem: len(named_after([stem], names)) for stem in stems_of(goal)}
    return [stem for stem, count in counts.items() if 0 < count < len(names)] if len(names) > _LARGE else []


def stems_of(goal: str) -> list[str]:
    words = [word for word in re.findall(r"[a-z][a-z\d]{2,}", goal.lower()) if word not in _EMPTY_WORDS.split()]
    stems = (re.sub(r"(?<=\w{4})(ations?|ing|ers?|ed|es|e|s)$", "", word) for word in words)
    return list(dict.fromkeys(re.sub(r"(?<=\w{2})(\w)\1$", r"\1", stem) for stem in stems))  # scanning: scan


def named_after(stems: Sequence[str], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(stem in name.lower() for stem in stems)]


def told(stems: Sequence[str], names: Sequence[str]) -> str:
    """What was chosen, for the owner."""
    chosen = len(named_after(stems, names))
    return f"the {chosen} of {len(names)} with {' or '.join(map(repr, stems))} in their names" if stems else ""
