"""How long the kit's 145 calls take at 200 ms each, and how long `status` takes to sum 10,000 receipts."""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.kit import answer, job, write_kit
from support.paying import open_receipts
from support.project import Project
from support.server import Server

from keepgain.store.orders import Order
from keepgain.store.spend import read_spend

LATENCY = 0.2
RECEIPTS = 10_499  # just short of a new tally, which is the slowest case


def execute(folder: Path, **config: int) -> float:
    project = write_kit(Project(folder), **config)
    with Server(answer, latency=LATENCY) as server:
        project.run("prepare", env=job(server))
        start = time.perf_counter()
        project.run("execute", env=job(server))
        seconds = time.perf_counter() - start
    assert len(server.calls) == 145
    return seconds


def receipts(folder: Path) -> tuple[float, float]:
    """Seconds to record one call, and to sum them all."""
    books, start = open_receipts(folder), time.perf_counter()
    for n in range(RECEIPTS):
        books.pay(Order(str(n), "target", "search", {"input": "x" * 2000}, 0.001), lambda: {"payload": "y" * 500})
    written = time.perf_counter()
    assert read_spend(folder)["calls"] == RECEIPTS
    return (written - start) / RECEIPTS, time.perf_counter() - written


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ["KEEPGAIN_SCRATCH"] = str(root / "scratch")
        os.environ.pop("OPENAI_API_KEY", None)
        together = sorted(execute(root / f"together-{n}") for n in range(3))[1]
        alone = execute(root / "alone", concurrency=1)
        print("| what | time |\n|---|---|")
        print(f"| `execute`, one call at a time | {alone:.1f} s |")
        print(f"| `execute`, by default (median of 3) | {together:.1f} s, {alone / together:.1f} times faster |")
        each, summed = receipts(root / "calls")
    print(f"| one call's three receipts, flushed | {each * 1000:.1f} ms |")
    print(f"| the spend of {RECEIPTS:,} calls | {summed * 1000:.0f} ms |")


if __name__ == "__main__":
    main()
