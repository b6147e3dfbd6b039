"""Makes versions comparable: gives them one benchmark, and says what else differs between them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

from keepgain.compare.versions import Version, Versions
from keepgain.compare.worktree import commit_of
from keepgain.errors import InputError
from keepgain.wording import some
from keepgain.workspace.git import SUBMODULE, Change, Repo
from keepgain.workspace.included import included, with_included
from keepgain.workspace.scope import within
from keepgain.workspace.scripts import all_words, command_words
from keepgain.workspace.site import Site

_PINS = re.compile(r"requirements.*\.txt|(uv|poetry|pdm|Pipfile|yarn|bun)\.lock|package-lock\.json|pnpm-lock\.yaml")
"""Files that pin packages which are installed beforehand, and not fetched by a build."""
_BENCHMARK_FOLDER = re.compile(r"bench|perf|test|eval|data|fixture|example", re.IGNORECASE)
_COMPILED_SOURCES = (".c", ".cc", ".cpp", ".pyx", ".rs")
_COMPILERS = {"make", "cargo", "cmake", "ninja", "gcc", "g++", "cc", "c++", "clang", "clang++", "go", "zig"}


def named_paths(site: Site) -> list[str]:
    """The words of the study's commands that may be paths in the project. `python -m a.b` names a/b.py."""
    build = site.study.measure.build_command()
    commands = [command for command in site.study.measure.commands() if command != build]
    commands += [check.command for check in site.study.checks]
    words = [word for command in commands for word in command_words(command)]
    modules = [name.replace(".", "/") + ".py" for flag, name in pairwise(words) if flag == "-m"]
    paths = dict.fromkeys(map(os.path.normpath, words + modules))
    return [path for path in paths if not path.startswith(("/", "..")) and path != "."]


def with_one_benchmark(
    site: Site, versions: Sequence[Version], names: Versions, *, has_study: bool
) -> tuple[list[Version], list[str]]:
    """The versions as they are measured, each in a commit of its own, and notes on what was put into them."""
    repo, notes = site.repo, []
    sources = included(site.study, site.base)
    trees = [repo.tree(with_included(repo, version.commit, sources)) for version in versions]
    for path in named_paths(site):
        held = [_entries(repo, tree, path) for tree in trees]
        if within(path, [*site.scope.private, *site.links]) or (all(held) and held[0] == held[-1]):
            continue
        whose, donor = ("B's", trees[-1]) if held[-1] else ("A's", trees[0])
        if not any(held):
            if not os.path.lexists(site.base / path):  # as most words of a command
                continue
            whose, donor = "the working tree's", names.on_disk
        files = _entries(repo, donor, path)
        if not (path in files or (files and _BENCHMARK_FOLDER.search(path))):  # `import name` names a folder too
            continue
        if all(held) and not (has_study and _is_frozen_benchmark(site, path, files)):
            if not has_study:
                notes.append(
                    f"{path} differs between A and B, and each ran its own. If it is the benchmark and not the "
                    f"program, --include {path} gives both the one on disk."
                )
            continue
        trees = [_given(repo, tree, donor, path) for tree in trees]
        why = "differs between A and B" if all(held) else f"is missing from {_lacking(versions, held)}"
        notes.append(f"{path} {why}, so {whose} was used{' for both' if len(trees) > 1 else ''}.")

    made: list[Version] = []
    for version, tree in zip(versions, trees, strict=True):
        commit = version.commit
        if tree != repo.tree(commit):
            commit = commit_of(repo, tree, commit, "With the benchmark")
        if made and commit == made[0].commit:  # each side has its own copy, and a copy is known by its commit
            commit = commit_of(repo, tree, commit, "The same again")
        made.append(replace(version, commit=commit))
    return made, notes


def _is_frozen_benchmark(site: Site, path: str, files: Iterable[str]) -> bool:
    """Whether the study freezes it. The command that answers cases is the program, whether or not it may be edited."""
    measure = site.study.measure
    answering = measure.main_command() if measure.target_type != "code" else None
    is_program = path in map(os.path.normpath, command_words(answering or ""))
    return not is_program and not any(map(site.scope.editable, files))


def _entries(repo: Repo, tree: str, path: str) -> dict[str, tuple[str, str]]:
    """The mode and blob of the file at `path`, or of each file under it."""
    listed = repo.git("ls-tree", "-r", "-z", "--full-tree", tree, "--", f":(literal){repo.in_tree(path)}", check=False)
    rows = (os.fsdecode(line).split("\t", 1) for line in listed.split(b"\0")[:-1])
    return {repo.from_base(name): (about.split()[0], about.split()[2]) for about, name in rows}


def _given(repo: Repo, tree: str, donor: str, path: str) -> str:
    """The tree with the donor's `path`. A folder around it that the tree lacks comes whole, with its helpers."""
    folders = [str(parent) for parent in reversed(PurePosixPath(path).parents[:-1])]
    path = next((folder for folder in folders if not _entries(repo, tree, folder)), path)
    return repo.edited(tree, dict.fromkeys(_entries(repo, tree, path)) | _entries(repo, donor, path))


def _lacking(versions: Sequence[Version], held: Sequence[object]) -> str:
    if len(versions) == 1:
        return versions[0].name
    return " and ".join(side for side, has in zip("AB", held, strict=True) if not has)


def doubts(site: Site, versions: Sequence[Version], changes: Sequence[Change], *, has_study: bool) -> Iterator[str]:
    """What limits a comparison of these versions. Raises if it would measure the wrong code."""
    for change in changes:
        if SUBMODULE in (change.old_mode, change.new_mode) and not within(change.path, site.links):
            raise InputError(
                f"The submodule {change.path} differs between A and B, and both copies would hold the same one. "
                "Compare its two commits inside the submodule, or choose revisions that agree on it."
            )
    measure, unread = site.study.measure, [*site.scope.private, site.relative(site.place.file)]
    paths = [change.path for change in changes if not within(change.path, unread)]
    if len(versions) == 2 and not paths and versions[0].model == versions[1].model:
        yield "A and B are the same, so any difference is noise."
    if not measure.commands():
        return
    if pins := [path for path in paths if _PINS.fullmatch(PurePosixPath(path).name) and not path.startswith("doc")]:
        yield f"A and B differ in {some(pins, 3)}, but both ran with the packages that are installed now."
    compiles = measure.build_command() or _COMPILERS & set(all_words(measure.main_command() or "", site.base))
    if not compiles and (sources := [path for path in paths if path.endswith(_COMPILED_SOURCES)]):
        yield f"A and B differ in {some(sources, 3)}, which nothing compiled. If that matters, give --build."
    frozen = [path for path in paths if not site.scope.editable(path)]
    if has_study and frozen:
        yield f"Outside `editable`, A and B also differ in {some(frozen, 3)}. Each ran with its own."
