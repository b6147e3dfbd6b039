"""The .git of a copy."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from keepgain.workspace.git import Repo
from keepgain.workspace.layout import Layout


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


def add_history(root: Path, repo: Repo, commit: str, index: Path, layout: Layout, ignored: Iterable[str] = ()) -> None:
    write_git_folder(root, layout.objects(repo.common_dir / "objects"), commit, index, ignored)
    for name, data in repo.history.items():
        if not (file := root / ".git" / name).exists():
            file.write_bytes(data)
