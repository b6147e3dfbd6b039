"""The owner's keys and addresses, also while one of their functions is lent the gateway's in this process."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_ONE_LOAN = threading.Lock()
_SET_ASIDE: dict[str, str | None] = {}


def owners_variable(name: str) -> str:
    """A variable of the environment as the owner set it; empty if they did not."""
    return _SET_ASIDE.get(name, os.environ.get(name)) or ""


@contextmanager
def lent(variables: Mapping[str, str]) -> Iterator[None]:
    """Put these variables in this process's environment for a while. One borrower has them at a time."""
    with _ONE_LOAN:
        _SET_ASIDE.update({name: os.environ.get(name) for name in variables})
        try:
            os.environ.update(variables)
            yield
        finally:
            for name, value in _SET_ASIDE.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
            _SET_ASIDE.clear()
