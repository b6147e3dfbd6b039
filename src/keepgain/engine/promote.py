"""The owner's decision on a finished run: to promote its best, or to hold it."""

import getpass
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from keepgain.engine.confirm import version_sha256
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError
from keepgain.store.files import Json, canonical, now, read_json, sha256
from keepgain.wording import some
from keepgain.workspace import landing, signing
from keepgain.workspace.git import ABSENT, Change, GitError
from keepgain.workspace.included import without_included
from keepgain.workspace.promotion import Promotion, intent_path
from keepgain.workspace.scope import within
from keepgain.workspace.swap import Swap
from keepgain.workspace.versions import current_version

_SCHEDULE = re.compile(r"(^|/)(\.github/workflows/autoresearch[^/]*\.yml|keepgain-schedule[^/]*\.json)$")
"""`keepgain schedule` changes these between a run and its promotion."""


@dataclass(frozen=True)
class RunPromotion(Promotion):
    """The promotion of the best commit in a run's ledger."""

    session: Session
    changes: list[Change]
    to_write: list[Change]
    """The changes that are not in place yet. Some are after a merge by hand, or a kill in mid-promotion."""
    head: str
    """The owner's present version."""

    def draft(self, swap: Swap, record: Json) -> Callable[[], None]:
        repo = self.session.site.repo
        if intent_path(self.place).exists():
            landing.unlock_index(repo)
        target = self._commit_to_land() if self.to_write and not repo.own else self.head
        landing.draft_files(repo, swap, self.to_write, self.ledger.state.best)
        swap.write_json(self.place.state.promotion(self.run), record)
        _refuse_if_in_the_way(self.session, self.to_write, self.head)  # filters and signing may have taken minutes

        def apply() -> None:
            if repo.own:
                swap.apply()
            else:
                landing.advance(repo, swap, self.to_write, self.head, target)
            landing.remove_emptied(repo, self.changes)

        return apply

    def approve(self, written: Json) -> None:
        """Install the best, under an approval made of the owner's `written` fields and the usual ones."""
        outcome, name = self.ledger.state.outcome, reviewer(self.session)
        assert outcome
        usual = {"formatVersion": 1, "baselineSha256": self.baseline_sha256, "reviewedBy": name, "reviewedAtUtc": now()}
        approval = self.approved_fields() | usual | written | {"unconfirmed": outcome.verdict != "confirmed"}
        self.install(f"{canonical(approval)}\n".encode(), name)

    def _commit_to_land(self) -> str:
        """The commit for the owner's branch. It is the best itself, unless it needs another parent or signatures."""
        repo, state = self.session.site.repo, self.ledger.state
        target = state.best
        if self.head != state.baseline and state.study.get("include"):  # the baseline may be no commit of the owner's
            target = without_included(repo, state.baseline, state.best, self.head)
        elif self.head != state.baseline:  # only keepgain's own files were committed meanwhile
            tree = repo.edited(self.head, {change.path: (change.new_mode, change.new_blob) for change in self.changes})
            target = repo.commit(tree, f"Promote {state.branch}", self.head, state.best)
        if not signing.wants_signatures(repo):
            return target
        try:
            return signing.sign(repo, target, known=[self.head, state.baseline])
        except GitError as error:
            raise Blocked(
                "Nothing was promoted: `commit.gpgsign` is set, and signing failed. "
                f"Mend this, and promote again: {error}"
            ) from None


def examine(session: Session, *, unconfirmed: bool) -> RunPromotion:
    """Check everything that could refuse a promotion, before anything is written."""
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
    expected = {"candidateCommit": state.best, "candidateSkillSha256": candidate}
    differs = any(result.get(key) != value for key, value in expected.items())
    if differs or result.get("outcome", {}).get("verdict") != state.outcome.verdict:
        raise Blocked(f"{path} does not match the ledger and the kept commit. See `keepgain verify`.")
    head = current_version(repo, site.study, site.scope)
    differing = {change.path for change in repo.changes(head, state.best)}
    to_write = [change for change in changes if change.path in differing]
    _refuse_if_moved(session, head, in_place={change.path for change in changes} - differing)
    _refuse_if_in_the_way(session, to_write, head)
    return RunPromotion(
        place=site.place,
        run=state.id,
        ledger=session.ledger,
        result_sha256=sha256(path.read_bytes()),
        candidate_sha256=candidate,
        baseline_sha256=version_sha256(site, state.baseline),
        session=session,
        changes=changes,
        to_write=to_write,
        head=head,
    )


def _refuse_if_moved(session: Session, head: str, in_place: set[str]) -> None:
    site = session.site
    own = [site.relative(site.place.file), *site.scope.private, *session.measure.own_files()]
    own += map(posixpath.normpath, session.state.study.get("include", []))

    def moves_baseline(change: Change) -> bool:
        if within(change.path, own) or _SCHEDULE.search(change.path) or change.path in in_place:
            return False
        if not site.repo.own or site.scope.editable(change.path):
            return True
        # A plain folder has no way to say that a new file is no part of the project.
        return change.old_mode != ABSENT and session.measure.timed and not change.path.endswith(".log")

    moved = [change.path for change in site.repo.changes(session.state.baseline, head) if moves_baseline(change)]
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


def hold(session: Session, reason: str) -> None:
    site, state = session.site, session.state
    if state.outcome is None:
        raise Blocked(f"Run {state.id} is not finished. End it with `keepgain resume` or `keepgain finish` first.")
    if state.noted("promotion"):
        raise InputError(f"Run {state.id} has been promoted already. Undo that with git, if you must.")
    result = sha256(site.folder.result(state.id).read_bytes())
    session.ledger.note("hold", reason=reason, resultSha256=result, by=reviewer(session))
