"""Profiles C, C++, Rust and Go with Linux's perf, in a build of its own that has debug information."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from keepgain.engine.profile.base import Frame, Profiler, Recording, Stack, text_of

_COMPILERS = ("cc", "gcc", "clang", "c++", "g++", "clang++")
_BUILD_TOOLS = (
    r"cargo|rustc|rustup|(opt|lto) .*|coordinator|cc1(plus)?|clang.*|as|ld(\..*)?|rust-lld|collect2|lto1.*|"
    r"go|compile|link|vet|asm|c?make|gmake|ninja"
)
"""Processes whose samples are not read, since a command may build before it runs."""
_SYSTEM = ("/usr/", "/lib", "[")
_SYMBOL = re.compile(r"\s*[0-9a-f]+ (.*?)(?: \(([/\[].*|inlined)\))?")
_SOURCE = re.compile(r"  (\S.*?):(\d+)(?: \(inlined\))?")


class Perf(Profiler):
    name = "perf"
    rebuilds = True
    call_graph = "dwarf"
    details = "--inline --full-source-path -F ip,sym,dso,srcline"

    def problem(self, works: Callable[[list[str]], bool]) -> str | None:
        if sys.platform != "linux":
            return "perf runs only on Linux. Name another profiler in `brief.profile`"
        if not shutil.which("perf"):
            return "install perf (Debian: linux-perf; Ubuntu: linux-tools-generic; Fedora: perf)"
        if not works(["perf", "stat", "-e", "cpu-clock:u", "true"]):
            return (
                "perf does not work here. Install the one for your kernel, and allow it with `sudo sysctl "
                "kernel.perf_event_paranoid=2`; a container must allow perf_event_open too"
            )
        return None

    def prepare(self, recording: Recording) -> dict[str, str]:
        """Ask for debug information, which names inlined functions and leaves the machine code as it is."""
        path, shims = recording.env.get("PATH", os.defpath), recording.folder / "bin"
        shims.mkdir()
        for name in _COMPILERS:
            if compiler := shutil.which(name, path=path):
                script = f'#!/bin/sh\nPATH={shlex.quote(path)} exec {shlex.quote(compiler)} "$@" -g1\n'
                (shims / name).write_text(script, encoding="utf-8")
                (shims / name).chmod(0o755)
        env = {"PATH": f"{shims}{os.pathsep}{path}", "DEBUGINFOD_URLS": ""}
        for profile in ("RELEASE", "BENCH"):
            env |= {f"CARGO_PROFILE_{profile}_DEBUG": "1", f"CARGO_PROFILE_{profile}_STRIP": "false"}
        return env

    def command(self, recording: Recording) -> list[str]:
        """Record and report in one command, since the programs may lie in its temporary folder."""
        data, stacks = (shlex.quote(str(recording.folder / name)) for name in ("perf.data", "stacks.txt"))
        sampling = f"-e cpu-clock:u -F {recording.rate(49, 1999)} --user-callchains --call-graph {self.call_graph}"
        limit = f"timeout -k 2 {recording.cut}" if recording.cut else ""
        names = f"perf script -i {data} -G -F comm | sed 's/^ *//; s/ *$//' | sort -u | grep -vxE '{_BUILD_TOOLS}'"
        script = (
            f'perf record -q -N -B --no-bpf-event --max-size 400M {sampling} -o {data} -- {limit} "$@"\n'
            f'perf script -i {data} --comms "$({names} | paste -sd,)" {self.details} > {stacks}'
        )
        return ["/bin/sh", "-c", script, "sh", *recording.argv]

    def read(self, folder: Path) -> Iterator[Stack]:
        for sample in text_of(folder / "stacks.txt").split("\n\n"):
            frames: list[Frame] = []
            for line in sample.splitlines():
                if line.startswith("\t") and (symbol := _SYMBOL.fullmatch(line)):
                    library = symbol[2] or ""
                    frames.append(Frame(symbol[1], library if _is_systems(library) else ""))
                elif frames and not frames[-1].path and (source := _SOURCE.fullmatch(line)) and source[1] != "??":
                    frames[-1] = Frame(frames[-1].name, source[1] if "/" in source[1] else "", int(source[2]))
            if frames:
                yield frames, 1


class GoPerf(Perf):
    """Go keeps frame pointers, and its symbols name their package."""

    note = "Calls were not inlined for it, so it overstates tiny functions."
    call_graph = "fp"
    details = "-F ip,sym,dso"

    def prepare(self, recording: Recording) -> dict[str, str]:
        """`go test` and `go run` would strip the program, and remove it before perf has read its symbols."""
        return {"GOFLAGS": f"{recording.env.get('GOFLAGS', '')} -work -ldflags=-s=false -gcflags=./...=-l".strip()}


def _is_systems(library: str) -> bool:
    return library.startswith(_SYSTEM) and (".so" in library or library.startswith("["))
