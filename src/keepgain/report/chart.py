"""The progress chart, as SVG: each experiment's paired gain, the best so far, and the confirmation beside them."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import groupby, pairwise, product

from keepgain.report import words
from keepgain.report.gains import Gains, fates
from keepgain.report.text import clipped
from keepgain.store.near_misses import is_near_miss
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import number

_LETTER = 6.4
"""About the width of a letter of a label."""
_MOST_LABELS = 10
_LARGEST = 1e300
_ON_THE_LINE = ("keep", "keep ring", "retest")
_SIGNS = {"retest": "&#9671;", "crash": "&#215;", "invalid": "&#215;", "keep ring": "&#9675;"}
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
        return round(self.left + 10 + (self.right - self.left - 20) * n / (self.last + 0.3), 1)

    def y(self, value: float) -> float:
        """A value beyond the axis stays at its edge."""
        share = min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))
        return round(self.bottom - share * (self.bottom - self.top), 1)


@dataclass(frozen=True)
class _Point:
    """An experiment, as a gain on the starting version. One that got no number has none."""

    experiment: Experiment
    gain: float | None
    interval: tuple[float, float] | None
    style: str


def standalone(state: RunState) -> str:
    """A file of its own, under the run's headline, that follows the reader's light or dark mode."""
    style = (files("keepgain.report") / "assets" / "chart.css").read_text("utf-8")
    key = "".join(
        f'<tspan class="key {kind}" dx="14">{_SIGNS.get(kind, "&#9679;")}</tspan> {text}'
        for kind, text in legend(state)
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 920 440" width="920" height="440">'
        f'<style>{style}</style><rect class="ground" width="920" height="440" rx="10"/>'
        f'<text class="headline" x="24" y="36">{escape(words.headline(state))}</text>'
        f'<text x="24" y="58">{escape(caption(state))}.{key}</text>'
        f'<g transform="translate(10 70)">{"".join(_parts(state, 900, 360, links=False))}</g></svg>\n'
    )


def chart(state: RunState, width: int, height: int) -> str:
    """For a page that holds chart.css. Each mark links to `#e<n>`."""
    parts = "".join(_parts(state, width, height, links=True))
    return f'<svg class="chart" viewBox="0 0 {width} {height}" role="group" aria-label="Progress chart">{parts}</svg>'


def legend(state: RunState) -> list[tuple[str, str]]:
    """The classes of each kind of mark in the chart, with its count in words."""
    gone = fates(state)
    counts = Counter(_style(each, each.n in gone) for each in state.experiments)
    names = {"keep": "kept", "keep ring": "taken back", "near": "nearly kept"} | words.VERDICTS
    names["retest"] = "retests" if counts["retest"] > 1 else "retest"
    return [(style, f"{counts[style]:,} {name}") for style, name in names.items() if counts[style]]


def caption(state: RunState) -> str:
    start = "the baseline" if state.origin == state.baseline else "the version that the search began with"
    unit = "points" if state.terms.points else "" if state.terms.relative else clipped(state.terms.unit, 20)
    return f"{clipped(words.metric_name(state), 60)}: gain over {start}{f', in {unit}' if unit else ''}"


def _parts(state: RunState, width: int, height: int, *, links: bool) -> Iterator[str]:
    gains, confirmed = Gains(state), _confirmation(state)
    gone = fates(state)
    points = [_point(gains, each, _style(each, each.n in gone)) for each in state.experiments if each.decision]
    low, high = _extent(points, [*(gain for _, gain in gains.steps), *confirmed])
    ticks = {value: _tick_text(state, value) for value in _ticks(low, high, 5)}
    left = 12 + 8 * max(map(len, ticks.values()), default=0)
    right = width - (8 if not confirmed else 132 if width > 600 else 62)
    frame = _Frame(left, right, 14, height - 52, max(1, len(state.experiments)), low, high)
    for value, text in ticks.items():
        y = frame.y(value)
        yield f'<path class="grid" d="M{left:g} {y}H{width - 4}"/>'
        yield f'<text x="{left - 7:g}" y="{y + 4:g}" text-anchor="end">{escape(text)}</text>'
    for n in _ticks(0, frame.last, min(frame.last, width // 90)):
        yield f'<text x="{frame.x(n)}" y="{height - 19}" text-anchor="middle">{n:.0f}</text>'
    yield f'<text x="{(left + right) / 2:g}" y="{height - 3}" text-anchor="middle">experiment</text>'
    yield from _batch_bands(state, frame)
    on_line = [point for point in points if point.style in _ON_THE_LINE]
    yield from _marks(state, frame, [point for point in points if point.style not in _ON_THE_LINE], links=links)
    yield from _best_line(state, frame, gains)
    yield from _marks(state, frame, on_line, links=links)
    yield from _labels(
        frame,
        [point for point in on_line if point.style == "keep"],
        _drawn(frame, gains, points),
        40 if width > 600 else 20,
    )
    if confirmed:
        yield from _confirmation_panel(state, frame, confirmed, width)


def _style(experiment: Experiment, is_gone: bool) -> str:
    """The classes of its mark. A ring is a keep that no longer stands."""
    if experiment.takes_back:
        return "retest"
    if experiment.verdict == "keep":
        return "keep ring" if is_gone else "keep"
    return "near" if is_near_miss(experiment) else experiment.verdict or ""


def _point(gains: Gains, experiment: Experiment, style: str) -> _Point:
    def total(gain: float) -> float:
        return max(-_LARGEST, min(_LARGEST, gains.of(experiment, gain)))

    decision = experiment.decision
    if decision is None or decision.gain is None or decision.verdict in ("crash", "invalid"):
        return _Point(experiment, None, None, style)
    if style == "retest":  # What it measures is a keep, so it marks only the place on the line.
        return _Point(experiment, total(0.0), None, style)
    ends = None if decision.low is None or decision.high is None else (total(decision.low), total(decision.high))
    return _Point(experiment, total(decision.gain), ends, style)


def _extent(points: list[_Point], core: list[float]) -> tuple[float, float]:
    """The axis. It holds `core` and every gain, but one very bad experiment must not flatten the climb."""
    gains = sorted(point.gain for point in points if point.gain is not None)
    core = [*core, *(gains[len(gains) // 4 :] if len(gains) > 3 or not any(core) else gains[-1:])]
    reach = max(core) - min(core) or 0.05
    ends = [end for point in points for end in point.interval or ()]
    shown = [*core, *(gain for gain in gains if gain >= min(core) - 0.5 * reach)]
    shown += [end for end in ends if min(core) - 0.25 * reach <= end <= max(core) + 0.25 * reach]
    pad = 0.1 * max(reach, max(shown) - min(shown))
    return min(shown) - pad, max(shown) + pad


def _ticks(low: float, high: float, count: int) -> list[float]:
    rough = (high - low) / count
    power = 10 ** math.floor(math.log10(rough))
    step = min((factor * power for factor in (1, 2, 5, 10)), key=lambda size: abs(math.log(size / rough)))
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _tick_text(state: RunState, gain: float) -> str:
    terms = state.terms
    size = number(100 * gain if terms.points or terms.relative else gain, 3)
    return f"{'+' if gain > 0 else ''}{size}{'%' if terms.relative and not terms.points and gain else ''}"


def _batch_bands(state: RunState, frame: _Frame) -> Iterator[str]:
    """A band behind each run of experiments that were measured together."""
    for batch, members in groupby(range(1, len(state.experiments) + 1), state.batches.get):
        numbers = list(members)
        if batch and len(numbers) > 1:
            left, right = frame.x(numbers[0] - 0.35), frame.x(numbers[-1] + 0.35)
            size = f'width="{right - left:.1f}" height="{frame.bottom + 16:g}"'
            yield f'<rect class="batch" x="{left}" y="2" {size} rx="6"><title>one batch</title></rect>'


def _best_line(state: RunState, frame: _Frame, gains: Gains) -> Iterator[str]:
    x, y = frame.x(0), frame.y(0)
    path = "".join(f"H{frame.x(n)}V{frame.y(gain)}" for n, gain in gains.steps[1:])
    yield f'<path class="area" d="M{x} {y}{path}H{frame.right:g}V{y}Z"/>'
    yield f'<path class="start" d="M{x} {y}H{frame.right:g}"/>'
    yield f'<path class="best" d="M{x} {y}{path}H{frame.right:g}"/>'
    tip = escape(f"the start: {words.value_text(state, words.baseline_score(state))}")
    yield f'<circle class="baseline" cx="{x}" cy="{y}" r="4.5"><title>{tip}</title></circle>'


def _marks(state: RunState, frame: _Frame, points: list[_Point], *, links: bool) -> Iterator[str]:
    pitch = (frame.right - frame.left) / frame.last
    for point in points:
        experiment = point.experiment
        mark = f"<title>{escape(_tip(state, experiment))}</title>{_mark(frame, point, max(1.6, min(4.5, 0.9 * pitch)))}"
        if not links:
            yield f'<g class="{point.style}">{mark}</g>'
            continue
        if pitch > 10:  # room for a fingertip
            x, reach = frame.x(experiment.n), min(pitch / 2, 16)
            y = frame.bottom + 12 if point.gain is None else frame.y(point.gain)
            mark = f'<rect class="hit" x="{x - reach:.1f}" y="{y - 16:g}" width="{2 * reach:.1f}" height="32"/>{mark}'
        yield f'<a href="#e{experiment.n}" class="{point.style}">{mark}</a>'


def _mark(frame: _Frame, point: _Point, radius: float) -> str:
    x = frame.x(point.experiment.n)
    if point.gain is None:
        return f'<path class="cross" d="M{x - 3:g} {frame.bottom + 9:g}l6 6m0-6l-6 6"/>'
    y = frame.y(point.gain)
    if point.gain < frame.low:
        return f'<path class="beyond" d="M{x - 4:g} {y}h8l-4 7z"/>'
    if point.style == "retest":
        return f'<path class="diamond" d="M{x} {y - 5:g}l5 5l-5 5l-5-5z"/>'
    size = max(radius, 3) + 0.8 if point.experiment.verdict == "keep" else radius
    ends = point.interval if size > 2 else None  # In a crowd, the bars would only hide the dots.
    whisker = f'<path class="range" d="M{x} {frame.y(ends[0])}V{frame.y(ends[1])}"/>' if ends else ""
    return f'{whisker}<circle cx="{x}" cy="{y}" r="{size:.1f}"/>'


def _tip(state: RunState, experiment: Experiment) -> str:
    parts = [str(experiment.n), experiment.verdict, words.gain_text(state, words.gain_of(experiment))]
    return f"{', '.join(filter(None, parts))}: {clipped(experiment.hypothesis, 100)}"


def _labels(frame: _Frame, kept: list[_Point], taken: list[Box], letters: int) -> Iterator[str]:
    """The largest keeps first, each in the first free place, by preference above the best line."""
    places = [(-9, 0), (-4, -15), (6, -15), (8, 15), (-4, -30), (6, -30)]
    for point in sorted(kept, key=lambda each: -(words.gain_of(each.experiment) or 0))[:_MOST_LABELS]:
        if point.gain is None:
            continue
        x, y, hypothesis = frame.x(point.experiment.n), frame.y(point.gain), point.experiment.hypothesis
        texts = (clipped(hypothesis, letters), clipped(hypothesis, 2 * letters // 3), f"#{point.experiment.n}")
        for text, (dx, dy) in product(texts, places):
            length = _LETTER * len(text)
            start = x + dx - (length if dx < 0 else 0)
            box = (start, y + dy - 7, start + length, y + dy + 7)
            inside = frame.left <= box[0] and box[2] <= frame.right and box[1] >= 0 and box[3] <= frame.bottom + 6
            leader = [(x - 1, y + dy, x + 1, y - 9)] if dy < -20 else []
            if inside and not any(_overlap(*pair) for pair in product([box, *leader], taken)):
                taken += [box, *leader]
                if leader:
                    yield f'<path class="leader" d="M{x} {y - 6:g}v-18"/>'
                at = f'x="{x + dx:g}" y="{y + dy + 4:g}" text-anchor="{"end" if dx < 0 else "start"}"'
                yield f'<text class="label" {at}>{escape(text)}</text>'
                break


def _drawn(frame: _Frame, gains: Gains, points: list[_Point]) -> list[Box]:
    """What a label must not cover: the best line and the marks."""
    corners = [(frame.x(n), frame.y(gain)) for n, gain in gains.steps]
    boxes: list[Box] = []
    for (x, y), (next_x, next_y) in pairwise([*corners, (frame.right, corners[-1][1])]):
        boxes += [(x - 5, y - 4, next_x, y + 4), (next_x - 2, min(y, next_y), next_x + 2, max(y, next_y))]
    for point in points:
        if point.gain is not None:
            x, y = frame.x(point.experiment.n), frame.y(point.gain)
            boxes.append((x - 2, y - 2, x + 2, y + 2))
    return boxes


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _confirmation(state: RunState) -> list[float]:
    """The fresh gain on the baseline, then the ends of its interval; empty if nothing was confirmed or refuted."""
    outcome = state.outcome
    if outcome is None or outcome.gain is None or outcome.verdict == "unchanged":
        return []
    ends = (outcome.gain if end is None or not math.isfinite(end) else end for end in (outcome.low, outcome.high))
    return [outcome.gain, *ends]


def _confirmation_panel(state: RunState, frame: _Frame, values: list[float], width: int) -> Iterator[str]:
    wide, edge = width > 600, frame.right + 10
    x = edge + 18 if wide else (edge + width) / 2
    gain, low, high = map(frame.y, values)
    verdict = "keep" if state.outcome and state.outcome.verdict == "confirmed" else "noise"
    yield f'<rect class="panel" x="{edge:g}" y="2" width="{width - edge - 1:g}" height="{frame.bottom + 16:g}" rx="6"/>'
    title = "confirmation" if wide else "confirm"
    yield f'<text x="{(edge + width) / 2:g}" y="{frame.bottom + 33:g}" text-anchor="middle">{title}</text>'
    yield f'<circle class="baseline" cx="{x:g}" cy="{frame.y(0)}" r="4.5"/>'
    yield f'<g class="{verdict}"><path class="claim" d="M{x - 5:g} {low}h10m-5 0V{high}m-5 0h10"/>'
    yield f'<circle cx="{x:g}" cy="{gain}" r="5"/></g>'
    if wide:
        apart = math.copysign(max(0, 14 - abs(gain - frame.y(0))) / 2, gain - frame.y(0))
        for text, y in (("baseline", frame.y(0) - apart), (words.gain_text(state, values[0]), gain + apart)):
            yield f'<text class="label" x="{x + 11:g}" y="{y + 4:g}">{escape(text)}</text>'
