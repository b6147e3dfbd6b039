"""Start, abort and finish a trial. Its record lies beside the journal, and `past/` keeps every earlier one."""

import json
import os
import secrets
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from evalctl.folder import PrivateFolder
from evalctl.journal import FILE, SUBTREE
from evalctl.rows import encode
from evalctl.skip import Skip
from keepgain.errors import InputError, KeepgainError
from keepgain.store.files import Json, canonical, now, read_json
from keepgain.trial import block
from keepgain.trial.block import Placement
from keepgain.trial.subject import TrialSubject, promoted_hash

FORMAT = 1
RECORD = "trial.json"
PAST = "past"


@dataclass(frozen=True)
class Trial:
    state: str
    """`active`, `finished` or `aborted`."""
    activated: str | None = None
    ended: str | None = None
    reason: str | None = None
    """Why it was aborted."""
    block: Placement | None = None


def read_trial(path: Path) -> Trial | None:
    if not path.exists():
        return None
    record = read_json(path)
    if record.pop("version", None) != FORMAT:
        raise InputError(f"{path} is not a trial record of format {FORMAT}. Upgrade keepgain, or delete the file.")
    try:
        placed = record.pop("block")
        return Trial(**record, block=placed and Placement(**placed))
    except (KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete it, and then run `keepgain trial abort`.") from None


def current(subject: TrialSubject) -> Trial | None:
    return read_trial(subject.home / RECORD)


def aborted(subject: TrialSubject) -> Counter[str]:
    trials = map(read_trial, subject.home.glob(f"{PAST}/*/{RECORD}"))
    return Counter(str(trial.reason) for trial in trials if trial and trial.state == "aborted")


def rows(subject: TrialSubject) -> list[Json]:
    with _explained(subject):
        return subject.journal.read(subject.root)


def start(subject: TrialSubject, agents_file: Path | None) -> tuple[Trial, str]:
    """The trial and its block, which is installed if a file is named."""
    if subject.place:
        promoted_hash(subject.place)
    with _locked(subject) as folder:
        earlier = current(subject)
        if earlier and earlier.state == "active":
            raise InputError(
                f"A trial has been active since {earlier.activated}. "
                f"End it first, with {subject.command('finish')} or {subject.command('abort')}."
            )
        if earlier:
            _put_away(subject)
        if rows(subject):
            raise InputError(
                f"{subject.home / SUBTREE / FILE} already has rows, from no trial that is on record. "
                f"Set them aside with {subject.command('abort')}, then start again."
            )
        activated = now()
        text = block.text(subject, activated)
        try:
            _preflight(subject)
            trial = Trial("active", activated, block=block.install(subject, agents_file, text) if agents_file else None)
        except (KeepgainError, OSError, subprocess.TimeoutExpired) as error:
            _save(folder, Trial("aborted", ended=now(), reason="provisioning"))
            _put_away(subject)
            raise KeepgainError(f"The trial did not start, and counts as a provisioning failure: {error}") from None
        _save(folder, trial)
    return trial, text


def finish(subject: TrialSubject) -> str | None:
    """End the trial. Gives the file that the block was removed from, if any."""
    trial = current(subject)
    if trial is None:
        raise InputError(missing(subject))
    with _locked(subject) as folder:
        removed = _withdraw(subject, trial)
        if trial.state == "active":
            _save(folder, replace(trial, state="finished", ended=now()))
    return removed


def abort(subject: TrialSubject, reason: str) -> tuple[Path, str | None]:
    """Abort the trial, even with a damaged journal. Gives where that went, and the file that lost the block."""
    if current(subject) is None and not os.path.lexists(subject.home / SUBTREE):
        raise InputError(missing(subject))
    with _locked(subject) as folder:
        trial = current(subject) or Trial("active")
        removed = _withdraw(subject, trial)
        _save(folder, replace(trial, state="aborted", ended=now(), reason=reason))
        return _put_away(subject), removed


def missing(subject: TrialSubject) -> str:
    other = "" if subject.place else " For the trial of a promoted skill or prompt, add --study."
    return f"There is no trial in {subject.home}. Begin one with {subject.command('start')}.{other}"


@contextmanager
def _explained(subject: TrialSubject) -> Iterator[None]:
    try:
        yield
    except Skip as skip:
        raise InputError(
            f"The recorder refuses this state ({skip.reason}): {skip}. "
            f"Mend that, choose another --state-root, or set the journal aside with {subject.command('abort')}."
        ) from None


@contextmanager
def _locked(subject: TrialSubject) -> Iterator[PrivateFolder]:
    with _explained(subject), PrivateFolder(subject.root, subject.journal.home) as folder:
        folder.lock(f"{RECORD}.lock")
        yield folder


def _save(folder: PrivateFolder, trial: Trial) -> None:
    folder.replace(RECORD, f"{canonical({'version': FORMAT} | asdict(trial))}\n".encode())


def _withdraw(subject: TrialSubject, trial: Trial) -> str | None:
    placement = trial.block or Placement(str(block.default_file()))
    return placement.file if block.remove(subject, placement) else None


def _put_away(subject: TrialSubject) -> Path:
    """Move a trial into `past/`. The record goes last, so the next command completes a move that was cut short."""
    name = now().replace(":", "")
    with PrivateFolder(subject.root, (*subject.journal.home, PAST, name)) as past:
        target = Path(past.path)
    for part in (SUBTREE, RECORD):
        if os.path.lexists(subject.home / part):
            (subject.home / part).rename(target / part)
    return target


def _preflight(subject: TrialSubject) -> None:
    """Run the agent's own command against a disposable root, inside the folder that the agent is granted."""
    root = subject.home / f"preflight-{secrets.token_hex(6)}"
    command = subject.recorder(str(root))
    try:
        done = subprocess.run(command, input=encode(subject.example()), capture_output=True, timeout=60)
        try:
            recorded = json.loads(done.stdout)["slot"] == 1
        except (ValueError, KeyError, TypeError):
            recorded = False
        if not recorded or len(subject.journal.read(str(root))) != 1 or rows(subject):
            said = (done.stdout + done.stderr).decode(errors="replace").strip()[-500:]
            raise KeepgainError(f"the preflight did not leave one row under {root} alone. {command[0]} said: {said}")
    finally:
        shutil.rmtree(root, ignore_errors=True)
