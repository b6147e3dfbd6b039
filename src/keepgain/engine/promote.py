"""The owner's decision on a finished run. Promotion is the only thing that changes the owner's files."""

import getpass
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from keepgain.engine.confirm import version_sha256
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError
from keepgain.store.files import Json, now, read_json, sha256, write_json
from keepgain.study.place import Place
from keepgain.wording import some
from keepgain.workspace import landing, signing
from keepgain.workspace.git import ABSENT, Change, GitError
from keepgain.workspace.scope import within
from keepgain.workspace.swap import Swap, uninterrupted
from keepgain.workspace.versions import current_version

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
    _refuse_if_in_the_way(session, [change for change in changes if change.path not in done], head)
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
            f"The baseline has moved since the run ({some(moved, 3)} changed), so the promoted version would be one "
            "that nobody measured. Put that back, or carry the changes over with `keepgain run --from-best`."
        )


def _refuse_if_in_the_way(session: Session, changes: list[Change], head: str) -> None:
    repo = session.site.repo
    if changes and not repo.own and (repo.git_dir / "MERGE_HEAD").exists():
        raise Blocked("A merge is under way in your checkout. Conclude or abort it, and promote again.")
    if dirty := landing.in_the_way(repo, changes, head, session.state.best):
        raise Blocked(
            f"Promotion would overwrite uncommitted work in {some(sorted(set(dirty)), 3)}. "
            "Stash or move that, and promote again."
        )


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


def promotion_record(run: str, approval_sha256: str, previous: str, new: str) -> Json:
    receipt = {"runId": run, "approvalSha256": approval_sha256, "formatVersion": 1}
    return receipt | {"previousBaselineSha256": previous, "newBaselineSha256": new}


@contextmanager
def promoting(place: Place) -> Iterator[Swap]:
    """The swap for one try at a promotion. A failure of git or of the disk in it has changed nothing."""
    try:
        with Swap(place.private_path / "drafts") as swap:
            yield swap
    except (GitError, OSError) as error:
        raise Blocked(f"Nothing was promoted. Mend this, and promote again: {error}") from None


@contextmanager
def recording(swap: Swap) -> Iterator[None]:
    """For what is left to do once the owner's files have changed. The drafts go first, which makes room."""
    swap.discard()
    try:
        yield
    except OSError as error:
        raise Blocked(
            f"Your files are promoted, but the run does not record it yet. Mend this, and promote again: {error}"
        ) from None


def intent_path(place: Place) -> Path:
    """The record of a promotion that has begun to change the owner's files, and has not ended."""
    return place.private_path / "promoting.json"


def promote(session: Session, promotion: Promotion, approval: bytes) -> None:
    """Install the run's best, all or nothing. If the machine goes down in between, another call completes it."""
    site, state, repo = session.site, session.state, session.site.repo
    intent = intent_path(site.place)
    resumed = intent.exists()
    left = [change for change in promotion.changes if change.path not in promotion.installed]
    hashes = sha256(approval), promotion.baseline_sha256, promotion.candidate_sha256

    def install() -> None:
        write_json(intent, {"formatVersion": 1, "runId": state.id, "from": promotion.head, "to": target})
        try:
            if repo.own:
                swap.apply()
            else:
                landing.advance(repo, swap, left, promotion.head, target)
        except Exception:
            if not resumed:
                intent.unlink()
            raise
        with recording(swap):
            landing.remove_emptied(repo, promotion.changes)
            session.ledger.note("promotion", approvalSha256=sha256(approval), commit=state.best, by=reviewer(session))
            intent.unlink()

    if resumed:
        landing.unlock_index(repo)
    with promoting(site.place) as swap:
        target = _commit_to_land(session, promotion) if left and not repo.own else promotion.head
        swap.write(site.folder.approval(state.id), approval)
        landing.draft_files(repo, swap, left, state.best)
        swap.write_json(site.folder.promotion(state.id), promotion_record(state.id, *hashes))
        _refuse_if_in_the_way(session, left, promotion.head)  # filters and signing may have taken minutes
        uninterrupted(install)


def _commit_to_land(session: Session, promotion: Promotion) -> str:
    """The commit for the owner's branch. It is the best itself, unless it needs a merge or signatures."""
    repo, state = session.site.repo, session.state
    target = state.best
    if promotion.head != state.baseline:  # only keepgain's own files were committed meanwhile
        tree = repo.edited(
            promotion.head, {change.path: (change.new_mode, change.new_blob) for change in promotion.changes}
        )
        target = repo.commit(tree, f"Promote {state.branch}", promotion.head, state.best)
    if not signing.wants_signatures(repo):
        return target
    try:
        return signing.sign(repo, target, known=[promotion.head, state.baseline])
    except GitError as error:
        raise Blocked(
            f"Nothing was promoted: `commit.gpgsign` is set, and signing failed. Mend this, and promote again: {error}"
        ) from None


def hold(session: Session, reason: str) -> None:
    site, state = session.site, session.state
    if state.outcome is None:
        raise Blocked(f"Run {state.id} is not finished. End it with `keepgain resume` or `keepgain finish` first.")
    if state.noted("promotion"):
        raise InputError(f"Run {state.id} has been promoted already. Undo that with git, if you must.")
    result = sha256(site.folder.result(state.id).read_bytes())
    session.ledger.note("hold", reason=reason, resultSha256=result, by=reviewer(session))
