"""A new study of the templates."""

import os
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from keepgain.errors import InputError
from keepgain.presets.templates.benchmark import TEMPLATE
from keepgain.presets.templates.corpus import state_folders
from keepgain.store.files import write_bytes
from keepgain.study.models import model_table
from keepgain.study.place import STUDY_FILE
from keepgain.study.templating import BUILT_IN


def scaffold(folder: Path, model: str, runs: Sequence[Path]) -> None:
    """Write the study and a copy of the built-in brief. `runs` are the folders of the studies to learn from."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is there already, and is not an empty folder. Name another with --output.")
    model_table({}, model)
    if not any(state_folders(Path.cwd(), [str(path) for path in runs])):
        raise InputError(f"There is no run in {', '.join(map(str, runs))}. Name a study's folder with --runs.")
    study = {
        "goal": "Help proposers choose experiments that get kept",
        "editable": [f"templates/{TEMPLATE}"],
        "measure": {"templates": "templates", "model": model, "runs": [os.path.relpath(path, folder) for path in runs]},
        "proposer": {"kind": "model"},
        "budget": {"experiments": 5, "plateau": 2},
    }
    write_bytes(folder / "templates" / TEMPLATE, (BUILT_IN / TEMPLATE).read_bytes())
    write_bytes(folder / STUDY_FILE, tomlkit.dumps(study).encode())
