"""The adapter for a kit folder: every way in which it differs from a study with a keepgain.toml.

`status` loads this module, so each method imports what is slow when it needs it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.calls import Call
from keepgain.store.files import Json, canonical, read_json
from keepgain.store.state import RunState
from keepgain.study.place import KIT_FILES, Place, read_object

_HASHED_INPUTS = dict(zip(("configSha256", "casesSha256", "baselineSha256"), KIT_FILES, strict=True))


class KitPlace(Place):
    name = "kit"
    always_plain = True
    approves_runs = True
    workflow_key = "scheduleWorkflowSha256"  # `workflowSha256` is of the one in the kit's folder, which may be another
    write_off_warning = "The kit's screen needs every answer: after a write-off, it holds."
    reserves_stdout = True

    def read_study(self) -> Json:
        from keepgain.study.kit import kit_study

        return kit_study(self.folder)

    def check_line(self) -> str:
        from keepgain.presets.kit.folder import open_kit

        kit = open_kit(self.folder)
        return canonical(kit.binding | {"caseCount": len(kit.cases), "modelCalls": 0})

    def executed_line(self, run: str) -> str:
        result = read_json(self.state.result(run))
        screen, calls = result["comparison"]["screen"], result["actualCalls"]
        return canonical({"runId": run, "screen": screen, "calls": calls, "dollarCost": "unknown"})

    def promote_command(self, state: RunState) -> str | None:
        return "promote approval.json" if state.kept else None

    def promotion_obstacle(self, run: str) -> str | None:
        approval = Path("approval.json")
        if approval.is_file() and read_object(approval).get("runId") == run:
            return None
        return f"Write your approval of run {run}, and then run `keepgain promote approval.json`."

    def promoter(self) -> Callable[[Path | None, bool], str]:
        from keepgain.presets.kit.promotion import promote_kit

        return partial(promote_kit, self)

    def require_room_to_resend(self, calls: Sequence[Call]) -> None:
        """A kit makes a fixed number of calls, so a second purchase that `maxCalls` cannot hold would cost its last."""
        from keepgain.presets.kit.folder import open_kit

        kit = open_kit(self.folder)
        needed = kit.binding["worstCaseCalls"] + sum(call.counts and call.decision == "resend" for call in calls)
        if needed > kit.config.max_calls:
            raise InputError(
                f"Sending them again would take the run to {needed} calls, and `maxCalls` allows "
                f"{kit.config.max_calls}. If your bill shows that they were free, add `--usd 0`; otherwise write them "
                "off with --yes."
            )

    def takeover_obstacle(self, run: str) -> str | None:
        """A run of the stand-alone kit can be taken over, as long as its inputs are unchanged."""
        from keepgain.presets.kit.folder import open_kit

        marker = read_json(self.state.pending)
        if "formatVersion" in marker:  # keepgain made it
            return super().takeover_obstacle(run)
        if self.state.result(run).exists():
            return "it has a result, but ended before its state was saved"
        prepared, present = marker.get("binding", {}), open_kit(self.folder).binding
        changed = [file for name, file in _HASHED_INPUTS.items() if prepared.get(name) != present[name]]
        return f"{changed[0]} has changed since it was prepared" if changed else None
