"""What a profiler is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

HOOKS = Path(__file__).with_name("hooks")


@dataclass(frozen=True)
class Frame:
    """A function as a profiler names it."""

    name: str
    path: str = ""
    """Empty where the program has no debug information."""
    line: int = 0


Stack = tuple[Sequence[Frame], float]
"""Frames, the innermost first, and the time that was spent with just these on the stack."""


@dataclass(frozen=True)
class Recording:
    """One run of the measure's command under a profiler."""

    argv: list[str]
    folder: Path
    """An empty folder for the profiler's files."""
    seconds: float
    """How long the command takes by itself, or `cut` if that is less."""
    cut: int | None
    """The seconds after which it is ended, if it is too long to run whole."""
    env: dict[str, str] = field(default_factory=dict)
    """The variables that the command gets anyway."""

    def rate(self, lowest: int, highest: int) -> int:
        """Samples a second, for about a thousand in all."""
        return max(lowest, min(highest, round(1000 / max(self.seconds, 0.001))))


class Profiler(ABC):
    name: str
    note = ""
    """What a reader of its table should know."""
    enough = 0
    """Where its stacks count samples, how many make a table that is more than chance."""
    rebuilds = False
    """It needs a build of its own, with its variables, so it cannot use the copy that is measured."""

    def problem(self, works: Callable[[list[str]], bool]) -> str | None:
        """What the owner must do before it can work. `works` runs a command as a candidate's would be run."""
        return None

    def prepare(self, recording: Recording) -> dict[str, str]:
        """Write its hooks into the folder. Gives the variables for the build and the command."""
        return {}

    def command(self, recording: Recording) -> list[str]:
        return recording.argv

    @abstractmethod
    def read(self, folder: Path) -> Iterable[Stack]:
        """What it recorded. The command could write to the folder too, so nothing there is trusted."""


def text_of(path: Path) -> str:
    """The text of a file that a profiler left; none, if something else stands in its place."""
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() and not path.is_symlink() else ""
