"""Ray as the back end. Each bench is one actor, pinned to one node, so both halves of a pair run there."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from keepgain.engine.ray_worker import Worker
from keepgain.errors import Blocked, InputError, KeepgainError
from keepgain.measures.base import Bench, Failure, Job, Reference, WorkerLost
from keepgain.store.records import Sample
from keepgain.store.state import RunState
from keepgain.workspace.git import Repo
from keepgain.workspace.site import Site


def import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError('`parallel.ray` needs Ray. Install keepgain with its extra: pip install ".[ray]"') from None
    return ray


class Cluster:
    def __init__(self, site: Site, state: RunState, stopping: threading.Event) -> None:
        self._site, self._state, self._stopping, self._ray = site, state, stopping, import_ray()
        self._parallel = site.study.parallel
        self._places: dict[int, tuple[str, int]] = {}
        self._lock = threading.Lock()
        if self._parallel.ray == "local":
            raise InputError('`parallel.ray` joins a running cluster: give its address, or "auto".')
        self._ours = not self._ray.is_initialized()
        try:
            if self._ours:
                self._ray.init(address=self._parallel.ray, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise Blocked(
                f"Cannot reach the Ray cluster at {self._parallel.ray}: {error}. Start it, or mend `parallel.ray`, "
                "then run `keepgain resume`."
            ) from None
        self.slots = min(self._parallel.workers, len(self._seats()))

    def bench(self, slot: int) -> Bench | None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        with self._lock:
            self._places.pop(slot, None)
            if (seat := next((seat for seat in self._seats() if seat not in self._places.values()), None)) is None:
                return None
            self._places[slot] = seat
        resources = dict(self._parallel.ray_resources)
        actor = self._ray.remote(Worker).options(
            num_cpus=resources.pop("CPU", 0),
            num_gpus=resources.pop("GPU", 0),
            resources=resources,
            # Whether a lost measurement is taken again is the engine's decision: it may have been paid for.
            max_restarts=0,
            max_task_retries=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(seat[0], soft=False),
        )
        bench = RemoteBench(self._ray, actor.remote(), self._site.repo, self._stopping)
        bench.open(self._site, self._state, slot, self._parallel.slots[seat[1]] if self._parallel.slots else {})
        return bench

    def close(self) -> None:
        if self._ours:
            self._ray.shutdown()

    def _seats(self) -> list[tuple[str, int]]:
        """Each node with a number for each bench that it can hold, spread evenly over the nodes."""
        nodes = [node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        seats = [(node["NodeID"], seat) for node in nodes for seat in range(self._room(node["Resources"]))]
        return sorted(seats, key=lambda seat: seat[1])

    def _room(self, has: dict[str, float]) -> int:
        parallel = self._parallel
        limits = [int(has.get(name, 0) // amount) for name, amount in parallel.ray_resources.items() if amount]
        limits += [len(parallel.slots)] if parallel.slots else []
        return min(limits, default=parallel.workers if parallel.share_machine else 1)


class RemoteBench:
    def __init__(self, ray: Any, actor: Any, repo: Repo, stopping: threading.Event) -> None:
        self._ray, self._actor, self._repo, self._stopping = ray, actor, repo, stopping
        self._sent: dict[str, None] = {}
        self.log = ""

    def open(self, site: Site, state: RunState, slot: int, variables: dict[str, str]) -> None:
        study = site.study.model_dump(mode="json", exclude={"proposer", "models", "official"}, exclude_unset=True)
        if not site.shell.sandbox.absent:  # the plan promised a sandbox
            study["sandbox"] = study.get("sandbox", {}) | {"mode": "required"}
        repo = site.repo
        packs = [self._pack([state.baseline]), *(_pack(inner.repo, [inner.commit]) for inner in site.submodules)]
        self._get(self._actor.open.remote(site.place, repo.top, repo.prefix, study, slot, packs, state.baseline))
        closed = site.shell.sandbox.closed
        ready = self._actor.ready.remote(RunState(setup=state.setup), variables, closed, site.frozen.habits)
        if error := self._get(ready):
            raise Blocked(f"A Ray node cannot measure this study: {error} Then run `keepgain resume`.")

    def vet(self, commit: str, *, keeping: bool, against: Reference | None = None) -> None:
        self._call([commit], "vet", commit, keeping=keeping, against=against)

    def take(self, job: Job) -> list[Sample]:
        samples: list[Sample] = self._call((draw.commit for draw in job.draws), "take", job)
        return samples

    def close(self) -> None:
        with contextlib.suppress(self._ray.exceptions.RayError):
            self._ray.get(self._actor.close.remote(), timeout=1 if self._stopping.is_set() else 30)
        self._ray.kill(self._actor)

    def _call(self, commits: Iterable[str], method: str, *arguments: object, **options: object) -> Any:
        answer, self.log = self._get(self._actor.call.remote(self._pack(commits), method, *arguments, **options))
        if isinstance(answer, Failure | KeepgainError):
            raise answer
        return answer

    def _get(self, reference: Any) -> Any:
        while not self._ray.wait([reference], timeout=0.2)[0]:
            if self._stopping.is_set():
                raise KeyboardInterrupt
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as error:
            raise KeepgainError(f"A Ray worker failed: {error.cause!r}. Does it have the same keepgain?") from None
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(str(error)) from None

    def _pack(self, commits: Iterable[str]) -> bytes:
        """The objects of these versions that the worker lacks."""
        if not (new := [commit for commit in dict.fromkeys(commits) if commit not in self._sent]):
            return b""
        pack = _pack(self._repo, new, known=list(self._sent)[-4:])
        self._sent |= dict.fromkeys(new)
        return pack


def _pack(repo: Repo, commits: Sequence[str], known: Sequence[str] = ()) -> bytes:
    """The objects of these versions, without their history and without what the `known` ones hold."""
    trees = [f"{commit}^{{tree}}" for commit in commits] + [f"^{commit}^{{tree}}" for commit in known]
    objects = repo.git("rev-list", "--objects", *trees) + "".join(f"{commit}\n" for commit in commits).encode()
    return repo.git("pack-objects", "--quiet", "--stdout", data=objects)
