"""Finds out what a project is, from its files."""

import posixpath
import shlex
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from keepgain.project import c, go, node, python, rust
from keepgain.project.autoresearch import with_autoresearch
from keepgain.project.findings import Benchmark, Findings
from keepgain.project.focus import named_after, stems_of
from keepgain.project.languages import Language, language_of_file
from keepgain.project.make import made_benchmarks, made_tests
from keepgain.project.sources import source_files, without
from keepgain.project.training import with_training
from keepgain.project.tree import Tree

_FINDERS: dict[Language, Callable[[Tree, str], Findings]] = {
    "python": python.find,
    "node": node.find,
    "rust": rust.find,
    "go": go.find,
    "c": c.find,
}
_MANIFESTS: dict[Language, tuple[str, ...]] = {
    "python": ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt"),
    "node": ("package.json",),
    "rust": ("Cargo.toml",),
    "go": ("go.mod", "go.work"),
    "c": ("CMakeLists.txt", "meson.build", "configure.ac"),
}
_SCRIPT = r"^((scripts?|tools|tests?)/)?(run[-_])?bench\w*\.\w+$|^(bench(marks?)?|perf)/[^/]+$"


def find(root: Path, goal: str = "") -> Findings:
    """What the project in `root` has. The goal chooses among many benchmarks. None of the project's code runs."""
    tree = Tree(root.resolve())
    language = _language(tree)
    found = _FINDERS[language](tree, goal) if language else Findings(tree.root)
    others = [*_scripts(tree, found, goal), *(made_benchmarks(tree) if language != "c" else [])]
    benchmarks = sorted([*found.benchmarks, *others], key=lambda benchmark: bool(benchmark.lacks))
    sources = without(found.sources, [path for path in found.judges if path in tree])
    found = replace(found, sources=sources, tests=found.tests or _other_tests(tree), benchmarks=benchmarks)
    found = with_training(tree, found, goal)
    return with_autoresearch(tree, replace(found, notes=[*found.notes, *_notes(tree, found)]))


def _language(tree: Tree) -> Language | None:
    """The language with the most sources, among those that have a manifest at the root if any does."""
    counts = {language: len(source_files(tree, language)) for language in _FINDERS}
    declared = [language for language in counts if any(name in tree for name in _MANIFESTS[language])]
    # A manifest may be there for a formatter or the documentation alone.
    declared = [language for language in declared if 10 * counts[language] >= max(counts.values())]
    language = max(declared or counts, key=counts.__getitem__)
    return language if counts[language] else None


def _other_tests(tree: Tree) -> list[str]:
    scripts = tree.matching(r"^((scripts?|tests?)/)?(run[-_]?)?tests?\.sh$")
    return made_tests(tree) or [f"bash {shlex.quote(path)}" for path in scripts[:1]]


def _scripts(tree: Tree, found: Findings, goal: str) -> list[Benchmark]:
    """Programs that are named like a benchmark, the ones that are named after the goal first."""
    paths = [path for path in tree.matching(_SCRIPT) if not posixpath.basename(path).startswith(("_", ".", "conftest"))]
    paths = [path for path in paths if not any(path in benchmark.command for benchmark in found.benchmarks)]
    paths.sort(key=lambda path: (not named_after(stems_of(goal), [path]), "bench" not in Path(path).name, len(path)))
    wanted = [path for path in paths if named_after(stems_of(goal), [path])] or paths
    return [
        Benchmark("a script", command, None, guessed=True, folder=posixpath.dirname(path) if path in wanted else "")
        for path in paths
        if (command := _command_of(tree, found, path))
    ]


def _command_of(tree: Tree, found: Findings, path: str) -> str:
    """The command that runs a script. Empty if the file is no program."""
    if path.endswith(".sh"):
        return f"bash {shlex.quote(path)}"
    if language_of_file(path) == found.language == "python":
        return f"{found.runner} {shlex.quote(path)}" if tree.saying(r"__main__|^print\(|^runner\b", [path]) else ""
    if found.language == "node" and path.endswith((".js", ".mjs", ".cjs")) and not tree.saying("vitest", [path]):
        return f"node {shlex.quote(path)}"
    return ""


def _notes(tree: Tree, found: Findings) -> list[str]:
    notes = []
    if found.runner in ("node", "cargo", "go", "cmake", "meson", "make") and not shutil.which(found.runner):
        notes.append(f"`{found.runner}` is not on PATH. Install it, or add its folder.")
    if found.language and not any(name in tree for name in _MANIFESTS[found.language]):
        inner = sorted((folder for name in _MANIFESTS[found.language] for folder in tree.folders_with(name)), key=len)
        if inner and found.language in ("node", "rust", "go"):
            notes.append(f"The project's manifest is in {inner[0]}. Run `keepgain init` there to find its commands.")
    return notes
