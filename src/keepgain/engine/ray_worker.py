"""A bench on another machine. It shares no disk with the run: versions arrive as git packs."""

from collections.abc import Collection
from pathlib import Path

from keepgain.errors import KeepgainError
from keepgain.measures.base import Failure
from keepgain.presets import make_measure
from keepgain.store.files import Json
from keepgain.store.state import RunState
from keepgain.study.load import validate
from keepgain.study.place import Place
from keepgain.workspace.git import Repo, run_git
from keepgain.workspace.scratch import make_scratch, remove, scratch_folder
from keepgain.workspace.site import Site


class Worker:
    """The actor. It returns errors as values, so that the run sees its own exceptions and not Ray's wrappers."""

    def open(
        self, place: Place, top: Path, prefix: str, study: Json, slot: int, packs: list[bytes], baseline: str
    ) -> None:
        """Set up a store from `packs`, which hold the baseline and its submodules."""
        scratch = scratch_folder(place)
        scratch = scratch.with_name(f"{scratch.name}-worker-{slot}")
        remove(scratch)
        make_scratch(scratch)
        hashes = "sha256" if len(baseline) == 64 else "sha1"
        run_git("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}", "store.git", cwd=scratch)
        repo = Repo(scratch / "store.git", top, prefix, own=True)
        self._site = Site(place, validate(study, "The study"), repo, scratch)
        self._measure = make_measure(self._site)
        for pack in packs:
            self._receive(pack)
        self._site.adopt(baseline)

    def ready(
        self, state: RunState, variables: dict[str, str], closed: bool, habits: Collection[str] = ()
    ) -> KeepgainError | None:
        self._site.shell.sandbox.closed = closed
        self._site.frozen.habits.update(habits)
        try:
            self._site.check_paths()
            _ = self._site.shell.sandbox.absent
        except KeepgainError as error:
            return error
        self._bench = self._measure.bench(state, variables)
        return None

    def call(self, pack: bytes, method: str, *arguments: object, **options: object) -> tuple[object, str]:
        self._receive(pack)
        try:
            return getattr(self._bench, method)(*arguments, **options), self._bench.log
        except (Failure, KeepgainError) as error:
            return error, ""

    def close(self) -> None:
        self._site.close()
        remove(self._site.scratch)

    def _receive(self, pack: bytes) -> None:
        if pack:
            self._site.repo.git("index-pack", "--stdin", data=pack)
