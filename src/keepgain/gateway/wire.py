"""What the three APIs share, as the gateway sees them: their names, their errors and the text of their messages."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from keepgain.store.files import Json, at

Api = Literal["chat", "responses", "anthropic", "embeddings"]
Event = tuple[str, Json]
"""One server-sent event: its name, which Chat Completions leaves empty, and its data."""

NAMES = {"chat": "Chat Completions", "responses": "Responses", "anthropic": "Messages", "embeddings": "embeddings"}
JSON_MODE = "Reply with one JSON object, and nothing else."
"""Stands in for JSON mode where the model has none."""
NOT_ASKED = (
    *("stream", "stream_options", "user", "metadata", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention"),
)
"""Fields that change nothing in an answer."""
_ERROR_TYPES = {401: "authentication_error", 402: "billing_error", 403: "permission_error", 404: "not_found_error"}


class Unsupported(Exception):
    """The gateway cannot pass a call on faithfully, or cannot count it. The text completes "the program uses"."""


def error_body(api: Api, status: int, message: str) -> Json:
    """An error as the API's client libraries expect it."""
    kind = _ERROR_TYPES.get(status, "invalid_request_error")
    if api == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def untranslatable(what: str) -> Unsupported:
    return Unsupported(f"{what}, which the API of the study's model does not have")


def require_only(body: Json, known: Collection[str]) -> None:
    """Refuse to translate a request that sets a field besides the `known` ones."""
    for name, value in body.items():
        if value and name not in known and name not in NOT_ASKED and (name, value) != ("n", 1):
            raise untranslatable(f"`{name}`")


def present(**fields: object) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def parts_of(content: Any) -> list[Json]:
    """A message's content as a list of parts."""
    return [{"type": "text", "text": content}] if isinstance(content, str) and content else list(content or ())


def text_of(content: Any) -> str:
    """A message's content, which must be text alone."""
    parts = parts_of(content)
    for part in parts:
        if "text" not in part:
            raise untranslatable(f"a part of type `{part.get('type')}` in this place")
    return "\n".join(part["text"] for part in parts)


def plain_if_text(parts: list[Json]) -> str | list[Json]:
    """Content for Chat Completions. Some servers take text only as a string."""
    return text_of(parts) if all(part["type"] == "text" for part in parts) else parts


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    """A tool call in the form of Chat Completions."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def completion(reply: Json, message: Json, ending: str, read: int, written: int, cached: int = 0) -> Json:
    """A reply of Chat Completions, with the id and model of another API's `reply`."""
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {
        "id": reply.get("id", ""),
        "object": "chat.completion",
        "created": int(reply.get("created_at") or 0),
        "model": reply.get("model", ""),
        "choices": [{"index": 0, "message": {"role": "assistant"} | message, "finish_reason": ending}],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}},
    }


@dataclass(frozen=True)
class Said:
    role: str
    text: str


def conversation(body: Json) -> list[Said]:
    """The messages of a request in any of the APIs, for people and proposers to read."""
    turns = body.get("messages") or body.get("input") or []
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    system = _readable(body.get("system") or body.get("instructions"))
    said = [Said(_role(turn), _readable(turn)) for turn in turns if isinstance(turn, dict)]
    return [each for each in (Said("system", system), *said) if each.text]


def reply_text(reply: Json) -> str:
    """What a reply in any of the APIs says, tool calls included."""
    choices = reply.get("choices") or [{}]
    return _readable(choices[0].get("message") or reply.get("output") or reply.get("content"))


def is_cut_off(reply: Json) -> bool:
    """Whether a reply in any of the APIs ended at its cap on tokens."""
    choices = reply.get("choices") or [{}]
    reasons = {choices[0].get("finish_reason"), reply.get("stop_reason"), at(reply, "incomplete_details", "reason")}
    return bool(reasons & {"length", "max_tokens", "max_output_tokens"})


def _role(turn: Json) -> str:
    return str(turn.get("role") or ("tool" if "output" in turn else "assistant"))


def _readable(value: Any) -> str:
    if isinstance(value, list):
        return _lines(map(_readable, value))
    if not isinstance(value, dict):
        return value if isinstance(value, str) else ""
    call, kind = value.get("function") or value, str(value.get("type"))
    if kind in ("function", "function_call", "tool_use"):
        arguments = call.get("arguments") or json.dumps(call.get("input", {}), ensure_ascii=False)
        return f"{call.get('name')}({arguments})"
    if kind in ("reasoning", "thinking", "redacted_thinking"):
        return ""
    inner = _lines(_readable(value.get(name)) for name in ("text", "refusal", "content", "output", "tool_calls"))
    return inner or (f"[{kind}]" if any(word in kind for word in ("image", "file", "document")) else "")


def _lines(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))
