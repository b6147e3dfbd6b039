"""What surrounds a study's versions on the owner's machine, and so the layout of each kind of copy."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from keepgain.wording import command_text
from keepgain.workspace import gocache
from keepgain.workspace.bytecode import compiled_mirror
from keepgain.workspace.confinement import candidate_commands
from keepgain.workspace.dependencies import Dependencies, Tree, find_dependencies, is_venv
from keepgain.workspace.layout import Layout
from keepgain.workspace.pythons import Install, installs, interpreters, site_packages
from keepgain.workspace.sandbox import Role
from keepgain.workspace.scope import within
from keepgain.workspace.scripts import all_words, scripts_of
from keepgain.workspace.toolchains import shared_folders
from keepgain.workspace.versions import LITTER

if TYPE_CHECKING:
    from keepgain.workspace.site import Site


class Surroundings:
    """Paths here start from the top of the repository."""

    def __init__(self, site: "Site") -> None:
        self._site = site
        self.tree = Tree(site.repo.top, map(site.repo.in_tree, site.files))

    @property
    def as_begun(self) -> bool:
        """Whether the open run began with copies that had only their `link`s. It must go on measuring the same."""
        return not self._site.shell.sandbox.closed

    @cached_property
    def editable(self) -> list[str]:
        site = self._site
        return [site.repo.in_tree(path) for path in site.files if site.scope.editable(path)]

    @cached_property
    def dependencies(self) -> Dependencies:
        """What copies get with no `link`."""
        site = self._site
        if self.as_begun or not candidate_commands(site.study):
            return Dependencies()
        build = site.study.measure.build_command() or ""
        text = "\n".join([command_text(build), *scripts_of(build, site.base).values()])
        found = find_dependencies(self.tree, self.editable, text)
        # A `link` has the last word on its path, and on the folders around it.
        linked = list(self._links)
        free = [name for name in found.shared if not any(within(a, [name]) or within(name, [a]) for a in linked)]
        generated = [name for name in found.generated if not within(name, linked)]
        return Dependencies({name: found.shared[name] for name in free}, generated)

    @cached_property
    def words(self) -> list[str]:
        """The words of the study's commands, and of the scripts that they run."""
        commands = candidate_commands(self._site.study)
        return list(dict.fromkeys(word for command in commands for word in all_words(command, self._site.base)))

    @cached_property
    def pythons(self) -> list[Path]:
        """The Pythons that the study's commands may start."""
        return self.pythons_of(self.words)

    def pythons_of(self, words: list[str]) -> list[Path]:
        site = self._site
        venvs = [self.tree.top / name for name, real in self._shared.items() if is_venv(real)]
        variables = site.shell.sandbox.environment("candidate", site.base)
        venvs += [site.base / variables[name] for name in ("UV_PROJECT_ENVIRONMENT",) if name in variables]
        return interpreters(words, site.base, variables.get("PATH", os.defpath), venvs)

    @cached_property
    def installs(self) -> list[Install]:
        """The editable installs through which those Pythons would import the owner's own files."""
        found = installs(site_packages(self.pythons), self.tree.top)
        return [install for install in found if self._is_tracked(install.path)]

    @property
    def mounts_copies(self) -> bool:
        """Whether copies appear at the owner's path. One at the home folder's would cover the toolchains too."""
        site, top = self._site, self.tree.top
        if site.shell.sandbox.absent or self.as_begun or not top.is_dir():
            return False
        return top not in shared_folders(Path("/")) and not site.scratch.is_relative_to(top)

    def layout(self, *, for_proposer: bool, confined: bool) -> Layout:
        """The layout of a copy whose commands run in the sandbox, where there is one; or else of any copy."""
        site, mounted = self._site, confined and self.mounts_copies
        shared = dict(self._shared)
        for role in ("candidate", "proposer") if for_proposer else ("candidate",):
            for name in self._opened(role) if mounted else ():
                if not any(within(name, [other]) or within(other, [name]) for other in shared):
                    shared[name] = (self.tree.top / name).resolve()
        generated = [name for name in self.dependencies.generated if name not in shared]
        if for_proposer:
            shared = {name: real for name, real in shared.items() if not site.hides(site.repo.from_base(name))}
            generated = [name for name in generated if not site.hides(site.repo.from_base(name))]
        if self.as_begun:
            return Layout(self.tree, shared)
        history = site.scratch / "history" if mounted else None
        runs_go = "go" in self.words or any(word.endswith("/go") for word in self.words)
        go_cache = site.cache / gocache.NAME if runs_go and confined and "GOCACHE" not in site.study.env else None
        return Layout(self.tree, shared, generated, history, self._sources, go_cache, self._compiled if mounted else {})

    @cached_property
    def _compiled(self) -> dict[Path, Path]:
        venvs = [python for python in self.pythons if (python.parent.parent / "pyvenv.cfg").is_file()]
        owners = {packages.resolve(): python for python in venvs for packages in site_packages([python])}
        mirrors = {packages: compiled_mirror(python, packages) for packages, python in owners.items()}
        return {packages: mirror for packages, mirror in mirrors.items() if mirror}

    @cached_property
    def _links(self) -> dict[str, Path]:
        return {self._site.repo.in_tree(name): target for name, target in self._site.links.items()}

    @cached_property
    def _shared(self) -> dict[str, Path]:
        return self.dependencies.shared | self._links

    @cached_property
    def _sources(self) -> list[str]:
        folders = (self.tree.name(install.search_folder) for install in self.installs if install.search_folder)
        return list(dict.fromkeys(name for name in folders if name is not None))

    def _is_tracked(self, path: Path) -> bool:
        name = self.tree.name(path) or ""
        return self.tree.holds(name) or self.tree.holds(f"{name}.py")

    def _opened(self, role: Role) -> list[str]:
        """The untracked paths of the checkout that the sandbox shows, as it does those in `sandbox.readable`."""
        site, tree, found = self._site, self.tree, []
        mounts = site.shell.sandbox.view(role).mounts
        asked = site.shell.sandbox.paths([*site.study.sandbox.readable, *site.study.sandbox.writable])
        for path in mounts.shown_within(tree.top):
            name = tree.name(path) or ""
            if name in tree.folders:
                inside = [other for other in tree.untracked if not name or within(other, [name])]
                names = [other for other in inside if not site.scope.editable(site.repo.from_base(other))]
            else:
                names = [] if within(name, tree.files) else [name]
            for name in names:
                is_ours = any(part in (".git", *LITTER) for part in name.split("/")[-1:])
                if tree.top / name in asked or not (is_ours or tree.is_build_output(name)):
                    found += [name] if mounts.shows(tree.top / name) and (tree.top / name).exists() else []
        return found
