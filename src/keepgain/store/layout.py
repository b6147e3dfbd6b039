"""Where a study's state lies."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.ledger import Ledger
from keepgain.store.spare import RunBill, spare_path


@dataclass(frozen=True)
class StateFolder:
    """`.keepgain/<study>/`, or `results/` for a scheduled study."""

    path: Path

    @property
    def pending(self) -> Path:
        return self.path / "pending.json"

    @property
    def summary(self) -> Path:
        return self.path / "state.json"

    @property
    def ideas(self) -> Path:
        return self.path / "ideas.md"

    def ledger(self, run: str) -> Path:
        return self.path / "ledgers" / f"{run}.jsonl"

    def result(self, run: str) -> Path:
        return self.path / "runs" / f"{run}.json"

    def calls(self, run: str) -> Path:
        return self.path / "calls" / run

    def approval(self, run: str) -> Path:
        return self.path / "approvals" / f"{run}.json"

    def promotion(self, run: str) -> Path:
        return self.path / "promotions" / f"{run}.json"

    def log(self, run: str, n: int) -> Path:
        """The end of what experiment `n` printed."""
        return self.path / "logs" / run / f"{n}.log"

    def brief(self, run: str, n: int, repair: int = 0) -> Path:
        return self.path / "logs" / run / f"{n}.brief{f'-{repair}' if repair else ''}.md"

    def runs(self) -> list[str]:
        """The runs that have a ledger, oldest first."""
        return [path.stem for path in sorted(self.path.glob("ledgers/*.jsonl"), key=_started)]

    def open(self, run: str | None = None) -> Ledger:
        """The named run's ledger, or the latest."""
        runs = self.runs()
        if not runs and (results := sorted(self.path.glob("runs/*[0-9].json"))):
            raise InputError(
                f"This study has no run with a ledger to show. Earlier results, such as {results[-1]}, still count, "
                "and `keepgain verify` checks them. Begin the next run with `keepgain run`."
            )
        if not runs:
            why = " ".join(self.lost()) or "This study has no run yet."
            raise InputError(f"{why} Begin a run with `keepgain run` or `keepgain start`.")
        if run is not None and run not in runs:
            raise InputError(f"There is no run {run}. This study's latest runs are {', '.join(runs[-5:])}.")
        return Ledger(self.ledger(run or runs[-1]))

    def keep_bill(self, bill: RunBill) -> None:
        """Put a run's bill where `git clean` does not reach. No run stops for the lack of it."""
        if bills := spare_path(self.path / "bills"):
            with suppress(OSError):
                bill.write(bills / f"{bill.run}.json")

    def lost(self) -> list[str]:
        """A sentence on each run whose ledger is gone, unless it had finished and cost nothing."""
        return [
            f"The ledger and receipts of {'finished' if bill.finished else 'open'} run {bill.run} are gone from "
            f"{self.path}, as after `git clean -x`. When last seen it had made {bill.in_words()}, which no budget "
            "counts now."
            for bill in map(RunBill.read, self._lost_bills())
            if bill.calls or not bill.finished
        ]

    def forget_lost(self) -> None:
        for path in self._lost_bills():
            path.unlink()

    def _lost_bills(self) -> list[Path]:
        bills = spare_path(self.path / "bills")
        return [path for path in sorted(bills.glob("*.json")) if not self.ledger(path.stem).exists()] if bills else []


def _started(path: Path) -> tuple[str, str]:
    with path.open("rb") as handle:
        try:
            return str(json.loads(handle.readline())["time"]), path.stem
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}, line 1, is not an event. Restore the file from a backup.") from None
