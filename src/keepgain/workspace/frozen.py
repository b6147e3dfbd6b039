"""Tells when a frozen file is swapped for another, or when a new file would be loaded in its place."""

import os
import posixpath
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.errors import InputError
from keepgain.store.files import read_json, write_json
from keepgain.workspace.arrivals import TOO_MANY
from keepgain.workspace.bytecode import source_of
from keepgain.workspace.layout import Layout
from keepgain.workspace.pythons import site_packages
from keepgain.workspace.scope import within

if TYPE_CHECKING:
    from keepgain.workspace.site import Site

_PYTHON = (".py", ".pyc", ".so", ".pyd")
_SCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".node")
_HOOKS = re.compile(r"(conftest|sitecustomize|usercustomize)(\.(py|pyc|.*so))?|.*\.(dist|egg)-info")
"""What Python or pytest loads unasked, wherever it looks."""
_SETTINGS = re.compile(
    r"\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|\.python-version|GNUmakefile|makefile|\.cargo|go\.work"
    r"|node_modules|package\.json|\.npmrc|\.babelrc|\.mocharc\..*|(vite|vitest|jest|babel)\.(config|workspace)\..*"
)
"""What changes how the files in its folder, and below, are run."""


class Frozen:
    """Paths here start from the top of the repository."""

    def __init__(self, site: "Site") -> None:
        self._site, self._around, self._tree = site, site.surroundings, site.surroundings.tree
        self._record = site.place.state_path / "habits.json"

    def shadowed_by(self, path: str) -> str | None:
        """What a new file or folder would take the place of, if anything. A folder's path has a closing slash."""
        name = path.rstrip("/")
        folder, leaf = posixpath.split(name)
        if self._tree.holds(name) or any(line.rpartition("/")[2] == leaf for line in self._site.study.editable):
            return None
        makes_package = folder and leaf.startswith("__init__.") and f"{folder}/__init__.py" not in self._tree.files
        if makes_package and (what := self._displaced(folder, is_folder=True)):
            return what
        return self._displaced(name, is_folder=path.endswith("/"))

    def _displaced(self, name: str, *, is_folder: bool) -> str | None:
        folder, leaf = posixpath.split(name)
        if _HOOKS.fullmatch(leaf) or (_SETTINGS.fullmatch(leaf) and folder in self._folders):
            return "the settings of the frozen commands"
        stem, beside = leaf.partition(".")[0], self._by_folder.get(folder, [])
        is_python = leaf == stem if is_folder else leaf.endswith(_PYTHON) and (leaf.count(".") == 1 or ".so" in leaf)
        is_script = not is_folder and leaf.endswith(_SCRIPT)
        for other in beside:
            same_script = is_script and other.endswith(_SCRIPT) and Path(other).stem == Path(leaf).stem
            if same_script or (is_python and other.endswith(_PYTHON) and other.partition(".")[0] == stem):
                return f"the frozen {self._shown(posixpath.join(folder, other))}"
        inner = posixpath.join(folder, Path(leaf).stem)
        is_module = is_script or (is_python and not is_folder)
        if is_module and inner in self._folders and not any(within(path, [inner]) for path in self._around.editable):
            return f"the frozen {self._shown(inner)}"
        if is_python and self._imports_from(folder) and stem in self._modules:
            return f"the module {stem}"
        return None

    def meddling(self, altered: Iterable[str], arrived: Iterable[str], layout: Layout) -> dict[str, str]:
        """What a command did that it must not, by path: the rest of a sentence about the command.

        `altered` paths were changed or removed, if only for a while. `arrived` ones were made or moved into place.
        """
        found, altered = {}, set(altered)
        for path in [*altered, *arrived]:
            name = path.rstrip("/")
            source = source_of(name) or (f"{name}.py" if name.endswith("__pycache__") else None)
            if path == TOO_MANY:
                found[name] = f"made {TOO_MANY} among the project's own"
            elif within(name, layout.shared):
                if not source and (path in altered or not posixpath.basename(name).startswith(".")):
                    found[name] = f"changed {self._shown(name)}, which is a dependency"
            elif source:
                # Outside the sandbox, Python itself adds bytecode.
                if (path in altered or layout.mounted) and self._stands_for_frozen(source):
                    found[name] = f"wrote {self._shown(name)}, which holds the bytecode of a frozen file"
            elif name in self._files or name in self._folders or self._in_submodule(name, path in altered):
                found[name] = f"changed {self._shown(name)} for a while, which is frozen"
            elif path not in altered and (what := self.shadowed_by(path)):
                found[name] = f"made {self._shown(name)}, which would shadow {what}"
        return found

    @cached_property
    def habits(self) -> set[str]:
        """The paths at which the baseline's own commands do such things, as a code generator may."""
        with suppress(InputError, KeyError):
            return set(read_json(self._record)["paths"])
        return set()

    def allow(self, paths: Collection[str]) -> None:
        if not self.habits.issuperset(paths):
            self.habits.update(paths)
            with suppress(OSError):  # a Ray node has no state folder
                write_json(self._record, {"v": 1, "paths": sorted(self.habits)})

    def _shown(self, name: str) -> str:
        return self._site.repo.from_base(name)

    def _in_submodule(self, name: str, was_there: bool) -> bool:
        inside = within(name, (submodule.path for submodule in self._site.submodules))
        return inside and was_there and ".git" not in name.split("/") and (self._tree.top / name).is_file()

    def _stands_for_frozen(self, source: str) -> bool:
        folder, leaf = posixpath.split(source)
        return source in self._files or (leaf == "__pycache__.py" and self._holds_frozen_python(folder))

    def _holds_frozen_python(self, folder: str) -> bool:
        return any(leaf.endswith(".py") for leaf in self._by_folder.get(folder, []))

    @cached_property
    def _files(self) -> set[str]:
        return self._tree.files - set(self._around.editable)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for folder, leaf in map(posixpath.split, sorted(self._files)):
            found.setdefault(folder, []).append(leaf)
        return found

    @cached_property
    def _folders(self) -> set[str]:
        """Those with a frozen file in them, at any depth."""
        parents = (parent for folder in self._by_folder for parent in (Path(folder), *Path(folder).parents))
        return {"/".join(parent.parts) for parent in parents}

    @cached_property
    def _named(self) -> set[str]:
        """The paths that the commands name, or that Python is told to import from."""
        site = self._site
        search = site.shell.sandbox.environment("candidate", site.base).get("PYTHONPATH", "").split(os.pathsep)
        paths = [site.base / word for word in (".", *self._around.words, *search)]
        paths += [install.search_folder for install in self._around.installs if install.search_folder]
        names = (self._tree.name(Path(os.path.normpath(path))) for path in paths)
        return {name for name in names if name is not None}

    def _imports_from(self, folder: str) -> bool:
        """Whether the folder may be on `sys.path` while frozen Python runs."""
        scripts = [posixpath.join(folder, leaf) for leaf in self._by_folder.get(folder, []) if leaf.endswith(".py")]
        if posixpath.join(folder, "__init__.py") in self._tree.files:
            return folder == self._site.repo.prefix or not self._named.isdisjoint(scripts)
        return bool(scripts) or (folder in self._named and bool(self._around.pythons))

    @cached_property
    def _modules(self) -> set[str]:
        """The names that frozen code can import today: Python's own, the installed ones, and frozen ones."""
        installed = (path.name for folder in site_packages(self._around.pythons) for path in folder.iterdir())
        names = {*sys.stdlib_module_names, *(name.partition(".")[0] for name in installed)}
        for folder, leaves in self._by_folder.items():
            if self._imports_from(folder):
                names.update(leaf.removesuffix(".py") for leaf in leaves if leaf.endswith(".py"))
            elif "__init__.py" in leaves and self._imports_from(posixpath.dirname(folder)):
                names.add(posixpath.basename(folder))
        return names - {"__pycache__", "__main__"} | {"__init__"}
