"""Measures a command's baseline, and derives the run's terms from it."""

import platform
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, islice
from statistics import median
from typing import TypeVar

from keepgain.errors import InputError
from keepgain.measures.base import Failure, tries_for
from keepgain.measures.command.bench import CommandBench, is_wall_time
from keepgain.measures.command.diagnosis import baseline_error
from keepgain.measures.command.doubts import seconds_per_unit
from keepgain.measures.command.installed import refuse_if_installed
from keepgain.referee.calibration import baseline_seed, calibrate, is_cheap, more_baseline
from keepgain.referee.confirm import pairs_needed
from keepgain.referee.reliability import stress_runs
from keepgain.store.files import Json, canonical, read_json, sha256, write_json
from keepgain.store.records import Draw, Sample
from keepgain.store.terms import CommandTerms, Record
from keepgain.study.command import CommandTable
from keepgain.study.schema import Study
from keepgain.workspace.site import Site

T = TypeVar("T")
TIMEOUT_FLOOR = 10.0
FRESH_SECONDS = 12 * 3600
"""How long the samples of `check` stay good for a run."""


@dataclass(frozen=True)
class BaselineRuns(Record):
    """What running the baseline showed. `check` saves it for the next run."""

    samples: list[Json] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    failures: int = 0
    vet_seconds: float = 0.0
    """How long the quick checks and the build took."""
    confirm_seconds: float | None = None
    """How long `confirm_command` took."""
    left: list[str] = field(default_factory=list)
    """The files that the command left in its copy."""


def seed_for(*parts: object) -> int:
    return int(sha256(canonical(parts))[:8], 16) >> 1


def more_draws(site: Site, table: CommandTable, commit: str, samples: Sequence[Sample], salt: int) -> list[Draw]:
    if not samples:
        return [Draw("best", commit, seed_for(salt, "baseline", 0))]
    seconds, rule, cost = median_seconds(samples), site.study.referee.rule, _cost(table)
    count = more_baseline([sample.value for sample in samples], seconds, rule=rule, cost=cost)
    indices = (baseline_seed(i, seconds, rule=rule, cost=cost) for i in range(len(samples), len(samples) + count))
    return [Draw("best", commit, seed_for(salt, "baseline", index)) for index in indices]


def measure_baseline(site: Site, table: CommandTable, commit: str) -> BaselineRuns:
    """Run the checks and take the samples, or reuse what `check` found. A paid command is not run."""
    judged_by = site.study.model_dump(mode="json", include={"measure", "checks", "referee", "env", "sandbox", "link"})
    key = sha256(canonical([site.repo.tree(commit), judged_by, site.study.editable, platform.node(), _linked(site)]))
    try:
        cached = read_json(site.baseline_cache)
        if (cached["v"], cached["key"]) == (2, key) and time.time() - cached["time"] < FRESH_SECONDS:
            return BaselineRuns.parse(cached)
    except (InputError, KeyError):
        pass
    slot = next(iter(site.study.parallel.slots), {})
    with closing(CommandBench(site, table, CommandTerms(), slot)) as bench:
        try:
            runs = _run_baseline(site, table, bench, commit)
        except Failure as failure:
            raise baseline_error(site, table, bench.copies, commit, failure) from None
    write_json(site.baseline_cache, runs.stored() | {"v": 2, "key": key, "time": time.time()})
    return runs


def _linked(site: Site) -> list[int]:
    """When linked data last changed, as far as a quick look tells."""
    paths = (path for target in site.links.values() for path in chain([target], islice(target.rglob("*"), 2000)))
    return [path.lstat().st_mtime_ns for path in paths if not path.is_dir() and path.suffix != ".pyc"]


class _Retrying:
    """Runs the baseline's checks and measurements, and tries again what fails."""

    def __init__(self, bench: CommandBench) -> None:
        self._bench = bench
        self.failures = 0
        self._has_worked = False
        self._bad_seeds: set[int] = set()

    def measure(self, draw: Draw, *, confirming: bool = False) -> Sample:
        """Take one sample. A seed that fails twice is given up, for both halves of its pair."""

        def attempt(failures: int) -> Sample:
            seed = draw.seed
            while seed in self._bad_seeds:
                seed = seed_for(seed)
            try:
                return self._bench.measure(replace(draw, seed=seed), confirming=confirming)
            except Failure:
                if failures:
                    self._bad_seeds.add(seed)
                raise

        sample = self.retry(attempt)
        self._has_worked = True
        return sample

    def retry(self, work: Callable[[int], T]) -> T:
        """Call `work` with the number of its failures so far, until it works or has had its tries."""
        failures = 0
        while True:
            started = time.perf_counter()
            try:
                result = work(failures)
            except Failure as failure:
                failures += 1
                if failure.final or failures >= tries_for(time.perf_counter() - started, flaky=self._has_worked):
                    raise
            else:
                self.failures += failures
                return result


def _run_baseline(site: Site, table: CommandTable, bench: CommandBench, commit: str) -> BaselineRuns:
    baseline, started = _Retrying(bench), time.perf_counter()
    baseline.retry(lambda _: bench.vet(commit, keeping=False))
    baseline.retry(lambda _: bench.copies.of(commit))
    vet_seconds = time.perf_counter() - started
    baseline.retry(lambda _: bench.vet(commit, keeping=True))
    if table.usd:
        return BaselineRuns(vet_seconds=vet_seconds)
    salt = secrets.randbits(62)
    samples = [baseline.measure(draw) for draw in more_draws(site, table, commit, [], salt)]
    seconds = median_seconds(samples)
    refuse_if_installed(site, bench.copies, commit, table.command, table.timeout or _timeout(seconds))
    if is_cheap(seconds, _cost(table)):
        samples = []  # that one was the warm-up
    while draws := more_draws(site, table, commit, samples, salt):
        samples += map(baseline.measure, draws)
    left, confirm_seconds = [path for path in bench.left if "__pycache__" not in path], None
    if table.confirm_command:  # a typo in it must not wait until the morning
        confirm_seconds = baseline.measure(Draw("best", commit, seed_for(salt)), confirming=True).seconds
    return BaselineRuns(list(map(asdict, samples)), bench.units, baseline.failures, vet_seconds, confirm_seconds, left)


def make_terms(site: Site, table: CommandTable, runs: BaselineRuns) -> CommandTerms:
    """Calibrate the referee on the baseline's samples. A paid command has none before the yes."""
    metric = table.metric or table.jmespath or ("metric" if table.regex else "wall time")
    if not runs.samples:
        relative = not isinstance(table.min_gain, float)
        return CommandTerms(rule=site.study.referee.rule, metric=metric, direction=table.direction, relative=relative)
    samples = [Sample(**sample) for sample in runs.samples]
    values, seconds = [sample.value for sample in samples], median_seconds(samples)
    unit = runs.units.get("", table.unit or ("s" if is_wall_time(table) else ""))
    unit_seconds = seconds_per_unit(table, unit)
    calibrated = partial(
        calibrate,
        values,
        seconds,
        direction=table.direction,
        min_gain=table.min_gain,
        cost=_cost(table),
        statistic=table.statistic,
        timed=unit_seconds is not None,
    )
    calibration = calibrated(rule=site.study.referee.rule)
    if calibration.rule == "sequential" and _only_time_counts(site.study):
        why = "proposals are free and only time is limited, so trying more of them beats proving each keep"
        calibration = replace(calibrated(rule="thrifty"), why=why)
    confirm_seconds, pairs = runs.confirm_seconds or seconds, pairs_needed(calibration)
    stress = 0 if table.usd else stress_runs(pairs, confirm_seconds)
    warm_up = ["confirm", "search", "ablation"] if calibration.rule in ("sequential", "margin") else ["confirm"]
    return CommandTerms(
        rule=calibration.rule,
        metric=metric,
        direction=calibration.direction,
        unit=unit,
        relative=calibration.relative,
        min_gain=calibration.min_gain,
        score=calibration.score,
        memory=calibration.memory,
        confirm_seconds=(2 * pairs + stress) * confirm_seconds + 2 * runs.vet_seconds,
        confirm_calls=2 * pairs if table.usd else 0,
        confirm_usd=2 * pairs * (table.usd or 0),
        calibration=asdict(calibration),
        cheap=calibration.cheap,
        samples=runs.samples,
        values=values,
        secondary={name: median(sample.metrics[name] for sample in samples) for name in table.secondary},
        baseline_failures=runs.failures,
        units=runs.units,
        unit_seconds=unit_seconds,
        seconds=seconds,
        timeout=table.timeout or _timeout(seconds),
        confirm_timeout=max(table.timeout or 0, _timeout(confirm_seconds) * (5 if table.usd else 1)),
        warm_up=warm_up if calibration.cheap and not table.usd else [],
    )


def _only_time_counts(study: Study) -> bool:
    free = bool(study.proposer) and all(table.kind == "search" for table in study.proposer)
    timed = not study.budget.experiments and bool(study.budget.minutes or study.budget.deadline)
    return study.referee.rule == "auto" and free and timed


def _timeout(seconds: float) -> float:
    return max(TIMEOUT_FLOOR, 2 * seconds)


def median_seconds(samples: Iterable[Sample]) -> float:
    return median(sample.seconds or 0.0 for sample in samples)


def _cost(table: CommandTable) -> str:
    return "dear" if table.usd and table.cost == "auto" else table.cost
