"""The engine's own cost per experiment, and how quickly `--help` and `status` answer.

Own cost is the time between verdicts, less what the same commands take when run bare. So it includes git, the guards,
the ledger's flushes, cleaning the copies, and the sandbox.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import fmean, median

KEEPGAIN = [sys.executable, "-m", "keepgain"]
# One experiment in five is a gain.
PROPOSE = 'n=$KEEPGAIN_EXPERIMENT; echo "$((n / 5 - (n % 5 == 1))) $n" > src/value; echo "idea $n"'
EXACT = 'read level n < src/value; echo "score: $((1000 + 10 * level))"'
NOISY = 'read level n < src/value; echo "score: $((1000 + 10 * level + $(od -An -N2 -tu2 /dev/urandom) % 13))"'
STUDY = """editable = ["src/**"]
measure = {{ command = '{bench}', metric = "score", direction = "higher", min_gain = 8 }}
proposer = {{ kind = "command", command = '{propose}' }}
referee = {{ rule = "{rule}" }}
budget = {{ experiments = {experiments} }}
sandbox = {{ mode = "{sandbox}" }}
"""


def timed(argv, folder, repeats):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(argv, cwd=folder, check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    return median(seconds)


def climb(folder, files, experiments, bench, sandbox):
    """Own milliseconds of each experiment, and the measurements per experiment."""
    for n in range(files):
        (path := folder / f"src/package{n // 50}/module{n}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {n}\n" * 20)
    (folder / "src/value").write_text("0 0\n")
    rule = "exact" if bench == EXACT else "sequential"
    study = STUDY.format(bench=bench, propose=PROPOSE, experiments=experiments, sandbox=sandbox, rule=rule)
    (folder / "keepgain.toml").write_text(study)
    who = "-c user.name=Owner -c user.email=owner@example.com -c gc.auto=0"
    subprocess.run(f"git init -q && git add -A && git {who} commit -qm start", shell=True, cwd=folder, check=True)
    bare = timed(["/bin/sh", "-c", bench], folder, 200)
    done = subprocess.run([*KEEPGAIN, "run", "--yes", "--json"], cwd=folder, check=True, capture_output=True)
    counts = [experiment["measurements"] for experiment in json.loads(done.stdout)["experiments"]]
    events = map(json.loads, next(folder.glob(".keepgain/*/ledgers/*")).read_text().splitlines())
    times = [datetime.fromisoformat(event["time"]) for event in events if event["event"] in ("start", "verdict")]
    spans = zip(times, times[1:], counts, strict=False)
    return [((end - begin).total_seconds() - bare * (count + 1)) * 1000 for begin, end, count in spans], counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", type=int, default=1000, help="experiments in the long run")
    parser.add_argument("--files", type=int, nargs="*", default=[10, 10_000], help="sizes of repository to try")
    length, sizes = parser.parse_args().long, parser.parse_args().files
    print("| files | rule | sandbox | measurements per experiment | own ms per experiment |\n|---|---|---|---|---|")
    for files in sizes:
        for rule, bench in (("exact", EXACT), ("sequential", NOISY)):
            for sandbox in ("off", "auto"):
                with tempfile.TemporaryDirectory() as folder:
                    costs, counts = climb(Path(folder), files, 50, bench, sandbox)
                print(f"| {files:,} | {rule} | {sandbox} | {fmean(counts):.1f} | {fmean(costs):.0f} |")
    with tempfile.TemporaryDirectory() as name:
        costs, _ = climb(folder := Path(name), 10, length, EXACT, "auto")
        first, last = (fmean(part) for part in (costs[: length // 10], costs[-(length // 10) :]))
        print(
            f"\n{length:,} experiments: first tenth {first:.1f} ms, last tenth {last:.1f} ms, ratio {last / first:.2f}"
        )
        for arguments in (["--help"], ["status"], ["status", "--json"]):
            print(f"keepgain {' '.join(arguments)}: {timed([*KEEPGAIN, *arguments], folder, 9):.3f} s")


if __name__ == "__main__":
    main()
