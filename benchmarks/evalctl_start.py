"""Wall time of the installed `evalctl`, from launch to exit."""

import compileall
import json
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import evalctl

ROUNDS = 100
MODULE = {"used": True, "version": "1.0"}
OBSERVATION = json.dumps({"outcome": "completed", "ward": MODULE, "seal": MODULE}).encode()


def milliseconds(command: list[str], expected: bytes) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, input=OBSERVATION, capture_output=True, check=True)
    elapsed = time.perf_counter() - began
    assert expected in done.stdout, done.stdout
    return elapsed * 1000


def main() -> None:
    program = shutil.which("evalctl", path=sysconfig.get_path("scripts"))
    assert program, "install the project first"
    compileall.compile_dir(Path(evalctl.__file__).parent, quiet=1)  # as pip does; an editable install has not
    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for index in range(ROUNDS):
            root = str(Path(scratch).resolve() / str(index // 20))
            for name, command, expected in (
                ("python -c pass", [sys.executable, "-c", "pass"], b""),
                ("evalctl --version", [program, "--version"], b"evalctl"),
                ("evalctl observe", [program, "observe", "--state-root", root], b"recorded"),
            ):
                times.setdefault(name, []).append(milliseconds(command, expected))
    print("| command | median, ms | 95th percentile, ms |\n|---|---|---|")
    for name, samples in times.items():
        print(f"| `{name}` | {statistics.median(samples):.0f} | {statistics.quantiles(samples, n=20)[-1]:.0f} |")


if __name__ == "__main__":
    main()
