"""What a command may see and touch: its environment everywhere, and its files and network where bubblewrap works."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from keepgain.errors import InputError
from keepgain.study.place import expand_home
from keepgain.study.schema import Sandbox as SandboxTable

Role = Literal["candidate", "proposer", "owner"]
"""`candidate` runs a version's code, checks included. `owner` is a command that acts for the owner, unconfined."""

_SECRET = re.compile(
    r"(^|_)(API_?KEY|ACCESS_KEY|SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIALS?)(_|$)|_(KEY|PAT)$|^ANTHROPIC_CUSTOM_HEADERS$",
    re.IGNORECASE,
)
_SHORTEST_KEY = 8
_WAY_BACK = re.compile(
    r"(GIT_(?!AUTHOR_|COMMITTER_|EXEC_PATH|CONFIG_GLOBAL|CONFIG_NOSYSTEM).*|ACTIONS_.*|GH_.*TOKEN|KEEPGAIN_PUSH.*"
    r"|GITHUB_(TOKEN|ENV|OUTPUT|PATH|STATE|STEP_SUMMARY|WORKSPACE)|SSH_AUTH_SOCK|OLDPWD)"
)
"""Push credentials, and variables that lead to the owner's repository or to later steps of a job."""
_PUSH_LOGINS = (".ssh", ".git-credentials", ".config/git/credentials", ".config/gh", ".netrc", ".gnupg")
_OTHER_LOGINS = (
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker/config.json", ".pypirc", ".cache/huggingface/token"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".local/share/opencode", ".hermes/.env"),
)
_GPUS = ("nvidia*", "dri", "kfd", "dxg", "accel*")
_ISOLATE = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
_SYMPTOMS = (
    (
        r"Read-only file system|EROFS|readonly database",
        "writes outside its copy, add that folder to `sandbox.writable`",
    ),
    (
        r"Network is unreachable|resolve host|name resolution|Connection refused|ECONNREFUSED|ENOTFOUND|EAI_AGAIN",
        "needs the network, set `sandbox.network = true`",
    ),
    (r"API_?KEY|TOKEN|SECRET|PASSWORD|(?i:api key)", "needs a key, name the variable in `sandbox.pass_env`"),
    (r"/tmp/\S*(?<!/)'?:? ?(No such|not found)|No such file.*/tmp/", "reads from /tmp, add that to `sandbox.readable`"),
)


@cache
def why_no_bubblewrap() -> str | None:
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    if not shutil.which("bwrap"):
        return "bubblewrap (bwrap) is not installed"
    probe = subprocess.run(["bwrap", *_SYSTEM, *_ISOLATE, "--unshare-net", "/bin/sh", "-c", ":"], capture_output=True)
    return (
        f"bubblewrap does not work here ({probe.stderr.decode(errors='replace').strip()})" if probe.returncode else None
    )


@dataclass
class Sandbox:
    table: SandboxTable
    base: Path
    """The owner's folder, which relative paths in the table start from."""
    scratch: Path
    env: dict[str, str] = field(default_factory=dict)
    key_names: Sequence[str] = ()
    """Variables that the study names as keys."""
    private: list[Path] = field(default_factory=list)
    """Nobody reads these."""
    hidden: list[Path] = field(default_factory=list)
    """Proposers do not read these."""
    for_candidates: list[Path] = field(default_factory=list)
    """Candidates read these, though they lie in a private folder."""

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

    def confines(self, role: Role) -> bool:
        return role != "owner" and not self.absent

    def environment(self, role: Role, cwd: Path) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if self._passes(name, role)}
        for name, value in self.env.items():
            variables[name] = os.path.expandvars(value).replace("{root}", str(cwd))
        return variables

    def _passes(self, name: str, role: Role) -> bool:
        if _WAY_BACK.fullmatch(name):
            return role == "owner" and not name.startswith("GIT_")
        return role != "candidate" or not self._is_secret(name) or name in self.table.pass_env

    def _is_secret(self, name: str) -> bool:
        return name in self.key_names or bool(_SECRET.search(name))

    def redact(self, text: str, variables: Mapping[str, str]) -> str:
        """Output is recorded and shown to proposers, so it must not hold the keys that its command was given."""
        for name, value in variables.items():
            if len(value) >= _SHORTEST_KEY and self._is_secret(name):
                text = text.replace(value, "[redacted]")
        return text

    def wrapper(
        self,
        role: Role,
        cwd: Path,
        temporary: Path,
        writable: Sequence[Path],
        readable: Sequence[Path],
        named: Sequence[str],
    ) -> list[str]:
        """The words to put before a command. Later mounts cover earlier ones."""
        if not self.confines(role):
            return []
        argv = [shutil.which("bwrap") or "bwrap", *_SYSTEM, *_ISOLATE, *self._gpus]
        if role == "candidate" and not self.table.network:
            argv += ["--unshare-net", *(["--tmpfs", "/run"] if Path("/run").is_dir() else [])]
            argv += _mounts("--ro-bind", map(Path, ("/run/current-system", "/run/opengl-driver")))
        # /tmp is the command's own, except for the folders in it that the study evidently uses.
        used = [*named, *self.env.values(), str(self.base), sys.prefix]
        in_tmp = {Path("/tmp", match[1]) for word in used if (match := re.match(r"/tmp/([^/:]+)", word))}
        argv += ["--bind", str(temporary), "/tmp", "--setenv", "TMPDIR", "/tmp", *_mounts("--ro-bind", sorted(in_tmp))]
        argv += _mounts("--bind", self._writable)
        argv += self._covers[role]
        argv += _mounts("--ro-bind", [*self._paths(self.table.readable), *readable])
        argv += _mounts("--ro-bind", self.for_candidates if role == "candidate" else [])
        # What the owner opened up may hold state or cases, and those stay closed.
        argv += self._cover(self.private if self.table.readable else [])
        return [*argv, *_mounts("--bind", writable), "--chdir", str(cwd), "--"]

    def advice(self, output: str) -> str:
        """For a baseline that fails: the setting to change, if the sandbox may be the cause."""
        hints = [hint for pattern, hint in _SYMPTOMS if re.search(pattern, output)]
        if self.absent:
            return "".join(f" If it {hint}." for hint in hints if "pass_env" in hint)
        if not hints:
            return ' It ran in the sandbox; if it works by hand, see `[sandbox]`, or set `sandbox.mode = "off"`.'
        return " It ran in the sandbox." + "".join(f" If it {hint}." for hint in hints)

    def _paths(self, names: Iterable[str]) -> list[Path]:
        return [(self.base / expand_home(os.path.expandvars(name))).resolve() for name in names]

    @cached_property
    def _writable(self) -> list[Path]:
        paths = self._paths(self.table.writable)
        for path in paths:
            if not path.exists():
                path.mkdir(parents=True)
        return paths

    @cached_property
    def _gpus(self) -> list[str]:
        return _mounts("--dev-bind", [path for pattern in _GPUS for path in Path("/dev").glob(pattern)])

    @cached_property
    def _covers(self) -> dict[Role, list[str]]:
        always = [self.scratch.parent, *self.private, *(Path.home() / name for name in _PUSH_LOGINS)]
        logins = [self.base / ".env", *(Path.home() / name for name in _OTHER_LOGINS)]
        # A study may lie inside a folder of logins, as a skill in ~/.claude does.
        logins = [path for path in logins if not self.base.is_relative_to(path) and path not in self._writable]
        return {"candidate": self._cover(always + logins), "proposer": self._cover(always + self.hidden)}

    @staticmethod
    def _cover(paths: Iterable[Path]) -> list[str]:
        argv: list[str] = []
        covered: list[Path] = []
        for path in sorted({path.resolve() for path in paths if os.path.exists(path)}):  # noqa: PTH110
            if not (covered and path.is_relative_to(covered[-1])):
                covered.append(path)
                argv += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
        return argv


def _mounts(flag: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in paths for word in (f"{flag}-try", str(path), str(path))]
