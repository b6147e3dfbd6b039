"""Chat Completions. A call between two other APIs is translated into this one, and then out of it."""

from collections.abc import Iterator, Sequence

from keepgain.gateway.wire import Event, present, untranslatable
from keepgain.store.files import Json, at

TRANSLATED = (
    *("model", "messages", "max_tokens", "max_completion_tokens", "temperature", "top_p", "stop", "seed", "store"),
    *("response_format", "tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "service_tier"),
)
"""The fields of a request that another API can carry, or can do without."""


def request_to_chat(body: Json) -> Json:
    return body


def request_from_chat(body: Json) -> Json:
    return body


def reply_to_chat(reply: Json) -> Json:
    return reply


def reply_from_chat(reply: Json, request: Json) -> Json:
    return reply


def functions(body: Json) -> list[Json]:
    """A request's tools, each with its `name`, `parameters` and so on."""
    for tool in body.get("tools") or ():
        if tool["type"] != "function":
            raise untranslatable(f"a tool of type `{tool['type']}`")
    return [tool["function"] for tool in body.get("tools") or ()]


def stops(body: Json) -> list[str]:
    stop = body.get("stop") or []
    return [stop] if isinstance(stop, str) else list(stop)


def stopped(reply: Json, sequences: Sequence[str]) -> Json:
    """The reply up to its first stop sequence, for a model that takes none."""
    choice = reply["choices"][0]
    text = choice["message"].get("content") or ""
    ends = [text.index(sequence) for sequence in sequences if sequence in text]
    if not ends:
        return reply
    message = {"role": "assistant", "content": text[: min(ends)]}
    return reply | {"choices": [choice | {"message": message, "finish_reason": "stop"}]}


def events(reply: Json, request: Json) -> Iterator[Event]:
    """A whole reply as a stream."""
    head = {name: value for name, value in reply.items() if name not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"

    def chunk(index: int, delta: Json, ending: str | None = None, **more: object) -> Event:
        return "", head | {"choices": [{"index": index, "delta": delta, "finish_reason": ending, **more}]}

    for index, choice in enumerate(reply["choices"]):
        message = present(**choice["message"])
        calls = message.pop("tool_calls", None) or ()
        message.pop("role", None)
        yield chunk(index, {"role": "assistant", "content": "" if "content" in message else None})
        if message:
            yield chunk(index, message, logprobs=choice.get("logprobs"))
        for position, call in enumerate(calls):
            yield chunk(index, {"tool_calls": [call | {"index": position}]})
        yield chunk(index, {}, choice.get("finish_reason") or "stop")
    if at(request, "stream_options", "include_usage"):
        yield "", head | {"choices": [], "usage": reply.get("usage")}
