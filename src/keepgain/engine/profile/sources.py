"""Finds the project's own function behind a profiler's frame.

A profiled command runs beside the hidden files, and can give a frame any name. So a function is reported only under a
path and a name that stand in a file which the proposer can read.
"""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from keepgain.engine.profile.base import Frame
from keepgain.project.languages import language_of_file

ANONYMOUS, TOP_LEVEL = "(anonymous)", "(top level)"
_WORD = re.compile(r"(?:[^\W\d]|\$)[\w$]*")
_DEPENDENCIES = re.compile(r"(?:^|/)(?:node_modules|site-packages|\.?venv|\.cargo|vendor)/")
_DECORATION = re.compile(
    r"(?:::)?\{+\w+(?:#\d+)?\}+| as [\w:]+"  # Rust's closures and traits
    r"|<(?:locals|genexpr|lambda|(?:list|set|dict)comp)>"
    r"|\.(?:func|gowrap|deferwrap)\d+(?:\.\d+)*|-range\d+|\[.*\]"  # Go's closures and type arguments
    r"|\.(?:constprop|isra|part|cold|lto_priv|llvm)\b[.\d]*|::h[0-9a-f]{16}$"  # a compiler's clones
)
_TYPE_ARGUMENTS = re.compile(r"(?<=[\w:])<[^<>]*>")
_RUSTS_OWN = re.compile(r"[<&]*(?:mut )?(?:core|std|alloc|hashbrown|__gnu_cxx)::")
_PARAMETERS = r"\((?:[^(){};]|\([^()]*\))*\)"
_DEFINITIONS = {
    "python": r"\bdef (\w+)",
    "rust": r"(?m)^[^/\n]*\bfn (\w+)",
    "go": r"(?m)^func (?:\([^)]*\) )?(\w+)",
    "c": rf"\b(\w+)\s*{_PARAMETERS}[\s\w]*\{{",
    "node": r"\bfunction[ *]+([\w$]+)|\b(?:const|let) ([\w$]+) ?[=:].*(?:=>|function)"
    rf"|(?m:^)[ \t]*(?:\w+ )*#?([\w$]+)\s*(?:<.*>)?{_PARAMETERS}(?::[^{{;]*)?\s*\{{",
}


@dataclass(frozen=True)
class Function:
    name: str
    path: str


class Source:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text

    @cached_property
    def words(self) -> set[str]:
        return set(_WORD.findall(self.text))

    @cached_property
    def definitions(self) -> dict[str, int]:
        """The line on which each function is defined; the first, if several share a name."""
        found: dict[str, int] = {}
        line, counted = 1, 0
        for match in re.finditer(_DEFINITIONS[language_of_file(self.path) or "c"], self.text):
            start = match.start(match.lastindex or 0)
            line, counted = line + self.text.count("\n", counted, start), start
            found.setdefault(match[match.lastindex or 0], line)
        return found


class Sources:
    """The editable source files of one version. `roots` are the folders at which a command may see them."""

    def __init__(
        self, texts: Mapping[str, str], tracked: Iterable[str], roots: Iterable[str], go_modules: Iterable[str]
    ) -> None:
        self._sources = {path: Source(path, text) for path, text in texts.items()}
        self._tracked, self._roots = set(tracked), list(roots)
        self._go_packages = ("main.", *(f"{module}{end}" for module in go_modules for end in "./"))
        self.locate = cache(self._locate)

    def _locate(self, frame: Frame) -> tuple[Function, int] | None:
        """The frame's function and line, if it is one of the project's."""
        words, path = _words(frame.name), self._relative(frame.path)
        if source := self._sources.get(path):
            if language_of_file(path) == "node":
                return _in_script(words, source, frame.line)
            line = frame.line if 0 < frame.line <= source.text.count("\n") + 1 else 0
            return Function(TOP_LEVEL if frame.name == "<module>" else _shown(words, source), path), line
        # Without debug information, or in a bundle that was built from the sources, only the name is left.
        built = language_of_file(path) == "node" and not path.startswith(("/", "..", "node:"))
        if frame.path and (not built or path in self._tracked or _DEPENDENCIES.search(path)):
            return None
        if not words or _RUSTS_OWN.match(frame.name):
            return None
        homes = [source for source in self._sources.values() if self._defines(source, frame, words[-1])]
        if not homes:
            return None
        hints = {*words, *_WORD.findall(path)}
        source = max(homes, key=lambda home: (len(hints & set(_WORD.findall(home.path))), len(hints & home.words)))
        return Function(_shown(words, source), source.path), source.definitions[words[-1]]

    def _defines(self, source: Source, frame: Frame, name: str) -> bool:
        language = language_of_file(source.path)
        fits = language == "node" if frame.path else language == "c" or (language == "rust" and "::" in frame.name)
        if language == "go":
            fits = frame.name.replace("%2e", ".").startswith(self._go_packages)
        return fits and name in source.text and name in source.definitions

    def _relative(self, path: str) -> str:
        path = posixpath.normpath(path) if path else ""
        return next((path[len(root) + 1 :] for root in self._roots if path.startswith(f"{root}/")), path)


def _in_script(words: list[str], source: Source, line: int) -> tuple[Function, int]:
    """A transpiler moves the lines, and numbers a name that shadows another, as in `match2`."""
    if words and words[-1] not in source.words:
        words = [*words[:-1], words[-1].rstrip("0123456789")]
    lines = source.text.split("\n")
    name = words[-1] if words else ""
    as_written = not source.path.endswith(("ts", "sx")) and 0 < line <= len(lines) and name in lines[line - 1]
    return Function(_shown(words, source), source.path), line if as_written else source.definitions.get(name, 0)


def _words(symbol: str) -> list[str]:
    """The names in a symbol, the function's own last: `a::Parser<T>::parse(int)` has a, Parser and parse."""
    symbol, count = _DECORATION.sub("", symbol.replace("(anonymous namespace)", "")), 1
    while count:
        symbol, count = _TYPE_ARGUMENTS.subn("", symbol)
    return _WORD.findall(re.sub(r"(?<=\w)\(.*", "", symbol))


def _shown(words: list[str], source: Source) -> str:
    """The function's name, after that of its class or type."""
    if not words or words[-1] not in source.words:
        return ANONYMOUS
    owner = next((word for word in words[-3:-1] if word[0].isupper() and word in source.words), None)
    joint = "::" if language_of_file(source.path) in ("rust", "c") else "."
    return f"{owner}{joint}{words[-1]}" if owner else words[-1]
