"""OpenAI's Responses API: to and from Chat Completions, and as a stream."""

from collections.abc import Iterator

from keepgain.gateway import chat
from keepgain.gateway.wire import (
    Event,
    Unsupported,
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
    *("model", "input", "instructions", "max_output_tokens", "temperature", "top_p", "store", "text", "tools"),
    *("tool_choice", "parallel_tool_calls", "reasoning", "include", "truncation", "service_tier"),
)
_SHARED = ("temperature", "top_p", "parallel_tool_calls")
_FUNCTION = ("name", "description", "parameters", "strict")
_EMPTY: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class History:
    """The earlier replies of one run of a program, which its later requests may name instead of repeating."""

    def __init__(self) -> None:
        self._conversations: dict[str, list[Json]] = {}
        self._items: dict[str, Json] = {}

    def add(self, request: Json, reply: Json) -> None:
        output = reply.get("output") or []
        self._conversations[reply.get("id", "")] = [*_items(request), *output]
        self._items |= {item["id"]: item for item in output if "id" in item}

    def written_out(self, body: Json) -> Json:
        """The request with all that it refers to in its `input`; `body` itself if it refers to nothing."""
        previous, items = body.get("previous_response_id"), _items(body)
        named = [item["id"] for item in items if item.get("type") == "item_reference"]
        if not (previous or named):
            return body
        if (previous and previous not in self._conversations) or any(name not in self._items for name in named):
            raise Unsupported("a stored response from outside this case, whose cost cannot be known beforehand")
        items = [self._items[item["id"]] if item.get("type") == "item_reference" else item for item in items]
        return body | {"input": [*self._conversations.get(previous or "", []), *items], "previous_response_id": None}


def _items(body: Json) -> list[Json]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def request_to_chat(body: Json) -> Json:
    require_only(body, _TRANSLATED)
    messages: list[Json] = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    for item in _items(body):
        kind = item.get("type", "message")
        if kind == "message":
            content = plain_if_text([_part_to_chat(part) for part in parts_of(item["content"])])
            messages.append({"role": "system" if item["role"] == "developer" else item["role"], "content": content})
        elif kind == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            messages[-1].setdefault("tool_calls", []).append(_call_to_chat(item))
        elif kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": text_of(item["output"])})
        elif kind != "reasoning":
            raise untranslatable(f"an input of type `{kind}`")
    form, choice = at(body, "text", "format"), body.get("tool_choice")
    if form and form["type"] == "json_schema":
        form = {"type": "json_schema", "json_schema": {name: form[name] for name in form if name != "type"}}
    if isinstance(choice, dict):
        choice = _tool_to_chat(choice)
    return present(
        messages=messages,
        max_tokens=body.get("max_output_tokens"),
        response_format=form,
        tools=[_tool_to_chat(tool) for tool in body.get("tools") or ()] or None,
        tool_choice=choice,
        reasoning_effort=at(body, "reasoning", "effort"),
        **{name: body.get(name) for name in _SHARED},
    )


def _part_to_chat(part: Json) -> Json:
    if part["type"] == "input_image" and part.get("image_url"):
        return {"type": "image_url", "image_url": present(url=part["image_url"], detail=part.get("detail"))}
    return {"type": "text", "text": part.get("refusal") or text_of([part])}


def _tool_to_chat(tool: Json) -> Json:
    if tool["type"] != "function":
        raise untranslatable(f"a tool of type `{tool['type']}`")
    return {"type": "function", "function": present(**{name: tool.get(name) for name in _FUNCTION})}


def _call_to_chat(item: Json) -> Json:
    return tool_call(item["call_id"], item["name"], item["arguments"])


def request_from_chat(body: Json) -> Json:
    require_only(body, chat.TRANSLATED)
    items = []
    for message in body["messages"]:
        role, content = message["role"], message.get("content")
        if role == "tool":
            output = text_of(content)
            items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": output})
        elif role == "user" and isinstance(content, list):
            items.append({"role": role, "content": [_part_from_chat(part) for part in content]})
        elif content:
            items.append({"role": role, "content": text_of(content)})
        items += map(_call_from_chat, message.get("tool_calls") or ())
    form, choice = body.get("response_format"), body.get("tool_choice")
    if isinstance(choice, dict):
        choice = {"type": "function", "name": choice["function"]["name"]}
    # A tool is strict here unless it says otherwise, and in Chat Completions only if it says so.
    tools = [{"type": "function", "strict": False, "parameters": None} | tool for tool in chat.functions(body)]
    return present(
        input=items,
        store=False,
        text={"format": {"type": form["type"]} | form.get("json_schema", {})} if form else None,
        tools=tools or None,
        tool_choice=choice,
        reasoning={"effort": body["reasoning_effort"]} if body.get("reasoning_effort") else None,
        **{name: body.get(name) for name in _SHARED},
    )


def _part_from_chat(part: Json) -> Json:
    if part["type"] == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return {"type": "input_text", "text": text_of([part])}


def _call_from_chat(call: Json) -> Json:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    return {"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments}


def reply_to_chat(reply: Json) -> Json:
    output, usage = reply.get("output") or [], reply.get("usage") or {}
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    text = "".join(part.get("text", "") for part in parts)
    refusal = "".join(part.get("refusal", "") for part in parts)
    calls = [_call_to_chat(item) for item in output if item["type"] == "function_call"]
    message = {"content": text or (None if calls or refusal else "")}
    message |= present(tool_calls=calls or None, refusal=refusal or None)
    ending = "tool_calls" if calls else "stop"
    if reply["status"] == "incomplete":
        ending = "content_filter" if at(reply, "incomplete_details", "reason") == "content_filter" else "length"
    cached = at(usage, "input_tokens_details", "cached_tokens") or 0
    return completion(reply, message, ending, usage.get("input_tokens", 0), usage.get("output_tokens", 0), cached)


def reply_from_chat(reply: Json, request: Json) -> Json:
    choice, usage, name = reply["choices"][0], reply.get("usage") or {}, reply.get("id", "")
    message, why = choice["message"], _INCOMPLETE.get(choice.get("finish_reason"))
    status = "incomplete" if why else "completed"
    output = [
        _call_from_chat(call) | {"id": f"fc_{name}_{index}", "status": status}
        for index, call in enumerate(message.get("tool_calls") or ())
    ]
    part: Json = {"type": "output_text", "text": reply_text({"content": message.get("content")}), "annotations": []}
    if message.get("refusal"):
        part = {"type": "refusal", "refusal": message["refusal"]}
    if part.get("text") or not output:
        output.insert(
            0, {"type": "message", "id": f"msg_{name}", "role": "assistant", "status": status, "content": [part]}
        )
    read, written = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
    return {
        "id": name,
        "object": "response",
        "created_at": reply.get("created", 0),
        "model": reply.get("model", ""),
        "status": status,
        "error": None,
        "incomplete_details": {"reason": why} if why else None,
        "output": output,
        "tools": request.get("tools") or [],
        "tool_choice": request.get("tool_choice") or "auto",
        "parallel_tool_calls": request.get("parallel_tool_calls", True),
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": at(usage, "prompt_tokens_details", "cached_tokens") or 0},
            "output_tokens": written,
            "output_tokens_details": {
                "reasoning_tokens": at(usage, "completion_tokens_details", "reasoning_tokens") or 0
            },
            "total_tokens": read + written,
        },
    }


def events(reply: Json, request: Json) -> Iterator[Event]:
    """A whole reply as a stream."""
    for number, (kind, fields) in enumerate(_steps(reply)):
        yield f"response.{kind}", {"type": f"response.{kind}", "sequence_number": number, **fields}


def _steps(reply: Json) -> Iterator[Event]:
    begun: Json = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(reply.get("output") or ()):
        place = {"output_index": index, "item_id": item.get("id", "")}
        empty = _EMPTY.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": item | empty}
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            yield "function_call_arguments.done", place | {"arguments": item["arguments"], "name": item["name"]}
        for position, part in enumerate(item["content"] if item["type"] == "message" else ()):
            within, field = place | {"content_index": position}, "refusal" if "refusal" in part else "text"
            yield "content_part.added", within | {"part": part | {field: ""}}
            yield f"{part['type']}.delta", within | {"delta": part[field], "logprobs": []}
            yield f"{part['type']}.done", within | {field: part[field], "logprobs": []}
            yield "content_part.done", within | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield reply["status"], {"response": reply}
