"""The final answer in a text that reasons first: a model's reply, or a published solution."""

import json
import re
from collections.abc import Iterator

_TAG = re.compile(r"<((?:final[_ -]?)?answer|label)>(.*?)</\1>", re.IGNORECASE | re.DOTALL)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_HASHES = re.compile(r"(?<!#)####(?!#)[ \t]*(\S.*)")
_PHRASE = re.compile(
    r"(?:\b(?:answer|label|category|classification|verdict|antwort|réponse|respuesta|resposta|risposta|ответ)"
    r"[*_\"]* ?[:\uff1a=]"
    r"|\b(?:the|my|our|final|correct) (?:answer|label|category|option|choice) (?:is|would be|should be|must be)"
    r"(?! (?:not|correct|right|wrong|incorrect)\b)\b:?"
    r"|^[#* ]*(?:final )?answer[* ]*$|^(?-i:A):|答案[是为]?[:\uff1a]?|答えは?[:\uff1a]?)[*_]*(?=(\s*)(.*))",
    re.IGNORECASE | re.MULTILINE,
)
_WRAPPED = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_SHORT = 6
"""The most words of an answer that stands on a line of its own, with more text after it."""


def final_answers(text: str, pattern: str = "") -> Iterator[str]:
    """What the text marks as its answer, the most likely first. With a `pattern`, only that pattern's last match."""
    if pattern:
        if matches := list(re.finditer(pattern, text, re.MULTILINE)):
            yield next((group for group in matches[-1].groups() if group is not None), matches[-1][0]).strip()
        return
    for found in (_field(text), _tagged(text), _boxed(text), _after_hashes(text), _after_phrase(text)):
        yield from filter(None, map(undecorated, reversed(found)))


def final_answer(text: str, pattern: str = "") -> str | None:
    return next(final_answers(text, pattern), None)


def undecorated(text: str) -> str:
    """The text without the emphasis, quotes, math marks and full stop around it."""
    text = _WRAPPED.sub(r"\1", text).strip()
    while (inner := _peeled(text)) != text:
        text = inner
    return text


def _peeled(text: str) -> str:
    if math := re.fullmatch(r"\$(.+)\$|\\\((.+)\\\)|\\\[(.+)\\\]|_(.+)_|'(.+)'", text, re.DOTALL):
        text = next(filter(None, math.groups()))
    return text.strip('*`"\u201c\u201d \n').rstrip(".!。") or text


def _field(text: str) -> list[str]:
    try:
        reply = json.loads(text) if text.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return []
    return [str(value) for name, value in reply.items() if re.fullmatch(r"(?i)(final_?)?answer|label|result", name)]


def _tagged(text: str) -> list[str]:
    return [match[2] for match in _TAG.finditer(text)] if "</" in text else []


def _boxed(text: str) -> list[str]:
    found = []
    for opening in list(_BOX.finditer(text))[-3:]:
        depth = 1
        for brace in re.compile(r"(?<!\\)[{}]").finditer(text, opening.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                found.append(text[opening.end() : brace.start()])
                break
    return found


def _after_hashes(text: str) -> list[str]:
    """Anywhere but on the last line, `####` before words is a Markdown heading."""
    end = len(text.rstrip())
    return [
        match[1]
        for match in _HASHES.finditer(text)
        if (match.end() >= end or re.fullmatch(r"[-$€£\d.,/% ]+", match[1])) and not _PHRASE.search(match[1])
    ]


def _after_phrase(text: str) -> list[str]:
    """What follows "Answer:" and the like, unless that only opens the reasoning."""
    found, end = [], len(text.rstrip())
    for match in _PHRASE.finditer(text):
        rest = match[2]
        sentence = re.split(r"(?<=[^\s.]{3}[.!])\s+(?=[A-Z(])|(?<=\d[.!])\s+(?=[A-Z(])", rest, maxsplit=1)[0]
        opens_a_list = "\n" in match[1] and re.match(r"\W*\d+[.)]\s+\S", rest)
        if not opens_a_list and (match.end(2) >= end or len(sentence.split()) <= _SHORT):
            found.append(sentence)
    return found
