"""The outcome of a case study as plain text."""

from collections.abc import Sequence
from typing import Literal

from keepgain.report.by_case import split_name
from keepgain.report.text import one_line
from keepgain.report.words import SCORE_NAMES
from keepgain.store.details import OutcomeDetail
from keepgain.store.records import Outcome
from keepgain.wording import clip, plural

Side = Literal["baseline", "best"]
_SIDES: tuple[Side, ...] = ("baseline", "best")
_WIDEST_MATRIX = 16


def render(outcome: Outcome | None, limit: int | None = None) -> str:
    """The tables of an outcome that has results by case. `limit` bounds the list of moved cases."""
    if outcome is None or "confusion" not in outcome.detail:
        return ""
    detail = outcome.detail
    sides = [side for side in _SIDES if side in detail]
    sections = (_scores(detail, sides), _labels(detail, sides), _confusion(detail, sides[-1]), _moved(detail, limit))
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _scores(detail: OutcomeDetail, sides: list[Side]) -> list[str]:
    cases = plural(detail["cases"], f"{split_name(detail)} case")
    groups = f" in {plural(detail['units'], 'group')}" if detail["units"] < detail["cases"] else ""
    rows = [
        [side, f"{score['score']:.1%}", f"(95% interval {score['low']:.1%} to {score['high']:.1%})"]
        for side in sides
        if (score := detail[side])
    ]
    name = SCORE_NAMES[detail.get("scoring", "accuracy")] if detail["labels"] else "Score"
    return [f"{name} on {cases}{groups}", *_aligned(rows)]


def _labels(detail: OutcomeDetail, sides: list[Side]) -> list[str]:
    rows = [
        [_name(row["label"]), str(row["cases"]), *(f"{row[side]:.0%}" for side in sides)] for row in detail["labels"]
    ]
    return ["By label", *_aligned([["label", "cases", *sides], *rows])] if rows else []


def _confusion(detail: OutcomeDetail, side: str) -> list[str]:
    matrix = detail["confusion"].get(side)
    if not matrix:
        return []
    labels = sorted(matrix)
    labels += sorted({answer for row in matrix.values() for answer in row} - set(labels))
    if len(labels) > _WIDEST_MATRIX:
        mistakes = sorted(
            (-n, expected, got) for expected, row in matrix.items() for got, n in row.items() if got != expected
        )
        rows = [[f"{_name(expected)} taken for {_name(got)}", str(-n)] for n, expected, got in mistakes]
        return [f"Confusions of the {side}", *_aligned(rows)] if rows else []
    rows = [
        [f"{number:>2} {_name(label)}", *(str(matrix.get(label, {}).get(answer, ".")) for answer in labels)]
        for number, label in enumerate(labels, 1)
    ]
    head = ["", *map(str, range(1, len(labels) + 1))]
    return [f"Confusion matrix of the {side} (rows: expected; columns: answered)", *_aligned([head, *rows])]


def _moved(detail: OutcomeDetail, limit: int | None) -> list[str]:
    moved = detail["moved"]
    if not moved:
        return []
    worse = sum(row["best"] < row["baseline"] for row in moved)
    lines = [f"Cases that moved: {len(moved) - worse} better, {worse} worse"]
    for row in moved[:limit]:
        if {row["baseline"], row["best"]} == {0, 1}:
            word = "fixed" if row["best"] else "broke"
        else:
            word = f"{row['baseline']:.2f} -> {row['best']:.2f}"
        expected = f" (expected {_name(row['expected'])})" if row["best"] < 1 and row["expected"] else ""
        case = f"{'must-have ' if row['must_have'] else ''}{_name(row['id'])}"
        answers = f"{_name(row['before'])} -> {_name(row['after'])}{expected}"
        lines.append(f'  {word}  {case}  {answers}  "{clip(one_line(row["input"]), 70)}"')
    if limit is not None and len(moved) > limit:
        lines.append(f"  and {len(moved) - limit} more, which `keepgain report` shows")
    return lines


def _name(text: str) -> str:
    return clip(one_line(text), 40)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
