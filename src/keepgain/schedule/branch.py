"""The owner's branch and its remote. A push is never forced, and the checkout moves only once it has succeeded."""

import base64
import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from keepgain.errors import Blocked, InputError
from keepgain.workspace.git import GitError, Repo, join, run_git, split
from keepgain.workspace.signing import sign_unattended, wants_signatures
from keepgain.workspace.versions import find_repo

TOKEN = "KEEPGAIN_PUSH_TOKEN"
_HALF_WRITTEN = ":(exclude,glob)**/.*.tmp"


class Branch:
    def __init__(self, folder: Path) -> None:
        found = find_repo(folder)
        if found is None:
            raise InputError(
                f"{folder} is in no git repository, and a schedule lives in one. Commit and push it first."
            )
        self.top = found.top
        self.repo = Repo(found.git_dir, self.top)

    def relative(self, path: Path) -> str:
        return path.relative_to(self.top).as_posix()

    @cached_property
    def upstream(self) -> tuple[str, str]:
        """The remote, and the branch's name there."""
        name = self.repo.text("symbolic-ref", "--quiet", "HEAD", check=False).removeprefix("refs/heads/")
        if not name:
            raise InputError("No branch is checked out, so results have nowhere to go. Run this on a branch.")
        remote, merge = (self.repo.text("config", f"branch.{name}.{key}", check=False) for key in ("remote", "merge"))
        return remote or "origin", merge.removeprefix("refs/heads/") or name

    @property
    def tracking(self) -> str:
        return "refs/remotes/{}/{}".format(*self.upstream)

    @property
    def address(self) -> str:
        """The remote's URL, without any login."""
        url = self.repo.text("config", f"remote.{self.upstream[0]}.url", check=False)
        if not url:
            raise InputError(f"The repository has no remote {self.upstream[0]!r}. Add a private one, and push to it.")
        return re.sub(r"^(\w+://)[^/]*@", r"\1", url)

    def read(self, commit: str, path: Path) -> bytes | None:
        blob = self.repo.resolve(f"{commit}:{self.relative(path)}")
        return self.repo.git("cat-file", "blob", blob) if blob else None

    def uncommitted(self, paths: Sequence[Path]) -> list[str]:
        flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored")
        return [entry[3:] for entry in split(self._git("status", *flags, "--", *self._specs(paths), _HALF_WRITTEN))]

    def discard(self, paths: Sequence[Path]) -> None:
        """Put these paths back as HEAD has them."""
        for name in self.uncommitted(paths):
            if self.repo.resolve(f"HEAD:{name}"):
                self._git("checkout", "HEAD", "--", f":(literal){name}")
            else:
                (self.top / name).unlink()
                _remove_empty((self.top / name).parent, self.top)

    def push(self, paths: Sequence[Path], message: str, *, exactly_on_head: bool) -> bool:
        """Commit these paths on the remote's tip and push that. False if the remote has them already.

        The tip may be ahead of HEAD by commits that leave the paths alone, unless `exactly_on_head`.
        """
        remote, name = self.upstream
        self._git_with_remote("fetch", "--quiet", "--no-tags", remote, f"+refs/heads/{name}:{self.tracking}")
        head, tip = self.repo.text("rev-parse", "HEAD"), self.repo.text("rev-parse", self.tracking)
        if self.repo.text("merge-base", head, tip, check=False) != head:
            raise Blocked(f"This checkout has commits that {remote}/{name} lacks. Bring the two level first.")
        if tip != head and (exactly_on_head or self._git("diff", "--name-only", head, tip, "--", *self._specs(paths))):
            raise Blocked(f"{remote}/{name} has moved since this checkout: another run or a person wrote to it.")
        changed = self.uncommitted(paths)
        if not changed:
            return False
        with self.repo.index() as env:
            self.repo.git("read-tree", tip, env=env)
            self._stage(changed, env)
            commit = self._signed(self.repo.commit(self.repo.text("write-tree", env=env), message, tip))
        self._git_with_remote("push", "--quiet", remote, f"{commit}:refs/heads/{name}")
        self.repo.set_ref(self.tracking, commit)
        try:
            self._stage(changed, {})
            self._git("merge", "--quiet", "--ff-only", commit)
        except GitError as error:
            raise Blocked(f"The push succeeded, but this checkout is behind it: run `git pull`. ({error})") from None
        return True

    def _signed(self, commit: str) -> str:
        """The commit, signed if git is set to sign. Paid results are pushed even if the key is locked."""
        try:
            return sign_unattended(self.repo, commit) if wants_signatures(self.repo) else commit
        except GitError as error:
            print(f"Warning: this commit of the schedule is not signed, since signing failed. {error}", file=sys.stderr)
            return commit

    def _specs(self, paths: Sequence[Path]) -> list[str]:
        return [f":(literal){self.relative(path)}" for path in paths]

    def _git(self, *arguments: str) -> bytes:
        return run_git(*arguments, cwd=self.top)

    def _stage(self, names: Sequence[str], env: dict[str, str]) -> None:
        run_git("update-index", "--add", "--remove", "-z", "--stdin", cwd=self.top, data=join(names), env=env)

    def _git_with_remote(self, *arguments: str) -> None:
        try:
            run_git(*arguments, cwd=self.top, env=_login())
        except GitError as error:
            raise Blocked(f"The remote refused the {arguments[0]}, or could not be reached. {error}") from None


def _remove_empty(folder: Path, top: Path) -> None:
    while folder != top and not any(folder.iterdir()):
        folder.rmdir()
        folder = folder.parent


def _login() -> dict[str, str]:
    """The variables that give git the push token, which is thus in no file and no command line."""
    if not (token := os.environ.get(TOKEN)):
        return {}
    server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    n = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(n + 1),
        f"GIT_CONFIG_KEY_{n}": f"http.{server}/.extraheader",
        f"GIT_CONFIG_VALUE_{n}": f"Authorization: Basic {login}",
    }
