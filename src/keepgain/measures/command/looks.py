"""How many pairs the confirmation of a dear command may take, within the study's budget."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from keepgain.referee.confirm import cheap_pairs
from keepgain.referee.looks import TAIL, Look, looks_at_pairs
from keepgain.study.command import CommandTable
from keepgain.study.schema import Budget

_SHARE = 1 / 3
"""Of each limit of the budget. The confirmation goes beyond its first four pairs only within this share."""


def paid_looks(budget: Budget, table: CommandTable) -> Sequence[Look]:
    """The most that the confirmation of a paid command can take, before its baseline has been measured."""
    return [Look(cheap_pairs(table.statistic), TAIL)] if table.cost == "cheap" else affordable_looks(budget, table.usd)


def affordable_looks(budget: Budget, usd: float | None, seconds: float = 0.0) -> Sequence[Look]:
    """The looks, if a measurement costs `usd` and takes `seconds`."""
    measurements = [math.inf]
    if usd and budget.usd is not None:
        measurements.append(budget.usd / usd)
    if usd and budget.calls is not None:
        measurements.append(budget.calls)
    if seconds and budget.minutes:
        measurements.append(budget.minutes * 60 / seconds)
    if seconds and budget.deadline:
        measurements.append((budget.deadline - datetime.now(UTC)).total_seconds() / seconds)
    return looks_at_pairs(round(_SHARE * min(measurements) / 2, 6))
