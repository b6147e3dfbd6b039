"""A user's folder, driven through the real command."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

SHARED = Path(__file__).resolve().parents[3] / "shared"
KEEPGAIN = [sys.executable, "-m", "keepgain"]


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        """Write {path: text or bytes}. Text is dedented, and a file that starts with #! is made executable."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
            path.write_bytes(data)
            if data.startswith(b"#!"):
                path.chmod(0o755)
        return self

    def read(self, name):
        return (self.root / name).read_text()

    def git(self, *arguments):
        who = ["-c", "user.name=Owner", "-c", "user.email=owner@example.com"]
        done = subprocess.run(["git", *who, *arguments], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="work"):
        """Commit everything, in a new repository if there is none."""
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self

    def run(self, *arguments, status=0, stdin="", env=None, timeout=240):
        """Run keepgain and require this exit status (None: any). `.text` is both streams."""
        done = subprocess.run(
            [*KEEPGAIN, *map(str, arguments)],
            cwd=self.root,
            input=stdin,
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
            timeout=timeout,
        )
        done.text = done.stdout + done.stderr
        assert "keepgain/cli/main.py" not in done.stderr, done.text  # a traceback of ours, not one that it quotes
        assert status in (None, done.returncode), done.text
        return done

    def spawn(self, *arguments, env=None):
        return subprocess.Popen(
            [*KEEPGAIN, *map(str, arguments)],
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | (env or {}),
            start_new_session=True,
        )

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def status(self):
        return self.json("status")

    def verdicts(self):
        return [experiment["verdict"] for experiment in self.status()["experiments"]]
