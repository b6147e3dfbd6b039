"""Go's build cache for one copy. It starts from the baseline's, and only a version's build may add to it."""

import os
import shutil
import time
from pathlib import Path

from keepgain.workspace.scratch import remove
from keepgain.workspace.seal import Seal

NAME = "go-build"
"""The cache's folder, beside the copy's root."""
_FRESH_SECONDS = 5 * 86400
"""As long as Go itself keeps an unused entry."""


def files_in(folder: Path) -> set[str]:
    return {os.path.relpath(Path(inner, name), folder) for inner, _, names in os.walk(folder) for name in names}


def copy_files(source: Path, target: Path, names: set[str]) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        draft = target / f"{name}.{os.getpid()}-{id(names)}"  # another copy may be reading the folder
        try:
            if not (source / name).is_symlink() and (source / name).is_file():
                shutil.copy(source / name, draft)
                draft.replace(target / name)
        except FileNotFoundError:
            continue


class GoCache:
    def __init__(self, folder: Path, baselines: Path) -> None:
        """`baselines` is the baseline's cache, which outlasts the process."""
        self._folder, self._spare, self._baselines = folder / NAME, folder / f"{NAME}-spare", baselines
        if baselines.exists() and baselines.stat().st_mtime < time.time() - _FRESH_SECONDS:
            remove(baselines)
        self._folder.mkdir()
        self._seal = Seal(self._folder)

    def reset(self) -> None:
        """Hold the baseline's entries, and no others."""
        self.restore()
        for name in files_in(self._spare):
            remove(self._folder / name)
        remove(self._spare)
        copy_files(self._baselines, self._folder, files_in(self._baselines) - files_in(self._folder))
        self._accept()

    def keep_build(self, *, of_baseline: bool) -> None:
        """Accept what a build added."""
        new, altered = self._seal.look()
        added = set(self._seal.files([*new, *altered]))
        copy_files(self._folder, self._baselines if of_baseline else self._spare, added)
        self._seal.settle()

    def restore(self) -> None:
        """Undo what a command did."""
        new, altered = self._seal.look()
        for name in [*new, *altered]:
            remove(self._folder / name)
        for source in (self._baselines, self._spare):
            inner = {f"{name}/{file}" for name in altered for file in files_in(source / name)}
            copy_files(source, self._folder, {*altered, *inner})
        if new or altered:
            self._accept()

    def close(self) -> None:
        self._seal.close()

    def _accept(self) -> None:
        self._seal.look()
        self._seal.settle()
