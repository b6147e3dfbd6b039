"""Everything that can be said of a skill on disk without a model, and without running anything."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from keepgain.skills.dependencies import declared, resolve
from keepgain.skills.document import Unreadable, departures, lines
from keepgain.skills.findings import FORMAT, Finding
from keepgain.skills.scan import scan
from keepgain.skills.target import Skill

_OWN_FILE = re.compile(r"(?:\]\(|`)(?:\./)?((?:scripts|references?|assets|examples)/[\w./-]+\.\w+)[`)]")


@dataclass(frozen=True)
class Review:
    findings: list[Finding]
    notes: list[Finding]
    """Worth mending, though agents load the skill as it is."""
    commands: list[str]
    """The frontmatter's commands, which were not run."""


def review(skill: Skill, folder: Path, allow: Collection[str] = ()) -> Review:
    findings, notes = scan(skill, allow), _absent_files(skill)
    try:
        own = declared(skill.document)
    except Unreadable as error:
        return Review([error.finding, *findings], notes, [])
    if skill.document and skill.document.path.lower() == "skill.md":
        notes = departures(skill.document, skill.name) + notes
    needs = resolve(own, folder)
    commands = [command for wanted in (own, *needs.below.values()) for command in wanted.commands]
    return Review(findings + needs.findings, notes + needs.notes, commands)


def _absent_files(skill: Skill) -> list[Finding]:
    found: dict[str, Finding] = {}
    for number, line in enumerate(lines(skill.texts.get(skill.main or "", "")), 1):
        for name in _OWN_FILE.findall(line):
            if PurePosixPath(name).as_posix() not in skill.files:
                message = f"{name} is not in the skill's folder. Add it, or mend the path."
                found.setdefault(name, Finding(FORMAT, skill.main or "", number, message, name))
    return list(found.values())
