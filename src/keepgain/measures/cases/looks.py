"""The planned looks of a confirmation on cases: where they lie, and where a confirmation stands among them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from keepgain.cases.case import Case
from keepgain.cases.splits import ENOUGH
from keepgain.measures.cases.layout import Layout
from keepgain.referee.looks import Look, is_early_look, looks_at_units, read_looks, tail_at
from keepgain.store.records import Draw
from keepgain.store.state import RunState

_FEWEST = 100
"""Units at the first look. With fewer, an early end would save little, and leave a wide interval."""
_OF_EACH_LABEL = 8
"""Where every label weighs the same, the first look should have about so many cases of the rarest."""


def planned(layout: Layout, cases: Mapping[str, Case], *, early: bool = True) -> list[Look]:
    """The looks of a new run. Held-out cases that are must-haves are all asked, so with any there is a single look."""
    heldout = layout.ids("heldout")
    units, fewest = len(layout.units("heldout")), _FEWEST
    if not units:
        return []
    if layout.guarded("heldout"):  # a must-have check is tested on many cases before anything is claimed
        fewest = ENOUGH["heldout"]
    if layout.scoring:
        in_units = Counter(label for label, _ in {(cases[case].expected, layout.unit_of[case]) for case in heldout})
        fewest = max(fewest, math.ceil(_OF_EACH_LABEL * units / min(in_units.values())))
    if not early or any(layout.cases[case].must_have for case in heldout):
        fewest = units
    return looks_at_units(units, fewest)


def of_run(state: RunState) -> list[Look]:
    return read_looks(state.terms.looks)


def units_asked(state: RunState, more_rounds: int = 0) -> set[str]:
    """The held-out units that the confirmation has asked, or will have after so many more rounds."""
    return _units_in(Layout.of(state), (state.plan or [])[: len(state.confirmation) + more_rounds])


def cases_asked(state: RunState) -> list[str]:
    """The held-out cases on which a confirmation that is over rests."""
    layout = Layout.of(state)
    if not is_at_early_look(state):
        return layout.ids("heldout")
    units = units_asked(state)
    return [case for case in layout.ids("heldout") if layout.unit_of[case] in units]


def is_at_early_look(state: RunState) -> bool:
    """Whether the last round completed a look, and the next one would begin another."""
    size = len(units_asked(state)) if len(state.terms.looks) > 1 else 0
    return is_early_look(of_run(state), size) and len(units_asked(state, more_rounds=1)) > size


def present_tail(state: RunState) -> float:
    """The share of the 2.5% that belongs to the look which the confirmation has reached."""
    return tail_at(of_run(state), len(units_asked(state)))


def _units_in(layout: Layout, rounds: Iterable[Sequence[Draw]]) -> set[str]:
    entries = (layout.cases[draw.case] for draws in rounds for draw in draws if draw.case)
    return {entry.unit for entry in entries if entry.split == "heldout"}
