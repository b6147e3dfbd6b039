"""Chooses the cases of a comparison: none that a run holds out, or that the next one would."""

from dataclasses import dataclass, replace

from keepgain.cases.case import Case
from keepgain.cases.exposure import Exposure, marks_of
from keepgain.cases.splits import WantedSizes, divide
from keepgain.errors import InputError
from keepgain.measures.cases import survey
from keepgain.measures.cases.layout import CaseEntry, Layout
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.store.layout import StateFolder
from keepgain.wording import plural


@dataclass(frozen=True)
class Choice:
    entries: dict[str, CaseEntry]
    notes: list[str]


def choose(measure: CaseMeasure, folder: StateFolder, count: int | None) -> Choice:
    """`folder` holds the study's runs. `count` limits the units of evidence."""
    cases, labels, history = measure.loaded.cases, measure.loaded.labels, measure.history()
    states = [folder.open(run).state for run in folder.runs()]
    is_open = bool(states) and not states[-1].outcome
    # The record does not say whether a held-out case is spent or still waits, as it may for another study's run.
    spent = {case for state in states if state.outcome and state.plan for case in Layout.of(state).ids("heldout")}
    waiting = set(Layout.of(states[-1]).ids("heldout")) if is_open else set()
    before = {case.id: history.splits_of(marks_of(case)) for case in cases}
    tuned = {case for case, splits in before.items() if splits - {"heldout"}}
    free = (tuned | {case for case in spent if before.get(case)}) - waiting
    if not (is_open and free):  # while a run is open, it may yet need every fresh case
        units = divide(cases, labels, history, measure.wanted_sizes()).units
        searched = {case.id for unit in units["development"] + units["validation"] for case in unit.cases}
        free |= {case for case in searched if not before[case]} - waiting
    if not free:
        raise InputError(f"All {plural(len(cases), 'case')} are held out, so none is left to compare on. Add some.")

    entries = _as_development([case for case in cases if case.id in free], labels, count)
    notes = []
    tuned |= {case for state in states for case in Layout.of(state).searched}  # a kit keeps its record elsewhere
    if seen := len(tuned & entries.keys()):
        share = "All" if seen == len(entries) else f"{seen:,} of"
        notes.append(
            f"{share} these {len(entries):,} cases were tuned on by a run, which flatters a version that came from it. "
            "Only a run's confirmation can claim a gain."
        )
    if rest := len(cases) - len(free):
        notes.append(f"{rest:,} of the {len(cases):,} cases were left alone, to be held out by runs.")
    return Choice(entries, notes)


def _as_development(cases: list[Case], labels: list[str], count: int | None) -> dict[str, CaseEntry]:
    """The cases in their units of evidence, or `count` units of them with the labels in proportion."""
    placed = [replace(case, split="development") for case in cases]
    return survey.entries(divide(placed, labels, Exposure(), WantedSizes(count or len(cases), 0, 0)))
