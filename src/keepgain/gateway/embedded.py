"""A program's call to a model that has no server: the embedded one, or an agent program in a model's place."""

import json
from contextlib import suppress
from dataclasses import replace

from keepgain.cases.case import ToolCall, Turn
from keepgain.gateway import chat
from keepgain.gateway.wire import completion, require_only, text_of, tool_call, untranslatable
from keepgain.models import Answer, Request
from keepgain.models.base import AnswerForm, Tool
from keepgain.store.files import Json, at
from keepgain.study.models import ModelTable


def plain_request(body: Json, cap: int, table: ModelTable) -> Request:
    """A request of Chat Completions as keepgain's own, without its key."""
    require_only(body, chat.TRANSLATED)
    tools = [Tool(tool["name"], tool.get("description"), tool.get("parameters")) for tool in chat.functions(body)]
    if tools and table.api == "agent":
        raise untranslatable("tools")
    request = Request("", "", "", "", seed=body.get("seed"), temperature=body.get("temperature"), max_output_tokens=cap)
    request = replace(request, tools=tuple(tools), tool_choice=_choice(body) if tools else "")
    if at(body, "response_format", "type") in ("json_object", "json_schema"):
        request = replace(request, form=AnswerForm(at(body, "response_format", "json_schema", "schema")))
    return request.with_turns([_turn(message) for message in body["messages"]])


def _choice(body: Json) -> str:
    return str(at(body, "tool_choice", "function", "name") or body.get("tool_choice") or "")


def _turn(message: Json) -> Turn:
    calls = [
        ToolCall(call["function"]["name"], call["function"]["arguments"], call["id"])
        for call in message.get("tool_calls") or ()
    ]
    role = "system" if message["role"] == "developer" else message["role"]
    return Turn(role, text_of(message.get("content")), tuple(calls), message.get("tool_call_id", ""))


def completion_of(request: Request, answer: Answer, name: str) -> Json:
    """The answer as a reply of Chat Completions, whose ids hold `name`."""
    usage, head = answer.usage or {}, {"id": f"chatcmpl-{name}", "model": answer.model or ""}
    message, ending = {"content": answer.text}, "stop" if answer.ok else "length"
    read, written = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
    if calls := _calls(request, answer.text, name):
        return completion(head, {"content": None, "tool_calls": calls}, "tool_calls", read, written)
    return completion(head, message, ending, read, written)


def _calls(request: Request, text: str, name: str) -> list[Json]:
    """The tool calls that an answer's text stands for, if it does."""
    with suppress(ValueError, LookupError, TypeError):
        value = json.loads(text)
        listed = value if isinstance(value, list) else [value]
        if all(call["name"] in [tool.name for tool in request.tools] for call in listed):
            return [
                tool_call(f"call_{name}_{number}", call["name"], json.dumps(call["arguments"], ensure_ascii=False))
                for number, call in enumerate(listed)
            ]
    return []
