"""Which language a set of files is written in."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from typing import Literal

Language = Literal["python", "node", "rust", "go", "c"]
"""`node` covers JavaScript and TypeScript, and `c` covers C++."""

NAMES: dict[Language, str] = {"python": "Python", "node": "Node", "rust": "Rust", "go": "Go", "c": "C or C++"}
SUFFIXES: dict[Language, tuple[str, ...]] = {
    "python": (".py",),
    "node": (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    "rust": (".rs",),
    "go": (".go",),
    "c": (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inl", ".ipp"),
}
_BY_SUFFIX = {suffix: language for language, suffixes in SUFFIXES.items() for suffix in suffixes}


def language_of_file(path: str) -> Language | None:
    return _BY_SUFFIX.get(posixpath.splitext(path)[1])


def language_of(paths: Iterable[str]) -> Language | None:
    """The language that most of these files are in."""
    counts = Counter(language for path in paths if (language := language_of_file(path)))
    return max(counts, key=counts.__getitem__, default=None)
