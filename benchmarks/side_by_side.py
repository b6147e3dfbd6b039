"""keepgain beside the real gepa and hillclimbanything: placebo, true gain at equal cost, and work lost to kill -9.

The edits and the noise have fixed seeds. keepgain and hillclimbanything draw their own random orders, so their
figures move a little from run to run. Every model call goes to a scripted server on the loopback interface.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, stdev

import peers
import side_cases
import side_commands
from simulation import in_parallel, table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.server import Server

KILL_AT = (0.3, 0.45, 0.6, 0.75, 0.9)
"""Shares of the way through a run."""


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="side-by-side-") as folder:
        os.environ["KEEPGAIN_SCRATCH"] = str(Path(folder, "scratch"))
        yield Path(folder, "run")


def command_run(tool, trial, seed):
    with scratch() as home:
        task = side_commands.create(home, trial, seed)
        return *side_commands.TOOLS[tool](task), task.count


def case_run(tool, trial, seed):
    with scratch() as home, Server() as server:
        task = side_cases.create(home, trial, seed, server.url)
        server.script = task.answer
        return *side_cases.TOOLS[tool](task)[:2], len(server.calls)


def compare(title, run, tools, trial, runs):
    results = in_parallel(run, [(tool, trial, seed) for tool in tools for seed in range(runs)])
    rows = []
    for index, tool in enumerate(tools):
        made = [each for each in results[index * runs : (index + 1) * runs] if each[0] is not None]
        if len(made) < 2:
            rows.append([tool, f"refused {runs - len(made)} runs as too noisy", "", "", ""])
            continue
        true, claimed, cost = zip(*made, strict=True)
        claims = [each for each in claimed if each > 0]
        rows.append(
            [
                tool,
                f"{100 * fmean(true):.1f} ± {100 * stdev(true) / len(made) ** 0.5:.1f}",
                f"{len(claims)} of {len(made)}" + f" (refused {runs - len(made)} as too noisy)" * (len(made) < runs),
                f"{100 * fmean(each - truth for each, truth in zip(claimed, true, strict=True) if each > 0):+.1f}"
                if claims
                else "",
                f"{fmean(cost):.0f}",
            ]
        )
    print(f"{title}\n")
    table(["tool", "true gain ± s.e.", "runs that claim a gain", "claim less truth", "cost"], rows)


def killed(module, tool, home, count, at):
    """Run the tool in a process of its own, kill that once `count()` reaches `at`, and run it again to its end."""
    command = [sys.executable, module.__file__, tool, home]
    process = subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL)
    while count() < at and process.poll() is None:
        time.sleep(0.01)
    if process.poll() is not None:
        raise RuntimeError(f"{tool} ended before it could be killed")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def command_kill(tool, share, whole):
    """The gains are so large that an unbroken run always takes the same number of measurements."""
    with scratch() as home:
        task = side_commands.create(home, "kill", 0)
        at = int(share * whole)
        (home / "hold").write_text(f"{at}\n")  # That measurement lingers, so the kill lands in it.
        killed(side_commands, tool, home, lambda: task.count, at)
        return task.count - whole


def case_kill(tool, share, whole):
    """The calls that the server answered, less the answers that the tool's final state rests on."""
    with scratch() as home, Server() as server:
        server.script = side_cases.create(home, "kill", 0, server.url).answer
        used = killed(side_cases, tool, home, lambda: len(server.calls), int(share * whole * 0.8))
        return len(server.calls) - int(used)


def kills():
    rows = []
    for study, run, kill, tools in (
        (
            "command",
            command_run,
            command_kill,
            ('keepgain, rule = "sequential"', "hillclimbanything", "gepa, 3 samples"),
        ),
        ("cases", case_run, case_kill, side_cases.TOOLS),
    ):
        for tool in tools:
            whole = run(tool, "kill", 0)[2]
            lost = in_parallel(kill, [(tool, share, whole) for share in KILL_AT])
            rows.append([study, tool, whole, ", ".join(map(str, lost))])
    print("kill -9 at five moments, then resume\n")
    table(["study", "tool", "cost of an unbroken run", "measurements or calls lost"], rows)


PARTS = {
    "command-placebo": ("A command, 20 edits that do nothing", command_run, side_commands.TOOLS, "placebo"),
    "command-gain": ("A command, 300 measurements, free edits", command_run, side_commands.TOOLS, "measurements"),
    "command-edits": ("A command, 20 edits, free measurements", command_run, side_commands.TOOLS, "proposals"),
    "cases-placebo": ("Cases, 20 edits that do nothing", case_run, side_cases.TOOLS, "placebo"),
    "cases-gain": ("Cases, 2,000 calls, up to 50 edits", case_run, side_cases.TOOLS, "calls"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} or kill; by default all")
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*PARTS, "kill"}:
        parser.error(f"there is no part {unknown.pop()}")
    peers.python()
    print("Gains: hundredths on the log for a command, points for cases. Cost: measurements or calls.\n")
    for part in arguments.parts or [*PARTS, "kill"]:
        kills() if part == "kill" else compare(*PARTS[part], arguments.runs)


if __name__ == "__main__":
    main()
