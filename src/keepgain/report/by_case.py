"""What the page shows case by case: the heat map, the confusion matrices and the cases that moved."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from keepgain.measures.cases.layout import Layout
from keepgain.report.text import clipped
from keepgain.store.details import OutcomeDetail
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState

_MOST_COLUMNS = 120
_MOST_LABELS = 16
T = TypeVar("T")
Answers = dict[str, tuple[float, Sample]]
"""By case, the mean score, and the sample nearest to it."""


@dataclass(frozen=True)
class Move:
    kind: str
    text: str
    expected: str
    before: str
    after: str
    must_have: bool


@dataclass(frozen=True)
class HeatRow:
    n: int
    verdict: str
    paths: dict[str, str]
    """By kind of cell, an SVG path over its columns."""
    fixed: int
    broken: int


@dataclass(frozen=True)
class Heat:
    columns: list[str]
    rows: list[HeatRow]
    cases: int


@dataclass(frozen=True)
class Matrix:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[tuple[int, int]]]]
    """Each expected label, with a count and a shade for each column."""
    left_out: int


class CaseGrid:
    """The answers of the search, by experiment."""

    def __init__(self, state: RunState) -> None:
        self._state, self._cases = state, Layout.of(state).cases
        self._of_commit = {commit: _answers(samples) for commit, samples in state.of_best.items()}
        self._pairs = {experiment.n: self._pair(experiment) for experiment in state.experiments}

    def _pair(self, experiment: Experiment) -> tuple[Answers, Answers]:
        samples = experiment.samples
        old = self._of_commit.get(experiment.parent, {})
        fresh = _answers(sample for sample in samples if sample.side == "best")
        new = _answers(sample for sample in samples if sample.side == "candidate")
        if experiment.commit:
            self._of_commit.setdefault(experiment.commit, new)
        return (old | fresh if fresh else old), new

    def moved(self, n: int, limit: int) -> tuple[list[Move], int]:
        old, new = self._pairs[n]
        changed = sorted(
            (new[case][0] - old[case][0], case) for case in new if case in old and new[case][0] != old[case][0]
        )
        moves = []
        for change, case in _both_ends(changed, limit):
            before, after = old[case][1], new[case][1]
            kind, expected = "fixed" if change > 0 else "broken", _short(after.detail.get("expected"))
            must_have = case in self._cases and self._cases[case].must_have
            moves.append(Move(kind, self._name(case), expected, _answer(before), _answer(after), must_have))
        return moves, len(changed)

    def heat(self) -> Heat | None:
        first = self._of_commit.get(self._state.origin) or next((old for old, _ in self._pairs.values() if old), {})
        rows = [(0, _kinds({}, first)), *((n, _kinds(old, new)) for n, (old, new) in self._pairs.items() if new)]
        interest: Counter[str] = Counter()
        for _, kinds in rows:
            for case, kind in kinds.items():
                interest[case] += {"passes": 0, "fails": 1}.get(kind, 4)
        if not interest:
            return None
        shown = [case for case, _ in interest.most_common(_MOST_COLUMNS)]
        shown.sort(key=lambda case: (first[case][0] if case in first else 2, -interest[case]))
        return Heat(
            [self._name(case) for case in shown], [self._row(n, kinds, shown) for n, kinds in rows], len(interest)
        )

    def _row(self, n: int, kinds: dict[str, str], shown: list[str]) -> HeatRow:
        paths: dict[str, str] = {}
        x = 0
        for kind, cells in groupby(map(kinds.get, shown)):
            length = len(list(cells))
            if kind:
                paths[kind] = paths.get(kind, "") + f"M{x} .5h{length}"
            x += length
        counts = Counter(kinds.values())
        verdict = (self._state.experiment(n).verdict or "open") if n else ""
        return HeatRow(n, verdict, paths, counts["fixed"], counts["broken"])

    def _name(self, case: str) -> str:
        entry = self._cases.get(case)
        return _short((entry.input or f"{case} ({entry.split})") if entry else case)


def confirmed_moves(detail: OutcomeDetail, limit: int) -> list[Move]:
    """The cases that moved in the confirmation, the broken ones first."""
    return [
        Move(
            "fixed" if case["best"] > case["baseline"] else "broken",
            _short(case.get("input") or case["id"]),
            _short(case.get("expected")),
            _short(case.get("before")),
            _short(case.get("after")),
            bool(case.get("must_have")),
        )
        for case in _both_ends(detail.get("moved") or [], limit)
    ]


def matrices(detail: OutcomeDetail) -> list[Matrix]:
    sides = {side: table for side in ("baseline", "best") if (table := (detail.get("confusion") or {}).get(side))}
    mistakes: Counter[str] = Counter()
    for table in sides.values():
        for label, answers in table.items():
            mistakes[label] += sum(answers.values()) - answers.get(label, 0)
    labels = sorted(label for label, _ in mistakes.most_common(_MOST_LABELS))
    other = any(answer not in labels for table in sides.values() for label in labels for answer in table.get(label, ()))
    columns = [*labels, "any other answer"] if other else labels
    found = []
    for side, table in sides.items():
        rows = []
        for label in labels:
            answers = table.get(label, {})
            counts, total = [answers.get(answer, 0) for answer in labels], sum(answers.values())
            counts += [total - sum(counts)] if other else []
            rows.append((clipped(label, 28), [(count, round(12 + 43 * count / (total or 1))) for count in counts]))
        title = f"Answers of the {side}, on the {split_name(detail)} cases"
        found.append(Matrix(title, columns, rows, len(mistakes) - len(labels)))
    return found


def split_name(detail: OutcomeDetail) -> str:
    return str(detail.get("on", "heldout")).replace("heldout", "held-out")


def _answers(samples: Iterable[Sample]) -> Answers:
    by_case: dict[str, list[Sample]] = {}
    for sample in samples:
        if sample.case is not None:
            by_case.setdefault(sample.case, []).append(sample)
    return {case: _typical(repeats) for case, repeats in by_case.items()}


def _typical(repeats: list[Sample]) -> tuple[float, Sample]:
    if len(repeats) == 1:
        return repeats[0].value, repeats[0]
    mean = round(sum(sample.value for sample in repeats) / len(repeats), 9)
    return mean, min(repeats, key=lambda sample: abs(sample.value - mean))


def _kinds(old: Answers, new: Answers) -> dict[str, str]:
    kinds = {}
    for case, (score, _) in new.items():
        before = old[case][0] if case in old else score
        if score == before:
            kinds[case] = "passes" if score >= 1 else "fails"
        else:
            kinds[case] = "fixed" if score > before else "broken"
    return kinds


def _both_ends(items: Sequence[T], limit: int) -> list[T]:
    """The first and last items, so that a list from broken to fixed keeps some of each."""
    return list(items) if len(items) <= limit else [*items[: limit // 2], *items[-(limit // 2) :]]


def _answer(sample: Sample) -> str:
    return _short(sample.detail.get("answer", f"scored {sample.value:g}"))


def _short(text: object) -> str:
    return "" if text is None else clipped(str(text)[:1200], 400)
