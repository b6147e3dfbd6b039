"""Experiments finished in a fixed time by 1 and by 8 workers, locally and on Ray, with a measure that waits."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.cluster import Cluster

# Each experiment edits a file of its own. One in ten is a gain, which is measured again on top of any newer best.
STUDY = """editable = ["src/**"]
proposer = {{ kind = "command", command = 'n=$KEEPGAIN_EXPERIMENT; echo $((n % 10 == 0 ? -1 : 1)) > src/$n' }}
budget = {{ experiments = {experiments} }}
parallel = {{ workers = {workers}, share_machine = true{ray} }}
[measure]
command = "sleep {wait}; cat src/* | awk '{{sum += $1}} END {{print \\"cost:\\", sum}}'"
metric = "cost"
direction = "lower"
cost = "dear"
"""


def finished(workers, wait, window, cluster=None):
    """Verdicts in the first `window` seconds of the search, start-up included."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "src").mkdir()
        (folder / "src/0").write_text("1000\n")
        ray = f', ray = "{cluster.address}"' if cluster else ""
        study = STUDY.format(experiments=int(workers * window / wait), workers=workers, ray=ray, wait=wait)
        (folder / "keepgain.toml").write_text(study)
        command = [sys.executable, "-m", "keepgain", "run", "--yes"]
        subprocess.run(
            command, cwd=folder, env=os.environ | (cluster.env if cluster else {}), check=True, capture_output=True
        )
        events = list(map(json.loads, next(folder.glob(".keepgain/*/ledgers/*")).read_text().splitlines()))
    start = datetime.fromisoformat(events[0]["time"])
    times = [datetime.fromisoformat(event["time"]) for event in events if event["event"] == "verdict"]
    return sum((time - start).total_seconds() <= window for time in times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=1.5, help="seconds that one measurement waits")
    parser.add_argument("--window", type=float, default=45, help="seconds in which verdicts are counted")
    options = parser.parse_args()

    def row(name, cluster=None):
        one, eight = (finished(workers, options.wait, options.window, cluster) for workers in (1, 8))
        print(f"| {name} | {one} | {eight} | {eight / one:.1f} |", flush=True)

    print("| back end | 1 worker | 8 workers | ratio |\n|---|---|---|---|")
    row("this machine")
    with closing(Cluster(["first", "second"])) as cluster:
        row("Ray, two nodes", cluster)


if __name__ == "__main__":
    main()
