"""Replays keeps on another version, one commit each. One that conflicts or breaks is left out, and the rest go on."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from keepgain.engine.disclose import safe_reason
from keepgain.measures.base import Failure
from keepgain.measures.checks import CheckRunner
from keepgain.measures.command.bench import CommandBench
from keepgain.measures.copies import Copies
from keepgain.store.keeps import Keep, LeftOut
from keepgain.store.records import Draw
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import clip, some
from keepgain.workspace.git import Repo
from keepgain.workspace.picking import Conflict, pick
from keepgain.workspace.site import Site

ALREADY_THERE = "its change is there already"


@dataclass
class Replay:
    tip: str
    keeps: list[Keep] = field(default_factory=list)
    """Each with its new parent and commit."""
    left_out: list[LeftOut] = field(default_factory=list)


def subject(keep: Keep) -> str:
    return f"experiment: {keep.hypothesis}"


def replay(site: Site, keeps: Sequence[Keep], onto: str, fault: Callable[[str], str] = lambda commit: "") -> Replay:
    """Put the keeps on `onto`, oldest first. `fault` says why a version does not work, if it does not."""
    done = Replay(onto)
    for keep in keeps:
        placed = _place(site, keep, done.tip)
        if reason := placed if isinstance(placed, str) else fault(placed.commit):
            done.left_out.append(LeftOut(keep, reason))
        elif isinstance(placed, Keep):
            done.keeps.append(placed)
            done.tip = placed.commit
    return done


def replay_working(site: Site, state: RunState, keeps: Sequence[Keep], onto: str) -> Replay:
    """Replay keeps of this run. If the result does not work, find those that break it, and leave them out too."""
    whole = replay(site, keeps, onto)
    was_measured = whole.tip in (onto, state.best, *(keep.commit for keep in keeps))
    if was_measured or not fault_of(site, state, whole.tip) or fault_of(site, state, onto):
        return whole  # what fails without any keep is no keep's fault
    return replay(site, keeps, onto, lambda commit: fault_of(site, state, commit))


def fault_of(site: Site, state: RunState, commit: str) -> str:
    """Why a version does not work, as far as free steps tell: its build, the checks, and a quick command."""
    for _ in range(2):  # once may be an accident
        try:
            _try_out(site, state, commit)
        except Failure as failure:
            reason = safe_reason(site, failure).strip().partition("\n")[0].rstrip(".")
        else:
            return ""
    return f"with it, {clip(reason, 300)}"


def _try_out(site: Site, state: RunState, commit: str) -> None:
    table, slot = site.study.measure, next(iter(site.study.parallel.slots), {})
    if isinstance(table, CommandTable):
        terms = state.read(CommandTerms)
        with closing(CommandBench(site, table, CommandTerms(timeout=terms.timeout), slot)) as bench:
            bench.vet(commit, keeping=False)
            bench.vet(commit, keeping=True)
            if terms.cheap and not table.usd:
                bench.measure(Draw("candidate", commit))
    elif site.study.checks:
        with closing(Copies(site, slot)) as copies, closing(CheckRunner(site, copies)) as checks:
            checks.run(commit, keeping=False)
            checks.run(commit, keeping=True)


def _place(site: Site, keep: Keep, onto: str) -> Keep | str:
    """The keep as a commit on `onto`, or why it cannot be one."""
    repo = site.repo
    if not repo.resolve(f"{keep.commit}^{{commit}}"):
        return f"this repository lacks its commit, {keep.commit[:12]}"
    if keep.parent == onto == repo.resolve(f"{keep.commit}^"):
        return keep
    tree = pick(repo, keep.parent, keep.commit, onto)
    if isinstance(tree, Conflict):
        return f"it conflicts in {some(tree.paths, 3)}"
    if not (changes := repo.changes(onto, tree)):
        return ALREADY_THERE
    if frozen := [change.path for change in changes if not site.scope.editable(change.path)]:
        return f"it would now change {some(frozen, 3)}, which `editable` does not match"
    return replace(keep, parent=onto, commit=commit_like(repo, keep.commit, tree, subject(keep), onto))


def commit_like(repo: Repo, model: str, tree: str, message: str, parent: str) -> str:
    """A commit with the date of `model`. It comes out the same after a kill, so nothing is measured twice."""
    date = repo.text("log", "-1", "--no-show-signature", "--format=%cI", model)
    env = repo.identity | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    data = f"{message}\n".encode(errors="replace")
    return repo.text("commit-tree", "--no-gpg-sign", tree, "-p", parent, data=data, env=env)
