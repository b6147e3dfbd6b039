"""Signing the commits that go onto the owner's branch. A run's own are unsigned, since nobody is there to ask."""

import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from keepgain.workspace.git import Repo, run_git


def wants_signatures(repo: Repo) -> bool:
    return repo.text("config", "--type=bool", "commit.gpgsign", check=False) == "true"


def sign(repo: Repo, tip: str, known: Sequence[str]) -> str:
    """Make the commits from `known` up to `tip` again, signed, and give the new tip. The key may ask to be unlocked."""
    signed: dict[str, str] = {}
    for commit in repo.text("rev-list", "--reverse", "--topo-order", tip, "--not", *known).split():
        signed[commit] = _signed(repo, commit, signed, terminal=True)
    return signed.get(tip, tip)


def sign_unattended(repo: Repo, commit: str) -> str:
    """Make one commit again, signed. A key that is locked raises `GitError`, and asks nobody."""
    programs = (repo.text("config", key, check=False) for key in ("gpg.openpgp.program", "gpg.program"))
    gpg = next(filter(None, programs), "gpg")
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "gpg")  # git takes the name of a program, and no options for it
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(gpg)} --pinentry-mode=error "$@"\n')
        script.chmod(0o700)
        return _signed(repo, commit, {}, "-c", f"gpg.openpgp.program={script}", terminal=False)


def _signed(repo: Repo, commit: str, replaced: Mapping[str, str], *settings: str, terminal: bool) -> str:
    fields = "--format=format:%T%x00%P%x00%an%x00%ae%x00%aI%x00%B"
    shown = os.fsdecode(repo.git("log", "-1", "--no-show-signature", fields, commit))
    tree, parents, name, email, date, message = shown.split("\0")
    env = repo.identity | {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    if not terminal:
        env["SSH_ASKPASS_REQUIRE"] = "never"
    arguments = [*settings, "commit-tree", "--gpg-sign", tree]
    for parent in parents.split():
        arguments += ["-p", replaced.get(parent, parent)]
    return run_git(*arguments, cwd=repo.top, data=os.fsencode(message), env=env, terminal=terminal).decode().strip()
