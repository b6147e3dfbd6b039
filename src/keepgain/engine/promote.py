"""The owner's decision on a finished run: to promote its best, or to hold it."""

import getpass
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from keepgain import archive
from keepgain.engine.commits import Message, make_commits
from keepgain.engine.confirm import version_sha256
from keepgain.engine.drop import spread
from keepgain.engine.family import Family
from keepgain.engine.moved import best_on, moved_paths, what_changed
from keepgain.engine.replaying import subject
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError
from keepgain.store.files import Json, canonical, now, read_json, sha256
from keepgain.store.keeps import Keep
from keepgain.store.objections import Objection
from keepgain.store.requests import Requests
from keepgain.store.state import RunState
from keepgain.wording import some
from keepgain.workspace import landing
from keepgain.workspace.git import Change, Repo
from keepgain.workspace.promotion import Promotion, intent_path
from keepgain.workspace.site import Site
from keepgain.workspace.swap import Swap
from keepgain.workspace.versions import current_version


def _subjects(keeps: Sequence[Keep]) -> str:
    return "\n\n".join(map(subject, keeps))


@dataclass(frozen=True)
class RunPromotion(Promotion):
    """The promotion of the best commit in a run's ledger."""

    session: Session
    changes: list[Change]
    to_write: list[Change]
    """The changes that are not in place yet. Some are after a merge by hand, or a kill in mid-promotion."""
    head: str
    """The owner's present version."""
    version: str
    """The commit that has the new files: the best, or its merge with an edit of the owner's that no case measures."""
    message: Message = field(default=_subjects, compare=False)

    def draft(self, swap: Swap, record: Json) -> Callable[[], None]:
        repo = self.session.site.repo
        if intent_path(self.place).exists():
            landing.unlock_index(repo)
        target = self._commit_to_land() if self.to_write and not repo.own else self.head
        landing.draft_files(repo, swap, self.to_write, self.version)
        swap.write_json(self.place.state.promotion(self.run), record)
        refuse_if_in_the_way(repo, self.to_write, self.head, self.version)  # filters and signing may take minutes

        def apply() -> None:
            if repo.own:
                swap.apply()
            else:
                landing.advance(repo, swap, self.to_write, self.head, target)
            landing.remove_emptied(repo, self.changes)

        return apply

    def approve(self, written: Json, message: Message = _subjects) -> None:
        """Install the best, under an approval made of the owner's `written` fields and the usual ones."""
        outcome, name = self.ledger.state.outcome, reviewer(self.session)
        assert outcome
        usual = {"formatVersion": 1, "baselineSha256": self.baseline_sha256, "reviewedBy": name, "reviewedAtUtc": now()}
        approval = self.approved_fields() | usual | written | {"unconfirmed": outcome.verdict != "confirmed"}
        replace(self, message=message).install(f"{canonical(approval)}\n".encode(), name)
        holds = [Objection(self.run, note["reason"]) for note in self.ledger.state.noted("hold") if note.get("reason")]
        archive.lift_objections(self.session.site, holds)

    def tree(self) -> str:
        """The owner's version with the changes in it."""
        entries = {change.path: (change.new_mode, change.new_blob) for change in self.changes}
        return self.session.site.repo.edited(self.head, entries)

    def _commit_to_land(self) -> str:
        return make_commits(self.session.site, self.ledger.state.keeps_in_best, self.head, self.tree(), self.message)


def require_finished(site: Site, state: RunState) -> None:
    if state.outcome is None or site.folder.pending.exists():
        raise Blocked("A run of this study is not finished. End it with `keepgain resume` or `keepgain finish` first.")


def examine(session: Session, *, unconfirmed: bool, in_checkout: bool = True) -> RunPromotion:
    """Check everything that could refuse a promotion of the open run, before anything is written."""
    site, state, repo = session.site, session.state, session.site.repo
    require_finished(site, state)
    assert state.outcome
    _refuse_dropped(site, state)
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
    version = _version_to_install(session, head, changes)
    if version != state.best:
        changes = repo.changes(head, version)
    differing = {change.path for change in repo.changes(head, version)}
    to_write = [change for change in changes if change.path in differing]
    if in_checkout:
        refuse_if_in_the_way(repo, to_write, head, version)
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
        version=version,
    )


def _refuse_dropped(site: Site, state: RunState) -> None:
    late = Requests(site.place.private_path, state.search_id).pending("drop")
    dropped = {*Family.of(site.folder, state).search.dropped, *(Keep(**each.fields["keep"]).key for each in late)}
    if names := [keep.name(state.search_id) for keep in state.keeps_in_best if keep.key in dropped]:
        raise InputError(f"You have dropped experiment {some(names)} meanwhile. Run `keepgain promote` again.")


def _version_to_install(session: Session, head: str, changes: list[Change]) -> str:
    state = session.state
    edited = set(moved_paths(session, state, head)) & {change.path for change in changes}
    changed = what_changed(session, state, head)
    version = best_on(session.site, state, head) if edited else state.best
    if changed or version is None:
        raise Blocked(
            f"The baseline has moved since run {state.id} ({some(changed or sorted(edited), 3)} changed), so the "
            "promoted version would be one that nobody measured. Run `keepgain promote` again to confirm it."
        )
    return version


def refuse_if_in_the_way(repo: Repo, changes: list[Change], head: str, best: str) -> None:
    if changes and not repo.own and (repo.git_dir / "MERGE_HEAD").exists():
        raise Blocked("A merge is under way in your checkout. Conclude or abort it, and promote again.")
    if dirty := landing.in_the_way(repo, changes, head, best):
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
    if reason:
        spread(site, Objection(state.id, reason))
