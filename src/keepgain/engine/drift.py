"""Warns when the owner changes the benchmark in mid-run. The run goes on measuring with the one that it began with."""

import posixpath
import re
import sys
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from keepgain.wording import some
from keepgain.workspace.git import SUBMODULE, GitError, blob_id
from keepgain.workspace.scope import within
from keepgain.workspace.shell import command_words
from keepgain.workspace.versions import uncommitted

if TYPE_CHECKING:
    from keepgain.engine.session import Session

_BENCHMARK_NAME = re.compile(r"bench|(^|[/_.-])perf([/_.-]|$)", re.IGNORECASE)
_PROSE = (".md", ".rst")
_MAX_SCRIPT = 200_000


class Drift:
    """The benchmark is the frozen files that the study or its scripts name, and those with a name such as `bench`."""

    def __init__(self, session: "Session") -> None:
        self._session, self._site = session, session.site
        self._head = session.state.baseline

    def check(self) -> None:
        """Warn of each file once."""
        state = self._session.state
        try:
            changed = {*self._committed(), *self._saved()}
        except (GitError, OSError):  # the owner may be in the middle of anything
            return
        if new := sorted(changed.difference(state.drifted)):
            self._session.ledger.note("drift", paths=new)
            end, begin = ("finish --abandon", "start") if state.takes_tries else ("stop", "run")
            print(
                f"Warning: The benchmark has changed in your files ({some(new, 3)}). This run goes on with the one "
                f"that it began with. To measure with the new one, run `keepgain {end}`, and then `keepgain {begin} "
                "--from-best`.",
                file=sys.stderr,
            )

    def _committed(self) -> list[str]:
        repo = self._site.repo
        head = None if repo.own else repo.resolve("HEAD")
        if head in (None, self._head):
            return []
        paths = [change.path for change in repo.changes(self._session.state.baseline, str(head))]
        self._head = str(head)
        return [path for path in paths if self._is_benchmark(path) and not within(path, self._included)]

    def _saved(self) -> list[str]:
        """The files that were written since the run began, and now differ from the baseline's."""
        site, state = self._site, self._session.state
        began = datetime.fromisoformat(state.started).timestamp()
        differing = []
        for path, blob in self._blobs.items():
            file = site.base / path
            if path not in state.drifted and file.is_file() and file.stat().st_mtime > began:
                differing += [path] if blob_id(file, like=blob) != blob else []
        if not differing or site.repo.own:
            return differing
        edited = set(uncommitted(site.repo))  # git knows of filters and line ends
        return [path for path in differing if path in edited or within(path, self._included)]

    @cached_property
    def _blobs(self) -> dict[str, str]:
        repo = self._site.repo
        entries = {repo.from_base(path): blob for path, (_, _, blob) in repo.entries(self._site.baseline).items()}
        return {path: blob for path, blob in entries.items() if self._is_benchmark(path)}

    def _is_benchmark(self, path: str) -> bool:
        site, stem = self._site, path.rpartition("/")[2].partition(".")[0]
        is_named = within(path, self._named) or (bool(site.study.hidden) and site.scope.hidden(path))
        looks_it = (stem in self._words_in_scripts or _BENCHMARK_NAME.search(path)) and not path.endswith(_PROSE)
        return bool(is_named or looks_it) and not site.scope.editable(path) and not within(path, self._own)

    @cached_property
    def _own(self) -> list[str]:
        site = self._site
        paths = (site.place.file, site.place.state_path, site.place.folder / ".keepgain")
        return [*map(site.relative, paths), *self._session.measure.own_files()]

    @cached_property
    def _included(self) -> list[str]:
        return [posixpath.normpath(path) for path in self._site.study.include]

    @cached_property
    def _named(self) -> set[str]:
        """What the measure's commands and `include` name, files and folders alike, and the files of the cases.

        The checks are left out: tests change on any live branch, and a promotion runs the new ones."""
        commands = filter(None, self._site.study.measure.commands())
        words = (word for command in commands for word in command_words(command))
        return {*map(posixpath.normpath, words), *self._included, *self._site.scope.private}

    @cached_property
    def _words_in_scripts(self) -> set[str]:
        """By these a script names its modules and its inputs."""
        site = self._site
        scripts = [path for path in self._named if site.files.get(path, SUBMODULE) != SUBMODULE]
        texts = (data[:_MAX_SCRIPT].decode(errors="replace") for _, data in site.repo.read_many(site.baseline, scripts))
        return {word for text in texts for word in re.findall(r"[\w-]{3,}", text)}
