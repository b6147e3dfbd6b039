"""Puts the files that a study names in `include` into its baseline, without a commit on the owner's branch."""

import os
from collections.abc import Mapping
from pathlib import Path

from keepgain.errors import InputError
from keepgain.study.schema import Study
from keepgain.wording import some
from keepgain.workspace.git import EXECUTABLE, SYMLINK, Repo, split
from keepgain.workspace.scope import within
from keepgain.workspace.versions import LITTER


def included(study: Study, base: Path) -> dict[str, Path]:
    """Each path in `include`, with where it lies."""
    found = {os.path.normpath(name): base / name for name in study.include}
    for name, source in found.items():
        if name == "." or name.startswith(("/", "..")) or ".git" in name.split("/"):
            raise InputError(f"`include` has {name!r}. Give a file or folder inside the project.")
        if not source.exists():
            raise InputError(f"`include` has {name!r}, but {source} does not exist. Put it back, or remove the entry.")
    return found


def files_in(repo: Repo, folder: Path) -> list[str]:
    """A folder's files, without those that tools leave about and those that a .gitignore inside it names."""
    skipped = (f"--exclude={name}" for name in LITTER)
    with repo.index() as env:
        listing = ("ls-files", "-z", "--others", "--exclude-per-directory=.gitignore", *skipped)
        paths = split(repo.in_copy(folder, Path(env["GIT_INDEX_FILE"]), *listing))
    return [path for path in paths if not path.endswith("/")]


def with_included(repo: Repo, commit: str, sources: Mapping[str, Path]) -> str:
    """A child of `commit` in which these paths hold what their sources hold; `commit` itself if they do already."""
    if not sources:
        return commit
    files: dict[str, Path] = {}
    for name, source in sources.items():
        files |= (
            {f"{name}/{path}": source / path for path in files_in(repo, source)} if source.is_dir() else {name: source}
        )
    entries: dict[str, tuple[str, str] | None] = {path: None for path in repo.files(commit) if within(path, sources)}
    entries |= {path: _stored(repo, file) for path, file in files.items()}
    tree = repo.edited(commit, entries)
    if tree == repo.tree(commit):
        return commit
    return repo.commit(tree, f"Add {some(list(sources))} for measuring", commit)


def _stored(repo: Repo, file: Path) -> tuple[str, str]:
    """Write a file to git's store. Returns its mode and blob."""
    if file.is_symlink():
        mode, data = SYMLINK, os.fsencode(file.readlink())
    else:
        mode, data = EXECUTABLE if file.stat().st_mode & 0o100 else "100644", file.read_bytes()
    return mode, repo.text("hash-object", "-w", "--stdin", data=data)
