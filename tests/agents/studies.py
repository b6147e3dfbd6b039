"""A small study whose score is the sum of the numbers in src/, and a way to open it without a run."""

import json
import os
import sys
from pathlib import Path

from keepgain.store.receipts import Receipts
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.site import Site
from keepgain.workspace.versions import current_version

RECORDED = Path(__file__).parents[1] / "fixtures" / "agents"
BENCH = """
    total=0
    for file in src/*.txt; do total=$((total + $(head -n 1 "$file"))); done
    echo "cost: $total"
"""


def make(project, proposer="", *, top="", rest="", experiments=1, sandbox="auto", files=None):
    study = f"""goal = "Lower the cost"
editable = ["src/**"]
{top}
{f"proposer = {proposer}" if proposer else ""}
sandbox.mode = "{sandbox}"
budget.experiments = {experiments}
{rest}
[measure]
command = "sh bench.sh"
metric = "cost"
direction = "lower"
min_gain = 1
"""
    tree = {"keepgain.toml": study, "bench.sh": BENCH, "src/a.txt": "100\n", "src/b.txt": "50\n"}
    return project.write(tree | (files or {})).commit()


def open_site(project):
    place = find_place(project.root)
    site = Site(place, load_study(place))
    site.adopt(current_version(site.repo, site.study, site.scope))
    budget = site.study.budget
    site.receipts = Receipts(
        site.folder.calls("r"), "r", calls=budget.calls, usd=budget.usd, uncertain=0, identity={}, runner_sha256=""
    )
    return site


def fake_agent(tmp_path, monkeypatch, name, recording, script=""):
    """A program that runs `script`, then prints what the real one printed. Gives its folder."""
    (tools := tmp_path / "bin").mkdir(exist_ok=True)
    recorded = json.loads((RECORDED / f"{name}-{recording}.json").read_text())
    (tools / f"{name}.out").write_text("".join(f"{json.dumps(event)}\n" for event in recorded["stdout"]))
    (tools / f"{name}.err").write_text(recorded["stderr"])
    (tools / name).write_text(
        f"#!/bin/sh\n{script}\ncat {tools}/{name}.out; cat {tools}/{name}.err >&2; exit {recorded['status']}\n"
    )
    (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tools), str(Path(sys.executable).parent), "/usr/bin", "/bin"]))
    return tools
