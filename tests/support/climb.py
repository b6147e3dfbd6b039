"""A tiny command study: the score is the first word of src/value, and each experiment is a line of shell."""

import os
import time

import psutil
import tomlkit

BENCH = 'read value rest < src/value\necho "ms: $value"\n'
NOISY = "awk -v n=$$ '{srand(n); printf \"ms: %.4f\\n\", $1 * (0.98 + 0.04 * rand()); exit}' src/value\n"


def make(project, steps=(), *, bench=BENCH, files=None, git=True, **tables):
    """Write and commit the project. A keyword is a key of the study; a table's keys are merged with these."""
    arms = "".join(f"{n})\n{step}\n;;\n" for n, step in enumerate(steps, 1))
    study = {
        "editable": ["src/**"],
        "measure": {"command": "sh bench.sh", "metric": "ms", "direction": "lower"},
        "proposer": {"kind": "command", "command": "./propose.sh"},
        "budget": {"experiments": len(steps)},
        "sandbox": {"mode": "off"},
    }
    for key, value in tables.items():
        merged = isinstance(value, dict) and key in study
        study[key] = {k: v for k, v in (study[key] | value).items() if v is not None} if merged else value
    script = f'#!/bin/sh\ncase $KEEPGAIN_EXPERIMENT in\n{arms}esac\necho "step $KEEPGAIN_EXPERIMENT"\n'
    toml = tomlkit.dumps({key: value for key, value in study.items() if value is not None})
    project.write(
        {"src/value": "100\n", "bench.sh": bench, "propose.sh": script, "keepgain.toml": toml} | (files or {})
    )
    return project.commit() if git else project


def to(*values):
    return [f"echo '{value}' > src/value" for value in values]


def climb(project, steps=(), **options):
    return make(project, steps, **options).json("run", "--yes")


def verdicts(status):
    return [experiment["verdict"] for experiment in status["experiments"]]


def reasons(status):
    return [experiment["reason"] for experiment in status["experiments"]]


def edit_study(project, table, **keys):
    study = tomlkit.parse(project.read("keepgain.toml"))
    study.setdefault(table, {}).update(keys)
    (project.root / "keepgain.toml").write_text(tomlkit.dumps(study))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def live_commands():
    """Processes that this test's studies started."""
    found = []
    for process in psutil.process_iter():
        try:
            if process.environ().get("KEEPGAIN_COPIES", "").startswith(os.environ["KEEPGAIN_SCRATCH"] + "/"):
                found.append(process.cmdline())
        except psutil.Error:
            continue
    return found


def copies():
    return os.listdir(os.environ["KEEPGAIN_SCRATCH"])  # noqa: PTH208
