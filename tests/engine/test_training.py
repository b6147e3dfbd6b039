"""A training run that is lost is ended early, and one that is only behind is not."""

import json
import math
from pathlib import Path

import pytest
from support.climb import make

from keepgain.measures.command.curves import read_progress
from keepgain.measures.command.training import Training
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable

USUAL = [10.8, 5.6, 4.6, 4.2, 4.0, 3.8, 3.6, 3.5, 3.4, 3.3]


def fate(values, line="step {n}: val_loss {value}\n", usual=USUAL, **table):
    """Why the run is ended, and after how many lines; None if it is not."""
    table = CommandTable(**({"command": "x", "direction": "lower"} | (table or {"metric": "val_loss"})))
    output = "".join(line.format(n=n, value=value) for n, value in enumerate(usual))
    watch = Training(
        table, CommandTerms(samples=[{"progress": Training(table, CommandTerms()).progress(output)}])
    ).watch()
    for n, value in enumerate(values):
        text = line.format(n=n, value=value).encode()
        if watch and (watch(b"o", text[:-3]) or watch(b"o", text[-3:])):
            return watch.reason.partition(":")[0], n + 1
    return None


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10.8, 6, math.nan, math.nan], ("val_loss turned NaN", 3)),
        ([10.8, math.inf], ("val_loss turned infinite", 2)),
        ([10.8, 7, 30, 90, 400, 2000], ("val_loss diverged", 5)),
        ([10.8, 5, 4, 11.5, 11.2, 11.3, 11.2, 11.4, 11.3, 11.3], ("val_loss diverged", 9)),
        ([10.8, 10.1, 9.5, 9, 8.7, 8.5, 8.3, 8.2], None),
        ([10.8, 5, 40, 20, 17, 9, 4, 3], None),
        ([50, 45, 46, 47, 30, 20], None),
        ([10.8, 11, 11.1, 11.2, 11.2, 11.3, 11.3, 11.4, 8, 3], None),
    ],
)
def test_only_a_run_that_is_lost_is_ended(values, expected):
    assert fate(values) == expected


@pytest.mark.parametrize(
    "line",
    ["\rstep {n} (3.0%) | loss: {value} | dt: 31ms \r", "iter {n}: loss {value}, lr 1e-3\n", "{{'loss': '{value}'}}\n"],
)
def test_a_loss_beside_the_metric_is_watched_but_may_overflow_once(line):
    assert fate([9, math.nan, 5, 4], line, metric="val_bpb") is None
    assert fate([9, *[math.nan] * 5], line, metric="val_bpb") == ("loss turned NaN", 4)


def test_a_pattern_that_skips_nan_does_not_hide_it():
    assert fate([9, math.nan], "val_loss:{value}\n", regex=r"val_loss:([\d.]+)") == ("val_loss turned NaN", 2)


def test_what_the_baseline_does_too_ends_nothing():
    assert fate([math.nan, 9, math.nan, 5], usual=[math.nan, *USUAL]) is None
    assert fate([10, 90, 400, 900], "ms: {value}\n", metric="ms") is None


def test_numbers_that_appear_once_are_read():
    progress = read_progress("step 1/9 loss 3\nstep 2/9 loss 2\nval_bpb: 0.99\npeak_vram_mb:  45060.2\n", ["val_bpb"])
    assert (progress.curves["loss"].points, progress.numbers) == ([3, 2], {"peak_vram_mb": 45060.2})


def test_no_published_run_is_ended(shared):
    runs = [json.loads(line) for line in (shared / "data/nanogpt-curves/curves.jsonl").read_text().splitlines()]
    for run, other in zip(runs[::4], runs[::-4], strict=False):
        assert fate(run["val_loss"], usual=other["val_loss"]) is None, run["path"]


TRAIN = """
import time
rate = float(open("src/value").read())
loss = 8.0
for step in range(6):
    loss = loss * rate if rate else float("nan")
    print(f"step {step} val_loss: {loss:.4f}")
    time.sleep(0 if rate else 600)
print("peak_vram_mb:", 100 * rate)
"""


def test_a_lost_run_is_ended_though_python_buffers_and_the_brief_has_the_curves(project):
    measure = {"command": "python -S train.py", "metric": "val_loss", "pick": "last", "timeout": 3000, "cost": "dear"}
    files = {"train.py": TRAIN, "src/value": "0.5\n"}
    move = make(project, measure=measure, files=files, budget={"experiments": 5}).json("start", "--yes")
    Path(move["workdir"], "src/value").write_text("0\n")
    tried = project.json("try", "-m", "no rate")
    assert tried["verdict"] == "invalid"
    assert tried["reason"].startswith("ended early")
    brief = Path(tried["brief"]).read_text()
    assert "val_loss turned NaN" in brief
    assert "val_loss, printed 6 times: 4 2 1 0.5 0.25 0.125" in brief
    assert "peak_vram_mb 50" in brief
