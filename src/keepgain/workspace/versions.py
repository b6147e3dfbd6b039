"""Finding the owner's repository or making a store for a plain folder, and the baseline in either."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import write_bytes
from keepgain.study.place import Place
from keepgain.study.schema import Study
from keepgain.workspace.git import GitError, Repo, join, run_git, split
from keepgain.workspace.scope import Scope, patterns, within

LITTER = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".DS_Store"),
    *(".keepgain", ".venv", "node_modules"),
)
"""Names that tools leave about. They are never part of a version unless the owner committed them."""
MAX_FILES, MAX_BYTES = 100_000, 1 << 30
"""The most that a plain folder may hold."""
SMALL_FILES, SMALL_BYTES = 2_000, 50 << 20


def open_repo(place: Place, study: Study) -> Repo:
    """The owner's repository, unless it tracks none of the editable files: then the folder counts as a plain one,
    and once it has had a run it stays one."""
    store, plain = place.private_path / "store.git", place.is_plain
    try:
        repo = find_repo(place.folder)
    except InputError:
        if not plain:
            raise
        repo = None
    if repo:
        exclude(repo, ".keepgain/")
        if not plain and repo.resolve("HEAD"):
            editable, files = patterns("editable", study.editable), list(map(repo.in_tree, repo.files("HEAD")))
            # Paths start from the study's folder if it holds editable files, and else from the repository's root.
            for prefix in dict.fromkeys((f"{repo.prefix}/".lstrip("/"), "")):
                if any(path.startswith(prefix) and editable.match_file(path.removeprefix(prefix)) for path in files):
                    return Repo(repo.git_dir, repo.top, prefix.rstrip("/"))
            # The owner may have checked out a branch without those files while a run is open.
            state = place.state.open().state if place.state.runs() else None
            if state and not state.outcome and repo.resolve(f"{state.baseline}^{{commit}}"):
                return Repo(repo.git_dir, repo.top, state.binding["prefix"])
    if not (store / "info" / "attributes").exists():
        store.mkdir(parents=True, exist_ok=True)
        run_git("init", "--quiet", "--bare", "--template=", cwd=store)
        write_bytes(store / "info" / "attributes", b"* -text -filter -ident -working-tree-encoding\n")
    return Repo(store, place.folder, own=True)


def find_repo(folder: Path) -> Repo | None:
    """The repository that `folder` lies in, or None. One that git refuses or cannot read is an error."""
    try:
        return _find_repo(folder)
    except GitError as error:
        raise InputError(f"{folder} lies in a git repository that git cannot use. Mend that first. {error}") from None


def _find_repo(folder: Path) -> Repo | None:
    try:
        found = run_git("rev-parse", "--absolute-git-dir", "--show-toplevel", "--show-prefix", cwd=folder)
    except GitError as error:
        if "fatal: not a git repository (or any" not in str(error):
            raise
        # git passes over a damaged repository without a word, unless it is named.
        for parent in (folder, *folder.parents):
            if os.path.isdir(parent / ".git" / "objects"):  # noqa: PTH112
                run_git(f"--git-dir={parent / '.git'}", "rev-parse", cwd=folder)
        return None
    git_dir, top, prefix, *_ = os.fsdecode(found).split("\n")
    repo = Repo(Path(git_dir), Path(top), prefix.rstrip("/"))
    if not repo.resolve("HEAD"):
        repo.git("symbolic-ref", "HEAD")  # it fails for a damaged branch, but not for one with no commit yet
    return repo


def exclude(repo: Repo, pattern: str) -> None:
    """Have git ignore a pattern, with no change to a tracked file."""
    path = repo.common_dir / "info" / "exclude"
    listed = path.read_bytes() if path.exists() else b""
    if os.fsencode(pattern) not in listed.splitlines():
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as handle:
            handle.write((b"" if listed.endswith(b"\n") or not listed else b"\n") + os.fsencode(f"{pattern}\n"))


def current_version(repo: Repo, study: Study, scope: Scope) -> str:
    """The owner's approved version: HEAD, or a snapshot of a plain folder."""
    if not repo.own:
        return repo.text("rev-parse", "HEAD")
    with repo.index() as env:
        index = Path(env["GIT_INDEX_FILE"])
        skipped = (f"--exclude={name}" for name in (*LITTER, ".env", "venv/"))
        listed = split(repo.in_copy(repo.top, index, "ls-files", "-z", "--others", "--exclude-standard", *skipped))
        left_out = [*scope.private, *scope.frozen]
        paths = [path for path in listed if not path.endswith("/") and not within(path, left_out)]
        paths = [path for path in paths if not takes_our_output(repo.top / path)]
        others = study.measure.other_files
        if others == "none" or (others == "if_few" and not _fits(repo.top, paths, SMALL_FILES, SMALL_BYTES)):
            paths = [path for path in paths if scope.editable(path) or path in scope.generated]
        if not _fits(repo.top, paths, MAX_FILES, MAX_BYTES):
            raise InputError(
                f"{repo.top} is no git repository and holds more than {MAX_FILES:,} files or 1 GiB, the most that "
                "keepgain copies. Name large data in `link` or .gitignore, or commit the project to git."
            )
        try:
            repo.in_copy(repo.top, index, "update-index", "--add", "-z", "--stdin", data=join(paths))
        except GitError as error:
            raise InputError(f"A file in {repo.top} cannot be copied. List it in .gitignore. ({error})") from None
        return repo.root_commit(repo.text("write-tree", env=env), "baseline")


def takes_our_output(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.lstat(), os.fstat(stream)) for stream in (1, 2))
    return False


def _fits(top: Path, paths: Sequence[str], files: int, size: int) -> bool:
    return len(paths) <= files and sum((top / path).lstat().st_size for path in paths) <= size


def uncommitted(repo: Repo) -> list[str]:
    """The owner's paths that differ from HEAD, untracked ones too."""
    if repo.own:
        return []
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=untracked")
    entries = split(run_git("status", *flags, cwd=repo.top))
    return [repo.from_base(entry[3:]) for entry in entries]
