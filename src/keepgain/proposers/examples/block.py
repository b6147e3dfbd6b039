"""Worked examples in a prompt: how they are written, found again and replaced."""

import json
from collections.abc import Mapping, Sequence

from keepgain.cases.case import Case

HEADING = "Examples:\n\n"


def written(case: Case, answer: str, *, label: bool, framed: bool = False) -> str:
    """A case as an example. A label is spelled as the model must reply, from which small models gain far more.

    A `framed` input is worded by the prompt's own template, whose last line may be the cue for the answer.
    """
    text, answer = (part.replace("\r\n", "\n").strip() for part in (case.input, answer))
    if label:
        return f"{text}\n{json.dumps({'label': answer}, ensure_ascii=False)}\n\n"
    if framed:
        return f"{text} {answer}\n\n" if text.endswith(":") else f"{text}\nOutput: {answer}\n\n"
    return f"Input: {text}\nOutput: {answer}\n\n"


class ExampleBlock:
    """The examples of a prompt that are known cases, in order, and the text around them."""

    def __init__(self, prompt: str, examples: Mapping[str, str], closing: str = "") -> None:
        """`closing` follows `prompt` and its examples: the part of a template that presents the case."""
        self._examples, self._closing = examples, closing
        self._ending = prompt[len(prompt.rstrip("\n")) :]
        # The last example is saved without the empty line that ends it.
        padded = prompt.rstrip("\n") + "\n\n"
        self._opens_the_text = not prompt.strip()
        start = padded.find(HEADING)
        places = {case: padded.find(f"\n\n{text}", start) + 2 for case, text in examples.items() if start >= 0}
        self.cases: list[str] = []
        end, rest = 0, []
        for at, _, case in sorted((at, -len(examples[case]), case) for case, at in places.items() if at > 1):
            if at >= end:
                self.cases.append(case)
                rest.append(padded[end:at])
                end = at + len(examples[case])
        rest.append(padded[end:])
        self._before, self._after = rest[0], "".join(rest[1:])
        others = self._before + self._after
        self.others = others.replace("{{", "{").count('\n{"label": ') + others.count("\nOutput: ")
        """How many more examples there are: the owner's, and those of earlier runs."""
        if not self.cases and not (start >= 0 and self.others):
            self._before += HEADING

    def prompt(self, cases: Sequence[str]) -> str:
        """The prompt with these examples in place of its own."""
        before = self._before if cases else self._before.removesuffix(HEADING)
        text = "".join([before, *(self._examples[case] for case in cases), self._after]).rstrip("\n")
        if self._closing:
            return (f"{text}\n\n" if text else "").lstrip("\n" if self._opens_the_text else "") + self._closing
        return text + self._ending
