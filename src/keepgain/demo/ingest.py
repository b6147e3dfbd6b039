"""The demo that needs no model: a load of orders into SQLite, with a noisy timing and a correctness check."""

import json
import sys
from importlib.resources import files
from pathlib import Path

from keepgain.workspace.git import run_git


def create(folder: Path) -> None:
    """Write the program and its study, as a new git repository."""
    folder.mkdir(parents=True, exist_ok=True)
    python = json.dumps(sys.executable, ensure_ascii=False)
    for source in (files("keepgain.demo") / "ingest_files").iterdir():
        text = source.read_text("utf-8").replace("@PYTHON@", python)
        (folder / source.name.removesuffix(".txt")).write_text(text, "utf-8")
    (folder / ".gitignore").write_text("__pycache__/\n")
    settings = ("user.name=keepgain demo", "user.email=demo@example.com", "commit.gpgSign=false", "core.hooksPath=")
    run_git("init", "--quiet", "--template=", cwd=folder)
    run_git("add", "--force", ".", cwd=folder)
    options = (word for setting in settings for word in ("-c", setting))
    run_git(*options, "commit", "--quiet", "--message", "Load orders into SQLite", cwd=folder)
