"""Checks a run's files against each other. It measures nothing, and stops at the first thing that does not match."""

from collections.abc import Iterator
from pathlib import Path

from keepgain.engine.confirm import version_sha256
from keepgain.engine.family import current_run
from keepgain.errors import InputError
from keepgain.presets import make_measure
from keepgain.report.replay import Mismatch, Recomputation
from keepgain.report.verify_keeps import check_keeps
from keepgain.report.view import site_of
from keepgain.store.calls import read_calls
from keepgain.store.files import Json, read_json, sha256
from keepgain.store.layout import StateFolder
from keepgain.store.ledger import Ledger, read_events
from keepgain.store.spend import inventory, verify_receipts
from keepgain.store.state import RunState
from keepgain.study.place import Place
from keepgain.wording import plural
from keepgain.workspace.site import Site


def verify(place: Place, run: str | None) -> Iterator[tuple[str, str]]:
    """Yields each part as it passes, with what was checked. Raises `Mismatch`."""
    folder = place.state
    paths = (path for pattern in ("ledgers/*.jsonl", "runs/*.json") for path in folder.path.glob(pattern))
    known = {path.stem for path in paths if "." not in path.stem}
    if not known or (run is not None and run not in known):
        folder.open(run)  # says which runs there are
    try:
        if run is None:
            run = current_run(folder).id if folder.runs() else max(known, key=lambda name: (len(name), name))
        if folder.ledger(run).exists():
            yield from _with_ledger(place, folder, run)
        else:
            yield from _without_ledger(folder, run)
    except InputError as error:
        raise Mismatch(str(error)) from None


def _with_ledger(place: Place, folder: StateFolder, run: str) -> Iterator[tuple[str, str]]:
    state = Ledger(folder.ledger(run)).state
    if not state.id:
        raise Mismatch(f"{folder.ledger(run)} is empty. Restore it from a backup.")
    events = {sha256(line): event for event, line in read_events(folder.ledger(run))}
    yield "ledger", f"run {run}: {plural(len(events), 'event')}, each chained to the one before"
    result = read_json(folder.result(run)) if folder.result(run).exists() else None
    yield "receipts", _receipts(folder, run, result if state.outcome else None)
    site = site_of(place, state)
    measure = make_measure(site)
    replay = Recomputation(measure)
    held = _commits(site, state)
    if held:
        site.adopt(state.baseline)
    yield "commits", "each holds the files that were measured" if held else "not checked: this repository lacks them"
    replay.run(events.values())
    unscored = f"; {replay.unscored} crashed or invalid, with no score" if replay.unscored else ""
    yield "verdicts", f"{replay.recomputed} recomputed from the raw samples{unscored}"
    if "carried" in next(iter(events.values())) or state.replayed_out:
        yield "keeps", check_keeps(site, measure, events.values(), has_commits=held)
    if state.outcome:
        source = "recomputed from the confirmation's samples" if replay.concluded else "which claims no gain"
        yield "outcome", f"{state.outcome.verdict}, {source}"
    if result is None:
        if state.outcome:
            raise Mismatch(f"{folder.result(run)} is missing. Restore it; after a kill, `keepgain resume` writes it.")
        yield "result", "none yet: the run is not finished"
        return
    _result(folder.result(run), result, state, events)
    if held and state.outcome:
        # A kit's result holds its one candidate, kept or not.
        shown = state.experiments[-1].commit if _own_text(folder.result(run), result) and state.experiments else None
        hashes = {"candidateSkillSha256": version_sha256(site, shown or state.best)}
        _require(folder.result(run), result, hashes, "the kept commit")
    yield "result", "matches the ledger" if state.outcome else "is of an earlier ending; the run was resumed"
    yield "approval", _approval(folder, run, result, state)


def _without_ledger(folder: StateFolder, run: str) -> Iterator[tuple[str, str]]:
    """Verify a run that the stand-alone kit made."""
    result = read_json(folder.result(run))
    if "ledgerSha256" in result:
        raise Mismatch(f"{folder.ledger(run)} is missing, though the result names it. Restore it from a backup.")
    yield "ledger", f"run {run} has none, since keepgain did not make it: its verdict is not recomputed"
    yield "receipts", _receipts(folder, run, result)
    if _own_text(folder.result(run), result):
        yield "result", "its candidate matches its hash"
    if folder.promotion(run).exists() and not folder.approval(run).exists():
        _require(folder.promotion(run), read_json(folder.promotion(run)), _promoted(result), "the result")
        yield "approval", "not checked: the kit keeps no copy of it. The promotion is of this result's candidate"
    else:
        yield "approval", _approval(folder, run, result, RunState())


def _own_text(path: Path, result: Json) -> bool:
    """Whether the result holds its candidate's text. Raises if that does not match its hash."""
    if isinstance(text := result.get("candidateSkill"), str):
        _require(path, result, {"candidateSkillSha256": sha256(text)}, "its candidate text")
    return isinstance(text, str)


def _receipts(folder: StateFolder, run: str, result: Json | None) -> str:
    listed = (result or {}).get("callReceipts") or []
    if not isinstance(listed, list) or not all(
        isinstance(each, dict) and isinstance(each.get("ordinal"), int) for each in listed
    ):
        raise Mismatch(f"`callReceipts` in {folder.result(run)} is not a list of calls.")
    if faults := verify_receipts(folder.calls(run), listed):
        more = f" That is the first of {len(faults)} faults." if len(faults) > 1 else ""
        remedy = "" if result else " If no backup has what was lost, `keepgain reconcile` records the loss."
        raise Mismatch(f"A receipt in {folder.calls(run)} does not match. {faults[0]}{more}{remedy}")
    calls = inventory(folder.calls(run))
    # An official submission, or an ablation, may follow the result.
    made = count if result and isinstance(count := result.get("actualCalls"), int) else 0
    later = len(calls) - max([made, *(record["ordinal"] for record in listed)]) if result else 0
    if not calls:
        return "none: the run made no paid call"
    lost = sum(call.standing == "lost" for call in read_calls(folder.calls(run)))
    checked = f"{plural(len(calls) - lost, 'call')}, each matching its hashes"
    if lost:
        checked += f"; NOT checked: {lost} whose receipts were lost, which the owner reconciled"
    return checked + (f"; {later} came after the result" if later > 0 else "")


def _commits(site: Site, state: RunState) -> bool:
    """Whether the repository holds the run's commits. Raises if one is not what the ledger says."""
    made = [experiment for experiment in state.experiments if experiment.commit]
    names = [f"{state.baseline}^{{tree}}", *(f"{each.commit}{end}" for each in made for end in ("^{tree}", "^"))]
    found = site.repo.text("cat-file", "--batch-check=%(objectname)", data="\n".join([*names, ""]).encode()).split("\n")
    for experiment, tree, parent in zip(made, found[1::2], found[2::2], strict=True):
        if not tree.endswith(" missing") and (tree, parent) != (experiment.tree, experiment.base):
            raise Mismatch(f"The commit of experiment {experiment.n} has other files or another parent than recorded.")
    return not any(line.endswith(" missing") for line in found)


def _result(path: Path, result: Json, state: RunState, events: dict[str, Json]) -> None:
    if (last := events.get(str(result.get("ledgerSha256")))) is None:
        raise Mismatch(f"{path} names a line that the ledger does not have: the ledger was rewritten or cut short.")
    if state.outcome is None:
        return
    ending = [event for event in events.values() if event["event"] == "outcome"][-1]
    if last["seq"] < ending["seq"]:
        raise Mismatch(f"{path} was written before the ledger's outcome. After a kill, `keepgain resume` renews it.")
    expected = {"runId": state.id, "outcome": ending["outcome"], "stop": state.stop, "unprotected": state.unprotected}
    expected |= {"baselineCommit": state.baseline, "candidateCommit": state.best, "binding": state.binding}
    _require(path, result, expected, "the ledger")


def _approval(folder: StateFolder, run: str, result: Json, state: RunState) -> str:
    path, receipt, noted = folder.approval(run), folder.promotion(run), state.noted("promotion")
    if not path.exists():
        if noted or receipt.exists():
            raise Mismatch(f"The run was promoted, but its approval, {path}, is missing. Restore it from a backup.")
        for hold in state.noted("hold")[-1:]:
            if hold.get("resultSha256") not in _hashes(folder.result(run)):
                raise Mismatch(f"{folder.result(run)} has changed since the run was held.")
        return "none: the run was not promoted"
    approval, candidate = read_json(path), result.get("candidateSkillSha256")
    baseline = result.get("binding", {}).get("baselineSha256")
    if approval.get("resultSha256") not in _hashes(folder.result(run)):
        raise Mismatch(f"{path} approves another result: it, or {folder.result(run)}, has changed since.")
    expected = {"runId": run, "candidateSkillSha256": candidate}
    expected |= {"baselineSha256": baseline} if "baselineSha256" in approval else {}
    _require(path, approval, expected, "the result")
    if not receipt.exists():
        if noted:
            raise Mismatch(f"The run was promoted, but {receipt} is missing. Restore it from a backup.")
        return "is bound to this result, and not yet carried out"
    promotion = read_json(receipt)
    if any(record.get("approvalSha256") not in _hashes(path) for record in (promotion, *noted)):
        raise Mismatch(f"{path} is not the approval that the promotion recorded.")
    _require(receipt, promotion, _promoted(result), "the result")
    return "is bound to this result and candidate, and the promotion to it"


def _promoted(result: Json) -> Json:
    baseline = result.get("binding", {}).get("baselineSha256")
    return {"previousBaselineSha256": baseline, "newBaselineSha256": result.get("candidateSkillSha256")}


def _require(path: Path, found: Json, expected: Json, source: str) -> None:
    for key, value in expected.items():
        if found.get(key) != value:
            raise Mismatch(f"`{key}` in {path} does not match {source}.")


def _hashes(path: Path) -> tuple[str, str]:
    """The file's hash, as it is and with LF line ends, since git may have converted them."""
    data = path.read_bytes()
    return sha256(data), sha256(data.replace(b"\r\n", b"\n"))
