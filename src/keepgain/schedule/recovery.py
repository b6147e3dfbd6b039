"""A run whose results never reached the repository: with its artifact, or from its marker alone."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from keepgain.engine import driver
from keepgain.engine.confirm import write_result
from keepgain.engine.reconcile import pending_run
from keepgain.engine.session import Session
from keepgain.errors import InputError
from keepgain.schedule import terms
from keepgain.store.calls import list_parts, read_part
from keepgain.store.files import Json, read_json, write_bytes
from keepgain.store.layout import StateFolder
from keepgain.store.ledger import Ledger, read_events
from keepgain.store.orders import Order
from keepgain.store.receipts import RUNNER_SHA256, Receipts, record_decision
from keepgain.store.spend import verify_receipts
from keepgain.store.state import RunState
from keepgain.workspace import bundle

MAX_BYTES = 2 << 30


def pending_ledger(folder: StateFolder) -> Ledger:
    run = pending_run(folder)
    if run is None:
        raise InputError("No run is pending here, so there is nothing to recover. `git pull` if a job says otherwise.")
    if run not in folder.runs():
        raise InputError(f"The pending run {run} has no ledger here. `keepgain reconcile` settles its marker.")
    return folder.open(run)


def write_off(session: Session, ledger: Ledger, usd: float | None) -> None:
    """Close a run of which only the marker is left. It is never repeated: its calls and held-out cases are spent."""
    site, state = session.site, ledger.state
    if terms.can_pay(site.study) or usd:
        _enter_lost_spend(site.folder.calls(state.id), state, usd)
    session.attach(ledger)
    driver.abandon(session, "its job ended without saving any result, so what it measured is unknown", stop="lost")


def _enter_lost_spend(folder: Path, state: RunState, usd: float | None) -> None:
    """Write off one call for all that the job may have bought, so that no view shows its cost as zero."""

    def lost() -> Json:
        raise OSError("the job's receipts were lost; this one stands for all its calls")

    receipts = Receipts(
        folder, state.id, calls=None, usd=None, uncertain=1, identity=state.identity, runner_sha256=RUNNER_SHA256
    )
    paid = receipts.pay(Order("lost-job", "lost job", "lost", {}, state.study["budget"]["usd"]), lost)
    record_decision(folder, paid.call.ordinal, "write-off", usd)


def restore(session: Session, ledger: Ledger, artifact: Path) -> None:
    """Take the run's files from the artifact, once all of them are verified. The ledger goes in last."""
    site, run = session.site, ledger.state.id
    with tempfile.TemporaryDirectory() as scratch:
        found = StateFolder(Path(scratch))
        _extract(artifact, run, found.path)
        try:
            faults = list(_faults(session, ledger, found))
        except InputError as error:
            faults = [str(error).replace(scratch, str(artifact))]
        if faults:
            listed = "".join(f"\n  {fault}" for fault in faults[:10])
            raise InputError(f"Nothing was taken from {artifact}. Download it again, or recover without it:{listed}")
        files = [path for path in found.path.rglob("*") if path.is_file()]
        for path in sorted(files, key=lambda path: path == found.ledger(run)):
            write_bytes(site.folder.path / path.relative_to(found.path), path.read_bytes())
    session.attach(site.folder.open(run))
    if session.state.outcome:
        write_result(session)


def _entries(artifact: Path) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    if artifact.is_dir():
        for path in artifact.rglob("*"):
            if path.is_file():
                yield path.relative_to(artifact).as_posix(), path.stat().st_size, path.read_bytes
    else:
        archive = zipfile.ZipFile(artifact)
        for member in archive.infolist():
            yield member.filename.replace("\\", "/"), member.file_size, partial(archive.read, member)


def _extract(artifact: Path, run: str, target: Path) -> None:
    """Copy this run's files, from whatever folder a download has wrapped them in."""
    name, anchor = re.escape(run), f"ledgers/{run}.jsonl"
    wanted = rf"(?:calls|logs)/{name}/\w[\w.-]*|(?:ledgers|runs|{bundle.FOLDER})/{name}\.[\w.-]+|ideas\.md"
    try:
        entries = list(_entries(artifact))
        roots = [path.removesuffix(anchor) for path, _, _ in entries if f"/{path}".endswith(f"/{anchor}")]
        if len(roots) != 1:
            raise InputError(
                f"{artifact} holds {len(roots)} ledgers of run {run}. Give the artifact of that run alone."
            )
        ours = [entry for entry in entries if re.fullmatch(f"{re.escape(roots[0])}(?:{wanted})", entry[0])]
        if sum(size for _, size, _ in ours) > MAX_BYTES:
            raise InputError(f"{artifact} holds over 2 GiB for this run, which is the limit. Is it the right file?")
        for path, _, read in ours:
            (file := target / path.removeprefix(roots[0])).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(read())
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{artifact} is neither a folder nor a whole zip file ({error}). Download it again.") from None


def _faults(session: Session, ledger: Ledger, found: StateFolder) -> Iterator[str]:
    run, repo = ledger.state.id, session.site.repo
    ours, theirs = ([line for _, line in read_events(path)] for path in (ledger.path, found.ledger(run)))
    if theirs[: len(ours)] != ours:
        yield "Its ledger does not continue the committed one."
        return
    state, calls = found.open(run).state, found.calls(run)
    listed = read_json(found.result(run)).get("callReceipts", []) if found.result(run).exists() else []
    yield from verify_receipts(calls, listed)
    for ordinal in list_parts(calls):
        if read_part(calls, ordinal, "attempt").get("identity") != state.identity:
            yield f"Call {ordinal} was made by another job."
    bundle.unpack(repo, found.path)
    for experiment in state.experiments:
        if experiment.commit and not repo.resolve(f"{experiment.commit}^{{commit}}"):
            yield f"It lacks the commit of experiment {experiment.n}."
