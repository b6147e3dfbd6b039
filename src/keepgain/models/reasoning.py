"""Tells a model's answer from the reasoning that its server left in the same text."""

import re

from keepgain.models.schema import json_spans

_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")}
_TAGS |= {
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _TAGS))})", re.IGNORECASE)
_CLOSERS = {opener.lower(): closer for opener, closer in _TAGS.items()}
# The chat templates of these open the block in the prompt, so that the reply holds only its end.
_LONE_CLOSER = re.compile(r"</(?:\w+:)?think>|\[/THINK\]")
_SENTENCE_GOES_ON = re.compile(r"[.,;:)]| +[a-z]\S* +\S| +[a-z]+[.:]")
_LATER_BLOCK = re.compile(
    "|".join(rf"^{re.escape(opener)}.*?(?:{re.escape(closer)}\s*|\Z)" for opener, closer in _TAGS.items()),
    re.MULTILINE | re.DOTALL,
)
_EDIT_BLOCK = r"^<{5,9} ?SEARCH.*?^>{5,9} ?REPLACE"
_FENCED_CODE = r"(?:^[ \t]*|: )(`{3,}|~{3,}).*?\1"
_INLINE_CODE = r"(?<!`)(`+)[^`\n]+\2(?!`)"
_VERBATIM = re.compile(f"{_EDIT_BLOCK}|{_FENCED_CODE}|{_INLINE_CODE}", re.MULTILINE | re.DOTALL)

# OpenAI's harmony format, with its markers and with those stripped.
_CHANNELS = re.compile(r"\s*(?:(?:<\|start\|>assistant)?<\|channel\|>|analysis(?=.*assistantfinal))", re.DOTALL)
_FINAL_CHANNEL = re.compile(
    r"(?:<\|channel\|>final.*?<\|message\|>|assistantfinal)(.*?)(?:<\|return\|>|<\|end\|>|\Z)", re.DOTALL
)

MARKERS = {*_TAGS, *_TAGS.values(), "<|channel>", "<|start|>", "<|channel|>", "<|message|>", "<|end|>"}
"""Special tokens that must be kept in decoded text, for `without_reasoning` to see."""


def without_reasoning(text: str) -> str:
    """The answer in `text`; empty if it is all reasoning. A text with no reasoning comes back as it is.

    A tag in quotes, code, a JSON object or an edit block, or one that a sentence merely names, is part of the answer.
    """
    if _CHANNELS.match(text):
        final = _FINAL_CHANNEL.search(text)
        return final[1].strip() if final else ""
    answer = text if _OPENING.match(text) else _after_lone_closer(text)
    while opening := _OPENING.match(answer):
        answer = _after_block(answer[opening.end() :], _CLOSERS[opening[1].lower()])
    return _without_later_blocks(answer)


def _after_block(text: str, closer: str) -> str:
    """What follows a block that has just been opened. Reasoning may itself mention the closing tag."""
    ends = [end for end in re.finditer(re.escape(closer), text, re.IGNORECASE) if not _quoted(end)]
    if len(ends) > 1 and text.startswith("\n"):
        # A block that opens on a line of its own closes on one, as a rule.
        prose = _prose(text)
        ends = [end for end in ends if prose.startswith(f"\n{end[0]}", end.start() - 1)] or ends
    return text[ends[0].end() :].lstrip() if ends else ""


def _after_lone_closer(text: str) -> str:
    prose = _prose(text) if _LONE_CLOSER.search(text) else ""
    for end in _LONE_CLOSER.finditer(prose):
        earlier_lines, _, line = prose[: end.start()].rpartition("\n")
        opener = end[0].replace("/", "")
        closes_a_pair = opener in line or f"\n{opener}" in earlier_lines
        in_a_sentence = line.endswith(" ") and _SENTENCE_GOES_ON.match(text, end.end())
        if not (_quoted(end) or closes_a_pair or in_a_sentence):
            return text[end.end() :].lstrip()
    return text


def _without_later_blocks(text: str) -> str:
    blocks = list(_LATER_BLOCK.finditer(_prose(text))) if _LATER_BLOCK.search(text) else []
    for block in reversed(blocks):
        text = text[: block.start()] + text[block.end() :]
    return text.strip() if blocks else text


def _quoted(tag: re.Match[str]) -> bool:
    before, after = tag.string[tag.start() - 1 : tag.start()], tag.string[tag.end() : tag.end() + 1]
    return before == after and before in ("`", '"', "'")


def _prose(text: str) -> str:
    """The text with its JSON objects, edit blocks and code struck out, letter for letter."""
    for start, end in json_spans(text):
        text = text[:start] + "_" * (end - start) + text[end:]
    return _VERBATIM.sub(lambda found: "_" * len(found[0]), text)
