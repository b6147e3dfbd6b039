"""A kit's promotion. It rests on the result file, since a run of the stand-alone kit has no ledger."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from keepgain.errors import Blocked, InputError
from keepgain.presets.kit.history import History
from keepgain.presets.kit.screen import ELIGIBLE
from keepgain.store.calls import read_part
from keepgain.store.files import Json, read_json, sha256
from keepgain.store.layout import StateFolder
from keepgain.store.ledger import Ledger
from keepgain.store.spend import verify_receipts
from keepgain.study.kit import SKILL
from keepgain.study.place import Place, read_object
from keepgain.workspace.promotion import Promotion
from keepgain.workspace.swap import Swap


@dataclass(frozen=True)
class KitPromotion(Promotion):
    skill: bytes
    history: History

    def draft(self, swap: Swap, record: Json) -> Callable[[], None]:
        folder = self.place.state
        promoted = {"baselineSha256": self.candidate_sha256, "latestPromotionRunId": self.run}
        swap.write_json(folder.promotion(self.run), record)
        swap.write(self.place.folder / SKILL, self.skill)
        swap.write_json(folder.summary, self.history.state | promoted)
        return swap.apply


def promote_kit(place: Place, approval_file: Path | None, unconfirmed: bool = False) -> str:
    """Examine the latest result and install its candidate, or complete a promotion that was cut short."""
    if approval_file is None or unconfirmed:
        raise InputError(
            "A kit promotes only an eligible result, with your approval: `keepgain promote approval.json`."
        )
    folder, approval = place.state, read_object(approval_file)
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
    if installed and (not ledger.head or ledger.state.noted("promotion")):
        raise InputError(f"Run {run} has been promoted already.")
    skill, previous = _eligible(folder, run, ledger)
    result = sha256(folder.result(run).read_bytes())
    promotion = KitPromotion(place, run, ledger, result, sha256(skill), previous, skill, history)
    promotion.check_approval(approval)
    history.require_baseline(sha256(skill) if installed else previous)
    present = (place.folder / SKILL).read_bytes()
    if not (folder.promotion(run).exists() and present == skill):
        history.require_baseline(sha256(present))
    promotion.install(approval_file.read_bytes(), approval["reviewedBy"])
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
