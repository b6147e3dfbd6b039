"""A Go module or workspace: its tests and benchmarks."""

import posixpath
import re
import shlex

from keepgain.project.findings import Benchmark, Findings
from keepgain.project.focus import focus, named_after, told
from keepgain.project.sources import editable, source_files
from keepgain.project.tree import Tree

_MAX_PACKAGES = 6


def find(tree: Tree, goal: str) -> Findings:
    used = re.findall(r"^\s*(?:use\s+)?(\.\S*)", tree.text("go.work"), re.MULTILINE)
    modules = [posixpath.normpath(folder) for folder in used] or ["."]
    # `./...` stops at a module of its own, so nothing would test an edit there.
    others = tuple(f"{folder}/" for folder in tree.folders_with("go.mod") if (folder or ".") not in modules)
    sources = [path for path in source_files(tree, "go", modules) if not path.startswith(others)]
    tests = [path for path in tree.matching(r"_test\.go$") if not path.startswith(others)]
    tests = [path for path in tests if not re.search(r"(^|/)(vendor|testdata|[._][^/]*)/", path)]
    everything = shlex.join(f"./{module}/...".replace("././", "./") for module in modules)
    lines = editable(tree, "go", sources, modules)
    tops = tuple(line.removesuffix("**") for line in lines if line.endswith("/**"))
    return Findings(
        tree.root,
        "go",
        "go",
        [*lines, *(f"!{folder}**" for folder in others if folder.startswith(tops))],
        [f"go test {everything}"] if tests else [],
        dependencies=["vendor"] if (tree.root / "vendor").is_dir() and not tree.matching("^vendor/") else [],
        benchmarks=_benchmarks(tree, tests, everything, goal),
    )


def _benchmarks(tree: Tree, tests: list[str], everything: str, goal: str) -> list[Benchmark]:
    pattern = re.compile(r"^func (Benchmark\w*)\(\w+ \*testing\.B\)", re.MULTILINE)
    found = [(posixpath.dirname(path), name) for path in tests for name in pattern.findall(tree.text(path))]
    if not found:
        return []
    names = [name for _, name in found]
    stems = focus(goal, names)
    packages = dict.fromkeys(
        f"./{folder}".rstrip("/") for folder, name in found if not stems or named_after(stems, [name])
    )
    chosen = shlex.quote(f"(?i)({'|'.join(stems)})" if stems else ".")
    where = shlex.join(packages) if len(packages) <= _MAX_PACKAGES else everything
    command = f"go test -run '^$' -bench {chosen} -benchtime 100ms {where}"
    return [Benchmark("go test", command, narrowed=told(stems, names))]
