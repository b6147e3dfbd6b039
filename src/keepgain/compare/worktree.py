"""The owner's working tree as a commit. Their index, HEAD and refs stay as they are."""

from pathlib import Path

from keepgain.errors import InputError
from keepgain.workspace.dependencies import is_build_folder, is_venv
from keepgain.workspace.git import NOBODY, SUBMODULE, Repo, join
from keepgain.workspace.scope import within
from keepgain.workspace.site import Site
from keepgain.workspace.versions import LITTER, SMALL_BYTES, current_version, takes_our_output, uncommitted

_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<ar")


def commit_of(repo: Repo, tree: str, parent: str, message: str) -> str:
    """A commit that no ref names. It is the same each time, so that receipts which name it are found again."""
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")
    return repo.text("commit-tree", "--no-gpg-sign", tree, "-p", parent, "-m", message, env=NOBODY | dates)


def snapshot(site: Site) -> str:
    """The files as they are on disk: the tracked ones, and new sources that git does not ignore."""
    repo = site.repo
    if repo.own:
        return current_version(repo, site.study, site.scope)
    head = repo.resolve("HEAD")
    if not head:
        raise InputError("This repository has no commit yet. Commit your files, and try again.")
    tracked, changed = repo.files(head), uncommitted(repo)
    paths = [path for path in changed if path in tracked or _is_source(site, path)]
    if not paths:
        return head
    with repo.index() as env:
        repo.git("read-tree", head, env=env)
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        repo.in_copy(repo.top, Path(env["GIT_INDEX_FILE"]), *update, data=join(map(repo.in_tree, paths)))
        tree = repo.text("write-tree", env=env)
    if inner := [path for path in paths if tracked.get(path) == SUBMODULE and repo.files(tree).get(path) == SUBMODULE]:
        moved = {change.path for change in repo.changes(head, tree)}
        if edited := [path for path in inner if path not in moved]:
            raise InputError(
                f"The submodule {edited[0]} has uncommitted changes, which no copy would hold. Commit or stash them."
            )
    return head if tree == repo.tree(head) else commit_of(repo, tree, head, "The working tree")


def _is_source(site: Site, path: str) -> bool:
    """Whether an untracked file belongs to the version. What was built from another version must not."""
    file, top = site.repo.top / site.repo.in_tree(path), site.repo.top
    parts = file.relative_to(top).parts
    if within(path, [*site.scope.private, *site.links]) or not {*LITTER, ".env"}.isdisjoint(parts):
        return False
    if any(is_venv(top / folder) or is_build_folder(top / folder) for folder in Path(*parts).parents[:-1]):
        return False
    if file.is_symlink():
        return True
    if not file.is_file() or file.stat().st_size > SMALL_BYTES or takes_our_output(file):
        return False
    with file.open("rb") as stream:
        return stream.read(4) not in _COMPILED
