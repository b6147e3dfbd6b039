"""Which paths may change, and who may see which."""

from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec

from keepgain.errors import InputError


def patterns(key: str, lines: Sequence[str]) -> GitIgnoreSpec:
    try:
        # People write ./src/** as they would in a shell; to git that matches nothing.
        return GitIgnoreSpec.from_lines(
            line[1:] if line.startswith("./") else "**" if line == "." else line for line in lines
        )
    except ValueError as error:
        raise InputError(f"`{key}` has a pattern that is not gitignore-style ({error}). Mend it.") from None


def within(path: str, folders: Iterable[str]) -> bool:
    if isinstance(folders, set):  # it may be large
        while path not in folders and "/" in path:
            path = path.rpartition("/")[0]
        return path in folders
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


class Scope:
    """Paths are relative to the study's base."""

    def __init__(self, editable: Sequence[str], hidden: Sequence[str], frozen: Sequence[str]) -> None:
        self._editable, self._hidden = patterns("editable", editable), patterns("hidden", hidden)
        self.frozen = list(frozen)
        """Frozen whatever `editable` says: the study file and links."""
        self.private: list[str] = []
        """In no copy at all: case files and state."""
        self.generated: list[str] = []
        """Settings that a candidate may add or change, though they are no part of the editable text."""
        self.submodules: list[str] = []
        """Frozen, with all that they hold."""
        self.enforced = True
        """Whether a command that changes a frozen file is refused. Its copy is put back either way."""

    def hidden(self, path: str) -> bool:
        """Whether the path is kept from proposers."""
        return within(path, self.private) or self._hidden.match_file(path)

    def editable(self, path: str) -> bool:
        if path.startswith("../") or path in self.generated or not self._editable.match_file(path):
            return False
        return not (self.hidden(path) or within(path, self.frozen) or within(path, self.submodules))
