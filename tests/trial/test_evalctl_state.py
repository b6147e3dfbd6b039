import itertools
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.recorder import EVALCTL, PYTHON, VALID, State, answer, environment, line, run

from evalctl.folder import PrivateFolder

WINDOWS = sys.platform == "win32"
posix = pytest.mark.skipif(WINDOWS, reason="modes, owners and symlinks as POSIX has them")
PRIVATE = ["jgoneit", "home", "folder", "journal", "lock"]


def part(state, name):
    return {"above": state.root.parent, "jgoneit": state.home.parent}.get(name) or getattr(state, name)


def test_the_root_is_the_flag_or_xdg_or_under_home(tmp_path):
    base = tmp_path.resolve()
    env = {"HOME": base, "USERPROFILE": base, "XDG_STATE_HOME": base / "xdg"}
    assert answer(run("observe", "--state-root", base / "flag", env=env)) == "recorded 1"
    assert answer(run("observe", env=env)) == "recorded 1"
    assert answer(run("observe", env=env | {"XDG_STATE_HOME": ""})) == "recorded 1"
    for root in ("flag", "xdg", ".local/state"):
        assert len(State(base / root).rows()) == 1


@pytest.mark.parametrize("spelling", ["", "state", "{top}", "{0}{s}", "{0}{s}{s}a", "{0}{s}.{s}a", "{0}{s}..{s}a"])
def test_a_root_must_be_absolute_and_normalised(spelling, state, tmp_path):
    root = spelling.format(state.root, s=os.sep, top=state.root.anchor)
    env = {"XDG_STATE_HOME": state.root}
    assert answer(run("observe", "--state-root", root, cwd=tmp_path, env=env)) == "unsafe-state-path"
    assert not list(tmp_path.iterdir())


def test_a_relative_default_root_is_refused(tmp_path):
    for env in ({"XDG_STATE_HOME": "state"}, {"HOME": "home", "USERPROFILE": "home"}):
        assert answer(run("observe", env=env, cwd=tmp_path)) == "unsafe-state-path"


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_a_root_in_a_git_work_tree_is_refused(make, state):
    make(state.root.with_name(".git"))
    assert state.observe() == "unsafe-state-path"
    assert not state.root.exists()


def test_legacy_state_is_neither_read_nor_moved(state):
    state.observe()
    legacy = state.home.with_name("eval") / "v1" / "observations.jsonl"
    legacy.parent.mkdir(parents=True)
    legacy.write_text("not json")
    assert state.observe() == "recorded 2"
    assert legacy.read_text() == "not json"


@posix
@pytest.mark.parametrize("umask", [0, 0o777])
def test_state_is_private_whatever_the_umask(umask, state):
    assert state.observe(umask=umask, env={"PYTHONPYCACHEPREFIX": os.devnull}) == "recorded 1"
    assert [part(state, name).stat().st_mode & 0o777 for name in ["root", *PRIVATE]] == [0o700] * 4 + [0o600] * 2


@posix
@pytest.mark.parametrize(
    ("name", "mode", "result"),
    [
        *[(name, 0o750, "state-permission-denied") for name in PRIVATE[:3]],
        ("journal", 0o604, "state-permission-denied"),
        ("journal", 0o400, "state-permission-denied"),
        ("lock", 0o640, "state-permission-denied"),
        ("root", 0o770, "state-permission-denied"),
        ("above", 0o777, "state-permission-denied"),
        ("root", 0o755, "recorded 2"),
        ("above", 0o1777, "recorded 2"),
    ],
)
def test_modes_are_judged_and_never_repaired(name, mode, result, state):
    state.observe()
    part(state, name).chmod(mode)
    assert state.observe() == result
    assert part(state, name).stat().st_mode & 0o7777 == mode


@pytest.mark.skipif(WINDOWS or os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("name", ["root", *PRIVATE])
def test_another_owner_is_refused(name, state):
    state.observe()
    os.chown(part(state, name), 4242, -1)
    assert state.observe() == "state-permission-denied"


@pytest.mark.skipif(sys.platform == "linux", reason="on Linux the mode bounds any access control list")
@pytest.mark.parametrize("name", PRIVATE)
def test_an_access_control_list_that_admits_others_is_refused(name, state):
    state.observe()
    path = str(part(state, name))
    grant = ["icacls", path, "/grant", "*S-1-1-0:R"] if WINDOWS else ["chmod", "+a", "everyone allow read", path]
    subprocess.run(grant, check=True, capture_output=True)
    assert state.observe() == "state-permission-denied"


@pytest.mark.parametrize("name", ["root", *PRIVATE])
def test_links_are_not_followed(name, state):
    state.observe()
    path, moved = part(state, name), state.root.with_name("moved")
    path.rename(moved)
    if WINDOWS and moved.is_dir():
        subprocess.run(["cmd", "/c", "mklink", "/J", str(path), str(moved)], check=True, capture_output=True)
    else:
        path.symlink_to(moved)
    assert state.observe() == "unsafe-state-path"
    assert len(state.rows()) == 1


@posix
def test_a_link_above_the_root_or_to_nowhere_is_refused(state, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    assert State(tmp_path / "link" / "state").observe() == "unsafe-state-path"
    state.observe()
    state.lock.unlink()
    state.lock.symlink_to(tmp_path / "absent")
    assert state.observe() == "unsafe-state-path"
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize("name", ["journal", "lock"])
def test_hard_links_are_refused(name, state):
    state.observe()
    state.root.with_name("twin").hardlink_to(part(state, name))
    assert state.observe() == "unsafe-state-path"


@pytest.mark.parametrize("name", ["journal", "lock", "folder"])
def test_the_wrong_kind_of_file_is_refused(name, state):
    state.observe()
    path = part(state, name)
    path.rename(state.root.with_name("moved"))
    path.touch() if name == "folder" else path.mkdir()
    assert state.observe() == "unsafe-state-path"


@posix
def test_a_named_pipe_does_not_hang(state):
    state.observe()
    state.journal.unlink()
    os.mkfifo(state.journal, 0o600)
    assert state.observe() == "unsafe-state-path"


def test_the_twenty_first_row_is_refused_and_rows_never_change(state):
    before = b"".join(line(slot) for slot in range(1, 20))
    state.hold(before)
    assert [state.observe(), state.observe()] == ["recorded 20", "journal-full"]
    assert state.journal.read_bytes().startswith(before)
    assert len(state.rows()) == 20
    assert sorted(path.name for path in state.folder.iterdir()) == ["journal.jsonl", "journal.jsonl.lock"]


def test_an_empty_journal_and_a_stored_one_are_valid(state):
    state.hold(b"")
    assert state.observe() == "recorded 1"
    state.hold((Path(__file__).parents[1] / "fixtures/formats/eval-journal-v1.jsonl").read_bytes())
    assert state.observe() == "recorded 3"


TIMES = ("12:00:00.120Z", "12:00:00+00:00", "12:00:00.1234567891Z", "24:00:00Z", "12:00:00.Z")
DAMAGED = {
    "blank line": line(1) + b"\n",
    "no last newline": line(1)[:-1],
    "crlf": line(1).replace(b"\n", b"\r\n"),
    "starts at two": line(2),
    "gap": line(1) + line(3),
    "repeat": line(1) + line(1),
    "slot true": line(True),
    "twenty-one rows": b"".join(line(slot) for slot in range(1, 22)),
    "over 64 KiB": b" " * 65_536 + line(1),
    "bad first row": line(1, outcome="done") + line(2),
    "other schema": line(1, schema_version="eval-observation/v1"),
    "extra key": line(1, task="t-1"),
    "no such day": line(1, recorded_at="2026-02-29T12:00:00Z"),
    **{f"time {time}": line(1, recorded_at=f"2026-08-01T{time}") for time in TIMES},
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_journal_is_left_alone(name, state):
    state.hold(DAMAGED[name])
    assert state.observe() == "invalid-state-data"
    assert state.journal.read_bytes() == DAMAGED[name]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 380), st.integers(0, 9), st.binary(max_size=4))
def test_no_journal_gives_a_traceback_or_loses_a_byte(state, at, cut, new):
    whole = line(1) + line(2)
    state.hold(data := whole[:at] + new + whole[at + cut :])
    assert state.observe() in ("invalid-state-data", "recorded 3")
    assert state.journal.read_bytes().startswith(data)


def test_a_held_lock_times_out_after_two_seconds(state):
    with PrivateFolder(str(state.root), ("jgoneit", "eval-experiment", "v1")) as folder:
        folder.lock("journal.jsonl.lock")
        began = time.monotonic()
        assert state.observe() == "state-lock-timeout"
        assert time.monotonic() - began >= 2
    assert state.observe() == "recorded 1"


def test_forty_writers_at_once_fill_slots_one_to_twenty(state):
    command = [*EVALCTL, "observe", "--state-root", str(state.root)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen(command, env=environment(), **pipes) for _ in range(40)]
    for number, writer in enumerate(writers):
        writer.stdin.write(json.dumps(VALID | {"ward": {"used": True, "version": str(number)}}).encode())
    for writer in writers:
        writer.stdin.close()
    results = [json.loads(writer.stdout.read()) for writer in writers]
    assert [writer.wait() for writer in writers] == [0] * 40
    claimed = sorted((result["slot"], str(number)) for number, result in enumerate(results) if "slot" in result)
    assert [slot for slot, _ in claimed] == list(range(1, 21))
    assert [(row["slot"], row["ward"]["version"]) for row in state.rows()] == claimed
    assert {result.get("reason") for result in results} <= {None, "journal-full", "state-lock-timeout"}


def patched(code):
    """The real program, with `code` run first."""
    return [*PYTHON, "-c", f"import os\nfrom evalctl.folder import system\n{code}\nimport evalctl.__main__"]


FAULT = """
steps = 0
def faulty(module, name):
    real = getattr(module, name)
    def step(*arguments):
        global steps
        if module is os and arguments[0] == 1:
            return real(*arguments)
        steps += 1
        if steps == {step}:
            if name == "write":
                real(arguments[0], arguments[1][:-40])
            open({mark!r}, "w").close()
            {fault}
        return real(*arguments)
    setattr(module, name, step)
for name in ("try_lock", "sync", "replace", "sync_folder"):
    faulty(system, name)
faulty(os, "write")
open_at = system.open_at
system.open_file = open_at
faulty(system, "open_file")
system.open_at = lambda *arguments: (open_at if arguments[2] == "folder" else system.open_file)(*arguments)
"""


@pytest.mark.parametrize("fault", ["os.kill(os.getpid(), 9)", "raise OSError(5, 'I/O error')"], ids=["kill", "error"])
def test_a_fault_at_each_step_leaves_the_old_journal_or_the_new(fault, state):
    mark, seen = state.root.with_name("fault"), []
    for step in itertools.count(1):
        state.hold(line(1))
        done = state.run(program=patched(FAULT.format(step=step, fault=fault, mark=str(mark))))
        if not mark.exists():
            break
        mark.unlink()
        assert state.journal.read_bytes().startswith(line(1))
        seen.append(len(state.rows()))
        if "kill" in fault:
            assert done.returncode != 0
        else:
            recorded = {"status": "recorded", "slot": 2, "durability": "unconfirmed"}
            assert answer(done) == ("recorded 2" if seen[-1] == 2 else "state-io-error")
            assert seen[-1] == 1 or json.loads(done.stdout) == recorded
            assert len(list(state.folder.iterdir())) == 2
    assert answer(done) == "recorded 2"
    assert seen == sorted(seen)
    assert seen.count(1) >= 8
    assert seen[-1] == 2
    left = {path.name for path in state.folder.iterdir()} - {"journal.jsonl", "journal.jsonl.lock"}
    assert bool(left) == ("kill" in fault)
    assert all(re.fullmatch(r"\.journal\.jsonl\.tmp-[0-9a-f]{24}", name) for name in left)


def test_a_permission_error_from_the_system_is_named(state):
    refuse = "def refuse(*_): raise PermissionError(13, 'denied')\nsystem.make_folder = refuse"
    assert state.observe(program=patched(refuse)) == "state-permission-denied"


def test_a_copy_that_is_not_the_old_rows_and_one_more_is_never_swapped_in(state):
    state.hold(line(1))
    garble = "write = os.write\nos.write = lambda to, data: write(to, data if to == 1 else data.upper())"
    assert state.observe(program=patched(garble)) == "state-io-error"
    assert state.journal.read_bytes() == line(1)


@posix
@pytest.mark.parametrize("name", ["lock", "folder"])
def test_state_that_moves_during_the_write_is_not_written(name, state):
    state.hold(line(1))
    moved = state.root.with_name("moved")
    move = f"system.sync = lambda _: os.rename({str(part(state, name))!r}, {str(moved)!r})"
    assert state.observe(program=patched(move)) == "unsafe-state-path"
    assert (moved / "journal.jsonl" if name == "folder" else state.journal).read_bytes() == line(1)
