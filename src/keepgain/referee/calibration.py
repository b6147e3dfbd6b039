"""From the baseline's measurements to a rule, a noise level and what the run can hope to detect."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from statistics import fmean, median, stdev

from keepgain.errors import InputError
from keepgain.referee import margin, sequential
from keepgain.referee.bayes import USUAL_EFFORT
from keepgain.referee.confirm import pairs_needed
from keepgain.referee.distributions import t_quantile
from keepgain.referee.looks import TAIL, Look
from keepgain.referee.records import Calibration
from keepgain.referee.rules import RULES
from keepgain.referee.scale import NEGLIGIBLE, Scale, shown, spread

CHEAP_SECONDS = 10.0
PAIRED_RULES = ("bayes", "sequential")
_QUICK_SECONDS = 2.0
_AGREEING = 6
"""This many equal values make a cheap number exact."""
_LEAST_GAIN = 0.01
"""A derived `min_gain` is at least this fraction where measuring is cheap: smaller timing gains rarely travel."""
_LOUD = 0.05
"""Noise over this fraction draws a warning."""
_COUNT_INSTRUCTIONS = (
    "Or count instructions, which no load disturbs: put `valgrind --tool=cachegrind --cache-sim=no "
    "--cachegrind-out-file=/dev/null` before the command, and read it with regex = 'I +refs: +([\\d,]+)'."
)


def is_cheap(seconds: float, cost: str) -> bool:
    return cost == "cheap" or (cost == "auto" and seconds <= CHEAP_SECONDS)


def more_baseline(values: Sequence[float], seconds: float, *, rule: str, cost: str) -> int:
    """How many more measurements of the baseline to take; 0 when there are enough. Ask again after taking them."""
    cheap = is_cheap(seconds, cost)
    if rule in ("single", "margin"):
        wanted = 1 if rule == "single" else margin.N
    elif not _in_pairs(rule, cheap):
        wanted = _AGREEING if cheap else 3
    elif not cheap or (rule not in PAIRED_RULES and len(set(values)) <= 1):
        wanted = _AGREEING
    else:
        wanted = 20 if seconds <= _QUICK_SECONDS else 12
    return max(0, wanted - len(values))


def baseline_seed(index: int, seconds: float, *, rule: str, cost: str) -> int:
    """Which seed (0, 1, ...) the baseline's measurement number `index` (from 0) gets.

    Where the search will measure in pairs that share a seed, so does the baseline: what the seed adds cancels in a
    pair, and must not be taken for noise."""
    return index // 2 if _in_pairs(rule, is_cheap(seconds, cost)) else index


def calibrate(
    values: Sequence[float],
    seconds: float,
    *,
    direction: str,
    min_gain: str | float | None,
    rule: str,
    cost: str,
    statistic: str,
    timed: bool = False,
) -> Calibration:
    """Choose the rule and estimate the noise. A `timed` number is not expected to repeat to the last digit."""
    cheap = is_cheap(seconds, cost)
    score = fmean(values) if statistic == "mean" and len(set(values)) > 1 else median(values)
    relative = _is_relative(values, score, min_gain)
    scale = Scale.fitting(direction, relative, score, values)
    picked, why = _pick(rule, values, seconds, cost)
    memory = RULES[picked].first_memory(scale, values)
    tick = _tick(values) / scale.unit
    if picked == "bayes":
        noise = math.sqrt(memory["paired"][0] / 2)
    elif picked == "sequential":
        noise = spread(memory["residuals"]) / math.sqrt(2)
    else:
        noise = stdev(map(scale.merit, values)) if len(values) > 1 else 0.0
    negligible = NEGLIGIBLE if relative and min_gain is None else 0.0
    if min_gain is None:
        sought = max(_derived_gain(max(noise, tick / 2), cheap, scale, relative), negligible)
    else:
        sought = float(min_gain.rstrip("% ")) / 100 if isinstance(min_gain, str) else min_gain
    if scale.log and direction == "lower" and sought >= 1:
        raise InputError(f"min_gain is {min_gain}, but a positive number cannot fall by that much. Use less than 100%.")
    stated = min_gain is not None
    found = Calibration(
        picked, why, direction, relative, sought, stated, noise, tick, cheap, statistic, score, [], memory, negligible
    )
    found = replace(found, if_noisy="bayes")
    found.warnings.extend(_warnings(found, values, rule, timed))
    return found


def detectable_gain(calibration: Calibration, looks: Sequence[Look] = ()) -> float:
    """The smallest total gain that the confirmation shows four times in five."""
    last = looks[-1] if looks else Look(pairs_needed(calibration), TAIL)
    n = last.size
    noise = max(calibration.noise, calibration.tick / 2)
    return (t_quantile(1 - last.tail, n - 1) + t_quantile(0.8, n - 1)) * noise * math.sqrt(2 / n)


def expected_measurements(calibration: Calibration, effort: float | None = None) -> float:
    """Measurements per experiment, if most candidates change nothing and one in five is a gain."""
    if calibration.rule == "bayes":
        return 5.0 if calibration.noise < calibration.negligible else effort or USUAL_EFFORT
    if calibration.rule != "sequential":
        return {"thrifty": 1.15, "exact": 1.2, "margin": margin.N + 1.0, "single": 1.0}[calibration.rule]
    ratio = max(calibration.noise, calibration.tick / 2) / calibration.min_gain
    return min(4.6 + 9.5 * ratio * ratio, 1.7 * sequential.MAX_PAIRS)


def _in_pairs(rule: str, cheap: bool) -> bool:
    return rule in PAIRED_RULES or (cheap and rule in ("auto", "exact"))


def _is_relative(values: Sequence[float], score: float, min_gain: str | float | None) -> bool:
    near_zero = score == 0 or min(values) < 0 < max(values)
    if near_zero and isinstance(min_gain, str):
        seen = f"lies between {min(values):g} and {max(values):g}" if len(set(values)) > 1 else "is 0"
        raise InputError(
            f"min_gain is {min_gain}, but the baseline {seen}, so a percentage of it means nothing. "
            "Give min_gain as a number in the metric's unit, such as min_gain = 1."
        )
    return isinstance(min_gain, str) or (min_gain is None and not near_zero)


def _pick(rule: str, values: Sequence[float], seconds: float, cost: str) -> tuple[str, str]:
    if rule not in ("auto", "exact"):
        return rule, "the study asks for it"
    if len(set(values)) == 1:
        return "exact", f"{len(values)} measurements of the baseline agree to the last digit"
    cheap = is_cheap(seconds, cost)
    price = f"one takes {seconds:.3g} s" if cost == "auto" else f"they are {cost}"
    if cheap:
        return "bayes", f"measurements vary and {price}, so doubtful changes get more of them"
    return "thrifty", f"measurements vary and {price}, so only borderline cases are repeated"


def _tick(values: Sequence[float]) -> float:
    """The smallest step between values, if so many coincide that the number must be coarse."""
    apart = values[::2]  # Neighbours may share a seed, and agree for that reason.
    if len(apart) < 3 or len(set(apart)) > 0.7 * len(apart):
        return 0.0
    return min((b - a for a, b in pairwise(sorted(set(values)))), default=0.0)


def _derived_gain(noise: float, cheap: bool, scale: Scale, relative: bool) -> float:
    """About what the rule tells from noise at its usual cost, to two digits."""
    least = _LEAST_GAIN if not noise or (cheap and relative) else 0.0
    gain = max(scale.gain(2 * noise), least)
    return min(float(f"{gain:.2g}"), 0.5 if scale.log else math.inf)


def _warnings(found: Calibration, values: Sequence[float], asked: str, timed: bool) -> list[str]:
    warnings = []
    remedy = "Print more digits, or give the benchmark more work."
    if asked == "exact" and found.rule != "exact":
        warnings.append(f"The study asks for the exact rule, but the baseline's repeats differ: {found.rule} is used.")
    if found.tick >= found.min_gain / 2:
        warnings.append(
            f"The number is coarse: it moves in steps of {shown(found, found.tick)}, which can hide a gain. {remedy}"
        )
    elif timed and len(values) > 1 and len(set(values)) == 1 and len(Decimal(f"{values[0]:g}").as_tuple().digits) <= 2:
        warnings.append(f"Every measurement gave {values[0]:g}, so the timer may be too coarse to see a gain. {remedy}")
    if too_noisy := _too_noisy(found):
        warnings.append(f"{too_noisy} {_COUNT_INSTRUCTIONS}" if timed else too_noisy)
    if found.rule == "single":
        warnings.append(
            "The single rule keeps about half of the changes that do nothing, if the number is noisy. "
            "Trust only the confirmation."
        )
    return warnings


def _too_noisy(found: Calibration) -> str:
    noise = shown(found, found.noise)
    if found.stated and found.rule in PAIRED_RULES and found.noise > 1.5 * found.min_gain:
        return (
            f"The noise ({noise}) is large beside min_gain ({shown(found, found.min_gain)}): gains that small will "
            "take many measurements, and often be missed. Quieten the machine, give the benchmark more work, or raise "
            "min_gain."
        )
    if not found.stated and found.relative and found.noise > _LOUD:
        return (
            f"The noise ({noise}) is large beside the 2% or 3% that a good change usually gains: such gains will take "
            "many measurements, and often be missed. Quieten the machine, or give the benchmark more work."
        )
    return ""
