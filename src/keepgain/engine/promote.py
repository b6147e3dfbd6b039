"""The owner's decision on a finished run. Promotion is the only thing that changes the owner's files."""

import getpass
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keepgain.engine.confirm import version_sha256
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError, KeepgainError
from keepgain.store.files import Json, now, read_json, sha256, write_bytes, write_json
from keepgain.store.layout import StateFolder
from keepgain.workspace.git import ABSENT, EXECUTABLE, SYMLINK, Change, GitError, join, run_git
from keepgain.workspace.scope import within
from keepgain.workspace.versions import current_version, uncommitted

_SCHEDULE = re.compile(r"(^|/)(\.github/workflows/autoresearch[^/]*\.yml|keepgain-schedule[^/]*\.json)$")
"""`keepgain schedule` changes these between a run and its promotion."""


@dataclass(frozen=True)
class Promotion:
    changes: list[Change]
    result_sha256: str
    candidate_sha256: str
    baseline_sha256: str
    head: str
    """The owner's present version."""
    installed: set[str]
    """The files that are in place already, as after a merge by hand or a kill in mid-promotion."""


def examine(session: Session, *, unconfirmed: bool) -> Promotion:
    """Everything that could refuse a promotion, before anything is written."""
    site, state, repo = session.site, session.state, session.site.repo
    if state.outcome is None or site.folder.pending.exists():
        raise Blocked("A run of this study is not finished. End it with `keepgain resume` or `keepgain finish` first.")
    if state.noted("promotion"):
        raise InputError(f"Run {state.id} has been promoted already.")
    if not (changes := repo.changes(state.baseline, state.best)):
        raise InputError(f"Run {state.id} kept no change, so there is nothing to promote.")
    if state.outcome.verdict != "confirmed" and not unconfirmed:
        raise InputError(
            f"Run {state.id} is unconfirmed: {state.outcome.reason}. Start another run, or promote it all the same "
            "with --unconfirmed, which the approval records."
        )
    path = site.folder.result(state.id)
    result, candidate = read_json(path), version_sha256(site, state.best)
    found = (
        result.get("candidateCommit"),
        result.get("candidateSkillSha256"),
        result.get("outcome", {}).get("verdict"),
    )
    if found != (state.best, candidate, state.outcome.verdict):
        raise Blocked(f"{path} does not match the ledger and the kept commit. See `keepgain verify`.")
    head = current_version(repo, site.study, site.scope)
    done = _installed(session, head, changes)
    _refuse_if_moved(session, head, done)
    _refuse_if_in_the_way(session, [change for change in changes if change.path not in done])
    hashes = sha256(path.read_bytes()), candidate, version_sha256(site, state.baseline)
    return Promotion(changes, *hashes, head, done)


def _installed(session: Session, head: str, changes: list[Change]) -> set[str]:
    return {change.path for change in changes} - {
        left.path for left in session.site.repo.changes(head, session.state.best)
    }


def _refuse_if_moved(session: Session, head: str, done: set[str]) -> None:
    site = session.site
    own = [site.relative(site.place.file), *site.scope.private, *session.measure.own_files()]
    moved = [
        change.path
        for change in site.repo.changes(session.state.baseline, head)
        if not within(change.path, own) and not _SCHEDULE.search(change.path) and change.path not in done
        # A plain folder has no way to say that a new file is no part of the project.
        if not site.repo.own
        or site.scope.editable(change.path)
        or (change.old_mode != ABSENT and session.measure.timed and not change.path.endswith(".log"))
    ]
    if moved:
        raise Blocked(
            f"The baseline has moved since the run ({_some(moved)} changed), so the promoted version would be one "
            "that nobody measured. Put that back, or carry the changes over with `keepgain run --from-best`."
        )


def _refuse_if_in_the_way(session: Session, changes: list[Change]) -> None:
    site, repo = session.site, session.site.repo
    touched = {change.path for change in changes}
    dirty = [path for path in uncommitted(repo) if path in touched]
    new = [change.path for change in changes if change.old_mode == ABSENT]  # git's status leaves out ignored files
    dirty += [path for path in new if (site.base / path).is_file() or (site.base / path).is_symlink()]
    if dirty:
        raise Blocked(
            f"Promotion would overwrite uncommitted work in {_some(dirty)}. Stash or move that, and promote again."
        )


def _some(paths: list[str]) -> str:
    paths = list(dict.fromkeys(paths))
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")


def reviewer(session: Session) -> str:
    try:
        return session.site.repo.text("config", "user.name", check=False) or getpass.getuser()
    except (KeyError, OSError):
        return "the owner"


def approve(session: Session, promotion: Promotion) -> Json:
    state = session.state
    assert state.outcome
    return {
        "formatVersion": 1,
        "runId": state.id,
        "resultSha256": promotion.result_sha256,
        "candidateSkillSha256": promotion.candidate_sha256,
        "baselineSha256": promotion.baseline_sha256,
        "decision": "promote",
        "unconfirmed": state.outcome.verdict != "confirmed",
        "reviewedBy": reviewer(session),
        "reviewedAtUtc": now(),
    }


def check_approval(approval: object, run: str, result_sha256: str, candidate_sha256: str) -> None:
    """For an approval that the owner wrote."""
    approval = approval if isinstance(approval, dict) else {}
    wanted = {
        "runId": run,
        "resultSha256": result_sha256,
        "candidateSkillSha256": candidate_sha256,
        "decision": "promote",
    }
    faults = [f"`{key}` must be {value!r}" for key, value in wanted.items() if approval.get(key) != value]
    faults += [f"`{key}` must be filled in" for key in ("reviewedBy", "reviewedAtUtc") if not approval.get(key)]
    faults += [
        f"`{key}` must be true" for key in ("billingChecked", "rawResultsChecked") if approval.get(key) is not True
    ]
    if faults:
        raise InputError(f"The approval is not for exactly this result, or is incomplete: {'; '.join(faults)}.")


def write_promotion(folder: StateFolder, run: str, approval_sha256: str, previous: str, new: str) -> None:
    receipt = {"runId": run, "approvalSha256": approval_sha256, "formatVersion": 1}
    write_json(folder.promotion(run), receipt | {"previousBaselineSha256": previous, "newBaselineSha256": new})


def promote(session: Session, promotion: Promotion, approval: bytes) -> None:
    site, state = session.site, session.state
    write_bytes(site.folder.approval(state.id), approval)
    if len(promotion.installed) < len(promotion.changes):
        (_write_files if site.repo.own else _fast_forward)(session, promotion)
    if wrong := _not_as_measured(session, promotion):
        raise KeepgainError(
            f"After promotion, {_some(wrong)} does not hold the bytes that were measured. A git filter or another "
            f"program changed it; compare with {state.best[:7]}."
        )
    write_promotion(site.folder, state.id, sha256(approval), promotion.baseline_sha256, promotion.candidate_sha256)
    session.ledger.note("promotion", approvalSha256=sha256(approval), commit=state.best, by=reviewer(session))


def _fast_forward(session: Session, promotion: Promotion) -> None:
    repo, state = session.site.repo, session.state
    target = state.best
    if promotion.head != state.baseline:  # only keepgain's own files were committed meanwhile
        tree = repo.edited(
            promotion.head, {change.path: (change.new_mode, change.new_blob) for change in promotion.changes}
        )
        target = repo.commit(tree, f"Promote {state.branch}", promotion.head, state.best)
    try:
        run_git(
            "-c",
            "merge.autoStash=false",
            "merge",
            "--ff-only",
            "--no-overwrite-ignore",
            "--quiet",
            target,
            cwd=repo.top,
        )
    except GitError as error:
        raise Blocked(f"Nothing was promoted. Mend this, and promote again: {error}") from None


def _write_files(session: Session, promotion: Promotion) -> None:
    site = session.site
    left = [change for change in promotion.changes if change.path not in promotion.installed]
    for change in sorted(left, key=lambda change: change.new_mode != ABSENT):
        path = site.base / change.path
        if change.new_mode in (ABSENT, SYMLINK):
            path.unlink(missing_ok=True)
        if change.new_mode == ABSENT:
            with suppress(OSError):  # as git does, remove the folders that this empties
                for parent in Path(change.path).parents[:-1]:
                    (site.base / parent).rmdir()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        data = site.repo.read(session.state.best, change.path)
        if change.new_mode == SYMLINK:
            path.symlink_to(os.fsdecode(data))
        else:
            mode = path.stat().st_mode & 0o666 if path.exists() else 0o644
            write_bytes(path, data, mode=mode | (0o111 if change.new_mode == EXECUTABLE else 0))


def _not_as_measured(session: Session, promotion: Promotion) -> list[str]:
    """Hash the owner's files anew, with no index to say that they are unchanged."""
    repo, paths = session.site.repo, [change.path for change in promotion.changes]
    with repo.index() as env:
        index = Path(env["GIT_INDEX_FILE"])
        repo.in_copy(repo.top, index, "read-tree", session.state.baseline)
        repo.in_copy(
            repo.top,
            index,
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
            data=join(map(repo.in_tree, paths)),
        )
        tree = repo.text("write-tree", env=env)
    return [change.path for change in repo.changes(tree, session.state.best)]


def hold(session: Session, reason: str) -> None:
    site, state = session.site, session.state
    if state.outcome is None:
        raise Blocked(f"Run {state.id} is not finished. End it with `keepgain resume` or `keepgain finish` first.")
    if state.noted("promotion"):
        raise InputError(f"Run {state.id} has been promoted already. Undo that with git, if you must.")
    result = sha256(site.folder.result(state.id).read_bytes())
    session.ledger.note("hold", reason=reason, resultSha256=result, by=reviewer(session))
