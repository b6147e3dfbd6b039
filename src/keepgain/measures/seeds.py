"""Finds the build from which a version's can start."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from keepgain.store.files import canonical, sha256
from keepgain.study.base import Command
from keepgain.workspace.builds import PROJECT_FILES, Seed, build_folders
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.scratch import remove
from keepgain.workspace.scripts import all_words
from keepgain.workspace.seal import Seal
from keepgain.workspace.site import Site

_MOST_SAVED = 3


class Seeds:
    """In the sandbox all copies share one path, so a candidate starts from the build of the version that it edits.

    Elsewhere a build folder names its own copy's path, so a version starts from whatever that copy held last.
    """

    def __init__(self, site: Site, build: Command | None, variables: Mapping[str, str]) -> None:
        self._site, self._build = site, build
        self._saved = site.scratch / "builds" / sha256(canonical([build, dict(variables)]))[:12]

    @cached_property
    def possible(self) -> bool:
        site = self._site
        return not site.surroundings.as_begun and any(path.endswith(PROJECT_FILES) for path in site.files)

    def parent(self, commit: str) -> str | None:
        """The version that should be built first, for this one to start from."""
        if commit == self._site.baseline or not self.possible or not self._site.surroundings.mounts_copies:
            return None
        return None if (self._saved / commit).exists() else self._site.repo.resolve(f"{commit}^")

    def find(self, commit: str, parent: str | None, copy: Checkout, others: Iterable[Checkout]) -> Seed | None:
        """The build from which `copy` should start that of `commit`."""
        if not self.possible:
            return None
        if not copy.layout.mounted:
            seed = copy.seed()
        else:
            held = next((other for other in others if parent and other.commit == parent), None)
            seed = held.seed() if held else self._read(commit)
        scripts = [word.removeprefix("./") for word in all_words(self._build or "", self._site.base)]
        return seed if seed and seed.suits(self._site.repo.changes(seed.commit, commit), scripts) else None

    def save(self, copy: Checkout) -> None:
        """Take the files of a copy that is about to be closed, for the run that follows a plan, or the next `try`."""
        if copy.layout.mounted and (seed := copy.seed()):
            self._saved.mkdir(parents=True, exist_ok=True)
            remove(self._saved / seed.commit)
            copy.root.rename(self._saved / seed.commit).touch()
            for old in sorted(self._saved.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-_MOST_SAVED]:
                remove(old)

    def _read(self, commit: str) -> Seed | None:
        root: Path = self._saved / commit
        if not root.exists():
            return None
        (seal := Seal(root)).close()
        seal.look()
        entries, tree = seal.entries(), self._site.surroundings.tree
        return Seed(commit, root, entries, build_folders({path for path in entries if not tree.holds(path)}))
