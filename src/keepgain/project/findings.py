"""The record of what was found in a project."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from keepgain.project.languages import Language

Direction = Literal["lower", "higher"]


@dataclass(frozen=True)
class Benchmark:
    """A benchmark that the project already has."""

    tool: str
    """Its name for the owner, such as `pytest-benchmark`."""
    command: str
    metric: str | list[str] | None = "*"
    """As the study's `metric`, and empty for the wall time. None if only running it can tell."""
    direction: Direction = "lower"
    build: str = ""
    """Builds the benchmark too, in place of the project's own build. Empty if that one is enough."""
    pick: Literal["last"] | None = None
    lacks: str = ""
    """What must be installed before it can run, if anything."""
    guessed: bool = False
    """Only its name says that it is a benchmark."""
    folder: str = ""
    """For a script, the folder whose scripts may form one suite with it."""
    narrowed: str = ""
    """What part of a large suite the goal chose, for the owner."""
    unread: str = ""
    """A line of its output with a time that could not be read by name, if its wall time is used instead."""


@dataclass(frozen=True)
class Findings:
    """What `init` can fill in. Paths are relative to `root`, and commands run there. What was not found is empty."""

    root: Path
    language: Language | None = None
    runner: str = ""
    """The program that runs the project's code, such as `.venv/bin/python`, `node`, `cargo`, `go` or `cmake`."""
    sources: list[str] = field(default_factory=list)
    """Patterns for `editable`. They leave out tests and benchmarks."""
    tests: list[str] = field(default_factory=list)
    """The commands that test it."""
    build: str = ""
    dependencies: list[str] = field(default_factory=list)
    """Untracked folders of installed packages, such as `.venv` and `node_modules`."""
    untracked: list[str] = field(default_factory=list)
    """Other untracked paths that the commands need, such as a benchmark that was never committed."""
    training: list[str] = field(default_factory=list)
    """Scripts that train a model. A study edits them, though they may print its score."""
    data: list[str] = field(default_factory=list)
    """Uncommitted folders of data that those read."""
    judges: list[str] = field(default_factory=list)
    """Files that test or measure it, whatever their names. `find` takes them out of `sources`."""
    env: dict[str, str] = field(default_factory=dict)
    benchmarks: list[Benchmark] = field(default_factory=list)
    """The likeliest comes first."""
    notes: list[str] = field(default_factory=list)
    """What the owner should know or do, as whole sentences."""
