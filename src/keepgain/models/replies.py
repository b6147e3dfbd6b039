"""Turns a provider's reply into the answer that every role reads."""

from dataclasses import replace

from keepgain.models.base import Reply, Request
from keepgain.models.schema import OffSchema, parse_answer
from keepgain.store.files import Json


def interpret(request: Request, reply: Reply) -> Reply:
    """The reply, made unusable if it does not follow the request's schema."""
    if reply.kind == "answer" and request.schema:
        try:
            parse_answer(reply.text, request.schema)
        except OffSchema as error:
            return replace(reply, kind="unusable", reason=f"off-schema: {error}", cause="off_schema")
    return reply


def parsed(request: Request, reply: Reply) -> Json:
    """The object in a usable reply; empty if the request had no schema."""
    return parse_answer(reply.text, request.schema) if request.schema else {}
