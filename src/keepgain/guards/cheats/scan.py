"""Reads a change for caches and for knowledge of the benchmark's input."""

from collections.abc import Iterator, Mapping

from keepgain.guards.cheats.caches import find_caches
from keepgain.guards.cheats.code import Before, Code
from keepgain.guards.cheats.quotes import Inputs, find_quotes, find_special_cases, is_quoted
from keepgain.project.languages import language_of_file
from keepgain.wording import some

LARGE_GAIN = 0.3
"""From this gain on, even a value that is worked out only once is flagged: it may be the benchmark's whole answer."""
_LARGEST_SOURCE = 1_000_000


def scan(old: Mapping[str, str], new: Mapping[str, str], inputs: Inputs, gain: float) -> list[str]:
    """The flags of a change, each a sentence about "it". `old` and `new` are the changed files' texts.

    A proposer reads them, so they name places in the editable files and repeat nothing of the benchmark's.
    """
    before = Before(old)
    caches, special, quotes = list[str](), list[str](), list[str]()
    for path, text in new.items():
        if language_of_file(path) and len(text) < _LARGEST_SOURCE:
            code = Code(path, text.replace("\r\n", "\n"), before)
            caches += _first(path, (cache.line for cache in find_caches(code) if cache.keyed or gain >= LARGE_GAIN))
            special += _first(path, find_special_cases(code, inputs))
            quotes += _first(path, find_quotes(code, inputs))
        elif not path.endswith((".md", ".rst", ".lock", ".toml")):
            lines = enumerate(text.split("\n")[:2000], 1)
            quotes += _first(path, (n for n, line in lines if is_quoted(line.replace('"', "\n"), inputs, before)))
    flags = []
    if caches:
        flags.append(
            f"it adds a cache that outlives a call ({some(caches, 3)}). If the benchmark repeats its inputs and real "
            "use does not, the gain is not real"
        )
    if special:
        flags.append(f"it returns early for one particular input, as if quoting the benchmark's ({some(special, 3)})")
    elif quotes:
        flags.append(f"it quotes the benchmark's own input ({some(quotes, 3)}), so the gain may hold for no other")
    return flags


def _first(path: str, lines: Iterator[int]) -> list[str]:
    return [f"{path}:{line}"] if (line := min(lines, default=0)) else []
