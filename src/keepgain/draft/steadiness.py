"""Tests whether a drafted benchmark is steady enough, and tells its own noise from the machine's."""

import math
import time
from statistics import stdev

from keepgain.draft.manifest import Fault
from keepgain.errors import InputError
from keepgain.measures.command.baseline import measure_baseline
from keepgain.presets import make_measure
from keepgain.referee.calibration import detectable_gain
from keepgain.referee.looks import read_looks
from keepgain.referee.records import Calibration
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import number
from keepgain.workspace.site import Site

COARSEST_GAIN = 0.15
"""A benchmark is steady enough if its confirmation would show a gain of this size."""
_BEYOND_THE_MACHINE = 2.5
"""A noisier time is its own fault only if it varies this many times as much as a fixed loop does."""
_LOOPS, _STEPS = 20, 3_000_000


def steadiness(site: Site, baseline: str) -> str:
    """Look at the baseline as a run would, which also runs the project's checks beside the draft. Raises `Fault`."""
    site.baseline_cache.unlink(missing_ok=True)
    try:
        terms = CommandTerms.parse(make_measure(site).survey(baseline, baseline).setup)
    except InputError as error:
        raise Fault(str(error)) from None
    _require_every_seed(site, baseline)
    assert terms.calibration
    calibration, values = Calibration(**terms.calibration), terms.values
    if calibration.rule == "exact" and terms.unit_seconds is None:
        return f"`{terms.metric}` has no noise"
    scale = 1 if calibration.relative else abs(calibration.score) or 1
    gain, noise = detectable_gain(calibration, read_looks(terms.looks)) / scale, calibration.noise / scale
    spread = f"`{terms.metric}` ranged from {number(min(values))} to {number(max(values))} in {len(values)} runs"
    if gain <= COARSEST_GAIN:
        return f"{spread}, and usually varies by {noise:.1%}; a gain of {gain:.1%} can be shown"
    too_few_digits = calibration.tick / 2 > calibration.noise
    if terms.unit_seconds and not too_few_digits and noise < _BEYOND_THE_MACHINE * (machine := machine_noise()):
        return (
            f"NOT SHOWN: {spread}, but the machine is busy, and a fixed loop varies by {machine:.0%} too. Until it is "
            f"quieter, only a gain of {gain:.0%} can be shown"
        )
    raise Fault(
        f"It is not steady enough: {spread}, so only a gain of {gain:.0%} could be shown. Give every seed about the "
        "same amount of work, make the measured part longer, use CPU time, and print the number with all its digits."
    )


def _require_every_seed(site: Site, baseline: str) -> None:
    """A run would replace a seed that fails. In a draft it is a fault of the inputs, which is cheap to mend now."""
    assert isinstance(site.study.measure, CommandTable)
    runs = measure_baseline(site, site.study.measure, baseline)  # as the survey has just saved them
    if runs.bad_seed is not None:
        raise Fault(
            f"It works for most seeds, but failed twice with KEEPGAIN_SEED={runs.bad_seed}: {runs.failure}. Make the "
            "timed inputs valid for every seed. Look for random names that can collide, and sizes that can be zero."
        )


def machine_noise() -> float:
    """How much the time of the same work varies here and now, as a fraction."""
    logs = []
    for _ in range(_LOOPS):
        began = time.perf_counter()
        sum(range(_STEPS))
        logs.append(math.log(time.perf_counter() - began))
    return stdev(logs)
