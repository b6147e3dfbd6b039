"""A scratch copy in which a version is built and measured, and which is put back as it was after each command."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from keepgain.workspace.arrivals import Arrivals
from keepgain.workspace.builds import Origins, Seed, build_folders, rewritten_by_cargo
from keepgain.workspace.bytecode import drop_stale
from keepgain.workspace.git import Repo, split
from keepgain.workspace.gitfolder import add_history
from keepgain.workspace.gocache import GoCache
from keepgain.workspace.layout import Layout
from keepgain.workspace.scope import within
from keepgain.workspace.scratch import remove
from keepgain.workspace.seal import Seal
from keepgain.workspace.submodules import Submodule

_GIT_FOLDER = re.compile(r"(.*/)?\.git(?=/|$)")


def reopen(folder: Path) -> None:
    """Undo a command's `chmod` of the folder that it was given."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK) and folder.is_dir() and not folder.is_symlink():
        folder.chmod(0o755)


@dataclass(frozen=True)
class Touched:
    altered: Sequence[str] = ()
    """The paths that were changed or removed."""
    arrived: Sequence[str] = ()
    """Those that were made, or moved into place. A folder's has a closing slash."""


class Checkout:
    def __init__(
        self,
        repo: Repo,
        folder: Path,
        layout: Layout,
        omit: Sequence[str] = (),
        submodules: Sequence[Submodule] = (),
    ) -> None:
        self._repo, self._folder, self.layout, self._omit = repo, folder, layout, omit
        self._submodules = submodules
        self.root = folder / "copy"
        self.cwd = self.root / repo.prefix
        """Where commands run: the study's base in this copy."""
        self.commit: str | None = None
        """The version that it holds, built; None when it needs loading."""
        self.left: list[str] = []
        """What the last command left behind, and `restore` removed."""
        self.built: list[str] = []
        """What the build made: files, and of new folders only themselves."""
        self.rewritten: list[str] = []
        """The version's own files that the build changed."""
        self.seeded = False
        """Whether the build began from another version's."""
        self.touched = Touched()
        """What the last command or build did, whether or not it lasted."""
        self.uncompiled: set[str] = set()
        """The Python sources that have no bytecode yet."""
        self._volatile: set[str] = set()
        self._origins: Origins = {}
        self._used_git: set[str] = set()
        """The .git folders that the build wrote to, as `git describe --dirty` does."""
        self._begin()

    def load(self, commit: str, seed: Seed | None = None) -> None:
        """Hold exactly this version, with the build folders of `seed` and nothing else of an earlier build."""
        self.restore()
        with self._spoiled_by_errors():
            if self._spoiled:
                seed = None if seed and seed.root == self.root else seed
                self.close()
                self._begin()
            origins = seed.plant(self.root, self._seal.entries(self.built), self._origins) if seed else {}
            for path in [*self._used_git, *([] if seed else self.built)]:
                remove(self.root / path)
            tree = self._repo.edited(commit, dict.fromkeys(self._omit)) if self._omit else commit
            self._git("read-tree", "--reset", "-u", tree)
            for submodule in self._submodules:
                submodule.git(self.root, "read-tree", "--reset", "-u", submodule.commit)
            self.cwd.mkdir(parents=True, exist_ok=True)
            self.layout.place(self.root)
            self.built = sorted(path for path in origins if posixpath.dirname(path) not in origins)
            self.seeded = seed is not None
            self._drop_stale_bytecode()
            if seed:
                self._date_sources(seed, commit)
            now = self._seal.entries(self.built)
            self._origins = {path: (now[path], origin) for path, origin in origins.items() if path in now}
            if not self._omit:  # with history in reach, what was left out could be read
                add_history(self.root, self._repo, commit, self._folder / "index", self.layout, self.layout.names)
                for inner in self._submodules:
                    add_history(self.root / inner.path, inner.repo, inner.commit, inner.index(self.root), self.layout)
            if self._go:
                self._go.reset()
            self.commit = commit
            self._accept()

    def keep_build(self, *, of_baseline: bool = False) -> list[str]:
        """Accept what a build left, but for bytecode. Gives the version's own files that the build changed."""
        with self._spoiled_by_errors():
            reopen(self.root)
            new, altered = self._seal.look()
            self.touched = Touched(
                [path for path in altered if "__pycache__" not in path],
                [path for path in self._arrived(new) if "__pycache__" not in path],
            )
            seeded = set(self.built)
            self.built += [path for path in new if not within(path, seeded)]
            outside = [path for path in altered if not within(path, seeded)]
            changed = self._changed(outside) if outside else []
            self.rewritten = list(map(self._repo.in_tree, changed))
            self._spoiled = bool(changed) or any(within(path, self.layout.shared) for path in outside)
            self._used_git = {found[0] for path in outside if (found := _GIT_FOLDER.match(path))}
            made = self._seal.entries(self.built)
            folders = build_folders(made)
            self._volatile |= rewritten_by_cargo(made)
            self.uncompiled |= drop_stale(self.root, (path for path in new + altered if not within(path, folders)))
            self.uncompiled |= {path for path in made if path.endswith(".py") and not within(path, folders)}
            if self._go:
                self._go.keep_build(of_baseline=of_baseline)
            self._accept()
            self._spoiled |= bool(self._seal.blind)
        return changed

    def keep_bytecode(self) -> None:
        """Accept the bytecode that `uncompiled` has been given."""
        self.uncompiled = set()
        with self._spoiled_by_errors():
            self._accept()

    def seed(self) -> Seed | None:
        """Its build, for another to start from. None if it has no build folder, or is not as git would have it."""
        if self.commit is None or self._spoiled or not (folders := build_folders(self._seal.entries(self.built))):
            return None
        return Seed(self.commit, self.root, self._seal.entries(), folders, self._origins)

    def restore(self, *, thorough: bool = False) -> list[str]:
        """Undo what a command did. Gives the version's own files that it changed."""
        self.touched = Touched()
        if self.commit is None:
            return []
        with self._spoiled_by_errors():
            reopen(self.root)
            self.left, altered = self._seal.look(thorough=thorough)
            self.touched = Touched(altered, self._arrived(self.left))
            for path in self.left:
                remove(self.root / path)
            changed = self._changed(altered) if altered else []
            for path in altered:
                if path in self._volatile and (spare := self._folder / "spare" / path).is_file():
                    remove(self.root / path)
                    shutil.copy2(spare, self.root / path)
                else:
                    # The next load starts afresh, and keeps a spare of this file, so that it need not do so again.
                    self._volatile.add(path)
                    self.discard()
            if self.left or altered:
                self._seal.look()
                self._seal.settle()
                self._arrivals.take()
            if self._go:
                self._go.restore()
            if self._seal.blind:  # the build left a folder in which one command could leave something for the next
                self.discard()
            return changed

    def discard(self) -> None:
        """Hold no version, so that the next load starts from nothing."""
        self.commit, self._spoiled = None, True

    def close(self) -> None:
        self._seal.close()
        self._arrivals.close()
        if self._go:
            self._go.close()
        remove(self._folder)

    def _begin(self) -> None:
        """Start with an empty folder."""
        self.root.mkdir(parents=True)
        self._seal, self._arrivals, self._spoiled = Seal(self.root), Arrivals(self.root), False
        self._go = GoCache(self._folder, self.layout.go_cache) if self.layout.go_cache else None
        self.built, self.uncompiled, self._origins, self._used_git = [], set(), {}, set()

    def _date_sources(self, seed: Seed, commit: str) -> None:
        """Make just the files in which this version differs from the seed's newer than its build."""
        edited = {self._repo.in_tree(change.path) for change in self._repo.changes(seed.commit, commit)}
        others = {*self.built, *self.layout.names}
        entries = self._seal.entries().items()
        sources = {path: found for path, found in entries if not within(path, others) and not _is_tools(path)}
        seed.date_sources(self.root, sources, edited)
        self._git("update-index", "-q", "--refresh", check=False)  # or git would write those files again
        self._drop_stale_bytecode()

    def _drop_stale_bytecode(self) -> None:
        new, altered = self._seal.look()
        others = {*self.built, *self.layout.shared}
        new, altered = ([path for path in paths if not within(path, others)] for paths in (new, altered))
        self.uncompiled |= drop_stale(self.root, altered)
        sources = (path for path in self._seal.files(new + altered) if path.endswith(".py"))
        self.uncompiled.update(path for path in sources if not within(path, others))
        self._seal.look()

    def _arrived(self, new: list[str]) -> list[str]:
        built = set(self.built)
        lasting = [path + "/" * os.path.isdir(self.root / path) for path in new if not within(path, built)]  # noqa: PTH112
        return list(dict.fromkeys([*self._arrivals.take(), *lasting]))

    @contextmanager
    def _spoiled_by_errors(self) -> Iterator[None]:
        """After an error, such as a full disk, mark the copy as holding no version, so the next load starts afresh."""
        try:
            yield
        except BaseException:
            self.discard()
            raise

    def _accept(self) -> None:
        remove(self._folder / "spare")
        for path in self._volatile:
            source = self.root / path
            if os.path.isfile(source) and not source.is_symlink():  # noqa: PTH113
                (spare := self._folder / "spare" / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, spare)
        self._seal.look()
        self._seal.settle()
        others = {*self.built, ".git"}
        self._arrivals.watch(folder for folder in self._seal.folders() if not within(folder.rstrip("/"), others))

    def _changed(self, altered: list[str]) -> list[str]:
        """The version's files among `altered`. git alone would add those whose line ends it would normalise."""
        modified = split(self._git("ls-files", "-z", "--modified"))
        modified += [path for submodule in self._submodules for path in submodule.modified(self.root)]
        paths = [
            self._repo.from_base(path)
            for path in modified
            if within(path, altered) and not within(path, self.layout.names)
        ]
        return list(dict.fromkeys(paths))

    def _git(self, *arguments: str, check: bool = True) -> bytes:
        return self._repo.in_copy(self.root, self._folder / "index", *arguments, check=check)


def _is_tools(path: str) -> bool:
    return not {".git", "__pycache__"}.isdisjoint(path.split("/"))
