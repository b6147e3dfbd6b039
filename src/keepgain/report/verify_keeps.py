"""The part of `verify` for keeps that were replayed: from an earlier run, or after a drop."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from keepgain.engine.family import Family
from keepgain.engine.replaying import replay
from keepgain.measures.base import Measure
from keepgain.report.replay import Mismatch
from keepgain.store.files import Json
from keepgain.store.keeps import Keep
from keepgain.store.state import RunState
from keepgain.wording import plural
from keepgain.workspace.site import Site


def check_keeps(site: Site, measure: Measure, events: Iterable[Json], *, has_commits: bool) -> str:
    """Make each replay again. Returns what was checked, and raises `Mismatch`."""
    state, checked = RunState(), []
    for event in events:
        if event["event"] == "drop":
            allowed = {*state.dropped, *(Keep(**each["keep"]).key for each in event["left_out"])}
            if not set(event["without"]) <= allowed or event["memory"] != measure.memory_with(state, event["best"]):
                raise Mismatch(f"Line {event['seq']} of the ledger does not follow from the owner's drops.")
        state.apply(event)
        if event["event"] == "start" and "carried" in event:
            checked.append(_carried(site, state, has_commits))
        elif event["event"] == "drop" and has_commits:
            _require_replay(site, state, state.keeps_in_best)
    if state.replayed_out:
        same = ", and the best is the replay of the rest" if has_commits else ""
        checked.append(f"{plural(len(state.replayed_out), 'keep')} taken out{same}")
    return "; ".join(checked)


def _carried(site: Site, state: RunState, has_commits: bool) -> str:
    carried, runs = state.carried, site.folder.runs()
    what = f"{len(carried.keeps)} from run {carried.run}"
    if carried.run not in runs:
        return f"{what}, NOT checked: its ledger is gone"
    family = Family.of(site.folder, site.folder.open(runs[runs.index(state.id) - 1]).state)
    originals = {keep.key: keep for keep in family.search.keeps_in_best}
    for keep in carried.keeps:
        original = originals.get(keep.key)
        if original is None or replace(keep, parent=original.parent, commit=original.commit) != original:
            raise Mismatch(f"Run {state.id} carries experiment {keep.key}, which run {carried.run} did not keep so.")
    if carried.failures != family.failures:
        raise Mismatch(
            f"Run {state.id} counts {plural(carried.failures, 'failed confirmation')} before it, and the ledgers "
            f"hold {family.failures}."
        )
    keeps = [originals[keep.key] for keep in carried.keeps]
    if not has_commits or not all(site.repo.resolve(f"{each}^{{commit}}") for each in (state.best, family.search.best)):
        return f"{what}, as its ledger has them"
    _require_replay(site, state, keeps)
    return f"{what}, which give the measured files when replayed"


def _require_replay(site: Site, state: RunState, keeps: Sequence[Keep]) -> None:
    if site.repo.tree(replay(site, keeps, state.baseline).tip) != site.repo.tree(state.best):
        raise Mismatch(f"The keeps that run {state.id} names do not add up to commit {state.best[:12]}.")
