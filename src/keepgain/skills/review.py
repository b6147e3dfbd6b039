"""Everything that can be said of a skill on disk without a model, and without running anything."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from keepgain.skills.dependencies import declared, resolve
from keepgain.skills.document import Unreadable, departures
from keepgain.skills.findings import Finding
from keepgain.skills.named_files import absent_files
from keepgain.skills.scan import scan
from keepgain.skills.target import Skill


@dataclass(frozen=True)
class Review:
    findings: list[Finding]
    notes: list[Finding]
    """Worth mending, though agents load the skill as it is."""
    commands: list[str]
    """The frontmatter's commands, which were not run."""


def review(skill: Skill, folder: Path, allow: Collection[str] = ()) -> Review:
    absent, notes = absent_files(skill, folder, allow)
    findings = scan(skill, allow) + absent
    try:
        own = declared(skill.document)
    except Unreadable as error:
        return Review([error.finding, *findings], notes, [])
    if skill.document and skill.document.path.lower() == "skill.md":
        notes = departures(skill.document, skill.name) + notes
    needs = resolve(own, folder)
    commands = [command for wanted in (own, *needs.below.values()) for command in wanted.commands]
    return Review(findings + needs.findings, notes + needs.notes, commands)
