"""A session beside the study's own. It has its own copies, and a ledger that goes with them when it ends.

It never takes the study's lock, so it works while a run is open or running.
"""

import copy
import fcntl
import os
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from keepgain.compare.options import Options, place_of, study_of
from keepgain.compare.versions import Version
from keepgain.engine.retries import Retries
from keepgain.engine.session import Hooks, Session
from keepgain.store.files import Json
from keepgain.store.ledger import Ledger
from keepgain.store.records import Draw
from keepgain.study.place import Place
from keepgain.study.schema import Study
from keepgain.workspace.scope import Scope
from keepgain.workspace.scratch import make_scratch, remove, scratch_folder
from keepgain.workspace.shell import end_strays
from keepgain.workspace.site import Site
from keepgain.workspace.versions import find_repo, open_repo

SIDES = ("best", "candidate")
"""What the ledger calls A and B."""


@dataclass(frozen=True)
class AsidePlace(Place):
    """A study whose state lies in another folder than its own."""

    home: Path = Path()

    @property
    def private_path(self) -> Path:
        return self.home


class VersionsScope(Scope):
    """What may differ between two of the owner's versions: the study's editable files, and those that do."""

    def __init__(self, scope: Scope, changed: Collection[str], benchmark: Collection[str]) -> None:
        vars(self).update(vars(scope))
        self._changed, self._benchmark = set(changed), tuple(benchmark)

    def editable(self, path: str) -> bool:
        return path in self._changed or (super().editable(path) and not path.startswith(self._benchmark))


@contextmanager
def open_aside(options: Options) -> Iterator[Session]:
    """A session whose site still has the study's own place, until `leave_study`."""
    place = place_of(options)
    study = study_of(place, options)
    with _own_scratch(place) as scratch:
        repo = None
        if not options.has_study:
            place = AsidePlace(place.file, home=scratch / "state")
            repo = find_repo(place.folder) or open_repo(place, study)
        session = Session(Site(place, study, repo, scratch), Hooks())
        session.site.scope.enforced = False  # both versions are the owner's, so neither is suspected of cheating
        try:
            yield session
        finally:
            session.close()


def leave_study(site: Site) -> None:
    """Send whatever the site would write to the study's state folder to its scratch folder."""
    site.place = AsidePlace(site.place.file, home=site.scratch / "state")
    site.folder = site.place.state


@contextmanager
def _own_scratch(place: Place) -> Iterator[Path]:
    """The first scratch folder that no other comparison holds, cleared of what a killed one left."""
    for slot in count(1):
        folder = Path(f"{scratch_folder(place)}-compare-{slot}")
        make_scratch(folder)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.path.samestat(os.fstat(descriptor), folder.stat()):  # its last holder has just removed it
                    continue
            except (BlockingIOError, FileNotFoundError):
                continue
            if left := list(folder.iterdir()):
                end_strays(folder)
                for path in left:
                    remove(path)
            try:
                yield folder
            finally:
                remove(folder)
            return
        finally:
            os.close(descriptor)


def site_with(site: Site, study: Study, baseline: str | None = None) -> Site:
    """The site under another study, or at another baseline. It shares the shell and the receipts."""
    _ = site.shell
    other = copy.copy(site)
    other.study = study
    if baseline:
        other.adopt(baseline)
    return other


def begin(session: Session, versions: Sequence[Version], setup: Json, run: str = "aside", seed: int = 0) -> None:
    """Open the ledger, with A as the baseline."""
    site, first = session.site, versions[0].commit
    ledger = Ledger(site.scratch / "state" / "ledger.jsonl")
    ledger.append(
        "start",
        id=run,
        study=site.study.model_dump(mode="json"),
        setup=setup,
        seed=seed or secrets.randbits(52),
        baseline=first,
        origin=first,
        branch="",
        trees=[],
        unprotected=[],
        driver="outside",
        identity={},
        sandbox=2,
        binding={},
    )
    session.attach(ledger)
    site.receipts.hold_back(0, 0.0)  # no confirmation follows


def take(session: Session, retries: Retries, draws: Sequence[Draw]) -> None:
    """Take one round. Its samples join `state.confirmation`."""
    retries.sample(str(len(session.state.confirmation)), draws)
