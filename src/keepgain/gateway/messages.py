"""Anthropic's Messages API: to and from Chat Completions, and as a stream."""

import json
from collections.abc import Iterator
from contextlib import suppress

from keepgain.gateway import chat
from keepgain.gateway.wire import (
    JSON_MODE,
    Event,
    completion,
    parts_of,
    plain_if_text,
    present,
    reply_text,
    require_only,
    text_of,
    tool_call,
    untranslatable,
)
from keepgain.store.files import Json, at

_TRANSLATED = (
    *("model", "messages", "system", "max_tokens", "temperature", "top_p", "stop_sequences", "tools", "tool_choice"),
    *("output_config", "thinking", "cache_control", "service_tier"),
)
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_ENDINGS = {"end_turn": "stop", "max_tokens": "length", "tool_use": "tool_calls", "refusal": "content_filter"}
_THOUGHTS = ("thinking", "redacted_thinking")


def request_to_chat(body: Json) -> Json:
    require_only(body, _TRANSLATED)
    if body["messages"][-1]["role"] == "assistant":
        raise untranslatable("a reply that is begun for the model")
    messages = [{"role": "system", "content": text_of(body["system"])}] if body.get("system") else []
    messages += [each for message in body["messages"] for each in _message_to_chat(message)]
    choice, schema = body.get("tool_choice") or {}, at(body, "output_config", "format", "schema")
    named = {"type": "function", "function": {"name": choice["name"]}} if "name" in choice else None
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    return present(
        messages=messages,
        max_tokens=body.get("max_tokens"),
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        stop=body.get("stop_sequences") or None,
        tools=[_tool_to_chat(tool) for tool in body.get("tools") or ()] or None,
        tool_choice=named or _CHOICES.get(choice.get("type", "")),
        parallel_tool_calls=False if choice.get("disable_parallel_tool_use") else None,
        response_format=form if schema else None,
    )


def _tool_to_chat(tool: Json) -> Json:
    if "input_schema" not in tool:
        raise untranslatable(f"a tool of type `{tool.get('type')}`")
    function = present(name=tool["name"], description=tool.get("description"), parameters=tool["input_schema"])
    return {"type": "function", "function": function}


def _message_to_chat(message: Json) -> Iterator[Json]:
    parts, calls = [], []
    for block in parts_of(message["content"]):
        if block["type"] == "text":
            parts.append({"type": "text", "text": block["text"]})
        elif block["type"] == "image":
            source = block["source"]
            url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
            parts.append({"type": "image_url", "image_url": {"url": url}})
        elif block["type"] == "tool_use":
            calls.append(_call_to_chat(block))
        elif block["type"] == "tool_result":
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text_of(block.get("content"))}
        elif block["type"] not in _THOUGHTS:
            raise untranslatable(f"a block of type `{block['type']}`")
    if parts or calls:
        yield {"role": message["role"], "content": plain_if_text(parts) or None} | present(tool_calls=calls or None)


def _call_to_chat(block: Json) -> Json:
    return tool_call(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False))


def request_from_chat(body: Json) -> Json:
    """`temperature` and `top_p` are left out, as the version of this API that keepgain speaks has neither."""
    require_only(body, chat.TRANSLATED)
    system, messages = [], list[Json]()
    for message in body["messages"]:
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] in ("system", "developer"):
            system.append(text_of(message["content"]))
        elif messages and messages[-1]["role"] == role:  # the results of parallel tool calls must share a message
            messages[-1]["content"] += _blocks(message)
        else:
            messages.append({"role": role, "content": _blocks(message)})
    form = body.get("response_format") or {}
    schema = at(form, "json_schema", "schema")
    system += [JSON_MODE] if form.get("type") == "json_object" else []
    if not messages:  # this API needs a user message
        system, messages = [], [{"role": "user", "content": "\n\n".join(system)}]
    tools = [
        present(
            name=tool["name"],
            description=tool.get("description"),
            input_schema=tool.get("parameters") or {"type": "object"},
            strict=tool.get("strict") or None,
        )
        for tool in chat.functions(body)
    ]
    return present(
        system="\n\n".join(system) or None,
        messages=messages,
        stop_sequences=chat.stops(body) or None,
        tools=tools or None,
        tool_choice=_choice_from_chat(body) if tools else None,
        output_config={"format": {"type": "json_schema", "schema": schema}} if schema else None,
    )


def _choice_from_chat(body: Json) -> Json:
    choice = body.get("tool_choice") or "auto"
    if isinstance(choice, dict):
        translated: Json = {"type": "tool", "name": choice["function"]["name"]}
    else:
        translated = {"type": {theirs: ours for ours, theirs in _CHOICES.items()}[choice]}
    one_at_a_time = body.get("parallel_tool_calls") is False and choice != "none"
    return translated | ({"disable_parallel_tool_use": True} if one_at_a_time else {})


def _blocks(message: Json) -> list[Json]:
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text_of(message["content"])}]
    return [*map(_block, parts_of(message.get("content"))), *map(_tool_use, message.get("tool_calls") or ())]


def _block(part: Json) -> Json:
    if part["type"] != "image_url":
        return {"type": "text", "text": text_of([part])}
    url = part["image_url"]["url"]
    kind, inline, data = url.removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": kind, "data": data} if inline else {"type": "url", "url": url}
    return {"type": "image", "source": source}


def _tool_use(call: Json) -> Json:
    arguments = {}
    with suppress(ValueError):  # they were cut off, and this API can give only an object
        arguments = json.loads(call["function"]["arguments"])
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}


def reply_to_chat(reply: Json) -> Json:
    text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
    calls = [_call_to_chat(block) for block in reply["content"] if block["type"] == "tool_use"]
    message = {"content": text or (None if calls else "")} | present(tool_calls=calls or None)
    reason, usage = reply["stop_reason"], reply.get("usage") or {}
    ending = _ENDINGS.get(reason, "stop" if reason == "stop_sequence" else "length")
    cached = usage.get("cache_read_input_tokens") or 0
    read = usage.get("input_tokens", 0) + cached + (usage.get("cache_creation_input_tokens") or 0)
    return completion(reply, message, ending, read, usage.get("output_tokens", 0), cached)


def reply_from_chat(reply: Json, request: Json) -> Json:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message = choice["message"]
    text, calls = reply_text({"content": message | {"tool_calls": None}}), message.get("tool_calls") or ()
    ending = {theirs: ours for ours, theirs in _ENDINGS.items()}.get(choice.get("finish_reason"), "end_turn")
    if ending == "end_turn" and (calls or message.get("refusal")):
        ending = "tool_use" if calls else "refusal"
    return {
        "id": reply.get("id", ""),
        "type": "message",
        "role": "assistant",
        "model": reply.get("model", ""),
        "content": [*([{"type": "text", "text": text}] if text or not calls else []), *map(_tool_use, calls)],
        "stop_reason": ending,
        "stop_sequence": None,
        "usage": {"input_tokens": usage.get("prompt_tokens", 0), "output_tokens": usage.get("completion_tokens", 0)},
    }


def events(reply: Json, request: Json) -> Iterator[Event]:
    """A whole reply as a stream."""

    def event(kind: str, **fields: object) -> Event:
        return kind, {"type": kind, **fields}

    usage = reply.get("usage") or {}
    begun: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage | {"output_tokens": 0}}
    yield event("message_start", message=reply | begun)
    for index, block in enumerate(reply["content"]):
        empty, deltas = _in_pieces(block)
        yield event("content_block_start", index=index, content_block=block | empty)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    ending = {name: reply.get(name) for name in ("stop_reason", "stop_sequence", "stop_details")}
    yield event("message_delta", delta=ending, usage=usage)
    yield event("message_stop")


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields with which a block starts empty, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "tool_use":
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    if block["type"] == "thinking":
        deltas = [{"type": f"{name}_delta", name: block.get(name, "")} for name in ("thinking", "signature")]
        return {"thinking": "", "signature": ""}, deltas
    return {}, []
