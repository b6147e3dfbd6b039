"""A project's training script: which file it is, which score it prints, and where its data lies."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from keepgain.project.findings import Benchmark, Findings
from keepgain.project.languages import language_of_file
from keepgain.project.sources import source_files, without
from keepgain.project.tree import Tree

TOOL = "a training script"
_QUALITY = re.compile(r"(?i)(?<![a-z])(?:(acc(?:uracy)?|f1|auc|reward)|loss|bpb|bpc|nll|ppl|perplexity|r?mse)(?![a-z])")
"""Words for how good a model is. Those in the group are better when higher."""
_SPEED = re.compile(r"(?i)\b(?:faster|quicker|speed\w*|latency|throughput|accelerate|less (?:time|memory))\b")
"""In a goal with such a word, the model's quality is what must not suffer, and not the metric."""
_FRAMEWORK = (
    r"^\s*(?:import|from) (?:torch|jax|tensorflow|keras|autograd|sklearn|xgboost|lightgbm|mlx|tinygrad|numpy)\b"
)
_TRAINS = r"\.backward\(|\.fit\(|\.train\(|\b(?:value_and_)?grad\(|\b\w*epochs\b"
_RUNS = r"__main__|^print\("
_LABEL = re.compile(r"([A-Za-z][\w/]*)\s*[:=]\s*(?:\{|%|[\"']\s*,)")
"""A name before a value in a format string, as in `val_loss: {loss}`."""
_HELD_OUT = re.compile(r"(?i)val|test|eval|dev")
_JUDGE = re.compile(r"(?:^|/)(?:data|datasets?|prepare|eval|evaluate|evaluation|metrics?|score)(?:_\w+)?\.py$")
"""Files that load the data or score a model, by their names. They are left frozen."""
_DATA = re.compile(r"(?i)(?:^|[\W_])(?:data(?:sets?)?|corpus|inputs?)$")


def is_quality(name: str) -> bool:
    """Whether a metric's name, or a goal, speaks of how good a model is."""
    return bool(_QUALITY.search(name))


def with_training(tree: Tree, found: Findings, goal: str) -> Findings:
    """The findings, with the training scripts. Where the goal is a better model, those are the first benchmarks."""
    if found.language != "python":
        return found
    scripts = tree.saying(_RUNS, tree.saying(_TRAINS, tree.saying(_FRAMEWORK, source_files(tree, "python"))))
    scripts.sort(key=lambda path: ("train" not in path, len(path)))
    if not scripts:
        return found
    wants_quality = is_quality(goal) and not _SPEED.search(goal)
    benchmarks = list(_benchmarks(tree, found.runner, scripts, goal)) if wants_quality else []
    judges = [
        path for path in source_files(tree, "python") if benchmarks and _JUDGE.search(path) and path not in scripts
    ]
    return replace(
        found,
        sources=without(found.sources, judges),
        benchmarks=[*benchmarks, *found.benchmarks],
        training=scripts,
        data=data_folders(tree),
    )


def _benchmarks(tree: Tree, python: str, scripts: Sequence[str], goal: str) -> Iterator[Benchmark]:
    """The scripts are read and not run, since one training can take hours."""
    wanted = {word[0][:3].lower() for word in _QUALITY.finditer(goal)}
    for path in scripts:
        printed = [line for line in tree.text(path).splitlines() if re.search(r"\b(?:print\w*|info|write)\(", line)]
        scores = {name: word for name in _LABEL.findall("\n".join(printed)) if (word := _QUALITY.search(name))}
        if scores:
            name = max(scores, key=lambda name: (scores[name][0][:3].lower() in wanted, bool(_HELD_OUT.search(name))))
            command = f"{python} {shlex.quote(path)}"
            yield Benchmark(TOOL, command, name, "higher" if scores[name][1] else "lower", pick="last")


def data_folders(tree: Tree) -> list[str]:
    """The uncommitted folders at the top that are named like data, and with which a string in the sources begins."""
    committed = {path.partition("/")[0] for path in [*tree.files, *tree.links]}
    names = sorted(path.name for path in tree.root.iterdir() if path.is_dir() and _DATA.search(path.name))
    names = [name for name in names if name not in committed]
    sources = list(filter(language_of_file, tree.files))
    return [name for name in names if tree.saying(rf"""["'](?:\./)?{re.escape(name)}["'/]""", sources)]
