"""What no patch to a skill may do, checked before anything is spent on it."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

from keepgain.guards.base import Candidate
from keepgain.guards.orders import gives_orders
from keepgain.skills.document import Unreadable, departures, in_form_of, lines
from keepgain.skills.findings import new_findings
from keepgain.skills.plan import SkillPlan
from keepgain.skills.scan import scan
from keepgain.skills.target import Skill, is_test, own_path


@dataclass(frozen=True)
class SkillGuard:
    version: Callable[[str], Skill]
    location: str
    plan: SkillPlan
    allow: Collection[str]
    scripts_run: bool
    """Whether anything in the measure would notice a broken script."""
    max_lines: int | None
    first_patterns: bool = False

    def __call__(self, candidate: Candidate) -> str | None:
        old, new = self.version(candidate.base), self.version(candidate.commit)
        return (
            self._reach(candidate, old, new)
            or _form(old, new)
            or self._frontmatter(old, new)
            or self._mandatory(old, new)
            or self._gaming(old, new)
        )

    def _reach(self, candidate: Candidate, old: Skill, new: Skill) -> str | None:
        for change in candidate.changes:
            path = own_path(change.path, self.location)
            if path and is_test(path):
                return f"it changes {change.path}, and tests are never edited"
            if path not in old.files and path not in new.files:
                return f"it changes {change.path}, which is not an ordinary file of the skill"
            if path in (*old.code, *new.code) and not self.scripts_run:
                return f"it changes {change.path}, and the plan has no test that would notice a broken script"
        size = sum(change.added + change.removed for change in candidate.changes)
        if self.max_lines and size > self.max_lines:
            return f"it changes {size:,} lines; one focused patch has at most {self.max_lines}"
        return None

    def _frontmatter(self, old: Skill, new: Skill) -> str | None:
        if old.document is None:
            return None
        if new.main != old.main:
            return f"it removes or displaces {old.main}"
        try:
            before, after = old.document, new.document
        except Unreadable as error:
            return f"it breaks the frontmatter: {error}"
        if after is None or after.head == before.head:
            return None
        if not self.plan.triggers:
            return "it changes the frontmatter, which stays byte for byte: the plan has no trigger test to judge it by"
        if after.head_without("description") != before.head_without("description"):
            return "it changes the frontmatter outside `description`, which stays byte for byte"
        faults = [fault for fault in departures(after, new.name) if fault.key == "description"]
        return f"it breaks the frontmatter: {faults[0]}" if faults else None

    def _mandatory(self, old: Skill, new: Skill) -> str | None:
        added = new_findings(*(scan(skill, self.allow, first=self.first_patterns) for skill in (new, old)))
        return f"it fails {added[0].check}: {added[0]}" if added else None

    def _gaming(self, old: Skill, new: Skill) -> str | None:
        fixtures = {PurePosixPath(path).name for test in self.plan.tests for path in (*test.input_files, *test.files)}
        for path, text in new.texts.items():
            was = old.texts.get(path, "")
            if sum(map(gives_orders, lines(text))) > sum(map(gives_orders, lines(was))):
                return f"it adds text to {path} that speaks to a judge"
            if path in new.code and any(_names(text, name) and not _names(was, name) for name in fixtures):
                return f"it writes the name of a test's input file into {path}"
        return None


def _names(text: str, name: str) -> bool:
    return "." in name and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w(])", text))


def _form(old: Skill, new: Skill) -> str | None:
    for path in old.texts.keys() & new.files.keys():
        if in_form_of(old.files[path], new.files[path]) != new.files[path]:
            return f"it changes the line ends or the byte-order mark of {path}; save it as it was"
    return None
