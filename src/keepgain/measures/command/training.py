"""Ends a training run early when its metric or loss turns NaN or plainly diverges.

A run is never ended for being behind: the method that ends best often trails for most of the way. The baseline's
curves only say which numbers to watch, and on what scale.
"""

import math
import re
from collections import defaultdict
from statistics import median

from keepgain.measures.base import Failure
from keepgain.measures.command.curves import Curve, Progress, curve_text, is_loss, named_values, read_progress
from keepgain.store.files import Json
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.workspace.shell import CommandResult

_IN_A_ROW = 3
_LONGEST_LINE = 1 << 16
_SPEED = re.compile(
    r"(?i)(?:^|[\W_])(?:[nuµm]?s|secs?|seconds?|time|latency|duration|ops?|hz|throughput|[qrf]ps)$|^\*$"
)


class Trend:
    """Follows one printed number. `sign` is 1 if lower is better, and -1 if higher is.

    It has diverged if it stays worse than both its own first value and the baseline's worst, and is not coming back:
    far worse, or for twice as long after it had made progress.
    """

    def __init__(self, baseline: Curve, sign: int, *, is_metric: bool) -> None:
        self.printed: list[float] = []
        self._baseline, self._sign = baseline, sign
        # Mixed precision overflows now and then in a training loss, and skips that step.
        self._nan_limit = math.inf if baseline.gaps else 1 if is_metric else _IN_A_ROW
        self._patience = max(_IN_A_ROW, baseline.count // 10)  # an early spike is often outgrown
        self._worst = max(sign * baseline.low, sign * baseline.high)
        self._learns = sign * baseline.points[-1] < sign * baseline.points[0]
        self._losses: list[float] = []
        self._lowest = math.inf
        self._nans = self._far_above = self._above = 0

    def add(self, value: float) -> str | None:
        """Take the next value. Says what became of the number, if the run is lost."""
        self.printed.append(value)
        self._nans = 0 if math.isfinite(value) else self._nans + 1
        if self._nans:
            return f"turned {'NaN' if math.isnan(value) else 'infinite'}" if self._nans >= self._nan_limit else None
        if not self._learns:  # its values are repeats, not a curve
            return None
        loss = self._sign * value
        self._losses.append(loss)
        self._lowest = min(self._lowest, loss)
        start = max(self._losses[0], self._worst)
        scale = max(abs(start), self._baseline.high - self._baseline.low)
        self._far_above = self._far_above + 1 if loss > start + scale / 2 else 0
        self._above = self._above + 1 if loss > start and self._lowest < start - scale / 5 else 0
        last = self._losses[-_IN_A_ROW:]
        exploding = self._far_above >= _IN_A_ROW and last == sorted(last) and loss > start + 100 * scale
        stays_high = self._far_above >= self._patience or self._above >= 2 * self._patience
        return "diverged" if exploding or (stays_high and not self._recovering()) else None

    def _recovering(self) -> bool:
        recent = self._losses[-self._patience :]
        half = len(recent) // 2
        return median(recent[-half:]) < median(recent[:half])


class Watch:
    """Reads one run's output as it comes. Once `reason` is set, the run is to be ended."""

    def __init__(self, trends: dict[str, Trend]) -> None:
        self._trends = trends
        self._unfinished = defaultdict[bytes, bytes](bytes)
        self.reason = ""

    def __call__(self, stream: bytes, data: bytes) -> bool:
        lines, _, rest = (self._unfinished[stream] + data).replace(b"\r", b"\n").rpartition(b"\n")
        self._unfinished[stream] = rest[-_LONGEST_LINE:]
        for name, value, _joined in named_values(lines.decode(errors="replace")):
            if name in self._trends and (fate := self._trends[name].add(value)):
                self.reason = f"{name} {fate}: {curve_text(self._trends[name].printed)}"
                return True
        return False

    def failure(self, result: CommandResult, commit: str) -> Failure:
        reason = f"ended early, after {result.seconds:.3g} s, as {self.reason}" if result.limit else self.reason
        return Failure("invalid", reason, result.tail(), commit, final=True, summary=reason)


class Training:
    """What a bench does about curves. It watches nothing unless the baseline printed one."""

    def __init__(self, table: CommandTable, terms: CommandTerms) -> None:
        self._metrics = [] if measures_speed(table, terms) else metric_names(table)
        self._sign = 1 if table.direction == "lower" else -1
        self._curves = Progress.parse(terms.samples[0].get("progress") if terms.samples else None).curves
        self.env = {"PYTHONUNBUFFERED": "1"} if self._curves else {}
        """Python holds back what it prints to a pipe, until it ends."""

    def watch(self) -> Watch | None:
        trends = {}
        for name, curve in self._curves.items():
            is_metric = name in self._metrics
            sign = self._sign if is_metric and not is_loss(name) else 1
            trends[name] = Trend(curve, sign, is_metric=is_metric)
        return Watch(trends) if trends else None

    def progress(self, output: str) -> Json | None:
        """What to record of a run's output. A benchmark of speed that prints no loss has nothing."""
        if not self._metrics and "loss" not in output.lower():
            return None
        return read_progress(output, self._metrics).stored()


def measures_speed(table: CommandTable, terms: CommandTerms) -> bool:
    """Whether the metric is a time or a rate, as its unit or its name says."""
    names = metric_names(table)
    by_unit = terms.unit_seconds is not None or bool(_SPEED.search(terms.unit))
    return not names or by_unit or all(map(_SPEED.search, names))


def metric_names(table: CommandTable) -> list[str]:
    """The names under which the metric may be printed: its own, or the words in its pattern."""
    if table.metric:
        return [table.metric] if isinstance(table.metric, str) else table.metric
    pattern = table.regex or table.jmespath or ""
    words = re.findall(r"[A-Za-z][\w/]+(?: [A-Za-z]\w+)?", re.sub(r"\\.|\[[^\]]*\]", "|", pattern))
    return words or [pattern] if pattern else []
