"""Whether a run's evidence still holds for the owner's present version, which may have moved since its baseline."""

import posixpath
import re

from keepgain.engine.replaying import commit_like
from keepgain.engine.session import Session
from keepgain.errors import InputError
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.measures.cases.texts import Texts
from keepgain.models.roles import measuring_roles
from keepgain.prompts.document import Invalid
from keepgain.prompts.row import Unfilled
from keepgain.store.state import RunState
from keepgain.study.cases import CaseTable
from keepgain.study.load import validate
from keepgain.targets.prompt import AppRequest
from keepgain.workspace.git import ABSENT, Change, GitError
from keepgain.workspace.picking import Conflict, pick
from keepgain.workspace.scope import within
from keepgain.workspace.site import Site

_SCHEDULE = re.compile(r"(^|/)(\.github/workflows/autoresearch[^/]*\.yml|keepgain-schedule[^/]*\.json)$")
"""`keepgain schedule` changes these between a run and its promotion."""
_ABOUT_THE_PROJECT = re.compile(
    r"(\.\./)*(\.github/.*|\.gitignore|(README|LICEN[CS]E|CHANGELOG|CONTRIBUTING|NOTICE|AUTHORS)(\.(md|rst|txt))?)",
    re.IGNORECASE,
)
"""Files that a program which answers cases is taken not to read. It may read any other."""
_NOT_OF_THE_FILES = ("modelSha256", "runnerSha256", "target")


def moved_paths(session: Session, state: RunState, head: str) -> list[str]:
    """The files in which `head` differs from the baseline, but for keepgain's own and those that have the best."""
    site, repo = session.site, session.site.repo
    own = [site.relative(site.place.file), *site.scope.private, *session.measure.own_files()]
    own += map(posixpath.normpath, state.study.get("include", []))
    differing = {change.path for change in repo.changes(head, state.best)}

    def moves_baseline(change: Change) -> bool:
        if within(change.path, own) or _SCHEDULE.search(change.path) or change.path not in differing:
            return False
        if not repo.own or site.scope.editable(change.path):
            return True
        # A plain folder has no way to say that a new file is no part of the project.
        return change.old_mode != ABSENT and session.measure.timed and not change.path.endswith(".log")

    return [change.path for change in repo.changes(state.baseline, head) if moves_baseline(change)]


def what_changed(session: Session, state: RunState, head: str) -> list[str]:
    """What the run measured and `head` has otherwise. Any file may bear on a command; fewer bear on cases."""
    paths, measure = moved_paths(session, state, head), session.measure
    if not isinstance(measure, CaseMeasure):
        return paths
    site = session.site
    then = {role.name: role.table.fingerprint for role in measuring_roles(validate(state.study, f"Run {state.id}"))}
    now = {role.name: role.table.fingerprint for role in measuring_roles(site.study)}
    if changed := [f"the model of the {role}" for role in sorted(then | now) if then.get(role) != now.get(role)]:
        return changed
    if not paths:
        return []
    before = site.baseline
    try:
        return _of_cases(site, measure, state, head, paths)
    except (InputError, Invalid, Unfilled, GitError):  # it can no longer be read as it was
        return paths
    finally:
        if before:
            site.adopt(before)


def best_on(site: Site, state: RunState, head: str) -> str | None:
    """A commit on `head` with all that the run changed. None if they conflict."""
    tree = pick(site.repo, state.baseline, state.best, head)
    return None if isinstance(tree, Conflict) else commit_like(site.repo, state.best, tree, "the best", head)


def _of_cases(site: Site, measure: CaseMeasure, state: RunState, head: str, paths: list[str]) -> list[str]:
    table, cases = site.study.measure, measure.private_files()
    site.adopt(head)
    binding = {key: value for key, value in measure.binding(state).items() if key not in _NOT_OF_THE_FILES}
    if any(state.binding.get(key, value) != value for key, value in binding.items()):
        return paths
    runs_code = table.version_acts or table.commands() or state.binding.get("target") or "graderSha256" in binding
    if not runs_code:
        edited = list(filter(site.scope.editable, paths))
        return [] if not edited or _same_requests(site, measure, state, head) else edited
    subject = [posixpath.normpath(path) for path in filter(None, [table.subject()])]
    unread = [path for path in paths if path in cases or _ABOUT_THE_PROJECT.fullmatch(path)]
    return [path for path in paths if path not in unread or site.scope.editable(path) or within(path, subject)]


def _same_requests(site: Site, measure: CaseMeasure, state: RunState, head: str) -> bool:
    """Whether the model would be sent what it was sent, though the prompt's file has changed in some other part."""
    table, version = site.study.measure, best_on(site, state, head)
    if not isinstance(table, CaseTable) or not table.prompt or version is None:
        return False
    cases = list(measure.cases_of_run(state).values())

    def requests(baseline: str, commit: str) -> object:
        site.adopt(baseline)
        app = AppRequest(site, table, Texts(site), cases[0])
        return [app.conversation.call.arguments, app.settings, *(app.turns(commit, case) for case in cases)]

    best = requests(state.baseline, state.best)
    return requests(head, version) == best and requests(head, head) in (requests(state.baseline, state.baseline), best)
