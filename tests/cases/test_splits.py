import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from keepgain.cases.case import SPLITS, Case
from keepgain.cases.exposure import Exposure, marks_of, rows_of
from keepgain.cases.splits import WantedSizes, divide
from keepgain.errors import Blocked

LABELS = ["a", "b", "c"]
FIXTURE = Path(__file__).parents[1] / "fixtures" / "formats" / "exposure-v3.json"


def cases(number, first=0):
    return [Case(f"c{n}", f"input number {n}", "aaaaaabbbc"[n % 10]) for n in range(first, first + number)]


def places(given, history=None, seen="", **wishes):
    splits = divide(given, LABELS, history or Exposure(), WantedSizes(**wishes), seen)
    return {case.id: split for split in SPLITS for unit in splits.units[split] for case in unit.cases}


def used(given, where, history=None):
    rows = [row for case in given if case.id in where for row in rows_of(case, where[case.id], "run")]
    return (history or Exposure()).adding(rows)


def sizes(where):
    return tuple(Counter(where.values())[split] for split in SPLITS)


@pytest.mark.parametrize(
    ("number", "wishes", "expected"),
    [
        (2, {}, (1, 0, 1)),
        (60, {}, (30, 0, 30)),
        (200, {}, (50, 70, 80)),
        (650, {}, (80, 200, 370)),
        (3000, {}, (80, 200, 1500)),
        (1000, {}, (80, 200, 720)),
        (3000, {"answers": 8000}, (80, 200, 1000)),
        (3000, {"answers": 80_000, "reserve": 2000}, (80, 200, 500)),
        (2000, {"validation": 1000}, (80, 1000, 920)),
        (3000, {"answers": 2000}, (50, 62, 300)),
        (3000, {"answers": 2000, "experiments": 10}, (50, 185, 300)),
        (3000, {"answers": 300}, (25, 0, 50)),
        (3000, {"answers": 6000, "reserve": 100}, (80, 187, 50)),
        (200, {"development": 10, "validation": 0, "heldout": 25}, (10, 0, 25)),
    ],
)
def test_sizes(number, wishes, expected):
    assert sizes(places(cases(number), **wishes)) == expected


def test_each_split_has_the_labels_in_proportion():
    given = cases(300)
    where = places(given)
    for split, size in zip(SPLITS, sizes(where), strict=True):
        times = Counter(case.expected for case in given if where[case.id] == split)
        assert all(abs(times[label] - share * size) <= 2 for label, share in zip(LABELS, (0.6, 0.3, 0.1), strict=True))


def test_order_changes_nothing_and_new_rows_little():
    given = cases(300)
    where = places(given)
    assert places(random.Random(1).sample(given, len(given))) == where
    grown = places(given + cases(10, 300))
    assert sum(grown[case] != split for case, split in where.items()) <= 10
    pinned = places(given + cases(200, 300), used(given, where))
    assert all(pinned.get(case, split) == split for case, split in where.items() if split == "development")


def test_one_input_under_two_ids_and_chains_of_ties_stay_together():
    given = []
    for n in range(60):
        given += [
            Case(f"{n}-a", f"Where is order {n}?", "a", (("group", f"g{n}"),), "development" if n < 5 else ""),
            Case(f"{n}-b", f"where is  ORDER {n}", "a", (("source", f"s{n}"),), "heldout" if n < 10 else ""),
            Case(f"{n}-c", f"other words {n}", "b", (("source", f"s{n}"),)),
            Case(f"{n}-d", f"still others {n}", "c", (("group", f"g{n}"),)),
        ]
    where = places(given)
    assert all(len({where[f"{n}-{letter}"] for letter in "abcd"}) == 1 for n in range(60))
    assert [where[f"{n}-b"] for n in (0, 9)] == ["development", "heldout"]
    assert "20 cases share a group" in divide(given, LABELS, Exposure(), WantedSizes()).warnings[0]


def test_the_owners_splits_must_haves_and_quoted_cases():
    given = [replace(case, split="heldout" if n < 40 else "train") for n, case in enumerate(cases(200))]
    where = places(given)
    assert {case for case, split in where.items() if split == "heldout"} == {f"c{n}" for n in range(40)}
    assert len(where) == 200 and sizes(where)[1] > 50
    free = places(given := cases(200))
    first, second = [case for case in given if free[case.id] == "heldout"][:2]
    given[given.index(first)] = replace(first, must_have=True)
    where = places(given, seen=f"For example: {second.input.upper()}.")
    assert (where[first.id], where[second.id]) == ("development", "development")


def test_a_used_case_is_never_fresh_again():
    given = [replace(case, ties=(("group", f"g{n}"),)) for n, case in enumerate(cases(200))]
    first = places(given)
    history = used(given, first)
    renamed = [Case(f"new-{case.id}", f"  {case.input.upper()}!", case.expected, split="heldout") for case in given]
    reworded = [replace(case, id=f"new-{case.id}", input=f"reworded {case.id}") for case in given]
    for disguised in (renamed, reworded):
        second = places(disguised[::-1] + cases(50, 1000), history)
        assert {case for case, split in second.items() if split == "heldout"} == {case.id for case in cases(50, 1000)}
        assert all(second.get(f"new-{case}") != "development" for case in first if first[case] == "heldout")


def test_the_stored_record_opens_and_any_edit_shows(tmp_path):
    history = Exposure.read(FIXTURE)
    assert history.splits_of(marks_of(Case("x", "Where is my card?"))) == {"heldout"}
    assert history.splits_of(marks_of(Case("x", "new", ties=(("group", "ann"),)))) == {"development"}
    history.write(path := tmp_path / "record.json")
    assert path.read_text() == FIXTURE.read_text()
    stored = json.loads(path.read_text())
    edits = [
        {"usedAllProvenance": stored["usedAllProvenance"][1:]},
        {"usedHeldoutInputHashes": []},
        {"stateVersion": 2},
    ]
    for text in [json.dumps(stored | edit) for edit in edits] + ["", "[]", "<<<<<<< HEAD"]:
        path.write_text(text)
        with pytest.raises(Blocked, match="Restore it"):
            Exposure.read(path)
