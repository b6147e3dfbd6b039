"""Two versions of a text, with the words that differ marked."""

import re
from collections import Counter
from difflib import SequenceMatcher
from itertools import filterfalse, groupby

Marked = list[tuple[bool, str]]
"""A text in pieces, each with whether it changed."""

# Chinese, Japanese and Thai leave no spaces, so each of their characters is a word.
_UNSPACED = "\u0e01-\u0e5b\u3041-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\s+|.", re.DOTALL)
_MOST_PAIRS = 300_000
"""Matching tries each pair of equal words. Past this many, a changed passage is marked as a whole."""
_LEAST_ALIKE = 0.5


def marked(old: str, new: str) -> tuple[Marked, Marked]:
    """Both texts whole. Lines are matched first, then sentences, and then the words of those that differ."""
    before, after = _matched(old, new, [re.compile(r".*\n|.+"), re.compile(r".+?(?:[.!?。]\s|\Z)", re.DOTALL), _WORD])
    return _joined(before), _joined(after)


def marked_if_alike(old: str, new: str) -> tuple[Marked, Marked]:
    """As `marked`, but with no marks where they would cover most of both texts."""
    pair = marked(old, new)
    same = sum(len(text) for changed, text in pair[0] if not changed)
    return pair if same >= _LEAST_ALIKE * min(len(old), len(new)) > 0 else ([(False, old)], [(False, new)])


def _matched(old: str, new: str, units: list[re.Pattern[str]]) -> tuple[Marked, Marked]:
    if not (units and old and new):
        return [(True, old)], [(True, new)]
    a, b = units[0].findall(old), units[0].findall(new)
    start = _shared(a, b)
    end = _shared(a[start:][::-1], b[start:][::-1])
    head, tail = "".join(a[:start]), "".join(a[len(a) - end :])
    a, b = a[start : len(a) - end], b[start : len(b) - end]
    steps: list[tuple[str, int, int, int, int]] = [("replace", 0, len(a), 0, len(b))]
    times = Counter(filterfalse(str.isspace, b))
    if sum(times[unit] for unit in a) <= _MOST_PAIRS:
        steps = list(SequenceMatcher(str.isspace, a, b, autojunk=False).get_opcodes())
    before, after = [(False, head)], [(False, head)]
    for tag, a_from, a_to, b_from, b_to in steps:
        was, now = "".join(a[a_from:a_to]), "".join(b[b_from:b_to])
        pieces = ([(False, was)], [(False, now)]) if tag == "equal" else _matched(was, now, units[1:])
        before += pieces[0]
        after += pieces[1]
    return [*before, (False, tail)], [*after, (False, tail)]


def _shared(a: list[str], b: list[str]) -> int:
    """How many items the lists have in common at their start."""
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _joined(pieces: Marked) -> Marked:
    """Neighbours of one kind become one piece, and a mark runs on over a space between two changed words."""
    runs = _runs(pieces)
    inner = range(1, len(runs) - 1)
    return _runs([(changed or (text == " " and at in inner), text) for at, (changed, text) in enumerate(runs)])


def _runs(pieces: Marked) -> Marked:
    groups = groupby((piece for piece in pieces if piece[1]), key=lambda piece: piece[0])
    return [(changed, "".join(text for _, text in group)) for changed, group in groups]
