"""What a command runs, as far as its text and the scripts that it names tell."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_READS = {"make": "Makefile", "just": "justfile"} | dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json")
"""Programs that run the commands in a file which they need not name."""
_SHELL_SCRIPT = re.compile(rb"#![^\n]*sh\b")
_MOST_SCRIPTS, _MOST_BYTES = 20, 100_000
_BASH_ONLY = re.compile(r"&>|\|&|<<<|[<>]\(|\[\[\s|\bpipefail\b|\$RANDOM\b|(^|[;&|\n(])\s*source\s")


def command_words(command: str | Sequence[str]) -> list[str]:
    """The words of a command that may name files."""
    return re.findall(r"""[^\s"'=;|&<>():`]+""", command) if isinstance(command, str) else list(command)


def unquoted(text: str) -> str:
    """Shell text without its comments and quoted strings."""
    return re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#.*""", "_", text)


def shell_for(command: str) -> str:
    """`sh`, or `bash` for a command in its syntax. To `sh`, `work &> log` means: leave `work` in the background."""
    return (_BASH_ONLY.search(unquoted(command)) and shutil.which("bash")) or "/bin/sh"


def scripts_of(command: str | Sequence[str], folder: Path) -> dict[str, str]:
    """The text of each shell script that a command in `folder` runs, and of those that these run, by its name."""
    found: dict[str, str] = {}
    words = command_words(command if isinstance(command, str) else " ".join(command))
    while words and len(found) < _MOST_SCRIPTS:
        word = words.pop(0)
        name = os.path.normpath(_READS.get(word, word))
        with suppress(OSError, ValueError):
            if name not in found and (folder / name).is_file() and (folder / name).stat().st_size < _MOST_BYTES:
                data = (folder / name).read_bytes()
                if word in _READS or name.endswith((".sh", ".bash")) or _SHELL_SCRIPT.match(data):
                    found[name] = data.decode(errors="replace")
                    words += command_words(found[name])
    return found


def all_words(command: str | Sequence[str], folder: Path) -> list[str]:
    """The words of a command and of its scripts."""
    texts = [command if isinstance(command, str) else " ".join(command), *scripts_of(command, folder).values()]
    return list(dict.fromkeys([*command_words(command), *(word for text in texts for word in command_words(text))]))
