"""A real Ray cluster on 127.0.0.1, each node with a scratch folder of its own and its name in $NODE."""

import os
import secrets
import tempfile
from pathlib import Path
from unittest import mock

# The second keeps every address on the loopback interface.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
QUIET |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


class Cluster:
    def __init__(self, names):
        self._folder = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
        home = Path(self._folder.name)
        # Without this file Ray asks the cloud metadata addresses where it runs, even with usage statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        self.nodes = {}
        self.env = QUIET | {"RAY_TMPDIR": str(home)}
        """What a program needs to join."""
        with mock.patch.dict(os.environ, self.env | {"HOME": str(home)}):
            from ray import cluster_utils

            self._cluster = cluster_utils.Cluster()
            for name in names:
                os.environ.update(NODE=name, KEEPGAIN_SCRATCH=str(home / name))
                head = {} if self.nodes else {"include_dashboard": False}
                self.nodes[name] = self._cluster.add_node(num_cpus=1, object_store_memory=80_000_000, **head)
        self.address = self._cluster.address

    def kill(self, name):
        self._cluster.remove_node(self.nodes.pop(name), allow_graceful=False)

    def close(self):
        self._cluster.shutdown()
        self._folder.cleanup()
