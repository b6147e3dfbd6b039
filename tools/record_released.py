"""Record finished and interrupted runs of a released keepgain, as the fixtures of tests/released/.

    mkdir /tmp/released && git archive 275cf9d | tar -x -C /tmp/released
    python -m venv /tmp/released/.venv && /tmp/released/.venv/bin/pip install /tmp/released
    .venv/bin/python tools/record_released.py /tmp/released/.venv/bin/keepgain [STUDY ...]

A fixture that exists is left alone, since it stands for what users have on their disks. Each is an archive of the
project's folder and `expected.json`: what the release showed of the run, and how it finished an interrupted one.
"""

import argparse
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import asdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from released.studies import FIXTURES, STUDIES, Stop, go_on, surroundings
from support.project import Project
from support.server import Server

KILLED_AT_STOP = """
import json, os, signal, sys
from keepgain.cli.main import main
from keepgain.store.ledger import Ledger

stop, append, seen = json.loads(sys.argv.pop(1)), Ledger.append, []

def append_or_die(ledger, name, /, **fields):
    if all((fields | {"event": name}).get(key) == value for key, value in stop["fields"].items()):
        seen.append(name)
    if len(seen) == stop["nth"]:
        os.kill(os.getpid(), signal.SIGKILL)
    append(ledger, name, **fields)

Ledger.append = append_or_die
main()
"""
BUILT_IN_BRIEF = "from keepgain.study.templating import BUILT_IN; print((BUILT_IN / 'brief.md.j2').read_text(), end='')"
GIT_CONFIG = "[user]\nname = Owner\nemail = owner@example.com\n[init]\ntemplateDir=\n[core]\nlogAllRefUpdates=no\n"


class Released:
    """Runs the released program in a project's folder."""

    def __init__(self, program: Path, folder: Path, env: dict[str, str]) -> None:
        self.program, self.python = program, program.with_name("python")
        self.folder, self.env = folder, env

    def __call__(self, *arguments: str) -> str:
        return self._run([self.program, *arguments], 0)

    def kill_at(self, stop: Stop, *arguments: str) -> None:
        self._run([self.python, "-c", KILLED_AT_STOP, json.dumps(asdict(stop)), *arguments], -signal.SIGKILL)

    def built_in_brief(self) -> bytes:
        return self._run([self.python, "-c", BUILT_IN_BRIEF], 0).encode()

    def status(self) -> dict:
        status = json.loads(self("status", "--json"))
        return {key: status[key] for key in ("run", "state", "stop", "experiments", "outcome", "spend")}

    def _run(self, command: list, status: int) -> str:
        options = {"cwd": self.folder, "env": os.environ | self.env, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        if done.returncode != status:
            sys.exit(f"{command[-2:]} in {self.folder} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout


def record(program: Path, name: str, work: Path) -> None:
    study, live, written = STUDIES[name], work / "live", work / "written"
    wanted = {label: FIXTURES / "released" / f"{name}-{label}.tar.xz" for label in ("finished", *study.stops)}
    missing = {label: path for label, path in wanted.items() if not path.exists()}
    if not missing:
        return
    with Server(study.answer) as server:
        env = surroundings(work, name, server) | {"KEEPGAIN_SCRATCH": str(work / "scratch")}
        keepgain = Released(program, live / "project", env)
        study.write(Project(live / "project"), keepgain)
        shutil.copytree(live, written)
        for label, path in missing.items():
            shutil.rmtree(live)
            shutil.copytree(written, live)
            if label == "finished":
                keepgain(*study.begin)
            else:
                keepgain.kill_at(study.stops[label], *study.begin)
            if name == "scheduled":
                keepgain("schedule", "push")
            kept = Path(shutil.copytree(live, work / label))
            expected = {"shown": keepgain.status()}
            if label != "finished":
                before = len(server.calls) + len(Path(env["PAID"]).read_text())
                go_on(name, keepgain)
                expected["calls"] = len(server.calls) + len(Path(env["PAID"]).read_text()) - before
                expected["resumed"] = keepgain.status()
            (kept / "expected.json").write_text(json.dumps(expected, indent=1))
            pack(kept, path, [str(work), str(program.parents[2]), server.root.partition("//")[2], socket.gethostname()])
            outcome = expected.get("resumed", expected["shown"])["outcome"]
            print(f"{path.name}: {outcome['verdict']}, {expected.get('calls', 0)} calls to go", flush=True)


def pack(folder: Path, path: Path, private: list[str]) -> None:
    """Write the archive, unless something in it tells of this machine."""
    for objects in folder.glob("**/*.git/objects"):
        subprocess.run(["git", "--git-dir", objects.parent, "repack", "-adq"], check=True)
    files = [file for file in folder.rglob("*") if file.is_file() and "objects" not in file.parts]
    contents = {file: file.read_bytes() for file in files if file.suffix != ".bundle"}
    for objects in folder.glob("**/*.git/objects"):
        command = ["git", "--git-dir", objects.parent, "cat-file", "--batch-all-objects", "--batch"]
        contents[objects] = subprocess.run(command, capture_output=True, check=True).stdout
    for file, data in contents.items():
        for text in private:
            if re.search(rf"(?<!\w){re.escape(text)}\b".encode(), data):
                sys.exit(f"{file} holds {text!r}, which belongs to this machine.")
    with tarfile.open(path, "w:xz", format=tarfile.GNU_FORMAT) as archive:
        archive.add(folder, ".", filter=without_owner)


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the released keepgain, in its virtual environment")
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=f"of {', '.join(STUDIES)}; by default all")
    arguments = parser.parse_args()
    path = os.environ["PATH"]
    for name in arguments.studies:
        with tempfile.TemporaryDirectory() as folder:
            (config := Path(folder, "gitconfig")).write_text(GIT_CONFIG)
            os.environ.clear()
            os.environ.update(PATH=path, GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1")
            record(arguments.program.absolute(), name, Path(folder))


if __name__ == "__main__":
    main()
