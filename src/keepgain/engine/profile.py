"""The output of `[brief] profile`, taken once per best."""

import threading

from keepgain.store.files import write_bytes
from keepgain.store.state import RunState
from keepgain.wording import abridge
from keepgain.workspace.scratch import remove
from keepgain.workspace.site import Site

_lock = threading.Lock()


def profile_of(site: Site, state: RunState) -> str:
    if site.study.brief.profile is None:
        return ""
    best = state.best
    file = site.folder.log(state.id, 0).with_name(f"profile-{best[:12]}.txt")
    with _lock:
        if not file.exists():
            write_bytes(file, _profile(site, best).encode())
    return file.read_text(encoding="utf-8")


def _profile(site: Site, commit: str) -> str:
    """Run the profiler in a proposer's copy: what it cannot read, it cannot pass on."""
    table, copy = site.study.brief, site.workdir("profile")
    copy.reset(commit)
    try:
        text = ""
        for command in filter(None, (site.study.measure.build_command(), table.profile)):
            result = site.shell.run(command, copy.path, role="profiler", root=copy.root, timeout=table.profile_timeout)
            if not result.ok:
                text = f"No profile: the command {result.failure()}.\n{result.tail(10)}"
                break
            text = result.output
        return abridge(text.replace(f"{copy.path}/", "").strip("\n"), table.max_chars)
    finally:
        remove(copy.root.parent)
