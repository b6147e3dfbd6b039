"""Command studies on a bad night, through the real command: a flaky benchmark, and a candidate that is flaky itself.

In each study the one candidate halves the number. Nobody resumes a run that blocks.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

CHANCE = "$(($(od -An -N2 -tu2 /dev/urandom) % 100))"
FAULTS = {
    "any version fails 5% of runs": f"[ {CHANCE} -lt 5 ] && exit 1",
    "any version fails on 5% of seeds": "[ $((KEEPGAIN_SEED % 20)) = 7 ] && exit 1",
    "the candidate crashes on 10% of seeds": "[ $cost = 50 ] && [ $((KEEPGAIN_SEED % 10)) = 7 ] && exit 1",
    "the candidate crashes in 10% of runs": f"[ $cost = 50 ] && [ {CHANCE} -lt 10 ] && exit 1",
}
NUMBERS = {
    "noisy": f'echo "ms: $((cost * (950 + {CHANCE})))"',
    "exact": 'echo "ms: $cost"',
}
STUDY = """editable = ["cost"]
measure = { command = "sh bench.sh", metric = "ms", direction = "lower" }
proposer = { kind = "command", command = "echo 50 > cost; echo halve it" }
budget = { experiments = 1 }
sandbox = { mode = "off" }
"""


def night(program, fault, number):
    """How one run ends: its verdict, or its exit status if it has none."""
    with tempfile.TemporaryDirectory() as name:
        files = {"cost": "100\n", "keepgain.toml": STUDY, "bench.sh": f"read cost < cost\n{fault}\n{number}\n"}
        for path, text in files.items():
            Path(name, path).write_text(text)
        done = subprocess.run([*program, "run", "--yes", "--json"], cwd=name, capture_output=True)
    return json.loads(done.stdout)["outcome"]["verdict"] if done.stdout else f"exit {done.returncode}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--keepgain", help="another keepgain program to try, such as an earlier release")
    options = parser.parse_args()
    program = [options.keepgain] if options.keepgain else [sys.executable, "-m", "keepgain"]
    print("| fault | number | confirmed | all endings |\n| --- | --- | --- | --- |")
    for fault_name, fault in FAULTS.items():
        for number_name, number in NUMBERS.items():
            endings = Counter(night(program, fault, number) for _ in range(options.runs))
            listed = ", ".join(f"{count} {ending}" for ending, count in endings.most_common())
            print(f"| {fault_name} | {number_name} | {endings['confirmed']} of {options.runs} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
