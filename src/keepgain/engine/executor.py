"""Where samples are taken: a pool of benches, on this machine or on others."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from keepgain.errors import Blocked
from keepgain.measures.base import Bench, Measure, WorkerLost
from keepgain.store.state import RunState


class Backend(Protocol):
    slots: int
    """How many benches may measure at once."""

    def bench(self, slot: int) -> Bench | None:
        """A new bench, or None if this slot has no machine any more."""

    def close(self) -> None: ...


class ThisMachine:
    def __init__(self, measure: Measure, state: RunState) -> None:
        self._measure, self._state = measure, state
        parallel = measure.site.study.parallel
        alone = measure.timed and not parallel.share_machine
        self.variables = parallel.slots or [{}] * (1 if alone else parallel.workers)
        self.slots = len(self.variables)

    def bench(self, slot: int) -> Bench:
        return self._measure.bench(self._state, self.variables[slot])

    def close(self) -> None:
        pass


class Executor:
    def __init__(self, measure: Measure, state: RunState, stopping: threading.Event) -> None:
        backend: Backend
        if measure.site.study.parallel.ray:
            from keepgain.engine.cluster import Cluster

            backend = Cluster(measure.site, state, stopping)
        else:
            backend = ThisMachine(measure, state)
        self._measure, self._state, self._backend = measure, state, backend
        self._benches: dict[int, Bench] = {}
        self._free = list(reversed(range(backend.slots)))
        self._usable = backend.slots
        self._changed = threading.Condition()

    @contextmanager
    def lease(self) -> Iterator[Bench]:
        """A bench that nobody else uses meanwhile."""
        slot = self._claim()
        try:
            yield self._benches[slot]
        except WorkerLost:
            self._benches.pop(slot).close()
            raise
        finally:
            self._release(slot)

    @contextmanager
    def hold(self) -> Iterator[tuple[Bench, dict[str, str]]]:
        """A bench on this machine, for other work than measuring, with the variables of its slot."""
        assert isinstance(self._backend, ThisMachine)
        slot = self._claim()
        try:
            yield self._benches[slot], self._backend.variables[slot]
        finally:
            self._release(slot)

    def refresh(self) -> None:
        """Discard every bench, so that the next has fresh builds at fresh paths."""
        while self._benches:
            self._benches.popitem()[1].close()

    def close(self) -> None:
        self.refresh()
        self._backend.close()

    def _claim(self) -> int:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._free or not self._usable)
                if not self._usable:
                    raise Blocked("No worker is left to measure on. Bring one back, then run `keepgain resume`.")
                slot = self._free.pop()
            try:
                if slot not in self._benches and (bench := self._backend.bench(slot)):
                    self._benches[slot] = self._measure.metered(bench, self._state)
            except BaseException:
                self._release(slot)
                raise
            if slot in self._benches:
                return slot
            with self._changed:
                self._usable -= 1
                self._changed.notify_all()

    def _release(self, slot: int) -> None:
        with self._changed:
            self._free.append(slot)
            self._changed.notify_all()
