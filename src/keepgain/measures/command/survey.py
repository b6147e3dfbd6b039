"""A command study's part of the plan."""

from keepgain.errors import InputError
from keepgain.measures import cost
from keepgain.measures.base import Survey
from keepgain.measures.checks import BEFORE_KEEPING, BEFORE_MEASURING
from keepgain.measures.command import gaming, variation
from keepgain.measures.command.baseline import BaselineRuns
from keepgain.measures.command.doubts import unsteady_machine
from keepgain.measures.command.looks import paid_looks
from keepgain.measures.command.others import better_way
from keepgain.measures.command.reader import members_of
from keepgain.measures.command.reading.numbers import better
from keepgain.measures.cost import Cost
from keepgain.referee import margin
from keepgain.referee.builds import Builds
from keepgain.referee.calibration import detectable_gain, expected_measurements
from keepgain.referee.confirm import pairs_needed
from keepgain.referee.effort import LEAST, MOST
from keepgain.referee.looks import read_looks, sizes_text
from keepgain.referee.records import Calibration
from keepgain.referee.scale import shown
from keepgain.store.terms import CommandTerms
from keepgain.study.command import ALL, CommandTable
from keepgain.wording import command_text, number, plural, rough_duration, some
from keepgain.workspace.site import Site

_MOST_MEMBERS = 30
_KEPT = 0.5
"""About this share of the experiments is kept in a climb on real code."""
_PAID_BASELINE = 3
_PAID_MEASUREMENTS = {"thrifty": 1.2, "single": 1, "margin": margin.N + 1, "sequential": 14}
"""An experiment's likely measurements under each rule, before the noise is known."""


def describe(site: Site, table: CommandTable, terms: CommandTerms, runs: BaselineRuns) -> Survey:
    rows = [
        ("Metric command", command_text(table.command)),
        ("Metric extraction", _extraction(table)),
        ("Direction", f"{table.direction} is better"),
        *([("Build", command_text(table.build))] if table.build else []),
        *_suite_rows(table, terms),
        *(("Limit", f"{name}: {limits}") for name in table.secondary if (limits := _limits(table, name))),
    ]
    rows.append(("Simplicity policy", _simplicity(terms) if site.study.referee.simplicity else "off"))
    cost_rows, cost_warnings = _cost(site, table)
    ways, warnings = gaming.describe(site, table, terms)
    warnings += _warnings(table, runs) + _direction_warnings(table, terms) + cost_warnings
    builds = Builds(**terms.builds)
    looks = read_looks(terms.looks) if terms.calibration else paid_looks(site.study.budget, table)
    pairs = pairs_needed(Calibration(**terms.calibration)) if terms.calibration else None
    if table.build:
        rows.append(("Builds", variation.describe(builds, pairs, in_looks=bool(looks))))
    if builds.standing == "varying":
        warnings.append(
            "The build differs from itself, and one lucky build would pass for a gain, so the run builds anew for "
            "each measurement. If the build draws random numbers, a fixed seed saves that time, but then an edit "
            "that only draws other numbers can pass for a gain."
        )
    if terms.calibration is None:
        how = "approved up to the cap by this plan" if site.study.budget.approve_paid else "each needs a yes"
        rows.append(("Paid step", f"${table.usd:g} a measurement, {how}; the baseline is measured after the yes"))
        return Survey(terms.stored(), rows + cost_rows, ways, warnings)
    calibration = Calibration(**terms.calibration)
    values, effort = terms.values, site.study.referee.effort
    score, exact = f"{calibration.score:.6g} {terms.unit}".strip(), calibration.rule == "exact"
    noise, detectable = f"{shown(calibration, calibration.noise)} a measurement", "any"
    if exact:
        noise = "none"
    elif len(values) == 1:
        noise = detectable = "unknown"
    else:
        detectable = f"{shown(calibration, detectable_gain(calibration, looks))}, for all keeps together"
    fresh = ", on unseen seeds" if gaming.reads_seed(site) else ""
    fresh = f", on `{command_text(table.confirm_command)}`" if table.confirm_command else fresh
    ends = "; it ends once the answer is clear" if len(looks) > 1 else ""
    rows += [
        ("Baseline", f"{score} (from {plural(len(values), 'measurement')}, {min(values):.6g} to {max(values):.6g})"),
        ("Noise", noise),
        ("Smallest gain sought", _sought(calibration)),
        ("Smallest detectable gain", detectable),
        ("Rule", f"{calibration.rule}: {calibration.why}"),
        *([("Effort", _effort(effort or (LEAST if table.usd else None)))] if calibration.rule == "bayes" else []),
        ("Timeout", f"{terms.timeout:.3g} s a measurement"),
        ("Confirmation", f"{sizes_text(looks) if looks else pairs} fresh pairs of baseline and best{fresh}{ends}"),
    ]
    measuring = expected_measurements(calibration, effort) * (terms.seconds + builds.seconds_per_measurement)
    warnings += slow_checks(0.0 if table.build else runs.vet_seconds, measuring)
    seconds = measuring + runs.vet_seconds + BEFORE_MEASURING.expected_seconds(runs.output_seconds)
    seconds += _KEPT * BEFORE_KEEPING.expected_seconds(runs.output_seconds)
    if effort and calibration.rule not in ("bayes", "exact"):
        warnings.append(f'`referee.effort` has no effect under `{calibration.rule}`. It is for rule = "bayes".')
    spared = 2 * (looks[-1].size - looks[0].size) if looks and not exact else 0
    least = terms.confirm_seconds - spared * (runs.confirm_seconds or terms.seconds)
    jumpy = unsteady_machine(values) if terms.unit_seconds and not calibration.warnings else []
    warnings = calibration.warnings + jumpy + warnings
    return Survey(terms.stored(), rows + cost_rows, ways, warnings, seconds, least_confirm_seconds=least)


def slow_checks(checking: float, measuring: float) -> list[str]:
    """A warning, if the checks that every candidate must pass first take a large share of an experiment's seconds."""
    if checking < max(10.0, measuring / 2):
        return []
    return [
        f"The checks take {rough_duration(checking)} in every experiment, and its measurements about "
        f'{rough_duration(measuring)}. With when = "keep", a check runs only on a change that is about to be kept.'
    ]


def _simplicity(terms: CommandTerms) -> str:
    calibration = Calibration(**terms.calibration) if terms.calibration else None
    # From two measurements a side, the interval reaches about twice the noise below the estimate.
    if calibration and calibration.rule == "thrifty" and 2 * calibration.noise > calibration.min_gain / 2:
        return (
            f"a change that removes code is kept if it is shown to lose under "
            f"{shown(calibration, calibration.min_gain / 2)}, which this noise seldom allows; `min_gain` raises that"
        )
    return "a change that removes code at no loss is kept"


def _sought(calibration: Calibration) -> str:
    size = shown(calibration, calibration.min_gain)
    if calibration.stated:
        return size
    if calibration.rule == "exact" and calibration.negligible:
        return f"any beyond {shown(calibration, calibration.negligible)}, which an added comment can cause"
    return f"any; the rule is sized for {size}" if calibration.rule in ("sequential", "thrifty") else "any"


def _effort(effort: float | None) -> str:
    if effort:
        return f"{effort:g} measurements an experiment, on average; a doubtful one may take many times that"
    return f"{LEAST:g} to {MOST:g} measurements an experiment on average: more where proposals take long"


def _cost(site: Site, table: CommandTable) -> tuple[list[tuple[str, str]], list[str]]:
    """The rows on dollars and their warnings, if the proposer or the measurement is paid."""
    study, proposing = site.study, cost.of_code_proposal(site)
    if not table.usd:
        return cost.describe(study.budget, Cost(), Cost(), proposing) if proposing.calls else ([], [])
    each = _PAID_MEASUREMENTS.get(study.referee.rule, _PAID_MEASUREMENTS["thrifty"])
    if study.referee.rule == "bayes" or (study.referee.rule == "auto" and table.cost == "cheap"):
        each = study.referee.effort or LEAST
    # How many measurements a rule takes at worst depends on the baseline, so the cap is the worst case.
    confirming = 2 * paid_looks(study.budget, table)[-1].size
    once = Cost(table.usd * (_PAID_BASELINE + confirming), None)
    basis = f"{_PAID_BASELINE} measurements of the baseline, {each:g} an experiment, up to {confirming} to confirm"
    measuring = Cost(table.usd * each, None, basis=basis)
    return cost.describe(study.budget, once, measuring, proposing, table.usd * confirming)


def _extraction(table: CommandTable) -> str:
    source = table.file or "its output"
    if table.is_suite:
        return f"the geometric mean of {'every benchmark' if table.metric == ALL else 'the named metrics'} in {source}"
    ways = (("the metric", table.metric), ("the pattern", table.regex), ("the JMESPath", table.jmespath))
    return next((f"{kind} `{way}` in {source}" for kind, way in ways if way), "the wall time of the command")


def _suite_rows(table: CommandTable, terms: CommandTerms) -> list[tuple[str, str]]:
    if not table.is_suite:
        return []
    members = [f"{name} {number(value)} {terms.units.get(name, '')}".strip() for name, value in terms.members.items()]
    known = some(members or members_of(table, {}), _MOST_MEMBERS) or "fixed by the baseline's first measurement"
    return [("Suite", known), ("Limit", f"no member may be shown to lose more than {table.max_regression}")]


def _direction_warnings(table: CommandTable, terms: CommandTerms) -> list[str]:
    """Warn of metrics that seem to improve the other way. If `"*"` took in one whose unit says so, refuse."""
    other = "higher" if table.direction == "lower" else "lower"
    if not table.is_suite and better_way(terms.metric, terms.unit) == other:
        return [f'The study has direction = "{table.direction}", but {other} seems better for {terms.metric}.']
    contrary = [name for name in terms.members if better_way(name, terms.units.get(name, "")) == other]
    if not contrary:
        return []
    problem = f'The suite has direction = "{table.direction}", but {other} seems better for {some(contrary, 3)}.'
    remedy = "Correct `direction`, or take that out of the suite and give it a limit under [measure.secondary]."
    if table.metric == ALL and any(better(terms.units[name]) == other for name in contrary):
        raise InputError(f"{problem} {remedy} If it is right as it is, list the members in `metric`.")
    return [f"{problem} {remedy}"]


def _limits(table: CommandTable, name: str) -> str:
    limits = table.secondary[name].model_dump(include={"max", "min", "max_rise", "max_fall"}, exclude_none=True)
    return ", ".join(f"{key} {value}" for key, value in limits.items())


def _warnings(table: CommandTable, runs: BaselineRuns) -> list[str]:
    warnings = list(runs.output_warnings)
    if runs.left and not table.build:
        warnings.append(
            f"The command leaves {', '.join(sorted(runs.left)[:3])} behind, which is removed after each "
            "measurement. If that is a build, make it in `measure.build`, so that it is made once per version."
        )
    if runs.bad_seed is not None:
        warnings.append(
            f"The baseline failed twice with KEEPGAIN_SEED={runs.bad_seed}, and worked with another seed: "
            f"{runs.failure}. Run it with that seed to see why. A run replaces the seeds on which its best fails."
        )
    elif runs.failures:
        warnings.append(
            f"The baseline is flaky: it failed {plural(runs.failures, 'time')}, and worked when tried again "
            f"({runs.failure}). The run repeats what fails, and blames a change only if it fails more often."
        )
    return warnings
