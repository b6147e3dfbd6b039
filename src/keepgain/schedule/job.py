"""The steps of an unattended run: prepare, push the marker, execute, push the results."""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from keepgain.engine import driver, opening
from keepgain.engine.confirm import version_sha256
from keepgain.engine.plan import Plan, make_plan
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError, KeepgainError
from keepgain.schedule import terms
from keepgain.schedule.approval import Approval, read_approval, require_approval
from keepgain.schedule.branch import TOKEN, Branch
from keepgain.schedule.setup import paths_to_commit
from keepgain.schedule.workflow import read_workflow, workflow_path
from keepgain.store.files import Json, read_json, sha256, write_bytes
from keepgain.store.receipts import RUNNER_SHA256
from keepgain.store.state import RunState
from keepgain.study.place import Place
from keepgain.version import VERSION
from keepgain.workspace import bundle
from keepgain.workspace.versions import current_version

GITHUB = ("GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_REPOSITORY", "GITHUB_REF", "GITHUB_SHA")


def identity(place: Place, approval: Approval | None) -> Json:
    """Who may execute a prepared run: one attempt of one GitHub job, or else this very checkout."""
    found = {name: os.environ.get(name, "") for name in GITHUB}
    if found["GITHUB_RUN_ID"] or (place.approves_runs and approval is None):
        if wrong := [name for name, value in found.items() if not value or ("RUN" in name and not _digits(value))]:
            raise InputError(
                f"A run needs a complete GitHub identity, and {', '.join(wrong)} is missing or malformed. Start it "
                "from its workflow, or approve runs from this machine with `keepgain schedule --crontab`."
            )
        return found
    if not (path := place.private_path / "checkout").exists():
        write_bytes(path, secrets.token_hex(16).encode())
    return {"checkout": path.read_text()}


def _digits(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 30


def _binding(place: Place, approval: Approval | None) -> Json:
    """What a prepared run is bound to, beyond the study and its inputs."""
    binding = {"keepgainVersion": VERSION}
    if approval and not approval.crontab:
        binding[place.workflow_key] = sha256(read_workflow(workflow_path(Branch(place.folder), place)))
    return binding


def prepare(session: Session, confirm: Callable[[Plan], None]) -> RunState:
    """Record a run and its pending marker. `confirm` is for a study that has no approval on file."""
    site, place = session.site, session.site.place
    approval = read_approval(place) and require_approval(place)
    who = identity(place, approval)
    run = who.get("GITHUB_RUN_ID")
    opening.require_no_open_run(session)
    if run and (site.folder.ledger(run).exists() or site.folder.result(run).exists()):
        raise Blocked(f"Run {run} is on record already, and a re-run would pay for it again. Start a new run instead.")
    if approval:
        _require_approved(session, approval)
        _require_current(session, who)
    plan = make_plan(session)
    if plan.survey.no_claim:  # nobody is there to decide that a search without a claim is worth its price
        raise Blocked(plan.survey.no_claim)
    if approval:
        plan.survey.setup["approved_by"] = plan.survey.terms.approved_by or approval.approved_by
    elif not place.approves_runs:
        confirm(plan)
    opening.start(session, plan, run_id=run, identity=who, binding=_binding(place, approval))
    session.ledger.note("prepared", trigger=os.environ.get("GITHUB_EVENT_NAME", "") if run else "schedule")
    return session.state


def _require_approved(session: Session, approval: Approval) -> None:
    study, again = session.site.study, "Approve it with `keepgain schedule`, and commit that."
    if changed := [key for key, value in terms.terms(session).items() if approval.terms.get(key) != value]:
        raise Blocked(f"The study's {', '.join(changed)} changed since {approval.approved_by} approved it. {again}")
    if terms.needs_sandbox(study) and (reason := session.site.shell.sandbox.absent):
        raise Blocked(
            f'The approval is for runs in the sandbox, but {reason}. Mend that, or set `sandbox.mode = "off"` and '
            "approve that with `keepgain schedule`."
        )
    host = urlsplit(os.environ.get("GITHUB_SERVER_URL", "https://github.com")).hostname or ""
    here = os.environ.get("GITHUB_REPOSITORY", "")
    approved = approval.repository.lower().rstrip("/").removesuffix(".git")
    if here and host in approved and not approved.endswith((f"/{here.lower()}", f":{here.lower()}")):
        raise Blocked(f"The approval is for {approval.repository}, and this is {here}. {again}")
    if not approval.terms["public"] and _is_public():
        raise Blocked(
            "This repository is public, and a run commits its inputs and replies. Make it private, or set "
            "`schedule.public = true` and approve that with `keepgain schedule`."
        )


def _is_public() -> bool:
    try:
        return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["repository"]["private"] is False
    except (KeyError, OSError, TypeError, ValueError):
        return False


def _require_current(session: Session, who: Json) -> None:
    place = session.site.place
    branch = Branch(place.folder)
    if dirty := branch.uncommitted(paths_to_commit(session, place)):
        raise Blocked(f"{dirty[0]} is not committed. Push the study's state first, with `keepgain schedule push`.")
    if (commit := who.get("GITHUB_SHA")) and branch.repo.resolve(f"{commit}^{{commit}}"):
        path = workflow_path(branch, place)
        if branch.read(commit, path) != branch.read("HEAD", path):
            raise Blocked(f"This job runs the workflow of {commit[:7]}, which has changed since. Start a new run.")


def execute(session: Session) -> None:
    site, place = session.site, session.site.place
    os.environ.pop(TOKEN, None)
    if not site.folder.pending.exists():
        raise Blocked("No run is pending. `keepgain prepare` comes first.")
    marker, approval = read_json(site.folder.pending), read_approval(place)
    if marker.get("identity") != identity(place, approval) or marker.get("runId") not in site.folder.runs():
        raise Blocked(
            f"Run {marker.get('runId')} was prepared by another job, attempt or checkout, which may have paid for "
            "calls. Once that has ended, run `keepgain schedule recover`."
        )
    ledger = site.folder.open(marker["runId"])
    if not ledger.state.noted("executing"):
        _require_as_prepared(session, marker, ledger.state)
        if approval and not _is_pushed(place):
            raise Blocked("The pending marker is not on the remote yet. Run `keepgain schedule push` first.")
        ledger.note("executing")
    opening.reopen(session)
    driver.drive(session)


def _require_as_prepared(session: Session, marker: Json, state: RunState) -> None:
    site = session.site
    baseline = current_version(site.repo, site.study, site.scope)
    site.adopt(state.baseline)
    found: Json = {"configSha256": sha256(site.place.file.read_bytes()), "runnerSha256": RUNNER_SHA256}
    found |= {"baselineSha256": version_sha256(site, baseline)}
    found |= session.measure.binding(state) | _binding(site.place, read_approval(site.place))
    changed = [key for key, value in found.items() if state.binding.get(key) != value]
    summary = sha256(site.folder.summary.read_bytes()) if site.folder.summary.exists() else None
    changed += ["stateSha256"] if marker.get("stateSha256") != summary else []
    changed += [site.folder.pending.name] if marker.get("binding") != state.binding else []
    if changed:
        raise Blocked(
            f"The run's inputs changed since it was prepared: {', '.join(changed)}. Nothing was paid for. "
            "Put them back, or close the run with `keepgain schedule recover`."
        )


def _is_pushed(place: Place) -> bool:
    branch, pending = Branch(place.folder), place.state.pending
    return branch.read(branch.tracking, pending) == pending.read_bytes()


def push(session: Session) -> bool:
    """Commit the study's state and push it. A marker that does not arrive is withdrawn: nothing was paid for."""
    site, place = session.site, session.site.place
    require_approval(place)
    branch, paths = Branch(place.folder), paths_to_commit(session, place)
    if not site.folder.runs():
        return branch.push(paths, "keepgain: save the study's state", exactly_on_head=False)
    state = site.folder.open().state
    bundle.pack(site.repo, place.state_path, state.id, state.baseline, state.branch)
    if state.handed_over and branch.read("HEAD", site.folder.ledger(state.id)) is None:
        try:
            return branch.push(paths, f"keepgain: mark run {state.id} pending", exactly_on_head=True)
        except Blocked as error:
            branch.discard(paths)
            raise Blocked(
                f"The marker was not pushed, so run {state.id} made no call and is withdrawn. {error}"
            ) from None
    unfinished = "blocked" if state.blocked else "interrupted"
    ending = state.outcome.verdict if state.outcome else unfinished
    try:
        return branch.push(paths, f"keepgain: save run {state.id} ({ending})", exactly_on_head=False)
    except Blocked as error:
        raise Blocked(f"The results of run {state.id} are still only in {place.state_path}. {error}") from None


def failure_path(place: Place) -> Path:
    return place.private_path / "failure.txt"


@contextmanager
def noting_failure(place: Place, *, first: bool = False) -> Iterator[None]:
    """Save the reason of a failure in the block for the summary, which is a later process."""
    if first:
        failure_path(place).unlink(missing_ok=True)
    try:
        yield
    except KeepgainError as error:
        place.private_path.mkdir(parents=True, exist_ok=True)
        with failure_path(place).open("a", encoding="utf-8", errors="replace") as handle:
            handle.write(f"{error}\n")
        raise
