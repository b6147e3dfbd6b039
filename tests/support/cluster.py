"""A real Ray cluster on 127.0.0.1, each node with a scratch folder of its own and its name in $NODE."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_IMPORT_WARNING": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_COUNT = "import ray, sys; ray.init(sys.argv[1], logging_level=40); sys.exit(len(ray.nodes()) < int(sys.argv[2]))"


class Cluster:
    def __init__(self, names, cpus=1):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address, self.nodes = f"127.0.0.1:{port}", {}
        self._folder = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={self._folder.name}"]
        common = ["--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats", f"--num-cpus={cpus}"]
        try:
            for count, name in enumerate(names, 1):
                where = head if count == 1 else [f"--address={self.address}"]
                self.nodes[name] = subprocess.Popen(
                    [Path(sys.executable).with_name("ray"), "start", *where, *common, "--object-store-memory=80000000"],
                    env=os.environ | QUIET | {"NODE": name, "KEEPGAIN_SCRATCH": f"{self._folder.name}/{name}"},
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                self._await(count)
        except BaseException:
            self.close()
            raise

    def _await(self, count):
        for _ in range(30):
            time.sleep(2)
            probe = [sys.executable, "-c", _COUNT, self.address, str(count)]
            if subprocess.run(probe, env=os.environ | QUIET, capture_output=True, timeout=180).returncode == 0:
                return
        raise TimeoutError("the Ray node did not come up")

    def kill(self, name):
        node = self.nodes.pop(name)
        with contextlib.suppress(psutil.Error):
            for process in [*psutil.Process(node.pid).children(recursive=True), node]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        node.wait()

    def close(self):
        for name in reversed(list(self.nodes)):
            self.kill(name)
        self._folder.cleanup()
