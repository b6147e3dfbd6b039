"""Building on an experiment that was not kept, so that an idea can take two steps.

Both steps become one candidate on the best. So the guards see all of it, and a keep is one commit.
"""

from dataclasses import replace

from keepgain.errors import InputError
from keepgain.measures.base import Measure
from keepgain.proposers.base import Proposal
from keepgain.store.near_misses import holds_dropped
from keepgain.store.records import Experiment, ExperimentRole
from keepgain.store.state import RunState
from keepgain.wording import abridge
from keepgain.workspace.git import ABSENT
from keepgain.workspace.merge import merged
from keepgain.workspace.site import Site
from keepgain.workspace.workdir import Workdir


def edits_freely(measure: Measure, experiment: Experiment) -> bool:
    """Whether its proposer may write anything. The others, such as `search`, take up near misses in their own way."""
    if experiment.role is not ExperimentRole.PROPOSER:
        return True
    kind = experiment.proposer.partition("-")[0]
    return (measure.writer if kind == "model" else kind) in ("agent", "code", "command")


def bring_back(site: Site, state: RunState, n: int, workdir: Workdir) -> bool:
    """Put experiment `n`'s change into the working folder, under any edit that is there.

    Returns whether that edit replaces some of its lines. Raises `InputError` if nothing can be built on it.
    """
    repo, base = site.repo, workdir.commit
    assert base
    first = _first_step(site, state, n, base)
    edit = workdir.take(base)
    both = merged(repo, base, edit.tree, first, overrule=True)
    assert both
    workdir.apply(repo.changes(edit.tree, both))
    return merged(repo, base, edit.tree, first) is None


def is_undone(site: Site, first: Experiment, tree: str) -> bool:
    """Whether `tree` lacks the experiment's change, where it neither holds that nor has taken it further."""
    return merged(site.repo, first.parent, first.commit or first.parent, tree, keep_both=False) not in (None, tree)


def on_top_of(first: Experiment, proposal: Proposal) -> Proposal:
    """The proposal of a second step, which names the first."""
    said = f"{abridge(proposal.hypothesis, 180)} (on top of experiment {first.n}: {abridge(first.hypothesis, 80)})"
    return replace(proposal, hypothesis=said, data=proposal.data | {"builds_on": first.n})


def _first_step(site: Site, state: RunState, n: int, base: str) -> str:
    """The tree of `base` with what experiment `n` changed in the editable files."""
    if not 1 <= n <= len(state.experiments) or (experiment := state.experiment(n)).decision is None:
        raise InputError(f"No experiment {n} has been judged in this run. `keepgain status` lists them.")
    if holds_dropped(state, n) or experiment.approved is False:
        raise InputError(f"The owner refused the change of experiment {n}. Take another idea.")
    repo = site.repo
    changes = repo.changes(experiment.parent, experiment.commit) if experiment.commit else []
    entries = {
        change.path: None if change.new_mode == ABSENT else (change.new_mode, change.new_blob)
        for change in changes
        if site.scope.editable(change.path)
    }
    if not entries or experiment.role is ExperimentRole.ABLATION:
        raise InputError(f"Experiment {n} added nothing to an editable file, so there is nothing to build on.")
    tree = merged(repo, experiment.parent, repo.edited(experiment.parent, entries), base)
    if tree == repo.tree(base) or experiment in state.kept:
        raise InputError(f"Experiment {n} was kept, or its change was. Edit the best as usual.")
    if tree is None:
        raise InputError(f"Experiment {n} conflicts with a change that was kept since. Make its change again by hand.")
    return tree
