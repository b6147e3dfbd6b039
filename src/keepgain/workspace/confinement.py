"""Builds a study's sandbox: what its candidates and proposers are shown, and what is kept from them."""

import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.study.base import Command
from keepgain.study.place import expand_home
from keepgain.study.schema import Study
from keepgain.wording import command_text
from keepgain.workspace import withheld
from keepgain.workspace.mounts import ROOT, TMP, Mounts
from keepgain.workspace.sandbox import Role, RoleFiles, Sandbox
from keepgain.workspace.shell import command_words
from keepgain.workspace.toolchains import SYSTEM, Toolchains, not_public, paths_in
from keepgain.workspace.variables import GATEWAY_KEYS, GATEWAY_URLS, NAME, SESSION, TOOLS

if TYPE_CHECKING:
    from keepgain.workspace.site import Site

_PUSH_LOGINS = (".ssh", ".git-credentials", ".config/git/credentials", ".config/gh", ".netrc", ".gnupg")
_CLOUD_LOGINS = (".aws", ".azure", ".config/gcloud", ".cache/huggingface/token")
_AGENT_LOGINS = (
    *(".claude", ".claude.json", ".codex", ".gemini", ".local/share/opencode", ".config/opencode", ".hermes/.env"),
    *(".aider.conf.yml", ".config/io.datasette.llm"),
)
_OTHER_LOGINS = (".kube", ".docker/config.json", ".pypirc")
_PROPOSER_FILES = ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE")
_AGENT_FOLDERS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")


def sandbox_for(site: "Site") -> Sandbox:
    study = site.study
    keys = [name for table in study.models.values() if (name := getattr(table, "api_key_env", None))]
    named = frozenset(name for command in candidate_commands(study) for name in NAME.findall(command_text(command)))
    mentions = cache(partial(_mentions, site))
    supplied = frozenset([*GATEWAY_URLS, *GATEWAY_KEYS, *keys] if _has_gateway(study) else ())
    return Sandbox(study.sandbox, site.base, partial(_view, site), mentions, study.env, keys, named, supplied=supplied)


def _has_gateway(study: Study) -> bool:
    """Whether one of the measure's commands reaches a model through keepgain."""
    roles = study.measure.roles()
    return bool((study.measure.main_command() and "target" in roles) or (study.measure.commands() and "judge" in roles))


def candidate_commands(study: Study) -> list[Command]:
    checks = [command for check in study.checks for command in check.commands()]
    commands = [*study.measure.commands(), *checks, study.brief.profile]
    return [command for command in commands if command]


def _proposer_commands(study: Study) -> list[Command]:
    tables = [*study.proposer, *study.models.values()]
    return [command for table in tables for key in ("command", "args") if (command := getattr(table, key, None))]


def _mentions(site: "Site") -> withheld.Mentions:
    """Search the scripts that commands name, wherever they lie, and then the baseline's files from the top down."""
    named = [word for command in candidate_commands(site.study) for word in command_words(command)]
    scripts = list(filter(os.path.isfile, site.shell.sandbox.paths(named)))
    files = sorted(site.files.keys() - site.private_files, key=lambda path: (path.count("/"), path))
    return withheld.find_mentions([*map(Path.resolve, scripts), *(site.base / path for path in files)])


def _view(site: "Site", sandbox: Sandbox, role: Role) -> RoleFiles:
    """What a command in this role sees of the file system. Each step overrides the ones before it."""
    home, checkout, mounts = Path.home(), site.repo.top, Mounts()
    tools = _toolchains(site, sandbox, role)
    mounts.add("closed", [home, checkout, *_tops_in_tmp([home, checkout]), *not_public(), *tools.logins])
    mounts.add("read", [*map(Path, SYSTEM), *tools.shown])
    mounts.add_links(tools.sources)
    if not sandbox.closed:
        mounts.add("read", [ROOT, *_tops_in_tmp([checkout, *tools.shown])], replacing=["closed"])
        mounts.add("closed", [] if role == "proposer" or sandbox.table.network else [Path("/run")])
    writable = sandbox.paths(sandbox.table.writable)
    for path in writable:
        if not path.exists():
            path.mkdir(parents=True)
    may_hold_hidden_text = role == "profiler" and site.study.hidden
    mounts.add("empty" if may_hold_hidden_text else "write", writable, replacing=["read"])
    # A study may lie inside a folder of logins, as a skill in ~/.claude does.
    logins = [path for path in _closed_logins(site, role) if path not in [*writable, *site.base.parents]]
    mounts.add("closed", logins, replacing=["read"])
    mounts.add("read", [*site.links.values(), *sandbox.paths(sandbox.table.readable)], replacing=["closed"])
    secrets = _secrets_of_the_study(site, role)
    mounts.add("closed", secrets, replacing=["read", "write"])
    mounts.add("empty", [site.scratch.parent])
    mounts.add_empty(Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache"))
    if role == "proposer":
        mounts.add_empty(home)
    objects = _with_alternates(site.object_folders) if role == "candidate" else [site.scratch / "objects"]
    return RoleFiles(mounts, objects, [*secrets, site.scratch.parent])


def _toolchains(site: "Site", sandbox: Sandbox, role: Role) -> Toolchains:
    study, top = site.study, site.repo.top.resolve()
    tools = Toolchains(top, [site.repo.in_tree(path) for path in site.files])
    variables = sandbox.environment("candidate", Path("{root}"))
    tools.add_installed(variables)
    for target in (*site.links.values(), *site.surroundings.dependencies.shared.values()):
        tools.add_linked(target)
    for python in site.surroundings.pythons:
        tools.add(python)
    asked_for = {*study.env, *study.sandbox.pass_env, *sandbox.named} & variables.keys()
    values = [variables[name] for name in asked_for if not (SESSION.fullmatch(name) or TOOLS.fullmatch(name))]
    values += [value for slot in study.parallel.slots for value in slot.values()]
    named = [*_paths_named(candidate_commands(study)), *(path for value in values for path in paths_in(value))]
    if role == "candidate" and _has_gateway(study):
        named.append(Path(sys.executable).resolve())  # it opens the gateway's port inside the sandbox
    if role == "proposer":
        named = [path for path in named if not Path(os.path.realpath(path)).is_relative_to(top)]
        named += [*_paths_named(_proposer_commands(study)), *_proposer_logins(study)]
    for path in named:
        tools.add(path)
    return tools


def _paths_named(commands: Iterable[Command]) -> list[Path]:
    found = []
    for command in commands:
        parts = command_words(command)
        with suppress(ValueError):  # quotes that only a shell understands
            parts += shlex.split(command_text(command))
        for word in parts:
            found += paths_in(str(expand_home(os.path.expandvars(word))))
    return found


def _proposer_logins(study: Study) -> list[Path]:
    """The logins that a proposer may read. An agent is handed its own; a command may start any agent."""
    names, variables = list(_CLOUD_LOGINS), list(_PROPOSER_FILES)
    if any(table.kind == "command" for table in study.proposer):
        names += _AGENT_LOGINS
        variables += _AGENT_FOLDERS
    from_variables = [path for name in variables for path in paths_in(os.environ.get(name, ""))]
    return [*(Path.home() / name for name in names), *from_variables]


def _closed_logins(site: "Site", role: Role) -> list[Path]:
    """Logins that stay closed though a command names them, or they lie in a folder that is shown."""
    logins = [Path.home() / name for name in _PUSH_LOGINS]
    if role != "proposer":
        logins += [site.base / ".env", *(Path.home() / name for name in _CLOUD_LOGINS + _AGENT_LOGINS + _OTHER_LOGINS)]
    return logins


def _secrets_of_the_study(site: "Site", role: Role) -> list[Path]:
    """What no setting opens: repositories, state and cases; and for whatever a proposer hears from, hidden files."""
    names = [*site.scope.private, *([] if role == "candidate" else site.topmost_hidden())]
    if role != "candidate":
        dependencies = map(site.repo.from_base, site.surroundings.dependencies.shared)
        names += filter(site.hides, dependencies)
    repositories = [site.repo.common_dir, *(submodule.repo.common_dir for submodule in site.submodules)]
    return [*repositories, *(site.base / name for name in names)]


def _with_alternates(stores: list[Path]) -> list[Path]:
    """Add the object stores that these borrow from, as a clone made with --reference does."""
    found = []
    for store in stores:
        listing = store / "info" / "alternates"
        lines = listing.read_text().splitlines() if listing.is_file() else []
        found += [store, *(store / line for line in lines if line and not line.startswith("#"))]
    return found


def _tops_in_tmp(paths: Iterable[Path]) -> list[Path]:
    """The folders in /tmp that hold these paths. /tmp is each command's own, so a write there would seem to work."""
    return [TMP / path.parts[2] for path in paths if TMP in path.parents]
