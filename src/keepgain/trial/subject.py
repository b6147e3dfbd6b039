"""What a trial observes: Ward and Seal through `evalctl`, or what a study has promoted."""

import shlex
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from evalctl.folder import state_root
from evalctl.journal import EVAL, Journal
from evalctl.skip import INVALID_OBSERVATION, Skip
from keepgain.errors import InputError
from keepgain.store.files import Json, read_json, sha256
from keepgain.study.place import Place

PROMOTED = "promoted"


@dataclass(frozen=True)
class TrialSubject:
    root: str
    """The state root, as the user spelt it: the recorder refuses one that is not normalised."""
    place: Place | None = None

    @property
    def journal(self) -> Journal:
        if self.place is None:
            return EVAL
        return Journal(("keepgain", "trials", sha256(str(self.place.file))[:16]), "keepgain-trial/v1", (PROMOTED,))

    @property
    def home(self) -> Path:
        """The one folder that the agent must be able to write to."""
        return Path(self.root, *self.journal.home)

    @property
    def name(self) -> str:
        return self.journal.home[-1]

    def recorder(self, root: str) -> list[str]:
        """The command that records a task. The agent's PATH and variables may not be ours, so it relies on neither."""
        if self.place is None:
            return [*_program("evalctl"), "observe", "--state-root", root]
        return [*_program("keepgain"), "trial", "observe", "--study", str(self.place.file), "--state-root", root]

    def command(self, step: str) -> str:
        """For a message. Without these options, the command would act on another trial."""
        words = ["--study", str(self.place.file)] if self.place else []
        words += ["--state-root", self.root] if self.root != state_root() else []
        return f"`{' '.join(['keepgain trial', step, *map(shlex.quote, words)])}`"

    def example(self) -> Json:
        """The least that an observation says."""
        unused = {"used": False} if self.place else {"used": False, "version": None}
        return {"outcome": "completed"} | dict.fromkeys(self.journal.modules, unused)


def _program(name: str) -> list[str]:
    script = Path(sysconfig.get_path("scripts"), name + (".exe" if sys.platform == "win32" else ""))
    return [str(script)] if script.exists() else [sys.executable, "-m", name]


def promoted_hash(place: Place) -> str:
    folder = place.state
    # A kit's state names its latest promotion, also one from before keepgain kept its ledgers.
    run = read_json(folder.summary).get("latestPromotionRunId") if folder.summary.exists() else None
    run = run or next((run for run in reversed(folder.runs()) if folder.promotion(run).exists()), None)
    if not run:
        raise InputError(f"Nothing of {place.file} has been promoted. A trial follows `keepgain promote`.")
    version = read_json(folder.promotion(run)).get("newBaselineSha256")
    if not isinstance(version, str):
        raise InputError(f"{folder.promotion(run)} has no newBaselineSha256. Restore it from git or a backup.")
    return version


def observe(root: str, place: Place, value: Json) -> Json:
    """Record one task, with the promoted hash as the version of what was used."""
    module = value.get(PROMOTED)
    if isinstance(module, dict):
        if module.get("version") is not None:
            raise Skip(INVALID_OBSERVATION, "leave `version` out: it is the promoted hash")
        version = promoted_hash(place)
        value = value | {PROMOTED: module | {"version": version if module.get("used") else None}}
    return TrialSubject(root, place).journal.append(root, value)
