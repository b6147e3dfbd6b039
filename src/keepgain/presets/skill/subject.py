"""The skill under study: its versions, its plan, and the files that its tests need."""

import posixpath
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from keepgain.errors import InputError
from keepgain.skills.drafting import has_tools, mode_of, table_of
from keepgain.skills.imports import holds_tests
from keepgain.skills.plan import AnyItem, CodeTest, SkillPlan, WithFiles, load_plan
from keepgain.skills.target import MAX_BYTES, Skill, is_test, locate, read_skill, skill_at
from keepgain.store.files import canonical, sha256
from keepgain.study.models import model_table
from keepgain.workspace.scratch import make_scratch, remove
from keepgain.workspace.site import Site

_INPUT_FOLDERS = ("", "evals", "evals/files", "tests", "tests/fixtures", "fixtures")


class SkillUnderTest:
    def __init__(self, site: Site) -> None:
        self.site, self.table = site, table_of(site)
        self.plan_file = site.base / self.table.plan
        self._versions: dict[str, Skill] = {}

    @cached_property
    def path(self) -> Path:
        return locate(self.site.base / self.table.skill)

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def location(self) -> str:
        location = self.site.relative(self.path)
        if location.startswith(".."):
            raise InputError(f"`measure.skill` lies outside {self.site.base}. Put the study in or above the skill.")
        return location

    def in_study(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.site.relative(self.folder), path))

    @cached_property
    def on_disk(self) -> Skill:
        return read_skill(self.path)

    @cached_property
    def mode(self) -> str:
        return mode_of(self.table, self.on_disk)

    @cached_property
    def has_tools(self) -> bool:
        return has_tools(self.site, self.on_disk)

    def reader(self) -> str:
        """What the proposer is told of the model that follows the skill, since a small one needs other patches."""
        if not self.table.model or not self.plan.cases:
            return ""
        name = model_table(self.site.study.models, self.table.model).name
        how = "an agent with tools" if self.has_tools else "which has no tools and writes one reply"
        return f"The skill is followed by {name}, {how}."

    @cached_property
    def plan(self) -> SkillPlan:
        """Less the part that `measure.mode` leaves out."""
        unwanted = {"instruction": ["tests"], "code": ["cases", "triggers", "checks"]}.get(self.table.mode, [])
        plan = load_plan(self.plan_file).model_copy(update={part: [] for part in unwanted})
        if (plan.cases or plan.triggers) and not self.on_disk.main:
            raise InputError(f"{self.plan_file} has cases, but {self.table.skill} has no instructions. Remove them.")
        return plan

    @cached_property
    def items(self) -> dict[str, AnyItem]:
        return {item.id: item for item in self.plan.items}

    @cached_property
    def fingerprint(self) -> str:
        """Of the plan and of every file that it reads."""
        groups = [self.suite, *self._inputs.values()]
        return sha256(canonical([self.plan.fingerprint, [{k: sha256(v) for k, v in g.items()} for g in groups]]))

    def at(self, commit: str) -> Skill:
        if commit not in self._versions:
            ours = [self.site.relative(file) for file in (self.plan_file, self.site.place.file)]
            self._versions[commit] = skill_at(self.site.repo, commit, self.location, self.on_disk.name, ours)
        return self._versions[commit]

    def private_files(self) -> list[str]:
        """Tests that would show a proposer the cases. A skill's own suite stays readable."""
        files = self.on_disk.files
        named = [path for path in files if path.startswith("evals/") or holds_tests(path, files[path])]
        return [self.in_study(path) for path in named]

    @cached_property
    def suite(self) -> dict[str, bytes]:
        """The skill's own tests and their fixtures."""
        private = {*self.private_files(), self.site.relative(self.plan_file)}
        files = self.on_disk.files.items()
        return {path: data for path, data in files if is_test(path) and self.in_study(path) not in private}

    def inputs(self, item: WithFiles) -> dict[str, bytes]:
        return self._inputs[item.id]

    @cached_property
    def _inputs(self) -> dict[str, dict[str, bytes]]:
        found = {}
        for item in (item for item in self.plan.items if isinstance(item, WithFiles)):
            own = (*self.on_disk.code, self.on_disk.main) if isinstance(item, CodeTest) else ()
            files = {name: self._input(item, name) for name in item.input_files if name not in own}
            found[item.id] = files | {name: text.encode(errors="replace") for name, text in item.files.items()}
        return found

    def _input(self, item: WithFiles, name: str) -> bytes:
        for file in (self.folder / folder / name for folder in _INPUT_FOLDERS):
            if file.is_file() and file.resolve().is_relative_to(self.folder.resolve()):
                if file.stat().st_size > MAX_BYTES:
                    raise InputError(f"{file} is over {MAX_BYTES // 10**6} MB. Give {item.id} a smaller input.")
                return file.read_bytes()
        raise InputError(f"{item.id} in {self.plan_file} needs {name}, which is not in {self.folder}. Put it there.")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder whose name tells nothing of the version."""
        make_scratch(self.site.scratch)
        (folder := self.site.scratch / f"s-{secrets.token_hex(4)}").mkdir()
        try:
            yield folder
        finally:
            remove(folder)
