"""The page's tables of cases: the heat map, the confusion matrices, and the scores by label and by check."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from keepgain.measures.cases.layout import Layout, of_cases, of_side
from keepgain.report.text import clipped
from keepgain.store.details import OutcomeDetail
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState

_MOST_COLUMNS = 120
_MOST_LABELS = 16
_MOST_RATES = 200
Answers = dict[str, tuple[float, Sample]]
"""By case, the mean score, and the sample nearest to it."""


@dataclass(frozen=True)
class Rate:
    """How each version does on one label or check."""

    name: str
    count: int
    shares: list[float]
    """The baseline's, and then the best's if there is another."""

    @property
    def change(self) -> float:
        return self.shares[-1] - self.shares[0]


@dataclass(frozen=True)
class HeatRow:
    n: int
    verdict: str
    paths: dict[str, str]
    """By kind of cell, an SVG path over its columns."""
    better: int
    worse: int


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
        self._of_commit = {commit: answers_of(samples) for commit, samples in state.of_best.items()}
        self._pairs = {experiment.n: self._pair(experiment) for experiment in state.experiments}

    def _pair(self, experiment: Experiment) -> tuple[Answers, Answers]:
        samples = experiment.samples
        old = self._of_commit.get(experiment.parent, {})
        fresh = answers_of(sample for sample in samples if sample.side == "best")
        new = answers_of(sample for sample in samples if sample.side == "candidate")
        if experiment.commit:
            self._of_commit.setdefault(experiment.commit, new)
        return (old | fresh if fresh else old), new

    def pair(self, n: int) -> tuple[Answers, Answers]:
        """The answers of the best before experiment `n`, and its own."""
        return self._pairs[n]

    def answers(self, commit: str) -> Answers:
        return self._of_commit.get(commit, {})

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
        return HeatRow(n, verdict, paths, counts["better"], counts["worse"])

    def _name(self, case: str) -> str:
        entry = self._cases.get(case)
        return clipped(f"{case} ({entry.split}) {entry.input}" if entry else case, 200)


def held_out(state: RunState) -> list[Sample]:
    """The answers on which the outcome rests. A kit takes them in its one experiment, and has no confirmation."""
    if state.outcome is None:
        return []
    samples = [sample for samples in state.confirmation for sample in samples]
    if not samples and state.kept:
        samples = of_cases(state.kept[-1].samples, Layout.of(state).ids("heldout"))
    return [sample for sample in samples if sample.case is not None]


def by_label(detail: OutcomeDetail) -> list[Rate]:
    rates = []
    for row in detail.get("labels", []):
        shares = [row["baseline"], row["best"]] if "best" in row else [row["baseline"]]
        rates.append(Rate(clipped(row["label"], 80), row["cases"], shares))
    return _worst_first(rates)


def by_check(state: RunState) -> list[Rate]:
    """The share of held-out answers that pass each check; if nothing was confirmed, the baseline's in the search."""
    if state.outcome is None:
        return []
    samples = held_out(state)
    sides = [of_side(samples, "best"), of_side(samples, "candidate")]
    results: list[dict[str, list[bool]]] = []
    for side in sides if samples else [state.of_best.get(state.baseline, [])]:
        results.append({})
        for sample in side:
            for name, check in sample.detail.get("checks", {}).items():
                results[-1].setdefault(name + " (must-have)" * check["must_have"], []).append(check["result"])
    shared = [name for name in results[0] if name in results[-1]]
    return _worst_first(
        Rate(clipped(name, 200), len(results[0][name]), [fmean(each[name]) for each in results]) for name in shared
    )


def _worst_first(rates: Iterable[Rate]) -> list[Rate]:
    """What got worse, and then the rest from the lowest score."""
    return sorted(rates, key=lambda rate: (min(rate.change, 0), rate.shares[-1], rate.name))[:_MOST_RATES]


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


def answers_of(samples: Iterable[Sample]) -> Answers:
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
            kinds[case] = "better" if score > before else "worse"
    return kinds
