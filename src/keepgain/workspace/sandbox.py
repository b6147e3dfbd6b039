"""What a command may see and touch: its environment everywhere, and its files and network where bubblewrap works."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from keepgain.errors import InputError
from keepgain.store.secrets import DUMMY_KEY
from keepgain.study.place import expand_home
from keepgain.study.schema import SandboxTable
from keepgain.workspace import withheld
from keepgain.workspace.bytecode import ORIGINALS, original_of
from keepgain.workspace.layout import Layout
from keepgain.workspace.mounts import Mounts, Placement
from keepgain.workspace.variables import KEY, PASSWORD, WAY_BACK, is_ordinary

Role = Literal["candidate", "profiler", "proposer", "owner"]
"""`candidate` runs a version's code, checks included. `profiler` is a candidate whose output goes to a proposer, so it
is shown nothing hidden. `owner` is a command that acts for the owner, unconfined."""

PROPOSER_REACH = "the network and your environment variables, API keys included"
"""For the plan: what the `proposer` role gets, in the sandbox too. Every agent has that role."""

_ISOLATE = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")


@cache
def why_no_bubblewrap() -> str | None:
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    if not shutil.which("bwrap"):
        return "bubblewrap (bwrap) is not installed"
    system = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    probe = subprocess.run(["bwrap", *system, *_ISOLATE, "--unshare-net", "/bin/sh", "-c", ":"], capture_output=True)
    said = probe.stderr.decode(errors="replace").strip()
    return f"bubblewrap does not work here ({said})" if probe.returncode else None


@dataclass(frozen=True)
class RoleFiles:
    """The files of one role."""

    mounts: Mounts
    objects: list[Path]
    """The git objects that its copy's repository reads. They may not exist yet."""
    never: list[Path]
    """What no setting shows."""


@dataclass
class Sandbox:
    table: SandboxTable
    base: Path
    """The owner's folder, which relative paths in the table start from."""
    make_view: Callable[["Sandbox", Role], RoleFiles]
    find_mentions: Callable[[], withheld.Mentions]
    env: dict[str, str] = field(default_factory=dict)
    key_names: Sequence[str] = ()
    """Variables that the study names as keys."""
    named: frozenset[str] = frozenset()
    """Variables that the study's commands name."""
    closed: bool = True
    """False for a run that began when all was shown but keys and logins: it must go on measuring the same thing."""
    supplied: frozenset[str] = frozenset()
    """Variables that the gateway sets for the study's program, and that are therefore not withheld."""
    _views: dict[tuple[Role, bool], RoleFiles] = field(default_factory=dict)

    @cached_property
    def absent(self) -> str | None:
        """Why commands are not confined, if they are not."""
        reason = 'the study has `sandbox.mode = "off"`' if self.table.mode == "off" else why_no_bubblewrap()
        if reason and self.table.mode == "required":
            raise InputError(
                f'The study has `sandbox.mode = "required"`, but {reason}. Install bubblewrap and allow user '
                'namespaces, or set the mode to "auto" to run without it.'
            )
        return reason

    @property
    def network(self) -> bool:
        """Whether candidates reach the network."""
        return self.table.network or bool(self.absent)

    def confines(self, role: Role) -> bool:
        return role != "owner" and not self.absent

    def environment(self, role: Role, cwd: Path) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if self.passes(name, value, role)}
        for name, value in self.env.items():
            variables[name] = os.path.expandvars(value).replace("{root}", str(cwd))
        return variables

    def passes(self, name: str, value: str, role: Role = "candidate") -> bool:
        if WAY_BACK.fullmatch(name):
            return role == "owner" and not name.startswith("GIT_")
        if role in ("proposer", "owner") or name in self.table.pass_env:
            return True
        if self.is_key(name):
            return False
        return name in self.named or not self.closed or is_ordinary(name, value, network=self.network)

    def is_key(self, name: str) -> bool:
        return name in self.key_names or bool(KEY.search(name))

    def redact(self, text: str, variables: Mapping[str, str]) -> str:
        """Take out the keys that a command was given, since its output is recorded and shown to proposers."""
        for name, value in variables.items():
            if not DUMMY_KEY.fullmatch(value) and (self.is_key(name) or PASSWORD.search(name)):
                text = text.replace(value, "[redacted]")
        return text

    def view(self, role: Role) -> RoleFiles:
        if (role, self.closed) not in self._views:
            self._views[role, self.closed] = self.make_view(self, role)
        return self._views[role, self.closed]

    def wrapper(
        self,
        role: Role,
        cwd: Path,
        temporary: Path,
        writable: Sequence[Path],
        readable: Sequence[Path],
        covered: Sequence[Path],
        mounted: tuple[Path, Layout] | None = None,
    ) -> list[str]:
        """The words to put before a command. `mounted` is the copy to show at the owner's path, and its layout."""
        if not self.confines(role):
            return []
        view = self.view(role)
        network = [] if role == "proposer" or self.table.network else ["--unshare-net"]
        if mounted:
            root, layout = mounted
            aside = [(store, layout.objects(store)) for store in view.objects]
            for packages, mirror in layout.compiled.items():
                if view.mounts.shows_whole(packages) and not view.mounts.shows(ORIGINALS):
                    aside += [(packages, original_of(packages)), (mirror, packages)]
            placement = Placement(root, layout.tree.top, layout.mounts(), layout.covered(), aside)
            mounts = view.mounts.arguments(temporary, readable, writable, covered, placement)
        else:
            mounts = view.mounts.arguments(temporary, [*view.objects, *readable], writable, covered)
        return [self._bwrap, *_ISOLATE, *network, *mounts, "--setenv", "TMPDIR", "/tmp", "--chdir", str(cwd), "--"]

    def advice(self, output: str, role: Role = "candidate") -> str:
        """For a command that should work and fails: the lines to add to the study, if the sandbox may be the cause."""
        return withheld.advice(self, output, role)

    def paths(self, names: Iterable[str]) -> list[Path]:
        return [self.base / expand_home(os.path.expandvars(name)) for name in names]

    @cached_property
    def _bwrap(self) -> str:
        return shutil.which("bwrap") or "bwrap"
