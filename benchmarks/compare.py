"""`keepgain compare` on a real program under load, beside hyperfine: how often each sees a difference.

The program is gzip, committed with its input, Python's own argparse.py and typing.py. The planted change makes that
input longer. hyperfine gives no verdict, so it is read in two ways: by Welch's test on its times, as its own script
does, and by its summary line, where "1.20 ± 0.10 times faster" counts if the ± does not reach 1.
"""

import argparse
import json
import math
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean, variance

from simulation import table

from keepgain.compare.measuring import compare
from keepgain.compare.options import Options
from keepgain.referee.distributions import t_quantile

INPUT_BYTES = 150_000
OWN_TIME = "TIMEFORMAT='%3U %3S'; time ./gzip -c input input input > /dev/null"
METRICS = {
    "wall time": {"measure.command": "./gzip -c input > /dev/null"},
    "CPU time": {
        "measure.command": f"""bash -c "{OWN_TIME}" 2>&1 | awk '{{print "seconds:", $1 + $2}}'""",
        "measure.metric": "seconds",
    },
}
READERS = ("keepgain", "hyperfine, Welch's test", "hyperfine's summary line")


def git(*arguments):
    who = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *who, *arguments], check=True, capture_output=True)


def make_history(folder, planted):
    """A repository with the tags a and b, and a checkout of each for hyperfine."""
    library = Path(sysconfig.get_path("stdlib"))
    text = (library / "argparse.py").read_bytes() + (library / "typing.py").read_bytes()
    (folder / "repo").mkdir()
    os.chdir(folder / "repo")
    git("init", "-q")
    shutil.copy(shutil.which("gzip"), "gzip")
    for tag, size in (("a", INPUT_BYTES), ("b", round(INPUT_BYTES * (1 + planted)))):
        Path("input").write_bytes(text[:size])
        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", tag)
        git("tag", tag)
        git("worktree", "add", "-q", str(folder / tag), tag)


def by_keepgain(metric, runs):
    return compare(["a", "b"], Options(keys=METRICS[metric], count=runs)).verdict


def by_hyperfine(folder, runs):
    commands = [f"{folder / tag / 'gzip'} -c {folder / tag / 'input'}" for tag in "ab"]
    flags = ["-N", "--warmup", "1", "--runs", str(runs), "--export-json", str(folder / "times.json")]
    subprocess.run(["hyperfine", *flags, *commands], check=True, capture_output=True)
    a, b = (each["times"] for each in json.loads((folder / "times.json").read_text())["results"])
    way = "better" if fmean(b) < fmean(a) else "worse"

    shares = [variance(times) / runs for times in (a, b)]
    freedom = sum(shares) ** 2 / sum(share**2 / (runs - 1) for share in shares)
    by_welch = abs(fmean(b) - fmean(a)) > t_quantile(0.975, round(freedom)) * math.sqrt(sum(shares))
    ratio = max(fmean(a), fmean(b)) / min(fmean(a), fmean(b))
    spread = ratio * math.sqrt(sum(variance(times) / fmean(times) ** 2 for times in (a, b)))
    return [way if shown else "unclear" for shown in (by_welch, ratio - spread > 1)]


def keep_busy():
    """Work in bursts, as a build in another terminal does."""
    while True:
        end = time.monotonic() + random.expovariate(1)
        while time.monotonic() < end:
            pass
        time.sleep(random.expovariate(1))


def row(planted, metric, runs, trials):
    counts, loads = [Counter() for _ in READERS], []
    with tempfile.TemporaryDirectory() as name:
        make_history(Path(name), planted)
        for trial in range(trials):
            verdicts = [by_keepgain(metric, runs)]
            if metric == "wall time":  # hyperfine has no other for a single run
                verdicts += by_hyperfine(Path(name), runs)
            for count, verdict in zip(counts, verdicts, strict=False):
                count[verdict] += 1
            loads.append(os.getloadavg()[0])
            print(f"{planted} {runs} {trial + 1} {loads[-1]:.1f} {' '.join(verdicts)}", file=sys.stderr)
        os.chdir("/")
    change = f"{planted:.0%} more input" if planted else "none"
    verdicts = (f"{each['worse']} / {each['better']}" if each else "" for each in counts)
    return [change, metric, runs, trials, f"{fmean(loads):.0f}", *verdicts]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs=3, default=[300, 20, 20], help="of each row")
    parser.add_argument("--load", type=int, default=2 * (os.cpu_count() or 1), help="processes that work in bursts")
    options = parser.parse_args()
    for _ in range(options.load):
        multiprocessing.Process(target=keep_busy, daemon=True).start()
    cells = [(0.0, "wall time", 20), (0.1, "wall time", 100), (0.05, "CPU time", 30)]
    header = ["change", "metric", "runs of each", "trials", "load", *(f"{name}: worse / better" for name in READERS)]
    table(header, [row(*cell, trials) for cell, trials in zip(cells, options.trials, strict=True) if trials])
