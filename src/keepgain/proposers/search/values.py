"""Finds a named value in a source or configuration file, and rewrites it in the file's own style."""

import ast
import json
import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from keepgain.study.search import Choice

_FLAGS = (("false", "true"), ("no", "yes"), ("off", "on"), ("0", "1"), ("n", "y"))
_NUMBER = re.compile(r"([-+]?(?:0[xX][\da-fA-F_]+|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))([A-Za-z%]\w*)?")
_QUOTED = r"""(?:"(?:[^"\\\r\n]|\\.)*"|'(?:[^'\\\r\n]|\\.)*')"""
_SUM = r"\d[\d_.]*(?:[ \t]*(?:\*\*|<<|[*+-])[ \t]*\d[\d_.]*)+"
_END = r"(?=[ \t]*(?:[,;)}\]#\r\n\\]|//|/\*|--?[A-Za-z]|-- |$|/?>)|[ \t]+(?!if |else |or |and )[\w\"'$]|[\"'])"
_LITERAL = rf"({_QUOTED}|{_SUM}|[-+]?(?:[\w.%]|(?<=\w)[-+/](?=\w))++){_END}"
_ASSIGN = r"""["']?[ \t]*(?::[ \t]*[\w&'\[\]<>|., ]+?[ \t]*=|[ \t][\w.]+[ \t]*=|[:?]?=|:|<-)(?!=)[ \t]*"""
_DECLARES = re.compile(r"""[ \t]*(?:(?:[\w:<>&*()]+|-|#define)[ \t]+)*["'$]?""")
_COMMENT = re.compile(r"[ \t]*(?:#(?!define)|//|;|/?\*|-- )|.*[ \t](?:#|//)[ \t]")
_ARITHMETIC: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: math.pow,
    ast.LShift: lambda left, right: left * math.pow(2, right),
}


@dataclass(frozen=True)
class Spot:
    """Where a value stands in a text, without its quotes."""

    start: int
    end: int
    text: str
    quote: str

    def number(self) -> int | float | None:
        found = _NUMBER.fullmatch(self.text)
        with suppress(ValueError, SyntaxError, OverflowError):
            digits = found[1] if found else self.text
            value = _evaluate(ast.parse(re.sub(r"^0+(?=\d)", "", digits), mode="eval").body)
            whole = not re.search(r"\.|\d[eE]", digits) or "x" in digits.lower()
            return round(value) if whole else value if math.isfinite(value) else None
        return None

    def flag(self) -> bool | None:
        return next((bool(words.index(self.text.lower())) for words in _FLAGS if self.text.lower() in words), None)

    def spell(self, value: Choice) -> str:
        """`value`, as this file would write it."""
        if isinstance(value, bool):
            word = next((words for words in _FLAGS if self.text.lower() in words), _FLAGS[0])[value]
            return word.upper() if self.text.isupper() else word.title() if self.text.istitle() else word
        if isinstance(value, str):
            escaped = json.dumps(value, ensure_ascii=False)[1:-1]
            return {'"': escaped, "'": escaped.replace('\\"', '"').replace("'", "\\'"), "": value}[self.quote]
        found = _NUMBER.fullmatch(self.text)
        # YAML reads 1e-05 as a word, and every language reads 1.0e-05 as a number.
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value)) + (found[2] or "" if found else "")


def find(text: str, name: str, regex: str | None = None) -> list[Spot]:
    """The places that set `name`. A declaration that opens its line outranks a use, such as a keyword argument."""
    text = re.sub(r"\r(?!\n)", "\n", text)
    if regex:
        return [_spot(found) for found in re.finditer(regex, text, re.MULTILINE) if found[1] is not None]
    if (spots := _assignments(text, name)) or "." not in name:
        return spots
    *sections, key = name.split(".")
    start, end = 0, len(text)
    for section in sections:
        start, end = _section(text, section, start, end)
    return [spot for spot in _assignments(text, key) if start <= spot.start < end]


def line_of(text: str, spot: Spot) -> str:
    number = len((text[: spot.start] + ".").splitlines())
    return f"line {number}: {text.splitlines()[number - 1].strip()[:120]}"


def _assignments(text: str, name: str) -> list[Spot]:
    word = re.escape(name)
    spaced = rf"(?:(?<=#define ){word}|(?<=--){word}|(?<![\w-])(?=-){word})[ \t]+"
    pattern = rf"(?:(?<![\w.])(?<!\w-){word}{_ASSIGN}|{spaced}){_LITERAL}"
    declared, used = [], []
    for found in re.finditer(pattern, text) if name in text else ():
        before = re.split(r"[\r\n]", text[max(0, found.start() - 200) : found.start()])[-1]
        if _COMMENT.match(before):
            continue
        if "(" not in before.replace("pub(crate)", "") and _DECLARES.fullmatch(before) and found[1] != name:
            declared.append(_spot(found))
        elif found[1] != name:
            used.append(_spot(found))
    return declared or used


def _section(text: str, name: str, start: int, end: int) -> tuple[int, int]:
    """The lines under `[name]`, or those indented under `name:`, as a span that is empty if there are none."""
    word, part = re.escape(name), text[start:end]
    if header := re.search(rf"(?:^[ \t]*\[|(?<=[\w\[]\.)){word}(?=\]|\.\w)", part, re.MULTILINE):
        exact = re.search(rf"^[ \t]*\[(?:[\w.-]+\.)?{word}\]", part, re.MULTILINE)
        if exact is None:
            return start + part.rfind("\n", 0, header.start()) + 1, end
        opening, closing = exact, r"\n[ \t]*\["
    elif key := re.search(rf"""^([ \t]*)(?:class )?["']?{word}["']?[ \t]*[:=]""", part, re.MULTILINE):
        opening, closing = key, rf"\n[ \t]{{0,{len(key[1])}}}[^\s#]"
    else:
        return end, end
    stop = re.compile(closing).search(part, opening.end())
    return start + opening.end(), start + stop.start() if stop else end


def _spot(found: re.Match[str]) -> Spot:
    (start, end), text = found.span(1), found[1]
    if re.fullmatch(_QUOTED, text):
        return Spot(start + 1, end - 1, text[1:-1], text[0])
    return Spot(start, end, text, "")


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return -_evaluate(node.operand) if isinstance(sign, ast.USub) else _evaluate(node.operand)
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            return _ARITHMETIC[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    raise ValueError("not a number")
