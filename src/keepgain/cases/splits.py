"""Which cases a run develops on, validates on and holds out. The order of the file plays no part."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from keepgain.cases.case import SPLITS, Case, Split, bare_words, in_bulk, quotes
from keepgain.cases.exposure import Exposure, Mark, marks_of
from keepgain.referee.cases import FEWEST
from keepgain.wording import plural

_FEW = 120
"""With fewer units there is no validation split: two splits are thin enough."""
ENOUGH: dict[Split, int] = {"development": 80, "validation": 200, "heldout": 300}
"""Past these sizes, calls find more gain as further experiments, and cases as a later run's held-out set."""
MOST_HELDOUT = 1_500
"""Spare cases are held out up to this many, which confirm 3 points four times in five."""
WORTH_SAVING = 100
_FEWEST_TO_VALIDATE = 30
_ANSWERS_IF_GUARDED = 3
_ANSWERS_A_CASE = 7
"""A search in batches finds most where it can pay for this many answers for each of its cases."""
_CASES_PER_UNIT = 5
"""A group counts once, so further cases of it add cost and little evidence."""


@dataclass(frozen=True)
class WantedSizes:
    """Sizes in units that the owner fixed, and what the budget affords."""

    development: int | None = None
    validation: int | None = None
    heldout: int | None = None
    answers: int | None = None
    """How many cases the whole run can pay to have answered."""
    reserve: int | None = None
    """How many of those answers can be set aside, at their worst-case price, for the confirmation."""
    experiments: int = 0
    """How many experiments the answers should last for; 0: as many as they can."""
    no_worse: bool = False
    """The claim is that a small loss is ruled out, which takes more held-out cases than a gain does."""
    in_batches: bool = False
    """Few candidates answer every case, so that the same budget affords more cases."""
    searches: bool = True
    """False for a run that only confirms."""
    makes_do: bool = False
    """With fewer fresh units than `heldout`, hold out those that there are."""

    @property
    def fewest_fresh(self) -> int:
        """With fewer fresh units than this, a file that has been used bears no claim."""
        return FEWEST if self.makes_do else self.heldout or FEWEST


def for_a_confirmation(wanted: WantedSizes) -> WantedSizes:
    """The sizes of a run that will not search, and so leaves its cases and its budget to the held-out split."""
    return replace(wanted, development=1, validation=0, heldout=wanted.heldout or None, searches=False)


@dataclass(frozen=True, slots=True)
class Unit:
    """Cases that share a group, a source or an input: one unit of evidence, never divided."""

    id: str
    cases: list[Case]
    allowed: tuple[Split, ...]
    pinned: bool
    """It is used whatever the sizes, since the owner placed it or it is a must-have."""
    used: bool


@dataclass(frozen=True)
class Splits:
    units: dict[Split, list[Unit]]
    total: int
    """Units in the file."""
    used: int
    """Those that earlier runs have used."""
    saved: int
    """Fresh ones left for later runs."""
    warnings: list[str]


@in_bulk()
def divide(
    cases: Sequence[Case], labels: Sequence[str], history: Exposure, wanted_sizes: WantedSizes, seen: str = ""
) -> Splits:
    """Put the cases into splits. One that is quoted in `seen`, the starting text, can only serve development."""
    units, warnings = _units(cases, history, bare_words(seen))
    order = _stratified(units, by_label=bool(labels))
    fixed = {split: wish for split in SPLITS if (wish := getattr(wanted_sizes, split)) is not None}
    fresh = [unit for unit in units if "heldout" in unit.allowed]
    if any(unit.used for unit in units) and (len(fresh) < wanted_sizes.fewest_fresh or wanted_sizes.heldout == 0):
        # There will be no claim. The search runs on used cases, and the fresh ones wait for others to be added.
        order, fixed["heldout"] = [unit for unit in order if "heldout" not in unit.allowed], 0
    wanted = _sizes(order, len(labels), wanted_sizes)
    wanted["heldout"] = max(wanted["heldout"], _grown(order, wanted | fixed, wanted_sizes))
    sizes = (_afforded(wanted, units, wanted_sizes) if wanted_sizes.searches else wanted) | fixed
    if sizes != wanted | fixed:
        warnings.append(
            "The splits were made smaller to fit the budget. A larger one finds and confirms smaller gains."
        )
    taken: set[str] = set()

    def fill(split: Split, candidates: Iterable[Unit]) -> list[Unit]:
        fitting = [unit for unit in candidates if split in unit.allowed and unit.id not in taken]
        pinned = [unit for unit in fitting if unit.pinned and unit.allowed == (split,)]
        free = [unit for unit in fitting if not unit.pinned]
        if split in fixed:
            free = [unit for unit in pinned if not _must_have(unit)] + free
            pinned = [unit for unit in pinned if _must_have(unit)]
        chosen = pinned + free[: max(0, sizes[split] - len(pinned))]
        taken.update(unit.id for unit in chosen)
        return [_trimmed(unit, max(_CASES_PER_UNIT, ENOUGH[split] // len(chosen))) for unit in chosen]

    # Held-out cases come from one end of the order and development cases from the other, so that a new row moves few.
    # Used cases go before fresh ones, and back to the split that they were in.
    heldout = fill("heldout", order)
    backwards = order[::-1]
    development = fill("development", sorted(backwards, key=lambda unit: len(unit.allowed)))
    validation = fill("validation", sorted(order, key=lambda unit: (not unit.used, -len(unit.allowed))))
    return Splits(
        {"development": development, "validation": validation, "heldout": heldout},
        total=len(units),
        used=sum(unit.used for unit in units),
        saved=sum(unit.id not in taken for unit in fresh),
        warnings=warnings,
    )


def _sizes(units: list[Unit], labels: int, wanted_sizes: WantedSizes) -> dict[Split, int]:
    """The size of each split. What the search does not need is held out, and saved only if there is plenty."""
    once_held_out = sum(unit.used and unit.allowed == ("validation",) for unit in units)
    validated = (len(units) >= _FEW or once_held_out >= _FEWEST_TO_VALIDATE) and wanted_sizes.validation != 0
    fresh = [unit for unit in units if "heldout" in unit.allowed]
    pinned = sum(unit.pinned for unit in fresh)
    part, most = (0.4 if validated else 0.5), ENOUGH["heldout"]
    if wanted_sizes.no_worse:
        part, most = 0.6, 2 * most
    if wanted_sizes.heldout == 0:
        part, pinned = 0.0, 0
    share = min(round(len(units) * part), most)
    rest = len(units) - max(min(share, len(fresh)), pinned)
    enough = min(max(ENOUGH["development"], 4 * labels), 400)
    development = max(min(round(rest * 5 / 12) if validated else rest, enough), 1)
    read_before = sum(unit.used and unit.allowed == ("development",) for unit in units)  # these can go nowhere else
    development = max(development, min(read_before, enough, rest))
    validation = min(rest - development, ENOUGH["validation"]) if validated else 0
    left = min(len(units) - development - validation, len(fresh))
    heldout = left if left < most + WORTH_SAVING else most
    if not wanted_sizes.searches:
        heldout = 1  # it grows to what the budget affords
    return {"development": development, "validation": validation, "heldout": heldout}


def _grown(units: list[Unit], sizes: dict[Split, int], wanted_sizes: WantedSizes) -> int:
    """How many units can be held out, on a quarter of the budget, if the search keeps the `sizes` that it has.

    The confirmation asks them only as far as it needs to. It asks every must-have, so there is no growth with those."""
    fresh = [unit for unit in units if "heldout" in unit.allowed]
    if not fresh or (wanted_sizes.searches and any(map(_must_have, fresh))):
        return 0
    left = min(len(units) - sizes["development"] - sizes["validation"], len(fresh))
    limits = [left if left < MOST_HELDOUT + WORTH_SAVING else MOST_HELDOUT]
    asked = [case for unit in fresh for case in unit.cases[:_CASES_PER_UNIT]]
    answers = 2 * sum(_ANSWERS_IF_GUARDED if case.guarded or case.must_have else 1 for case in asked) / len(fresh)
    share = 0.25 if wanted_sizes.searches else 0.8
    if wanted_sizes.answers is not None:
        limits.append(int(share * wanted_sizes.answers / answers))
    if wanted_sizes.reserve is not None:  # which is half of the budget
        limits.append(int(share * 2 * wanted_sizes.reserve / answers))
    return min(limits) if min(limits) > ENOUGH["heldout"] or not wanted_sizes.searches else 0


def _afforded(sizes: dict[Split, int], units: list[Unit], wanted_sizes: WantedSizes) -> dict[Split, int]:
    """The sizes that the budget affords. Validation gives way first, since more experiments find more gain."""
    if wanted_sizes.answers is None:
        return sizes
    weight = sum(min(len(unit.cases), _CASES_PER_UNIT) for unit in units) / len(units)
    answers = int(wanted_sizes.answers / weight)
    reserve = answers // 3 if wanted_sizes.reserve is None else min(answers // 3, int(wanted_sizes.reserve / weight))
    heldout = min(sizes["heldout"], max(reserve // 2, 12))
    development = min(sizes["development"], max(answers // 40, 24))
    # A race takes about a quarter of the validation split, and one in four ends in a keep and a fresh look.
    spare = answers - 2 * heldout - development - wanted_sizes.experiments * (12 + development // 4)
    fitting = int(spare / (1 + wanted_sizes.experiments / 2)) if wanted_sizes.experiments else 0
    validation = min(sizes["validation"], max(fitting, answers // 32))
    if validation < _FEWEST_TO_VALIDATE:
        validation, development = 0, min(sizes["development"], max(answers // 12, 12))
    elif wanted_sizes.in_batches:
        searched = (answers - 2 * heldout) // _ANSWERS_A_CASE
        validation = min(sizes["validation"], max(validation, searched - development))
    return {"development": development, "validation": validation, "heldout": heldout}


def _units(cases: Sequence[Case], history: Exposure, seen: str) -> tuple[list[Unit], list[str]]:
    families, quoted = _families(cases, seen)
    # Must-have cases have to be seen during the search. If most cases are, some must be held out all the same.
    pin_must_haves = 2 * sum(any(case.must_have for case in members) for members, _ in families) <= len(families)
    units, moved = [], Counter[str]()
    for members, marks in families:
        before = history.splits_of(marks) if history.provenance else set()
        allowed = _allowed(before if quoted.isdisjoint(marks) else before | {"development"})
        placed = {case.split for case in members} - {""}
        if len(placed) > 1 and not placed <= {"train", "development"}:
            moved["share a group, source or input with a case of another split, and were kept with it"] += len(members)
        wanted = _wanted(placed)
        must_have = any(case.must_have for case in members) and pin_must_haves
        if wanted and not set(wanted) & set(allowed):
            moved["cannot go where the split column says, since a run or the prompt has used them"] += len(members)
            wanted = ()
        allowed = tuple(split for split in allowed if not wanted or split in wanted)
        allowed = allowed[:1] if must_have else allowed
        name = min(value for key, value in marks if key == "inputSha256")[:16]
        units.append(Unit(name, members, allowed, must_have or len(wanted) == 1, bool(before)))
    return units, [f"{plural(number, 'case')} {what}." for what, number in moved.items()]


def _allowed(before: set[str]) -> tuple[Split, ...]:
    if "heldout" in before:
        return () if "development" in before else ("validation",)
    if "development" in before:
        return ("development",)
    return ("development", "validation") if before else SPLITS


def _wanted(placed: set[str]) -> tuple[Split, ...]:
    """The splits that the owner's choices allow. Where those disagree, the one that shows the most wins."""
    if "train" in placed and not placed & {"development", "validation"}:
        return ("development", "validation")
    return tuple(split for split in SPLITS if split in placed)[:1]


def _families(cases: Sequence[Case], seen: str) -> tuple[list[tuple[list[Case], list[Mark]]], set[Mark]]:
    """The connected sets of cases, each with its marks, and the marks of the inputs that `seen` quotes."""
    leader = list(range(len(cases)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first: dict[Mark, int] = {}
    quoted = set()
    for index, case in enumerate(cases):
        marks = marks_of(case, text := bare_words(case.input))
        if quotes(seen, bare_words(case.wording) if case.turns else text):
            quoted.add(marks[0])
        for mark in marks:
            if (other := first.setdefault(mark, index)) != index:
                leader[find(index)] = find(other)
    families: dict[int, tuple[list[Case], list[Mark]]] = {}
    for index, case in enumerate(cases):
        families.setdefault(find(index), ([], []))[0].append(case)
    for mark, index in first.items():
        families[find(index)][1].append(mark)
    return list(families.values()), quoted


def _stratified(units: list[Unit], by_label: bool) -> list[Unit]:
    """An order in which every stretch holds the labels in proportion, and whose far end holds one unit of each."""
    strata: dict[tuple[str, tuple[Split, ...]], list[Unit]] = {}
    for unit in units:
        strata.setdefault((_label(unit) if by_label else "", unit.allowed), []).append(unit)
    places = []
    for members in strata.values():
        members.sort(key=lambda unit: unit.id)
        offset = int(members[0].id[-4:], 16) / 0x10000
        places += [((rank + offset) / len(members), unit.id, unit) for rank, unit in enumerate(members)]
        if len(members) >= 2:
            places[-1] = (2.0, *places[-1][1:])
    return [unit for _, _, unit in sorted(places, key=lambda place: place[:2])]


def _label(unit: Unit) -> str:
    if len(unit.cases) == 1:
        return unit.cases[0].expected
    return Counter(sorted(case.expected for case in unit.cases)).most_common(1)[0][0]


def _must_have(unit: Unit) -> bool:
    return any(case.must_have for case in unit.cases)


def _trimmed(unit: Unit, limit: int) -> Unit:
    ordered = sorted(unit.cases, key=lambda case: (marks_of(case)[0], case.id))
    kept = [case for rank, case in enumerate(ordered) if rank < limit or case.must_have or case.split in SPLITS]
    return Unit(unit.id, kept, unit.allowed, unit.pinned, unit.used)
