"""What the fresh cases of a file can claim: how large a gain, how often, and what to do when none is left."""

from collections.abc import Sequence

from keepgain.cases.splits import MOST_HELDOUT, WORTH_SAVING, Splits, WantedSizes
from keepgain.measures.cases.layout import Layout
from keepgain.referee.cases import FEWEST, likely_gain, smallest_gain
from keepgain.referee.looks import TAIL, Look, sizes_text
from keepgain.wording import plural

COMFORTABLE = 100
"""A number of held-out units to recommend."""


def lack_of_fresh_cases(splits: Splits, wanted: WantedSizes, how_to_add: str) -> str:
    """Why a run can claim nothing, and what to add. Empty if it can."""
    if splits.units["heldout"]:
        return ""
    if wanted.heldout == 0 and not wanted.makes_do:
        return "With `heldout = 0` no case is held out."
    if not splits.used:
        return ""
    more = f", and {COMFORTABLE} would confirm a gain of {_points(likely_gain(COMFORTABLE))}"
    more = more if wanted.fewest_fresh == FEWEST else ""
    return (
        f"Earlier runs have used {splits.used:,} of the {splits.total:,} cases, which leaves {splits.saved} fresh to "
        f"hold out. Add at least {max(wanted.fewest_fresh - splits.saved, 1)} more {how_to_add}{more}. A used case "
        "stays used under any name or order, and a group counts as one case."
    )


def rows(splits: Splits, looks: Sequence[Look]) -> list[tuple[str, str]]:
    """The plan's rows on the looks of the confirmation, and on how many claims the cases can bear."""
    if not looks:
        return [("Claims", "none: this run only searches, and its best can be confirmed later on fresh cases")]
    found = [("Claims", _claims(splits.saved, looks))]
    if len(looks) > 1:
        ends = f"ends after {sizes_text(looks)} held-out units, once the answer is clear; the rest stay fresh"
        found.insert(0, ("Confirmation", ends))
    return found


def _claims(saved: int, looks: Sequence[Look]) -> str:
    held, first = looks[-1].size, looks[0].size
    least, most = 1 + _runs_on(saved, held, held), 1 + _runs_on(saved + held - first, held, first)
    count = f"these cases can bear {plural(least, 'claim')}"
    if most > least:
        count += f", or up to {most:,} if confirmations end early"
    return f"{count}; after that, runs can still search, and a claim needs new cases"


def _runs_on(fresh: int, held: int, asked: int) -> int:
    """How many more runs have enough fresh units, if each holds out `held` and asks `asked` of them."""
    enough = max(min(held, WORTH_SAVING), FEWEST)
    return 0 if fresh < enough else 1 + (fresh - enough) // asked


def power(layout: Layout, looks: Sequence[Look]) -> tuple[str, list[str]]:
    """What the held-out cases can confirm, and a warning if that is little."""
    units, tail = len(layout.units("heldout")), looks[-1].tail if looks else TAIL
    smallest, likely = smallest_gain(units, tail), likely_gain(units, tail)
    if smallest is None:
        return f"no gain at all, with {plural(units, 'held-out unit')}", _too_few(units)
    usually = f"; {_points(max(likely, smallest))} are confirmed four times in five" if likely else ""
    rare = "; more where a label is rare" if layout.scoring else ""
    return f"the smallest gain is {_points(smallest)}, if nothing breaks{usually}{rare}", _too_few(units)


def room_to_grow(splits: Splits) -> str:
    """Words for the plan, if enough cases are saved to confirm 3 points."""
    held = len(splits.units["heldout"])
    if not held < MOST_HELDOUT <= held + splits.saved:
        return ""
    return f"; `heldout = {MOST_HELDOUT}` would confirm about 3 points, with up to {2 * MOST_HELDOUT:,} answers"


def _too_few(held: int) -> list[str]:
    if held < FEWEST:
        return [
            f"Too few cases: {plural(held, 'held-out unit')} cannot confirm any gain, however large. It takes "
            f"{FEWEST}, and repeats or cases of one group add none. The run would end unconfirmed."
        ]
    if (likely := likely_gain(held) or 1) > 0.2:
        return [f"With {held} held-out units, a real gain under {_points(likely)} will often end unconfirmed."]
    return []


def _points(gain: float | None) -> str:
    return f"{(gain or 1) * 100:.3g} points"
