"""The submodules of a version, each at the commit that the version records."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from keepgain.store.files import sha256
from keepgain.workspace.git import SUBMODULE, Repo, blob_id, split
from keepgain.workspace.versions import find_repo


@dataclass(frozen=True)
class Submodule:
    path: str
    """From the top of the outermost repository."""
    commit: str
    repo: Repo

    def index(self, root: Path) -> Path:
        """Its index for the copy at `root`."""
        return root.with_name(f"index-{sha256(self.path)[:12]}")

    def git(self, root: Path, *arguments: str) -> bytes:
        """Run git on its files in the copy at `root`."""
        return self.repo.in_copy(root / self.path, self.index(root), *arguments)

    def in_place(self, root: Path) -> bool:
        """Whether its folder in the copy at `root` is still there, and no link that leads elsewhere."""
        folder = root / self.path
        return os.path.isdir(folder) and folder.resolve() == root.resolve() / self.path  # noqa: PTH112

    def modified(self, root: Path) -> list[str]:
        """Its files that were changed in the copy at `root`."""
        if not self.in_place(root):
            return [self.path]
        paths = []
        for entry in split(self.git(root, "ls-files", "-z", "--modified", "--stage")):
            about, _, name = entry.partition("\t")
            mode, blob, _ = about.split()
            # git also lists untouched files whose line ends it would normalise.
            if mode != SUBMODULE and blob_id(root / self.path / name, like=blob) != blob:
                paths.append(f"{self.path}/{name}")
        return paths


@dataclass
class Submodules:
    present: list[Submodule] = field(default_factory=list)
    """Each comes before those inside it."""
    missing: list[str] = field(default_factory=list)
    """The paths of those whose recorded commit the owner has not fetched."""


def find_submodules(repo: Repo, commit: str, skip: Collection[str]) -> Submodules:
    """The submodules of `commit`, nested ones too, but for the paths in `skip`."""
    found = Submodules()

    def search(parent: Repo, version: str, folder: str) -> None:
        for name, (mode, _, recorded) in parent.entries(version, "-d").items():
            path = folder + name
            if mode != SUBMODULE or path in skip:
                continue
            # A Ray worker's store holds the submodules' commits itself.
            inner = repo if repo.own else _initialised(repo.top / path)
            if inner and inner.resolve(f"{recorded}^{{commit}}"):
                found.present.append(Submodule(path, recorded, Repo(inner.git_dir, repo.top / path)))
                search(inner, recorded, f"{path}/")
            elif not repo.own and _wanted(parent, version, name):
                found.missing.append(path)

    search(repo, commit, "")
    return found


def _initialised(folder: Path) -> Repo | None:
    return find_repo(folder) if (folder / ".git").exists() else None


def _wanted(repo: Repo, commit: str, path: str) -> bool:
    """Whether `git submodule update --init` would fetch it."""
    gitmodules = ("config", f"--blob={commit}:.gitmodules")
    for entry in split(repo.git(*gitmodules, "-z", "--get-regexp", r"^submodule\..*\.path$", check=False)):
        key, _, value = entry.partition("\n")
        if value == path:
            update = key.removesuffix("path") + "update"
            return (repo.text("config", update, check=False) or repo.text(*gitmodules, update, check=False)) != "none"
    return False
