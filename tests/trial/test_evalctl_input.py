import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.recorder import DURABILITY, EVALCTL, PYTHON, UNUSED, VALID, answer, environment, run

COUNTS = ("defects_caught_before_terminal", "added_user_interventions", "interaction_seconds")
TEXT = json.dumps(VALID).encode()
seeded = settings(
    derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)


def ward(**fields):
    return VALID | {"ward": {"used": True, "version": None} | fields}


def count(spelling):
    return json.dumps(ward(interaction_seconds=777)).replace("777", spelling).encode()


def without(value, key):
    return {name: item for name, item in value.items() if name != key}


def test_version():
    done = run("--version")
    assert (done.returncode, done.stdout) == (0, b"evalctl 0.2.0-experiment.1\n")


def test_help():
    done = run("--help")
    assert done.returncode == 0
    assert b"observe [--state-root ABS]" in done.stdout


@pytest.mark.parametrize(
    "arguments", ["", "report", "observe extra", "observe --force", "observe --state-root", "--version observe"]
)
def test_bad_arguments_exit_64(arguments, state):
    done = run(*arguments.split(), env={"XDG_STATE_HOME": state.root})
    assert (done.returncode, done.stdout) == (64, b"")
    assert b"usage" in done.stderr
    assert not state.root.exists()


def test_a_row_is_compact_ordered_and_stamped(state):
    effects = dict(zip(COUNTS, (1, 0, 2**63 - 1), strict=True)) | {"normal_work_blocked": False}
    module = {"used": True, "version": "V1.0_b+7-" + "x" * 119} | effects
    backwards = dict(reversed(module.items()))
    done = state.run({"seal": backwards, "ward": backwards, "rework_required": False, "outcome": "abandoned"})
    assert done.stdout == b'{"status":"recorded","slot":1,"durability":"%s"}\n' % DURABILITY.encode()
    stamp = state.rows()[0]["recorded_at"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{0,8}[1-9])?Z", stamp)
    assert abs((datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()) < 120
    row = {"schema_version": "eval-experiment/v1", "slot": 1, "recorded_at": stamp, "outcome": "abandoned"}
    row |= {"rework_required": False, "ward": module, "seal": module}
    assert state.journal.read_bytes() == json.dumps(row, separators=(",", ":")).encode() + b"\n"


@pytest.mark.parametrize(("nanoseconds", "fraction"), [(0, ""), (120_000_000, ".12"), (1, ".000000001")])
def test_the_time_is_utc_with_no_trailing_zeros(state, nanoseconds, fraction):
    clock = f"import time; time.time_ns = lambda: 60 * 10**9 + {nanoseconds}; import evalctl.__main__"
    assert state.observe(program=[*PYTHON, "-c", clock], env={"TZ": "JST-9"}) == "recorded 1"
    assert state.rows()[0]["recorded_at"] == f"1970-01-01T00:01:00{fraction}Z"


INVALID = {
    "empty": b"",
    "prose": b"it went well",
    "array": [VALID],
    "null": b"null",
    "two objects": TEXT + TEXT,
    "text after": TEXT + b" ok",
    "not utf-8": TEXT.replace(b"completed", b"\xff"),
    "utf-16": TEXT.decode().encode("utf-16"),
    "one byte too long": TEXT.ljust(65_537),
    "deep": b"[" * 60_000,
    "duplicate key": b'{"outcome":"completed",' + TEXT[1:],
    "duplicate nested key": TEXT.replace(b'"used": true', b'"used": true, "\\u0075sed": true'),
    "unknown key": VALID | {"note": "free text"},
    "unknown nested key": ward(task="fix the build"),
    "key in capitals": without(VALID, "outcome") | {"Outcome": "completed"},
    **{f"supplied {key}": VALID | {key: 1} for key in ("schema_version", "slot", "recorded_at")},
    **{f"no {key}": without(VALID, key) for key in VALID},
    **{f"no {key}": VALID | {"seal": without(UNUSED, key)} for key in UNUSED},
    "unknown outcome": VALID | {"outcome": "done"},
    "null module": VALID | {"seal": None},
    "null rework": VALID | {"rework_required": None},
    "numeric rework": VALID | {"rework_required": 0},
    "numeric used": ward(used=1),
    "null blocked": ward(normal_work_blocked=None),
    "unused with a version": ward(used=False, version="1"),
    "unused with a zero": ward(used=False, interaction_seconds=0),
    "unused with a false": ward(used=False, normal_work_blocked=False),
    **{f"version {v!r:.9}": ward(version=v) for v in ("", "-1", "1 beta", "1\n", "é", "x" * 129, 1)},
    **{f"negative {key}": ward(**{key: -1}) for key in COUNTS},
    **{f"count {n:.20}": count(n) for n in ("1.0", "1e0", "-0", '"1"', "true", "null", "NaN", str(2**63), "9" * 5000)},
}


@pytest.mark.parametrize("name", INVALID)
def test_invalid_input_is_skipped_and_touches_nothing(name, state):
    done = state.run(INVALID[name])
    assert (done.returncode, done.stdout) == (0, b'{"status":"skipped","reason":"invalid-observation"}\n')
    assert not state.root.exists()


def test_input_of_exactly_the_limit_is_recorded(state):
    assert state.observe(b"\r\n\t" + TEXT.ljust(65_533)) == "recorded 1"


def test_bad_input_wins_over_a_bad_path():
    assert answer(run("observe", "--state-root", "relative", stdin=b"{}")) == "invalid-observation"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and terminal")
def test_awkward_streams_do_not_change_the_exit_status(state):
    command = [*EVALCTL, "observe", f"--state-root={state.root}"]
    assert answer(run(program=["sh", "-c", '"$@" <&-', "sh", *command])) == "invalid-observation"
    assert answer(run(program=["sh", "-c", '"$@" </dev/zero', "sh", *command])) == "invalid-observation"
    ours, theirs = os.openpty()
    waiting = subprocess.run(command, stdin=theirs, capture_output=True, env=environment(), timeout=60)
    os.close(ours), os.close(theirs)
    assert answer(waiting) == "invalid-observation"
    assert run(program=["sh", "-c", '"$@" >&- 2>&-', "sh", *command]).returncode == 0
    assert len(state.rows()) == 1


effects = dict.fromkeys(COUNTS, st.integers(0, 2**63 - 1)) | {"normal_work_blocked": st.booleans()}
versions = st.none() | st.from_regex(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,127}", fullmatch=True)
modules = st.just(UNUSED) | st.fixed_dictionaries({"used": st.just(True), "version": versions}, optional=effects)
observations = st.fixed_dictionaries(
    {"outcome": st.sampled_from(["completed", "failed", "abandoned"]), "ward": modules, "seal": modules},
    optional={"rework_required": st.booleans()},
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*VALID, *UNUSED]), inner),
    max_leaves=4,
)
wrong_values = st.builds(lambda key, value: VALID | {key: value}, st.sampled_from([*VALID, "rework_required"]), values)
wrong_effects = st.builds(lambda key, value: ward(**{key: value}), st.sampled_from([*UNUSED, *effects]), values)
spliced = st.builds(lambda at, cut, new: TEXT[:at] + new + TEXT[at + cut :], *[st.integers(0, 99)] * 2, st.binary())


@pytest.mark.slow
@seeded
@given(observations)
def test_any_valid_observation_is_stored_as_given(state, observation):
    state.journal.unlink(missing_ok=True)
    assert state.observe(observation) == "recorded 1"
    assert dict(list(state.rows()[0].items())[3:]) == observation


@pytest.mark.slow
@settings(seeded, max_examples=60)
@given(wrong_values | wrong_effects | spliced)
def test_no_input_gives_a_traceback_or_another_status(state, data):
    state.journal.unlink(missing_ok=True)
    assert state.observe(data) in ("invalid-observation", "recorded 1")


@pytest.mark.slow
@seeded
@given(st.lists(st.sampled_from(["observe", "--state-root", "--version", "-h", "--", "", "x", "é"]), max_size=4))
def test_no_arguments_give_a_traceback_or_another_status(state, arguments):
    done = run(*arguments, env={"XDG_STATE_HOME": state.root})
    assert done.returncode in (0, 64)
    assert b"Traceback" not in done.stderr
