"""Profiles Python: with py-spy, or with cProfile where the command is too short to sample or py-spy may not attach."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from keepgain.engine.profile.base import HOOKS, Frame, Profiler, Recording, Stack, text_of

_FRAME = re.compile(r"(.*?) \((.*):(\d+)\)")
_WAITING = ("/threading.py", "/selectors.py", "/queue.py", "/multiprocessing/connection.py", "/futures/thread.py")
"""A thread whose innermost frame is in one of these waits for another, which is sampled too."""
_SMALLEST_SHARE = 2e-5
_DEEPEST = 40


class PySpy(Profiler):
    name = "py-spy"
    enough = 500

    def problem(self, works: Callable[[list[str]], bool]) -> str | None:
        return "py-spy needs root on macOS" if sys.platform == "darwin" and os.geteuid() else None

    def command(self, recording: Recording) -> list[str]:
        from importlib.metadata import files

        # A copy, since the sandbox need not show keepgain's own environment.
        shutil.copy(next(file for file in files("py-spy") or () if file.name == "py-spy").locate(), recording.folder)
        options = ["--subprocesses", "--idle", "--full-filenames", "--rate", str(recording.rate(50, 500))]
        options += ["--format", "raw", "--output", str(recording.folder / "stacks.txt")]
        options += ["--duration", str(recording.cut)] if recording.cut else []
        return [str(recording.folder / "py-spy"), "record", *options, "--", *recording.argv]

    def read(self, folder: Path) -> Iterator[Stack]:
        for line in text_of(folder / "stacks.txt").splitlines():
            stack, _, count = line.rpartition(" ")
            frames = []
            for part in reversed(stack.split(";")):
                if not (found := _FRAME.fullmatch(part)):
                    break  # the processes that led to this one
                frames.append(Frame(found[1], found[2], int(found[3])))
            if frames and count.isdigit() and not frames[0].path.endswith(_WAITING):
                yield frames, int(count)


class CProfile(Profiler):
    name = "cProfile"
    note = "It overstates small functions that are called often."

    def prepare(self, recording: Recording) -> dict[str, str]:
        shutil.copy(HOOKS / "sitecustomize.py.txt", recording.folder / "sitecustomize.py")
        path = os.pathsep.join(filter(None, [str(recording.folder), recording.env.get("PYTHONPATH")]))
        return {"PYTHONPATH": path, "KEEPGAIN_PROFILE_CUT": str(recording.cut or 0)}

    def read(self, folder: Path) -> Iterator[Stack]:
        for file in sorted(folder.glob("*.json")):
            if text := text_of(file):
                yield from _stacks(json.loads(text))


def _stacks(functions: list[tuple[str, str, int, float, list[tuple[int, float]]]]) -> Iterator[Stack]:
    """Estimate stacks from a call graph: a function's own time is shared among its callers as its whole time is."""
    frames = [Frame(name, path, line) for name, path, line, _, _ in functions]
    least = _SMALLEST_SHARE * sum(function[3] for function in functions)
    pending = [([index], function[3]) for index, function in enumerate(functions)]
    while pending:
        chain, seconds = pending.pop()
        callers = [(caller, share) for caller, share in functions[chain[-1]][4] if caller not in chain and share > 0]
        if not callers or len(chain) >= _DEEPEST or seconds <= least:
            yield [frames[index] for index in chain], seconds
            continue
        whole = sum(share for _, share in callers)
        pending += [([*chain, caller], seconds * share / whole) for caller, share in callers]
