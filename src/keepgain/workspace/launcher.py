"""A small process that runs commands for keepgain, one at a time, and leaves none of their processes behind.

It is a process of its own for two reasons. When keepgain dies, even by kill -9, this one sees its input close and ends
the command's tree. And a child's peak memory starts at its parent's, so the parent must be small.

It reads one JSON request per line, and answers with frames: a tag, a 4-byte length and the bytes. The tags are `o` and
`e` for the command's two streams, and `x` for the closing JSON report. An empty line ends the running command.
It runs as a script, without site-packages.
"""

import contextlib
import json
import os
import select
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.05


def send(tag: bytes, data: bytes) -> None:
    sys.stdout.buffer.write(tag + len(data).to_bytes(4) + data)
    sys.stdout.buffer.flush()


def descendants() -> list[tuple[int, int]]:
    """The id and resident bytes of every process below this one."""
    sys.path[:] = json.loads(sys.argv[1])
    import psutil

    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found.append((process.pid, process.memory_info().rss))
    return found


class Command:
    def __init__(self, argv: list[str], cwd: str, env: dict[str, str], stdin: str, gated: bool) -> None:
        self.status: int | None = None
        self.peak = self.printed = 0
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        self.streams = {out: b"o", err: b"e"}
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, out_end, 1),
            (os.POSIX_SPAWN_DUP2, err_end, 2),
        ]
        self.setting_up: list[int] = []
        """Holds, until the sandbox is ready, a pipe that then loses its reader."""
        theirs = [out_end, err_end]
        if gated:
            # bubblewrap reads a byte from this pipe and closes it, after its mounts and just before the command.
            gate, gate_end = os.pipe()
            os.write(gate_end, b"x")
            os.set_inheritable(gate, True)
            argv = [argv[0], "--block-fd", str(gate), *argv[1:]]
            self.setting_up.append(gate_end)
            theirs.append(gate)
        try:
            os.chdir(cwd)
            os.environ["PATH"] = env.get("PATH", os.defpath)
            self.started = self.ended = time.perf_counter()
            defaults = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            # A process group is enough: this process leads a session of its own, which has no terminal.
            self.pid = os.posix_spawnp(argv[0], argv, env, file_actions=actions, setpgroup=0, setsigdef=defaults)
        except (OSError, ValueError):
            for descriptor in (out, err, *self.setting_up):
                os.close(descriptor)
            raise
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self.peak = max(self.peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
            if pid == self.pid:
                self.status, self.ended = os.waitstatus_to_exitcode(status), time.perf_counter()

    def relay(self, ready: list[int]) -> None:
        for stream in self.streams.keys() & ready:
            if data := os.read(stream, 1 << 16):
                self.printed += len(data)
                send(self.streams[stream], data)
            else:
                os.close(stream)
                del self.streams[stream]

    def watch(self, wakeup: int, timeout: float, output: int, memory: int | None) -> str | None:
        """Wait for the command's end, or name the limit that it passed."""
        poll = self.started
        while self.status is None:
            left = self.started + timeout - time.perf_counter()
            if left <= 0:
                return "timeout"
            watched = [0, wakeup, *self.streams, *self.setting_up]
            ready = select.select(watched, [], [], min(left, POLL_SECONDS if memory else 3600))[0]
            if self.setting_up and self.setting_up[0] in ready:  # the sandbox's start is not the command's time
                self.started = self.ended = time.perf_counter()
                os.close(self.setting_up.pop())
            if 0 in ready:
                if os.read(0, 1):
                    return "watch"
                raise EOFError
            if wakeup in ready:
                os.read(wakeup, 4096)
                self.reap()
            self.relay(ready)
            if self.printed > output:
                return "output"
            if memory and time.perf_counter() > poll + POLL_SECONDS:
                poll = time.perf_counter()
                if sum(size for _, size in descendants()) > memory:
                    return "memory"
        return "memory" if memory and self.peak > memory else None

    def end(self) -> None:
        # Without a subreaper, a process that left the group can be found only while its parents live.
        strays = descendants() if self.status is None else []
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)
        for attempt in range(5000):
            for pid, _ in strays:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            if not self.reap():
                return
            time.sleep(0.0002 if attempt < 50 else 0.002)
            strays = descendants() if attempt >= 50 else []

    def drain(self, output: int) -> None:
        while self.printed <= output and (ready := select.select(list(self.streams), [], [], 0)[0]):
            self.relay(ready)
        for descriptor in (*self.streams, *self.setting_up):
            os.close(descriptor)


def main() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup, wakeup_end = os.pipe()
    os.set_blocking(wakeup_end, False)
    signal.set_wakeup_fd(wakeup_end, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    while line := sys.stdin.buffer.readline():
        if line.isspace():  # the command that it was to end had ended already
            continue
        request = json.loads(line)
        try:
            command = Command(request["argv"], request["cwd"], request["env"], request["stdin"], request["gated"])
        except (OSError, ValueError) as error:
            send(b"e", f"{request['argv'][0]}: {error}\n".encode(errors="replace"))
            send(b"x", json.dumps({"status": 127, "seconds": 0.0, "peak": 0, "limit": None}).encode())
            continue
        try:
            limit = command.watch(wakeup, request["timeout"], request["output"], request["memory"])
        finally:
            command.end()
        command.drain(request["output"])
        report = {"status": command.status, "seconds": command.ended - command.started, "peak": command.peak}
        send(b"x", json.dumps(report | {"limit": limit}).encode())


if __name__ == "__main__":
    with contextlib.suppress(EOFError, BrokenPipeError, KeyboardInterrupt, json.JSONDecodeError):
        main()
    os._exit(0)
