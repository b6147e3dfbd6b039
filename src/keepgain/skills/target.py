"""One version of a skill: its files, and what kind of target they make."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from keepgain.errors import InputError
from keepgain.skills.document import Document, lenient_text, read_document
from keepgain.store.files import canonical, sha256
from keepgain.workspace.git import EXECUTABLE, Repo

Mode = Literal["instruction", "code", "hybrid"]

MAX_FILES = 2000
MAX_BYTES = 50_000_000
ADVISORY_LINES = 2000
PROSE = {".md", ".markdown", ".mdx", ".txt", ".rst", ".prompt"}
CODE = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".r", ".go", ".ps1"}
_NOT_THE_SKILL = {".git", ".keepgain", ".venv", "venv", "node_modules", "__pycache__", ".pytest_cache", ".DS_Store"}
_TESTS = re.compile(r"(?:^|/)(?:evals|tests?|fixtures)/|(?:^|/)(?:test_[^/]*|conftest\.py|[^/]*[._]test\.\w+)$")
_PAPERS = re.compile(r"(?:readme|licen[cs]e|copying|notice|changelog|contributing|authors)(?:\.\w+)?", re.IGNORECASE)
_DESTRUCTIVE = (
    r"\bsudo\s|\brm\s+-\w*[rR]\w*\s+(?:/|~|\$HOME)|\bmkfs\b|\bdd\s+if=|\bpush\s+(?:--force|-f)\b"
    r"|\bterraform\s+(?:apply|destroy)|\bkubectl\s+(?:delete|apply|drain)"
    r"|(?i:\b(?:drop|truncate)\s+(?:table|database)\b)"
)
_RISKS = {
    "it names privileged or destructive commands": _DESTRUCTIVE,
    "it migrates production state": r"(?i)\bproduction\b.{0,60}\bmigrat|\bmigrat\w*.{0,60}\bproduction\b",
    "it operates several services": r"(?i)\bdocker[ -]compose\s+up|\bhelm\s+(?:install|upgrade)|\bmicroservices\b",
}
_SECURITY = re.compile(r"(?im)^\s*(?:import|from)\s+(?:cryptography|jwt|hmac|ssl|bcrypt|nacl)\b")


@dataclass(frozen=True)
class Skill:
    name: str
    """Its folder's name, or a lone file's stem."""
    files: dict[str, bytes]
    """By path inside its folder."""
    executable: frozenset[str] = field(default_factory=frozenset)

    @cached_property
    def main(self) -> str | None:
        """The file that holds the instructions."""
        named = [path for path in self.files if path.lower() == "skill.md"]
        if named or self.code:
            return named[0] if named else None
        return next(iter(self.prose), None) if len(self.prose) == 1 else None

    @cached_property
    def document(self) -> Document | None:
        return read_document(self.files[self.main], self.main) if self.main else None

    @cached_property
    def texts(self) -> dict[str, str]:
        """Its text files, less its tests."""
        decoded = {path: lenient_text(data) for path, data in sorted(self.files.items()) if not is_test(path)}
        return {path: text for path, text in decoded.items() if text is not None}

    @cached_property
    def code(self) -> list[str]:
        return [path for path, text in self.texts.items() if _suffix(path) in CODE or text.startswith("#!")]

    @cached_property
    def prose(self) -> list[str]:
        return [path for path in self.texts if is_prose(path) and not is_for_people(path)]

    @property
    def mode(self) -> Mode:
        return "code" if not self.main else "hybrid" if self.code else "instruction"

    @property
    def behaviour(self) -> str:
        """A hash of all that a model or a script can act on."""
        return sha256(canonical({path: sha256(data) for path, data in self.files.items() if not is_for_people(path)}))[
            :16
        ]

    def instructions(self, limit: int = 60_000) -> str:
        """The body, then the references that it names, while they fit. Runs up to rule version 2 send this."""
        text = self.document.body.strip() if self.document else ""
        for path in [path for path in self.prose if path != self.main and path in text]:
            if len(text) + len(self.texts[path]) <= limit:
                text += f"\n\n# File: {path}\n\n{self.texts[path].strip()}"
        return text.replace("\r\n", "\n")

    def write_to(self, folder: Path) -> None:
        write_files(folder, self.files)
        for path in self.executable:
            (folder / path).chmod(0o755)

    def risks(self) -> list[str]:
        """Why a person should review every keep, if anything suggests it."""
        text = "\n".join(self.texts[path] for path in (*self.prose, *self.code))
        code = "\n".join(self.texts[path] for path in self.code)
        risks = [risk for risk, pattern in _RISKS.items() if re.search(pattern, text)]
        if _SECURITY.search(code) and not any(map(is_test, self.files)):
            risks.append("its code is security-critical and has no tests of its own")
        if code.count("\n") > ADVISORY_LINES:
            risks.append(f"it has over {ADVISORY_LINES:,} lines of code")
        return risks


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def is_prose(path: str) -> bool:
    return _suffix(path) in PROSE


def is_test(path: str) -> bool:
    return bool(_TESTS.search(path))


def is_destructive(command: str) -> bool:
    return bool(re.search(_DESTRUCTIVE, command))


def is_for_people(path: str) -> bool:
    """A file for people, which neither a model nor a script acts on."""
    return bool(_PAPERS.fullmatch(PurePosixPath(path).name))


def belongs(path: str) -> bool:
    """False for caches and for keepgain's own files, which lie in the folder of a skill that is its own study."""
    parts = PurePosixPath(path).parts
    return not _NOT_THE_SKILL.intersection(parts) and not parts[-1].startswith(("keepgain.", "keepgain-"))


def locate(path: Path) -> Path:
    """The skill that `path` stands for: a SKILL.md stands for its folder."""
    if not path.exists():
        raise InputError(f"There is no {path}. Give the folder that holds the skill's SKILL.md.")
    return path.parent if path.name.lower() == "skill.md" and path.is_file() else path


def read_skill(path: Path) -> Skill:
    """A folder, or a lone prompt or script, as it is on disk."""
    path = locate(path).resolve()
    root = path if path.is_dir() else path.parent
    found = _walk(path) if path.is_dir() else [path]
    if sum(file.stat().st_size for file in found) > MAX_BYTES:
        raise InputError(f"{path} holds over {MAX_BYTES // 10**6} MB. Move large files out of the skill.")
    named = {file.relative_to(root).as_posix(): file for file in found}
    skill = Skill(
        path.name if path.is_dir() else path.stem,
        {name: file.read_bytes() for name, file in named.items()},
        frozenset(name for name, file in named.items() if file.stat().st_mode & 0o100),
    )
    inner = sorted(name for name in named if name.lower().endswith("/skill.md"))
    if inner and skill.main is None:
        raise InputError(f"{path} is not a skill but holds some. Give one of them, such as {(root / inner[0]).parent}.")
    if not skill.main and not skill.code:
        raise InputError(f"{path} has no SKILL.md and no script. Give a skill's folder, a prompt or a script.")
    return skill


def skill_at(repo: Repo, commit: str, location: str, name: str, without: Collection[str] = ()) -> Skill:
    """The folder or lone file at `location` in one version, less the skill's tests, which no version may change."""
    files = {path: mode for path, mode in repo.files(commit).items() if mode.startswith("100") and path not in without}
    inside = {own: path for path in files if (own := own_path(path, location)) and belongs(own) and not is_test(own)}
    data = dict(repo.read_many(commit, list(inside.values())))
    return Skill(
        name,
        {own: data[path] for own, path in inside.items()},
        frozenset(own for own, path in inside.items() if files[path] == EXECUTABLE),
    )


def own_path(path: str, location: str) -> str | None:
    """A path of the study as a path inside the skill, or None if it lies outside."""
    if path == location:
        return PurePosixPath(path).name
    if location == ".":
        return None if path.startswith("../") else path
    return path.removeprefix(f"{location}/") if path.startswith(f"{location}/") else None


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _NOT_THE_SKILL)
        files = (Path(parent, name) for name in sorted(names) if belongs(name))
        found += [file for file in files if file.is_file() and (file.name == "SKILL.md" or not file.is_symlink())]
        if len(found) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files. Give the folder of one skill.")
    return found
