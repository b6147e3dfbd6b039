"""The profile that needs no setting: the measure's command, under a profiler for the language of the editable files."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from keepgain.engine.profile.base import Profiler, Recording
from keepgain.engine.profile.native import GoPerf, Perf
from keepgain.engine.profile.node import V8
from keepgain.engine.profile.python import CProfile, PySpy
from keepgain.engine.profile.sources import Sources
from keepgain.engine.profile.table import Times
from keepgain.measures.command.baseline import seed_for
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
_SHORTEST_TO_SAMPLE = 0.3
_MINOR = 0.2
"""A language with a smaller share of the editable files is profiled only if the others show nothing."""
_LEGEND = (
    "Shares of the time in the editable code and what it calls, which is {inside:.0%} of {span} ({profiler}).\n"
    "`self` includes calls into libraries; `total` also includes calls to other rows."
)


def is_wanted(site: Site, *, outside: bool) -> bool:
    return bool(_languages(site, site.files)) and not _why_none(site, outside=outside)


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
    parts = []
    for language in [language for language, share in languages.items() if share >= _MINOR] or list(languages):
        profiler = _profilers(language, seconds)[0]
        problem = profiler.problem(lambda argv: _works(site, argv))
        parts.append(f"none of {NAMES[language]}: {problem}" if problem else f"by {profiler.name}")
    cut = _cut(site, seconds)
    when = f", once per best{f', of the first {cut} s' if cut else ''}" if parts[0].startswith("by ") else ""
    return [("Profile", "; ".join(dict.fromkeys([parts[0] + when, *(part for part in parts if part != parts[0])])))]


def profile(site: Site, state: RunState, commit: str, slot: Mapping[str, str]) -> str:
    """The tables for the brief, or a line that says why there is none."""
    seconds = state.read(CommandTerms).seconds
    cut = _cut(site, seconds)
    env = {**slot, "KEEPGAIN_SEED": str(seed_for(state.seed, "profile"))}
    tables: dict[str, str] = {}
    tried: set[type[Profiler]] = set()
    for language, share in _languages(site, site.repo.files(commit)).items():
        if tables and share < _MINOR:
            break
        for profiler in _profilers(language, seconds):
            if type(profiler) in tried or profiler.problem(lambda argv: _works(site, argv)):
                continue
            tried.add(type(profiler))
            if (times := _record(site, commit, profiler, env, seconds)) and times.inside:
                span = f"the command's first {cut} s" if cut else "the command's time"
                legend = _LEGEND.format(inside=times.inside / times.whole, span=span, profiler=profiler.name)
                tables[language] = f"{times.table()}\n{legend} {profiler.note}".rstrip()
                break
    if tried and not tables:
        return "No profile: the profiler saw the command spend no time in the editable code."
    return "\n\n".join(tables.values())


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


def _record(site: Site, commit: str, profiler: Profiler, env: dict[str, str], seconds: float) -> Times | None:
    """Build and run the version as a measurement would, in a copy that is then thrown away."""
    folder, copy = site.fresh_path("profile"), site.checkout()
    try:
        folder.mkdir()
        copy.load(commit)
        if not _run(site, copy, profiler, folder, env, seconds):
            return None
        sources = _sources(site, commit, [str(copy.cwd), str(copy.cwd.resolve()), str(site.base)])
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # the command may have spoiled the files
            return Times(profiler.read(folder), sources)
        return None
    finally:
        remove(folder)
        copy.close()


def _run(site: Site, copy: Checkout, profiler: Profiler, folder: Path, env: dict[str, str], seconds: float) -> bool:
    """Leave the profiler's files in `folder`. False if the build fails."""
    table, limit, cut = site.study.measure, site.study.brief.profile_timeout, _cut(site, seconds)
    assert isinstance(table, CommandTable)
    argv = [shell_for(table.command), "-c", table.command] if isinstance(table.command, str) else table.command
    usual = site.shell.sandbox.environment("candidate", site.base if copy.layout.mounted else copy.cwd)
    recording = Recording(argv, folder, cut or seconds, cut, usual | copy.layout.variables(copy.root, usual) | env)
    profiling = env | profiler.prepare(recording)
    run = partial(site.shell.run, cwd=copy.cwd, root=copy.root, writable=[folder])
    build = partial(run, timeout=table.build_timeout, env=profiling if profiler.rebuilds else env)
    warming = Warming(site)
    if table.build and not all(build(command).ok for command in [*warming.configure(copy), table.build]):
        return False
    for command in warming.compilers:
        build(command)
    warming.compile_python(copy)
    enough = cut * 1.1 + 3 if cut else 60 + 20 * seconds
    run(profiler.command(recording), env=profiling, timeout=limit if profiler.rebuilds else min(limit, enough))
    return True


def _sources(site: Site, commit: str, roots: list[str]) -> Sources:
    files = [path for path, mode in site.repo.files(commit).items() if mode != SUBMODULE]
    own = [path for path in files if language_of_file(path) and site.scope.editable(path)]
    manifests = [path for path in files if path.rpartition("/")[2] == "go.mod"]
    texts = {path: data.decode(errors="replace") for path, data in site.repo.read_many(commit, own + manifests)}
    modules = [name for path in manifests for name in re.findall(r'(?m)^module\s+"?([^\s"]+)', texts.pop(path))]
    return Sources(texts, files, roots, modules)
