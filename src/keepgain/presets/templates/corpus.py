"""The finished runs that a study of the templates learns from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from keepgain.archive.records import export_file, slug
from keepgain.errors import InputError
from keepgain.store.files import Json, read_json
from keepgain.store.layout import StateFolder
from keepgain.store.ledger import Ledger
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.study.place import expand_home
from keepgain.study.schema import measure_kind

RECENT_RUNS = 100


@dataclass(frozen=True)
class PastRun:
    folder: StateFolder
    state: RunState

    @property
    def kind(self) -> str:
        return measure_kind(self.state.study.get("measure"))

    @property
    def evaluator(self) -> str:
        usual = "llm_judge" if self.kind == "skill" else "deterministic"
        return str(self.state.terms.archive.get("evaluator_type", usual))

    @property
    def target_type(self) -> str:
        usual = "code" if self.kind == "command" else "instruction"
        return str(self.state.terms.archive.get("target_type", usual))

    @property
    def decided(self) -> list[Experiment]:
        return [experiment for experiment in self.state.experiments if experiment.decision]

    def brief_values(self, n: int) -> Json | None:
        """What the brief of experiment `n` was rendered from, if that is still there."""
        saved = _read(self.folder.brief(self.state.id, n).with_suffix(".json"))
        return saved["values"] if saved and saved.get("v") == 1 else None

    def summary(self) -> Json:
        assert self.state.outcome
        outcome, export = self.state.outcome, _read(export_file(self.folder, self.state.id))
        own = outcome.detail.get("archive", {})
        return {
            "run": self.state.id,
            "target_slug": slug("-".join(self.folder.path.parts[-3:]).replace(".keepgain", "")),
            "target_type": self.target_type,
            "evaluator_type": self.evaluator,
            "first_metric": self.state.terms.score,
            "last_metric": outcome.best,
            "outcome": outcome.verdict,
            "must_have_status_before": own.get("must_have_status_before"),
            "must_have_status_after": own.get("must_have_status_after"),
            "iterations": len(self.decided),
            "decisions": [
                {"n": each.n, "patch_summary": each.hypothesis, "verdict": each.verdict, "reason": each.decision.reason}
                for each in self.decided[-20:]
                if each.decision
            ],
            "archived": bool(export and export.get("archive_worthy")),
        }


def state_folders(base: Path, places: Sequence[str]) -> Iterator[Path]:
    for place in places:
        folder = (base / expand_home(place)).resolve()
        if not folder.is_dir():
            raise InputError(f"`measure.runs` names {folder}, which is not a folder. Name folders that hold a study.")
        for pattern in (".keepgain/*/ledgers", "results*/ledgers"):
            yield from sorted(path.parent for path in folder.glob(pattern))


def read_corpus(folders: Sequence[Path]) -> tuple[list[PastRun], list[str]]:
    """The latest finished runs, oldest first, and a warning for each ledger that cannot be read."""
    runs, warnings = [], []
    for folder in map(StateFolder, dict.fromkeys(folders)):
        for path in sorted(folder.path.glob("ledgers/*.jsonl")):
            try:
                run = PastRun(folder, Ledger(path).state)
            except InputError as error:
                warnings.append(f"A past run is left out. {error}")
                continue
            if run.state.outcome and run.kind != "templates":
                runs.append(run)
    return sorted(runs, key=lambda run: run.state.started)[-RECENT_RUNS:], warnings


def _read(path: Path) -> Json | None:
    try:
        return read_json(path)
    except InputError:
        return None
