"""Python's bytecode, which a user has from their second run on.

keepgain compiles it from the sources, and runs none of them. So it holds no result, and is never another version's.
"""

import json
import os
import posixpath
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from keepgain.store.files import sha256
from keepgain.workspace.scratch import remove

COMPILE = """
import importlib.util, json, os, py_compile, sys, warnings
warnings.simplefilter("ignore")
sources, levels, into = json.loads(sys.stdin.read())
for source in sources:
    for level in levels:
        target = os.path.join(into, importlib.util.cache_from_source(source, optimization=level or ""))
        if not os.path.lexists(target):
            try:
                py_compile.compile(source, target, os.path.abspath(source), doraise=True, optimize=level)
            except Exception:
                pass
print(sys.implementation.cache_tag, sys.executable)
"""
"""Compiles what has no bytecode yet, and prints which Python did it. It runs on any Python 3."""
ORIGINALS = Path("/run/keepgain")
"""Where the sandbox shows a venv's own packages while a compiled mirror takes their place."""
_UNUSED_SECONDS = 7 * 86400


def request(sources: Iterable[str], levels: Sequence[int] = (0,), into: str = "") -> str:
    """The standard input of `COMPILE`."""
    return json.dumps([sorted(sources), levels, into])


def source_of(path: str) -> str | None:
    """The source that a file in a __pycache__ stands for."""
    folder, leaf = posixpath.split(path)
    if posixpath.basename(folder) != "__pycache__" or not leaf.endswith(".pyc"):
        return None
    return posixpath.join(posixpath.dirname(folder), leaf.partition(".")[0] + ".py")


def drop_stale(root: Path, touched: Iterable[str]) -> set[str]:
    """Remove the bytecode that these changed paths put in doubt. Gives the sources that are left without."""
    stems: dict[str, set[str]] = {}
    for path in touched:
        folder, leaf = posixpath.split(source_of(path) or path)
        if leaf.endswith(".py"):
            stems.setdefault(folder, set()).add(leaf.partition(".")[0])
        elif leaf == "__pycache__":
            files = [*(root / folder).glob("*.py"), *(root / path).glob("*.pyc")]
            stems.setdefault(folder, set()).update(file.name.partition(".")[0] for file in files)
    for folder, names in stems.items():
        cache = root / folder / "__pycache__"
        if cache.resolve() != cache:
            continue
        for file in cache.glob("*.pyc"):
            if file.name.partition(".")[0] in names:
                remove(file)
        if not all((root / folder / f"{name}.py").exists() for name in names):
            with suppress(OSError):  # or a package that is gone would still be imported, as an empty one
                os.removedirs(cache)
    sources = (posixpath.join(folder, f"{name}.py") for folder, names in stems.items() for name in names)
    return {source for source in sources if (root / source).is_file()}


def original_of(packages: Path) -> Path:
    return ORIGINALS / packages.relative_to("/")


def compiled_mirror(python: Path, packages: Path) -> Path | None:
    """A folder of links to a venv's packages, with the bytecode that they lack. None if they lack none.

    uv installs without bytecode, and in the sandbox Python cannot add it. The mirror is kept in the user's cache.
    """
    records = sorted(packages.glob("*.dist-info/RECORD"))
    try:
        if not any(map(_lists_only_sources, records)):
            return None
        installed = [(path.name, path.lstat().st_mtime_ns) for path in packages.iterdir() if path.suffix]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keepgain", "bytecode")
        mirror = cache / sha256(f"1 {packages} {python.resolve()} {sorted(installed)}")[:16]
        if not mirror.exists():
            _make_mirror(python, packages, mirror)
        mirror.touch()
    except (OSError, subprocess.CalledProcessError):
        return None
    return mirror


def _lists_only_sources(record: Path) -> bool:
    text = record.read_text(errors="replace")
    return ".pyc," not in text and any(".py," in line and "editable" not in line for line in text.splitlines())


def _make_mirror(python: Path, packages: Path, mirror: Path) -> None:
    print(f"Compiling the packages in {packages}, once, into {mirror.parent}.", file=sys.stderr)
    mirror.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for old in mirror.parent.iterdir():
        if old.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            remove(old)
    draft, sources = Path(tempfile.mkdtemp(dir=mirror.parent)), []
    try:
        for folder, folders, files in os.walk(packages):
            inner = Path(folder).relative_to(packages)
            (draft / inner).mkdir(exist_ok=True)
            for name in [*files, *(name for name in folders if Path(folder, name).is_symlink())]:
                entry = Path(folder, name)
                (draft / inner / name).symlink_to(entry.readlink() if entry.is_symlink() else original_of(entry))
                sources += [str(inner / name)] if name.endswith(".py") else []

        def compile_share(share: list[str]) -> None:
            data = request(share, into=str(draft)).encode()
            subprocess.run(
                [python, "-I", "-S", "-c", COMPILE], input=data, cwd=packages, capture_output=True, check=True
            )

        count = min(os.cpu_count() or 1, 1 + len(sources) // 200)
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(compile_share, (sources[start::count] for start in range(count))))
        if not mirror.exists():
            draft.rename(mirror)
    finally:
        remove(draft)
