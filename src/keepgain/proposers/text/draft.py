"""The editable texts in a proposer's copy: whole files, or the strings that the study's `prompt` names."""

import re
from collections.abc import Mapping
from pathlib import Path

from keepgain.measures.cases.texts import Texts
from keepgain.prompts.document import Invalid
from keepgain.prompts.template import Template, name_of
from keepgain.proposers.base import ProposerFailed
from keepgain.proposers.text.file import TextFile

_CLOSING_CHARS = 300
"""What may follow the case in a template and still belong to it, as `Answer:` or a last reminder does."""


class Draft:
    def __init__(self, texts: Texts, workdir: Path, commit: str) -> None:
        self._workdir = workdir
        self._prompts = texts.prompts if texts.has_prompts else None
        self._files = {} if self._prompts else {path: TextFile.open(workdir / path) for path in texts.of(commit)}
        self.texts = {path: file.text for path, file in self._files.items()}
        """By name, with plain line ends."""
        if self._prompts:
            try:
                self.texts = self._prompts.texts(self._read)
            except Invalid as error:
                raise ProposerFailed(f"The prompt of the best cannot be read: {error}.") from None

    def template(self, name: str) -> Template:
        return self._prompts.template(name) if self._prompts else Template()

    def placeholders(self, name: str) -> list[str]:
        return list(dict.fromkeys(self.template(name).placeholders(self.texts[name]))) if self._prompts else []

    def problem(self, texts: Mapping[str, str]) -> str | None:
        """Why the app could not use these texts."""
        for name, text in texts.items() if self._prompts else ():
            if self._prompts and (problem := self._prompts.problem_of(name, text)):
                return f"{name} {problem}."
        return None

    def is_literal(self, name: str, passage: str) -> bool:
        """Whether a passage would be sent as it stands, with nothing in it taken for a placeholder."""
        holds_one = set(self.placeholders(name)) & set(self.template(name).placeholders(passage))
        return not holds_one and not self.problem({name: f"{self.texts[name]}\n{passage}"})

    def split(self, name: str, text: str, *, holds_case: bool = False) -> tuple[str, str]:
        """A text's instructions, and the end in which it presents the case. Additions go between the two."""
        marks = [each for each in self.placeholders(name) if not name_of(each).isupper() and each in text]
        if not marks:
            return text, ""
        places = sorted(found.start() for mark in marks for found in re.finditer(re.escape(mark), text))
        if len(text) - places[-1] > _CLOSING_CHARS and not holds_case:
            return text, ""
        start = passage_start(text, places.pop())
        while places and (places[-1] >= start or "\n\n" not in text[places[-1] : start].rstrip()):
            start = passage_start(text, places.pop())
        return text[:start], text[start:]

    def write(self, texts: Mapping[str, str]) -> None:
        if not self._prompts:
            for path in (path for path, text in texts.items() if text != self.texts[path]):
                self._files[path].write(texts[path])
            return
        try:
            changed = self._prompts.edited(self._read, texts)
        except Invalid as error:
            raise ProposerFailed(f"The edit cannot be saved: {error}.") from None
        for path, data in changed.items():
            (self._workdir / path).write_bytes(data)

    def _read(self, path: str) -> bytes:
        return (self._workdir / path).read_bytes()


def passage_start(text: str, at: int) -> int:
    """Where the passage that presents what stands `at` begins: its line, and the short headings or tags above it."""
    start = text.rfind("\n", 0, at) + 1
    while start:
        above = text.rfind("\n", 0, start - 1) + 1
        line = text[above:start].strip()
        if not (above and 0 < len(line) <= 40 and re.search(r"^[#<`\"{-]|[:>]$", line) and not line.startswith("- ")):
            break
        start = above
    return start
