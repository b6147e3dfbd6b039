"""Installing an approved result in the owner's files, all or nothing. Nothing else changes those files."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from keepgain.errors import Blocked, InputError
from keepgain.store.files import Json, sha256, write_json
from keepgain.store.ledger import Ledger
from keepgain.study.place import Place
from keepgain.workspace.git import GitError
from keepgain.workspace.swap import Swap, uninterrupted


def intent_path(place: Place) -> Path:
    """The record of a promotion that has begun to change the owner's files, and has not ended."""
    return place.private_path / "promoting.json"


@dataclass(frozen=True)
class Promotion(ABC):
    """A result that has been examined, and lacks only the owner's approval."""

    place: Place
    run: str
    ledger: Ledger
    """Empty for a run that keepgain did not make."""
    result_sha256: str
    candidate_sha256: str
    baseline_sha256: str

    @abstractmethod
    def draft(self, swap: Swap, record: Json) -> Callable[[], None]:
        """Add the new files and the promotion's record to the swap. Returns the function that applies it."""

    def approved_fields(self) -> Json:
        """The fields that tie an approval to this result."""
        return {
            "runId": self.run,
            "resultSha256": self.result_sha256,
            "candidateSkillSha256": self.candidate_sha256,
            "decision": "promote",
        }

    def check_approval(self, approval: Json) -> None:
        """Refuse an approval that the owner wrote, unless it is complete and for exactly this result."""
        wanted = self.approved_fields()
        faults = [f"`{key}` must be {value!r}" for key, value in wanted.items() if approval.get(key) != value]
        faults += [f"`{key}` must be filled in" for key in ("reviewedBy", "reviewedAtUtc") if not approval.get(key)]
        checked = ("billingChecked", "rawResultsChecked")
        faults += [f"`{key}` must be true" for key in checked if approval.get(key) is not True]
        if faults:
            raise InputError(f"The approval is not for exactly this result, or is incomplete: {'; '.join(faults)}.")

    def install(self, approval: bytes, reviewer: str) -> None:
        """Write the files, the approval and the record. After a power cut in between, another call completes it."""
        record = {
            "formatVersion": 1,
            "runId": self.run,
            "approvalSha256": sha256(approval),
            "previousBaselineSha256": self.baseline_sha256,
            "newBaselineSha256": self.candidate_sha256,
        }
        try:
            with Swap(self.place.private_path / "drafts") as swap:
                swap.write(self.place.state.approval(self.run), approval)
                apply = self.draft(swap, record)
                uninterrupted(lambda: self._apply_and_note(swap, apply, sha256(approval), reviewer))
        except (GitError, OSError) as error:
            raise Blocked(f"Nothing was promoted. Mend this, and promote again: {error}") from None

    def _apply_and_note(self, swap: Swap, apply: Callable[[], None], approval_sha256: str, reviewer: str) -> None:
        intent, state = intent_path(self.place), self.ledger.state
        resumed = intent.exists()
        write_json(intent, {"formatVersion": 1, "runId": self.run})
        try:
            apply()
        except Exception:
            if not resumed:
                intent.unlink()
            raise
        swap.discard()  # on a full disk, this makes room for the note
        try:
            if self.ledger.head and not state.noted("promotion"):
                self.ledger.note("promotion", approvalSha256=approval_sha256, commit=state.best, by=reviewer)
            intent.unlink()
        except OSError as error:
            raise Blocked(
                f"Your files are promoted, but the run does not record it yet. Mend this, and promote again: {error}"
            ) from None
