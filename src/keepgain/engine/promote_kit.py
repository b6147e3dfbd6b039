"""A kit's promotion. It rests on the result file, since a run of the stand-alone kit has no ledger."""

from pathlib import Path

from keepgain.engine.promote import check_approval, promoting, promotion_record, recording
from keepgain.errors import Blocked, InputError
from keepgain.presets.kit.history import History
from keepgain.presets.kit.screen import ELIGIBLE
from keepgain.store.calls import read_part
from keepgain.store.files import Json, read_json, sha256
from keepgain.store.layout import StateFolder
from keepgain.store.ledger import Ledger
from keepgain.store.spend import verify_receipts
from keepgain.study.kit import SKILL, read_object
from keepgain.study.place import Place
from keepgain.workspace.swap import uninterrupted


def promote_kit(place: Place, approval_file: Path) -> str:
    """Install the approved candidate, all or nothing, under the study's lock. One that was cut short is completed."""
    folder, approval = StateFolder(place.state_path), read_object(approval_file)
    if folder.pending.exists():
        raise Blocked("A run of this kit is pending. End it first: `keepgain reconcile`, then `keepgain resume`.")
    if not folder.path.exists():
        raise InputError("This kit has no run yet, so there is nothing to promote.")
    history = History.read(folder)
    run = str(history.state.get("latestProposalRunId"))
    if approval.get("runId") != run or not folder.result(run).is_file():
        raise InputError(f'Only the latest proposal can be promoted, so the approval\'s `runId` must be "{run}".')
    ledger = Ledger(folder.ledger(run))
    installed = history.state.get("latestPromotionRunId") == run
    to_note = bool(ledger.head) and not ledger.state.noted("promotion")
    if installed and not to_note:
        raise InputError(f"Run {run} has been promoted already.")
    skill, previous = _eligible(folder, run, ledger)
    check_approval(approval, run, sha256(folder.result(run).read_bytes()), sha256(skill))

    target = (place.folder / SKILL).resolve()
    history.require_baseline(sha256(skill) if installed else previous)
    if not (folder.promotion(run).exists() and target.read_bytes() == skill):
        history.require_baseline(sha256(target.read_bytes()))
    approved = approval_file.read_bytes()

    def install() -> None:
        swap.apply()
        with recording(swap):
            if to_note:
                by = approval["reviewedBy"]
                ledger.note("promotion", approvalSha256=sha256(approved), commit=ledger.state.best, by=by)

    with promoting(place) as swap:
        swap.write(folder.approval(run), approved)
        swap.write_json(folder.promotion(run), promotion_record(run, sha256(approved), previous, sha256(skill)))
        swap.write(target, skill)
        swap.write_json(folder.summary, history.state | {"baselineSha256": sha256(skill), "latestPromotionRunId": run})
        uninterrupted(install)
    return f"Promoted the approved candidate of run {run}. Commit {SKILL} and {folder.path.name}/."


def _eligible(folder: StateFolder, run: str, ledger: Ledger) -> tuple[bytes, str]:
    """The candidate, once its evidence holds, and the hash of the baseline that it was measured against."""
    path = folder.result(run)
    result = read_json(path)
    try:
        if result["comparison"]["screen"] != ELIGIBLE or (ledger.head and not ledger.state.kept):
            raise InputError(f"The screen of run {run} is `hold`, and a kit promotes only an eligible result.")
        faults = verify_receipts(folder.calls(run), result["callReceipts"]) or _unmeasured(folder, run, result)
        if faults:
            raise Blocked(f"{path} does not match its evidence. {faults[0]} Restore the files from git.")
        return result["candidateSkill"].encode(), result["binding"]["baselineSha256"]
    except (AttributeError, LookupError, TypeError, UnicodeError) as error:
        raise Blocked(f"{path} is not a kit's result ({error!r}). Restore it from git.") from None


def _unmeasured(folder: StateFolder, run: str, result: Json) -> list[str]:
    skill = result["candidateSkill"]
    calls = [record["ordinal"] for record in result["callReceipts"] if record["stage"].startswith("candidate")]
    sent = {read_part(folder.calls(run), n, "attempt")["requestBody"]["input"][0]["content"] for n in calls}
    same = sent == {skill} and sha256(skill) == result["candidateSkillSha256"]
    return [] if same else ["Its candidate text is not the one that was measured."]
