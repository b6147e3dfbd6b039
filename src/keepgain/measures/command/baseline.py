"""Measures a command's baseline."""

import platform
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, islice
from statistics import median
from typing import TypeVar

from keepgain.errors import InputError
from keepgain.measures.base import Failure, tries_for
from keepgain.measures.command import variation
from keepgain.measures.command.bench import CommandBench
from keepgain.measures.command.diagnosis import baseline_error
from keepgain.measures.command.installed import refuse_if_installed
from keepgain.referee.builds import Builds
from keepgain.referee.calibration import baseline_seed, is_cheap, more_baseline
from keepgain.store.files import Json, canonical, read_json, sha256, write_json
from keepgain.store.records import Draw, Sample
from keepgain.store.terms import CommandTerms, Record
from keepgain.study.command import CommandTable
from keepgain.workspace.site import Site

T = TypeVar("T")
TIMEOUT_FLOOR = 10.0
_CACHE_FORMAT = 4
FRESH_SECONDS = 12 * 3600
"""How long the samples of `check` stay good for a run."""


@dataclass(frozen=True)
class BaselineRuns(Record):
    """What running the baseline showed. `check` saves it for the next run."""

    samples: list[Json] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    failures: int = 0
    failure: str = ""
    """What went wrong in the last of those."""
    bad_seed: int | None = None
    """A seed on which the command failed twice, and which was replaced."""
    vet_seconds: float = 0.0
    """How long the quick checks and the build took."""
    confirm_seconds: float | None = None
    """How long `confirm_command` took."""
    left: list[str] = field(default_factory=list)
    """The files that the command left in its copy."""
    builds: Json = field(default_factory=dict)
    """The referee's `Builds`."""
    output_warnings: list[str] = field(default_factory=list)
    """About the `same_output` checks."""
    output_seconds: float = 0.0
    """How long those take on one seed."""


def seed_for(*parts: object) -> int:
    return int(sha256(canonical(parts))[:8], 16) >> 1


def build_for(*parts: object) -> int:
    """The name of a new build, for a draw's `repeat`."""
    return seed_for(*parts, "build") + 1


def more_draws(
    site: Site, table: CommandTable, commit: str, samples: Sequence[Sample], salt: int, builds: Builds
) -> list[Draw]:
    """The baseline's next draws; none when it has enough."""
    if not samples:
        return [Draw("best", commit, seed_for(salt, "baseline", 0))]
    seconds = median_seconds(samples) + builds.seconds_per_measurement
    rule, cost = site.study.referee.rule, cost_of(table)
    count = more_baseline([sample.value for sample in samples], seconds, rule=rule, cost=cost)
    draws = []
    for index in range(len(samples), len(samples) + count):
        seed = seed_for(salt, "baseline", baseline_seed(index, seconds, rule=rule, cost=cost))
        draws.append(Draw("best", commit, seed, repeat=build_for(salt, index) if builds.per_measurement else 0))
    return draws


def measure_baseline(site: Site, table: CommandTable, commit: str) -> BaselineRuns:
    """Run the checks and take the samples, or reuse what `check` found. A paid command is not run."""
    judged_by = site.study.model_dump(mode="json", include={"measure", "checks", "referee", "env", "sandbox", "link"})
    key = sha256(canonical([site.repo.tree(commit), judged_by, site.study.editable, platform.node(), _linked(site)]))
    try:
        cached = read_json(site.baseline_cache)
        if (cached["v"], cached["key"]) == (_CACHE_FORMAT, key) and time.time() - cached["time"] < FRESH_SECONDS:
            return BaselineRuns.parse(cached)
    except (InputError, KeyError):
        pass
    slot = next(iter(site.study.parallel.slots), {})
    bench, twin = (CommandBench(site, table, CommandTerms(), slot) for _ in range(2))
    with closing(bench), closing(twin):
        try:
            runs = _run_baseline(site, table, bench, twin, commit)
        except Failure as failure:
            raise baseline_error(site, table, bench.copies, commit, failure) from None
    write_json(site.baseline_cache, runs.stored() | {"v": _CACHE_FORMAT, "key": key, "time": time.time()})
    return runs


def _linked(site: Site) -> list[int]:
    """When linked data last changed, as far as a quick look tells."""
    paths = (path for target in site.links.values() for path in chain([target], islice(target.rglob("*"), 2000)))
    return [path.lstat().st_mtime_ns for path in paths if not path.is_dir() and path.suffix != ".pyc"]


class _Retrying:
    """Runs the baseline's checks and measurements, and tries again what fails."""

    def __init__(self, bench: CommandBench) -> None:
        self.bench = bench
        self.failures, self.failure = 0, ""
        self.bad_seeds: list[int] = []
        self._has_worked = False

    def measure(self, draw: Draw, *, confirming: bool = False) -> Sample:
        """Take one sample. A seed that fails twice is given up, for both halves of its pair."""

        def attempt(failures: int) -> Sample:
            seed = draw.seed
            while seed in self.bad_seeds:
                seed = seed_for(seed)
            try:
                return self.bench.measure(replace(draw, seed=seed), confirming=confirming)
            except Failure:
                if failures:
                    self.bad_seeds.append(seed)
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
                failures, self.failure = failures + 1, failure.summary or failure.reason
                if failure.final or failures >= tries_for(time.perf_counter() - started, flaky=self._has_worked):
                    raise
            else:
                self.failures += failures
                return result


def _run_baseline(
    site: Site, table: CommandTable, bench: CommandBench, twin: CommandBench, commit: str
) -> BaselineRuns:
    """`twin` holds a second build of the same version."""
    baseline, started = _Retrying(bench), time.perf_counter()
    baseline.retry(lambda _: bench.vet(commit, keeping=False))
    baseline.retry(lambda _: bench.copies.of(commit))
    vet_seconds = time.perf_counter() - started
    baseline.retry(lambda _: bench.vet(commit, keeping=True))
    warnings = bench.checks.try_out(commit)
    builds = Builds()
    if table.build:
        builds = baseline.retry(lambda _: variation.compare_bytes(bench.copies, twin.copies, commit))
    if table.usd:
        return BaselineRuns(vet_seconds=vet_seconds, builds=asdict(builds), output_warnings=warnings)
    salt = secrets.randbits(62)
    samples = [baseline.measure(draw) for draw in more_draws(site, table, commit, [], salt, builds)]
    seconds = median_seconds(samples)
    refuse_if_installed(site, bench.copies, commit, table.command, table.timeout or timeout_for(seconds))
    cheap = is_cheap(seconds, cost_of(table))
    if variation.is_worth_testing(builds, seconds, cheap=cheap):
        builds = _compare_builds((baseline, _Retrying(twin)), commit, builds, seconds, salt)
    if is_cheap(seconds + builds.seconds_per_measurement, cost_of(table)):
        samples = []  # that one was the warm-up
    while draws := more_draws(site, table, commit, samples, salt, builds):
        samples += map(baseline.measure, draws)
    left, confirm_seconds = [path for path in bench.left if "__pycache__" not in path], None
    if table.confirm_command:  # a typo in it must not wait until the morning
        confirm_seconds = baseline.measure(Draw("best", commit, seed_for(salt)), confirming=True).seconds
    return BaselineRuns(
        samples=list(map(asdict, samples)),
        units=bench.reader.units,
        failures=baseline.failures,
        failure=baseline.failure,
        bad_seed=next(iter(baseline.bad_seeds), None),
        vet_seconds=vet_seconds,
        confirm_seconds=confirm_seconds,
        left=left,
        builds=asdict(builds),
        output_warnings=warnings,
        output_seconds=bench.checks.seconds_per_seed,
    )


def _compare_builds(both: Sequence[_Retrying], commit: str, builds: Builds, seconds: float, salt: int) -> Builds:
    first, twin = both
    twin.bench.reader = first.bench.reader  # the same units, and the same suite

    def measure(which: int, pair: int) -> float:
        return both[which].measure(Draw("best", commit, seed_for(salt, "builds", pair))).value

    def rebuild(which: int) -> None:
        both[which].retry(lambda _: both[which].bench.copies.rebuild(commit))

    return variation.compare_values(builds, seconds, measure, rebuild)


def timeout_for(seconds: float) -> float:
    return max(TIMEOUT_FLOOR, 2 * seconds)


def median_seconds(samples: Iterable[Sample]) -> float:
    return median(sample.seconds or 0.0 for sample in samples)


def cost_of(table: CommandTable) -> str:
    return "dear" if table.usd and table.cost == "auto" else table.cost
