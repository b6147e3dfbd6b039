"""The progress chart, as SVG: every experiment, the best so far, and the confirmation beside them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import pairwise, product

from keepgain.report import words
from keepgain.report.text import clipped
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import number

_LETTER = 6.4
"""About the width of a letter of a label."""
_MOST_LABELS = 10
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class _Frame:
    left: float
    right: float
    top: float
    bottom: float
    last: int
    low: float
    high: float

    def x(self, n: float) -> float:
        return round(self.left + 10 + (self.right - self.left - 20) * n / self.last, 1)

    def y(self, value: float) -> float:
        """A value beyond the axis stays at its edge."""
        share = min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))
        return round(self.bottom - share * (self.bottom - self.top), 1)


def standalone(state: RunState) -> str:
    """A file of its own, under the run's headline, that follows the reader's light or dark mode."""
    style = (files("keepgain.report") / "assets" / "chart.css").read_text("utf-8")
    caption = f"{words.axis_text(state)}. {words.tally(state)}."
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 920 440" width="920" height="440">'
        f'<style>{style}</style><rect class="ground" width="920" height="440" rx="10"/>'
        f'<text class="headline" x="24" y="36">{escape(words.headline(state))}</text>'
        f'<text x="24" y="58">{escape(caption)}</text>'
        f'<g transform="translate(10 70)">{"".join(_parts(state, 900, 360, links=False))}</g></svg>\n'
    )


def chart(state: RunState, width: int, height: int) -> str:
    """For a page that holds chart.css. Each mark links to `#e<n>`."""
    parts = "".join(_parts(state, width, height, links=True))
    return f'<svg class="chart" viewBox="0 0 {width} {height}" role="img" aria-label="Progress chart">{parts}</svg>'


def _parts(state: RunState, width: int, height: int, *, links: bool) -> Iterator[str]:
    confirmed = _confirmation(state)
    low, high = _extent(state, [value for value in confirmed if value is not None])
    ticks = {value: _tick_text(state, value, high - low) for value in _ticks(low, high, 5)}
    left = 12 + 8 * max(map(len, ticks.values()), default=0)
    right = width - (8 if not confirmed else 120 if width > 600 else 62)
    frame = _Frame(left, right, 14, height - 52, max(1, len(state.experiments)), low, high)
    for value, text in ticks.items():
        y = frame.y(value)
        yield f'<path class="grid" d="M{left:g} {y}H{width - 4}"/>'
        yield f'<text x="{left - 7:g}" y="{y + 4:g}" text-anchor="end">{escape(text)}</text>'
    for n in _ticks(0, frame.last, min(frame.last, width // 90)):
        yield f'<text x="{frame.x(n)}" y="{height - 19}" text-anchor="middle">{n:.0f}</text>'
    yield f'<text x="{(left + right) / 2:g}" y="{height - 3}" text-anchor="middle">experiment</text>'
    yield from _marks(state, frame, [item for item in state.experiments if item.verdict != "keep"], links=links)
    yield from _best_line(state, frame)
    yield from _marks(state, frame, state.kept, links=links)
    yield from _labels(state, frame, 40 if width > 600 else 20)
    if confirmed:
        yield from _confirmation_panel(state, frame, confirmed, width)


def _marks(state: RunState, frame: _Frame, experiments: list[Experiment], *, links: bool) -> Iterator[str]:
    radius = max(1.6, min(4.5, 0.9 * (frame.right - frame.left) / frame.last))
    for experiment in experiments:
        if mark := _mark(state, frame, experiment, radius):
            tip = f"<title>{escape(_tip(state, experiment))}</title>"
            tag, link = ("a", f' href="#e{experiment.n}"') if links else ("g", "")
            yield f'<{tag}{link} class="{experiment.verdict}">{tip}{mark}</{tag}>'


def _extent(state: RunState, also: list[float]) -> tuple[float, float]:
    """The axis. One very bad experiment must not flatten the climb."""
    scores = sorted(score for item in state.experiments if (score := words.score_of(item)) is not None)
    line = [score for score in (words.baseline_score(state), *map(words.score_of, state.kept)) if score is not None]
    core = line + also + (scores[len(scores) // 4 : -(len(scores) // 4)] if len(scores) > 3 else scores) or [0.0, 1.0]
    reach = max(core) - min(core) or abs(core[0]) * 0.05 or 1.0
    shown = core + [score for score in scores if min(core) - 0.7 * reach <= score <= max(core) + 0.7 * reach]
    pad = 0.12 * max(reach, max(shown) - min(shown), abs(core[0]) * 1e-9)
    low = min(shown) - pad
    return (max(low, -pad / 3) if min(shown) >= 0 else low), max(shown) + pad


def _ticks(low: float, high: float, count: int) -> list[float]:
    rough = (high - low) / count
    power = 10 ** math.floor(math.log10(rough))
    step = min((factor * power for factor in (1, 2, 5, 10)), key=lambda size: abs(math.log(size / rough)))
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _tick_text(state: RunState, value: float, span: float) -> str:
    if state.terms.points:
        return f"{number(100 * value)}%" if value <= 1.0001 else ""
    return number(value, max(3, 3 + math.ceil(math.log10(abs(value or span) / span))))


def _steps(state: RunState) -> list[tuple[int, float]]:
    steps, n = [], 0
    for at, score in [(0, words.baseline_score(state)), *((kept.n, words.score_of(kept)) for kept in state.kept)]:
        n = max(n, at)  # Parallel experiments are kept out of order.
        steps += [] if score is None else [(n, score)]
    return steps


def _best_line(state: RunState, frame: _Frame) -> Iterator[str]:
    if steps := _steps(state):
        x, y = frame.x(steps[0][0]), frame.y(steps[0][1])
        path = "".join(f"H{frame.x(n)}V{frame.y(score)}" for n, score in steps[1:])
        yield f'<path class="area" d="M{x} {y}{path}H{frame.right:g}V{y}Z"/>'
        yield f'<path class="start" d="M{x} {y}H{frame.right:g}"/>'
        yield f'<path class="best" d="M{x} {y}{path}H{frame.right:g}"/>'
        tip = escape(f"baseline: {words.value_text(state, steps[0][1])}")
        yield f'<circle class="baseline" cx="{x}" cy="{y}" r="4.5"><title>{tip}</title></circle>'


def _mark(state: RunState, frame: _Frame, experiment: Experiment, radius: float) -> str:
    decision, x = experiment.decision, frame.x(experiment.n)
    if decision is None:
        return ""
    if decision.score is None or decision.verdict in ("crash", "invalid"):
        return f'<path class="cross" d="M{x - 3:g} {frame.bottom + 9:g}l6 6m0-6l-6 6"/>'
    y = frame.y(decision.score)
    if not frame.low <= decision.score <= frame.high:
        return f'<path class="beyond" d="M{x - 4:g} {y}h8l-4 {-7 if decision.score > frame.high else 7}z"/>'
    size = max(radius, 3) + 0.8 if decision.verdict == "keep" else radius
    ends = _range(state, decision.score, decision.gain, decision.low, decision.high)
    whisker = f'<path class="range" d="M{x} {frame.y(ends[0])}V{frame.y(ends[1])}"/>' if ends else ""
    return f'{whisker}<circle cx="{x}" cy="{y}" r="{size:.1f}"/>'


def _range(
    state: RunState, score: float, gain: float | None, low: float | None, high: float | None
) -> tuple[float, float] | None:
    """The interval of a gain, as scores around `score`."""
    if gain is None or low is None or high is None:
        return None
    sign, unit = -1 if state.terms.direction == "lower" else 1, 1.0
    if state.terms.relative:
        ratio = 1 + sign * gain
        unit = score / ratio if score > 0 < ratio else abs(words.baseline_score(state) or 1)
    worst, best = score + sign * unit * (low - gain), score + sign * unit * (high - gain)
    return (max(worst, 0.0), min(best, 1.0)) if state.terms.points else (worst, best)


def _tip(state: RunState, experiment: Experiment) -> str:
    score = words.value_text(state, words.score_of(experiment))
    return f"{experiment.n}, {experiment.verdict}, {score}: {clipped(experiment.hypothesis, 100)}"


def _labels(state: RunState, frame: _Frame, letters: int) -> Iterator[str]:
    """The largest keeps first, each in the first free place, by preference on the empty side of the best line."""
    side = 1 if state.terms.direction == "lower" else -1
    places = [(-9, 0), (-4, 15 * side), (6, 15 * side), (8, -15 * side), (-4, 30 * side), (6, 30 * side)]
    taken = _drawn(state, frame)
    for kept in sorted(state.kept, key=lambda item: -(words.gain_of(item) or 0))[:_MOST_LABELS]:
        if (score := words.score_of(kept)) is None:
            continue
        x, y = frame.x(kept.n), frame.y(score)
        texts = (clipped(kept.hypothesis, letters), clipped(kept.hypothesis, 2 * letters // 3), f"#{kept.n}")
        for text, (dx, dy) in product(texts, places):
            length = _LETTER * len(text)
            start = x + dx - (length if dx < 0 else 0)
            box = (start, y + dy - 7, start + length, y + dy + 7)
            inside = frame.left <= box[0] and box[2] <= frame.right and box[1] >= 0 and box[3] <= frame.bottom + 6
            leader = [(x - 1, min(y + 9 * side, y + dy), x + 1, max(y + 9 * side, y + dy))] if abs(dy) > 20 else []
            if inside and not any(_overlap(*pair) for pair in product([box, *leader], taken)):
                taken += [box, *leader]
                if leader:
                    yield f'<path class="leader" d="M{x} {y + 6 * side:g}v{18 * side}"/>'
                at = f'x="{x + dx:g}" y="{y + dy + 4:g}" text-anchor="{"end" if dx < 0 else "start"}"'
                yield f'<text class="label" {at}>{escape(text)}</text>'
                break


def _drawn(state: RunState, frame: _Frame) -> list[Box]:
    """What a label must not cover: the best line and the marks."""
    corners = [(frame.x(n), frame.y(score)) for n, score in _steps(state)]
    boxes: list[Box] = []
    for (x, y), (next_x, next_y) in pairwise([*corners, *((frame.right, y) for _, y in corners[-1:])]):
        boxes += [(x - 5, y - 4, next_x, y + 4), (next_x - 2, min(y, next_y), next_x + 2, max(y, next_y))]
    for experiment in state.experiments:
        if (score := words.score_of(experiment)) is not None:
            x, y = frame.x(experiment.n), frame.y(score)
            boxes.append((x - 2, y - 2, x + 2, y + 2))
    return boxes


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _confirmation(state: RunState) -> list[float]:
    """The fresh baseline and best, then the ends of the best's interval; empty if nothing was confirmed or refuted."""
    outcome = state.outcome
    if outcome is None or outcome.baseline is None or outcome.best is None or outcome.verdict == "unchanged":
        return []
    ends = _range(state, outcome.best, outcome.gain, outcome.low, outcome.high) or (outcome.best, outcome.best)
    return [outcome.baseline, outcome.best, *ends]


def _confirmation_panel(state: RunState, frame: _Frame, values: list[float], width: int) -> Iterator[str]:
    wide, edge = width > 600, frame.right + 10
    x = edge + 18 if wide else (edge + width) / 2
    old, new, low, high = map(frame.y, values)
    verdict = "keep" if state.outcome and state.outcome.verdict == "confirmed" else "noise"
    yield f'<rect class="panel" x="{edge:g}" y="2" width="{width - edge - 1:g}" height="{frame.bottom + 16:g}" rx="6"/>'
    title = "confirmation" if wide else "confirm"
    yield f'<text x="{(edge + width) / 2:g}" y="{frame.bottom + 33:g}" text-anchor="middle">{title}</text>'
    yield f'<circle class="baseline" cx="{x:g}" cy="{old}" r="4.5"/>'
    yield f'<g class="{verdict}"><path class="claim" d="M{x - 5:g} {low}h10m-5 0V{high}m-5 0h10"/>'
    yield f'<circle cx="{x:g}" cy="{new}" r="5"/></g>'
    if wide:
        apart = math.copysign(max(0, 14 - abs(new - old)) / 2, new - old)
        for value, y in ((values[0], old - apart), (values[1], new + apart)):
            yield f'<text class="label" x="{x + 11:g}" y="{y + 4:g}">{escape(words.value_text(state, value))}</text>'
