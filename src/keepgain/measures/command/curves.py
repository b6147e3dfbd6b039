"""Reads the curves and other numbers that a training run prints, such as `step 100: val_loss 3.2`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from keepgain.store.files import Json

POINTS = 10
_MAX_CURVES, _MAX_NUMBERS = 4, 12
_MAX_CHARS = 4 << 20
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_PAIR = re.compile(
    r"(?<![\w/.-])((?:(?:train|val|valid|test|eval)\w{0,6} )?[a-z][\w/.-]{0,39})"  # `val_loss`, or `val loss`
    r"""["']?(?:[ \t]*([:=])[ \t]*|[ \t]+)["']?(?:tensor\()?"""
    r"([-+]?(?:nan|inf(?:inity)?|\d+(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+))(?![a-z\d/:]|[.,]\d)",
    re.IGNORECASE | re.ASCII,
)
_LOSS = re.compile(r"(?:loss|(?<![a-z])(?:bpb|bpc|nll|ppl|perplexity|r?mse))$", re.IGNORECASE)


@dataclass(frozen=True)
class Curve:
    """A number that was printed again and again."""

    points: list[float]
    """A few of its finite values, evenly spaced from the first to the last."""
    count: int
    low: float
    high: float
    gaps: bool = False
    """Some of its values were not finite."""


@dataclass(frozen=True)
class Progress:
    """What one run printed besides its score. It is stored as `Sample.progress`."""

    curves: dict[str, Curve] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    """Those that were printed once."""

    @classmethod
    def parse(cls, stored: Json | None) -> "Progress":
        if not stored:
            return cls()
        return cls({name: Curve(**curve) for name, curve in stored["curves"].items()}, stored["numbers"])

    def stored(self) -> Json | None:
        return {"v": 1, **asdict(self)} if self.curves or self.numbers else None


def is_loss(name: str) -> bool:
    return bool(_LOSS.search(name))


def named_values(text: str) -> Iterator[tuple[str, float, bool]]:
    """Each name with the number after it, and whether a colon or an equals sign joins the two."""
    for name, joint, value in _PAIR.findall(_COLOUR.sub("", text)):
        yield name, float(value), bool(joint)


def read_progress(output: str, metrics: Sequence[str]) -> Progress:
    """The curves of the `metrics` and of any loss, and the numbers that appear once."""
    if len(output) > _MAX_CHARS:
        output = f"{output[: _MAX_CHARS // 2]}\n{output[-_MAX_CHARS // 2 :]}"
    series, labelled = defaultdict[str, list[float]](list), set()
    for name, value, joined in named_values(output):
        series[name].append(value)
        if joined:
            labelled.add(name)
    curves: dict[str, Curve] = {}
    for name in [*(name for name in series if name in metrics), *filter(is_loss, series)]:
        finite = list(filter(math.isfinite, series[name]))
        repeats = len(set(finite)) > 1 or len(finite) > 2
        if repeats and len(curves) < _MAX_CURVES:
            curves[name] = Curve(thinned(finite), len(finite), min(finite), max(finite), finite != series[name])
    once = [name for name, values in series.items() if len(values) == 1 and math.isfinite(values[0])]
    others = [name for name in once if name in labelled and name not in metrics]
    return Progress(curves, {name: series[name][0] for name in others[-_MAX_NUMBERS:]})


def thinned(values: Sequence[float]) -> list[float]:
    if len(values) <= POINTS:
        return list(values)
    return [values[round(index * (len(values) - 1) / (POINTS - 1))] for index in range(POINTS)]


def curve_text(values: Sequence[float]) -> str:
    return " ".join(f"{value:.4g}" for value in thinned(values))
