"""Finds the Pythons that a study's commands run, and the installs in them that lead to the owner's checkout."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_*editable*.py")
"""The files in site-packages through which an editable install finds its sources."""
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*t?")
_LAUNCHERS = ("uv", "poetry", "pdm", "pipenv", "hatch", "tox", "nox", "pytest", "asv")
_MOST_WORDS = 400


def interpreters(words: Sequence[str], folder: Path, search: str, venvs: Iterable[Path]) -> list[Path]:
    """The Pythons that commands with these words may start from `folder`. `search` is their PATH."""
    found: list[Path | None] = []
    unnamed = False
    for word in words[:_MOST_WORDS]:
        word = os.path.expanduser(os.path.expandvars(word))  # noqa: PTH111
        if word.endswith("bin/activate"):
            word = word.removesuffix("activate") + "python"
        if name := shutil.which(folder / word if "/" in word else word, path=search):
            found.append(_python_of(Path(os.path.normpath(name)), search))
        unnamed |= word in _LAUNCHERS or (not name and bool(_INTERPRETER.fullmatch(word.rpartition("/")[2])))
    unnamed |= not any(found) and any(word.endswith(".py") for word in words)
    if unnamed or any(found):
        found += [venv / "bin" / "python" for venv in venvs]
    if unnamed:
        found.append(_on_path("python3", search))
    return [python for python in dict.fromkeys(found) if python and python.is_file()]


def _python_of(program: Path, search: str) -> Path | None:
    """The program if it is a Python, or the Python that runs it."""
    if _INTERPRETER.fullmatch(program.name):
        return program
    with suppress(OSError), program.open("rb") as file:
        if (head := file.read(1000)).startswith(b"#!"):
            for word in os.fsdecode(head[2:].partition(b"\n")[0]).split():
                if _INTERPRETER.fullmatch(Path(word).name):
                    return _on_path(word, search)
            if b"pyenv" in head or b"'''exec'" in head:  # a shim, or pip's script for a long path
                return program.with_name("python")
    return None


def _on_path(name: str, search: str) -> Path | None:
    return Path(found) if (found := shutil.which(name, path=search)) else None


def site_packages(pythons: Iterable[Path]) -> list[Path]:
    """The folders from which these Pythons may import installed packages."""
    prefixes = [python.parent.parent for python in pythons]
    if not all((prefix / "pyvenv.cfg").exists() for prefix in prefixes):
        prefixes += [Path.home() / ".local", Path("/usr/local")]
    patterns = ("lib/p*/*-packages", "versions/*/lib/p*/site-packages")
    return list(dict.fromkeys(found for prefix in prefixes for pattern in patterns for found in prefix.glob(pattern)))


@dataclass(frozen=True)
class Install:
    """A file in site-packages that names a path in the owner's checkout."""

    pointer: Path
    path: Path
    search_folder: Path | None
    """The folder that does the same on PYTHONPATH, if any does."""


def installs(packages: Iterable[Path], top: Path) -> Iterator[Install]:
    """The editable installs in these site-packages that lead into `top`."""
    for file in dict.fromkeys(file for folder in packages for pattern in POINTERS for file in folder.glob(pattern)):
        with suppress(OSError):
            text = file.read_text(errors="replace")
            for line, module, quoted in re.findall(r"""(?m)^(/.+)$|(?:['"]([\w.]+)['"][:,] *)?['"](/[^'"\n]+)""", text):
                if (path := Path(os.path.realpath(line.strip() or quoted))).is_relative_to(top):
                    yield Install(file, path, path if line else _folder_above(module, path))


def _folder_above(module: str, path: Path) -> Path | None:
    """The folder from which `import module` finds `path`."""
    parts = tuple(module.split("."))
    path = path.parent if path.name == "__init__.py" else path.with_name(path.name.removesuffix(".py"))
    return path.parents[len(parts) - 1] if module and path.parts[-len(parts) :] == parts else None
