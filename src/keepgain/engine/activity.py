"""What a run is doing, from its ledger and the study's lock. `status` uses this, so it imports little."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from keepgain.errors import Blocked
from keepgain.store.state import RunState
from keepgain.study.place import Place
from keepgain.workspace.scratch import scratch_folder

OWNERS_STOP = "owner", "the owner ran `keepgain stop`"
"""The name of that stop, and its reason."""


@contextmanager
def locked(place: Place) -> Iterator[None]:
    """Hold the study's lock, which lets one process at a time change its state. It is freed if the holder dies."""
    place.private_path.mkdir(parents=True, exist_ok=True)
    with (place.private_path / "lock").open("a+") as handle:
        for _ in range(20):  # `status` holds it for an instant
            if _take(handle.fileno(), exclusive=True):
                break
            time.sleep(0.05)
        else:
            handle.seek(0)
            raise Blocked(
                f"Another keepgain (process {handle.read().strip() or 'unknown'}) is already running this study. "
                "Follow it with `keepgain status`, or end its search with `keepgain stop`."
            )
        handle.truncate(0)
        print(os.getpid(), file=handle, flush=True)
        yield


def _take(descriptor: int, *, exclusive: bool) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(place: Place) -> bool:
    try:
        with (place.private_path / "lock").open() as handle:
            return not _take(handle.fileno(), exclusive=False)
    except FileNotFoundError:
        return False


def activity(place: Place, state: RunState) -> str:
    """What the run is doing: finished, running, blocked, waiting (for a `try`) or interrupted."""
    if state.outcome:
        return "finished"
    if is_locked(place):
        return "running"
    if state.blocked:
        return "blocked"
    cut_short = state.undecided and state.stop is None
    return "waiting" if state.takes_tries and not cut_short and state.plan is None else "interrupted"


def workdir(place: Place, state: RunState) -> Path:
    """Where an outside proposer edits."""
    return scratch_folder(place) / "work" / "copy" / str(state.binding.get("prefix", ""))


def freeze_for(deadline: datetime, start: datetime) -> datetime:
    left = max(deadline - start, timedelta())
    return deadline - max(left / 10, min(timedelta(minutes=30), left / 2))


def freeze_time(state: RunState) -> datetime | None:
    """The time after which no experiment begins, if the study has a deadline."""
    deadline = state.study["budget"]["deadline"]
    return freeze_for(datetime.fromisoformat(deadline), datetime.fromisoformat(state.started)) if deadline else None
