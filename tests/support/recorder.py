"""`evalctl`, driven as a real program."""

import json
import os
import subprocess
import sys
from pathlib import Path

import evalctl

# Without `site`, nothing but the standard library can be imported, and the program starts sooner.
PYTHON = [sys.executable, "-S"]
EVALCTL = [*PYTHON, "-m", "evalctl"]
UNUSED = {"used": False, "version": None}
VALID = {"outcome": "completed", "ward": {"used": True, "version": None}, "seal": UNUSED}
DURABILITY = "unconfirmed" if sys.platform == "win32" else "confirmed"


def environment(**changes):
    merged = os.environ | {"PYTHONPATH": str(Path(evalctl.__file__).parents[1])} | changes
    return {name: str(value) for name, value in merged.items() if name != "PYTHONDONTWRITEBYTECODE"}


def run(*arguments, stdin=VALID, program=EVALCTL, env=None, **options):
    data = stdin if isinstance(stdin, bytes) else json.dumps(stdin).encode()
    command = [*program, *map(str, arguments)]
    return subprocess.run(command, input=data, capture_output=True, env=environment(**env or {}), timeout=60, **options)


def answer(done):
    """`recorded <slot>` or the skip's reason, having checked all that holds for every answer."""
    assert (done.returncode, done.stderr, done.stdout.count(b"\n")) == (0, b"", 1), done
    result = json.loads(done.stdout)
    assert list(result) in (["status", "reason"], ["status", "slot", "durability"])
    return result["reason"] if result["status"] == "skipped" else f"{result['status']} {result['slot']}"


class State:
    def __init__(self, root):
        self.root = root
        self.home = root / "jgoneit" / "eval-experiment"
        self.folder = self.home / "v1"
        self.journal = self.folder / "journal.jsonl"
        self.lock = self.folder / "journal.jsonl.lock"

    def run(self, stdin=VALID, **options):
        return run("observe", "--state-root", self.root, stdin=stdin, **options)

    def observe(self, stdin=VALID, **options):
        return answer(self.run(stdin, **options))

    def rows(self):
        return [json.loads(line) for line in self.journal.read_bytes().splitlines()]

    def hold(self, data):
        """Give the journal this content, in a file that the recorder made."""
        if not self.journal.exists():
            assert self.observe() == "recorded 1"
        with self.journal.open("r+b") as handle:
            handle.truncate()
            handle.write(data)


def line(slot=1, **changes):
    row = {"schema_version": "eval-experiment/v1", "slot": slot, "recorded_at": "2026-08-01T12:34:56.12Z"}
    return json.dumps(row | VALID | changes, separators=(",", ":")).encode() + b"\n"
