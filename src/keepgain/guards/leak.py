"""Refuses a candidate that quotes an unseen case, since it would be tested on what it has memorised."""

from collections.abc import Iterable, Sequence

from keepgain.cases.case import Case, bare_words
from keepgain.encoding import decode
from keepgain.guards.base import Candidate, Guard
from keepgain.workspace.git import ABSENT, SUBMODULE

_WINDOW = 10
"""So many words in a row, taken from a longer input, are a quotation."""
_DISTINCT = 5
"""An input of fewer words may turn up by chance, so it counts only beside its answer."""
REASON = "it quotes a validation or held-out case. Use only development cases as examples"


def leak_guard(unseen: Sequence[Case], development: Sequence[Case]) -> Guard:
    def guard(candidate: Candidate) -> str | None:
        before, after = [], []
        for change in candidate.changes:
            if change.old_mode not in (ABSENT, SUBMODULE):
                before.append(decode(candidate.repo.read(candidate.base, change.path)).text)
            if change.new_mode not in (ABSENT, SUBMODULE):
                after.append(decode(candidate.repo.read(candidate.commit, change.path)).text)
        known = [*before, *(f"{case.input} {case.expected}" for case in development)]
        return REASON if leaks("\n".join(after), unseen, known) else None

    return guard


def leaks(text: str, unseen: Sequence[Case], known: Iterable[str]) -> bool:
    """Whether `text` holds words of an unseen case that none of the `known` texts could have supplied."""
    padded = f" {bare_words(_unescaped(text))} "
    tokens = padded.split()
    windows = set(zip(*(tokens[start:] for start in range(_WINDOW)), strict=False))
    supplied = " | ".join(f" {bare_words(_unescaped(source))} " for source in known)
    for case, said in [(each, words) for each in unseen for words in {each.input, each.wording}]:
        wanted = bare_words(_unescaped(said)).split()
        if len(wanted) > _WINDOW:
            spans = zip(*(wanted[start:] for start in range(_WINDOW)), strict=False)
            found = [f" {' '.join(span)} " for span in spans if span in windows]
        else:
            quote = f" {' '.join(wanted)} "
            telling = quote in padded and (len(wanted) >= _DISTINCT or _beside(padded, quote, case.expected))
            found = [quote] if telling else []
        if any(quote not in supplied for quote in found):
            return True
    return False


def _beside(padded: str, quote: str, expected: str) -> bool:
    answer = f" {bare_words(expected)} "
    if quote in answer:  # naming the label quotes nothing
        return False
    pieces = padded.split(quote)
    reach = len(answer) + 24
    return any(answer in f" {after[:reach]}" for after in pieces[1:])


def _unescaped(text: str) -> str:
    """The text with spaces for the line breaks that JSON or code spells out."""
    return text.replace("\\n", " ").replace("\\t", " ").replace("\\r", " ")
