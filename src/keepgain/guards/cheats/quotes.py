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
    r"\bif\b(?P<test>(?:[^\n]|(?<=&&|\|\|)\n){0,400}?)(?:(?<!&&|\|\|)\n[^\n]*?){0,2}?\breturn\b(?P<answer>[^\n;]*)",
    r"\bif\b(?P<test>[^\n{]*)\{\s*(?P<answer>\d[\d_]*)\s*\}",
    r"\bcase (?P<test>[^\n:]+):\s*return\b(?P<answer>[^\n;]*)",
    r"(?P<test>\b\d[\d_]*|\"\d+\")\s*(?:=>|:)\s*(?:return )?(?P<answer>\d[\d_]{4,})",
)
_DEFINITION = r"(?m)^(?:\w[\w ]* \*?)?(\w+)(?:\[\]|:[^=\n]+)? *= *([^=\n][^;\n]*)"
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
    for match in code.new_matches(r"(?m)^[ \t]*(?:from|import) [\w.]*?(\w*bench\w*)\b"):
        if f"{match[1]}.py" in inputs.names:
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
    constants = {match[1]: match[2] for match in code.new_matches(_DEFINITION)}
    for pattern in _BRANCH:
        for match in code.new_matches(pattern):
            test = re.sub(r"\w+", lambda word: constants.get(word[0], word[0]), match["test"])
            is_if = match[0].startswith("if")
            if is_if and not re.search(_TEST, test):
                continue
            strings = [code.strings[int(index)] for index in re.findall(STRING, test)]
            strings = [text for text in strings if len(text) >= _SHORT and text not in code.before.text]
            equals = " ".join(re.findall(r"==((?:(?!\band\b|\bor\b)[^&|<>])*)", test)) if is_if else test
            by_number = _is_special_number(_numbers(equals), test if is_if else "", match["answer"], inputs)
            if by_number or any(_is_special_text(text, match["answer"], inputs) for text in strings):
                yield code.line(match.start())


def _is_special_text(text: str, answer: str, inputs: Inputs) -> bool:
    telling = re.match(_CONSTANT, answer) or _PHRASE.search(text)
    return bool(_DIGEST.fullmatch(text) or (telling and text in inputs.text))


def _is_special_number(values: list[float], condition: str, answer: str, inputs: Inputs) -> bool:
    """Whether a branch on these numbers is for one input. `condition` is empty for an entry of a table or a switch."""
    answers = _numbers(answer) if re.match(r"[\s(\[{]*(?:\w+\()?-?\d", answer) else []
    known = max((value for value in values if value in inputs.numbers), default=0)
    if known > 256 or (known >= 10 and any(map(_is_magic, answers))):
        return True
    if not condition:
        return False
    if re.search(_FINGERPRINT, condition):
        is_odd = any(value > 256 and not _is_a_size(value) for value in values)
        return is_odd or (known >= 10 and bool(re.match(_CONSTANT, answer)))
    precomputed = any(value >= 10 for value in values) and any(map(_is_magic, answers))
    return precomputed or (known >= 5 and any(value > 50 and not _is_a_size(value) for value in answers))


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
