"""A scratch copy in which a version is built and measured, and which is put back as it was after each command."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from keepgain.workspace.git import Repo, split
from keepgain.workspace.layout import Layout
from keepgain.workspace.scope import within
from keepgain.workspace.scratch import remove
from keepgain.workspace.seal import Seal
from keepgain.workspace.submodules import Submodule


def reopen(folder: Path) -> None:
    """Undo a command's `chmod` of the folder that it was given."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK) and folder.is_dir() and not folder.is_symlink():
        folder.chmod(0o755)


def write_git_folder(root: Path, objects: Path, head: str, index: Path, ignored: Iterable[str] = ()) -> None:
    """Write just enough of a repository for git to work in `root`. keepgain itself never reads it."""
    folder = root / ".git"
    if not folder.exists():
        (folder / "objects" / "info").mkdir(parents=True)
        (folder / "refs").mkdir()
        (folder / "info").mkdir()
        escaped = (re.sub(r"[\\*?[ ]", r"\\\g<0>", path) for path in ignored)
        (folder / "info" / "exclude").write_bytes(os.fsencode("".join(f"/{path}\n" for path in escaped)))
        (folder / "objects" / "info" / "alternates").write_text(f"{objects}\n")
        hashes = "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n" if len(head) == 64 else ""
        (folder / "config").write_text(f"[user]\nname = keepgain\nemail = keepgain@localhost\n[core]\n{hashes}")
    for name in ("HEAD", "index"):
        (folder / name).unlink(missing_ok=True)  # rewriting in place makes some file systems flush
    (folder / "HEAD").write_text(f"{head}\n")
    shutil.copy2(index, folder / "index")


def _add_history(root: Path, repo: Repo, commit: str, index: Path, layout: Layout, ignored: Iterable[str] = ()) -> None:
    write_git_folder(root, layout.objects(repo.common_dir / "objects"), commit, index, ignored)
    for name, data in repo.history.items():
        if not (file := root / ".git" / name).exists():
            file.write_bytes(data)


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
        self.root.mkdir(parents=True)
        self._seal = Seal(self.root)
        self.built: list[str] = []
        """What the build made: files, and of new folders only themselves."""
        self.seeded = False
        """Whether the build began from another version's."""
        self._volatile: set[str] = set()
        self._spoiled = False

    def load(self, commit: str) -> None:
        """Hold exactly this version, with nothing of an earlier build."""
        self.restore()
        with self._spoiled_by_errors():
            if self._spoiled:
                self._seal.close()
                remove(self._folder)
                self.root.mkdir(parents=True)
                self._seal, self._spoiled = Seal(self.root), False
            for path in self.built:
                remove(self.root / path)
            self.built = []
            tree = self._repo.edited(commit, dict.fromkeys(self._omit)) if self._omit else commit
            self._git("read-tree", "--reset", "-u", tree)
            for submodule in self._submodules:
                submodule.git(self.root, "read-tree", "--reset", "-u", submodule.commit)
            self.cwd.mkdir(parents=True, exist_ok=True)
            self.layout.place(self.root)
            if not self._omit:  # with history in reach, what was left out could be read
                _add_history(self.root, self._repo, commit, self._folder / "index", self.layout, self.layout.names)
                for submodule in self._submodules:
                    _add_history(
                        self.root / submodule.path,
                        submodule.repo,
                        submodule.commit,
                        submodule.index(self.root),
                        self.layout,
                    )
            self.commit = commit
            self._accept()

    def keep_build(self) -> list[str]:
        """Accept what a build left. Gives the version's own files that the build changed."""
        with self._spoiled_by_errors():
            reopen(self.root)
            new, altered = self._seal.look()
            self.built = new
            changed = self._changed(altered) if altered else []
            self._spoiled = bool(changed) or any(
                ".git" in path.split("/") or within(path, self.layout.names) for path in altered
            )
            self._accept()
            self._spoiled |= bool(self._seal.blind)
        return changed

    def restore(self, *, thorough: bool = False) -> list[str]:
        """Undo what a command did. Gives the version's own files that it changed."""
        if self.commit is None:
            return []
        with self._spoiled_by_errors():
            reopen(self.root)
            self.left, altered = self._seal.look(thorough=thorough)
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
                    self.commit, self._spoiled = None, True
            if self.left or altered:
                self._seal.look()
                self._seal.settle()
            if self._seal.blind:  # the build left a folder in which one command could leave something for the next
                self.commit, self._spoiled = None, True
            return changed

    def discard(self) -> None:
        """Hold no version, so that the next load starts from nothing."""
        self.commit, self._spoiled = None, True

    def close(self) -> None:
        self._seal.close()
        remove(self._folder)

    @contextmanager
    def _spoiled_by_errors(self) -> Iterator[None]:
        """After an error, such as a full disk, mark the copy as holding no version, so the next load starts afresh."""
        try:
            yield
        except BaseException:
            self.commit, self._spoiled = None, True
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

    def _git(self, *arguments: str) -> bytes:
        return self._repo.in_copy(self.root, self._folder / "index", *arguments)
