"""How each member of a suite fared in the confirmation."""

from typing import NamedTuple

from keepgain.report.text import clipped
from keepgain.store.state import RunState
from keepgain.wording import number

HEADER = ("Member", "Baseline", "Best", "Gain", "95% interval")


class Member(NamedTuple):
    name: str
    baseline: str
    best: str
    gain: str
    interval: str


def members(state: RunState) -> list[Member]:
    """The worst first. Empty unless the run confirmed a suite."""
    detail = state.outcome.detail if state.outcome else {}
    rows = []
    for name, gain in sorted(detail.get("members", {}).items(), key=lambda item: item[1]["score"]):
        before, after = (with_unit(state, name, value) for value in detail["secondary"][name])
        interval = f"{gain['low']:+.1%} to {gain['high']:+.1%}"
        rows.append(Member(clipped(name, 80), before, after, f"{gain['score']:+.1%}", interval))
    return rows


def with_unit(state: RunState, name: str, value: float) -> str:
    return f"{number(value)} {clipped(state.setup.get('units', {}).get(name, ''), 20)}".strip()


def render(state: RunState, most: int = 40) -> str:
    """The table as plain text."""
    if not (rows := members(state)):
        return ""
    shown = [HEADER, *rows[:most]]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in shown]
    rest = [f"and {len(rows) - most:,} more that fared no worse; the report has them all"] if len(rows) > most else []
    return "\n".join([*lines, *rest])
