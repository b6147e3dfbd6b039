"""Everything that a measure, guard or proposer may touch."""

import os
import secrets
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keepgain.errors import InputError, KeepgainError, Problems
from keepgain.store.files import sha256
from keepgain.study.place import Place
from keepgain.study.schema import Study
from keepgain.study.templating import overrides, render
from keepgain.workspace import bundle
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.confinement import sandbox_for
from keepgain.workspace.frozen import Frozen
from keepgain.workspace.git import SUBMODULE, SYMLINK, Repo
from keepgain.workspace.journal import journal_paths
from keepgain.workspace.layout import Layout
from keepgain.workspace.scope import Scope, patterns, within
from keepgain.workspace.scratch import make_scratch, scratch_folder
from keepgain.workspace.shell import Shell, command_words
from keepgain.workspace.submodules import Submodule, Submodules, find_submodules
from keepgain.workspace.surroundings import Surroundings
from keepgain.workspace.versions import open_repo
from keepgain.workspace.workdir import ProposerStore, Workdir

if TYPE_CHECKING:
    from keepgain.store.receipts import Receipts

OUTSIDE = "work"


class Site:
    """An opened study: its validated file, its repository, its state folder and the sandboxed shell for its commands.

    Making one starts no process but git, and creates no copy.
    """

    def __init__(self, place: Place, study: Study, repo: Repo | None = None, scratch: Path | None = None) -> None:
        self.place, self.study = place, study
        self.folder = place.state
        self.repo = repo or open_repo(place, study)
        if repo is None:
            bundle.unpack(self.repo, place.state_path)
        self.base = self.repo.top / self.repo.prefix
        """The owner's folder that the study's paths start from."""
        self.scratch = scratch or scratch_folder(place)
        self.cache = scratch or place.private_path
        """Where what was compiled from the baseline is kept between runs."""
        self.links = {os.path.normpath(name): (self.base / name).resolve() for name in study.link}
        frozen = [self.relative(place.file), *self.links, *map(os.path.normpath, study.include)]
        self.scope = Scope(study.editable, study.hidden, frozen)
        self.scope.private = [self.relative(path) for path in (place.state_path, place.folder / ".keepgain")]
        if repo is None:
            self.scope.private += journal_paths(place, self.repo, study.journal)
        self.files: dict[str, str] = {}
        """The baseline's paths with their modes, once `adopt` has been called."""
        self.grader: Callable[..., Any] | None = None
        """A grader that was passed to the Python API."""
        self.target: Callable[..., Any] | None = None
        """A target that was passed to the Python API."""
        self.ask: Callable[[str], bool] = lambda question: False
        """Puts a yes-or-no question to the owner. With nobody there, the answer is no."""
        self._receipts: Receipts | None = None
        self.baseline = ""
        self._layouts: dict[tuple[bool, bool], Layout] = {}

    @property
    def receipts(self) -> "Receipts":
        if self._receipts is None:
            raise KeepgainError("A paid step was asked for outside a run, where it would have no receipt.")
        return self._receipts

    @receipts.setter
    def receipts(self, receipts: "Receipts") -> None:
        self._receipts = receipts

    @property
    def baseline_cache(self) -> Path:
        """Samples that `check` took, for the next run to reuse."""
        return self.place.private_path / "baseline.json"

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.base)

    def adopt(self, baseline: str) -> None:
        """Learn the baseline's files. Copies and commands need this first."""
        self.files, self.baseline = self.repo.files(baseline), baseline
        self.scope.submodules = [path for path, mode in self.files.items() if mode == SUBMODULE]
        for name in ("_submodules", "surroundings", "frozen"):
            vars(self).pop(name, None)
        self._layouts = {}

    @property
    def submodules(self) -> list[Submodule]:
        """The baseline's submodules that copies check out: all that the owner has, but for those in `link`."""
        return self._submodules.present

    @cached_property
    def _submodules(self) -> Submodules:
        if not self.scope.submodules:
            return Submodules()
        return find_submodules(self.repo, self.baseline, skip=[self.repo.in_tree(path) for path in self.links])

    @property
    def object_folders(self) -> list[Path]:
        """Where git in a candidate's copy finds its history. It has none if that holds cases."""
        repos = [] if self.private_files else [self.repo, *(submodule.repo for submodule in self.submodules)]
        return [repo.common_dir / "objects" for repo in repos]

    def check_paths(self) -> None:
        self.check_links()
        self.check_patterns()

    def check_links(self) -> None:
        """Refuse a link that names nothing or leads back to the owner's files, and a submodule that is not there."""
        if missing := self._submodules.missing:
            raise InputError(
                f"The submodule {missing[0]} is not initialised, or lacks the commit that yours records. Run `git "
                "submodule update --init --recursive`. If the study can do without it, tell git so in the repository "
                "that holds it: `git config submodule.<name>.update none`."
            )
        for name, target in self.links.items():
            if name == "." or name.startswith(("/", "..")):
                raise InputError(
                    f"`link` has {name!r}. Give a path inside the project, or name this one in `sandbox.readable`."
                )
            if not target.exists():
                raise InputError(f"`link` has {name!r}, but {target} does not exist. Create it, or remove the entry.")
            if any(within(path, [name]) and self.files[path] != SUBMODULE for path in self.files):
                raise InputError(f"`link` has {name!r}, which git tracks, so every copy has it. Remove the entry.")
        for path in (path for path, mode in self.files.items() if mode == SYMLINK and self.scope.editable(path)):
            target = (self.base / path).readlink() if (self.base / path).is_symlink() else Path()
            if self.repo.in_tree(str(Path(path).parent / target)).startswith(("/", "../")):
                raise InputError(
                    f"`editable` matches {path}, a symlink to {target}, through which an edit would reach your own "
                    f'file. Put the file itself there, or add "!{path}" to `editable`.'
                )

    def check_patterns(self) -> None:
        """Refuse each pattern that names nothing."""
        problems = Problems()
        for key, lines in (("editable", self.study.editable), ("hidden", self.study.hidden)):
            paths = [*self.files, *(f"{name}/x" for name in self.links), *self.links, *self.scope.private]
            paths += [path for submodule in self.submodules for path in self._files_of(submodule).values()]
            for line in lines:
                spec = patterns(key, [line.removeprefix("!")])
                if not any(map(spec.match_file, self.files if key == "editable" else paths)):
                    where = f"file in {self.base}" if self.repo.own else "committed file"
                    error = InputError(
                        f"`{key}` has the pattern {line!r}, which matches no {where}. Patterns are gitignore-style, "
                        f'such as "src/**". Mend or remove it{"" if self.repo.own else ", or commit the files"}.'
                    )
                    problems.add(error)
        problems.raise_if_any()
        if not any(map(self.scope.editable, self.files)):
            raise InputError("`editable` matches only files that are hidden or always frozen. Name others.")

    @cached_property
    def shell(self) -> Shell:
        make_scratch(self.scratch)
        return Shell(sandbox_for(self), self.scratch)

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self)

    @cached_property
    def frozen(self) -> Frozen:
        return Frozen(self)

    def checkout(self, *, confined: bool = True) -> Checkout:
        """A new, empty copy at a fresh path: `load` a commit into it, and `close` it when done.

        It is not `confined` if its commands will run outside the sandbox.
        """
        layout = self._layout(for_proposer=False, confined=confined)
        copy = Checkout(self.repo, self.fresh_path("v"), layout, self.private_files, self.submodules)
        self.shell.layouts[copy.root] = layout
        return copy

    def _layout(self, *, for_proposer: bool, confined: bool) -> Layout:
        if (kind := (for_proposer, confined)) not in self._layouts:
            self._layouts[kind] = self.surroundings.layout(for_proposer=for_proposer, confined=confined)
        return self._layouts[kind]

    def fresh_path(self, prefix: str) -> Path:
        """A path in the scratch folder that nothing uses yet."""
        make_scratch(self.scratch)
        return self.scratch / f"{prefix}-{secrets.token_hex(4)}"

    def render(self, template: str, /, **values: object) -> str:
        """The study's own template of this name, or else the built-in one, filled in."""
        return render(template, overrides(self.study, self.base), **values)

    @cached_property
    def views(self) -> ProposerStore:
        make_scratch(self.scratch)
        hidden = [path for path in self.files if self.scope.hidden(path)] if self.study.hidden else self.private_files
        return ProposerStore(self.repo, self.scratch / "objects", hidden)

    def workdir(self, name: str = OUTSIDE, *, confined: bool = True) -> Workdir:
        """A proposer's copy. Without a name it is the outside proposer's, which is never confined."""
        layout = self._layout(for_proposer=True, confined=confined and name != OUTSIDE)
        scripts = {path: self.base / path for path in self._proposer_scripts() if not self.hides(path)}
        scripts = {path: file for path, file in scripts.items() if not within(self.repo.in_tree(path), layout.names)}
        workdir = Workdir(self.views, self.scratch / name, self.scope, layout, scripts, self._submodule_views)
        self.shell.layouts[workdir.root] = layout
        return workdir

    @cached_property
    def _submodule_views(self) -> dict[Submodule, ProposerStore]:
        views: dict[Submodule, ProposerStore] = {}
        left_out: list[str] = []
        for submodule in self.submodules:
            if self.scope.hidden(self.repo.from_base(submodule.path)) or within(submodule.path, left_out):
                left_out.append(submodule.path)
                continue
            hidden = [name for name, path in self._files_of(submodule).items() if self.scope.hidden(path)]
            views[submodule] = ProposerStore(submodule.repo, self.views.objects / sha256(submodule.path)[:12], hidden)
        return views

    def _files_of(self, submodule: Submodule) -> dict[str, str]:
        """Each of its files, with its path from the study's base."""
        names = submodule.repo.files(submodule.commit)
        return {name: self.repo.from_base(f"{submodule.path}/{name}") for name in names}

    def close(self) -> None:
        if "shell" in vars(self):
            self.shell.close()

    @cached_property
    def private_files(self) -> list[str]:
        starts = tuple(self.scope.private)
        return [path for path in self.files if path.startswith(starts) and within(path, starts)]

    def hides(self, path: str) -> bool:
        """Whether proposers are kept from this path of the owner's, or from all that is in it."""
        return self.scope.hidden(path) or ((self.base / path).is_dir() and self.scope.hidden(f"{path}/*"))

    def topmost_hidden(self) -> Sequence[str]:
        if not self.study.hidden:
            return []
        found = set()
        inner = [path for submodule in self.submodules for path in self._files_of(submodule).values()]
        for path in [*self.files, *inner, *self.links]:
            if self.hides(path) if path in self.links else self.scope.hidden(path):
                parents = [str(parent) for parent in reversed(Path(path).parents[:-1])]
                found.add(next((parent for parent in parents if self.scope.hidden(f"{parent}/*")), path))
        return sorted(found)

    def _proposer_scripts(self) -> list[str]:
        """Uncommitted files that a proposer's command names, such as ./propose.sh."""
        commands = [getattr(table, "command", None) or [] for table in self.study.proposer]
        names = [os.path.normpath(word) for command in commands for word in command_words(command)]
        inside = [name for name in names if not name.startswith(("/", "..")) and not within(name, self.links)]
        inside = [name for name in inside if not within(name, self.scope.submodules)]
        return [name for name in inside if name not in self.files and os.path.isfile(self.base / name)]  # noqa: PTH113
