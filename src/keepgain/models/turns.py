"""A conversation, tools and the form of an answer, in the words of each API."""

import json
from contextlib import suppress
from itertools import groupby

from keepgain.cases.case import ToolCall, Turn
from keepgain.models.base import AnswerForm, Request, Tool
from keepgain.store.files import Json

_CHOICES = ("auto", "required", "none")


def given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def arguments_of(call: ToolCall) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(call.arguments or "{}")
    return {}


def chat_messages(request: Request) -> list[Json]:
    """For Chat Completions, after the system message."""
    messages = []
    for turn in request.conversation:
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.calls
        ]
        more = {"tool_calls": calls or None, "tool_call_id": turn.call_id or None}
        messages.append({"role": turn.role, "content": turn.content or (None if calls else "")} | given(more))
    return messages


def chat_tools(request: Request) -> Json:
    choice: object = request.tool_choice or None
    if choice and choice not in _CHOICES:
        choice = {"type": "function", "function": {"name": choice}}
    tools = [{"type": "function", "function": _function(tool)} for tool in request.tools]
    return {"tools": tools or None, "tool_choice": choice}


def chat_format(form: AnswerForm) -> Json:
    return {"type": "json_schema", "json_schema": _named(form)} if form.schema else {"type": "json_object"}


def responses_items(request: Request) -> list[Json]:
    items: list[Json] = []
    for turn in request.conversation:
        if turn.role == "tool":
            items.append({"type": "function_call_output", "call_id": turn.call_id, "output": turn.content})
        elif turn.content or not turn.calls:
            items.append({"role": turn.role, "content": turn.content})
        for call in turn.calls:
            items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
    return items


def responses_tools(request: Request) -> Json:
    choice: object = request.tool_choice or None
    if choice and choice not in _CHOICES:
        choice = {"type": "function", "name": choice}
    return {"tools": [{"type": "function", **_function(tool)} for tool in request.tools] or None, "tool_choice": choice}


def responses_format(form: AnswerForm) -> Json:
    return {"type": "json_schema", **_named(form)} if form.schema else {"type": "json_object"}


def anthropic_messages(request: Request) -> list[Json]:
    """The API has no system turn among the others, and takes the results of tools in one user message."""
    messages = []
    for are_results, turns in groupby(request.conversation, key=lambda turn: turn.role == "tool"):
        if are_results:
            results = [{"type": "tool_result", "tool_use_id": turn.call_id, "content": turn.content} for turn in turns]
            messages.append({"role": "user", "content": results})
        else:
            messages += map(_anthropic_message, turns)
    return messages


def anthropic_tools(request: Request) -> Json:
    kind = {"auto": "auto", "required": "any", "none": "none"}.get(request.tool_choice)
    choice = {"type": kind} if kind else {"type": "tool", "name": request.tool_choice}
    tools = [
        given({"name": tool.name, "description": tool.description, "strict": tool.strict})
        | {"input_schema": tool.parameters or {"type": "object", "properties": {}}}
        for tool in request.tools
    ]
    return {"tools": tools or None, "tool_choice": choice if request.tool_choice else None}


def _anthropic_message(turn: Turn) -> Json:
    role = "assistant" if turn.role == "assistant" else "user"
    if not turn.calls:
        return {"role": role, "content": turn.content}
    uses = [{"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call)} for call in turn.calls]
    return {"role": role, "content": ([{"type": "text", "text": turn.content}] if turn.content else []) + uses}


def _function(tool: Tool) -> Json:
    return given(
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": tool.strict}
    )


def _named(form: AnswerForm) -> Json:
    return given({"name": form.name, "strict": form.strict, "schema": form.schema})
