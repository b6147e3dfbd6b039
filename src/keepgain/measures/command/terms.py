"""Derives a run's terms from what its baseline showed."""

from dataclasses import asdict, replace
from functools import partial
from statistics import median

from keepgain.measures.checks import BEFORE_MEASURING, IN_CONFIRMATION
from keepgain.measures.command import variation
from keepgain.measures.command.baseline import BaselineRuns, cost_of, median_seconds, timeout_for
from keepgain.measures.command.doubts import seconds_per_unit
from keepgain.measures.command.looks import affordable_looks
from keepgain.measures.command.reader import MAIN, is_wall_time, members_of
from keepgain.referee.builds import Builds
from keepgain.referee.calibration import PAIRED_RULES, calibrate
from keepgain.referee.confirm import pairs_needed
from keepgain.referee.reliability import stress_runs
from keepgain.store.records import Sample
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.study.schema import Study
from keepgain.wording import clip
from keepgain.workspace.site import Site

RULE_VERSION = 2
"""Version 2 tests limits against noise, where version 1 compared medians with them."""


def make_terms(site: Site, table: CommandTable, runs: BaselineRuns) -> CommandTerms:
    """Calibrate the referee on the baseline's samples. A paid command has none before the yes."""
    members = members_of(table, runs.units)
    if not runs.samples:
        return CommandTerms(
            rule=site.study.referee.rule,
            rule_version=RULE_VERSION,
            metric=_name(table, members),
            direction=table.direction,
            relative=not isinstance(table.min_gain, float),
            builds=runs.builds,
        )
    samples = [Sample(**sample) for sample in runs.samples]
    values, seconds = [sample.value for sample in samples], median_seconds(samples)
    builds = variation.in_the_light_of(Builds(**runs.builds), values)
    unit = runs.units.get(MAIN, table.unit or ("s" if is_wall_time(table) else ""))
    in_seconds = {seconds_per_unit(name, unit) for name in members or [table.reading().metric or ""]}
    unit_seconds = in_seconds.pop() if len(in_seconds) == 1 else None
    calibrated = partial(
        calibrate,
        values,
        seconds + builds.seconds_per_measurement,
        direction=table.direction,
        min_gain=table.min_gain,
        cost=cost_of(table),
        statistic=table.statistic,
        timed=unit_seconds is not None,
    )
    calibration = calibrated(rule=site.study.referee.rule)
    if calibration.rule == "bayes" and _only_time_counts(site.study):
        why = "proposals are free and only time is limited, so trying more of them beats measuring each one well"
        calibration = replace(calibrated(rule="thrifty"), why=why)
    confirm_seconds = runs.confirm_seconds or seconds
    with_build = confirm_seconds + (0.0 if builds.standing == "identical" else builds.seconds)
    looks = () if calibration.cheap else affordable_looks(site.study.budget, table.usd, with_build)
    # An exact number is settled at the first look. Money is held back for the last all the same.
    pairs = looks[-1].size if looks and (table.usd or calibration.rule != "exact") else pairs_needed(calibration)
    stress = 0 if table.usd else stress_runs(pairs, confirm_seconds)
    warm_up = ["confirm", "search", "ablation"] if calibration.rule in (*PAIRED_RULES, "margin") else ["confirm"]
    return CommandTerms(
        rule=calibration.rule,
        rule_version=RULE_VERSION,
        metric=_name(table, members),
        direction=calibration.direction,
        unit=unit,
        relative=calibration.relative,
        min_gain=calibration.min_gain if calibration.stated or calibration.rule != "bayes" else None,
        score=calibration.score,
        memory=calibration.memory,
        confirm_seconds=(2 * pairs + stress) * confirm_seconds
        + 2 * runs.vet_seconds
        + sum(effort.expected_seconds(runs.output_seconds) for effort in (BEFORE_MEASURING, IN_CONFIRMATION))
        + builds.seconds_to_confirm(pairs, in_looks=bool(looks)),
        looks=list(map(asdict, looks)),
        confirm_calls=2 * pairs if table.usd else 0,
        confirm_usd=2 * pairs * (table.usd or 0),
        calibration=asdict(calibration),
        cheap=calibration.cheap,
        samples=runs.samples,
        values=values,
        secondary={name: median(sample.metrics[name] for sample in samples) for name in table.secondary},
        members={name: median(sample.metrics[name] for sample in samples) for name in members},
        builds=asdict(builds),
        baseline_failures=runs.failures,
        units=runs.units,
        unit_seconds=unit_seconds,
        seconds=seconds,
        timeout=table.timeout or timeout_for(seconds),
        confirm_timeout=max(table.timeout or 0, timeout_for(confirm_seconds) * (5 if table.usd else 1)),
        warm_up=warm_up if calibration.cheap and not table.usd else [],
    )


def _only_time_counts(study: Study) -> bool:
    free = bool(study.proposer) and all(table.kind == "search" for table in study.proposer)
    timed = not study.budget.experiments and bool(study.budget.minutes or study.budget.deadline)
    return study.referee.rule == "auto" and not study.referee.effort and free and timed


def _name(table: CommandTable, members: list[str]) -> str:
    if not table.is_suite:
        return table.reading().metric or table.jmespath or ("metric" if table.regex else "wall time")
    if len(members) == 1:
        return members[0]
    named = " and ".join(clip(name, 40) for name in members)
    counted = f"{len(members) or 'all'} benchmarks"
    return f"geometric mean of {named if len(members) == 2 else counted}"
