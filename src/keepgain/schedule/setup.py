"""Setting a schedule up, parked, and giving it a cadence. Each step asks before it writes."""

import os
import shlex
import shutil
import sysconfig
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import tomlkit

from keepgain.engine.opening import require_no_open_run
from keepgain.engine.promote import reviewer
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError
from keepgain.schedule import terms
from keepgain.schedule.approval import Approval, approval_path, read_approval, require_approval
from keepgain.schedule.branch import Branch
from keepgain.schedule.cadence import Cadence, parse_cron
from keepgain.schedule.workflow import read_workflow, render, study_option, with_cron, workflow_path
from keepgain.store.files import now, write_bytes
from keepgain.store.layout import StateFolder
from keepgain.study.place import Place, read_text
from keepgain.study.schedule import valid_source
from keepgain.workspace import bundle

Rows = list[tuple[str, str]]
Confirm = Callable[[Rows, str], None]
"""Shows the rows and puts the question. It raises unless the answer is yes."""
_STATE = ("ideas.md", "approvals", "promotions", "calls", "logs", "plans", "meta", "runs", bundle.FOLDER, "ledgers")


def set_up(session: Session, install: str | None, crontab: bool, confirm: Confirm) -> list[Path]:
    """Record the owner's approval and write the workflow. Returns what must be committed."""
    site = session.site
    place, branch = replace(site.place, scheduled=True), Branch(site.place.folder)
    earlier = read_approval(place)
    install = _source(session, earlier, install, crontab)
    table = terms.table_of(site.study).model_copy(update={"install": install})
    study = site.study.model_copy(update={"schedule": table})
    _refuse_unfit(session, place)

    cadences = earlier.cadences if earlier else []
    if earlier and earlier.crontab != (install is None):
        cadences = _ended(earlier)
    approval = Approval(reviewer(session), now(), branch.address, terms.terms(session), install, cadences)
    rows = terms.describe(study, approval.terms, approval.repository, branch.relative(place.state_path))
    path, cadence = workflow_path(branch, place), approval.cadence
    text = with_cron(render(branch, place, study), cadence.cron if cadence else None) if install else None
    if text:
        replaced = "; REPLACES the present file" if path.exists() and read_workflow(path) != text else ""
        rows += [("Installs", str(install)), ("Workflow", branch.relative(path) + replaced)]
    elif path.exists():
        raise InputError(f"{path} would run the study too. Delete it before you switch to a crontab.")
    rows.append(("Trigger", f"by hand, and on {cadence.cron}" if cadence else "by hand only"))
    confirm(rows, "Do you approve this repository, data and spend for unattended runs?")

    if text:
        write_bytes(path, text.encode())
    approval.write(place)
    _adopt_state(session, place)
    if not place.approves_runs:
        _write_table(place.file, install)
    data = [site.base / name for name in approval.terms["data"]]
    needed = filter(Path.exists, [place.file, *data, *schedule_files(place), *paths_to_commit(session, place)])
    return list(dict.fromkeys(needed))


def schedule_files(place: Place) -> list[Path]:
    return list(filter(Path.exists, (approval_path(place), workflow_path(Branch(place.folder), place))))


def paths_to_commit(session: Session, place: Place) -> list[Path]:
    """What a run writes, and what must therefore be committed."""
    return [
        place.state_path,
        *(Path(os.path.normpath(session.site.base / name)) for name in session.measure.own_files()),
    ]


def _source(session: Session, earlier: Approval | None, install: str | None, crontab: bool) -> str | None:
    if crontab and install:
        raise InputError("A crontab runs the keepgain on this machine, so --crontab takes no --install.")
    if crontab or (earlier and earlier.crontab and not install):
        return None
    if source := install or terms.table_of(session.site.study).install or (earlier and earlier.install):
        try:
            return valid_source(source)
        except ValueError as error:
            raise InputError(f"--install {error}.") from None
    raise InputError(
        "Say where the job installs keepgain from, as it is not on PyPI: --install git+<URL>@<commit>, a wheel's URL, "
        "or a path in the repository. To run from this machine's cron instead, pass --crontab."
    )


def _refuse_unfit(session: Session, place: Place) -> None:
    site, study = session.site, session.site.study
    if site.repo.own and not place.always_plain:
        raise InputError(
            f"git tracks none of the study's editable files, or did not at its first run (then {site.repo.git_dir} "
            "exists). A runner has only what is committed: commit them, and move that store away."
        )
    if not study.proposer:
        raise InputError("The study has no [proposer], and nobody calls `try` in an unattended run. Add one.")
    if terms.can_pay(study) and study.budget.calls is None and study.budget.usd is None:
        raise InputError("The study can spend without limit. Set `budget.usd` or `budget.calls`, to approve that.")
    if place.state_path != site.place.state_path:
        require_no_open_run(session)
        if place.state_path.is_file() or any(place.state_path.glob("*")):
            raise InputError(
                f"A scheduled study keeps its state in {place.state_path}, which holds other things. Move them, or "
                "name the study file NAME.toml, for results-NAME."
            )


def _adopt_state(session: Session, place: Place) -> None:
    """Move earlier runs to the committed state folder, since the next run must know them."""
    old = session.site.folder
    if old.path == place.state_path:
        return
    for run in old.runs():
        state = old.open(run).state
        bundle.pack(session.site.repo, old.path, run, state.baseline, state.branch)
    for path in sorted(old.path.iterdir()):
        if path.name in _STATE:
            place.state_path.mkdir(exist_ok=True)
            if path.is_dir():  # the private folder may be on another file system
                shutil.copytree(path, place.state_path / path.name, dirs_exist_ok=True)
                shutil.rmtree(path)
            else:
                shutil.move(path, place.state_path / path.name)


def _write_table(file: Path, install: str | None) -> None:
    document = tomlkit.parse(read_text(file))
    if "schedule" in document and install in (None, document["schedule"].get("install")):
        return
    document.setdefault("schedule", tomlkit.table()).update({"install": install} if install else {})
    text = tomlkit.dumps(document).replace("\n", "\r\n" if b"\r\n" in file.read_bytes() else "\n")
    write_bytes(file, text.encode(), mode=file.stat().st_mode & 0o777)


def _ended(approval: Approval) -> list[Cadence]:
    return [replace(cadence, until=cadence.until or now()) for cadence in approval.cadences]


def enable(session: Session, cron: str, confirm: Confirm) -> Approval:
    place = session.site.place
    approval, cron = require_approval(place), parse_cron(cron)
    cadence = Cadence(cron, now(), _reviewed_run(session.site.folder), reviewer(session), approval.crontab)
    times = cadence.times()
    first = [next(times) for _ in range(3)]
    shown = [f"{time.astimezone() if approval.crontab else time:%a %Y-%m-%d %H:%M}" for time in first]
    rows = [
        ("Cadence", f"{cron}: {', '.join(shown)}, ... {'local time' if approval.crontab else 'UTC'}"),
        ("Reviewed", f"run {cadence.reviewed_run}"),
        ("Each run", "spends up to the approved ceilings, and needs fresh held-out cases if the study has cases"),
        ("Notified", _CRON_MAIL if approval.crontab else _GITHUB_MAIL),
    ]
    confirm(rows, "Do you approve runs at this cadence?")
    return _set_cadence(place, replace(approval, cadences=[*_ended(approval), cadence]))


_GITHUB_MAIL = (
    "the GitHub account that last changes the cron line (whoever pushes this), or that re-enables the workflow, as "
    "its own settings allow. keepgain sends nothing, and a dropped run tells nobody: see `keepgain schedule status`"
)
_CRON_MAIL = (
    "whoever gets this crontab's mail (MAILTO). A run that never starts tells nobody: see `keepgain schedule status`"
)


def disable(place: Place) -> Approval:
    approval = require_approval(place)
    return _set_cadence(place, replace(approval, cadences=_ended(approval)))


def _set_cadence(place: Place, approval: Approval) -> Approval:
    if not approval.crontab:
        path = workflow_path(Branch(place.folder), place)
        write_bytes(path, with_cron(read_workflow(path), approval.cadence.cron if approval.cadence else None).encode())
    approval.write(place)
    return approval


def _reviewed_run(folder: StateFolder) -> str:
    completed, reviewed = None, set()
    for run in reversed(folder.runs()):
        state = folder.open(run).state
        if state.noted("hold") or folder.promotion(run).exists():
            reviewed.add(state.search_id)  # a later confirmation of its keeps stands for the search
        if state.noted("executing") and state.outcome and state.stop not in ("lost", "abandoned"):
            if run in reviewed:
                return run
            completed = completed or run
    if completed:
        raise Blocked(
            f"Run {completed} is complete, but not reviewed. Read it with `keepgain report`, compare its spend with "
            "your bill, and record your decision with `keepgain promote` or `keepgain hold`."
        )
    raise Blocked("No unattended run has completed. Start one by hand, `git pull` its results, and review them first.")


def shell_line(place: Place) -> str:
    """The workflow's steps, for a shell on this machine."""
    branch = Branch(place.folder)
    prepare, push, execute = (
        f"keepgain {step}{study_option(branch, place)}" for step in ("prepare", "schedule push", "execute")
    )
    programs = shlex.quote(sysconfig.get_path("scripts"))
    return (
        f'cd {shlex.quote(str(branch.top))} && export PATH={programs}:"$PATH" && git pull --quiet --ff-only && '
        f'{prepare} && {push} && {{ {execute}; ended=$?; {push} && exit "$ended"; }}'
    )
