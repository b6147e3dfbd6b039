"""Which label a reply gives, and whether a reply hedges by listing several answers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from keepgain.cases.case import plain
from keepgain.cases.final import final_answers, undecorated
from keepgain.graders.fields import REMARKS, calls_in, json_values

_CHOICE = re.compile(r"\(([A-Za-z])\)|\[([A-Za-z])\]|([A-Za-z])[.)]?")
_NAMED_CHOICE = re.compile(r"\(([A-Za-z])\)|^([A-Z])[.):,](?!\w)|\b(?i:option|choice) ([A-Z])\b")
_JOINT = re.compile(r"(?:\W|\d+[.)]|\b(?:or|and|maybe|perhaps|possibly|else|either)\b)*")
_DENIAL = re.compile(r"(?:\bnot|n't|\bnor|\bneither|\bthan) (?:an? |the )?\W?$")
_RIVALS = 2_000
_LIST = 5
"""So many of the other answers in one reply are a list of guesses."""


def choice(text: str) -> str | None:
    """The letter of a text that is one choice and no more: `(B)`, `B)` or `b`."""
    match = _CHOICE.fullmatch(text)
    return next(filter(None, match.groups())).upper() if match else None


def _as_words(values: Iterable[str]) -> re.Pattern[str]:
    """Finds any of the values, the longest first, and not within a word or a number."""
    listed = "|".join(map(re.escape, sorted(values, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![a-z0-9_])(?<!\d[.,])(?:{listed})(?![a-z0-9_]|[.,]\d)")


class LabelReader:
    def __init__(self, labels: Sequence[str]) -> None:
        self._spelling = {plain(undecorated(label)): label for label in labels} | {plain(each): each for each in labels}
        self._letters = {letter: label for label in labels if (letter := choice(label))}
        self._words = _as_words(key for key, label in self._spelling.items() if not choice(label))

    def whole(self, reply: str) -> str | None:
        """The label as an app would read it: bare, decorated, in JSON, or as the tool that the reply calls."""
        if label := self._exactly(reply):
            return label
        if len(calls := calls_in(reply)) == 1 and (label := self._exactly(calls[0].name)):
            return label
        found = next(json_values(reply), None)
        if not isinstance(found, dict):
            return None
        if "label" in found:
            return self._exactly(str(found["label"]))
        fields = found["arguments"] if calls and isinstance(found.get("arguments"), dict) else found
        named = {self._exactly(str(value)) for name, value in fields.items() if name not in REMARKS} - {None}
        return named.pop() if len(named) == 1 else None

    def final(self, reply: str, pattern: str = "") -> str | None:
        """The label that a reply ends in, after any reasoning."""
        if not pattern and (label := self.whole(reply)):
            return label
        for text in self._candidates(reply, pattern):
            named = {label} if (label := self._exactly(text)) else self._named(text)
            if named:
                return named.pop() if len(named) == 1 else None
        return None

    def _candidates(self, reply: str, pattern: str) -> Iterator[str]:
        yield from final_answers(reply, pattern)
        lines = [line for line in reply.splitlines() if line.strip()]
        if pattern or not lines:
            return
        opening, *rest = re.split(r"[.,:!]\s+|\n+", reply.strip(), maxsplit=2)
        if self._exactly(opening) and not any(map(self._exactly, [*rest[:1], lines[-1]])):
            yield opening  # the answer first, and then its reasons
        if not (len(lines) > 1 and self._exactly(lines[-2].lstrip("-*• "))):  # the last of a list is no conclusion
            yield re.split(r"(?<=[.!])\s+(?=[A-Z])", lines[-1])[-1]

    def _exactly(self, text: str) -> str | None:
        bare = undecorated(text)
        return (
            self._spelling.get(plain(text)) or self._spelling.get(plain(bare)) or self._letters.get(choice(bare) or "")
        )

    def _named(self, text: str) -> set[str]:
        """The labels that a sentence names and does not deny."""
        folded, bare = plain(text), text.replace("*", "")
        words = (m for m in self._words.finditer(folded) if not _DENIAL.search(folded[: m.start()][-12:]))
        choices = (m for m in _NAMED_CHOICE.finditer(bare) if not _DENIAL.search(bare[: m.start()][-12:]))
        letters = {next(filter(None, match.groups())).upper() for match in choices}
        return {self._letters[each] for each in letters & self._letters.keys()} or {self._spelling[m[0]] for m in words}


class Rivals:
    """The expected answers of all cases. A reply that lists them would contain the right one for any input."""

    def __init__(self, expected: Iterable[str]) -> None:
        times = Counter(map(plain, expected))
        self._count = len(times)
        self.are_labels = 1 < len(times) <= times.total() / 3
        self._words = _as_words(value for value, _ in times.most_common(_RIVALS) if 0 < len(value) < 80)

    def hedges(self, wanted: str, reply: str, question: str) -> bool:
        """Whether the reply offers `wanted` as one guess among others, and settles on none."""
        wanted = plain(wanted)
        if any({m[0] for m in self._words.finditer(plain(text))} == {wanted} for text in final_answers(reply)):
            return False
        text = plain(reply)
        found = [m for m in self._words.finditer(text) if not _DENIAL.search(text[max(m.start() - 12, 0) : m.start()])]
        if len(self._listed_with(wanted, found, text)) >= (1 if self.are_labels else _LIST):
            return True
        others = {match[0] for match in found if not match[0][0].isdigit()} - {wanted}
        if self.are_labels:
            return len(others) >= max(2, min(_LIST, self._count - 1))
        return len(others - set(self._words.findall(plain(question)))) >= 2 * _LIST

    @staticmethod
    def _listed_with(wanted: str, found: list[re.Match[str]], text: str) -> set[str]:
        """The other answers that stand in one list with `wanted`: nothing but commas or "or" lies between them."""
        lists = [{match[0]} for match in found[:1]]
        for before, match in pairwise(found):
            between = text[before.end() : match.start()]
            if len(between) > 24 or not _JOINT.fullmatch(between) or re.search(r"[=+*^]", between.replace("**", "")):
                lists.append(set())
            lists[-1].add(match[0])
        return {value for each in lists if wanted in each for value in each} - {wanted}
