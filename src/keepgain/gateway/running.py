"""Runs a command or a function of the owner's with the gateway in front of it."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from keepgain.gateway.visit import Unanswered, Visit
from keepgain.models import Answer
from keepgain.models.environment import lent, owners_variable
from keepgain.store.secrets import DUMMY_KEY
from keepgain.study.base import Command
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.scratch import remove
from keepgain.workspace.scripts import shell_for
from keepgain.workspace.shell import CommandResult, end_marked
from keepgain.workspace.site import Site
from keepgain.workspace.variables import GATEWAY_KEYS, GATEWAY_URLS

if TYPE_CHECKING:
    from keepgain.gateway.server import Port

_T = TypeVar("_T")
_PORT_INSIDE = 28_517
"""A sandbox without a network has all ports to itself. This one is below those that clients are given."""
_GRACE_SECONDS = 2.0
"""A program that was refused a call gets this long to end by itself."""


def until_undisturbed(
    new_visit: Callable[[], Visit], run: Callable[[Visit], _T], timed_out: Callable[[_T], bool]
) -> tuple[Visit, _T]:
    """Run a program, and again as long as its model kept it waiting too long. Its calls so far are then replayed.

    The last visit has an `error` if the result is not the program's answer.
    """
    replayed = -1
    while True:
        visit = new_visit()
        result = run(visit)
        visit.close()
        if visit.error or not (visit.missed or (timed_out(result) and visit.held_up)):
            return visit, result
        before, replayed = replayed, sum(bought.answer.reused for bought in visit.bought)
        if replayed <= before:
            reason = "the model was too slow for the program, whose requests differ from run to run"
            visit.error = Unanswered(Answer("written_off", reason=reason))
            return visit, result


def run_command(
    site: Site,
    visit: Visit | None,
    command: Command,
    copy: Checkout,
    timeout: float,
    env: Mapping[str, str],
    stdin: str,
) -> CommandResult:
    """Run a command in a copy, with its calls going to `visit` if there is one."""
    if visit is None:
        return site.shell.run(command, copy.cwd, timeout=timeout, root=copy.root, env=env, stdin=stdin)
    port, sandbox, shown = _new_port(visit), site.shell.sandbox, []
    ending = threading.Timer(_GRACE_SECONDS, end_marked, (GATEWAY_KEYS[0], port.key))
    ending.daemon, visit.on_error = True, ending.start
    with ExitStack() as stack:
        stack.callback(ending.cancel)
        stack.enter_context(closing(port))
        if sandbox.network:
            number = port.listen()
        else:
            number, folder = _PORT_INSIDE, site.fresh_path("gateway")
            stack.callback(remove, folder)
            port.expect(_handover(folder))
            argv = [shell_for(command), "-c", command] if isinstance(command, str) else command
            python = str(Path(sys.executable).resolve())
            command, shown = [python, "-I", "-S", "-c", _script(), str(folder), str(number), *argv], [folder]
        given = sandbox.environment("candidate", copy.cwd) | dict(env)
        env = {**env, **_variables(site, number, port.key, given)}
        return site.shell.run(command, copy.cwd, timeout=timeout, root=copy.root, env=env, stdin=stdin, readable=shown)


@contextmanager
def in_this_process(site: Site, visit: Visit | None) -> Iterator[None]:
    """Lead the calls that this process's model clients make meanwhile to `visit`. One block runs at a time."""
    port, number = _own_port()
    with lent(_variables(site, number, port.key, {name: owners_variable(name) for name in os.environ.copy()})):
        port.visit = visit
        try:
            yield
        finally:
            port.visit = None


@cache
def _own_port() -> tuple["Port", int]:
    """One for the life of the process, since a function may keep its client from one case to the next."""
    port = _new_port(None)
    return port, port.listen()


def _new_port(visit: Visit | None) -> "Port":
    from keepgain.gateway.server import Port  # its HTTP library is slow to import

    return Port(visit)


@cache
def _script() -> str:
    return Path(__file__).with_name("inside.py").read_text(encoding="utf-8")


def _handover(folder: Path) -> socket.socket:
    folder.mkdir()
    listener, descriptor = socket.socket(socket.AF_UNIX), os.open(folder, os.O_RDONLY)
    try:
        listener.bind(f"/proc/self/fd/{descriptor}/gateway")
    finally:
        os.close(descriptor)
    listener.listen()
    return listener


def _variables(site: Site, number: int, key: str, given: Mapping[str, str]) -> dict[str, str]:
    """The gateway's addresses, and its key in place of each real one among the variables that a program is `given`."""
    names = [*GATEWAY_KEYS, *(table.api_key_env for table in site.study.models.values() if table.api_key_env)]
    real = [value for value in map(str.strip, map(owners_variable, names)) if not DUMMY_KEY.fullmatch(value)]
    variables = {name: value.replace(each, key) for each in real for name, value in given.items() if each in value}
    variables |= dict.fromkeys([*names, *({"ANTHROPIC_AUTH_TOKEN"} & given.keys())], key)
    variables |= {name: f"http://127.0.0.1:{number}{path}" for name, path in GATEWAY_URLS.items()}
    direct = ",".join(filter(None, [given.get("no_proxy") or given.get("NO_PROXY"), "127.0.0.1"]))
    return variables | {"NO_PROXY": direct, "no_proxy": direct}
