"""A kit's results/state.json: the exposure history, the approved baseline's hash, and the latest proposal."""

import json
from dataclasses import dataclass
from typing import Self

from keepgain.cases.exposure import Exposure
from keepgain.errors import Blocked
from keepgain.presets.kit.folder import Kit
from keepgain.store.files import Json, write_json
from keepgain.store.layout import StateFolder
from keepgain.study.kit import CASES, SKILL
from keepgain.wording import some


@dataclass(frozen=True)
class History:
    folder: StateFolder
    state: Json
    exposure: Exposure

    @classmethod
    def read(cls, folder: StateFolder) -> Self:
        """Read it, and block if it is missing or does not agree with itself."""
        try:
            state = json.loads(folder.summary.read_bytes())
        except (OSError, ValueError, RecursionError):
            state = {}
        return cls(folder, state, Exposure.parse(state, folder.summary).with_spare(folder.summary))

    @classmethod
    def read_or_blank(cls, folder: StateFolder, kit: Kit, opening: str = "") -> Self:
        """Read it, or begin a blank one where there are no results but the ledger of the run that is `opening`.

        Where `git clean` took the results, it starts from the cases in the spare copy.
        """
        used = Exposure().with_spare(folder.summary)
        found = [path for path in folder.path.rglob("[!.]*") if path.is_file() and path != folder.ledger(opening)]
        if used.provenance:  # a run that was cleaned away under its feet leaves a few last receipts
            found = [path for path in found if path in (folder.summary, folder.pending) or path.suffix == ".jsonl"]
        if found:
            return cls.read(folder)
        return cls(folder, {"baselineSha256": kit.binding["baselineSha256"], "cycle": 0}, used)

    def holds(self, kit: Kit) -> bool:
        """Whether the kit's present cases are the last that were recorded."""
        rows = kit.binding["allProvenance"]
        return bool(self.exposure.provenance[-len(rows) :] == rows)

    def require_baseline(self, sha256: str) -> None:
        if self.state.get("baselineSha256") != sha256:
            raise Blocked(
                f"{SKILL} is not the baseline that {self.folder.summary} records, and only a promotion may change it. "
                "Restore it from git."
            )

    def require_fresh(self, kit: Kit) -> None:
        rows = kit.binding["allProvenance"]
        if stale := self.exposure.stale(rows):
            raise Blocked(
                f"{_named(stale)} cannot be held out: an earlier run exposed the same source, group or input. "
                f"Replace them in {CASES} with {len(stale)} fresh held-out cases."
            )
        if leaked := self.exposure.leaked(rows):
            raise Blocked(
                f"{_named(leaked)} cannot enter development: an earlier run held out the same source, group or input. "
                f"Remove or replace them in {CASES}."
            )

    def write(self, fields: Json) -> None:
        write_json(self.folder.summary, self.state | fields)


def _named(rows: list[Json]) -> str:
    return f"{'Cases' if len(rows) > 1 else 'Case'} {some([row['caseId'] for row in rows])}"
