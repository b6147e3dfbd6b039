"""The brief's size, and the time to write it and update the ideas, as a run grows."""

import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from keepgain.engine.brief import write_brief
from keepgain.engine.ideas import record_tried
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.site import Site
from keepgain.workspace.versions import current_version

TIMED = 100


def add(state: RunState) -> Experiment:
    n = len(state.experiments) + 1
    decision = Decision("noise" if n % 10 else "keep", "not shown to be better in 9 pairs", 100, 0.01, -0.01, 0.03)
    experiment = Experiment(n, "", "", "", {}, f"Try setting number {n} at half its size", "c", decision=decision)
    state.experiments.append(experiment)
    if decision.verdict == "keep":
        state.kept.append(experiment)
    return experiment


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "keepgain.toml").write_text('editable = ["*.py"]\nmeasure.command = "true"\n')
        Path(folder, "code.py").write_text("pass\n")
        place = find_place(Path(folder))
        site, measure = Site(place, load_study(place)), SimpleNamespace(feedback=lambda _: "", guide=lambda _: None)
        site.adopt(current_version(site.repo, site.study, site.scope))
        state = RunState(id="1", setup={"relative": True}, study=site.study.model_dump(mode="json"))
        print("| experiments | characters | CPU ms | wall ms |\n|---|---|---|---|")
        for size in (100, 1_000, 100_000):
            while len(state.experiments) < size - TIMED:
                add(state)
            cpu, wall = [], []
            for _ in range(TIMED):
                began = time.process_time(), time.perf_counter()
                brief = write_brief(site, measure, state, len(state.experiments) + 1, None)  # type: ignore[arg-type]
                record_tried(site, state, add(state))
                cpu.append((time.process_time() - began[0]) * 1000)
                wall.append((time.perf_counter() - began[1]) * 1000)
            print(f"| {size:,} | {len(brief):,} | {statistics.median(cpu):.1f} | {statistics.median(wall):.1f} |")


if __name__ == "__main__":
    main()
