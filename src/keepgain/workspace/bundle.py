"""A run's commits as a file among its committed state, so that they outlive the machine that made them."""

from pathlib import Path

from keepgain.errors import InputError
from keepgain.workspace.git import NOBODY, GitError, Repo

FOLDER = "versions"


def pack(repo: Repo, state: Path, run: str, baseline: str, branch: str) -> None:
    """Write a run's bundle. It leaves out the baseline where the owner's history holds that."""
    refs = _refs(repo, f"refs/keepgain/{run}", f"refs/heads/{branch}")
    heads = {ref: commit for ref, commit in refs.items() if repo.own or commit != baseline}
    path = state / FOLDER / f"{run}.bundle"
    if not heads or (path.exists() and _heads(path) == heads):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.tmp")
    temporary.with_name(f"{temporary.name}.lock").unlink(missing_ok=True)
    wanted = "".join(f"{name}\n" for name in [*heads, *([] if repo.own else [f"^{baseline}"])])
    repo.git("bundle", "create", "--quiet", str(temporary), "--stdin", data=wanted.encode())
    temporary.replace(path)


def unpack(repo: Repo, state: Path) -> None:
    """Add the commits that this clone lacks. A run's branch is made once, and never moved or made again."""
    paths = sorted(state.glob(f"{FOLDER}/*.bundle"))
    known = _refs(repo, "refs/keepgain", "refs/heads") if paths else {}
    for path in paths:
        heads = _heads(path)
        if all(ref in known for ref in heads if ref.startswith("refs/keepgain/")):
            continue
        try:
            repo.git("bundle", "unbundle", str(path))
        except GitError:
            if (repo.common_dir / "shallow").exists():
                raise InputError(
                    f"This clone is shallow, and lacks the baseline of run {path.stem}. Run `git fetch --unshallow`."
                ) from None
            continue  # one run's lost history must not stop the others
        for ref in heads.keys() - known.keys():
            repo.git("update-ref", ref, heads[ref], "", env=NOBODY, check=False)
        known = heads | known


def _refs(repo: Repo, *patterns: str) -> dict[str, str]:
    lines = repo.text("for-each-ref", "--format=%(refname) %(objectname)", *patterns).splitlines()
    return dict(line.split(" ") for line in lines)


def _heads(path: Path) -> dict[str, str]:
    heads = {}
    with path.open("rb") as handle:
        while line := handle.readline(4096).strip():
            commit, _, ref = line.decode(errors="replace").partition(" ")
            if commit.isalnum() and ref.startswith((f"refs/keepgain/{path.stem}/", "refs/heads/")):
                heads[ref] = commit
    return heads
