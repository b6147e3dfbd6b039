import os
import shutil
import subprocess
import sys

import pytest
from support.climb import BENCH, make

from keepgain.store.ledger import Ledger
from keepgain.workspace.sandbox import why_no_bubblewrap


def check(project, bench, **env):
    return make(project, bench=f"{bench} || exit 1\n{BENCH}", measure={"cost": "dear"}).run("check", env=env)


def test_a_socket_fits_in_the_temporary_folder(project, tmp_path):
    manager = f"{sys.executable} -Sc 'import multiprocessing; multiprocessing.Manager().shutdown()'"
    check(project, f"echo $TMPDIR > {tmp_path}/seen; {manager}", KEEPGAIN_SCRATCH=str(tmp_path / ("long" * 20)))
    assert not os.path.lexists((tmp_path / "seen").read_text().strip())


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_launcher_gets_what_starts_python_and_a_command_has_no_terminal(project, tmp_path):
    make(project, bench=f"cat /proc/$PPID/environ > {tmp_path}/seen; (: < /dev/tty) && exit 1\n{BENCH}")
    study = project.read("keepgain.toml").replace('"sh bench.sh"', '["sh", "bench.sh"]\ncost = "dear"')
    project.write({"keepgain.toml": study}).commit()
    env = os.environ | {"LD_LIBRARY_PATH": "/made/up", "MY_TOKEN": "made-up"}
    on_terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"
    command = [sys.executable, "-Sc", on_terminal, shutil.which("keepgain"), "check"]
    subprocess.run(command, cwd=project.root, env=env, stdin=subprocess.DEVNULL, check=True)
    seen = (tmp_path / "seen").read_text()
    assert "LD_LIBRARY_PATH=/made/up" in seen and "MY_TOKEN" not in seen


def test_half_a_line_on_standard_error_does_not_hide_the_metric(project):
    bench = f"printf warning >&2; sleep 0.1\n{BENCH}\nsleep 0.1; echo ' ends' >&2\n"
    make(project, bench=bench, measure={"cost": "dear"}).run("check", status=0)


@pytest.mark.slow
@pytest.mark.skipif(bool(why_no_bubblewrap()), reason="it needs the sandbox")
def test_a_wall_time_leaves_out_the_start_of_the_sandbox(project, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text(f'#!/bin/bash\nsleep 1\nexec {shutil.which("bwrap")} "$@"\n')
    (tmp_path / "bin/bwrap").chmod(0o755)
    measure = {"command": "sleep 0.05", "metric": None, "direction": None, "cost": "dear"}
    make(project, measure=measure, sandbox={"mode": "required"}, budget={"experiments": 1})
    project.run("start", "--yes", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    assert 0.02 < Ledger(next(project.root.glob(".keepgain/*/ledgers/*.jsonl"))).state.terms.score < 1
