"""The git store that holds every version. Nothing here touches the owner's index, HEAD or files."""

import errno
import hashlib
import io
import os
import posixpath
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import PIPE, Popen

from keepgain.errors import InputError, KeepgainError

ABSENT, SYMLINK, SUBMODULE, EXECUTABLE = "000000", "120000", "160000", "100755"

_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_IN_A_COPY = (
    *("core.bare=false", "core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false"),
    *("core.untrackedCache=false", "core.fileMode=true", "core.symlinks=true", "core.ignoreStat=false"),
    *("core.trustctime=true", "core.checkStat=default", "core.safecrlf=false", "submodule.recurse=false"),
)
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
NOBODY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "keepgain"), ("EMAIL", "keepgain@localhost"))
}
_DISK_FULL = re.compile(
    r"(No space left on device|Disk quota exceeded|Disc quota exceeded|Out of diskspace)\W*$"
    r"|^(error|fatal): (unable to write (file |new.index)|.*couldn't write '.*\.lock')",
    re.IGNORECASE | re.MULTILINE,
)
"""How git reports a write that found no room, in the C locale. For some writes it does not give the cause."""


class GitError(KeepgainError):
    """git failed. A full disk is an `OSError` instead, since it is no fault of what git was given."""


def run_git(
    *arguments: str,
    cwd: Path,
    data: bytes = b"",
    env: Mapping[str, str] | None = None,
    check: bool = True,
    terminal: bool = False,
) -> bytes:
    """Run git, and give what it printed. A full disk raises `OSError(ENOSPC)`, even without `check`.

    git runs in a session of its own, where it outlives a kill of ours and so leaves no lock file behind. With
    `terminal` it stays in ours, and can ask for a passphrase.
    """
    variables = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
    variables |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **(env or {})}
    argv = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    try:
        git = Popen(argv, cwd=cwd, env=variables, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=not terminal)
    except FileNotFoundError as error:
        if error.filename == "git":
            raise InputError("git is not installed, and keepgain keeps its versions in it. Install git.") from None
        raise
    with git:
        try:
            output, errors = git.communicate(data)
        except BaseException:
            git.terminate()  # unlike a kill, this lets git remove its lock files
            raise
    said = errors.decode(errors="replace").strip()
    if git.returncode and _DISK_FULL.search(said):
        raise OSError(errno.ENOSPC, f"No space left on device for git, in {cwd} ({said.splitlines()[0]})")
    if git.returncode and check:
        raise GitError(f"git failed in {cwd}: {said}")
    return output


def split(output: bytes) -> list[str]:
    return [os.fsdecode(name) for name in output.split(b"\0")[:-1]]


def join(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def blob_id(file: Path, *, like: str) -> str | None:
    """The id of a file's or link's bytes as they are, in the hash that `like` is of. None if it has none to read."""
    try:
        if not (file.is_symlink() or file.is_file()):
            return None
        data = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()  # noqa: PTH115
    except PermissionError:
        return None
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(data))
    digest.update(data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Change:
    """One path that differs between two versions. A rename is a removal and an addition."""

    path: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str
    added: int
    removed: int


class Repo:
    """Paths are relative to the study's base, which lies at `prefix` in the tree; those outside it start with `../`."""

    def __init__(self, git_dir: Path, top: Path, prefix: str = "", *, own: bool = False) -> None:
        self.git_dir, self.top, self.prefix = git_dir, top, prefix
        self.own = own
        """The owner's folder is a plain one, and this store is keepgain's."""

    def git(
        self, *arguments: str, data: bytes = b"", env: Mapping[str, str] | None = None, check: bool = True
    ) -> bytes:
        return run_git(f"--git-dir={self.git_dir}", *arguments, cwd=self.git_dir, data=data, env=env, check=check)

    def text(self, *arguments: str, data: bytes = b"", env: Mapping[str, str] | None = None, check: bool = True) -> str:
        return self.git(*arguments, data=data, env=env, check=check).decode(errors="replace").rstrip("\n")

    def in_copy(self, root: Path, index: Path, *arguments: str, data: bytes = b"", check: bool = True) -> bytes:
        """Run git on the files in `root`, with an index of ours."""
        settings = (word for setting in _IN_A_COPY for word in ("-c", setting))
        env = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": str(index)}
        return run_git(*settings, *arguments, cwd=root, data=data, env=env, check=check)

    @cached_property
    def common_dir(self) -> Path:
        """Where objects and refs lie, also for a linked worktree."""
        link = self.git_dir / "commondir"
        return (self.git_dir / link.read_text().strip()).resolve() if link.exists() else self.git_dir

    @cached_property
    def history(self) -> dict[str, bytes]:
        """The files that `git describe` and `git log` need in a copy, from which builds take their version."""
        shallow = self.common_dir / "shallow"
        tags = {"packed-refs": self.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")}
        return tags | ({"shallow": shallow.read_bytes()} if shallow.exists() else {})

    def pack_into(self, objects: Path, revisions: Iterable[str]) -> None:
        """Copy the objects of these revisions into another object folder, which may be on another file system."""
        (objects / "pack").mkdir(parents=True, exist_ok=True)
        # git drafts a pack in its own object folder and renames it, so for this command that is the other one.
        ours = str(self.common_dir / "objects").replace("\\", "\\\\").replace('"', '\\"')
        env = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{ours}"'}
        pack = ("pack-objects", "--quiet", "--revs", "--window=0", "--compression=1", str(objects / "pack" / "pack"))
        try:
            self.git(*pack, data="".join(f"{revision}\n" for revision in revisions).encode(), env=env)
        finally:
            for draft in objects.glob("pack/tmp_*"):
                draft.unlink()

    def in_tree(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.prefix, path))

    def from_base(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.prefix}") if self.prefix else path

    def resolve(self, name: str) -> str | None:
        return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", name, check=False) or None

    def tree(self, commit: str) -> str:
        return self.text("rev-parse", f"{commit}^{{tree}}")

    def entries(self, commit: str, *flags: str) -> dict[str, list[str]]:
        """Each path, from the top of the tree, with its mode, type and id."""
        listed = (line.split("\t", 1) for line in split(self.git("ls-tree", "-r", "-z", "--full-tree", *flags, commit)))
        return {path: about.split() for about, path in listed}

    def files(self, commit: str) -> dict[str, str]:
        """Each path with its mode."""
        return {self.from_base(path): mode for path, (mode, _, _) in self.entries(commit).items()}

    def read(self, commit: str, path: str) -> bytes:
        return self.git("cat-file", "blob", f"{commit}:{self.in_tree(path)}")

    def read_many(self, commit: str, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        entries, wanted = self.entries(commit), list(paths)
        for start in range(0, len(wanted), 1000):
            batch = wanted[start : start + 1000]
            ids = "".join(f"{entries[self.in_tree(path)][2]}\n" for path in batch)
            stream = io.BytesIO(self.git("cat-file", "--batch", data=ids.encode()))
            for path in batch:
                yield path, stream.read(int(stream.readline().split()[2]) + 1)[:-1]

    def growth(self, changes: Iterable[Change]) -> int:
        """How many bytes the changed files gain."""
        blobs = "".join(f"{change.new_blob}\n{change.old_blob}\n" for change in changes)
        lines = self.text("cat-file", "--batch-check=%(objectsize)", data=blobs.encode()).splitlines()
        sizes = [int(line) if line.isdigit() else 0 for line in lines]
        return sum(sizes[0::2]) - sum(sizes[1::2])

    def changes(self, old: str, new: str) -> list[Change]:
        flags = ("-r", "-z", "--no-renames", "--ignore-submodules=none", "--raw", "--numstat")
        fields = split(self.git("diff-tree", *flags, old, new))
        count = len(fields) // 3
        raws, paths, counts = fields[0 : 2 * count : 2], fields[1 : 2 * count : 2], fields[2 * count :]
        changes = []
        for raw, path, lines in zip(raws, paths, counts, strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = raw[1:].split()
            added, removed = (int(number) if number != "-" else 0 for number in lines.split("\t")[:2])
            changes.append(Change(self.from_base(path), old_mode, new_mode, old_blob, new_blob, added, removed))
        return changes

    def diff(self, old: str, new: str) -> str:
        return self.git("diff-tree", "-p", "-M", "--no-color", "--no-ext-diff", old, new).decode(errors="replace")

    @cached_property
    def identity(self) -> dict[str, str]:
        """The variables that name an author where the owner's git settings do not."""
        known = all(self.text("config", key, check=False) for key in ("user.name", "user.email"))
        return {} if known else {name: os.environ.get(name, value) for name, value in NOBODY.items()}

    def commit(self, tree: str, message: str, *parents: str) -> str:
        links = (word for parent in parents for word in ("-p", parent))
        data = message.replace("\0", "").encode(errors="replace") + b"\n"
        return self.text("commit-tree", "--no-gpg-sign", tree, *links, data=data, env=self.identity)

    def root_commit(self, tree: str, message: str) -> str:
        """A commit without history, the same for the same tree."""
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")
        return self.text("commit-tree", "--no-gpg-sign", tree, "-m", message, env=NOBODY | dates)

    def set_ref(self, ref: str, commit: str) -> None:
        self.git("update-ref", ref, commit, env=self.identity)

    @contextmanager
    def index(self) -> Iterator[dict[str, str]]:
        """The environment for an index that lasts as long as the block."""
        path = Path(tempfile.gettempdir(), f"keepgain-index-{secrets.token_hex(8)}")
        try:
            yield {"GIT_INDEX_FILE": str(path)}
        finally:
            path.unlink(missing_ok=True)

    def edited(self, commit: str, entries: Mapping[str, tuple[str, str] | None]) -> str:
        """The tree of `commit` with these paths set to a mode and blob, or removed."""
        gone = (ABSENT, "0" * len(commit))
        lines = (f"{' '.join(entry or gone)}\t{self.in_tree(path)}" for path, entry in entries.items())
        with self.index() as env:
            self.git("read-tree", commit, env=env)
            self.git("update-index", "-z", "--replace", "--index-info", data=join(lines), env=env)
            return self.text("write-tree", env=env)

    def replay(self, old: str, new: str, onto: str) -> str | None:
        """The tree of `onto` with the change from `old` to `new` merged in, or None if the two conflict."""
        patch = self.git("diff-tree", "-p", "--binary", "--full-index", "--no-renames", old, new)
        with self.index() as env:
            self.git("read-tree", onto, env=env)
            try:
                self.git("apply", "--cached", "--3way", "--whitespace=nowarn", data=patch, env=env)
                return self.text("write-tree", env=env)
            except GitError:
                return None
