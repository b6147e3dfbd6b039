"""Installing keepgain's own skill where agents look for skills."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import canonical, sha256
from keepgain.workspace.swap import Swap, uninterrupted

SHIPPED = Path(__file__).with_name("shipped") / "keepgain"
AGENTS = {
    "claude": ".claude/skills",
    "codex": ".agents/skills",
    "gemini": ".agents/skills",
    "opencode": ".agents/skills",
    "hermes": ".agents/skills",
}
_STAMP = ".installed"
"""The hash of the files as they were installed, by which an older version is told from an edited one."""


def install(agents: Sequence[str], root: Path, *, force: bool = False) -> list[Path]:
    """Write the skill under `root`, a project or the home folder. Gives each SKILL.md."""
    if unknown := [name for name in agents if name not in AGENTS]:
        raise InputError(f'There is no agent "{unknown[0]}". Name one of {", ".join(AGENTS)}.')
    folders = list(dict.fromkeys(_folder(name, root) for name in agents or AGENTS))
    names = [path.relative_to(SHIPPED).as_posix() for path in SHIPPED.rglob("*.md")]
    files = _files(SHIPPED, names)
    try:
        for folder in folders:
            if not force and _edited(folder, files):
                raise InputError(f"{folder} was edited, or is another skill. Move it away, or pass --force.")
        for folder in folders:
            with Swap(folder / ".drafts") as swap:  # half of an update would pass for an edit
                for name, data in files.items():
                    swap.write(folder / name, data)
                swap.write(folder / _STAMP, f"{_digest(files)}\n".encode())
                uninterrupted(swap.apply)
    except OSError as error:
        raise InputError(f"Cannot install the skill at {error.filename or root}: {error.strerror}.") from None
    return [folder / "SKILL.md" for folder in folders]


def _folder(agent: str, root: Path) -> Path:
    # Hermes reads .agents/skills in a project, but not in the home folder.
    own = agent == "hermes" and root == Path.home()
    return root / (".hermes/skills" if own else AGENTS[agent]) / SHIPPED.name


def _files(folder: Path, names: Sequence[str]) -> dict[str, bytes]:
    present = (name for name in names if (folder / name).is_file())
    return {name: (folder / name).read_bytes().replace(b"\r\n", b"\n") for name in present}


def _digest(files: Mapping[str, bytes]) -> str:
    return sha256(canonical({name: sha256(data) for name, data in files.items()}))


def _edited(folder: Path, files: Mapping[str, bytes]) -> bool:
    there = _files(folder, list(files))
    stamp = _files(folder, [_STAMP]).get(_STAMP, b"").decode(errors="replace").strip()
    return not there.items() <= files.items() and _digest(there) != stamp
