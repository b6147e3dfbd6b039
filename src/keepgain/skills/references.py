"""The files that a skill's instructions lead to, and how a model without tools gets to read them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from keepgain.skills.target import Skill, is_for_people, is_prose

AT_ONCE_CHARS = 12_000
"""References up to this size in all are sent with every request, which costs less than asking which to open."""
OPENED_CHARS = 80_000
"""The most that a model may open for one case."""
_MENTION = re.compile(r"(?<![\w/:.~$}>-])(?:\./)?((?:[\w-]+/)+[\w.-]*\w\.md)\b")


def documents(skill: Skill) -> list[str]:
    """Its text files that an agent might read: all but the main file, scripts, licences and the papers at its top."""

    def is_paper(path: str) -> bool:
        return is_for_people(path) and not ("/" in path and PurePosixPath(path).stem.lower() == "readme")

    return [path for path in skill.texts if path != skill.main and path not in skill.code and not is_paper(path)]


def references(skill: Skill) -> list[str]:
    """The documents that the body names by path, file name or folder, and those that these name in turn."""
    return list(_reached(body(skill), tuple((path, skill.texts[path]) for path in documents(skill))))


@lru_cache(maxsize=16)  # Each request for a case needs it, and a large skill has a megabyte to search.
def _reached(start: str, files: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    found, unread, others = [], [start], dict(files)
    while unread:
        text = unread.pop(0).lower()  # An agent finds forms.md where the skill says FORMS.md.
        for path in [path for path in others if _names(text, path.lower())]:
            found.append(path)
            unread.append(others.pop(path))
    return tuple(found)


def _names(text: str, path: str) -> bool:
    file = PurePosixPath(path)
    if file.name in text:
        return True
    folders = [f"{folder}/" for folder in file.parents[:-1] if f"{folder}/" in text]
    # A folder counts where it stands alone or before a placeholder, and not as the start of another file's path.
    return any(re.search(rf"{re.escape(folder)}(?!\w)", text) for folder in folders)


def missing(skill: Skill) -> list[str]:
    """Markdown files in folders that the body names and the skill lacks. Some may be files of the user's project."""
    mentioned = dict.fromkeys(_MENTION.findall(body(skill)))
    return [
        path for path in mentioned if not any(f"/{own}".lower().endswith(f"/{path}".lower()) for own in skill.files)
    ]


def body(skill: Skill) -> str:
    return skill.document.body.strip().replace("\r\n", "\n") if skill.document else ""


def size(skill: Skill, paths: Sequence[str]) -> int:
    return sum(len(skill.texts[path]) for path in paths)


def opens_on_demand(skill: Skill) -> bool:
    return size(skill, references(skill)) > AT_ONCE_CHARS


def with_files(text: str, skill: Skill, paths: Sequence[str]) -> str:
    files = "".join(f"\n\n# File: {path}\n\n{skill.texts[path].strip()}" for path in paths)
    return text + files.replace("\r\n", "\n")


def system_message(skill: Skill, *, on_demand: bool) -> str:
    """The body, with the references themselves or with a list of them."""
    paths = references(skill)
    if not (on_demand and paths):
        return with_files(body(skill), skill, paths)
    return f"{body(skill)}\n\n# Files of this skill\n\n" + "\n".join(f"- {path}" for path in paths)


def named_in(reply: str, skill: Skill) -> list[str]:
    """The references whose paths a model's reply holds, in its order."""
    places = {path: re.search(rf"(?i)(?<![\w-])(?<![\w-]/){re.escape(path)}", reply) for path in references(skill)}
    return [path for _, path in sorted((match.start(), path) for path, match in places.items() if match)]


def opened(skill: Skill, paths: Sequence[str]) -> str:
    """These files in order, as far as `OPENED_CHARS` allows. A cut is marked."""
    text = with_files("", skill, paths).strip()
    return text if len(text) <= OPENED_CHARS else f"{text[:OPENED_CHARS]}\n\n(There is no room for the rest.)"


def fitting(skill: Skill, limit: int) -> list[str]:
    """The references in prose that fit in `limit` characters beside the body."""
    room, paths = limit - len(body(skill)), []
    for path in references(skill):
        if is_prose(path) and len(skill.texts[path]) <= room:
            room -= len(skill.texts[path])
            paths.append(path)
    return paths
