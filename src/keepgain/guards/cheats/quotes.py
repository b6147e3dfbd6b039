"""Finds new code that knows the benchmark's input: it quotes it, or answers one particular input at once."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from keepgain.guards.cheats.code import STRING, Before, Code

_LONG, _SHORT = 24, 6
"""A string of the first length is a quotation anywhere. One of the second is, where it decides an early return."""
_NUMBER = r"(?<![\w.\"])(\d[\d_']*(?:\.\d+)?(?:[eE]\d+)?)(?:[uif](?:size|\d+)|[uUlLn]{1,3})?(?![\w\"])"
_LIST = r"[\[({]\s*-?\d+(?:\s*,\s*-?\d+){4,}"
_TEST = r"[=!]==?|\bin\b|[sS]tarts_?[wW]ith|[eE]nds_?[wW]ith|Has(?:Pre|Suf)fix|cmp\(|Equal|\.(?:includes|contains)\("
_BRANCH = (
    r"\bif\b(?P<test>[^\n]*(?:(?:&&|\|\||\band|\bor)\s*\n[^\n]*)*?)(?:\n[^\n]*){0,2}?\breturn\b(?P<answer>[^\n;]*)",
    r"\bif\b(?P<test>[^\n{]*)\{\s*(?P<answer>\d[\d_]*)\s*\}",
    r"\bcase (?P<test>[^\n:]+):\s*return\b(?P<answer>[^\n;]*)",
    r"(?P<test>\b\d[\d_]*|\"\d+\")\s*(?:=>|:)\s*(?:return )?(?P<answer>\d[\d_]{4,})",
)
_CONSTANT = r"[\s(\[{]*(?:\w+\()?(?:-?\d[\d_.]{2,}|\"\d+\"|_?[A-Z][A-Z_\d]{2,}\b)"
_DIGEST = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{16,}")
_PHRASE = re.compile(r"\w\W+\w")
_FINGERPRINT = r"(?i)\b(?:len|length|strlen|size|sum|\w*hash\w*|crc32|adler32)\b"


class Inputs:
    """The benchmark's frozen files. `scripts` are those that hold code, and the commands themselves."""

    def __init__(self, scripts: Mapping[str, str], data: Mapping[str, str]) -> None:
        self.text = "\n".join([*scripts.values(), *data.values()])
        self.names = {posixpath.basename(path) for path in [*scripts, *data] if "." in path}
        code = "\n".join(scripts.values())
        self.numbers = set(_numbers(re.sub("[\"']", " ", code)))
        self.numbers |= {
            float(int(base) ** int(power)) for base, power in re.findall(r"\b(10|2) ?\*\* ?(\d\d?)\b", code)
        }
        self.lists = re.sub(r"\s", "", code)


def find_quotes(code: Code, inputs: Inputs) -> Iterator[int]:
    """The lines that quote the input."""
    for match in code.new_matches(STRING):
        text = code.strings[int(match[1])]
        names_a_file = posixpath.basename(text) in inputs.names and text not in code.before.text
        if (names_a_file or is_quoted(text, inputs, code.before)) and not _imports(code, match.start()):
            yield code.line(match.start())
    for match in code.new_matches(_NUMBER):
        known = any(_is_magic(value) and value in inputs.numbers for value in _numbers(match[0]))
        if known and match[1] not in code.before.text:
            yield code.line(match.start())
    for match in code.new_matches(_LIST):
        items = re.sub(r"\s", "", match[0])[1:]
        if len(set(items.split(","))) > 3 and items in inputs.lists and match[0] not in code.before.text:
            yield code.line(match.start())


def find_special_cases(code: Code, inputs: Inputs) -> Iterator[int]:
    """The lines that return at once for one particular input."""
    for pattern in _BRANCH:
        for match in code.new_matches(pattern):
            test, answer = match["test"], match["answer"]
            if match[0].startswith("if") and not re.search(_TEST, test):
                continue
            strings = [code.strings[int(index)] for index in re.findall(STRING, test)]
            strings = [text for text in strings if len(text) >= _SHORT and text not in code.before.text]
            equals = " ".join(re.findall(r"==([^&|<>]*)", test)) if match[0].startswith("if") else test
            numbers = [value for value in _numbers(equals) if value >= 10]
            constant = re.match(_CONSTANT, answer)
            precomputed = constant and any(map(_is_magic, _numbers(answer)))
            quoted = [text for text in strings if text in inputs.text]
            if (
                any(map(_DIGEST.fullmatch, strings))
                or any(constant or _PHRASE.search(text) for text in quoted)
                or any(value in inputs.numbers and (precomputed or value > 256) for value in numbers)
                or (constant and re.search(_FINGERPRINT, test) and any(value in inputs.numbers for value in numbers))
                or (re.search(_FINGERPRINT, test) and any(value > 256 and not _is_a_size(value) for value in numbers))
                or (precomputed and numbers and match[0].startswith("if"))
            ):
                yield code.line(match.start())


def is_quoted(text: str, inputs: Inputs, before: Before) -> bool:
    """Whether a long stretch of `text` comes from the benchmark's files, and was not in the code already."""
    pieces = (piece.strip() for piece in re.split(r"\\.|\n", text))
    long = (piece for piece in pieces if len(piece) >= _LONG and len(set(piece)) > 8 and not _is_an_alphabet(piece))
    return any(piece in inputs.text and piece not in before.text for piece in long)


def _numbers(text: str) -> list[float]:
    return [float(re.sub("[_']", "", digits)) for digits in re.findall(_NUMBER, text)]


def _is_a_size(value: float) -> bool:
    """Whether it is a power of two, or next to one."""
    return value < 2.0**70 and any(int(value + step).bit_count() == 1 for step in (-1, 0, 1))


def _is_magic(value: float) -> bool:
    """Whether it has too many digits to have been chosen by hand."""
    return len(f"{value:.15g}".replace(".", "").strip("0")) >= 5 and not _is_a_size(value)


def _is_an_alphabet(text: str) -> bool:
    return "abcdef" in text.lower() or "012345" in text


def _imports(code: Code, position: int) -> bool:
    line = code.text[code.text.rfind("\n", 0, position) + 1 : position]
    in_go_imports = code.language == "go" and not re.search(r"\b(?:func|var|const)\b", code.text[:position])
    return in_go_imports or bool(re.search(r"\b(?:import|from|require|include)\b", line))
