"""A conversation in a cell, in the shapes of OpenAI's, Anthropic's and ShareGPT's files."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from keepgain.cases.case import Case, ToolCall, Turn
from keepgain.store.files import Json

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
ANSWER_COLUMN = "assistant"
"""The column that a chat file gains: the assistant's last turn, which is taken out of the conversation."""
_OPENING = re.compile(r"""\[\s*\{\s*["']""")


def turns_in(cell: str) -> tuple[Turn, ...]:
    """The turns of a list of chat messages; none if the cell is anything else.

    Raises `ValueError` for a message that is not text, such as an image.
    """
    if not _OPENING.match(cell):
        return ()
    messages = _parsed(cell)
    if not _is_chat(messages):
        return ()
    return tuple(turn for message in messages for turn in _turns(message))


def up_to_the_answer(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
    """The turns without those of the assistant at the end, which would give the answer away."""
    while turns and turns[-1].role == "assistant":
        turns = turns[:-1]
    return turns


def without_shared_system(cases: list[Case]) -> list[Case]:
    """A system message that opens every case is the prompt, and the version under test takes its place."""
    first = cases[0].turns[:1]
    if not first or first[0].role != "system" or any(case.turns[:1] != first for case in cases):
        return cases
    return [replace(case, turns=case.turns[1:]) for case in cases]


def split_answers(records: Sequence[Json]) -> str | None:
    """Move the last answer of each record's conversation to `ANSWER_COLUMN`, if most conversations end in one.

    Gives the system message that they all share, which is taken out too, or "". None: it is no chat file.
    """
    name = next((name for name, value in records[0].items() if _is_chat(value)), None) if records else None
    chats = [record for record in records if _is_chat(record.get(name or ""))]
    if name is None or 2 * sum(_role(chat[name][-1]) == "assistant" for chat in chats) <= len(records):
        return None
    systems = {_system(chat, chat[name][0]) for chat in chats}
    shared = systems.pop() if len(systems) == 1 else ""
    for chat in chats:
        messages, own = chat[name], chat.get("system")
        if _role(messages[-1]) == "assistant":
            answer = _turns(messages.pop())[-1]
            chat[ANSWER_COLUMN] = calls_text(answer.calls) if answer.calls else answer.content
        if shared and not own:
            del messages[:1]
        elif own and not shared:
            messages.insert(0, {"role": "system", "content": own})
    if all(len(chat[name]) <= 1 and all(_role(each) == "user" for each in chat[name]) for chat in chats):
        for chat in chats:
            chat[name] = _turns(chat[name][0])[-1].content if chat[name] else ""
    return shared


def _is_chat(value: object) -> TypeGuard[list[Json]]:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) and _role(each) for each in value)


def _system(record: Json, first: Json) -> str:
    """A conversation's system message, which Anthropic's form has beside the messages."""
    return _text(record.get("system")) or (_turns(first)[-1].content if _role(first) == "system" else "")


def _parsed(cell: str) -> object:
    for parse in (json.loads, ast.literal_eval):  # pandas saves a list as Python writes it
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _role(message: Json) -> str:
    if not {"content", "value", "tool_calls", "function_call"} & message.keys():
        return ""
    return _ROLES.get(str(message.get("role", message.get("from"))).lower(), "")


def _turns(message: Json) -> list[Turn]:
    """One turn, after a turn for each tool result that Anthropic's form puts inside the message."""
    content = message.get("content", message.get("value"))
    blocks = [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []
    results = [
        Turn("tool", _text(block.get("content")), call_id=str(block.get("tool_use_id", "")))
        for block in blocks
        if block.get("type") == "tool_result"
    ]
    listed = message.get("tool_calls") or [message.get("function_call")]
    listed = [*(listed if isinstance(listed, list) else []), *(b for b in blocks if b.get("type") == "tool_use")]
    calls = tuple(call for each in listed if (call := tool_call(each)))
    turn = Turn(_role(message), _text(content), calls, str(message.get("tool_call_id") or ""))
    return results if results and not turn.content else [*results, turn]


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_block_text, content)))
    return content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)


def _block_text(block: object) -> str:
    if not isinstance(block, dict):
        return _text(block)
    if "text" not in block and block.get("type") not in ("tool_use", "tool_result", "thinking"):
        raise ValueError(f"has a message with a part of type {block.get('type')!r}, and only text is sent. Remove it")
    return _text(block.get("text"))


def tool_call(value: object) -> ToolCall | None:
    """A call as any of the APIs writes it; None if `value` is no call."""
    if not isinstance(value, dict):
        return None
    call = value["function"] if isinstance(value.get("function"), dict) else value
    if not isinstance(name := call.get("name"), str):
        return None
    arguments = next((call[key] for key in ("arguments", "input", "args", "parameters") if key in call), None) or {}
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(name, written, str(value.get("call_id") or value.get("id") or ""))


def calls_text(calls: Sequence[ToolCall]) -> str:
    """Tool calls as an answer: `{"name": …, "arguments": {…}}`, or a list of those if there are several."""
    written = []
    for call in calls:
        try:
            arguments = json.loads(call.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = call.arguments
        written.append({"name": call.name, "arguments": arguments})
    return json.dumps(written[0] if len(written) == 1 else written, ensure_ascii=False)
