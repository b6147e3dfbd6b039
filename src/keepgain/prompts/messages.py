"""Finds the chat messages among a file's values, and the call that sends them."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from keepgain.prompts.document import Document, Piece, String, strings_in
from keepgain.prompts.python_file import Expression
from keepgain.prompts.row import Row, Unfilled

_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user", "tool": "tool"}
_ROLES |= dict.fromkeys(("assistant", "ai", "model"), "assistant")
_SYSTEM_KEYS = ("system", "instructions", "system_prompt", "system_message", "system_instruction", "system_template")
_USER_KEYS = ("input", "prompt", "contents", "user_prompt", "user_message", "user_template")
_USER_KEYS_OF_DATA = ("user", "human", "template")
"""In a call, `user` is an account's id."""


@dataclass(frozen=True)
class Message:
    role: str
    """`system`, `user`, `assistant` or `tool`. Empty for the place of earlier turns, as `*history` is."""
    content: Any = None
    more: dict[str, Any] = field(default_factory=dict)
    """Its other fields, such as `tool_calls`."""


@dataclass(frozen=True)
class Call:
    """A request as a file spells it."""

    messages: list[Message]
    arguments: dict[str, Any] = field(default_factory=dict)

    def without_sample(self) -> "Call":
        """A script may end its messages with a fixed one, to try the prompt on. The case takes the place of that."""
        *others, last = self.messages
        strings = strings_in(last.content)
        is_fixed = strings and not any(each.template.placeholders(each.text) for each in strings)
        if others and last.role == "user" and is_fixed and isinstance(last.content, Expression):
            with suppress(Unfilled):
                last.content.value(Row({}))
                return Call(others, self.arguments)
        return self

    @property
    def strings(self) -> list[String]:
        return strings_in([message.content for message in self.messages])


def messages_of(value: Any) -> list[Message]:
    """A value's chat messages; none if it is no list of them."""
    if not isinstance(value, list):
        return []
    messages = [_message(item) for item in value]
    found = [message for message in messages if message]
    return found if len(found) == len(messages) and any(message.role for message in found) else []


def calls_of(document: Document) -> list[Call]:
    """The requests that a file spells out: its calls and mappings, then its lists of messages."""
    calls = [Call(messages, arguments) for arguments in document.calls if (messages := _conversation(arguments))]
    calls += [Call(messages) for value in document.values.values() if (messages := messages_of(value))]
    return [call.without_sample() for call in calls]


def _conversation(arguments: dict[str, Any]) -> list[Message]:
    system = [Message("system", arguments[key]) for key in _SYSTEM_KEYS if _is_text(arguments.get(key))][:1]
    for key in ("messages", *_USER_KEYS, *_USER_KEYS_OF_DATA):
        value = arguments.get(key)
        if listed := messages_of(value):
            return system + listed
        if isinstance(value, String):
            if system and value.template.placeholders(value.text):
                return [*system, Message("user", value)]
        elif isinstance(value, Piece) and key not in _USER_KEYS_OF_DATA:
            return [*system, Message("") if key == "messages" else Message("user", value)]
    return system


def _is_text(value: Any) -> bool:
    blocks = isinstance(value, list) and all(isinstance(each, dict) and "text" in each for each in value)
    return isinstance(value, Piece) or (blocks and bool(value))


def _message(item: Any) -> Message | None:
    if isinstance(item, list) and len(item) == 2:  # LangChain's ("system", "…")
        item = {"role": item[0], "content": item[1]}
    if isinstance(item, dict) and len(item) == 1 and next(iter(item)) in _ROLES:  # - system: …
        item = dict(zip(("role", "content"), next(iter(item.items())), strict=True))
    if not isinstance(item, dict):
        return Message("") if isinstance(item, Piece) and not isinstance(item, String) else None
    try:
        role = item.get("role")
        role = str(role.value(Row({})) if isinstance(role, Piece) else role).lower()
    except Unfilled:
        return None
    if role == "placeholder":
        return Message("")
    more = {key: value for key, value in item.items() if key not in ("role", "content")}
    return Message(_ROLES[role], item.get("content"), more) if role in _ROLES else None
