"""The brief's profile: where the best spends its time. It is kept beside the run's logs.

It is taken once per best, or less often if the command is slow.
By default the measure's own command runs under a profiler for the project's language. `[brief] profile` replaces that
with the owner's command, or turns it off.
"""

import threading
from pathlib import Path

from keepgain.engine.profile import automatic
from keepgain.engine.session import Session
from keepgain.measures.command.bench import CommandBench
from keepgain.store.files import write_bytes
from keepgain.store.state import RunState
from keepgain.study.base import Command
from keepgain.wording import abridge
from keepgain.workspace.scratch import remove
from keepgain.workspace.site import Site

_lock = threading.Lock()


def take_profile(session: Session) -> None:
    """Profile the best, unless that is done. It holds a bench meanwhile, so that it disturbs no measurement."""
    site, state = session.site, session.state
    best = state.best
    if site.study.brief.profile is not None or _file(site, state, best).exists():
        return
    if not automatic.is_wanted(site, outside=state.takes_tries or bool(session.hooks.proposer)):
        return
    text = ""
    first = _file(site, state, state.origin)
    if first.exists() and not automatic.is_due(state):
        return
    if best == state.origin or not first.exists() or first.stat().st_size:  # or no profiler sees this command's work
        with session.executor.hold() as (bench, slot):
            assert isinstance(bench, CommandBench)
            text = automatic.Profiling(site, state, bench.copies, slot).tables(best)
    write_bytes(_file(site, state, best), text.encode(errors="replace"))


def profile_of(site: Site, state: RunState) -> str:
    """The text for the brief. If the best has no profile yet, it is the newest that an earlier best has."""
    command, best = site.study.brief.profile, state.best
    if command is False:
        return ""
    with _lock:
        if command and not _file(site, state, best).exists():
            write_bytes(_file(site, state, best), _run_owners_command(site, command, best).encode())
    if (file := _file(site, state, best)).exists():
        return file.read_text(encoding="utf-8")
    for kept in reversed(state.kept):
        if (file := _file(site, state, kept.parent)).exists():
            text = file.read_text(encoding="utf-8")
            return text and f"This profile is of the code before experiment {kept.n}.\n{text}"
    return ""


def _file(site: Site, state: RunState, commit: str) -> Path:
    return site.folder.log(state.id, 0).with_name(f"profile-{commit[:12]}.txt")


def _run_owners_command(site: Site, profile: Command, commit: str) -> str:
    """Run it in a proposer's copy: what it cannot read, it cannot pass on."""
    table, copy = site.study.brief, site.workdir("profile")
    copy.reset(commit)
    try:
        text = ""
        for command in filter(None, (site.study.measure.build_command(), profile)):
            result = site.shell.run(command, copy.path, role="profiler", root=copy.root, timeout=table.profile_timeout)
            if not result.ok:
                text = f"No profile: the command {result.failure()}.\n{result.tail(10)}"
                break
            text = result.output
        text = text.replace(f"{copy.path}/", "").replace(f"{site.base}/", "")
        return abridge(text.strip("\n"), table.max_chars)
    finally:
        remove(copy.root.parent)
