"""The profile that needs no setting: the measure's command, under a profiler for the language of the editable files."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from keepgain.engine.profile.base import Profiler, Recording
from keepgain.engine.profile.native import GoPerf, Perf
from keepgain.engine.profile.node import V8
from keepgain.engine.profile.python import CProfile, PySpy
from keepgain.engine.profile.sources import Sources
from keepgain.engine.profile.table import Times
from keepgain.measures.base import Failure
from keepgain.measures.command.baseline import seed_for
from keepgain.measures.copies import Copies
from keepgain.measures.warming import Warming
from keepgain.project.languages import NAMES, Language, language_of_file
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import command_text
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.git import SUBMODULE
from keepgain.workspace.scratch import remove
from keepgain.workspace.scripts import shell_for
from keepgain.workspace.site import Site

LONGEST = 60
"""A command that takes longer is profiled for only this many seconds."""
_SHORTEST_TO_SAMPLE, _LONGEST_TO_REPEAT = 0.3, 10.0
_SLOW_EVERY = 5
"""A command that is too long to repeat is profiled only after each so many experiments, and not after each keep."""
_SECONDS_TO_REPEAT = 4.0
_MINOR = 0.2
"""A language with a smaller share of the editable files is profiled only if the others show nothing."""
_LEGEND = (
    "Shares of the time in the editable code and what it calls, which is {inside} of {span} ({profiler}).\n"
    "`self` includes calls into libraries; `total` also includes calls to other rows."
)


def is_wanted(site: Site, *, outside: bool) -> bool:
    return not _why_none(site, outside=outside) and bool(_languages(site, site.files))


def is_due(state: RunState) -> bool:
    """Whether a new best is worth another run of the command now."""
    return state.read(CommandTerms).seconds <= _LONGEST_TO_REPEAT or len(state.experiments) % _SLOW_EVERY == 0


def profile_rows(site: Site, seconds: float, *, outside: bool) -> list[tuple[str, str]]:
    """The plan's row: how the best will be profiled, or what stands in the way."""
    command, languages = site.study.brief.profile, _languages(site, site.files)
    if command:
        return [("Profile", f"`{command_text(command)}`, once per best")]
    if command is False or not isinstance(site.study.measure, CommandTable):
        return []
    if not languages:
        return [
            ("Profile", "none: no editable file is Python, Node, Rust, Go or C. Name a profiler in `brief.profile`")
        ]
    if reason := _why_none(site, outside=outside):
        return [("Profile", f"none: {reason}")]
    names, missing = [], []
    for language in [language for language, share in languages.items() if share >= _MINOR] or list(languages):
        problems = {one.name: one.problem(partial(_works, site)) for one in _profilers(language, seconds)}
        if working := [name for name, problem in problems.items() if not problem]:
            names.append(working[0])
        else:
            missing.append(f"none of {NAMES[language]}: {next(iter(problems.values()))}")
    span = f", of the command's first {cut} s" if (cut := _cut(site, seconds)) else ""
    when = "once per best" if seconds <= _LONGEST_TO_REPEAT else f"at most once in {_SLOW_EVERY} experiments"
    taken = [f"by {' and '.join(dict.fromkeys(names))}, {when}{span}"] if names else []
    return [("Profile", "; ".join(taken + missing))]


class Profiling:
    """Profiles versions as a bench would measure them. `copies` and `slot` are that bench's."""

    def __init__(self, site: Site, state: RunState, copies: Copies, slot: Mapping[str, str]) -> None:
        assert isinstance(site.study.measure, CommandTable)
        self._site, self._table, self._copies = site, site.study.measure, copies
        self._seconds = state.read(CommandTerms).seconds
        self._cut = _cut(site, self._seconds)
        self._env = {**slot, "KEEPGAIN_SEED": str(seed_for(state.seed, "profile"))}

    def tables(self, commit: str) -> str:
        """One table for each language in which the command spends time. Empty if no profiler saw any."""
        site, tables, tried = self._site, list[str](), set[type[Profiler]]()
        for language, share in _languages(site, site.repo.files(commit)).items():
            if tables and share < _MINOR:
                break
            for profiler in _profilers(language, self._seconds):
                if type(profiler) in tried or profiler.problem(partial(_works, site)):
                    continue
                tried.add(type(profiler))
                times = self._sampled(commit, profiler)
                if times and times.inside:
                    share_text = f"{times.inside / times.whole:.0%}" if times.inside > times.whole / 100 else "under 1%"
                    span = f"the command's first {self._cut} s" if self._cut else "the command's time"
                    legend = _LEGEND.format(inside=share_text, span=span, profiler=profiler.name)
                    tables.append(f"{times.table()}\n{legend} {profiler.note}".rstrip())
                if times and (times.inside or (times.whole and self._seconds > _LONGEST_TO_REPEAT)):
                    break
        return "\n\n".join(tables)

    def _sampled(self, commit: str, profiler: Profiler) -> Times | None:
        """Record the command, and a short one again until there are enough samples to rank its functions."""
        deadline = time.monotonic() + _SECONDS_TO_REPEAT - self._seconds
        times = self._record(commit, profiler)
        while times and 0 < times.inside < profiler.enough and time.monotonic() < deadline:
            if not (more := self._record(commit, profiler)):
                break
            times.add(more)
        return times

    def _record(self, commit: str, profiler: Profiler) -> Times | None:
        site, folder = self._site, self._site.fresh_path("profile")
        with ExitStack() as cleanup, suppress(Failure):
            folder.mkdir()
            cleanup.callback(remove, folder)
            if profiler.rebuilds:
                copy = cleanup.enter_context(closing(site.checkout()))
                copy.load(commit)
            else:
                copy = self._copies.of(commit)
                cleanup.callback(copy.restore)
            self._run(copy, profiler, folder)
            sources = _sources(site, commit, [str(copy.cwd), str(copy.cwd.resolve()), str(site.base)])
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # the command may spoil the files
                return Times(profiler.read(folder), sources)
        return None

    def _run(self, copy: Checkout, profiler: Profiler, folder: Path) -> None:
        """Leave the profiler's files in `folder`."""
        site, table, cut = self._site, self._table, self._cut
        argv = [shell_for(table.command), "-c", table.command] if isinstance(table.command, str) else table.command
        usual = site.shell.sandbox.environment("candidate", site.base if copy.layout.mounted else copy.cwd)
        usual |= copy.layout.variables(copy.root, usual) | self._env
        recording = Recording(argv, folder, cut or self._seconds, cut, usual)
        env = self._env | profiler.prepare(recording)
        run = partial(site.shell.run, cwd=copy.cwd, root=copy.root, env=env, writable=[folder])
        timeout = site.study.brief.profile_timeout
        if profiler.rebuilds:
            warming = Warming(site)
            for command in filter(None, [*warming.configure(copy), table.build, *warming.compilers]):
                run(command, timeout=table.build_timeout)
        else:
            timeout = min(timeout, cut * 1.1 + 3 if cut else 60 + 20 * self._seconds)
        run(profiler.command(recording), timeout=timeout)


def _why_none(site: Site, *, outside: bool) -> str | None:
    study = site.study
    if not isinstance(study.measure, CommandTable):
        return "the measure is no command"
    if study.measure.usd:
        return "each run of the command is paid for. Name a free one in `brief.profile`"
    if study.parallel.ray:
        return "the command runs on other machines. Name one for this machine in `brief.profile`"
    if not outside and study.proposer and all(table.kind == "search" for table in study.proposer):
        return "a search reads no brief"
    return None


def _languages(site: Site, paths: Iterable[str]) -> dict[Language, float]:
    """Each language's share of the editable source files, the largest first."""
    counts = Counter(language for path in paths if (language := language_of_file(path)) and site.scope.editable(path))
    return {language: count / counts.total() for language, count in counts.most_common()}


def _profilers(language: Language, seconds: float) -> list[Profiler]:
    """The first of them that sees the project's code is used."""
    if language == "python":
        return [PySpy(), CProfile()] if seconds >= _SHORTEST_TO_SAMPLE else [CProfile(), PySpy()]
    return [V8() if language == "node" else GoPerf() if language == "go" else Perf()]


def _cut(site: Site, seconds: float) -> int | None:
    longest = max(1, int(min(LONGEST, site.study.brief.profile_timeout / 2)))
    return longest if seconds > longest else None


def _works(site: Site, argv: list[str]) -> bool:
    folder = site.fresh_path("probe")
    folder.mkdir()
    try:
        return site.shell.run(argv, folder, timeout=30).ok
    finally:
        remove(folder)


def _sources(site: Site, commit: str, roots: list[str]) -> Sources:
    files = [path for path, mode in site.repo.files(commit).items() if mode != SUBMODULE]
    own = [path for path in files if language_of_file(path) and site.scope.editable(path)]
    manifests = [path for path in files if path.rpartition("/")[2] == "go.mod"]
    texts = {path: data.decode(errors="replace") for path, data in site.repo.read_many(commit, own + manifests)}
    modules = [name for path in manifests for name in re.findall(r'(?m)^module\s+"?([^\s"]+)', texts.pop(path))]
    return Sources(texts, files, roots, modules)
