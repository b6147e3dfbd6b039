"""Tells the owner what the sandbox withholds that their project may need, and the lines that give it back."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.workspace.mounts import is_kernels
from keepgain.workspace.toolchains import shared_folders
from keepgain.workspace.variables import NAME, SERVERS, TOOLS, WAY_BACK

if TYPE_CHECKING:
    from keepgain.workspace.sandbox import Role, Sandbox

_MOST_SHOWN = 8
_MOST_FILES, _MOST_BYTES = 3000, 200_000
_NOT_CODE = (".md", ".rst", ".txt", ".html", ".csv", ".tsv", ".jsonl", ".lock", ".svg", ".po", ".example")
_SHELLS_OWN = ("_", "SHLVL")
_HOME = re.compile(r"""(?<![\w/])~(?=/)|\$HOME\b|\$\{HOME\}|[hH]ome(?:dir)?\(\) *[/,] *["']""")
_PATH = re.compile(r"""(?<=["'])/[^"'\n]{1,300}(?=["'])|(?<![\w./})-])/[\w.@+/-]{1,300}""")
_READ_ONLY = re.compile(r"Read-only file system|EROFS|readonly database", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"Network is unreachable|resolve host|name resolution|Connection refused|ECONNREFUSED|ENOTFOUND|EAI_AGAIN"
)
_NO_KEY = re.compile(r"api.?key|auth.?token", re.IGNORECASE)
_NO_MODULE = re.compile(r"No module named|Cannot find module")


@dataclass
class Mentions:
    """The words and absolute paths in a project's code."""

    words: set[str] = field(default_factory=set)
    paths: set[Path] = field(default_factory=set)


def find_mentions(files: Iterable[Path]) -> Mentions:
    found = Mentions()
    code = [file for file in files if file.suffix not in _NOT_CODE and ".github" not in file.parts]
    for file in code[:_MOST_FILES]:
        with suppress(OSError):
            if file.is_symlink():
                found.paths.update([file.readlink()] if file.readlink().is_absolute() else [])
                continue
            with file.open("rb") as handle:
                data = handle.read(_MOST_BYTES)
            if b"\0" not in data:
                text = data.decode(errors="replace")
                found.words.update(NAME.findall(text))
                found.paths.update(_paths_in(text))
    return found


def variables(sandbox: "Sandbox") -> list[str]:
    """The variables that candidates would get only through `sandbox.pass_env`."""
    given = [*sandbox.environment("candidate", sandbox.base), *sandbox.supplied]
    return sorted(name for name in os.environ.keys() - {*given, *_SHELLS_OWN} if not WAY_BACK.fullmatch(name))


def mentioned(sandbox: "Sandbox") -> tuple[list[str], list[Path]]:
    """The withheld variables and paths that the project's files or the study's commands mention."""
    mentions = sandbox.find_mentions()
    names = [name for name in variables(sandbox) if name in mentions.words or name in sandbox.named]
    return names, _hidden(sandbox, "candidate", sorted(mentions.paths))


def lines_to_add(
    sandbox: "Sandbox", names: Sequence[str] = (), readable: Sequence[Path] = (), writable: Sequence[Path] = ()
) -> str:
    """The lines as they must read afterwards, with what the study has in them already."""
    lines = []
    for key, more in (("pass_env", names), ("readable", _short(readable)), ("writable", _short(writable))):
        if more:
            values = [*getattr(sandbox.table, key), *list(dict.fromkeys(more))[:_MOST_SHOWN]]
            lines.append(f"`{key} = {json.dumps(values, ensure_ascii=False)}`")
    return f"put {' and '.join(lines)} under [sandbox]"


def suspects(sandbox: "Sandbox", output: str, role: "Role") -> tuple[list[str], list[Path], list[Path]]:
    """The variables, paths to read and folders to write that a failed command may lack.

    What its output names comes first; failing that, what the project mentions."""
    said = set(NAME.findall(output))
    names = [name for name in variables(sandbox) if name in said] if role != "proposer" else []
    readable = _hidden(sandbox, role, _paths_in(output))
    if _NO_MODULE.search(output):  # a script that a command names is shown without its neighbours
        readable += _hidden(sandbox, role, [path.parent for path in _paths_in(output) if path.suffix])
    writable = _written(sandbox, role, output)
    readable = [path for path in readable if path not in writable]
    if not (names or readable or writable) and role != "proposer":
        names, readable = mentioned(sandbox)
        if _NO_KEY.search(output):
            names += filter(sandbox.is_key, variables(sandbox))
        if sandbox.network and _NO_NETWORK.search(output):  # such as a proxy's address with a password in it
            names += [name for name in variables(sandbox) if TOOLS.fullmatch(name) or SERVERS.fullmatch(name)]
    return names, readable, writable


def advice(sandbox: "Sandbox", output: str, role: "Role") -> str:
    """Sentences to add to a failure."""
    if re.search(r"^bwrap: (?!execvp)", output, re.MULTILINE):
        return ' The sandbox itself did not start. Mend what bwrap names, or set `sandbox.mode = "off"`.'
    names, readable, writable = suspects(sandbox, output, role)
    hints = []
    if names:
        hints.append(f"If it needs a variable that is withheld (`sandbox.pass_env`), {lines_to_add(sandbox, names)}.")
    if sandbox.absent:
        return "".join(f" {hint}" for hint in hints)
    if readable:
        hints.append(f"If it reads what is hidden (`sandbox.readable`), {lines_to_add(sandbox, readable=readable)}.")
    if writable or _READ_ONLY.search(output):
        how = lines_to_add(sandbox, writable=writable) if writable else "name that folder there"
        hints.append(f"If it writes outside its copy (`sandbox.writable`), {how}.")
    if _NO_NETWORK.search(output) and not sandbox.table.network and role != "proposer":
        hints.append("If it needs the network, set `sandbox.network = true`.")
    if not hints and role == "proposer":
        return ""
    general = "If it works by hand, name what it needs in `sandbox.readable` or `sandbox.pass_env`."
    return " " + " ".join(["It ran in the sandbox.", *(hints or [general])])


def _paths_in(text: str) -> list[Path]:
    home = str(Path.home())
    text = _HOME.sub(lambda match: f"{home}/", text)
    paths = [Path(os.path.normpath(found.rstrip("."))) for found in dict.fromkeys(_PATH.findall(text))]
    return [path for path in paths if len(path.parts) > 2 and path.parts[0] == "/"]


def _hidden(sandbox: "Sandbox", role: "Role", paths: Iterable[Path]) -> list[Path]:
    """Those of the paths that exist, that the role does not see, and that `sandbox.readable` would show."""
    if sandbox.absent:
        return []
    view = sandbox.view(role)
    existing = [path for path in paths if os.path.exists(path) and not view.mounts.shows(path)]  # noqa: PTH110
    return [path for path in existing if _may_open(sandbox, role, path)]


def _written(sandbox: "Sandbox", role: "Role", output: str) -> list[Path]:
    """The folders in which the output says that a file could not be made or changed."""
    if sandbox.absent:
        return []
    folders = []
    for line in output.splitlines():
        for path in _paths_in(line):
            exists = os.path.exists(path)  # noqa: PTH110
            if _READ_ONLY.search(line):
                if not exists and path.parent not in shared_folders(sandbox.base):
                    folders.append(path.parent)
                elif exists or not path.suffix:  # `writable` would make a folder of a file that is not there
                    folders.append(path)
            elif not exists:
                folders += _hidden(sandbox, role, [path.parent])
    return [folder for folder in folders if _may_open(sandbox, role, folder)]


def _may_open(sandbox: "Sandbox", role: "Role", path: Path) -> bool:
    is_closed = is_kernels(path) or any(map(path.is_relative_to, sandbox.view(role).never))
    return not is_closed and path not in shared_folders(sandbox.base)


def _short(paths: Iterable[Path]) -> list[str]:
    home = Path.home()
    return [f"~/{path.relative_to(home)}" if home in path.parents else str(path) for path in paths]
