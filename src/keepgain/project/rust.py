"""A Cargo package or workspace: its tests and benchmarks."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from keepgain.project.findings import Benchmark, Findings
from keepgain.project.focus import named_after, stems_of
from keepgain.project.sources import editable, source_files
from keepgain.project.tree import Tree
from keepgain.workspace.scope import patterns

Harness = Literal["criterion", "divan", "libtest", "own"]
_QUICKLY: dict[Harness, str] = {
    "criterion": " -- --noplot --sample-size 10 --nresamples 2000 --warm-up-time 1 --measurement-time 1",
    "divan": " -- --max-time 0.5",
    "libtest": "",
    "own": "",
}
_MANY_TARGETS = 3


@dataclass(frozen=True)
class _Target:
    package: str
    name: str
    """Empty for the benchmarks inside the library."""
    harness: Harness
    features: tuple[str, ...] = ()


def find(tree: Tree, goal: str) -> Findings:
    members = _members(tree)
    others = tuple(f"{folder}/" for folder in tree.folders_with("Cargo.toml") if folder and folder not in members)
    sources = [path for path in source_files(tree, "rust", members) if not path.startswith(others)]
    if "" not in members:
        sources = [path for path in sources if path.startswith(tuple(f"{member}/" for member in members))] or sources
    # Commands have no network, which Cargo would otherwise try where there is no lock file.
    flags = ("" if "Cargo.lock" in tree else " --offline") + (" --workspace" if len(members) > 1 else "")
    targets = [target for member in members for target in _targets(tree, member)]
    tests = f"cargo test{flags}"
    return Findings(
        tree.root,
        "rust",
        "cargo",
        editable(tree, "rust", sources, members),
        [tests],
        f"{tests} --no-run && cargo build --release{flags}",
        dependencies=["vendor"] if (tree.root / "vendor").is_dir() and not tree.matching("^vendor/") else [],
        untracked=[name for name in (".cargo",) if (tree.root / name).is_dir() and not tree.matching(rf"^\{name}/")],
        benchmarks=[
            _benchmark(same, tests, goal, in_workspace=len(members) > 1)
            for harness in _QUICKLY
            if (same := [target for target in targets if target.harness == harness])
        ],
    )


def _members(tree: Tree) -> list[str]:
    """The folders of the packages that `cargo test` can reach from the root."""

    def listed(key: str) -> set[str]:
        globs = tree.data("Cargo.toml", "workspace", key)
        lines = [posixpath.normpath(f"/{glob}/Cargo.toml") for glob in globs] if isinstance(globs, list) else []
        return set(map(posixpath.dirname, patterns("workspace", lines).match_files(tree.files)))

    members = listed("members") - listed("exclude") | ({""} if tree.table("Cargo.toml", "package") else set())
    for member in list(members):
        for needed in tree.table(posixpath.join(member, "Cargo.toml"), "dependencies").values():
            folder = posixpath.normpath(
                posixpath.join(member, str(needed.get("path", "")) if type(needed) is dict else "")
            )
            members |= {folder} if f"{folder}/Cargo.toml" in tree else set()
    return sorted(members)


def _targets(tree: Tree, member: str) -> Iterator[_Target]:
    manifest, prefix = posixpath.join(member, "Cargo.toml"), posixpath.join(member, "")
    package = str(tree.data(manifest, "package", "name"))
    files = {}
    if tree.data(manifest, "package", "autobenches") is not False:
        for path in tree.matching(rf"^{re.escape(prefix)}benches/[^/]+(/main)?\.rs$"):
            files[path.removeprefix(f"{prefix}benches/").partition("/")[0].removesuffix(".rs")] = path
    tables = tree.data(manifest, "bench")
    declared = (
        {str(table.get("name")): table for table in tables if type(table) is dict} if type(tables) is list else {}
    )
    for name, table in declared.items():
        path = posixpath.normpath(prefix + str(table["path"])) if "path" in table else files.get(name, "")
        files = {other: file for other, file in files.items() if file != path} | {name: path}
    for name, path in sorted(files.items()):
        table, text = declared.get(name, {}), tree.text(path)
        features = tuple(map(str, table.get("required-features", ())))
        if table.get("harness") is False:
            harness: Harness = "criterion" if "criterion" in text else "divan" if "divan" in text else "own"
            yield _Target(package, name, harness, features)
        elif "#[bench]" in text:
            yield _Target(package, name, "libtest", features)
    if tree.saying(r"^#!\[(feature\(test\)|cfg_attr\(test, feature\(test\)\))\]", [f"{prefix}src/lib.rs"]):
        yield _Target(package, "", "libtest")


def _benchmark(targets: list[_Target], tests: str, goal: str, *, in_workspace: bool) -> Benchmark:
    """One command for targets that share a harness, since each harness refuses the options of the others."""
    harness, narrowed = targets[0].harness, ""
    names = named_after(stems_of(goal), [target.name for target in targets])
    if len(targets) > _MANY_TARGETS and 0 < len(names) < len(targets):
        narrowed = f"the {len(names)} of {len(targets)} targets that are named after the goal"
        targets = [target for target in targets if target.name in names]
    words = ["cargo", "bench", *(["--offline"] if "--offline" in tests else [])]
    for package in dict.fromkeys(target.package for target in targets) if in_workspace else ():
        words += ["-p", package]
    for name in dict.fromkeys(target.name for target in targets):
        words += ["--bench", name] if name else ["--lib"]
    features = [f"{one.package}/{name}" if in_workspace else name for one in targets for name in one.features]
    words += ["--features", ",".join(dict.fromkeys(features))] if features else []
    # `#[bench]` is not in stable Rust. The tests are still built without this, so no candidate can come to need it.
    command = ("RUSTC_BOOTSTRAP=1 " if harness == "libtest" else "") + shlex.join(words)
    return Benchmark(
        "cargo bench" + (f", with {harness}" if _QUICKLY[harness] else ""),
        command + _QUICKLY[harness],
        None if harness == "own" else "*",
        build=f"{tests} --no-run && {command} --no-run",
        narrowed=narrowed,
    )
