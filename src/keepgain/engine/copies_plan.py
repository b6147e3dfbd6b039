"""What the plan says about the copies in which commands run, and the files that it writes among the owner's."""

import re
import sys
from pathlib import Path

from keepgain.errors import InputError
from keepgain.measures.base import Measure
from keepgain.measures.command.installed import refuse_other_ways_back
from keepgain.wording import command_text, some
from keepgain.workspace.confinement import candidate_commands
from keepgain.workspace.journal import journal_files
from keepgain.workspace.scripts import scripts_of, unquoted
from keepgain.workspace.site import Site

_BOTH_STREAMS = re.compile(r"&>")
_ENDS_IN_BACKGROUND = re.compile(r"(?<![&>])&\s*\Z")


def journal_rows(site: Site) -> list[tuple[str, str]]:
    parts = []
    for file in journal_files(site.place, site.repo, site.study.journal):
        obstacle = file.obstacle() if file.name in site.scope.private else "it is your own file"
        parts.append(
            f"{file.name} is left alone, since {obstacle}" if obstacle else f"{file.name} is written, out of git"
        )
    return [("Journal", "; ".join(parts))] if parts else []


def copies_rows(site: Site) -> list[tuple[str, str]]:
    if not candidate_commands(site.study):
        return []
    around = site.surroundings
    where = f"appear at {around.tree.top}" if around.mounts_copies else "lie in a scratch folder"
    if found := [site.repo.from_base(name) for name in around.dependencies.shared]:
        where += f", with your {some(found, 4)}" + (", read-only" if not site.shell.sandbox.absent else "")
    if around.installs:
        where += "; your editable install leads to the version under test"
    return [("Copies", where)]


def unprotected_files(site: Site) -> str:
    """For a study with no sandbox: what that means for its frozen files."""
    if not candidate_commands(site.study) or site.surroundings.as_begun:  # that run has its note already
        return ""
    text = " They can also change your dependency folders and tools, and leave results there for a later measurement."
    if sys.platform != "linux":
        text += " A file that shadows a frozen one goes unnoticed if it is removed before the command ends."
    return text


def refuse_wrong_commands(site: Site, measure: Measure, baseline: str) -> list[str]:
    """Refuse a command that would run the owner's checkout, or end before its work does. Gives the warnings."""
    if not (commands := candidate_commands(site.study)):
        return []
    for command in commands:
        if problem := _leaves_work_behind(site, command):
            raise InputError(f"`{command_text(command)}` would end, and succeed, before its work does: {problem}.")
    is_free = measure.checks_baseline and not site.study.measure.command_usd()
    return refuse_other_ways_back(site, baseline, is_free=is_free)


def _leaves_work_behind(site: Site, command: str | list[str]) -> str | None:
    text, scripts = command_text(command), scripts_of(command, site.base)
    if isinstance(command, str) and _ENDS_IN_BACKGROUND.search(unquoted(command)):
        return "its last step runs in the background. Remove the `&`, or add `wait`"
    if Path("/bin/sh").resolve().name != "dash":
        return None
    callers = "\n".join([text, *scripts.values()])
    for name, script in scripts.items():
        caller = re.search(rf"\b(\w*sh) +(-\w+ +)*(\./)?{re.escape(name)}", callers)
        by_sh = caller[1] == "sh" if caller else re.match(r"#! *(/bin/|/usr/bin/env )sh\b", script)
        if by_sh and _BOTH_STREAMS.search(unquoted(script)):
            return f"{name} has `&>`, which sh takes for a step in the background. Write `> file 2>&1`, or use bash"
    return None
