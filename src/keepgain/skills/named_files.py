"""Files that a skill's instructions name, and that its folder lacks."""

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from keepgain.skills.document import frontmatter_lines, lines
from keepgain.skills.findings import FORMAT, SCRIPTS, Finding, is_allowed
from keepgain.skills.target import CODE, Skill, is_test

_PATH = re.compile(
    r"""(?<![^\s`"'(\[=*|])([^\s`"'(\[=*|]*?)"""  # only from a word's start, as an embedded image is one long word
    r"""(?<![\w-])((?:scripts|references?|assets|examples)/[\w./-]*\w\.[A-Za-z]\w*)(?![\w*{</-])"""
)
_OWN_FOLDER = re.compile(r"(?i)(?:\$\{?|[{<]+)\w*(?:skill[ _-]?(?:dir|path|root|folder)|base_?dir)[}>]*/")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*(\w*)")
_SHELLS = ("", "bash", "sh", "shell", "zsh", "console", "powershell", "pwsh")
_RUNS = re.compile(r"(?i)(?:^[\s$>]*|\b(?:python3?|bash|sh|node|ruby|perl|pwsh|tsx|source|run|execute|call|use) +)$")
_EXAMPLE = re.compile(r"(?i)\b(?:e\.g|example|such as|like|would)\b")
_SUPPOSED = re.compile(
    rf"{_EXAMPLE.pattern}|\b(?:your|creates?|generates?|write|save|add|if .*(?:exists|present)|"
    r"(?:the|a|this) (?:repo|repository|project))\b"
)
_ELSEWHERE = re.compile(r"\bgit clone\b|(?:^|[\s`])cd +(?!.*(?i:skill))")
_ABOUT_A_PROJECT = re.compile(r"(?i)\bgithub\.com/|\b(?:repo|repository|project|codebase|pip install)\b")
_STOCK_NAME = re.compile(r"(?i)/(?:my|your|some|example|foo|xxx|script|name)(?:[_-]\w+)?\.")
_LEVELS_UP = 4
_LONGEST_LINE = 10_000


def absent_files(skill: Skill, folder: Path, allow: Collection[str] = ()) -> tuple[list[Finding], list[Finding]]:
    """The findings, which are scripts of the skill's own, and the notes, which are any other files that it lacks."""
    findings: dict[str, Finding] = {}
    notes: dict[str, Finding] = {}
    for line, path, own in _named(skill):
        if path in skill.files or is_test(path) or is_allowed(path, allow):
            continue
        message = f"{path} is not in the skill's folder. Add it, or mend the path."
        script = path.startswith("scripts/") and Path(path).suffix.lower() in CODE
        if own and script and not _STOCK_NAME.search(path) and not _is_shared(path, folder.resolve()):
            findings.setdefault(path, Finding(SCRIPTS, skill.main or "", line, message, path))
        else:
            notes.setdefault(path, Finding(FORMAT, skill.main or "", line, message, path))
    return list(findings.values()), [note for path, note in notes.items() if path not in findings]


def _is_shared(path: str, folder: Path) -> bool:
    """Whether it lies above the skill or in a skill beside it, where a plugin keeps what its skills share."""
    beside = [main.parent for main in folder.parent.glob("*/SKILL.md") if main.parent != folder]
    return any((place / path).is_file() for place in (*folder.parents[:_LEVELS_UP], *beside))


def _named(skill: Skill) -> Iterator[tuple[int, str, bool]]:
    """Each path's line, and whether it surely means the skill's own file and not one in the user's project."""
    text = skill.texts.get(skill.main or "", "")
    if (skill.main or "").lower() != "skill.md":  # a lone prompt has no folder of its own
        return
    has_scripts = any(path.startswith("scripts/") for path in skill.files)
    stays_home = has_scripts or not _ABOUT_A_PROJECT.search(text)
    head, fence, language, moved = frontmatter_lines(text), "", "", False
    for number, line in enumerate(lines(text)[head:], head + 1):
        if (mark := _FENCE.match(line)) and (not fence or (mark[1].startswith(fence) and not mark[2])):
            fence, language = ("", "") if fence else (mark[1], mark[2].lower())
        moved = moved or bool(_ELSEWHERE.search(line))
        for match in _PATH.finditer(line, 0, _LONGEST_LINE) if "/" in line and language in _SHELLS else ():
            prefix, path, before = match[1], posixpath.normpath(match[2]), line[: match.start()]
            if _OWN_FOLDER.fullmatch(prefix) or prefix.endswith(f"skills/{skill.name}/"):
                yield number, path, not _EXAMPLE.search(before)
            elif prefix not in ("", "./"):
                continue
            elif before.endswith("]("):
                yield number, path, not fence
            elif _RUNS.search(before) or (not fence and before.endswith("`")):
                yield number, path, stays_home and not moved and not _SUPPOSED.search(line)
