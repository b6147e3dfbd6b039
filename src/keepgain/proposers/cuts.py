"""Shortens a prompt with no model: it cuts half of the passages, then quarters, and so on down to single ones."""

import re
from collections.abc import Iterator

from keepgain.measures.cases.measure import CaseMeasure
from keepgain.prompts.find import is_source_file
from keepgain.proposers.base import Exhausted, Proposal, Task
from keepgain.proposers.text.draft import Draft
from keepgain.store.files import sha256
from keepgain.wording import abridge, plural

_LEAST_SHARE = 0.02
_PLACEHOLDER = re.compile(r"\{+\s*[\w .-]+\s*\}+")
_BREAKS = (r"(?<=\n\n)(?=\S)", r"(?<=\n)(?=\S)", r"(?<=[.!?] )(?=[A-Z])")
"""Between paragraphs, lines and sentences."""


class Cuts:
    repairs = False

    def __init__(self, measure: CaseMeasure) -> None:
        self._measure = measure

    def describe(self) -> str:
        return "cuts passages from the prompt, with no model"

    def propose(self, task: Task) -> Proposal:
        draft = Draft(self._measure.texts, task.workdir, task.state.best)
        are_prompts = self._measure.texts.has_prompts or len(draft.texts) == 1
        names = [name for name in draft.texts if are_prompts and not is_source_file(name)]
        # A cut that holds all of a dropped one would lose at least as much.
        earlier_cuts = [each for each in task.state.experiments if "cut" in each.data and each.n != task.n]
        dropped = [set(each.data["cut"]) for each in earlier_cuts if each.verdict != "keep"]
        for name in sorted(names, key=lambda name: -len(draft.texts[name])):
            for kept, cut in cuts(draft.texts[name]):
                marks = {sha256(line)[:8] for passage in cut for line in _sentences(passage)}
                if not any(earlier <= marks for earlier in dropped) and not draft.problem({name: kept}):
                    draft.write({name: kept})
                    start = abridge(" ".join(cut[0].split()), 60, head=1.0)
                    return Proposal(f'Cut {plural(len(cut), "passage")}, from "{start}"', {"cut": sorted(marks)})
        raise Exhausted("every passage that could be cut has been tried")


def cuts(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each shorter text with the passages that it lacks, the boldest first. The opening and placeholders stay."""
    ending = "\n" if text.endswith("\n") else ""
    for pattern in _BREAKS:
        passages = re.split(pattern, text)
        free = [at for at in range(1, len(passages)) if not _PLACEHOLDER.search(passages[at])]
        size = -(-len(free) // 2)
        while size:
            for end in range(len(free), 0, -size):
                chosen = free[max(end - size, 0) : end]
                cut = [passages[at] for at in chosen]
                if sum(map(len, cut)) >= _LEAST_SHARE * len(text):
                    kept = "".join(passage for at, passage in enumerate(passages) if at not in chosen)
                    yield kept.rstrip() + ending, cut
            size = -(-size // 2) if size > 1 else 0


def _sentences(passage: str) -> list[str]:
    return [part.strip() for part in re.split("|".join(_BREAKS), passage) if part.strip()]
