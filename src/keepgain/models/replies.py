"""Turns a provider's reply into the answer that every role reads: its reasoning set aside, and its schema checked."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from keepgain.models.adaptations import Habit
from keepgain.models.base import Answer, Reply, Request
from keepgain.models.reasoning import without_reasoning
from keepgain.models.schema import OffSchema, find_answer, parse_answer
from keepgain.store.files import Json


def interpret(request: Request, reply: Reply) -> Reply:
    """The reply with its answer alone as `text`; unusable if there is none, or it does not follow the schema."""
    if reply.kind not in ("answer", "unusable"):
        return reply
    if request.required:  # the kit takes exact JSON or nothing
        return _checked(request, reply, lenient=False)
    answer = without_reasoning(reply.text)
    if answer != reply.text:
        reply = _showing(replace(reply, text=answer), "reasoning")
        if reply.kind == "answer" and not answer:
            return replace(reply, kind="unusable", reason="empty: it holds reasoning, and no answer", cause="empty")
    if reply.cause == "empty" and reply.reasoning.strip():
        return _from_reasoning(request, reply)
    return _checked(request, reply, lenient=True)


def parsed(request: Request, reply: Reply) -> Json:
    """The object in a usable reply; empty if the request had no schema."""
    return find_answer(reply.text, request.schema) if request.schema else {}


def _checked(request: Request, reply: Reply, *, lenient: bool) -> Reply:
    if reply.kind != "answer" or not request.schema:
        return reply
    with suppress(OffSchema):
        parse_answer(reply.text, request.schema)
        return reply
    try:
        (find_answer if lenient else parse_answer)(reply.text, request.schema)
    except OffSchema as error:
        return replace(reply, kind="unusable", reason=f"off-schema: {error}", cause="off_schema")
    return _showing(reply, "loose_json")


def _from_reasoning(request: Request, reply: Reply) -> Reply:
    """Take the answer from the reasoning field, which some servers hold to the schema. Only an exact object counts."""
    if request.schema:
        with suppress(OffSchema):
            parse_answer(reply.reasoning, request.schema)
            found = replace(reply, kind="answer", text=reply.reasoning, reason="", cause=None)
            return _showing(found, "answer_as_reasoning")
    return replace(reply, reason="empty: it holds `reasoning_content`, and no answer")


def _showing(reply: Reply, habit: Habit) -> Reply:
    return replace(reply, habits=(*reply.habits, (habit, 0)))


def listed_objects(answer: Answer, key: str) -> list[Json]:
    """The objects listed under `key`, even if some break the schema or the list comes with no object around it."""
    value: object = answer.value
    if not answer.ok:
        try:
            value = json.loads(re.sub(r"\A\s*```\w*|```\s*\Z", "", answer.text))
        except (ValueError, RecursionError):
            return []
    listed = value.get(key) if isinstance(value, dict) else value
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
