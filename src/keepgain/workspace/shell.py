"""Running commands: a fresh process and temporary folder each time, in the sandbox, with nothing left behind."""

import contextlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from keepgain.errors import KeepgainError
from keepgain.workspace.layout import Layout
from keepgain.workspace.sandbox import Role, Sandbox
from keepgain.workspace.scratch import remove
from keepgain.workspace.scripts import command_words as command_words
from keepgain.workspace.scripts import shell_for

OWNER_VARIABLE = "KEEPGAIN_COPIES"
"""Marks every process that a study starts, with the study's scratch folder."""
_STARTS_PYTHON = ("LD_", "DYLD_", "PYTHONHOME", "PYTHONPLATLIBDIR")
"""The variables without which some Pythons cannot start."""
_LONGEST_TMPDIR = 50
"""A Unix socket's path may have 104 bytes, and programs make theirs a folder or two below $TMPDIR."""
Watch = Callable[[bytes, bytes], bool]
"""Is given each piece of output as it comes, after its stream's tag. It returns True to have the command ended."""


@dataclass(frozen=True)
class CommandResult:
    status: int
    output: str
    """The lines of both streams, in the order that they ended."""
    stdout: str
    seconds: float
    memory_mb: float
    """The peak of the largest process."""
    limit: str | None
    """The limit that ended it: timeout, output, memory, or the caller's watch."""
    stdout_bytes: bytes = b""
    """Standard output as it was written: not decoded, and with no key taken out."""

    @property
    def ok(self) -> bool:
        return self.status == 0 and self.limit is None

    def tail(self, lines: int = 50) -> str:
        kept = re.split(r"\r\n|\r|\n", self.output[-100_000:].rstrip())[-lines:]
        return "\n".join(line if len(line) <= 400 else f"{line[:200]} [...] {line[-200:]}" for line in kept)

    def failure(self) -> str:
        """What went wrong, as the rest of a sentence about the command."""
        if self.limit == "timeout":
            return f"timed out after {self.seconds:.3g} s"
        if self.limit == "watch":
            return f"was ended early, after {self.seconds:.3g} s"
        if self.limit:
            return f"passed the limit on {self.limit} (`sandbox.{self.limit}_mb`)"
        if self.status < 0:
            return f"was ended by a signal ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


def end_strays(scratch: Path) -> None:
    """End whatever a killed run of the study with this scratch folder left running."""
    end_marked(OWNER_VARIABLE, str(scratch))


def end_marked(variable: str, value: str) -> None:
    """End the processes that keepgain started with this mark in their environment."""
    import psutil

    strays = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(variable) == value and process.pid != os.getpid():
                process.kill()
                strays.append(process)
    psutil.wait_procs(strays, timeout=1)


class Shell:
    """Runs a study's commands. It is safe to use from several threads."""

    def __init__(self, sandbox: Sandbox, scratch: Path) -> None:
        self.sandbox = sandbox
        self.layouts: dict[Path, Layout] = {}
        """The layout of each copy, by its root."""
        self._scratch = scratch
        self._lock = threading.Lock()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._launchers: list[subprocess.Popen[bytes]] = []
        self._closed = False

    def run(
        self,
        command: str | Sequence[str],
        cwd: Path,
        *,
        timeout: float,
        role: Role = "candidate",
        root: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        writable: Sequence[Path] = (),
        readable: Sequence[Path] = (),
        covered: Sequence[Path] = (),
        watch: Watch | None = None,
    ) -> CommandResult:
        """Run `command` in `cwd`. In the sandbox it can write only to `root` (by default `cwd`) and `writable`, is also
        shown `readable`, and is not shown the `covered` parts of those. A mounted copy appears at the owner's path."""
        argv = list(command)
        if isinstance(command, str):
            argv = [shell_for(command) if self.sandbox.closed else "/bin/sh", "-c", command]
        copy = next((folder for folder in (cwd, *cwd.parents) if folder in self.layouts), None)
        mounted, seen, writable = None, cwd, [root or cwd, *writable]
        if copy and (layout := self.layouts[copy]).mounted and self.sandbox.confines(role):
            mounted, seen, writable = (copy, layout), layout.tree.top / cwd.relative_to(copy), writable[1:]
        writable += self.layouts[copy].caches(copy) if copy else []
        (self._scratch / "tmp").mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=self._scratch / "tmp"))
        temporary = short = folder / "t"
        try:
            temporary.mkdir()
            if len(os.fsencode(temporary)) > _LONGEST_TMPDIR and not self.sandbox.confines(role):
                short = Path("/tmp", f"keepgain-{secrets.token_hex(6)}")
                short.symlink_to(temporary)
            if stdin is not None:
                (folder / "stdin").write_bytes(stdin.encode(errors="replace"))
            variables = self.sandbox.environment(role, seen) | {"TMPDIR": str(short), "PWD": str(seen)}
            variables |= self.layouts[copy].variables(copy, variables) if copy else {}
            variables |= {**(env or {}), OWNER_VARIABLE: str(self._scratch)}
            wrapper = self.sandbox.wrapper(role, seen, temporary, writable, readable, covered, mounted)
            limits = self.sandbox.table
            memory_mb = limits.memory_mb if role in ("candidate", "profiler") else None
            result = self._launch(
                watch,
                argv=wrapper + argv,
                gated=bool(wrapper) and self.sandbox.closed,  # older runs go on timing the sandbox's start too
                cwd=str(cwd),
                env=variables,
                stdin=os.devnull if stdin is None else str(folder / "stdin"),
                timeout=timeout,
                output=limits.output_mb << 20,
                memory=memory_mb << 20 if memory_mb else None,
            )
        finally:
            remove(short)
            remove(folder)
        output, stdout = (self.sandbox.redact(text, variables) for text in (result.output, result.stdout))
        return replace(result, output=output, stdout=stdout)

    def close(self) -> None:
        """End every command in flight, with its process tree. The threads that wait for them are interrupted."""
        with self._lock:
            self._closed = True
            launchers, self._launchers = self._launchers, []
        for launcher in launchers:
            _dismiss(launcher)

    def _launcher(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise KeyboardInterrupt
            if self._idle:
                return self._idle.pop()
            script = [sys.executable, "-P", "-S", str(Path(__file__).with_name("launcher.py")), json.dumps(sys.path)]
            env = {name: value for name, value in os.environ.items() if name.startswith(_STARTS_PYTHON)}
            pipe = subprocess.PIPE
            self._launchers.append(subprocess.Popen(script, stdin=pipe, stdout=pipe, env=env, start_new_session=True))
            return self._launchers[-1]

    def _launch(self, watch: Watch | None, **request: object) -> CommandResult:
        launcher = self._launcher()
        assert launcher.stdin and launcher.stdout
        frames: list[tuple[bytes, bytes]] = []
        try:
            launcher.stdin.write(json.dumps(request).encode() + b"\n")
            launcher.stdin.flush()
            while not frames or frames[-1][0] != b"x":
                if len(header := launcher.stdout.read(5)) < 5:
                    raise EOFError
                frames.append((header[:1], launcher.stdout.read(int.from_bytes(header[1:]))))
                if watch and header[:1] != b"x" and watch(*frames[-1]):
                    watch = None
                    launcher.stdin.write(b"\n")
                    launcher.stdin.flush()
        except (EOFError, ValueError, BrokenPipeError):
            if self._closed:
                raise KeyboardInterrupt from None
            raise KeepgainError("The process that runs commands was killed. Go on with `keepgain resume`.") from None
        except BaseException:
            _dismiss(launcher)
            raise
        self._idle.append(launcher)
        report = json.loads(frames.pop()[1])
        stdout = b"".join(data for tag, data in frames if tag == b"o")
        return CommandResult(
            status=-signal.SIGKILL if report["status"] is None else report["status"],
            output=_whole_lines(frames).decode(errors="replace"),
            stdout=stdout.decode(errors="replace"),
            seconds=report["seconds"],
            memory_mb=round(report["peak"] / 2**20, 1),
            limit=report["limit"],
            stdout_bytes=stdout,
        )


def _whole_lines(frames: list[tuple[bytes, bytes]]) -> bytes:
    """Merge the two streams in order, without letting one break into a line of the other."""
    merged, unfinished = bytearray(), {b"o": bytearray(), b"e": bytearray()}
    for tag, data in frames:
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            merged += unfinished[tag] + lines + newline
            unfinished[tag].clear()
        unfinished[tag] += rest
    return bytes(merged) + b"\n".join(filter(None, unfinished.values()))


def _dismiss(launcher: "subprocess.Popen[bytes]") -> None:
    assert launcher.stdin and launcher.stdout
    with contextlib.suppress(OSError):
        launcher.stdin.close()
    try:
        launcher.wait(0.5)
    except subprocess.TimeoutExpired:  # it is stuck writing output that nobody reads
        launcher.terminate()
        launcher.wait()
    launcher.stdout.close()
