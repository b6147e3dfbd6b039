"""The copy that a proposer edits. It holds no hidden path, case file or state, and its git knows only this version."""

import os
import shutil
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from keepgain.store.files import write_bytes
from keepgain.workspace import gocache
from keepgain.workspace.checkout import reopen
from keepgain.workspace.git import ABSENT, SUBMODULE, SYMLINK, Change, GitError, Repo, blob_id, join, split
from keepgain.workspace.gitfolder import write_git_folder
from keepgain.workspace.layout import Layout
from keepgain.workspace.scope import Scope, within
from keepgain.workspace.scratch import remove
from keepgain.workspace.submodules import Submodule
from keepgain.workspace.versions import LITTER

MAX_PATH_BYTES = 1000
"""A longer path cannot be checked out on every system, and is a runaway's work."""


@dataclass(frozen=True)
class Edit:
    tree: str
    changes: list[Change]
    scratch: list[str]
    """What the proposer left lying about, which is no part of the candidate."""


class ProposerStore:
    """Versions as proposers see them, in an object store of their own."""

    def __init__(self, repo: Repo, objects: Path, omit: Sequence[str]) -> None:
        self.repo, self.objects, self.omit = repo, objects, omit
        self._list = objects / "views"
        self._known = dict(line.split() for line in self._list.read_text().splitlines()) if self._list.exists() else {}
        self._lock = threading.Lock()

    def of(self, commit: str) -> str:
        with self._lock:
            if commit not in self._known:
                tree = self.repo.edited(commit, dict.fromkeys(self.omit)) if self.omit else f"{commit}^{{tree}}"
                view = self.repo.root_commit(tree, "the version to improve")
                wanted = [view, *(f"^{known}^{{tree}}" for known in list(self._known.values())[-1:])]
                self.repo.pack_into(self.objects, wanted)
                self._known[commit] = view
                write_bytes(self._list, "".join(f"{real} {seen}\n" for real, seen in self._known.items()).encode())
            return self._known[commit]


def _show(views: ProposerStore, commit: str, root: Path, index: Path, ignored: Iterable[str] = ()) -> None:
    """Make `root` hold the view of `commit`, and nothing else."""
    remove(index.with_name(f"{index.name}.lock"))
    remove(root / ".git")
    view = views.of(commit)
    views.repo.in_copy(root, index, "read-tree", "--reset", "-u", view)
    for path in split(views.repo.in_copy(root, index, "ls-files", "-z", "--others", "--directory")):
        remove(root / path)
    write_git_folder(root, views.objects, view, index, ignored)
    with (root / ".git" / "config").open("a") as config:  # a submodule's view is not the commit that is recorded
        config.write("[diff]\nignoreSubmodules = all\n")


class Workdir:
    """A proposer's copy. It keeps no state in memory, so one process can set it up and another take the edit."""

    def __init__(
        self,
        views: ProposerStore,
        folder: Path,
        scope: Scope,
        layout: Layout,
        scripts: Mapping[str, Path],
        submodules: Mapping[Submodule, ProposerStore],
    ) -> None:
        self._repo, self._views, self._folder, self._scope, self.layout = views.repo, views, folder, scope, layout
        self._scripts, self._submodules = scripts, submodules
        self.root = folder / "copy"
        self.path = self.root / self._repo.prefix

    @property
    def commit(self) -> str | None:
        """The version that it was last set to."""
        mark = self._folder / "commit"
        if not (mark.exists() and self.root.is_dir()):
            return None
        return mark.read_text() or None  # a full disk leaves it empty

    def reset(self, commit: str) -> None:
        """Hold exactly this version. The folder itself stays, since somebody's shell may be in it."""
        self.root.mkdir(parents=True, exist_ok=True)
        reopen(self.root)
        remove(self._folder / "commit")
        try:
            self._fill(commit)
        except (GitError, PermissionError):
            self._empty()
            self._fill(commit)
        (self._folder / "commit").write_text(commit)

    def _empty(self) -> None:
        for path in [*self.root.iterdir(), *self._folder.glob("index*")]:
            remove(path)

    def _fill(self, commit: str) -> None:
        _show(self._views, commit, self.root, self._folder / "index", self.layout.names)
        for submodule, views in self._submodules.items():
            if not submodule.in_place(self.root):
                raise GitError(f"The folder of the submodule {submodule.path} cannot be put back.")
            _show(views, submodule.commit, self.root / submodule.path, submodule.index(self.root))
        self.path.mkdir(parents=True, exist_ok=True)
        self.layout.place(self.root)
        if self.layout.go_cache and not (cache := self._folder / gocache.NAME).exists():
            cache.mkdir()
            if not self._views.omit:  # what is hidden was compiled too
                gocache.copy_files(self.layout.go_cache, cache, gocache.files_in(self.layout.go_cache))
        for name, source in self._scripts.items():  # a link would let a script edit the files beside its original
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, self.path / name)

    def take(self, parent: str) -> Edit:
        """Everything that differs from `parent`, whether or not the proposer committed it.

        What git cannot take, such as an unreadable file, raises `GitError`.
        """
        reopen(self.root)
        new = split(self._git("ls-files", "-z", "--others"))
        fresh = split(self._git("ls-files", "-z", "--others", "--exclude-standard")) if new else []
        if long := next((path for path in fresh if len(os.fsencode(path)) > MAX_PATH_BYTES), None):
            raise GitError(f"The working folder holds a path of over {MAX_PATH_BYTES} bytes: {long[:60]}... Remove it.")
        scratch = self._scratch(fresh) if fresh else []
        # `add` would run git in each submodule, with whatever filters the proposer has set up there.
        left_out = [*scratch, *map(self._repo.in_tree, self._scope.submodules)]
        wanted = [".", *(f":(exclude,literal){path}" for path in left_out)]
        self._git("add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul", data=join(wanted))
        ignored = [path for path in set(new) - set(fresh) if self._scope.editable(self._repo.from_base(path))]
        left = [path for path in map(self._repo.from_base, scratch + sorted(ignored)) if not self._expected(path)]
        edit = self._edit(parent, left)
        if moved := self._moved(edit, scratch):
            self._git("update-index", "--add", "-z", "--stdin", data=join(moved))
            return self._edit(parent, left)
        return edit

    def apply(self, changes: Iterable[Change]) -> None:
        """Make these changes to what `take` last found. git writes them, and follows no link that a proposer left."""
        entries = {one.path: None if one.new_mode == ABSENT else (one.new_mode, one.new_blob) for one in changes}
        found = self._git("write-tree").decode().strip()
        self._git("read-tree", "--reset", "-u", self._repo.edited(found, entries))

    def _edit(self, parent: str, left: list[str]) -> Edit:
        tree = self._git("write-tree").decode().strip()
        seen = self._repo.changes(parent, tree)
        omitted = set(self._views.omit)
        changes = [change for change in seen if not self._only_seems(change, omitted)]
        touched = self._touched_submodules(tree)
        if changes != seen or touched:
            entries = {change.path: (change.new_mode, change.new_blob) for change in changes}
            tree = self._repo.edited(parent, entries | touched)
        return Edit(tree, self._repo.changes(parent, tree) if touched else changes, left)

    def _touched_submodules(self, tree: str) -> dict[str, tuple[str, str]]:
        """Entries that point each edited submodule at another commit, so that the guards see the edit."""
        edited = [self._repo.from_base(path) for inner in self._submodules for path in inner.modified(self.root)]
        if not edited:
            return {}
        other = self._repo.root_commit(tree, f"stands for an edit to {edited[0]}")
        paths = [path for path in self._scope.submodules if any(within(name, [path]) for name in edited)]
        return dict.fromkeys(paths, (SUBMODULE, other))

    def _only_seems(self, change: Change, omitted: set[str]) -> bool:
        """A file that was left out, a submodule, or a file whose line ends git would normalise."""
        if change.old_mode == SUBMODULE or (change.path in omitted and change.new_mode == ABSENT):
            return True
        if change.old_mode != change.new_mode or change.new_mode == SYMLINK:
            return False
        return blob_id(self.path / change.path, like=change.old_blob) == change.old_blob

    def _expected(self, path: str) -> bool:
        placed = within(self._repo.in_tree(path), self.layout.names) or within(path, self._scripts)
        return placed or any(part in LITTER for part in path.split("/"))

    def _scratch(self, fresh: list[str]) -> list[str]:
        """New files outside `editable` are scratch if they lie in a new folder or have a dot name. Others, such as
        a conftest.py beside the tests, stay in the candidate, and make it invalid."""
        folders = [path for path in split(self._git("ls-files", "-z", "--others", "--directory")) if path.endswith("/")]
        scratch = []
        for path in fresh:
            name = self._repo.from_base(path)
            aside = path.startswith(tuple(folders)) or PurePosixPath(path).name.startswith(".")
            if self._expected(name) or path.endswith("/") or (aside and not self._scope.editable(name)):
                scratch.append(path.rstrip("/"))
        return scratch

    def _moved(self, edit: Edit, scratch: list[str]) -> list[str]:
        """Scratch files that are removed ones under a new name: a rename out of `editable`."""
        removed = {change.old_blob for change in edit.changes if change.new_mode == ABSENT}
        files = [path for path in scratch if "\n" not in path and (self.root / path).is_file()] if removed else []
        if not files:
            return []
        blobs = self._git("hash-object", "--stdin-paths", data=join(files).replace(b"\0", b"\n")).decode().split()
        return [path for path, blob in zip(files, blobs, strict=False) if blob in removed]

    def _git(self, *arguments: str, data: bytes = b"") -> bytes:
        return self._repo.in_copy(self.root, self._folder / "index", *arguments, data=data)
