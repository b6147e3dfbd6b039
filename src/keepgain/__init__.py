"""Improve a prompt, an agent skill or a codebase unattended, and confirm the gain on fresh evidence.

The names in `__all__` are the public API. They load on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from keepgain.errors import Blocked, InputError, KeepgainError
from keepgain.version import VERSION as __version__

if TYPE_CHECKING:
    from keepgain.api import Result, finish, resume, run, start, try_
    from keepgain.proposers.base import Exhausted, Task
    from keepgain.store.records import Experiment, Outcome
    from keepgain.targets.function import Version

__all__ = [
    "Blocked",
    "Exhausted",
    "Experiment",
    "InputError",
    "KeepgainError",
    "Outcome",
    "Result",
    "Task",
    "Version",
    "__version__",
    "finish",
    "resume",
    "run",
    "start",
    "try_",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'keepgain' has no attribute {name!r}")
    return getattr(import_module("keepgain.api"), name)
